"""Finding every state of an environment, breadth first, and making a table of them."""

import math
from array import array
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, offsets, spans
from ...core.progress import show_progress
from ...exact.tables.beliefs import Outcomes
from ..state.sandbox import Attempt
from .driver import Crash, Driver, Percept
from .expansions import Edges, Expander, Expansion, InitializedLazily, Options, same_outcomes

_UNENDING = " It also reads a count of its steps, which has reached {:,}."


class Listing(NamedTuple):
    """A table, and what each of its states stands for."""

    outcomes: Outcomes
    percepts: list[Percept]
    cores: Array  # by row
    steps: Array | None  # by row
    limit: int | None


class StateSearch(Expander):
    """A breadth-first search of an environment's states."""

    def stationary(self) -> Listing | None:
        """Return the table, if the step counts for nothing but a time limit."""
        order, depth = list(self.start.following), dict.fromkeys(self.start.following, 0)
        chosen: list[Expansion] = []
        for node in order:  # the list grows as it is walked
            for expansion in self.expand(node, depth[node]):
                if expansion.first > 0:
                    return None
                chosen.append(expansion)
                for after in expansion.following:
                    if after not in depth:
                        depth[after] = depth[node] + 1
                        order.append(after)
            show_progress("Capturing states", len(chosen) // len(self.actions), len(order))
        limit = min(each.last for each in chosen) + 2
        if limit < math.inf and not all(self._ends_at(node, int(limit)) for node in order):
            return None
        rows = np.full(len(self.states.nodes), -1)
        rows[order] = np.arange(len(order))
        listing = self._listing(np.array(order), [each.number for each in chosen], None, rows.take)
        return listing._replace(limit=int(limit) if limit < math.inf else None)

    def _ends_at(self, node: int, limit: int) -> bool:
        """Return whether the last step is as any other, but for being truncated."""
        states = self.states
        usual = self.expansions[states.nodes[node][0]]
        try:
            last = self.expand(node, limit - 1, keep=False)
        except Crash:
            return False
        for before, now in zip(usual, last, strict=True):
            expected: Edges = {}
            for (after, reward), prob in self.edges(before).items():
                if after >= 0:
                    after = states.number_ending(states.nodes[after][1].truncated())
                expected[after, reward] = expected.get((after, reward), 0.0) + prob
            if not same_outcomes(expected, self.edges(now)):
                return False
        return True

    def timed(self) -> Listing:
        """Return the table whose states are a node and a step."""
        layer: Sequence[int] = sorted(self.start.following)
        nodes, steps, chosen = array("q"), array("q"), array("q")
        t, outcomes, before = 0, 0, len(self.first_edge)
        while layer:
            following: set[int] = set()
            for node in layer:
                for number, _, _, after in self.expand(node, t):
                    chosen.append(number)
                    following.update(after)
                    outcomes += self.first_edge[number + 1] - self.first_edge[number]
            nodes.extend(layer)
            steps.extend([t] * len(layer))
            self.states.reserve(len(nodes), outcomes)
            runs = (len(self.first_edge) - before) // len(self.actions)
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
        """Return the table of the `chosen` expansions. `row_of` takes step · `width` + node."""
        first, picked = np.array(self.first_edge), np.append(chosen, self.start.number)
        edges, counts, actions = spans(first, picked), np.diff(first)[picked], len(self.actions)
        after = np.array(self.successors)[edges]
        arriving = 0 if steps is None else np.append(steps.repeat(actions) + 1, 0).repeat(counts)
        endings, ending = np.unique(-1 - after[after < 0], return_inverse=True)
        successor = row_of(arriving * width + after.clip(0))
        successor[after < 0] = len(nodes) + ending
        prob, reward = np.array(self.probs)[edges], np.array(self.rewards)[edges]
        cores, percepts = zip(*(self.states.nodes[node] for node in nodes.tolist()), strict=True)
        return Listing(
            Outcomes(len(nodes), actions, offsets(counts), prob, successor, reward),
            [*percepts, *(self.states.endings[i] for i in endings)],
            np.array(cores),
            steps,
            None,
        )


def search_states(
    driver: Driver, attempt: Attempt, options: Options
) -> tuple[StateSearch, Listing]:
    """Return the finished search and its table, once lazily set fields have settled."""
    base = attempt.snapshots.take(0)
    while True:
        try:
            search = StateSearch(driver, attempt, options, base)
            listing = search.stationary() or search.timed()
            search.check_variants()
            return search, listing
        except InitializedLazily as change:
            base = change.args[0]
