"""Drawing noisy rewards, each from its episode's own random stream.

A table with noise is walked with codes in place of its rewards. It has no chance nodes but the
opening, so each step is paid one code, which then gives way to a draw of its reward.
"""

import math
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.jit import SIGNED, U, kernel
from ...games.noise import standard_normal, to_arrays
from ...games.outcome_noise import OutcomeNoise
from .streams import after, bits_of

NORMAL = -1  # in place of a shape's number; such draws need no knots


class Payments(NamedTuple):
    """The amounts of `OutcomeNoise.coded`, and its rewards as `noise.to_arrays` lays them out."""

    amounts: Array
    shifts: Array
    first_term: Array
    scales: Array
    shapes: Array
    first_knot: Array
    levels: Array
    values: Array

    @classmethod
    def of(cls, noise: OutcomeNoise, amounts: Array) -> "Payments":
        arrays, normal = to_arrays(noise.rewards), standard_normal()
        is_normal = [term.shape == normal for each in noise.rewards for term in each.terms]
        arrays["shapes"] = np.where(is_normal, NORMAL, arrays["shapes"])
        return cls(amounts, *(arrays[name] for name in cls._fields[1:]))


@kernel
def _uniform(streams: Array, env: int) -> float:
    """Return the next number of an episode's stream, strictly between 0 and 1."""
    streams[env] = state = after(streams[env], 1)
    return (SIGNED(bits_of(U(state)) >> 12) + 0.5) * 2.0**-52


@kernel(work=lambda *arguments: 4 * len(arguments[-1]))
def pay(
    amounts: Array,
    shifts: Array,
    first_term: Array,
    scales: Array,
    shapes: Array,
    first_knot: Array,
    levels: Array,
    values: Array,
    streams: Array,
    reward: Array,
) -> None:
    """Replace each code in `reward` by a draw. The arguments begin with those of `Payments`."""
    for env in range(len(reward)):
        code = SIGNED(reward[env])
        if code >= 0:
            reward[env] = amounts[code]
            continue
        total = shifts[-1 - code]
        for term in range(first_term[-1 - code], first_term[-code]):
            u, shape = _uniform(streams, env), shapes[term]
            if shape == NORMAL:  # by Box and Muller's method
                x = math.sqrt(-2 * math.log(u)) * math.cos(2 * math.pi * _uniform(streams, env))
            else:
                first = first_knot[shape]
                high = first + np.searchsorted(levels[first : first_knot[shape + 1]], u)
                share = (u - levels[high - 1]) / (levels[high] - levels[high - 1])
                x = values[high - 1] + share * (values[high] - values[high - 1])
            total += scales[term] * x
        reward[env] = total
