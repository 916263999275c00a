"""Replacing attributes and listening to methods, for the length of a `with` block."""

import threading
import types
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from .undo import undoing

# An object, the name of its method, and the listener that gets each result and its arguments.
Hook = tuple[Any, str, Callable[..., None]]
# Held while a module's functions are replaced, which the whole process sees.
patching = threading.RLock()


class _Patches(threading.local):
    """What this thread has replaced in modules and classes: each owner, name and original."""

    def __init__(self) -> None:
        self.made: list[tuple[object, str, object]] = []


_patches = _Patches()


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """Give an existing attribute another value meanwhile."""
    before, made = getattr(owner, name), _patches.made
    with undoing(partial(setattr, _patches, "made", made), partial(setattr, owner, name, before)):
        setattr(owner, name, value)
        if isinstance(owner, types.ModuleType | type):
            _patches.made = [*made, (owner, name, before)]
        yield


@contextmanager
def unpatched() -> Iterator[None]:
    """Put back meanwhile all that this thread has replaced in modules and classes.

    A library that starts in the middle of a capture would otherwise keep the stand-ins for good.
    """
    made = _patches.made
    now = [partial(setattr, owner, name, getattr(owner, name)) for owner, name, _ in made]
    with undoing(partial(setattr, _patches, "made", made), *now):
        _patches.made = []
        for owner, name, original in reversed(made):
            setattr(owner, name, original)
        yield


def _call_and_report(
    method: Callable[..., object], listen: Callable[..., None], *args: object, **kwargs: object
) -> object:
    result = method(*args, **kwargs)
    listen(result, *args)
    return result


@contextmanager
def hooking(hooks: Sequence[Hook]) -> Iterator[None]:
    """Report each call of the hooked methods meanwhile.

    No hook is left behind, since an environment with a replaced method loses its fast paths.
    """
    before = [(vars(owner), name, vars(owner).get(name)) for owner, name, _ in hooks]

    def unhook() -> None:
        for fields, name, method in reversed(before):
            if method is None:
                fields.pop(name, None)
            else:
                fields[name] = method

    with undoing(unhook):
        for owner, name, listen in hooks:
            owner.__dict__[name] = partial(_call_and_report, getattr(owner, name), listen)
        yield
