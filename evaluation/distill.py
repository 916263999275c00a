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
from ..core.progress import Scope, show_progress
from ..exact.actions import BoxActions
from ..exact.problem import Problem
from ..exact.problems.derived import with_action_map
from ..exact.values.optimum import tied
from ..exact.values.policy_values import PolicyValues
from ..exact.values.quadrature import ACTION_GRID
from ..games.base import Policy
from ..games.wording import Wording


class Split(NamedTuple):
    """A question of a tree: is this quantity at most that?"""

    quantity: str
    at_most: float
    yes: "Tree"
    no: "Tree"


Tree: TypeAlias = Split | int  # a leaf is a place in the `_Menu`
Path: TypeAlias = tuple[bool, ...]  # the answers that lead to a node
Words: TypeAlias = dict[Path, tuple[str, str]]  # each leaf's, to follow "it" and as a command
Judge: TypeAlias = Callable[[Array], tuple[float, Callable[[], Array]]]


def _leaves(tree: Tree) -> int:
    return _leaves(tree.yes) + _leaves(tree.no) if isinstance(tree, Split) else 1


def _apply(tree: Tree, quantities: dict[str, Array]) -> Array:
    """Return the leaf that each state comes to."""
    if not isinstance(tree, Split):
        return np.full(len(next(iter(quantities.values()))), tree)
    yes = quantities[tree.quantity] <= tree.at_most
    return np.where(yes, _apply(tree.yes, quantities), _apply(tree.no, quantities))


def _put(tree: Tree, path: Path, new: Tree) -> Tree:
    """Return `tree` with `new` in place of the node at `path`."""
    if not path:
        return new
    assert isinstance(tree, Split)
    if path[0]:
        return tree._replace(yes=_put(tree.yes, path[1:], new))
    return tree._replace(no=_put(tree.no, path[1:], new))


def _legal(actions: Array, legal: Array) -> Array:
    """Return `actions`, with the first legal one in place of each that is masked."""
    return np.where(legal[np.arange(len(actions)), actions], actions, legal.argmax(axis=1))


@dataclass(frozen=True)
class SimpleRule:
    """A tree that was found, with its exact value."""

    value: float
    agreement: float  # with the policy being distilled, by its visits
    lines: list[str]  # the tree in words, one leaf a line
    outline: list[str]  # the same, indented by its questions
    policy: Policy


def _threshold(value: float) -> str:
    return f"{value:.0f}" if value.is_integer() else f"{value:.4g}"


def _is_yes_or_no(quantity: str) -> bool:
    """Return whether it is named as a statement, which holds where it is above its threshold."""
    return " is " in quantity


def _lines(
    tree: Tree, words: Words, path: Path, spans: dict[str, tuple[float, float]]
) -> Iterator[str]:
    """Yield a sentence for each leaf. `spans` are the quantities' ranges at the end of `path`."""
    if isinstance(tree, Split):
        low, high = spans.get(tree.quantity, (-np.inf, np.inf))
        below, above = (low, min(high, tree.at_most)), (max(low, tree.at_most), high)
        yield from _lines(tree.yes, words, (*path, True), spans | {tree.quantity: below})
        yield from _lines(tree.no, words, (*path, False), spans | {tree.quantity: above})
        return
    tests, (verb, _) = [], words[path]
    for name, (low, high) in spans.items():
        bounds = [f"over {_threshold(low)}"] * (low > -np.inf)
        bounds += [f"at most {_threshold(high)}"] * (high < np.inf)
        plain = name if low > -np.inf else " is not ".join(name.rsplit(" is ", 1))
        tests.append(plain if _is_yes_or_no(name) else f"{name} is {' and '.join(bounds)}")
    yield f"if {', and '.join(tests)}: it {verb}" if tests else f"it always {verb}"


def _outline(tree: Tree, words: Words, path: Path = ()) -> list[str]:
    """Return the tree as nested conditions."""
    if not isinstance(tree, Split):
        return ["always " * (not path) + words[path][1]]
    question = f"{tree.quantity} is at most {_threshold(tree.at_most)}"
    first = [f"  {line}" for line in _outline(tree.yes, words, (*path, True))]
    second = [f"  {line}" for line in _outline(tree.no, words, (*path, False))]
    if _is_yes_or_no(tree.quantity):
        question, first, second = tree.quantity, second, first
    return [f"if {question}:", *first, "otherwise:", *second]


