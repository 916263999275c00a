"""Layouts that an environment draws once, on first use, from a generator of its own.

Such a generator is in a state that no `reset(seed=...)` changes, so really playing this very object
always meets the same layout. The first call that uses it therefore draws from it for real. What
later calls draw from it is chance, like any other noise.
"""

import copy
import pickle
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ...core.backup import as_array
from ...core.heap import Generator, Heap, Slot, is_library
from ...core.randomness import GeneratorStates
from ..chance.sources import SeededSources

STEPS = 16  # of the episode in which a layout is looked for
# Lets the objects be played, with all generators seeded but these, and then puts them back.
Playing = Callable[[list[Generator]], AbstractContextManager[SeededSources]]


class Layout(NamedTuple):
    """A generator from which the first episode draws something that later ones do not."""

    generator: Generator
    slots: list[Slot]  # the fields that hold it
    is_noise_too: bool  # whether later episodes draw from it as well


def _state_of(generator: Any) -> bytes:
    """Return a generator's state. Its class may be replaced just now, so it cannot be pickled."""
    if isinstance(generator, np.random.Generator):
        return pickle.dumps(generator.bit_generator.state)
    state = generator.getstate() if hasattr(generator, "getstate") else generator.get_state()
    return pickle.dumps(as_array(state))


def _own_generators(heap: Heap) -> Iterator[Layout]:
    """Yield the generators that lie only in attributes of the user's objects."""
    for generator in heap.generators:
        slots = heap.holders(generator)
        are_own = all(
            space.is_instance and space.fields.get(name) is generator and name != "_np_random"
            for space, name in slots
        )
        if slots and are_own and not any(is_library(space.kind.__module__) for space, _ in slots):
            with suppress(NotImplementedError):  # the system's entropy has no state
                _state_of(generator)
                yield Layout(generator, slots, False)


def _states_in_play(env: Any, generators: list[Generator], seed: int | None) -> list[list[bytes]]:
    """Return the states of each generator before a short episode, and after each of its calls."""
    states = [[*map(_state_of, generators)]]
    with suppress(Exception):  # the search will say whether that matters
        vars(env).update({"render_mode": None} if vars(env).get("render_mode") == "human" else {})
        actions = copy.deepcopy(env.action_space)
        actions.seed(0)
        env.reset(seed=seed)
        for _ in range(STEPS):
            states.append([*map(_state_of, generators)])
            if any(env.step(actions.sample())[2:4]):
                break
    states.append([*map(_state_of, generators)])
    return [list(each) for each in zip(*states, strict=True)]


def _first_use(states: list[bytes]) -> bytes | None:
    return next((each for each in states if each != states[0]), None)


def find_layouts(heap: Heap, roots: list[Any], playing: Playing) -> list[Layout]:
    """Return the layouts of the bare environments among `roots`.

    Two episodes are played with the same random numbers. A generator gives a layout if the first
    draws otherwise from it than the second, and draws the same whether or not it is given a seed.
    """
    own, found = list(_own_generators(heap)), list[Layout]()
    generators = [each.generator for each in own]
    bare = [each for each in roots if isinstance(each, gym.Env) and each.unwrapped is each]
    for env in bare if own else ():
        with playing(generators):
            start = GeneratorStates(heap.generators)
            first = _states_in_play(env, generators, 1)
            start.restore()
            second = _states_in_play(env, generators, 1)
        if first != second:
            with playing(generators):
                unseeded = _states_in_play(env, generators, None)
            found += [
                layout._replace(is_noise_too=_first_use(later) is not None)
                for layout, cold, later, other in zip(own, first, second, unseeded, strict=True)
                if cold != later and _first_use(cold) and _first_use(cold) == _first_use(other)
            ]
    return found


class FirstDraws:
    """The layouts' generators during a listing, each of which is real until a call has used it.

    Make it once listing generators are in their fields.
    """

    def __init__(self, layouts: list[Layout]) -> None:
        self._layouts = [(each, each.slots[0][0].fields[each.slots[0][1]]) for each in layouts]
        self._layouts = [pair for pair in self._layouts if pair[0].generator is not pair[1]]
        self.slots = [slot for layout, _ in self._layouts for slot in layout.slots]
        self.drew_noise = False  # set when a call's real draws may have included noise
        for layout, _ in self._layouts:
            for space, name in layout.slots:
                space.put(name, layout.generator)

    def around(self, call: Callable[[], Any]) -> Any:
        """Make a call, and then put listing generators in place of the real ones that it used."""
        unused = [
            (layout, substitute, GeneratorStates([layout.generator]))
            for layout, substitute in self._layouts
            if any(space.fields.get(name) is layout.generator for space, name in layout.slots)
        ]
        try:
            return call()
        finally:
            for layout, substitute, before in unused:
                if before.used():
                    before.restore()
                    self.drew_noise |= layout.is_noise_too
                    for space, name in layout.slots:
                        if space.fields.get(name) is layout.generator:
                            space.put(name, substitute)
