"""Noticing random numbers drawn by code that should draw none, or none in that way."""

import os
import random
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .checks import InputError
from .heap import Generator, Heap
from .hooks import patching, replaced
from .undo import undoing

_LOADERS = ("importlib._bootstrap", "numba.", "exactgym.core.kernel_cache")


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if isinstance(generator, random.Random):
        return None if isinstance(generator, random.SystemRandom) else generator.getstate()
    return generator.get_state()


def _set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    else:
        generator.set_state(state)


def _uniforms(generator: Any, count: int) -> Any:
    if isinstance(generator, random.Random):
        return np.array([generator.random() for _ in range(count)])
    if isinstance(generator, np.random.Generator | np.random.RandomState):
        return generator.random(count)
    return sys.modules["torch"].rand(count, generator=generator, device=generator.device)


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, dict):
        return all(_same(a[name], b[name]) for name in a)
    if isinstance(a, tuple) and not isinstance(a[0], int):
        return all(map(_same, a, b))
    return np.array_equal(a, b) if hasattr(a, "shape") else bool(a == b)


def _torch_generators() -> tuple[Any, ...]:
    """Return torch's generator for the CPU, and those of CUDA once it is in use."""
    torch = sys.modules.get("torch")
    return () if torch is None else (torch.default_generator, *torch.cuda.default_generators)


class GeneratorStates:
    """The present states of the global generators and of some others."""

    def __init__(self, others: Iterable[Generator] = ()) -> None:
        named: list[tuple[str, Any]] = [
            ("the global generator of `random`", random._inst),
            ("the global generator of `np.random`", np.random.mtrand._rand),
            *((f"a {type(each).__name__} of its own", each) for each in others),
            *(("torch's generator", each) for each in _torch_generators()),
        ]
        self._saved = [(name, each, _state(each)) for name, each in named]

    @classmethod
    def of(cls, heap: Heap) -> "GeneratorStates":
        """Return the states of the global generators and of all that `heap` holds."""
        return cls(heap.generators)

    def are_those_of(self, other: "GeneratorStates") -> bool:
        """Return whether `other` has the same state for each generator."""
        return all(_same(a[2], b[2]) for a, b in zip(self._saved, other._saved, strict=True))

    def wind_on(self, to_greatest: bool) -> None:
        """Advance each generator that was used to the least, or greatest, of its next numbers."""
        for _, generator, was in self._saved:
            if not _same(was, now := _state(generator)):
                count = 2**16 if isinstance(generator, random.Random) else 2**19
                ahead = _uniforms(generator, count)
                _set_state(generator, now)
                _uniforms(generator, int(ahead.argmax() if to_greatest else ahead.argmin()))

    def used(self) -> str | None:
        """Return a description of a generator that has been drawn from since, if any has."""
        return next((n for n, each, was in self._saved if not _same(was, _state(each))), None)

    def restore(self) -> None:
        """Put each generator back in its saved state."""
        for _, generator, state in self._saved:
            if not _same(state, _state(generator)):
                _set_state(generator, state)


@contextmanager
def watching_entropy(notice: Callable[[], None]) -> Iterator[None]:
    """Call `notice` when this thread asks the system for randomness, as a new generator does."""
    thread, depth = threading.get_ident(), loading_depth()
    urandom, seed = os.urandom, random.Random.seed

    def watched_urandom(size: int) -> bytes:
        if threading.get_ident() == thread and loading_depth() <= depth:
            notice()
        return urandom(size)

    def watched_seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        seed(self, watched_urandom(32) if a is None else a, version)

    with (
        patching,
        replaced(os, "urandom", watched_urandom),
        replaced(random, "_urandom", watched_urandom),
        replaced(random.Random, "seed", watched_seed),
    ):
        yield


@contextmanager
def seeded_globally(seed: int) -> Iterator[None]:
    """Seed the global generators, and put them back afterwards."""
    with undoing(GeneratorStates().restore):
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002 - users' code may draw from it
        # torch.manual_seed would also replace, for good, the seed that awaits a GPU not yet in use.
        for generator in _torch_generators():
            generator.manual_seed(seed)
        yield


def loading_depth() -> int:
    """Count the frames on this thread's stack that import a module or compile a function.

    Libraries make generators, draw numbers and read files for themselves at such times. A watch
    notes this count as it begins, and ignores the calls that are made at a greater one.
    """
    frames = traceback.walk_stack(sys._getframe())
    return sum(str(frame.f_globals.get("__name__")).startswith(_LOADERS) for frame, _ in frames)


@contextmanager
def without_draws(game: object) -> Iterator[None]:
    """Refuse a game whose rules draw a random number meanwhile."""
    states, fresh = GeneratorStates(Heap([game]).generators), []
    with watching_entropy(lambda: fresh.append("a new generator")):
        try:
            yield
        except InputError:  # sampled rules often break some other check first
            if not (states.used() or fresh):
                raise
    if source := states.used() or next(iter(fresh), None):
        states.restore()
        raise InputError(
            f"The rules of {type(game).__name__} draw random numbers, from {source}, so they gave "
            "one sample and not every outcome. List each outcome with its probability; or write a "
            "Gymnasium environment, which may draw. If another thread drew them, pause it."
        )
