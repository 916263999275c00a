"""Going straight back to the state in which the last attempt at a search was restarted.

What made it restart is often only the first of several fields that are read there, as when a kind
of object is met for the first time. Finding the others by a whole search each would be slow.
"""

from contextlib import suppress

from ..calls.driver import Crash, Percept
from .expansions import Expansions

BEAM = 8  # states that are followed, of those that have shown the same so far
Route = list[tuple[int, Percept]]


def _route(earlier: Expansions) -> Route:
    """Return the actions, and what each showed, on a shortest way to the latest node.

    The first is the reset. It is empty if the search had not got there from the start.
    """
    nodes, order = earlier.states.nodes, list(earlier.start.following)
    before = dict.fromkeys(order, (-1, -1))
    for node in order:
        for action, expansion in enumerate(earlier.by_core.get(nodes[node][0], ())):
            order += (new := [each for each in expansion.following if each not in before])
            before |= dict.fromkeys(new, (node, action))
    route, node = [], earlier.latest
    while node in before:
        route.append((before[node][1], nodes[node][1]))
        node = before[node][0]
    return route[::-1]


class Routes:
    """The way to the latest restart, which is kept from one attempt to the next."""

    def __init__(self) -> None:
        self._earlier: Expansions | None = None
        self._route: Route = []

    def retrace(self, expansions: Expansions) -> None:
        """Try every action at the end of that way, in a new search whose start is listed."""
        if self._earlier is not None and self._earlier.by_core:
            self._route = _route(self._earlier)
        self._earlier, nodes = expansions, expansions.states.nodes
        if not self._route:
            return
        layer = [n for n in expansions.start.following if nodes[n][1] == self._route[0][1]][:BEAM]
        with suppress(Crash):  # the search will say whether that matters
            for t, (action, percept) in enumerate(self._route[1:]):
                ends = (expansions.outcomes(n, expansions.origin(n, t), action) for n in layer)
                met = {n: None for edges in ends for n, _ in edges if n >= 0}
                layer = [n for n in met if nodes[n][1] == percept][:BEAM]
            for node in layer:
                expansions.list_actions(node, len(self._route) - 1)
