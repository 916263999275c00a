"""Sharing the states of one layer of a search among forked copies of this process.

A fork has the environment just as it is here, so nothing of the user's need be pickled. This
process lists states from the front of the layer, and the forks from the back, until they meet. A
fork stops at any error, and at anything that the search has yet to learn. What it leaves is then
listed here, where the same thing happens in the usual way.
"""

import io
import mmap
import os
import pickle
import signal
import warnings
from collections.abc import Generator, Hashable, Iterator, Sequence
from contextlib import ExitStack, suppress
from time import monotonic
from typing import Any, NamedTuple, NoReturn

from ..calls.driver import Percept
from ..chance.signals import Interrupt
from ..state.snapshots import Snapshot
from .expansions import Expansions, Listed
from .forecast import Forecast

WORTH_A_FORK = 0.1  # seconds of work left in a layer
FRONT, BACK = 0, 1


class _Results(NamedTuple):
    """What a fork has listed, with its own numbers for the states that were new to it."""

    listed: dict[int, Listed]  # by node
    nodes: list[tuple[Hashable, Snapshot, Percept]]  # each with its core's identity and snapshot
    endings: list[Percept]
    variants: list[tuple[Hashable, Snapshot]]
    finals: list[tuple[Snapshot, int]]  # states in which an episode has ended
    lost: float


def _shared(number: int) -> NoReturn:
    """Stand in a pickle for an object that both processes have."""
    raise NotImplementedError


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, shared: Sequence[Any]) -> None:
        super().__init__(file)
        self._numbers = {id(each): number for number, each in enumerate(shared)}

    def reducer_override(self, thing: object) -> Any:
        number = self._numbers.get(id(thing))
        return NotImplemented if number is None else (_shared, (number,))


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, shared: Sequence[Any]) -> None:
        super().__init__(io.BytesIO(data))
        self._shared = shared

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return self._shared.__getitem__ if found is _shared else found


