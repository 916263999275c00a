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
from ...core.hooks import replaced
from ...core.randomness import loading_depth, watching_entropy
from .generators import ListingGenerator, ListingRandom, ListingRandomState
from .paths import Chance
from .proxy import Proxy
from .signals import Refusal

# These names are replaced in their modules during a capture.
_RandomState, _Random, _np_random = np.random.RandomState, random.Random, seeding.np_random
_MAKERS: list[tuple[types.ModuleType, str, object]] = [
    (np.random, "default_rng", np.random.default_rng),
    (np.random, "RandomState", _RandomState),
    (random, "Random", _Random),
    (seeding, "np_random", _np_random),
]
_KINDS: tuple[type, ...] = (np.random.Generator, _RandomState, _Random)
_GLOBALS: dict[Any, Any] = {np.random: np.random.mtrand._rand, random: random._inst}


def _seeded(maker: Any, seed: Any) -> Any:
    """Return a seeded generator. `RandomState(seed)` would first ask the system for entropy."""
    if maker is not _RandomState or isinstance(seed, np.random.BitGenerator):
        return maker(seed)
    made = _RandomState(np.random.MT19937(0))
    made.seed(seed)
    return made


def _reseed(generator: Generator, seed: int) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    elif isinstance(generator, _Random) or isinstance(generator._bit_generator, np.random.MT19937):
        generator.seed(seed)
    else:
        bits = type(generator._bit_generator)(seed)
        generator.set_state(_RandomState(bits).get_state(legacy=False))


def _kind_of(generator: Generator) -> type:
    return next(kind for kind in _KINDS if isinstance(generator, kind))


class _Sources:
    """The generators in a heap and the functions that make more.

    A subclass says what becomes of each generator, old or new.
    """

    def __init__(self, heap: Heap) -> None:
        self._heap, self._thread, self._active = heap, threading.get_ident(), True
        self._modules, self._depth = len(sys.modules), loading_depth()
        self._makers = {id(each): Proxy(each, self._called) for _, _, each in _MAKERS}

    def _is_users_call(self) -> bool:
        """Return whether a call comes from the environment, and no other thread or import."""
        if threading.get_ident() != self._thread:
            return False
        if len(sys.modules) != self._modules and loading_depth() > self._depth:
            return False
        self._modules = len(sys.modules)
        return True

    def _called(self, maker: Any, *args: Any, **options: Any) -> Any:
        if not self._active or not self._is_users_call():
            return maker(*args, **options)
        return self._make(maker, next(iter((*args, *options.values())), None))

    def _make(self, maker: Any, seed: Any) -> Any:
        raise NotImplementedError

    def _substitute(self, value: Any) -> Any:
        return self._makers.get(id(value), value)

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Take the sources over meanwhile. The caller undoes what this writes into the heap."""
        for thing in self._heap.objects:
            if (new := self._substitute(thing)) is not thing:
                self._heap.replace(thing, new)
        with ExitStack() as stack:
            stack.callback(setattr, self, "_active", False)  # a module may have kept what it found
            for module, name, original in _MAKERS:
                stack.enter_context(replaced(module, name, self._makers[id(original)]))
            yield


class SeededSources(_Sources):
    """Sources for real play that is the same each time. The caller saves their states."""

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
            _reseed(generator, self._next_seed())
        if "torch" in sys.modules:
            sys.modules["torch"].default_generator.manual_seed(self._next_seed())


class ListingSources(_Sources):
    """Sources in which a listing generator is substituted for each real one."""

    def __init__(self, heap: Heap, chance: Chance) -> None:
        super().__init__(heap)
        self._chance = chance
        self.generator = ListingGenerator(chance)
        self._shared = {kind: self._new(kind) for kind in _KINDS}
        self._substitutes: dict[int, Generator] = {}
        self._seeded: list[Generator] | None = None  # those that a seeded reset has made real

    def _new(self, kind: type) -> Generator:
        if kind is np.random.Generator:  # it cannot be seeded again, so one serves for all
            return self.generator
        substitute = (ListingRandom if kind is _Random else ListingRandomState)(self._chance)
        vars(substitute)["seed"] = partial(self._seed, substitute, kind)
        return substitute

    def shared_substitute(self, generator: Generator) -> Generator:
        """Return the listing generator that serves for all new ones of this kind."""
        return self._shared[_kind_of(generator)]

    def _substitute_for(self, generator: Generator) -> Generator:
        if id(generator) not in self._substitutes:
            self._substitutes[id(generator)] = self._new(_kind_of(generator))
        return self._substitutes[id(generator)]

    def _method(self, generator: Generator, name: str, others: Generator) -> Callable[..., Any]:
        """Return a generator's method that lists for the environment, and else uses `others`."""
        substitute = self._substitute_for(generator)

        def method(*args: Any, **options: Any) -> Any:
            source = generator
            if self._active:
                source = substitute if self._is_users_call() else others
            return getattr(source, name)(*args, **options)

        return method

    def _substitute(self, value: Any) -> Any:
        if type(value) in (np.random.Generator, _RandomState, _Random, random.SystemRandom):
            return self._substitute_for(value)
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
        if maker is _np_random:
            return self.generator, 0
        return self._shared.get(maker, self.generator)

    def _seed(self, substitute: Generator, kind: type, *args: Any, **options: Any) -> None:
        seed = next(iter((*args, *options.values())), None)
        if seed is None:
            return
        if self._seeded is None:
            raise reseeds()
        real = _seeded(kind, seed)
        public = (name for name in dir(real) if name[0] != "_" and name != "seed")
        vars(substitute).update({name: getattr(real, name) for name in public})
        self._seeded.append(substitute)

    @contextmanager
    def seeding(self) -> Iterator[None]:
        """Let a listing generator that is given a seed draw for real, until the block ends."""
        self._seeded = []
        try:
            yield
        finally:
            for substitute in self._seeded:
                for name in (vars(substitute).keys() & dir(type(substitute))) - {"seed"}:
                    del vars(substitute)[name]
            self._seeded = None

    @contextmanager
    def installed(self) -> Iterator[None]:
        for thing in self._heap.objects:
            if issubclass(type(thing), gym.Env | gym.Space) and not isinstance(thing, gym.Wrapper):
                vars(thing).update(_np_random=self.generator, _np_random_seed=0)
        with ExitStack() as stack:
            for module, generator in _GLOBALS.items():
                others = copy.copy(generator)  # other threads must not seem to be an escape
                for name in set(module.__all__) & set(dir(self._substitute_for(generator))):
                    method = self._method(generator, name, others)
                    stack.enter_context(replaced(module, name, method))
            stack.enter_context(watching_entropy(_refuse_entropy))
            stack.enter_context(super().installed())
            yield


def reseeds() -> Refusal:
    """Return the refusal of a generator that the environment seeds for itself."""
    return Refusal(
        "gives a generator a seed of its own, so its draws are one fixed sequence and not chance. "
        "Seed only from reset's argument; to fix the start, use from_env(env, seeds=[...])."
    )


def escapes(source: str) -> Refusal:
    """Return the refusal of a draw from a source that cannot be taken over."""
    return Refusal(
        f"draws from {source}, in a way that cannot be followed. Draw from self.np_random, and "
        "pass that to libraries, as in scipy.stats' random_state=."
    )


def _refuse_entropy() -> None:
    raise escapes("the system's entropy, as os.urandom, uuid4 and a bare bit generator do")
