"""Taking over every source of random numbers that an environment can reach."""

import copy
import random
import secrets
import sys
import types
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from ...core.heap import Heap, is_torch_generator
from ...core.hooks import replaced
from ...core.randomness import watching_entropy
from ..chance.paths import Chance
from ..chance.seeds import (
    MERSENNE_TWISTER,
    HeldSeedSequence,
    ListingBits,
    ListingSeedSequence,
    Seed,
    Streams,
    new_seed,
    seed_in,
)
from ..chance.signals import Refusal, Restart
from ..continuous.distributions import listing_scipy
from .libraries import listing_discrete_scipy, listing_spaces
from .makers import (
    BIT_GENERATORS,
    GLOBALS,
    KINDS,
    Generator,
    Random,
    RandomState,
    SeedSequence,
    Sources,
    kind_of,
    np_random,
    reseed,
    reseeds,
    seeded,
)
from .makers import escapes as escapes
from .numpy_random import LISTING_GENERATORS, UNUSED_BITS, ListingGenerator, chance_for

if TYPE_CHECKING:
    from .torch_draws import TorchDraws

_LISTING: dict[type, Any] = dict(zip(KINDS, LISTING_GENERATORS, strict=True))
_ALGORITHMS = {Generator: "PCG64", RandomState: MERSENNE_TWISTER, Random: "random"}


def _libraries() -> tuple[bool, bool]:
    return "torch" in sys.modules, "scipy.stats" in sys.modules


class SeededSources(Sources):
    """Sources for real play that is the same each time. The caller saves their states."""

    def __init__(self, heap: Heap, next_seed: Callable[[], int]) -> None:
        super().__init__(heap)
        self._next_seed = next_seed
        self._generators = [*GLOBALS.values(), *heap.generators]
        self._made: list[Any] = []
        if torch := sys.modules.get("torch"):
            self._generators.append(torch.default_generator)
            self.intercept(torch, "Generator", lambda make, *a, **k: self._note(make(*a, **k)))
        self.reseed()

    def _note(self, made: Any) -> Any:
        generator = made[0] if isinstance(made, tuple) else made
        if kind_of(generator) or is_torch_generator(generator):
            self._made = [*self._made[-8:], generator]
        return made

    def _make(self, maker: Any, seed: Any) -> Any:
        return self._note(maker(self._next_seed() if seed is None else seed))

    def reseed(self) -> None:
        """Go on with fresh numbers, whatever seeds the environment was given."""
        for generator in (*self._generators, *self._made):
            reseed(generator, self._next_seed())


