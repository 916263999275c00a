"""Calling a user's own training function."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ..core.checks import InputError, unknown


def keywords(
    train: Callable[..., Any], offered: Mapping[str, Any], settings: Mapping[str, Any]
) -> dict[str, Any]:
    """The arguments after the environment: all `settings`, and those `offered` that it takes."""
    signature = inspect.signature(train)
    taken = list(signature.parameters.values())
    anything = any(p.kind is p.VAR_KEYWORD for p in taken)
    names = [p.name for p in taken[1:] if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    for name in settings:
        if name not in names and not anything:
            raise unknown("agent setting", name, names)
    given = {name: value for name, value in offered.items() if anything or name in names} | dict(
        settings
    )
    try:
        signature.bind(None, **given)
    except TypeError as error:
        raise InputError(
            f"The agent {getattr(train, '__name__', train)}{signature} cannot be called ({error})."
            f" It must take the environment first, and may take {' and '.join(offered)} by name."
        ) from None
    return given


def stages(
    train: Callable[..., Any], env: Any, given: Mapping[str, Any], steps: int
) -> Iterator[tuple[int, Any]]:
    """(steps taken, policy) for each that the function yields, or for the one that it returns."""
    result = train(env, **given)
    stage = None
    for stage in result if inspect.isgenerator(result) else [(steps, result)]:
        if not (isinstance(stage, tuple) and len(stage) == 2) or stage[1] is None:
            stage = None
            break
        yield int(stage[0]), stage[1]
    if stage is None:
        raise InputError(
            f"The agent {getattr(train, '__name__', train)} gave no policy. It must return one that"
            " `evaluate` accepts, or yield (steps so far, policy) as it trains."
        )
