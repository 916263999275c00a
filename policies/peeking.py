"""Refusing a policy that takes its masks from an environment, which nobody is stepping."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np

from ..core.arrays import Array
from ..core.checks import InputError
from ..core.entropy import GeneratorStates
from ..core.heap import Heap
from ..core.taps import Tap, tapping
from .holdings import Holdings
from .view import View

STATES = 4  # asked about, each with another mask


def _masks_read(envs: list[Any], ask: Callable[[Array], Any], state: Array) -> list[Any]:
    """Empty for a planner, which steps an environment itself."""
    masks, steps = list[Any](), list[Any]()
    taps: list[Tap] = []
    for env in envs:
        taps.append((env, "action_masks", lambda mask, *_: masks.append(np.ravel(mask).tolist())))
        taps.append((env, "step", lambda result, *_: steps.append(result)))
    with tapping(taps), suppress(Exception):  # scoring it will show any fault of its own
        ask(state)
    return [] if steps else masks


def refuse_stale_masks(heap: Heap, view: View, ask: Callable[[Array], Any]) -> None:
    """If it reads the same masks in states whose masks differ. `heap` is what the policy holds."""
    envs = [
        each
        for each in heap.objects
        if issubclass(type(each), gym.Env | gym.vector.VectorEnv) and hasattr(each, "action_masks")
    ]
    if not envs:
        return
    states = view.problem.states
    rows = np.unique(view.masks(states), axis=0, return_index=True)[1][:STATES]
    if len(rows) < 2:
        return
    generators, held = GeneratorStates.of(heap), Holdings(heap)
    try:
        first, *others = (_masks_read(envs, ask, states[:, [row]]) for row in rows)
    finally:
        held.restore()
        generators.restore()
    if first and all(each == first for each in others):
        raise InputError(
            "The policy calls an environment's action_masks(), but that environment is not stepped "
            "while the policy is scored, so those masks are of some other state. Give the policy "
            "an argument named `action_masks`, or pass the maskable model itself."
        )
