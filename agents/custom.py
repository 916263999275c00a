"""Calling a user's own training function."""

import copy
import inspect
import math
import sys
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

from ..capture.fast_copies import vector_maker
from ..core.checks import InputError, unknown
from ..core.spaces import Env
from ..envs.foreign import parameters_of
from .spec import Settings

Train: TypeAlias = Callable[..., object]

_OURS = ("make_vec", "steps", "seed")


class Stage(NamedTuple):
    """A policy that a training function has yielded or returned."""

    steps: int
    policy: Any
    metrics: dict[str, float | None]  # None for NaN
    is_afterword: bool = False  # what a generator returned after its last yield, whatever that is


def _name(train: Train) -> str:
    return str(getattr(train, "__name__", train))


def _parameters(train: Train) -> tuple[dict[str, Any], bool, bool]:
    """Return `parameters_of` it but for the environment, and whether that comes first."""
    named, takes_any = parameters_of(train)
    first = next(iter(inspect.signature(train).parameters), "")
    # With `make_vec` anywhere, a first parameter that is one of ours is not the environment.
    env_is_first = not ("make_vec" in named and first in _OURS)
    if env_is_first:
        named.pop(first, None)
    return named, takes_any, env_is_first


def default_settings(train: Train) -> dict[str, Any]:
    """Return the defaults of the parameters that are the agent's own settings."""
    named, empty = _parameters(train)[0], inspect.Parameter.empty
    return {k: v for k, v in named.items() if v is not empty and k not in (*_OURS, "env")}


def _bound_call(
    train: Train, env: Env | None, offered: Settings, settings: Settings
) -> inspect.BoundArguments:
    """Bind the environment, all `settings`, and those of `offered` that `train` takes."""
    names, takes_anything, env_is_first = _parameters(train)
    signature = inspect.signature(train)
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


def check_call(train: Train, settings: Settings) -> None:
    """Refuse a function that could not be called with these settings."""
    _bound_call(train, None, dict.fromkeys(_OURS), settings)


def _metrics(given: object) -> dict[str, float | None]:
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
        found[str(name)] = None if math.isnan(number) else float(number)
    return found


def _stage(train: Train, given: object) -> Stage:
    if not (isinstance(given, tuple) and len(given) in (2, 3)) or given[1] is None:
        raise InputError(
            f"The agent {_name(train)} gave no policy. It must return one that `evaluate` or "
            "`estimate` accepts, or as it trains yield (steps so far, policy) or (steps so far, "
            "policy, metrics)."
        )
    return Stage(int(given[0]), given[1], _metrics(given[2]) if len(given) == 3 else {})


def stages(
    train: Train, env: Env, steps: int, seed: int, settings: Settings
) -> Generator[Stage, None, None]:
    """Seed `env` and train on it. Yield each stage that `train` yields, and what it returns."""
    env.reset(seed=seed)
    env.action_space.seed(seed)
    offered = {"make_vec": vector_maker(env, seed), "steps": steps, "seed": seed}
    call = _bound_call(train, env, offered, copy.deepcopy(dict(settings)))
    with ExitStack() as stack:
        if "stable_baselines3" in sys.modules:
            from ..capture.training.as_trained import noting_environments

            stack.enter_context(noting_environments())
        yield from _stages_in(train(*call.args, **call.kwargs), train, steps)


def _stages_in(result: object, train: Train, steps: int) -> Iterator[Stage]:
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
