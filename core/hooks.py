"""Listening to the methods of someone's objects."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

Hook = tuple[Any, str, Callable[..., None]]  # who is told each result, and the arguments before it


def _tapped(
    method: Callable[..., Any], listen: Callable[..., None], *args: Any, **kwargs: Any
) -> Any:
    result = method(*args, **kwargs)
    listen(result, *args)
    return result


@contextmanager
def hooking(taps: list[Hook]) -> Iterator[None]:
    """Only meanwhile, so that the environment stays one that `evaluate` knows by its code."""
    before: list[Any] = [(vars(owner), name, vars(owner).get(name)) for owner, name, _ in taps]
    for (fields, *_), (owner, name, listen) in zip(before, taps, strict=True):
        fields[name] = partial(_tapped, getattr(owner, name), listen)
    try:
        yield
    finally:
        for fields, name, method in reversed(before):
            if method is None:
                fields.pop(name, None)
            else:
                fields[name] = method
