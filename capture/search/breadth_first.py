"""Finding every state of an environment, breadth first, and making a table of them."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from itertools import chain

import numpy as np

from ...core.arrays import Array, offsets, spans
from ...exact.tables.beliefs import Outcomes
from ..calls.calls import Calls, Edges
from ..calls.driver import Crash
from ..state.snapshots import Snapshot
from .expansions import Expansion, Expansions, Listed, same_outcomes
from .forecast import Forecast
from .forks import Forks
from .independence import Independence
from .listing import Listing
from .routes import Routes

_UNENDING = " It also reads a count of its steps, which has reached {:,}."


class StateSearch:
    """A breadth-first search of an environment's states, from the snapshot `base`."""

    def __init__(self, calls: Calls, base: Snapshot, forecast: Forecast, routes: Routes) -> None:
        self.expansions = Expansions(calls, base)
        forecast.follow(self.expansions)
        routes.retrace(self.expansions)  # first, since a restart would throw the start away
        calls.tick = None
        self.expansions.list_start()
        self.independence = Independence(self.expansions)
        self.states, self._actions = calls.states, len(calls.actions)
        self._limit, self._forecast = calls.driver.skipped_limit or math.inf, forecast
        self._forks = Forks(self.expansions, forecast)
        forecast.follow(self.expansions)

    def _expand(self, layer: Sequence[int], t: int) -> list[list[Expansion]]:
        """Return the expansion of each action on step `t`, in each of these nodes."""
        expansions, nodes = self.expansions, self.states.nodes
        with closing(self._forks.listed(layer, t)) as lists:
            for node, listed in lists:
                expansions.keep(node, listed)
                self.independence.check_resets()
        return [expansions.by_core[nodes[node][0]] for node in layer]

    def stationary(self) -> Listing | None:
        """Return the table, if the step counts for nothing but a time limit and the rewards."""
        layer = list(self.expansions.start.following)
        order, chosen, t = dict.fromkeys(layer), list[Expansion](), 0
        while layer:
            new = list(chain.from_iterable(self._expand(layer, t)))
            if any(each.first > 0 for each in new) or t + 1 == self._limit:
                return None
            following = dict.fromkeys(chain.from_iterable(each.following for each in new))
            layer, t = [node for node in following if node not in order], t + 1
            order |= following
            chosen += new
        limit = min(each.last for each in chosen) + 2
        if limit <= self._limit and limit < math.inf and not self._ends_at([*order], int(limit)):
            return None
        rows, limit = np.full(len(self.states.nodes), -1), min(limit, self._limit)
        rows[list(order)] = np.arange(len(order))
        numbers = np.array([each.number for each in chosen])
        listing = self._listing(np.array(list(order)), numbers, None, rows.take)
        return listing._replace(limit=int(limit) if limit < math.inf else None)

    def _ends_at(self, nodes: list[int], limit: int) -> bool:
        """Return whether the last step is as any other, but for being truncated."""
        expansions, unchanged = self.expansions, {self.states.nodes[node][0] for node in nodes}
        self._forecast.expect_last_step(len(unchanged) * self._actions)

        def is_truncated(core: int, last: Listed) -> bool:
            for action, before in enumerate(expansions.by_core[core]):
                if action in last or limit < self._limit:  # else the time limit cuts it short
                    usual = expansions.edges(before)
                    now = last[action][0] if action in last else usual
                    if not same_outcomes(self._truncated(usual), now):
                        return False
            return True

        with suppress(Crash), closing(self._forks.listed(nodes, limit - 1)) as lists:
            for node, last in lists:
                self.independence.check_resets()
                unchanged.remove(core := self.states.nodes[node][0])
                if not is_truncated(core, last):
                    return False
            return all(is_truncated(core, {}) for core in unchanged)
        return False

    def _truncated(self, outcomes: Edges) -> Edges:
        """Return what a distribution comes to on the last step."""
        states, found = self.states, Edges()
        for (after, reward), prob in outcomes.items():
            if after >= 0:
                after = states.number_ending(states.nodes[after][1].truncated())
            found[after, reward] = found.get((after, reward), 0.0) + prob
        return found

    def _last_step(self, layer: list[int], t: int) -> list[list[Expansion]]:
        """Return `_expand`, as the time limit that is left out would cut it short."""
        record, edges = self.expansions.record, self.expansions.edges
        return [
            [record(self._truncated(edges(each)), t, t) if each.following else each for each in own]
            for own in self._expand(layer, t)
        ]

    def timed(self) -> Listing:
        """Return the table whose states are a node and a step."""
        layer, first_edge = sorted(self.expansions.start.following), self.expansions.first_edge
        layers: list[tuple[Array, Array]] = []  # the nodes and their expansions, by step
        rows, outcomes, before = 0, 0, len(first_edge)
        while layer:
            t = len(layers)
            self._forecast.expect_steps(layer, t)
            expand = self._last_step if t + 1 == self._limit else self._expand
            chosen = list(chain.from_iterable(expand(layer, t)))
            following = sorted(set(chain.from_iterable(each.following for each in chosen)))
            # A layer that leads to itself stays as it is, for as long as its expansions hold.
            last = min(self._limit - 2, *(each.last for each in chosen))
            count = max(1, int(min(last - t + 1, 1e9))) if following == layer else 1
            rows += count * len(layer)
            outcomes += count * sum(first_edge[e.number + 1] - first_edge[e.number] for e in chosen)
            runs, steps = (len(first_edge) - before) // self._actions, t + count - 1
            self.states.check_count(max(runs, 5 * steps, rows // 10), _UNENDING.format(steps))
            self.states.reserve(rows, outcomes)
            layers += [(np.array(layer), np.array([each.number for each in chosen]))] * count
            layer = following
        nodes, numbers = map(np.concatenate, zip(*layers, strict=True))
        by_row = np.arange(len(layers)).repeat([len(each) for each, _ in layers])
        width = len(self.states.nodes)
        return self._listing(nodes, numbers, by_row, (by_row * width + nodes).searchsorted, width)

    def _listing(
        self,
        nodes: Array,
        chosen: Array,
        steps: Array | None,
        row_of: Callable[[Array], Array],
        width: int = 0,
    ) -> Listing:
        """Return the table of the `chosen` expansions. `row_of` takes step · `width` + node."""
        kept, actions = self.expansions, self._actions
        first, picked = np.array(kept.first_edge), np.append(chosen, kept.start.number)
        edges, counts = spans(first, picked), np.diff(first)[picked]
        after = np.asarray(kept.successors)[edges]
        arriving = 0 if steps is None else np.append(steps.repeat(actions) + 1, 0).repeat(counts)
        endings, ending = np.unique(-1 - after[after < 0], return_inverse=True)
        successor = row_of(arriving * width + after.clip(0))
        successor[after < 0] = len(nodes) + ending
        prob, reward = np.asarray(kept.probs)[edges], np.asarray(kept.rewards)[edges]
        cores, percepts = zip(*map(self.states.nodes.__getitem__, nodes.tolist()), strict=True)
        return Listing(
            Outcomes(len(nodes), actions, offsets(counts), prob, successor, reward),
            [*percepts, *(self.states.endings[i] for i in endings)],
            np.array(cores),
            steps,
            None,
            np.asarray(kept.reward_kinds)[edges] if kept.special_rewards else None,
            tuple(kept.special_rewards),
        )
