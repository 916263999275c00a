"""A game written in plain Python, one state at a time."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from ..core.checks import InputError
from .base import Outcome
from .explicit import ExplicitMDP


class Game:
    """A finite game whose rules take one state at a time: the simple way to write one.

    Subclass it, and give `start`, `actions` and `outcomes`. Every state that they can reach is
    found for you. States and action labels are any hashable values. The constructor's arguments,
    such as a dataclass's fields, become the environment's settings.

    ```python
    class Nim(exactgym.Game):
        players, total, start = 2, 1, 10

        def actions(self, stones):
            return [take for take in (1, 2) if take <= stones]

        def outcomes(self, stones, take):
            wins = take == stones
            yield exactgym.Outcome(1, stones - take, reward=wins, ends=wins, passes=True)
    ```

    Action 0 is the first label in sorted order, or in the order found if labels cannot be sorted.
    States are numbered likewise, those that only end the game last. Broken rules are reported
    with the state and action at fault.

    Attributes:
        start: the first state, or a dict from states to their probabilities.
        players: 1, the default, or 2. With two, a state is what the player about to move sees, a
            reward goes to the mover and is taken from the other, and `passes=True` hands over the
            turn. The game gains the settings `opponent` and `first`.
        total: with two players, what the ending pays to both together; by default 0. With 1, a
            reward of 1 for winning makes values win probabilities.
        discount: from 0 to 1, the default. With two players it is the chance that play goes on
            after each move, and needs `total = 0`.
        horizon: the number of moves after which play ends, if any. The count becomes part of the
            state and the observation. With two players it needs `total = 0`.
        forfeit: the reward for an illegal action, which ends the episode; by default 0. With
            negative rewards, set it no better than the worst return.
        max_states: the search gives up after this many states; by default 500,000.
    """

    start: Any
    players: int = 1
    total: float = 0.0
    discount: float = 1.0
    horizon: int | None = None
    forfeit: float | None = None
    max_states: int = 500_000

    def actions(self, state: Any) -> Iterable[Hashable]:
        """Return the labels of the actions that are legal in a state."""
        raise InputError(f"{type(self).__name__} has no actions(self, state) method. Add one.")

    def outcomes(self, state: Any, action: Any) -> Iterable[Outcome | tuple[Any, ...]]:
        """Give all that can follow an action, with probabilities that sum to 1.

        Each is an `Outcome`, or a tuple `(probability, next state, reward, ends, passes)` whose
        last three are optional. The rules must draw no random numbers.
        """
        raise InputError(f"{type(self).__name__} has no outcomes(self, state, action). Add it.")

    def observe(self, state: Any) -> Any:
        """Return numbers for a network to see, equally many in every state.

        They must tell states apart. The default, None, shows each state as its `Discrete` number.
        """
        return None

    def policies(self) -> Mapping[str, Callable[[Any], Hashable]]:
        """Return the named policies, each a function from a state to an action's label."""
        return {}


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class StoppingMDP(ExplicitMDP):
    """A listed zero-sum `Game`, whose discount is a chance of going on after each move.

    Turns differ in length, so no factor for each of the agent's steps would do, and `discount`
    is 1.

    Attributes:
        unstopped: the game without that chance.
        goes_on: the game's discount.
        has_all_states: whether it has the states past the first move, which a game whose own
            discount is 0 lacks.
    """

    unstopped: ExplicitMDP
    goes_on: float
    has_all_states: bool

    @classmethod
    def of(cls, game: ExplicitMDP, goes_on: float, has_all_states: bool) -> "StoppingMDP":
        """Return `game` with each outcome split into one that ends play and one that does not."""
        fields = {f.name: getattr(game, f.name) for f in dataclasses.fields(ExplicitMDP)}
        if goes_on < 1:
            shares = np.where(game.ends[:, None], [1, 0], [1 - goes_on, goes_on])
            outcome, part = np.nonzero(shares)
            for name in ("choice", "successor", "reward", "passes"):
                fields[name] = fields[name][outcome]
            fields |= {"prob": game.prob[outcome] * shares[outcome, part], "ends": part == 0}
        return cls(**fields, unstopped=game, goes_on=goes_on, has_all_states=has_all_states)

    def under(self, discount: float) -> "StoppingMDP":
        """Return the same states and actions with another discount."""
        if discount > 0 and not self.has_all_states:
            raise InputError(
                f"discount is {discount}, but this game's own is 0, so it has no states past the "
                "first move. Set `discount` on the class."
            )
        return self.of(self.unstopped, discount, self.has_all_states)
