"""A policy beside the optimal one, with its regret by state, as small arrays that can be stored."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from ..core.arrays import Array
from ..exact.actions import DiscreteActions
from ..exact.optimum import tied
from ..exact.policy_values import PolicyValues
from ..exact.problem import Problem
from ..exact.quadrature import ACTION_GRID
from ..games.base import Layout
from .cell_details import NEGLIGIBLE, Played, Shown, cell_details

NO_MATTER, NOTHING = -1, -2  # in a map: every action is optimal here; no state lies here
UNKNOWN = -3  # the action in a state that sampled play never met; for a `Box` it is NaN
MAX_CELLS, MAX_POINTS = 160, 2000  # along a map's axis; with details, along a line
MAX_PROBABILITIES = 250_000  # in a map's `mixture`
RARE = 0.01  # visits an episode, to all of the faded states together
INFINITE = 1e29  # a regret above this stands for an infinite one
SURE = 0.995  # a policy is drawn as a random one unless its action is this likely everywhere


@dataclass(frozen=True)
class MapLabels:
    """The names of axes, rows and actions are as a game gives them, which need not be text."""

    kind: Literal["map", "line", "single"]  # actions over two axes; over one; in the only state
    x: Any
    y: Any
    note: str
    payoff: str
    y_names: tuple[Any, ...]
    actions: tuple[Any, ...]  # the names of discrete actions


@dataclass(frozen=True, eq=False)
class PolicyMap:
    """`learned`, `optimal` and `regret` are (y, x) for a map, (x,) for a line, and else (1,)."""

    labels: MapLabels
    x: Array
    learned: Array
    optimal: Array
    regret: Array
    y: Array = field(default_factory=lambda: np.empty(0))  # for "single", the value of each `x`
    mixture: Array | None = None  # of a random policy: by cell, each discrete action's probability
    spread: Array | None = None  # or by cell the two `Box` actions between which 90% of them lie
    speckle: Array | None = None  # in place of a `mixture` too large to keep, one draw from it
    rare: Array | None = None  # by cell, whether its state is hardly ever visited
    details: Array | None = None  # from `cell_details`

    def __post_init__(self) -> None:
        x, y, kind = self.x.size, self.y.size, self.labels.kind
        if not y and kind != "line":
            raise ValueError("'y' is missing")
        cells = {"map": (y, x), "line": (x,), "single": (1,)}[kind]
        shapes: dict[str, tuple[int, ...]] = {"x": (x,), "y": (y if kind == "map" else x,)}
        shapes |= {"mixture": (*cells, len(self.labels.actions)), "spread": (*cells, 2)}
        shapes |= {} if self.details is None else {"details": (self.details.size,)}
        for name, array in self.arrays().items():
            if array.dtype.kind not in "iufb" or array.shape != shapes.get(name, cells):
                raise ValueError(f"{name!r} is {array.dtype} of shape {array.shape}")

    def arrays(self) -> dict[str, Array]:
        """By name. A line has no `y`."""
        found = {"x": self.x, "learned": self.learned, "optimal": self.optimal}
        found |= {"regret": self.regret} | ({"y": self.y} if self.y.size else {})
        optional = {"mixture": self.mixture, "spread": self.spread, "speckle": self.speckle}
        optional |= {"rare": self.rare, "details": self.details}
        return found | {name: each for name, each in optional.items() if each is not None}

    @property
    def known(self) -> Array:
        """By cell, False where the policy's action is unknown."""
        return self.learned != UNKNOWN if self.labels.actions else ~np.isnan(self.learned)

    @property
    def faded(self) -> Array:
        return self.known & (False if self.rare is None else self.rare.astype(bool))


def rarely_visited(visits: Array) -> Array:
    """The least visited states, as many as together get under `RARE` visits an episode.

    Fewer than that share of episodes meet any of them, however many states and steps there are.
    States with equal visits are treated alike.
    """
    rising = np.sort(visits)
    total = rising.cumsum()
    return visits < rising[np.searchsorted(total, RARE * min(total[-1], 1))]


