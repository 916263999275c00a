"""Listing the draws of torch's generators. It is imported only once torch has been.

A `TorchFunctionMode` sees every call of torch's. One that draws is rehearsed, which gives its
errors and a tensor of the right kind, and that tensor is then filled by a listing generator. Any
other draw moves the real generator on, and so is refused.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from functools import partial
from typing import Any, NoReturn, Protocol, TypeAlias

import numpy as np
import torch
from torch.overrides import TorchFunctionMode, _get_current_function_mode

from ...core.heap import Heap
from ...core.undo import undoing
from ..chance.paths import FLOAT32, Chance
from ..chance.seeds import MERSENNE_TWISTER, Seed, Streams, new_seed, seed_in
from . import tensors
from .makers import escapes, reseeds
from .numpy_random import ListingGenerator
from .torch_laws import LAWS, WHOLE

_Generator: TypeAlias = torch._C.Generator
_REAL = torch.default_generator


class Seeding(Protocol):
    """What torch's generators share with the other listing sources, as `ListingSources` has it."""

    chance: Chance
    streams: Streams
    old_seed: Seed
    when_unseeded: list[Callable[[], None]] | None

    def intercept(self, module: object, name: str, call: Callable[..., Any]) -> None: ...

    def is_users_call(self) -> bool: ...


class _Mode(Enum):
    LISTING = auto()
    REAL = auto()  # it has been given a constant seed
    FORKED = auto()  # its state will be put back, so what it draws now would be drawn again


class ListingTorchGenerator(_Generator):
    """A `torch.Generator` that is real while its seed is a constant, and otherwise lists.

    Attributes:
        real: the generator that serves while it is real.
        lasts: whether it is there in later calls too, so that a constant seed is refused.
    """

    sources: Seeding
    lists: ListingGenerator
    mode: _Mode
    real: Any
    lasts: bool

    def manual_seed(self, seed: Any) -> Any:
        seed = seed.item() if isinstance(seed, torch.Tensor) else seed
        if (drawn := seed_in(seed)) is not None:
            self.mode = _Mode.LISTING
            self.sources.streams.give(drawn, self.lists, MERSENNE_TWISTER)
            return self
        if self.lasts:
            if self.sources.when_unseeded is None:
                raise reseeds()
            self.sources.when_unseeded.insert(0, self.saved())
        self.mode = _Mode.REAL
        _Generator.manual_seed(self.real, int(seed))
        return self

    def saved(self) -> Callable[[], None]:
        """Return a function that puts it back as it is now."""
        was, state = (self.mode, self.lists, self.lasts), _Generator.get_state(self.real)

        def restore() -> None:
            self.mode, self.lists, self.lasts = was
            _Generator.set_state(self.real, state)

        return restore

    def seed(self) -> Any:
        self.manual_seed(seed := new_seed(self.sources.chance, 64))
        return seed

    def initial_seed(self) -> Any:
        is_real = self.mode is _Mode.REAL
        return _Generator.initial_seed(self.real) if is_real else self.sources.old_seed

    def get_state(self) -> Any:
        return _Generator.get_state(self.real) if self.mode is _Mode.REAL else _refuse_state()

    def set_state(self, state: Any) -> Any:
        if self.lasts or self.mode is not _Mode.REAL:
            _refuse_state()
        return _Generator.set_state(self.real, state)

    def __reduce__(self) -> NoReturn:
        _refuse_state()


def _refuse_state(*_: object) -> NoReturn:
    raise escapes("a saved state of torch's generator")


