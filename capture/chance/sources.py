"""Taking over every source of random numbers that an environment can reach."""

import copy
import random
import sys
import threading
import types
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import seeding

from ...core.heap import Generator, Heap
from ...core.randomness import is_loading, replaced, watching_entropy
from .branches import Chance
from .generators import ListingGenerator, ListingRandom, ListingRandomState
from .proxy import Proxy
from .signals import Refusal

_MAKERS: dict[tuple[Any, str], Any] = {
    (module, name): getattr(module, name)
    for module, name in [
        (np.random, "default_rng"),
        (np.random, "RandomState"),
        (random, "Random"),
        (seeding, "np_random"),
    ]
}
_RandomState, _Random = np.random.RandomState, random.Random
_GLOBALS: dict[Any, Any] = {np.random: np.random.mtrand._rand, random: random._inst}


def _seeded(maker: Any, seed: Any) -> Any:
    """`RandomState(seed)` would first ask the system for entropy that it then throws away."""
    if maker is not _RandomState or isinstance(seed, np.random.BitGenerator):
        return maker(seed)
    made = _RandomState(np.random.MT19937(0))
    made.seed(seed)
    return made


class _Sources:
    """A subclass says what becomes of each generator, old or new."""

    def __init__(self, heap: Heap) -> None:
        self._heap, self._thread, self._active = heap, threading.get_ident(), True
        self._modules = len(sys.modules)
        self._makers = {id(each): Proxy(each, self._called) for each in _MAKERS.values()}

    def _is_the_users(self) -> bool:
        """Whether a call comes from the environment, and not another thread or an import."""
        if threading.get_ident() != self._thread:
            return False
        if len(sys.modules) != self._modules and is_loading():
            return False
        self._modules = len(sys.modules)
        return True

    def _called(self, maker: Any, *args: Any, **options: Any) -> Any:
        if not self._active or not self._is_the_users():
            return maker(*args, **options)
        return self._make(maker, next(iter((*args, *options.values())), None))

    def _make(self, maker: Any, seed: Any) -> Any:
        raise NotImplementedError

    def _substitute(self, value: Any) -> Any:
        return self._makers.get(id(value), value)

    @contextmanager
    def installed(self) -> Iterator[None]:
        """What this writes into the heap is for the caller to undo."""
        heap = self._heap
        for thing in heap.objects:
            if (new := self._substitute(thing)) is not thing:
                heap.replace(thing, new)
        with ExitStack() as stack:
            stack.callback(setattr, self, "_active", False)  # a module may have kept what it found
            for (module, name), original in _MAKERS.items():
                stack.enter_context(replaced(module, name, self._makers[id(original)]))
            yield


class SeededSources(_Sources):
    """For real play that is the same each time. The generators' states are the caller's to save."""

    def __init__(self, heap: Heap, next_seed: Callable[[], int]) -> None:
        super().__init__(heap)
        self._next_seed = next_seed
        self._generators = [*_GLOBALS.values(), *heap.generators]
        self._made: list[Generator] = []
        self.reseed()

    def _make(self, maker: Any, seed: Any) -> Any:
        made = maker(self._next_seed() if seed is None else seed)
        self._made = [*self._made[-8:], made[0] if isinstance(made, tuple) else made]
        return made

    def reseed(self) -> None:
        """Go on with fresh numbers, whatever seeds the environment was given."""
        for generator in (*self._generators, *self._made):
            seed = self._next_seed()
            if isinstance(generator, np.random.Generator):
                generator.bit_generator.state = type(generator.bit_generator)(seed).state
            elif isinstance(generator, _Random) or isinstance(
                generator._bit_generator, np.random.MT19937
            ):
                generator.seed(seed)
            else:
                bits = type(generator._bit_generator)(seed)
                generator.set_state(_RandomState(bits).get_state(legacy=False))
        if "torch" in sys.modules:
            sys.modules["torch"].default_generator.manual_seed(self._next_seed())