class ListingSources(Sources):
    """Sources in which a listing generator is substituted for each real one.

    Attributes:
        generator: the listing `Generator` that serves for all whose seeds are of no account.
        streams: the record of the seeds that are drawn.
        when_unseeded: during a seeded reset, what undoes the seeding of each listing generator.
    """

    def __init__(self, heap: Heap, chance: Chance) -> None:
        super().__init__(heap)
        self.chance, self.streams = chance, Streams()
        self.when_unseeded: list[Callable[[], None]] | None = None
        self._shared = {kind: self._new(kind) for kind in _LISTING}
        self.generator: ListingGenerator = self._shared[Generator]
        self._substitutes: dict[int, Any] = {}
        self._twins: dict[Hashable, Any] = {}
        self.old_seed = Seed(chance, int, 0, 2**128, None)
        self._old_sequence = ListingSeedSequence(self.old_seed)
        self.intercept(secrets, "randbits", lambda _, k: self._shared[Random].getrandbits(k))
        self._torch: TorchDraws | None = None
        if "torch" in sys.modules:
            from . import torch_draws

            self._torch = torch_draws.TorchDraws(self, heap)

    def _new(self, kind: type) -> Any:
        made = _LISTING[kind](self.chance)
        if kind is not Generator:
            vars(made)["seed"] = partial(self._seed, made, kind)
        return made

    def _substitute_for(self, generator: Any) -> Any:
        kind = kind_of(generator)
        if kind is None or kind is Generator:  # it cannot be seeded again, so one serves for all
            return self._substitutes.get(id(generator), self.generator)
        return self.own(generator)

    def own(self, source: object) -> Any:
        """Return a listing generator that stands only for this generator, or this `np_random`."""
        if self._torch and is_torch_generator(source):
            return self._torch.substitute_for(source).lists
        if id(source) not in self._substitutes:
            self._substitutes[id(source)] = self._new(kind_of(source) or Generator)
        return self._substitutes[id(source)]

    def kept(self, value: Any, is_seeded: bool) -> object:
        """Return what stands in the state for a generator or a seed; None for anything else.

        With `is_seeded`, a real generator goes on as a listing one. Otherwise it is refused.
        """
        if type(value) is Seed:
            return self.old_seed
        if type(value) in (ListingSeedSequence, HeldSeedSequence):
            return value if type(value) is HeldSeedSequence else self._old_sequence
        if self._torch and is_torch_generator(value):
            return self._torch.kept(value, is_seeded)
        if (kind := kind_of(value)) is None:
            return None
        if any(value is each for each in GLOBALS.values()):  # as SciPy's distributions hold
            return self._substitute_for(value)
        if type(value) not in LISTING_GENERATORS:
            if not is_seeded:
                raise reseeds()
        elif any(value is each for each in (self._shared[kind], *self._substitutes.values())):
            return value
        elif value.may_repeat:
            return self._twins.setdefault((kind, value.label), value)
        return self._shared[kind]

    def _method(self, generator: Any, name: str, others: Any) -> Callable[..., Any]:
        """Return a generator's method that lists for the environment, and else uses `others`."""
        substitute = self._substitute_for(generator)

        def method(*args: Any, **options: Any) -> Any:
            source = generator
            if self._active:
                source = substitute if self.is_users_call() else others
            return getattr(source, name)(*args, **options)

        return method

    def _substitute(self, value: Any) -> Any:
        kind = type(value)
        if kind in (Generator, RandomState, Random, random.SystemRandom):
            return self._substitute_for(value)
        if kind is SeedSequence:
            return HeldSeedSequence(value, self._old_sequence)
        if self._torch and is_torch_generator(value):
            return self._torch.substitute_for(value)
        if kind in (types.MethodType, types.BuiltinMethodType) and kind_of(value.__self__):
            is_taken = self._substitute(value.__self__) is not value.__self__
            return (
                self._method(value.__self__, value.__name__, value.__self__) if is_taken else value
            )
        if value is np.random.mtrand.seed:
            return self._method(GLOBALS[np.random], "seed", GLOBALS[np.random])
        return super()._substitute(value)

    def _make(self, maker: Any, given: Any) -> Any:
        kind = maker if maker in _LISTING else Generator
        if type(given) is ListingBits:
            if kind not in given.generators:
                given.generators[kind] = self._new(kind)
                self.streams.give(given.seed, given.generators[kind], given.algorithm)
            return given.generators[kind]
        if type(given) in LISTING_GENERATORS:
            return given if type(given) is ListingGenerator else self.generator
        if type(given) is HeldSeedSequence:
            given = given.real
        seed = given.entropy if type(given) is ListingSeedSequence else seed_in(given)
        if seed is None and given is not None:
            return seeded(maker, given)
        if seed is None:
            if maker in _LISTING or maker.__name__ == "default_rng":
                return self._shared[kind]
            seed = new_seed(self.chance)
        if maker is SeedSequence:
            return ListingSeedSequence(seed)
        if maker.__name__ in BIT_GENERATORS:
            return ListingBits(maker.__name__, seed)
        made = self.generator if given is None else self._new(kind)
        self.streams.give(seed, made, _ALGORITHMS[kind])
        return (made, seed) if maker is np_random else made

    def _seed(self, substitute: Any, kind: type, *args: Any, **options: Any) -> None:
        given = next(iter((*args, *options.values())), None)
        if (seed := seed_in(given)) is not None or given is None:
            _unseed(substitute)
            if seed is not None:
                self.streams.give(seed, substitute, _ALGORITHMS[kind])
        elif self.when_unseeded is None:
            raise reseeds()
        else:
            real = seeded(kind, given)
            public = (name for name in dir(real) if name[0] != "_" and name != "seed")
            vars(substitute).update({name: getattr(real, name) for name in public})
            self.when_unseeded.append(partial(_unseed, substitute))

    @contextmanager
    def seeding(self) -> Iterator[None]:
        """Let a listing generator that is given a seed draw for real, until the block ends."""
        before, self.when_unseeded = self.when_unseeded, []
        try:
            yield
        finally:
            for undo in self.when_unseeded:
                undo()
            self.when_unseeded = before

    def _default_for(self, generator: Any) -> Any:
        """Return the generator that a library's object is to use, in place of the one it holds."""
        is_ours = generator is GLOBALS[np.random] and self.is_users_call()
        return self._substitute_for(generator) if is_ours else generator

    @contextmanager
    def installed(self) -> Iterator[None]:
        for thing in self._heap.objects:
            if issubclass(type(thing), gym.Env | gym.Space) and not isinstance(thing, gym.Wrapper):
                generator = self._substitute_for(thing)
                vars(thing).update(_np_random=generator, _np_random_seed=self.old_seed)
        loaded, bits = _libraries(), UNUSED_BITS.state
        with ExitStack() as stack:
            for module, generator in GLOBALS.items():
                others = copy.copy(generator)  # other threads must not seem to be an escape
                for name in set(module.__all__) & set(dir(self._substitute_for(generator))):
                    method = self._method(generator, name, others)
                    stack.enter_context(replaced(module, name, method))
            stack.enter_context(watching_entropy(_refuse_entropy))
            stack.enter_context(super().installed())
            stack.enter_context(listing_spaces())
            stack.enter_context(listing_discrete_scipy(self._default_for))
            stack.enter_context(listing_scipy(chance_for))
            if self._torch:
                stack.enter_context(self._torch.listing())
            try:
                yield
            except (Refusal, Exception):
                if _libraries() == loaded:
                    raise
                raise Restart from None  # the environment has imported one, and drawn unseen
            if _libraries()[0] != loaded[0]:
                raise Restart
            if UNUSED_BITS.state != bits:
                raise escapes("a generator's own bits, as compiled code does")


def _unseed(substitute: Any) -> None:
    """Make a listing generator list again, after a seed has made it real."""
    if "random" in vars(substitute):
        for name in [name for name, each in vars(substitute).items() if callable(each)]:
            if name[0] != "_" and name != "seed":
                del vars(substitute)[name]
        vars(substitute).pop("gauss_next", None)


def _refuse_entropy() -> None:
    raise escapes("the system's entropy, as os.urandom and uuid4 do")
