"""Writing down what wrappers' mappings take and give in a little real play.

They are then asked the same alone. A difference shows a memory that cannot be seen from outside,
such as one in a `threading.local` or an environment variable.
"""

import random
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array
from ...envs.single import GameEnv
from ..chance.signals import Refusal
from ..search.driver import Crash, Driver
from .stack import Role, Stack

STEPS = 64
_METHODS = {Role.OBSERVATION: "observation", Role.ACTION: "action", Role.REWARD: "reward"}


class PlayedCall(NamedTuple):
    function: Callable[..., Any]
    state: Array  # the bare environment's, as its problem has states
    arguments: tuple[Any, ...]
    result: Any


def calls_in_play(stack: Stack, state_name: str) -> list[PlayedCall]:
    """Play at random, and leave all as it was. An environment of someone's has a `state_name`."""
    driver, rng, bare = Driver(stack, with_masks=False), random.Random(0), stack.bare
    calls: list[PlayedCall] = []

    def noting(function: Callable[..., Any], *arguments: Any) -> Any:
        is_ours = isinstance(bare, GameEnv)
        state = bare._simulator.states()[:, 0] if is_ours else [vars(bare).get(state_name, 0)]
        given, result = deepcopy(arguments), function(*arguments)
        calls.append(PlayedCall(function, np.array(state), given, deepcopy(result)))
        return result

    with driver.playing(lambda: rng.getrandbits(32)), suppress(Crash, Refusal):
        for wrapper, role in zip(stack.wrappers, stack.roles, strict=True):
            if name := _METHODS.get(role):
                vars(wrapper)[name] = partial(noting, getattr(wrapper, name))
        driver.reset()
        for action in rng.choices(driver.actions(), k=STEPS):
            if stack.action_masks is not None:
                noting(stack.action_masks)
            if driver.step(action())[0].ending:
                driver.reset()
    rng.shuffle(calls)  # in their own order, each would find what the one before had left
    return calls
