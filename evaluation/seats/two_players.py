"""A game of two players that has an `opponent` setting, as the races, Pig and the duel have.

Its rules are written from the mover's side, so one table and one reading of a policy serve both
seats. Seat 0 is that of its Gymnasium environment's agent.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any, TypeAlias

import numpy as np

from ...capture.target import Target
from ...core.arrays import Floats, Ints, as_probabilities
from ...core.spaces import Numbering
from ...exact.opponents import opponent_name
from ...exact.problem import Problem
from ...exact.seats.from_turns import list_turns
from ...exact.seats.game import SeatedGame
from ...exact.states import first_alike
from ...exact.tables.product import Controller
from ...games.base import Policy
from ...policies.base import recurrent
from ...policies.mixed import MixedPolicy, SeatPolicies
from ...policies.view import View
from ..rollout.policy_check import checked_policy
from ..solution import Solution
from .contest import Contest, Reading, choices_of
from .listed import Listed

Seated: TypeAlias = str | Policy | Controller  # whose signals are by the table's rows


def _as_player(target: Target, policy: object, reading: Reading) -> Seated:
    """Return a policy as it plays now. Where states are finite it is asked once."""
    problem = target.view.problem
    if problem.grid:
        return checked_policy(target, policy, *reading)
    found = choices_of(lambda: checked_policy(target, policy, *reading), may_have_gaps=False)
    return found if isinstance(found, Controller) else partial(problem.index.select, found)


class TwoPlayers(Contest[Seated]):
    """The game of an environment with an opponent. The one that it was made with is dropped."""

    why_not_constant_sum = ""

    def __init__(self, target: Target, zoo: object = None) -> None:
        view = target.view.fully_observed or target.view  # a reply may observe more than the policy
        self._problem = view.problem.against("random")  # an opponent who leads play to every state
        self._target = target._replace(view=replace(view, problem=self._problem))
        self.own_seat = int(bool(view.problem.opponent and view.problem.opponent.other_side))
        self.payoff, self.zoo, self._read = (
            self._problem.payoff,
            zoo,
            dict[int, tuple[object, Seated]](),
        )
        self.wrappers = view.wrappers
        self._against = lru_cache(maxsize=1)(self._problem.against)

    @property
    def view(self) -> View:
        """The game as its environment's agent meets it."""
        return self._target.view

    def player(self, policy: object, seat: int, reading: Reading) -> Seated:
        problem, policy = (
            self._problem,
            policy[seat] if isinstance(policy, SeatPolicies) else policy,
        )
        if isinstance(policy, str):
            return opponent_name(problem.game, policy)
        if id(policy) not in self._read:  # it is held, so that no other gets its id
            target = self._target._replace(real=self._target.real or self.real_seat(seat))
            self._read[id(policy)] = policy, _as_player(target, policy, reading.of(policy))
        return self._read[id(policy)][1]

    @property
    def has_as_many_rows_as_seats(self) -> bool:
        return self._problem.tabular is not None and len(self._problem.index) == 2

    def check(self, players: Sequence[Seated]) -> None:
        self._problem.check_forfeits([each for each in players if not isinstance(each, Controller)])

    @cached_property
    def _listing(self) -> tuple[Listed, Ints]:
        both = self._problem.both_seats
        if both is None or self.view.wrappers:
            raise recurrent()
        game, rows = list_turns(both)
        return Listed(SeatedGame(game)), rows

    def _with_memories(self, players: Sequence[Seated]) -> list[Floats | Controller] | None:
        """Return the players as the listed game takes them, if any of them has a memory."""
        if not any(isinstance(each, Controller) for each in players):
            return None
        (listed, rows), problem, found = self._listing, self._problem, list[Floats | Controller]()
        for player, own in zip(players, listed.seated.stages.rows, strict=True):
            if isinstance(player, Controller):
                found.append(player._replace(signals=player.signals[rows]))
            else:
                choices = self._acting(player)(problem.states)[rows[own.state]]
                found.append(as_probabilities(choices, own.legal.shape[1]))
        return found

    def _acting(self, player: Any) -> Policy:
        return self._problem.policy(player) if isinstance(player, str) else player

    def problem(self, seat: int, players: Sequence[Seated], others: str = "") -> Problem:
        if isinstance(other := players[1 - seat], Controller):
            return self._listing[0].problem(seat, self._with_memories(players) or (), others)
        return self._against(other, bool(seat))

    def value(self, seat: int, players: Sequence[Seated]) -> float:
        if remembering := self._with_memories(players):
            return self._listing[0].value(seat, remembering)
        return self.problem(seat, players).evaluate(self._acting(players[seat])).value

    def values(self, players: Sequence[Seated]) -> Floats:
        return np.array([self.value(seat, players) for seat in range(2)])

    def nash_conv(self, players: Sequence[Seated]) -> float:
        if remembering := self._with_memories(players):
            return self._listing[0].nash_conv(remembering)
        best = (self.problem(seat, players).value()[0] for seat in range(2))
        return float(sum(best)) - self._problem.game.total

    def equilibrium(self, tolerance: float | None) -> tuple[Sequence[Any], Sequence[Seated]]:
        problem, view, players = self._problem, self.view, ["equilibrium"] * 2
        if problem.grid:
            return [Solution(View.of(self.problem(seat, players))) for seat in range(2)], players
        if view.has_aliasing:
            raise view.refusal("hides part of the state")
        every = np.concatenate([view.observe(problem.states), view.observe(problem.final_states)])
        numbering = Numbering(view.observation_space, view.action_space, every)
        legal, choices = problem.index.legal, problem.policy("equilibrium")(problem.states)
        rows = first_alike(every)[: len(legal)]
        both = MixedPolicy(numbering, rows, legal, as_probabilities(choices, legal.shape[1]))
        return SeatPolicies([both, both]), players
