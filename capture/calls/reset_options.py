"""The `options` that captures pass to `reset`, since those can make another problem of it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_options = ContextVar[Mapping[str, Any]]("reset options")


def reset_options() -> Mapping[str, Any]:
    """Return the options that `resetting_with` has set, if any."""
    return _options.get({})


def reset_arguments() -> dict[str, Any]:
    """Return the keywords for `reset`. Without options there are none, since it may take none."""
    return {"options": dict(options)} if (options := reset_options()) else {}


@contextmanager
def resetting_with(options: Mapping[str, Any]) -> Iterator[None]:
    """Have captures meanwhile start each episode with `reset(options=options)`."""
    token = _options.set(options)
    try:
        yield
    finally:
        _options.reset(token)