def actions_at(mixture: Array, marks: Array) -> Array:
    """In each cell, the action whose share of the interval from 0 to 1 holds the mark."""
    actions = (marks[..., None] >= mixture.cumsum(axis=2)[..., :-1]).sum(axis=2)
    return np.where(mixture.any(axis=2), actions, NOTHING)


def speckled(mixture: Array) -> Array:
    """An action for each cell, so that neighbours share out their area by the probabilities."""
    height, width, _ = mixture.shape
    marks = np.add.outer(0.569840291 * np.arange(height), 0.754877666 * np.arange(width))
    return actions_at(mixture, marks % 1)


def _cells(values: Array, most: int) -> tuple[Array, Array]:
    """Each value's cell along an axis, and the cells' centres."""
    levels, cell = np.unique(values, return_inverse=True)
    merged = -(-len(levels) // most)
    group = np.arange(len(levels)) // merged
    return group[cell], np.bincount(group, levels) / np.bincount(group)


def _most_visited(cell: Array, visits: Array, among: Array | None = None) -> Shown:
    """In each cell, of all rows or `among` some. A tie goes to the last of those."""
    rows = np.arange(len(cell))[slice(None) if among is None else among]
    rows = rows[np.lexsort((visits[rows], cell[rows]))]
    rows = rows[np.diff(cell[rows], append=-1) != 0]
    return Shown(cell[rows], rows, np.bincount(cell)[cell[rows]])


def points_of_line(x: Array, weights: Array) -> Shown:
    """The points that can be pointed at: the weightiest of those that lie together."""
    shown = _most_visited(_cells(x, MAX_POINTS)[0], weights)
    return shown._replace(cells=shown.rows)


def _played(problem: Problem, values: PolicyValues) -> Played:
    """An exact policy acts as at step 0. A sampled one was not seen there, so it is pooled."""
    rows = len(problem.index)
    by_step = values.visits.reshape(-1, rows).clip(0)
    visits, is_sampled = by_step.sum(axis=0), not hasattr(values, "values")
    choices, costs = values.choices[:rows], values.costs[:rows]
    if is_sampled:
        shares = by_step / np.where(visits > 0, visits, 1)
        choices = np.einsum("tr,tra->ra", shares, values.choices.reshape(*shares.shape, -1))
        if not isinstance(problem.action_space, DiscreteActions):
            choices[visits == 0], costs = np.nan, np.where(visits > 0, costs, np.nan)
    return Played(choices, visits, costs, is_sampled)


def _actions(problem: Problem, played: Played, spread: Array | None, rows: Array) -> dict[str, Any]:
    """In these rows: `learned` and `optimal`, and for a random policy a `mixture` or a `spread`."""
    space, choices, best = problem.action_space, played.choices[rows], problem.optimum.actions[rows]
    if not isinstance(space, DiscreteActions):
        found = {"learned": space.to_quantity(choices), "optimal": space.to_quantity(best)}
        found = {name: each.ravel() for name, each in found.items()}
        return found | ({} if spread is None else {"spread": space.to_quantity(spread[rows])})
    if choices.ndim == 1:
        return {"learned": choices, "optimal": best}
    learned = np.where(choices.any(axis=1), choices.argmax(axis=1), UNKNOWN)
    likeliest = played.choices.max(axis=1)
    borders = 0 if problem.grid is None else 0.1  # a grid's cells along a border hold both actions
    is_random = ((likeliest > 0) & (likeliest < SURE)).sum() > borders * (likeliest > 0).sum()
    mixture = {"mixture": choices.astype(np.float32)} if is_random else {}
    return {"learned": learned, "optimal": best, **mixture}


def _offered(problem: Problem) -> Array:
    """The actions that `Optimum.q` is given for."""
    space = problem.action_space
    if isinstance(space, DiscreteActions):
        return np.arange(space.n)
    return space.to_quantity(ACTION_GRID).ravel()


def _where_it_plays(layout: Layout, visits: Array, regret: Array) -> Layout:
    """A game's own choice of states, unless the policy makes its mistakes wholly elsewhere."""
    if layout.shown is None or visits[layout.shown].sum() >= RARE or regret.sum() < NEGLIGIBLE:
        return layout
    rows = np.arange(len(visits))
    among = np.concatenate([rows[visits > 0], rows[layout.shown]])
    return layout._replace(shown=among, note="each cell shows its most visited state")


def _labels(problem: Problem, layout: Layout, is_sampled: bool, is_upper_bound: bool) -> MapLabels:
    space, names = problem.action_space, tuple[str, ...]()
    if isinstance(space, DiscreteActions):
        level, names = "action", tuple(space.names)
    else:
        level = f"{space.quantity} ({space.meaning})"
    step = "actions at step 0" + ", but the agent's are sampled on every step" * is_sampled
    bound = "the optimal policy sees hidden state, so regret is at most this" * is_upper_bound
    note = "; ".join(filter(None, (layout.note, step * (problem.objective.stages > 1), bound)))
    payoff = str(problem.game.payoff)
    return MapLabels("line", layout.x_label, level, note, payoff, tuple(layout.y_names), names)


def _on_map(by_cell: dict[str, Array], cells: Array, shape: tuple[int, int]) -> dict[str, Array]:
    maps = {}
    for name, each in by_cell.items():
        empty = np.int32(NOTHING) if name in ("learned", "optimal") else each.dtype.type(0)
        maps[name] = np.full((*shape, *each.shape[1:]), empty)
        maps[name][np.unravel_index(cells, shape)] = each
    if "mixture" in maps and maps["mixture"].size > MAX_PROBABILITIES:
        maps["speckle"] = speckled(maps.pop("mixture")).astype(np.int32)
    return maps


def policy_map(
    problem: Problem, values: PolicyValues, is_upper_bound: bool = False, most: int | None = None
) -> PolicyMap:
    """A cell's regret is that of all of its states. The rest is of one, the most visited.

    `most` is another limit on the cells along an axis.
    """
    most = most or MAX_CELLS
    best, count = problem.optimum, len(problem.index)
    regret = np.nan_to_num(values.regrets.reshape(-1, count).sum(axis=0), posinf=10 * INFINITE)
    played = _played(problem, values)
    layout = _where_it_plays(problem.game.layout(problem.states), played.visits, regret)
    labels = _labels(problem, layout, played.is_sampled, is_upper_bound)
    rare = rarely_visited(played.visits)

    if count == 1 or layout.y is None:
        rows = np.argsort(layout.x, kind="stable")
        shown = points_of_line(layout.x[rows], played.visits[rows])
        shown = shown._replace(rows=rows[shown.rows])
        arrays = _actions(problem, played, values.spread, rows)
        arrays |= {"x": layout.x[rows], "regret": regret[rows], "rare": rare[rows]}
        if count == 1:
            labels = replace(labels, kind="single")
            arrays |= {"x": _offered(problem), "y": best.q[0]}
    else:
        (column, x), (row, y) = _cells(layout.x, most), _cells(layout.y, most)
        cell, shape = row * len(x) + column, (len(y), len(x))
        shown = _most_visited(cell, played.visits, layout.shown)
        arrays = _actions(problem, played, values.spread, shown.rows)
        legal = problem.index.legal[shown.rows]
        indifferent = (tied(best.q[shown.rows], legal) == legal).all(axis=1)
        indifferent &= legal.sum(axis=1) > 1
        arrays["optimal"] = np.where(indifferent, NO_MATTER, arrays["optimal"])
        arrays = _on_map(arrays | {"rare": rare[shown.rows]}, shown.cells, shape)
        lost = np.bincount(cell, regret, len(y) * len(x)).reshape(shape)
        arrays |= {"x": x, "y": y, "regret": lost.astype(np.float32)}
        labels = replace(labels, kind="map", y=layout.y_label)
    return PolicyMap(labels, **arrays, details=cell_details(problem, played, shown, is_upper_bound))
