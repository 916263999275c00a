"""The gambler's problem: Sutton and Barto's Example 4.3."""

from collections.abc import Iterator
from dataclasses import dataclass

import exactgym


@dataclass
class Gambler(exactgym.Game):
    """Stake whole coins on coin flips until you reach the goal or are ruined."""

    goal: int = 100
    heads: float = 0.4
    start: int = 50

    def actions(self, capital: int) -> range:
        return range(1, min(capital, self.goal - capital) + 1)

    def outcomes(self, capital: int, stake: int) -> Iterator[exactgym.Outcome]:
        won = capital + stake == self.goal
        yield exactgym.Outcome(self.heads, capital + stake, reward=won, ends=won)
        yield exactgym.Outcome(1 - self.heads, capital - stake, ends=stake == capital)
