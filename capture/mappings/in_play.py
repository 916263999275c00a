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

from gymnasium.utils.env_checker import data_equivalence

from ..borrowing import Loan
from ..random_play import ends_episode, random_play
from ..wrappers.roles import mapping_method

MAX_STEPS = 64


class PlayedCall(NamedTuple):
    """One call of a wrapper's method, with copies of what it took and gave."""

    function: Callable[..., object]
    arguments: tuple[object, ...]
    result: object
    state: Any  # the bare environment's at the time, if that was read

    def repeats(self) -> bool:
        """Return whether the same call gives the same result now."""
        again = self.function(*deepcopy(self.arguments))
        if data_equivalence(again, self.result, exact=True):
            return True
        return pickle.dumps(again) == pickle.dumps(self.result)  # a NaN equals nothing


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
        before_step: makes further calls. It is given a function that makes and records one.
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
        for result in random_play(env, steps):
            if not ends_episode(env, result):
                before_step(record)
    random.Random(0).shuffle(calls)
    return calls
