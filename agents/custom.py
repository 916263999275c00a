"""Calling a user's own training function."""

import copy
import inspect
import math
import sys
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing
from numbers import Real
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ..capture.fast_copies import vector_maker
from ..core.checks import InputError, unknown

_OURS = ("make_vec", "steps", "seed")


class Stage(NamedTuple):
    steps: int
    policy: Any
    metrics: dict[str, float | None]  # None for NaN
    is_afterword: bool = False  # what a generator returned after its last yield, whatever that is


def _name(train: Callable[..., Any]) -> str:
    return str(getattr(train, "__name__", train))


def _named(train: Callable[..., Any]) -> tuple[list[inspect.Parameter], bool, bool]:
    """Its parameters but for the environment's; whether it has that; and whether any name goes."""
    taken = list(inspect.signature(train).parameters.values())
    named = [p for p in taken if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    names = [p.name for p in named]
    # With `make_vec` anywhere, a first parameter that is one of ours is not the environment.
    env_is_first = not ("make_vec" in names and taken[0].name in _OURS)
    others = [p for p in named if p is not taken[0]] if env_is_first else named
    return others, env_is_first, any(p.kind is p.VAR_KEYWORD for p in taken)


def default_settings(train: Callable[..., Any]) -> dict[str, Any]:
    defaults = {p.name: p.default for p in _named(train)[0] if p.default is not p.empty}
    return {name: each for name, each in defaults.items() if name not in (*_OURS, "env")}


def bound_call(
    train: Callable[..., Any], env: Any, offered: Mapping[str, Any], settings: Mapping[str, Any]
) -> inspect.BoundArguments:
    """The environment, all `settings`, and those `offered` that it takes."""
    others, env_is_first, takes_anything = _named(train)
    names, signature = [p.name for p in others], inspect.signature(train)
    for name in settings:
        if name == "make_vec" or (name not in names and not takes_anything):
            raise unknown("agent setting", name, [each for each in names if each not in _OURS])
    # `**settings` may be handed on to a library, so only a name of its own brings an environment.
    offered = {**offered} if env_is_first else {**offered, "env": env}
    unasked = ("steps", "seed") if takes_anything else ()
    given = {name: each for name, each in offered.items() if name in (*names, *unasked)}
    try:
        return signature.bind(*[env] * env_is_first, **(given | dict(settings)))
    except TypeError as error:
        raise InputError(
            f"The agent {_name(train)}{signature} cannot be called ({error}). It must take the "
            "environment or make_vec first, and may take make_vec, steps and seed by name."
        ) from None


def check_call(train: Callable[..., Any], settings: Mapping[str, Any]) -> None:
    bound_call(train, None, dict.fromkeys(_OURS), settings)


def _metrics(given: Any) -> dict[str, float | None]:
    if not isinstance(given, Mapping):
        raise InputError(
            f"The agent's metrics are {given!r:.80}. Yield a dict, such as {{'loss': 0.25}}."
        )
    found = {}
    for name, each in given.items():
        is_one = hasattr(each, "item") and math.prod(getattr(each, "shape", ())) == 1
        number = each.item() if is_one else math.nan if each is None else each
        if not isinstance(number, Real):
            raise InputError(
                f"The agent's metric {name!r} is {each!r:.80}. Give one number, such as its mean."
            )
        found[str(name)] = None if np.isnan(float(number)) else float(number)
    return found


def _stage(train: Callable[..., Any], given: Any) -> Stage:
    if not (isinstance(given, tuple) and len(given) in (2, 3)) or given[1] is None:
        raise InputError(
            f"The agent {_name(train)} gave no policy. It must return one that `evaluate` or "
            "`estimate` accepts, or as it trains yield (steps so far, policy) or (steps so far, "
            "policy, metrics)."
        )
    return Stage(int(given[0]), given[1], _metrics(given[2]) if len(given) == 3 else {})


def stages(
    train: Callable[..., Any],
    env: gym.Env[Any, Any],
    steps: int,
    seed: int,
    settings: Mapping[str, Any],
) -> Generator[Stage, None, None]:
    """Seed `env` and train on it: each stage that the function yields, and what it returns."""
    env.reset(seed=seed)
    env.action_space.seed(seed)
    offered = {"make_vec": vector_maker(env, seed), "steps": steps, "seed": seed}
    call = bound_call(train, env, offered, copy.deepcopy(dict(settings)))
    with ExitStack() as stack:
        if "stable_baselines3" in sys.modules:
            from ..capture.as_trained import noting_environments

            stack.enter_context(noting_environments())
        yield from _stages_in(train(*call.args, **call.kwargs), train, steps)


def _stages_in(result: Any, train: Callable[..., Any], steps: int) -> Iterator[Stage]:
    stage = None
    if not inspect.isgenerator(result):
        yield _stage(train, (steps, result))
        return
    with closing(result):
        while True:
            try:
                yielded = next(result)
            except StopIteration as end:
                if stage is None:
                    yield _stage(train, (steps, end.value))
                elif end.value is not None:
                    yield Stage(max(stage.steps, steps), end.value, {}, True)
                return
            stage = _stage(train, yielded)
            yield stage
