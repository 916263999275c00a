"""The `options` that captures pass to `reset`, since those can make another problem of it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_options = ContextVar[Mapping[str, Any]]("reset options")


def reset_options() -> Mapping[str, Any]:
    return _options.get({})


@contextmanager
def resetting_with(options: Mapping[str, Any]) -> Iterator[None]:
    """Meanwhile an environment's problem is that of episodes which `reset(options=...)` starts."""
    token = _options.set(options)
    try:
        yield
    finally:
        _options.reset(token)
