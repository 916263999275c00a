"""Finding every state of an environment, breadth first, and making a table of them."""

import math
from array import array
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array, offsets, spans
from ...core.progress import show_progress
from ...exact.tables.beliefs import Outcomes
from ..state.sandbox import Bench
from .driver import TRUNCATED, Crash, Driver, Look
from .expansions import Expander, Expansion, Options, Settled, same_outcomes

_UNENDING = " It also reads a count of its steps, which has reached {:,}."


class Listing(NamedTuple):
    """A table, and by state what it stands for."""

    outcomes: Outcomes
    looks: list[Look]
    cores: Array  # by row
    steps: Array | None  # by row
    limit: int | None


class StateSearch(Expander):
    def stationary(self) -> Listing | None:
        """The table, if the step counts for nothing but a time limit."""
        order, depth = list(self._start.following), dict.fromkeys(self._start.following, 0)
        chosen: list[Expansion] = []
        for node in order:  # the list grows as it is walked
            for expansion in self._expand(node, depth[node]):
                if expansion.first > 0:
                    return None
                chosen.append(expansion)
                for after in expansion.following:
                    if after not in depth:
                        depth[after] = depth[node] + 1
                        order.append(after)
            show_progress("Capturing states", len(chosen) // len(self._actions), len(order))
        limit = min(each.last for each in chosen) + 2
        if limit < math.inf and not all(self._ends_at(node, int(limit)) for node in order):
            return None
        rows = np.full(len(self.states.nodes), -1)
        rows[order] = np.arange(len(order))
        listing = self._listing(np.array(order), [each.number for each in chosen], None, rows.take)
        return listing._replace(limit=int(limit) if limit < math.inf else None)

    def _ends_at(self, node: int, limit: int) -> bool:
        """Whether the last step is as any other, but for being truncated."""
        states = self.states
        usual = self._expansions[states.nodes[node][0]]
        try:
            last = self._expand(node, limit - 1, keep=False)
        except Crash:
            return False
        for before, now in zip(usual, last, strict=True):
            expected: dict[Any, float] = {}
            for (after, reward), prob in self._edges(before).items():
                if after >= 0:
                    after = states.number_ending(Look(states.nodes[after][1][0], None, TRUNCATED))
                expected[after, reward] = expected.get((after, reward), 0.0) + prob
            if not same_outcomes(expected, self._edges(now)):
                return False
        return True

    def timed(self) -> Listing:
        """The table whose states are a node and a step."""
        layer: Sequence[int] = sorted(self._start.following)
        nodes, steps, chosen = array("q"), array("q"), array("q")
        t, outcomes, before = 0, 0, len(self._first)
        while layer:
            following: set[int] = set()
            for node in layer:
                for number, _, _, after in self._expand(node, t):
                    chosen.append(number)
                    following.update(after)
                    outcomes += self._first[number + 1] - self._first[number]
            nodes.extend(layer)
            steps.extend([t] * len(layer))
            self.states.reserve(len(nodes), outcomes)
            runs = (len(self._first) - before) // len(self._actions)
            self.states.check_count(max(runs, 5 * t, len(nodes) // 10), _UNENDING.format(t))
            layer, t = sorted(following), t + 1
            show_progress("Capturing steps", len(nodes), len(nodes) + len(layer))
        width = len(self.states.nodes)
        codes = np.array(steps) * width + np.array(nodes)
        return self._listing(np.array(nodes), chosen, np.array(steps), codes.searchsorted, width)

    def _listing(
        self,
        nodes: Array,
        chosen: Sequence[int],
        steps: Array | None,
        row_of: Callable[[Array], Array],
        width: int = 0,
    ) -> Listing:
        """`row_of` takes step · `width` + node."""
        first, picked = np.array(self._first), np.append(chosen, self._start.number)
        edges, counts, actions = spans(first, picked), np.diff(first)[picked], len(self._actions)
        after = np.array(self._node)[edges]
        arriving = (
            0 if steps is None else np.repeat(np.append(steps.repeat(actions) + 1, 0), counts)
        )
        endings, ending = np.unique(-1 - after[after < 0], return_inverse=True)
        successor = row_of(arriving * width + after.clip(0))
        successor[after < 0] = len(nodes) + ending
        prob, reward = np.array(self._prob)[edges], np.array(self._reward)[edges]
        cores, looks = zip(*(self.states.nodes[node] for node in nodes.tolist()), strict=True)
        return Listing(
            Outcomes(len(nodes), actions, offsets(counts), prob, successor, reward),
            [*looks, *(self.states.endings[i] for i in endings)],
            np.array(cores),
            steps,
            None,
        )


def settled_search(driver: Driver, bench: Bench, options: Options) -> tuple[StateSearch, Listing]:
    base = bench.snapshots.take(0)
    while True:
        try:
            search = StateSearch(driver, bench, options, base)
            listing = search.stationary() or search.timed()
            search.check_rivals()
            return search, listing
        except Settled as settled:
            base = settled.args[0]
