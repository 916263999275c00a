"""Asking a vector's wrapper that has a `step` of its own what it makes of some observations.

It is reset and stepped around a stand-in that shows those. Its actions, rewards and infos are
sealed, so it is known to leave them alone and not to go by them. `VecExtractDictObs` is such a one.
"""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any, NoReturn

import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import VectorEnv

from ...core.hooks import Hook, hooking, replaced
from ..borrowing import Loan
from ..random_play import random_play
from ..wrappers.roles import stepping_methods
from ..wrappers.stack import inner_field, inner_of
from .caches import Impure
from .in_play import PlayedCall

LAST = "terminal_observation"  # the one key of SB3's infos that a wrapper of observations needs
CHANGES_MORE = "changes more than observations"


class _Sealed:
    """A value that may be handed on but not read. It notes a reading, whose error may be caught."""

    __hash__ = object.__hash__

    def __init__(self, events: list[object]) -> None:
        self._events = events

    def _read(self, *_: object, **__: object) -> NoReturn:
        self._events.append("read")
        raise Impure(CHANGES_MORE)

    __getattr__ = __getitem__ = __iter__ = __len__ = __bool__ = __eq__ = __ne__ = _read
    __array__ = __repr__ = _read


class _Info(_Sealed):
    """One of SB3's infos, which is sealed but for an episode's last observation."""

    def __init__(self, events: list[object], last: object) -> None:
        super().__init__(events)
        self._last = last

    def __contains__(self, key: str) -> bool:
        return self.get(key) is not None

    def get(self, key: str, default: object = None) -> object:
        if key != LAST:
            self._read()
        return default if self._last is None else self._last

    def __getitem__(self, key: str) -> Any:  # type: ignore[override]
        return self._last if key in self else self._read()

    def __setitem__(self, key: str, value: object) -> None:
        self.get(key)


class _Showing:
    """A stand-in for the vector inside a wrapper. Each call gives `result`, and is noted."""

    def __init__(self, inside: object, events: list[object], result: object) -> None:
        self._inside, self._events, self._result = inside, events, result

    def _call(self, name: str, *arguments: object, **named: object) -> object:
        self._events.append((name, *map(id, (*arguments, *named.values()))))
        return self._result

    def __getattr__(self, name: str) -> Any:
        if name in ("reset", "step", "step_async", "step_wait"):
            return partial(self._call, name)
        return getattr(self._inside, name)


def _call_around(wrapper: Any, stand_in: _Showing, call: Callable[[], Any]) -> Any:
    """Return the result of calling the wrapper around the stand-in, if it keeps nothing."""
    with replaced(wrapper, inner_field(wrapper), stand_in):
        before, result = dict(vars(wrapper)), call()
        if list(map(id, vars(wrapper).values())) != list(map(id, before.values())):
            raise Impure("has a memory")
    return result


def _row(batch: Any, i: int) -> object:
    if isinstance(batch, dict):
        return {key: _row(each, i) for key, each in batch.items()}
    return tuple(_row(each, i) for each in batch) if isinstance(batch, tuple) else batch[i].copy()


def _after_reset(wrapper: Any, observations: object) -> object:
    events: list[object] = []
    if not isinstance(wrapper, VectorEnv):
        stand_in = _Showing(inner_of(wrapper), events, observations)
        shown, is_kept = _call_around(wrapper, stand_in, wrapper.reset), events == [("reset",)]
    else:
        seed, options, infos = list[Any](_Sealed(events) for _ in range(3))
        stand_in = _Showing(inner_of(wrapper), events, (observations, infos))
        reset = partial(wrapper.reset, seed=seed, options=options)
        shown, given = _call_around(wrapper, stand_in, reset)
        is_kept = given is infos and events == [("reset", id(seed), id(options))]
    if not is_kept:
        raise Impure(CHANGES_MORE)
    return shown


def _after_step(wrapper: Any, is_done: bool, observations: object) -> object:
    events: list[object] = []
    actions, count = _Sealed(events), wrapper.num_envs
    rest: list[Any] = [_Sealed(events) for _ in range(4)]
    calls: list[list[object]] = [[("step", id(actions))]]
    dones = np.full(count, is_done)
    if not isinstance(wrapper, VectorEnv):
        infos = [_Info(events, _row(observations, i) if is_done else None) for i in range(count)]
        rest[1:] = dones, infos
        calls.append([("step_async", id(actions)), ("step_wait",)])
    stand_in = _Showing(inner_of(wrapper), events, (observations, *rest))
    shown, *given = _call_around(wrapper, stand_in, partial(wrapper.step, actions))
    if events not in calls or list(map(id, given)) != list(map(id, rest)) or any(dones != is_done):
        raise Impure(CHANGES_MORE)
    return shown


def ways_of_showing(wrapper: object) -> list[Callable[[Any], Any]]:
    """Return what it makes of a batch of observations: in a step, at an ending and in a reset.

    Each of these functions raises `Impure` if the wrapper does anything else.
    """
    endings = (False,) if isinstance(wrapper, VectorEnv) else (False, True)
    steps = [partial(_after_step, wrapper, is_done) for is_done in endings]
    return [*steps, partial(_after_reset, wrapper)]


def _log(
    entries: list[tuple[Any, Any]], layer: object, name: str, result: Any, *given: Any
) -> None:
    """Note the observations of a reset or a step, and all else that must not be changed."""
    if name == "step_async":
        entries.append((None, deepcopy(given)))
    elif name == "reset" and not isinstance(layer, VectorEnv):
        entries.append((deepcopy(result), ()))
    else:
        entries.append((deepcopy(result[0]), deepcopy((*given, *result[1:-1]))))


def showings_in_play(env: object, wrapper: object, steps: int) -> list[PlayedCall]:
    """Play at random in the vector `env`, and return what one of its wrappers made of observations.

    Raises:
        Impure: if it changed anything else.
    """
    logs: tuple[list[tuple[Any, Any]], ...] = [], []
    names = [
        name for name in stepping_methods(wrapper) if isinstance(env, VectorEnv) or name != "step"
    ]
    hooks: list[Hook] = [
        (layer, name, partial(_log, entries, layer, name))
        for layer, entries in zip((inner_of(wrapper), wrapper), logs, strict=True)
        for name in names
    ]
    with Loan(env, 0).lent(), hooking(hooks):
        list(random_play(env, steps))
    inner, outer = logs
    if not data_equivalence([rest for _, rest in inner], [rest for _, rest in outer], exact=True):
        raise Impure(CHANGES_MORE)
    show, pairs = ways_of_showing(wrapper)[0], zip(inner, outer, strict=True)
    return [PlayedCall(show, (a,), b, None) for (a, _), (b, _) in pairs if a is not None]
