"""Going straight back to the state in which the last attempt at a search was restarted.

What made it restart is often only the first of several fields that are read there, as when a kind
of object is met for the first time. Finding the others by a whole search each would be slow.
"""

from contextlib import suppress
from random import Random
from typing import NamedTuple

from ..calls.driver import Crash, Percept
from ..chance.paths import Path
from .expansions import Expansions

BEAM = 8  # states that are followed, of those that have shown the same so far


class Route(NamedTuple):
    """A way from a reset to some state."""

    start: Path  # of the reset's draws
    steps: list[tuple[int, Percept]]  # each action, and what it showed


def _route(earlier: Expansions) -> Route | None:
    """Return a shortest way to the latest node; None if the search had not got there."""
    nodes, order = earlier.states.nodes, list(earlier.start.following)
    before = dict.fromkeys(order, (-1, -1))
    for node in order:
        for action, expansion in enumerate(earlier.by_core.get(nodes[node][0], ())):
            order += (new := [each for each in expansion.following if each not in before])
            before |= dict.fromkeys(new, (node, action))
    steps, node = [], earlier.latest
    if node not in before:
        return None
    while before[node][0] >= 0:
        steps.append((before[node][1], nodes[node][1]))
        node = before[node][0]
    paths = {end[0]: path for end, path in earlier.start_paths}
    return Route(paths.get(node, ()), steps[::-1])


class Routes:
    """The way to the latest restart, which is kept from one attempt to the next."""

    def __init__(self) -> None:
        self._earlier: Expansions | None = None
        self._route: Route | None = None

    def retrace(self, expansions: Expansions) -> None:
        """Try every action at the end of that way, in a new search."""
        if self._earlier is not None and self._earlier.by_core:
            self._route = _route(self._earlier)
        self._earlier, calls, nodes = expansions, expansions.calls, expansions.states.nodes
        if self._route is None:
            return
        with suppress(Crash):  # the search will say whether that matters
            origin = calls.origin(expansions.base, 0)
            start = calls.along(origin, None, self._route.start, Random(0))
            layer = [start[0]] if start else []  # the path may no longer fit
            for t, (action, percept) in enumerate(self._route.steps):
                ends = (expansions.outcomes(n, expansions.origin(n, t), action) for n in layer)
                met = {n: None for edges in ends for n, _ in edges if n >= 0}
                layer = [n for n in met if nodes[n][1] == percept][:BEAM]
            for node in layer:
                expansions.list_actions(node, len(self._route.steps))
