"""Small decision trees that play a game, found by search and scored exactly.

Trees grow a leaf at a time, keeping a few of each size. An edit re-asks one question, or splits
one leaf. Edits are ranked by a first-order estimate, Σ_s visits(s) · Q(s, action) under the tree
being edited, and only the most promising are evaluated. It is a local search: each value is
exact, but a better tree of the same size may exist.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple, TypeAlias

import numpy as np

from ..core.arrays import Array
from ..core.progress import show_progress
from ..exact.actions import BoxActions
from ..exact.box_problem import ACTION_GRID
from ..exact.derived import with_action_map
from ..exact.problem import Problem
from ..games.base import BaseGame, Policy


class Split(NamedTuple):
    quantity: str
    at_most: float
    yes: "Tree"
    no: "Tree"


Tree: TypeAlias = Split | int  # a leaf is an action
Path: TypeAlias = tuple[bool, ...]


def leaves(tree: Tree) -> int:
    return leaves(tree.yes) + leaves(tree.no) if isinstance(tree, Split) else 1


def _apply(tree: Tree, quantities: dict[str, Array]) -> Array:
    if not isinstance(tree, Split):
        return np.full(len(next(iter(quantities.values()))), tree)
    yes = quantities[tree.quantity] <= tree.at_most
    return np.where(yes, _apply(tree.yes, quantities), _apply(tree.no, quantities))


def _put(tree: Tree, path: Path, new: Tree) -> Tree:
    if not path:
        return new
    assert isinstance(tree, Split)
    if path[0]:
        return tree._replace(yes=_put(tree.yes, path[1:], new))
    return tree._replace(no=_put(tree.no, path[1:], new))


def _legal(actions: Array, legal: Array) -> Array:
    """A masked action gives way to the first legal one."""
    return np.where(legal[np.arange(len(actions)), actions], actions, legal.argmax(axis=1))


@dataclass(frozen=True)
class SimpleRule:
    tree: Tree
    value: float
    agreement: float  # with the policy being distilled, by its visits
    lines: list[str]  # the tree in words, one leaf a line
    policy: Policy


def _words(tree: Tree, verb: Callable[[int], str], binary: set[str]) -> list[str]:
    def walk(node: Tree, spans: dict[str, tuple[float, float]]) -> Iterator[str]:
        if isinstance(node, Split):
            low, high = spans.get(node.quantity, (-np.inf, np.inf))
            yield from walk(node.yes, spans | {node.quantity: (low, min(high, node.at_most))})
            yield from walk(node.no, spans | {node.quantity: (max(low, node.at_most), high)})
            return
        tests = []
        for name, (low, high) in spans.items():
            bounds = [f"over {low:.4g}"] * (low > -np.inf) + [f"at most {high:.4g}"] * (
                high < np.inf
            )
            plain = name if low > -np.inf else name.replace(" is ", " is not ")
            tests.append(plain if name in binary else f"{name} is {' and '.join(bounds)}")
        yield f"if {', and '.join(tests)}: it {verb(node)}" if tests else f"it always {verb(node)}"

    return list(walk(tree, {}))


class _Search:
    """`judge` gives a tree's score, and by row and action the first-order value of a change."""

    def __init__(
        self,
        game: BaseGame,
        states: Array,
        legal: Array,
        judge: Callable[[Array], tuple[float, Callable[[], Array]]],
        effort: int,
    ) -> None:
        self.quantities = {
            k: np.asarray(x, dtype=np.float64) for k, x in game.quantities(states).items()
        }
        self.levels = {k: np.unique(x, return_inverse=True) for k, x in self.quantities.items()}
        self.legal, self.judge, self.effort = legal, judge, effort
        self.score = cache(lambda tree: self._judge(tree)[0])

    def _judge(self, tree: Tree) -> tuple[float, Callable[[], Array]]:
        return self.judge(_legal(_apply(tree, self.quantities), self.legal))

    def _nodes(
        self, tree: Tree, rows: Array, path: Path = ()
    ) -> Iterator[tuple[Path, Tree, Array]]:
        yield path, tree, rows
        if isinstance(tree, Split):
            yes = self.quantities[tree.quantity][rows] <= tree.at_most
            yield from self._nodes(tree.yes, rows[yes], (*path, True))
            yield from self._nodes(tree.no, rows[~yes], (*path, False))

    def _questions(
        self, rows: Array, yes: Array, no: Array
    ) -> Iterator[tuple[float, str, float, int, int]]:
        """For each quantity, its best thresholds, with the best column of `yes` and of `no`."""
        for name, (levels, level) in self.levels.items():
            present = np.bincount(level[rows], minlength=len(levels)) > 0
            if present.sum() < 2:
                continue
            left, right = (
                np.stack(
                    [np.bincount(level[rows], x, len(levels))[present] for x in side.T], 1
                ).cumsum(axis=0)
                for side in (yes, no)
            )
            left, right = left[:-1], (right[-1] - right)[:-1]
            total = left.max(axis=1) + right.max(axis=1)
            for k in np.argsort(-total, kind="stable")[:2]:
                yield (
                    total[k],
                    name,
                    float(levels[present][k]),
                    int(left[k].argmax()),
                    int(right[k].argmax()),
                )

    def _edits(self, tree: Tree, grow: bool) -> list[Tree]:
        q = self._judge(tree)[1]()
        fallback = q[np.arange(len(q)), self.legal.argmax(axis=1)]
        q = np.where(self.legal, q, fallback[:, None])
        now = q[np.arange(len(q)), _apply(tree, self.quantities)]
        found: list[tuple[float, Tree]] = []
        for path, node, rows in self._nodes(tree, np.flatnonzero(np.ptp(q, axis=1) > 0)):
            before, here = now[rows].sum(), q[rows]
            if leaves(node) == (1 if grow else 2):
                for total, *split in self._questions(rows, here, here):
                    found.append((total - before, _put(tree, path, Split(*split))))  # type: ignore[arg-type]
            elif not grow and isinstance(node, Split):
                seen = {k: x[rows] for k, x in self.quantities.items()}
                yes, no = (
                    np.take_along_axis(here, _apply(side, seen)[:, None], 1) for side in node[2:]
                )
                for total, name, at_most, _, _ in self._questions(rows, yes, no):
                    found.append(
                        (total - before, _put(tree, path, Split(name, at_most, node.yes, node.no)))
                    )
            elif not grow and len(rows):
                totals = here.sum(axis=0)
                found.append((totals.max() - before, _put(tree, path, int(totals.argmax()))))
        ranked = dict.fromkeys(edit for _, edit in sorted(found, key=lambda pair: -pair[0]))
        return [edit for edit in ranked if edit != tree][: 3 * self.effort]

    def _polish(self, tree: Tree) -> Tree:
        for _ in range(2 * self.effort):
            best = max([tree, *self._edits(tree, grow=False)], key=self.score)
            if self.score(best) <= self.score(tree) + 1e-13:
                break
            tree = best
        return tree

    def grow(self, most: int) -> Iterator[Tree]:
        """The best tree found with at most 1, 2, ... `most` leaves."""
        ranked = np.argsort(-self._judge(0)[1]().sum(axis=0), kind="stable")[: 4 * self.effort]
        beam: list[Tree] = ranked.tolist()
        beam = sorted(beam, key=self.score, reverse=True)[: self.effort]
        best = beam[0]
        for size in range(1, most + 1):
            best = beam[0] if beam and self.score(beam[0]) > self.score(best) + 1e-13 else best
            show_progress("Searching trees", size, most)
            yield best
            if size < most:
                grown = dict.fromkeys(
                    edit for tree in beam for edit in self._edits(tree, grow=True)
                )
                promising = sorted(grown, key=self.score, reverse=True)[: 2 * self.effort]
                polished = {self.score(tree): tree for tree in map(self._polish, promising)}
                beam = [polished[score] for score in sorted(polished, reverse=True)[: self.effort]]