class _Menu:
    """What a leaf may stand for: first the game's own moves, and then each of `constants`."""

    def __init__(self, problem: Problem, target: PolicyValues) -> None:
        self.game, space = problem.game, problem.action_space
        self.moves = Wording(self.game).moves() if problem.action_map is None else []
        if isinstance(space, BoxActions):
            known = ACTION_GRID[::10], target.choices[:, 0], problem.optimum.actions[:, 0]
            self.constants = np.unique(np.concatenate(known))
        else:
            self.constants = np.arange(space.n)
        self.is_plain = not (self.moves or isinstance(space, BoxActions))  # a leaf is its action

    def offered(self, states: Array) -> Array:
        """Return the game's own action, by state and leaf."""
        fixed = np.tile(self.constants, (states.shape[1], 1))
        return np.column_stack([*(move.policy(states) for move in self.moves), fixed])

    def words(self, leaf: int, states: Array) -> tuple[str, str]:
        """Return the words, to follow "it" and as a command, for a leaf that `states` come to."""
        if leaf >= len(self.moves):
            action = self.constants[leaf - len(self.moves)]
            return self.game.verb(action), Wording(self.game).command(action)
        move = self.moves[leaf]
        aside = f" {move.aside}" * bool(move.odd(states).any())
        return move.verb + aside, move.order + aside

    def seamless(self, tree: Tree, quantities: dict[str, Array]) -> Tree:
        """Turn from a move to a constant where the two meet, if the table's states allow it.

        Its value is the same, and it stays right in states that lie between the table's.
        """
        if not isinstance(tree, Split):
            return tree
        yes, no = (self.seamless(side, quantities) for side in (tree.yes, tree.no))
        tree = tree._replace(yes=yes, no=no)
        if isinstance(yes, Split) or isinstance(no, Split) or not yes < len(self.moves) <= no:
            return tree
        moved = tree._replace(at_most=self.moves[yes].meets(self.constants[no - len(self.moves)]))
        is_same = np.array_equal(_apply(moved, quantities), _apply(tree, quantities))
        return moved if is_same else tree


class _TreeSearch:
    """A beam search over trees.

    `judge` gives the score of actions by row, and by row and action the first-order value of a
    change. `effort` is the beam's width.
    """

    def __init__(self, problem: Problem, judge: Judge, effort: int) -> None:
        quantities = problem.game.quantities(problem.states)
        self.quantities = {k: np.asarray(x, dtype=np.float64) for k, x in quantities.items()}
        self.levels = {k: np.unique(x, return_inverse=True) for k, x in self.quantities.items()}
        self.legal, self.judge, self.effort = problem.index.legal, judge, effort
        self.score = cache(lambda tree: self._judge(tree)[0])

    def _judge(self, tree: Tree) -> tuple[float, Callable[[], Array]]:
        return self.judge(_legal(_apply(tree, self.quantities), self.legal))

    def nodes(self, tree: Tree, rows: Array, path: Path = ()) -> Iterator[tuple[Path, Tree, Array]]:
        """Yield each node, with its path and those of `rows` that come to it."""
        yield path, tree, rows
        if isinstance(tree, Split):
            yes = self.quantities[tree.quantity][rows] <= tree.at_most
            yield from self.nodes(tree.yes, rows[yes], (*path, True))
            yield from self.nodes(tree.no, rows[~yes], (*path, False))

    def _questions(self, rows: Array, yes: Array, no: Array) -> Iterator[tuple[float, Split]]:
        """Yield each quantity's best splits, and their totals. Leaves are columns of the arrays."""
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
                sides = int(left[k].argmax()), int(right[k].argmax())
                yield total[k], Split(name, float(levels[present][k]), *sides)

    def _edits(self, tree: Tree, grow: bool) -> list[Tree]:
        """Return the most promising trees one edit away: with one more leaf, or with as many."""
        q = self._judge(tree)[1]()
        fallback = q[np.arange(len(q)), self.legal.argmax(axis=1)]
        q = np.where(self.legal, q, fallback[:, None])
        now = q[np.arange(len(q)), _apply(tree, self.quantities)]
        found: list[tuple[float, Tree]] = []
        for path, node, rows in self.nodes(tree, np.flatnonzero(np.ptp(q, axis=1) > 0)):
            before, here = now[rows].sum(), q[rows]
            if _leaves(node) == (1 if grow else 2):
                for total, split in self._questions(rows, here, here):
                    found.append((total - before, _put(tree, path, split)))
            elif not grow and isinstance(node, Split):
                quantities = {k: x[rows] for k, x in self.quantities.items()}
                yes, no = (q[rows, _apply(side, quantities)][:, None] for side in node[2:])
                for total, split in self._questions(rows, yes, no):
                    asked = split._replace(yes=node.yes, no=node.no)
                    found.append((total - before, _put(tree, path, asked)))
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

    def grow(self, max_leaves: int) -> Iterator[Tree]:
        """Yield the best tree found with at most 1, 2, ... `max_leaves` leaves."""
        ranked = np.argsort(-self._judge(0)[1]().sum(axis=0), kind="stable")[: 4 * self.effort]
        beam: list[Tree] = ranked.tolist()
        beam = sorted(beam, key=self.score, reverse=True)[: self.effort]
        best = beam[0]
        for size in range(1, max_leaves + 1):
            best = beam[0] if beam and self.score(beam[0]) > self.score(best) + 1e-13 else best
            show_progress("Searching trees", size, max_leaves, Scope.JOB)
            yield best
            if size < max_leaves:
                grown = dict.fromkeys(new for tree in beam for new in self._edits(tree, grow=True))
                promising = sorted(grown, key=self.score, reverse=True)[: 2 * self.effort]
                polished = {self.score(tree): tree for tree in map(self._polish, promising)}
                beam = [polished[score] for score in sorted(polished, reverse=True)[: self.effort]]