class Forks:
    """The lister of whole layers, in `options.workers` processes where that pays."""

    def __init__(self, expansions: Expansions, forecast: Forecast) -> None:
        self._expansions, self._forecast = expansions, forecast
        self._calls, self._states = expansions.calls, expansions.states
        self._count = self._calls.options.workers - 1 if hasattr(os, "fork") else 0
        self._seconds = 0.0  # that a node has lately taken

    def listed(self, layer: Sequence[int], t: int) -> Generator[tuple[int, Listed], None, None]:
        """Yield `Expansions.list_actions` in order, for a node of each core that has work left."""
        expansions = self._expansions
        by_core = {self._states.nodes[node][0]: node for node in reversed(layer)}
        first = set(by_core.values())
        nodes = [node for node in layer if node in first and expansions.stale_actions(node, t)]
        for done, node in enumerate(nodes):
            left = len(nodes) - done
            is_worth_it = self._count and left > 1 and self._seconds * left > WORTH_A_FORK
            if is_worth_it and not self._calls.attempt.learns:
                yield from self._shared_out(nodes[done:], t)
                return
            yield node, self._list_here(node, t)

    def _list_here(self, node: int, t: int) -> Listed:
        began, listed = monotonic(), self._expansions.list_actions(node, t, self._forecast.note)
        self._seconds = (self._seconds + monotonic() - began) / 2
        return listed

    def _shared_out(self, nodes: list[int], t: int) -> Iterator[tuple[int, Listed]]:
        ends = memoryview(mmap.mmap(-1, 16)).cast("q")  # a race only has a node listed twice
        ends[BACK], shared = len(nodes), self._calls.driver.heap.objects
        counts, listed = (len(self._states.nodes), len(self._states.endings)), dict[int, Listed]()
        with ExitStack() as stack:
            pipes = [self._fork(stack, nodes, t, ends, shared) for _ in range(self._count)]
            while (done := ends[FRONT]) < ends[BACK]:
                ends[FRONT] += 1
                self._forecast.ahead = (len(nodes) - ends[BACK]) * len(self._calls.actions)
                yield nodes[done], self._list_here(nodes[done], t)
            for pipe in pipes:
                with suppress(EOFError, pickle.UnpicklingError):  # the fork gave up, or was killed
                    listed |= self._adopt(_Unpickler(pipe.read(), shared).load(), t, *counts)
        count = self._forecast.ahead = sum(len(listed.get(node, ())) for node in nodes[done:])
        for node in nodes[done:]:
            yield node, listed.pop(node, {}) or self._list_here(node, t)
        self._forecast.ahead = 0
        self._forecast.note(count)

    def _fork(
        self, stack: ExitStack, nodes: list[int], t: int, ends: memoryview, shared: Sequence[Any]
    ) -> io.FileIO:
        """Start a fork, which `stack` ends, and return the pipe by which it answers."""
        reading, writing = os.pipe()
        pipe = stack.enter_context(io.FileIO(reading))
        with io.FileIO(writing, "w") as answer:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                child = os.fork()  # it warns of threads, but ours are idle and a fork uses none
            if child == 0:
                try:
                    pipe.close()
                    data = io.BytesIO()
                    _Pickler(data, shared).dump(self._work(nodes, t, ends))
                    with io.BufferedWriter(answer) as buffered:
                        buffered.write(data.getbuffer())
                finally:
                    os._exit(0)
        stack.callback(os.waitpid, child, 0)
        stack.callback(os.kill, child, signal.SIGKILL)
        return pipe

    def _learned(self) -> Hashable:
        """Return what grows when a run teaches the capture something besides its outcome."""
        driver, attempt = self._calls.driver, self._calls.attempt
        counts = len(driver.roles.known), len(attempt.snapshots.known), len(driver.info_keys)
        flags = driver.has_masks, driver.masks_bind, driver.decks.shows_cards, attempt.learns
        return counts, flags, attempt.chance.most_blurred, len(driver.twin_watch.drawn)

    def _work(self, nodes: list[int], t: int, ends: memoryview) -> _Results:
        """List nodes from the back of the layer, as a fork does."""
        calls, states, expansions = self._calls, self._states, self._expansions
        calls.driver.generators.restore()  # Python seeds `random` anew in a fork
        calls.tick, parent, learned = lambda: None, os.getppid(), self._learned()
        states.variants.clear()
        states.unchecked.clear()
        first = len(states.nodes), len(states.endings), len(states.cores)
        last, listed = first[:2], {}
        with suppress(Exception, Interrupt):
            while (at := ends[BACK] - 1) >= ends[FRONT] and os.getppid() == parent:
                ends[BACK] = at
                found = expansions.list_actions(nodes[at], t)
                if self._learned() != learned:
                    break
                listed[nodes[at]], last = found, (len(states.nodes), len(states.endings))
        calls.attempt.check(thorough=True)
        is_sound = self._learned() == learned
        new = states.nodes[first[0] : last[0]]
        new_cores = set(states.cores[first[2] :])
        variants = [
            (states.identities[c], each) for c, own in states.variants.items() for each in own
        ]
        return _Results(
            listed,
            [(states.identities[core], states.cores[core], percept) for core, percept in new],
            states.endings[first[1] : last[1]],
            variants * is_sound,
            [each for each in states.unchecked if each[0] not in new_cores] * is_sound,
            expansions.lost,
        )

    def _adopt(self, results: _Results, t: int, nodes: int, endings: int) -> dict[int, Listed]:
        """Return what a fork has listed, by our numbers. It began with so many states."""
        states, expansions = self._states, self._expansions
        numbers = [*range(nodes), *(states.number_node(*each, t + 1) for each in results.nodes)]
        numbers += reversed(
            [*range(-1, -1 - endings, -1), *map(states.number_ending, results.endings)]
        )
        met = [each[:2] for each in results.nodes if self._calls.options.key_covers is None]
        for identity, snapshot in (*met, *results.variants):
            states.adopt_variant(identity, snapshot)
        states.adopt_finals(results.finals)
        expansions.lost = max(expansions.lost, results.lost)
        return {
            node: {
                action: ({(numbers[n], reward): p for (n, reward), p in edges.items()}, first, last)
                for action, (edges, first, last) in listed.items()
            }
            for node, listed in results.listed.items()
        }
