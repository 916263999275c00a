"""Which of a table's outcomes pay a noisy reward. The table itself holds only their means."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, cast

import numpy as np

from ..core.arrays import Array, Bools, Floats
from .noise import NoisyReward


class OutcomeNoise(NamedTuple):
    """The noisy rewards of a list of outcomes.

    Attributes:
        kinds: by outcome, the index in `rewards`, or -1 where the reward is a plain number.
        rewards: the distinct noisy rewards.
    """

    kinds: Array
    rewards: tuple[NoisyReward, ...]

    def take(self, outcomes: Array | slice) -> "OutcomeNoise":
        """Return it for these outcomes, in this order."""
        return self._replace(kinds=self.kinds[outcomes])

    def among(self, outcomes: Bools) -> list[NoisyReward]:
        """Return the noisy rewards that these outcomes pay."""
        return [self.rewards[i] for i in np.unique(self.kinds[outcomes]).tolist() if i >= 0]

    def coded(self, means: Floats) -> tuple[Floats, Floats]:
        """Return a code for each outcome's reward, and the amount that each code stands for.

        Codes pass for rewards through code that only carries and compares them. They are whole
        numbers, and equal where the distributions are. The code of 0 is 0, and that of the noisy
        reward k is -1 - k, so that a code is an index of the amounts.
        """
        pays = (self.kinds < 0) & (means != 0)
        plain, numbers = np.unique(means[pays], return_inverse=True)
        codes = -1.0 - self.kinds
        codes[pays] = 1 + numbers
        return codes, np.concatenate([[0.0], plain, np.array(self.rewards[::-1], np.float64)])


def decoded(codes: Floats, amounts: Floats) -> tuple[Floats, Array]:
    """Return the mean reward and the kind of each outcome, from what `coded` gave."""
    numbers = codes.astype(np.int32)
    return amounts[numbers], (-1 - numbers).clip(-1)


def noise_of(kinds: Array | None, rewards: Sequence[Hashable]) -> OutcomeNoise | None:
    """Return the noise with only those of `rewards` that an outcome pays; None if there is none."""
    if kinds is None or not len(used := np.unique(kinds[kinds >= 0])):
        return None
    renumber = np.full(len(rewards) + 1, -1, np.int32)
    renumber[used] = np.arange(len(used))
    return OutcomeNoise(renumber[kinds], tuple(cast(NoisyReward, rewards[i]) for i in used))


def same_noise(one: OutcomeNoise | None, other: OutcomeNoise | None) -> bool:
    """Return whether two lists of outcomes pay the same noisy rewards."""
    if one is None or other is None or one is other:
        return one is other
    numbers = {each: i for i, each in enumerate(one.rewards)}
    renumber = np.array([*(numbers.get(each, -2) for each in other.rewards), -1])
    return np.array_equal(one.kinds, renumber[other.kinds])