def distill(problem: Problem, policy: Policy | None, sizes: Sequence[int]) -> list[SimpleRule]:
    """Return for each size the tree of greatest value found, or the one most like `policy`."""
    game, target = problem.game, problem.evaluate("optimal" if policy is None else policy)
    visits = target.capped_visits
    searched = problem.grid.coarse() if problem.grid and policy is None else problem
    menu, is_box = _Menu(problem, target), isinstance(problem.action_space, BoxActions)
    if not is_box:
        likeness = target.probabilities
        if policy is None:  # any of several best actions agrees with it
            likeness = np.maximum(likeness, tied(target.q, problem.optimum.legal))
    if not menu.is_plain:
        offered = menu.offered(problem.states)
        searched = with_action_map(problem, offered)
        if is_box:
            likeness = 1.0 * (np.abs(offered - target.choices) <= 1e-6)
        else:
            likeness = np.take_along_axis(likeness, offered, axis=1)

    def over_steps(weights: Array, by_row: Array) -> Array:
        weighted = weights[:, None] * by_row
        return weighted.reshape(problem.objective.stages, -1, by_row.shape[1]).sum(axis=0)

    alike = over_steps(visits, likeness) / max(visits.sum(), 1e-300)

    def by_value(actions: Array) -> tuple[float, Callable[[], Array]]:
        values = searched.evaluate_choices(actions)
        return values.value, lambda: over_steps(values.capped_visits, values.q.clip(-1e12))

    def by_likeness(actions: Array) -> tuple[float, Callable[[], Array]]:
        return float(alike[np.arange(len(actions)), actions].sum()), lambda: alike

    def leaf_actions(tree: Tree, states: Array) -> Array:
        actions = _apply(tree, game.quantities(states))
        return _legal(actions, problem.legal_in(states)) if menu.is_plain else actions

    def act(tree: Tree, states: Array) -> Array:
        actions = leaf_actions(tree, states)
        if menu.is_plain:
            return actions
        own = np.take_along_axis(menu.offered(states), actions[:, None], axis=1)
        return own if is_box else own[:, 0]

    legal, judge = searched.index.legal, by_value if policy is None else by_likeness
    work = legal.size * problem.objective.stages
    effort = 6 if work < 100_000 and problem.grid is None else 2 if work < 400_000 else 1
    search = _TreeSearch(searched, judge, effort)
    trees = list(search.grow(max(sizes)))
    rules = []
    for tree in (menu.seamless(trees[size - 1], search.quantities) for size in sizes):
        acting, agreement = partial(act, tree), by_likeness(leaf_actions(tree, problem.states))[0]
        words = {
            path: menu.words(node, searched.states[:, rows])
            for path, node, rows in search.nodes(tree, np.arange(len(legal)))
            if not isinstance(node, Split)
        }
        lines, outline = list(_lines(tree, words, (), {})), _outline(tree, words)
        rules.append(SimpleRule(problem.evaluate(acting).value, agreement, lines, outline, acting))
    return rules
