"""A policy beside the optimal one, with its regret by state, as small arrays that can be stored."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from ..core.arrays import Array
from ..exact.actions import DiscreteActions
from ..exact.box_problem import ACTION_GRID
from ..exact.optimum import tied
from ..exact.policy_values import PolicyValues
from ..exact.problem import Problem
from ..games.base import Layout

NO_MATTER, NOTHING = -1, -2  # in a map: every action is optimal here; no state lies here
MOST_CELLS = 160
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

    def __post_init__(self) -> None:
        x, y, kind = self.x.size, self.y.size, self.labels.kind
        if not y and kind != "line":
            raise ValueError("'y' is missing")
        cells = {"map": (y, x), "line": (x,), "single": (1,)}[kind]
        shapes: dict[str, tuple[int, ...]] = {"x": (x,), "y": (y if kind == "map" else x,)}
        shapes |= {"mixture": (*cells, len(self.labels.actions)), "spread": (*cells, 2)}
        for name, array in self.arrays().items():
            if array.dtype.kind not in "iufb" or array.shape != shapes.get(name, cells):
                raise ValueError(f"{name!r} is {array.dtype} of shape {array.shape}")

    def arrays(self) -> dict[str, Array]:
        """By name. A line has no `y`."""
        found = {"x": self.x, "learned": self.learned, "optimal": self.optimal}
        found |= {"regret": self.regret} | ({"y": self.y} if self.y.size else {})
        random = {"mixture": self.mixture, "spread": self.spread}
        return found | {name: each for name, each in random.items() if each is not None}


def _cells(values: Array) -> tuple[Array, Array]:
    """Each value's cell along an axis, and the cells' centres."""
    levels, cell = np.unique(values, return_inverse=True)
    merged = -(-len(levels) // MOST_CELLS)
    group = np.arange(len(levels)) // merged
    return group[cell], np.bincount(group, levels) / np.bincount(group)


def _maps(layout: Layout, actions: dict[str, Array], regret: Array) -> dict[str, Array]:
    assert layout.y is not None
    (column, x), (row, y) = _cells(layout.x), _cells(layout.y)
    shown = slice(None) if layout.shown is None else layout.shown
    maps = {"x": x, "y": y, "regret": np.zeros((len(y), len(x)), np.float32)}
    np.add.at(maps["regret"], (row, column), regret)
    for name, picks in actions.items():
        empty = np.int32(NOTHING) if picks.ndim == 1 else np.float32(0)
        maps[name] = np.full((len(y), len(x), *picks.shape[1:]), empty)
        maps[name][row[shown], column[shown]] = picks[shown]
    return maps


def _randomness(problem: Problem, values: PolicyValues) -> dict[str, Array]:
    """By row, a `mixture` or a `spread`; or nothing for a policy that is sure."""
    space, choices = problem.action_space, values.choices[: len(problem.index)]
    if not isinstance(space, DiscreteActions):
        return {} if values.spread is None else {"spread": space.to_quantity(values.spread)}
    unsure = choices.max(axis=1) < SURE if choices.ndim == 2 else np.zeros(1)
    borders = 0 if problem.finite else 0.1  # a grid's cells along a border hold both actions
    return {"mixture": choices.astype(np.float32)} if unsure.mean() > borders else {}


def policy_map(problem: Problem, values: PolicyValues, is_upper_bound: bool = False) -> PolicyMap:
    game, best, space, rows = (
        problem.game,
        problem.optimum,
        problem.action_space,
        len(problem.index),
    )
    regret = np.nan_to_num(values.regrets.reshape(-1, rows).sum(axis=0), posinf=1e30)
    layout, chosen, ideal = game.layout(problem.states), values.choices[:rows], best.actions[:rows]
    if isinstance(space, DiscreteActions):
        chosen = chosen.argmax(axis=1) if chosen.ndim == 2 else chosen
        offered, level, names = np.arange(space.n), "action", tuple(space.names)
    else:
        chosen, ideal, offered = (
            space.to_quantity(a).ravel() for a in (chosen, ideal, ACTION_GRID)
        )
        level, names = f"{space.quantity} ({space.meaning})", ()
    bound = "the optimal policy sees hidden state, so regret is at most this" * is_upper_bound
    notes = layout.note, "actions at step 0" * (problem.stages > 1), bound
    note = "; ".join(filter(None, notes))
    labels = MapLabels(
        "line", layout.x_label, level, note, str(game.payoff), tuple(layout.y_names), names
    )
    random = _randomness(problem, values)
    if rows == 1:
        single = replace(labels, kind="single")
        return PolicyMap(single, offered, chosen, ideal, regret, best.q[0], **random)
    if layout.y is None:
        order = np.argsort(layout.x, kind="stable")
        random = {name: each[order] for name, each in random.items()}
        line = layout.x[order], chosen[order], ideal[order], regret[order]
        return PolicyMap(labels, *line, **random)
    legal = problem.index.legal
    indifferent = (tied(best.q[:rows], legal) == legal).all(axis=1) & (legal.sum(axis=1) > 1)
    actions = {"learned": chosen, "optimal": np.where(indifferent, NO_MATTER, ideal), **random}
    return PolicyMap(
        replace(labels, kind="map", y=layout.y_label), **_maps(layout, actions, regret)
    )