def distill(problem: Problem, policy: Policy | None, sizes: Sequence[int]) -> list[SimpleRule]:
    """For each size, the tree of greatest value found; or the one most like `policy`, if given."""
    game, target = problem.game, problem.evaluate("optimal" if policy is None else policy)
    visits = target.capped_visits
    searched = problem.coarse() if policy is None else problem
    menu = None  # the real-valued actions that leaves choose among
    if isinstance(problem.action_space, BoxActions):
        known = ACTION_GRID[::10], target.choices[:, 0], problem.optimum.actions[:, 0]
        menu = np.unique(np.concatenate(known))
        searched = with_action_map(problem, np.tile(menu, (len(visits), 1)))
        likeness = 1.0 * (np.abs(menu - target.choices) <= 1e-6)
    else:
        likeness = target.probabilities

    def over_steps(by_row: Array) -> Array:
        return by_row.reshape(problem.stages, -1, by_row.shape[1]).sum(axis=0)

    alike = over_steps(visits[:, None] * likeness) / max(visits.sum(), 1e-300)

    def by_value(actions: Array) -> tuple[float, Callable[[], Array]]:
        values = searched.evaluate_choices(actions)
        return values.value, lambda: over_steps(
            values.capped_visits[:, None] * values.q.clip(-1e12)
        )

    def by_likeness(actions: Array) -> tuple[float, Callable[[], Array]]:
        return float(alike[np.arange(len(actions)), actions].sum()), lambda: alike

    def leaf_actions(tree: Tree, states: Array) -> Array:
        actions = _apply(tree, game.quantities(states))
        return _legal(actions, problem.legal_in(states)) if menu is None else actions

    def act(tree: Tree, states: Array) -> Array:
        actions = leaf_actions(tree, states)
        return actions if menu is None else menu[actions, None]

    legal, judge = searched.index.legal, by_value if policy is None else by_likeness
    work = legal.size * problem.stages
    effort = 6 if work < 100_000 and problem.finite else 2 if work < 400_000 else 1
    search = _Search(game, searched.states, legal, judge, effort)
    trees = list(search.grow(max(sizes)))
    binary = {name for name in search.quantities if " is " in name}
    rules = []
    for tree in (trees[size - 1] for size in sizes):
        acting, agreement = partial(act, tree), by_likeness(leaf_actions(tree, problem.states))[0]
        lines = _words(tree, lambda a: game.verb(a if menu is None else menu[a]), binary)
        rules.append(SimpleRule(tree, problem.evaluate(acting).value, agreement, lines, acting))
    return rules
