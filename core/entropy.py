"""Noticing random numbers drawn by code that should draw none, or none in that way."""

import os
import random
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from .checks import InputError
from .heap import Generator, Heap

_CALLERS = ("heeding", "list_game", "build_table")  # of ours, beneath which users' code runs
# Held while a module's functions are replaced, which the whole process sees.
patching = threading.RLock()


@contextmanager
def replaced(module: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(module, name)
    setattr(module, name, value)
    try:
        yield
    finally:
        setattr(module, name, before)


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


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, dict):
        return all(_same(a[name], b[name]) for name in a)
    if isinstance(a, tuple) and not isinstance(a[0], int):
        return all(map(_same, a, b))
    return np.array_equal(a, b) if hasattr(a, "shape") else bool(a == b)


class GeneratorStates:
    """Those of the global generators and of some others, as they are now."""

    def __init__(self, others: Iterable[Generator] = ()) -> None:
        named: list[tuple[str, Any]] = [
            ("the global generator of `random`", random._inst),
            ("the global generator of `np.random`", np.random.mtrand._rand),
            *((f"a {type(each).__name__} of its own", each) for each in others),
        ]
        if "torch" in sys.modules:
            named.append(("torch's generator", sys.modules["torch"].default_generator))
        self._saved = [(name, each, _state(each)) for name, each in named]

    def used(self) -> str | None:
        """One that has been drawn from since, in words."""
        return next((n for n, each, was in self._saved if not _same(was, _state(each))), None)

    def restore(self) -> None:
        for _, generator, state in self._saved:
            if not _same(state, _state(generator)):
                _set_state(generator, state)


@contextmanager
def watching_entropy(notice: Callable[[], None]) -> Iterator[None]:
    """Call `notice` when this thread asks the system for randomness, as a new generator does."""
    thread, urandom, seed = threading.get_ident(), os.urandom, random.Random.seed

    def watched_urandom(size: int) -> bytes:
        if threading.get_ident() == thread and not is_loading():
            notice()
        return urandom(size)

    def watched_seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        seed(self, watched_urandom(32) if a is None else a, version)

    with patching, ExitStack() as stack:
        stack.enter_context(replaced(os, "urandom", watched_urandom))
        stack.enter_context(replaced(random, "_urandom", watched_urandom))
        stack.enter_context(replaced(random.Random, "seed", watched_seed))
        yield


def is_loading() -> bool:
    """Whether a library is being imported or compiled, for the user's code that we are running.

    Libraries make generators and draw numbers for themselves at such times.
    """
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module = str(frame.f_globals.get("__name__"))
        if module.startswith(("importlib.", "numba.")):
            return True
        if frame.f_code.co_name in _CALLERS and module.startswith("exactgym."):
            break
    return False


@contextmanager
def without_draws(game: Any) -> Iterator[None]:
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
            "Gymnasium environment, which may draw."
        )
