"""Layouts that an environment draws once, on first use, from a generator of its own.

Such a generator is in a state that no `reset(seed=...)` changes, so really playing this very object
always meets the same layout. The first call that uses it therefore draws from it for real. What
later calls draw from it is chance, like any other noise.
"""

import copy
import pickle
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from itertools import chain, islice
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ...core.backup import as_array
from ...core.heap import Generator, Heap, Slot, is_library
from ...core.randomness import GeneratorStates
from ..generators.makers import reseeds
from ..generators.sources import ListingSources, SeededSources

STEPS = 16  # of the episode in which a layout is looked for
_MAKERS = {"default_rng", "RandomState", "Random", "Generator"}
# Lets the objects be played, with all generators seeded but these, and then puts them back.
Playing = Callable[[list[Generator]], AbstractContextManager[SeededSources]]


class Layout(NamedTuple):
    """A generator from which the first episode draws something that later ones do not."""

    generator: Generator
    slots: list[Slot]  # the fields that hold it
    is_noise_too: bool  # whether later episodes draw from it as well


def state_of(generator: Any) -> bytes:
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
                state_of(generator)
                yield Layout(generator, slots, False)


def _bare(roots: list[Any]) -> list[Any]:
    return [each for each in roots if isinstance(each, gym.Env) and each.unwrapped is each]


def _short_episode(env: Any, seed: int | None) -> Iterator[None]:
    """Play a little at random, and pause after each call."""
    with suppress(Exception):  # the search will say whether that matters
        vars(env).update({"render_mode": None} if vars(env).get("render_mode") == "human" else {})
        actions = copy.deepcopy(env.action_space)
        actions.seed(0)
        env.reset(seed=seed)
        yield
        for _ in range(STEPS):
            is_over = any(env.step(actions.sample())[2:4])
            yield
            if is_over:
                return


def _states_in_play(env: Any, generators: list[Generator], seed: int | None) -> list[list[bytes]]:
    """Return the states of each generator before a short episode, and after each of its calls."""
    states = [[*map(state_of, generators)] for _ in chain([None], _short_episode(env, seed))]
    return [list(each) for each in zip(*states, strict=True)]


def _first_use(states: list[bytes]) -> bytes | None:
    return next((each for each in states if each != states[0]), None)


def _is_renewed(layout: Layout) -> bool:
    """Return whether another generator has taken its place, as one that it has seeded does."""
    held = (space.fields.get(name) for space, name in layout.slots)
    return any(
        type(each) is type(layout.generator) and each is not layout.generator for each in held
    )


def find_layouts(heap: Heap, roots: list[Any], playing: Playing) -> list[Layout]:
    """Return the layouts of the bare environments among `roots`.

    Two episodes are played with the same random numbers. A generator gives a layout if the first
    draws otherwise from it than the second, and draws the same whether or not it is given a seed.
    """
    own, found = list(_own_generators(heap)), list[Layout]()
    generators = [each.generator for each in own]
    for env in _bare(roots) if own else ():
        with playing(generators):
            start = GeneratorStates(heap.generators)
            first = _states_in_play(env, generators, 1)
            start.restore()
            second = _states_in_play(env, generators, 1)
            renewed = [each.generator for each in own if _is_renewed(each)]
        if first != second:
            with playing(generators):
                unseeded = _states_in_play(env, generators, None)
            found += [
                layout._replace(is_noise_too=_first_use(later) is not None)
                for layout, cold, later, other in zip(own, first, second, unseeded, strict=True)
                if cold != later and _first_use(cold) and _first_use(cold) == _first_use(other)
                if not any(layout.generator is each for each in renewed)
            ]
    return found


def _made_in_play(env: Any, seed: int | None) -> dict[str, tuple[Generator, bytes]]:
    """Return the generators that a reset and a step put in empty fields, and their first states."""
    unset = {name for name, value in vars(env).items() if value is None}
    known, made = vars(env).keys() - unset | {"_np_random"}, dict[str, tuple[Generator, bytes]]()
    for _ in islice(_short_episode(env, seed), 2):
        for name, value in vars(env).items():
            if name not in known and name not in made and issubclass(type(value), Generator):
                made[name] = value, state_of(value)
    return made


def find_late_generators(heap: Heap, roots: list[Any], playing: Playing) -> list[Slot]:
    """Return the fields that get a generator on first use, from a seed that is not the reset's."""
    found: list[Slot] = []
    for env in _bare(roots) if heap.names & _MAKERS else ():
        with playing([]):
            made = _made_in_play(env, 1)
            _made_in_play(env, 1)
            once = {
                name: state for name, (each, state) in made.items() if vars(env).get(name) is each
            }
        if once:
            with playing([]):
                other = _made_in_play(env, None)
            space = next(each for each in heap.namespaces if each.fields is vars(env))
            found += [(space, name) for name in other if other[name][1] == once.get(name)]
    return found


class FirstDraws:
    """The layouts' generators during a listing, each of which is real until a call has used it.

    Make it once listing generators are in their fields. `late` are fields that are yet to get one.
    """

    def __init__(self, layouts: list[Layout], late: list[Slot], sources: ListingSources) -> None:
        self._late, self._sources = late, sources
        self._layouts = [(each, each.slots[0][0].fields[each.slots[0][1]]) for each in layouts]
        self._layouts = [pair for pair in self._layouts if pair[0].generator is not pair[1]]
        self.slots = [slot for layout, _ in self._layouts for slot in layout.slots] + late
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
        were_unset = [space.fields.get(name) is None for space, name in self._late]
        try:
            result = call()
        finally:
            for layout, substitute, before in unused:
                if before.used():
                    before.restore()
                    self.drew_noise |= layout.is_noise_too
                    for space, name in layout.slots:
                        if space.fields.get(name) is layout.generator:
                            space.put(name, substitute)
        for (space, name), was_unset in zip(self._late, were_unset, strict=True):
            if (made := space.fields.get(name)) is None and not was_unset:
                raise reseeds()
            if was_unset and (substitute := self._sources.kept(made, True)) is not None:
                space.put(name, substitute)
                self.drew_noise |= issubclass(type(made), Generator) and substitute is not made
        return result
