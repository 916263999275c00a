"""The table that a search lists, before it is made a game."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from ...core.arrays import Array
from ...exact.tables.beliefs import Outcomes
from ..calls.driver import Percept


class Listing(NamedTuple):
    """A table, and what each of its states stands for.

    Attributes:
        cores: by row, the snapshot's number.
        steps: by row, the steps so far, where the states count them.
        limit: a time limit, where they do not.
        reward_kinds: by outcome, the index in `special_rewards`, or -1; None if there are none.
        special_rewards: the rewards that are more than the number in `outcomes`.
    """

    outcomes: Outcomes
    percepts: list[Percept]
    cores: Array
    steps: Array | None
    limit: int | None
    reward_kinds: Array | None = None
    special_rewards: Sequence[Hashable] = ()