class TorchDraws(TorchFunctionMode):
    """The listing of all that torch draws, for one set of `sources`."""

    def __init__(self, sources: Seeding, heap: Heap) -> None:
        self._sources, self._constants = sources, heap.numbers
        self._default, self._shared = self._lasting(), self._lasting()
        self._default.real = _REAL
        self._substitutes = {id(None): self._default, id(_REAL): self._default}
        self._twins: dict[object, ListingTorchGenerator] = {}
        sources.intercept(torch, "Generator", lambda _, *args, **named: self._new(*args, **named))
        for module in (torch, torch.random):
            sources.intercept(
                module, "manual_seed", lambda _, seed: self._default.manual_seed(seed)
            )
            sources.intercept(module, "seed", lambda _: self._default.seed())
            sources.intercept(module, "initial_seed", lambda _: self._default.initial_seed())
            sources.intercept(module, "set_rng_state", _refuse_state)
        sources.intercept(torch.random, "fork_rng", self._forked)
        for name in ("manual_seed", "manual_seed_all"):  # no draw on a GPU is followed
            sources.intercept(torch.cuda, name, lambda _, seed: None)

    def _new(self, *args: Any, **options: Any) -> ListingTorchGenerator:
        """Return a new generator. torch gives each the same seed."""
        made, sources = ListingTorchGenerator(*args, **options), self._sources
        made.sources, made.lists = sources, ListingGenerator(sources.chance)
        made.mode, made.real, made.lasts = _Mode.REAL, made, False
        return made

    def _lasting(self) -> ListingTorchGenerator:
        made = self._new()
        made.mode, made.lasts = _Mode.LISTING, True
        return made

    def substitute_for(self, generator: object) -> ListingTorchGenerator:
        """Return the listing generator for one that the environment holds."""
        if id(generator) not in self._substitutes:
            self._substitutes[id(generator)] = self._lasting()
        return self._substitutes[id(generator)]

    def kept(self, generator: Any, is_seeded: bool) -> ListingTorchGenerator:
        """Return what stands in the state for a generator, as `ListingSources.kept` does."""
        generator = self._substitutes.get(id(generator), generator)
        if getattr(generator, "lasts", False):
            return generator
        if getattr(generator, "mode", _Mode.REAL) is _Mode.REAL:
            if not is_seeded:
                raise reseeds()
        elif generator.lists.may_repeat:
            if generator.lists.label not in self._twins:
                self._twins[generator.lists.label] = twin = self._lasting()
                twin.lists = generator.lists
            return self._twins[generator.lists.label]
        return self._shared

    @contextmanager
    def _forked(self, _: object, devices: Any = None, enabled: bool = True, **__: Any) -> Any:
        default = self._default
        restore = default.saved() if enabled else lambda: None
        if enabled:
            default.lists, default.lasts = ListingGenerator(self._sources.chance), False
            default.mode = _Mode.FORKED if default.mode is _Mode.LISTING else default.mode
        try:
            yield
        finally:
            restore()

    @contextmanager
    def listing(self) -> Iterator[None]:
        """List torch's draws meanwhile, and refuse at the end if any was not followed."""
        state = _REAL.get_state()
        with undoing(partial(_REAL.set_state, state)):
            with undoing(self._leave):
                self.__enter__()  # type: ignore[no-untyped-call]
                yield
            if not torch.equal(state, _REAL.get_state()):
                raise escapes("torch's generator")

    def _leave(self) -> None:
        if _get_current_function_mode() is self:  # type: ignore[no-untyped-call]
            self.__exit__(None, None, None)

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        options = kwargs or {}
        given = options.get("generator")
        if args and issubclass(type(args[-1]), _Generator):
            *args, given = args
        elif "generator" in options:
            options = {name: each for name, each in options.items() if name != "generator"}
        name = getattr(func, "__name__", "")
        law = LAWS.get(name) if type(func).__name__ in _NATIVE else None
        if law is None and given is None:
            return tensors.call(func, args, options, self._constants)
        generator: Any = self._substitutes.get(id(given), given)
        if type(generator) is not ListingTorchGenerator:
            raise escapes("a generator of torch's that it does not hold")
        if generator.mode is _Mode.REAL or not self._sources.is_users_call():
            own = {} if given is None else {"generator": generator.real}
            return self._aside(generator, partial(func, *args, **options, **own))
        if law is None:
            raise escapes(f"torch's {name}")
        if generator.mode is _Mode.FORKED:
            _refuse_state()
        return self._draw(law, generator.lists, func, args, options)

    def _aside(self, generator: ListingTorchGenerator, call: Callable[[], Any]) -> Any:
        """Make a real draw. One that a library makes for itself leaves the generator as it was."""
        if generator.mode is _Mode.REAL:
            return call()
        restore = generator.saved()
        try:
            return call()
        finally:
            restore()

    def _draw(self, law: Any, rng: ListingGenerator, func: Any, args: Any, options: Any) -> Any:
        target = args[:1] if func.__name__.endswith(("_", "_like")) else ()
        given = [tensors.as_numbers(each) for each in args[len(target) :]]
        named = {name: tensors.as_numbers(x) for name, x in options.items() if name not in _FORM}
        state = _REAL.get_state()
        try:
            result = func(*args, **options)
        finally:
            _REAL.set_state(state)
        floats = [x for x in (result, *args) if getattr(type(x), "is_floating_point", None)]
        if func.__name__ not in WHOLE and any(x.dtype is torch.float32 for x in floats):
            rng.chance.blur(FLOAT32 * max(x.numel() for x in floats))
        drawn = law(rng, result, *given, **named)
        tensors.fill(result, np.asarray(drawn), tensors.is_shared(result, self._constants))
        return result


_NATIVE = {"builtin_function_or_method", "method_descriptor"}
# The arguments that only say what kind of tensor is made.
_FORM = {"device", "dtype", "layout", "memory_format", "out", "pin_memory", "requires_grad"}
