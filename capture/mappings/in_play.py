"""Recording what wrappers' mappings take and give in a little real play.

They are then asked the same alone. A difference shows a memory that cannot be seen from outside,
such as one in a `threading.local`, or one that two wrappers of a vector share.
"""

import pickle
import random
from collections.abc import Callable, Iterable
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from ..borrowing import Loan
from ..calls.reset_options import reset_arguments
from ..random_play import ends_episode, random_play
from ..wrappers.roles import mapping_method

MAX_STEPS = 64


def _with_arrays(value: object) -> object:
    """Return `value` with NumPy's arrays for its tensors, since those do not compare as a bool."""
    if isinstance(value, dict):
        return {key: _with_arrays(each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return list(map(_with_arrays, value))
    return np.asarray(value) if hasattr(value, "__array__") else value


class PlayedCall(NamedTuple):
    """One call of a wrapper's method, with copies of what it took and gave."""

    function: Callable[..., object]
    arguments: tuple[object, ...]
    result: object
    state: Any  # the bare environment's at the time, if that was read

    def repeats(self) -> bool:
        """Return whether the same call gives the same result now."""
        again, before = map(_with_arrays, (self.function(*deepcopy(self.arguments)), self.result))
        if data_equivalence(again, before, exact=True):
            return True
        return pickle.dumps(again) == pickle.dumps(before)  # a NaN equals nothing


def calls_in_play(
    env: object,
    wrappers: Iterable[object],
    steps: int,
    before_step: Callable[[Callable[..., object]], object],
    read_state: Callable[[], object] = tuple,
) -> list[PlayedCall]:
    """Play at random in `env`, leave it as it was, and return the calls of the wrappers' mappings.

    They are shuffled, since in their own order each would find what the one before had left.

    Args:
        env: an environment or a Gymnasium vector.
        wrappers: those of its wrappers whose calls are recorded.
        steps: how many to play. An error ends an episode, as a masked action may raise one.
        before_step: makes further calls. It is given a function that makes and records one.
        read_state: gives the bare environment's state, to keep with each call.
    """
    calls: list[PlayedCall] = []

    def record(function: Callable[..., object], *arguments: object) -> object:
        state, given, result = read_state(), deepcopy(arguments), function(*arguments)
        calls.append(PlayedCall(function, given, deepcopy(result), state))
        return result

    mappings = [(each, name) for each in wrappers if (name := mapping_method(each))]
    with Loan(env, 0).lent():
        for wrapper, name in mappings:
            vars(wrapper)[name] = partial(record, getattr(wrapper, name))
        for result in random_play(env, steps, **reset_arguments()):
            if not ends_episode(env, result):
                before_step(record)
    random.Random(0).shuffle(calls)
    return calls
