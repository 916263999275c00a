"""Replacing attributes and listening to methods, for the length of a `with` block."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

# An object, the name of its method, and the listener that gets each result and its arguments.
Hook = tuple[Any, str, Callable[..., None]]
# Held while a module's functions are replaced, which the whole process sees.
patching = threading.RLock()


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """Give an existing attribute another value meanwhile."""
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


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
    for owner, name, listen in hooks:
        owner.__dict__[name] = partial(_call_and_report, getattr(owner, name), listen)
    try:
        yield
    finally:
        for fields, name, method in reversed(before):
            if method is None:
                fields.pop(name, None)
            else:
                fields[name] = method
