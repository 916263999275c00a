"""Intercepting the functions that make and seed generators."""

import random
import sys
import threading
import types
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NoReturn, TypeAlias

import numpy as np
from gymnasium.utils import seeding

from ...core.heap import Heap, is_torch_generator
from ...core.hooks import replaced
from ...core.randomness import loading_depth
from ..chance.proxy import Proxy, unproxied
from ..chance.signals import Refusal

# These names are replaced in their modules during a capture.
Generator: TypeAlias = np.random.Generator
RandomState: TypeAlias = np.random.RandomState
Random: TypeAlias = random.Random
SeedSequence, np_random, _MT19937 = np.random.SeedSequence, seeding.np_random, np.random.MT19937
KINDS: tuple[type, ...] = (Generator, RandomState, Random)
BIT_GENERATORS = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")
GLOBALS: dict[Any, Any] = {np.random: np.random.mtrand._rand, random: random._inst}
_NUMPYS = ("default_rng", "Generator", "RandomState", "SeedSequence", *BIT_GENERATORS)
_MAKERS: list[tuple[types.ModuleType, str, Any]] = [
    *((np.random, name, getattr(np.random, name)) for name in _NUMPYS),
    (random, "Random", Random),
    (seeding, "np_random", np_random),
]
_SEED_NAMES = {"bit_generator", "entropy", "seed", "x"}


def seeded(maker: Any, seed: Any) -> Any:
    """Return a seeded generator. `RandomState(seed)` would first ask the system for entropy."""
    if maker is not RandomState or isinstance(seed, np.random.BitGenerator):
        return maker(seed)
    made = RandomState(_MT19937(0))
    made.seed(seed)
    return made


def reseed(generator: Any, seed: int) -> None:
    """Give a real generator of any kind a new seed, in place."""
    if is_torch_generator(generator):
        generator.manual_seed(seed)
    elif isinstance(generator, Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    elif isinstance(generator, Random) or isinstance(generator._bit_generator, _MT19937):
        generator.seed(seed)
    else:
        bits = type(generator._bit_generator)(seed)
        generator.set_state(RandomState(bits).get_state(legacy=False))


def kind_of(generator: object) -> type | None:
    """Return which of `KINDS` it is, if any."""
    return next((kind for kind in KINDS if issubclass(type(generator), kind)), None)


def reseeds() -> Refusal:
    """Return the refusal of a generator that the environment seeds for itself."""
    return Refusal(
        "gives a generator a seed of its own, so its draws are one fixed sequence and not chance. "
        "Seed only from reset's argument, or from a draw as large as integers(2**32); to fix the "
        "start, use from_env(env, seeds=[...])."
    )


def escapes(source: str) -> Refusal:
    """Return the refusal of a draw from a source that cannot be taken over."""
    return Refusal(
        f"draws from {source}, in a way that cannot be followed. Draw from self.np_random, and "
        "pass that to libraries."
    )


def refuse_use(what: str) -> NoReturn:
    """Refuse the use of some part of a generator that is no draw."""
    raise Refusal(
        f"uses a generator's {what}, whose outcomes cannot be listed. Use its methods that draw, "
        "such as integers, choice and random."
    )


class Sources:
    """The generators in a heap and the functions that make more.

    A subclass says what becomes of each generator, old or new.
    """

    def __init__(self, heap: Heap) -> None:
        self._heap, self._thread, self._active = heap, threading.get_ident(), True
        self._modules, self._depth = len(sys.modules), loading_depth()
        self._patches: list[tuple[object, str, object]] = []
        self._stand_ins: dict[int, object] = {}  # by the id of the original
        for module, name, maker in _MAKERS:
            self.intercept(module, name, self._make_if_plain, maker)

    def intercept(
        self, module: object, name: str, call: Callable[..., Any], original: object = None
    ) -> None:
        """Send the environment's calls of a function to `call`, with that function first."""

        def called(original: Any, *args: Any, **options: Any) -> Any:
            if self._active and self.is_users_call():
                return call(original, *args, **options)
            return original(*args, **options)

        original = original or unproxied(getattr(module, name))
        stand_in = self._stand_ins.setdefault(id(original), Proxy(original, called))
        self._patches.append((module, name, stand_in))

    def is_users_call(self) -> bool:
        """Return whether a call comes from the environment, and no other thread or import."""
        if threading.get_ident() != self._thread:
            return False
        if len(sys.modules) != self._modules and loading_depth() > self._depth:
            return False
        self._modules = len(sys.modules)
        return True

    def _make_if_plain(self, maker: Any, *args: Any, **options: Any) -> Any:
        given = [*args, *options.values()]
        if len(given) > 1 or not _SEED_NAMES.issuperset(options):
            return maker(*args, **options)
        return self._make(maker, given[0] if given else None)

    def _make(self, maker: Any, seed: Any) -> Any:
        raise NotImplementedError

    def _substitute(self, value: Any) -> Any:
        return self._stand_ins.get(id(value), value)

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Take the sources over meanwhile. The caller undoes what this writes into the heap."""
        for thing in self._heap.objects:
            if (new := self._substitute(thing)) is not thing:
                self._heap.replace(thing, new)
        with ExitStack() as stack:
            stack.callback(setattr, self, "_active", False)  # a module may have kept what it found
            for patch in self._patches:
                stack.enter_context(replaced(*patch))
            yield