class ListingSources(_Sources):
    """Each generator becomes a stand-in."""

    def __init__(self, heap: Heap, chance: Chance) -> None:
        super().__init__(heap)
        self._chance = chance
        self.generator = ListingGenerator(chance)
        self._fresh = {kind: self._new(kind) for kind in (_RandomState, _Random)}
        self._stand_ins: dict[int, Any] = {}
        self._seeded: list[Any] | None = None  # the stand-ins that a seeded reset has made real

    def _new(self, kind: type) -> Any:
        stand_in = (ListingRandom if kind is _Random else ListingRandomState)(self._chance)
        vars(stand_in)["seed"] = partial(self._seed, stand_in, kind)
        return stand_in

    def like(self, generator: Generator) -> Any:
        """The stand-in for any generator of this kind."""
        if isinstance(generator, np.random.Generator):
            return self.generator
        return self._fresh[_Random if isinstance(generator, _Random) else _RandomState]

    def _stand_in(self, generator: Generator) -> Any:
        if isinstance(generator, np.random.Generator):
            return self.generator
        if id(generator) not in self._stand_ins:
            kind = _Random if isinstance(generator, _Random) else _RandomState
            self._stand_ins[id(generator)] = self._new(kind)
        return self._stand_ins[id(generator)]

    def _method(self, generator: Generator, name: str, others: Generator) -> Callable[..., Any]:
        stand_in = self._stand_in(generator)

        def method(*args: Any, **options: Any) -> Any:
            source = (stand_in if self._is_the_users() else others) if self._active else generator
            return getattr(source, name)(*args, **options)

        return method

    def _substitute(self, value: Any) -> Any:
        if type(value) in (np.random.Generator, _RandomState, _Random, random.SystemRandom):
            return self._stand_in(value)
        if type(value) in (types.MethodType, types.BuiltinMethodType) and (
            self._substitute(value.__self__) is not value.__self__
        ):
            return self._method(value.__self__, value.__name__, value.__self__)
        if value is np.random.mtrand.seed:
            return self._method(_GLOBALS[np.random], "seed", _GLOBALS[np.random])
        return super()._substitute(value)

    def _make(self, maker: Any, seed: Any) -> Any:
        if seed is not None:
            return _seeded(maker, seed)
        if maker is _MAKERS[seeding, "np_random"]:
            return self.generator, 0
        return self._fresh.get(maker, self.generator)

    def _seed(self, stand_in: Any, kind: type, *args: Any, **options: Any) -> None:
        seed = next(iter((*args, *options.values())), None)
        if seed is None:
            return
        if self._seeded is None:
            raise reseeds()
        real = _seeded(kind, seed)
        public = (name for name in dir(real) if name[0] != "_" and name != "seed")
        vars(stand_in).update({name: getattr(real, name) for name in public})
        self._seeded.append(stand_in)

    @contextmanager
    def seeding(self) -> Iterator[None]:
        """A stand-in that is given a seed draws for real, until the block ends."""
        self._seeded = []
        try:
            yield
        finally:
            for stand_in in self._seeded:
                for name in [name for name in vars(stand_in) if hasattr(type(stand_in), name)]:
                    if name != "seed":
                        del vars(stand_in)[name]
            self._seeded = None

    @contextmanager
    def installed(self) -> Iterator[None]:
        for thing in self._heap.objects:
            if issubclass(type(thing), gym.Env | gym.Space) and not isinstance(thing, gym.Wrapper):
                vars(thing).update(_np_random=self.generator, _np_random_seed=0)
        with ExitStack() as stack:
            for module, generator in _GLOBALS.items():
                others = copy.copy(generator)  # other threads must not seem to be an escape
                for name in set(module.__all__) & set(dir(self._stand_in(generator))):
                    stack.enter_context(
                        replaced(module, name, self._method(generator, name, others))
                    )
            stack.enter_context(watching_entropy(_unreachable))
            stack.enter_context(super().installed())
            yield


def reseeds() -> Refusal:
    return Refusal(
        "gives a generator a seed of its own, so its draws are one fixed sequence and not chance. "
        "Seed only from reset's argument; to fix the start, use from_env(env, seeds=[...])."
    )


def escapes(source: str) -> Refusal:
    return Refusal(
        f"draws from {source}, in a way that cannot be followed. Draw from self.np_random, and "
        "pass that to libraries, as in scipy.stats' random_state=."
    )


def _unreachable() -> None:
    raise escapes("the system's entropy, as os.urandom, uuid4 and a bare bit generator do")
