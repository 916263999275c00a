"""A listed game of any number of seats, in which each may be shown only part of the state."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from ...capture.door import resolve
from ...capture.target import Target
from ...capture.wrappers.stack import Stack
from ...core.arrays import Array, Floats, as_probabilities
from ...core.checks import InputError
from ...core.limits import EXACT, warn_inexact
from ...envs.single import GameEnv, playing
from ...exact.problem import Problem
from ...exact.problems.derived import with_objective
from ...exact.seats.game import SeatedGame, SeatMDP, one_for_each
from ...exact.seats.memories import with_memories
from ...exact.seats.roots import next_rows
from ...exact.seats.sequence_form import Profile, best_response_value, plans_of, stage_values
from ...exact.tables.product import Controller
from ...policies.base import NotExact
from ...policies.mixed import MixedPolicy, Recall, SeatPolicies
from ...policies.view import View
from ..brackets import bracket_of
from ..rollout.policy_check import adapter_for
from .contest import Contest, Reading, choices_of

# Probabilities by the seat's rows, or a controller whose signals are by the game's deciding states.
Seated: TypeAlias = Floats | Controller
_view_of = lru_cache(maxsize=4)(View.of)  # copying its spaces takes as long as a best response


def _by_information_state(game: SeatMDP, choices: Array) -> Floats:
    """Return probabilities by the seat's rows in the whole game, from those of its own MDP."""
    count = len(game.whole.stages.rows[game.seat].legal)
    policy, originals = as_probabilities(choices, game.mask.shape[1]), game.originals
    if len(policy) > count and one_for_each(originals + 1, policy, originals >= 0) is None:
        raise InputError(
            "This policy starts otherwise when its seat has been paid already, which it is not "
            "shown. Give a function of observations."
        )
    return policy[:count]


class Listed(Contest[Seated]):
    """A game that is solved in the sequence form.

    `wrapped` is the seat's environment that it was given as, if that has wrappers of observations.
    """

    def __init__(
        self,
        seated: SeatedGame,
        zoo: object = None,
        own_seat: int = 0,
        wrapped: Target | None = None,
    ) -> None:
        self.seated, self.zoo, self.own_seat, self._wrapped = seated, zoo, own_seat, wrapped
        self.wrappers = wrapped.view.wrappers if wrapped else ()
        self.names, self.payoff = [seat.name for seat in seated.game.seats], seated.game.payoff

    @property
    def why_not_constant_sum(self) -> str:
        return self.seated.why_not_a_contest

    @contextmanager
    def _target(self, problem: Problem, seat: int) -> Iterator[Target]:
        """Yield where a policy is read for a seat. Wrappers are put around that seat meanwhile."""
        view = _view_of(problem)
        if self._wrapped is None or self._wrapped.real is None:
            yield Target(view, self.real_seat(seat))
            return
        real, own = self._wrapped.real, View.of(self._wrapped.view.problem)
        bares = [Stack(each).bare for each in real.members]
        fits = (own.observation_space, own.action_space) == (
            view.observation_space,
            view.action_space,
        )
        if not (fits and bares and all(isinstance(each, GameEnv) for each in bares)):
            raise self._wrapped.view.refusal(f"cannot be put around seat {seat} as well")
        with ExitStack() as stack:
            for bare in bares:
                stack.enter_context(playing(bare, problem))
            target = resolve(real.env)
            yield target._replace(view=target.view.fully_observed or target.view)

    def _read(self, policy: object, seat: int, reading: Reading) -> Seated:
        problem, listed = self.seated.against_random(seat), self.seated.game
        game = problem.game
        assert isinstance(game, SeatMDP)
        with self._target(problem, seat) as target:
            found = choices_of(lambda: adapter_for(target, policy, *reading), may_have_gaps=True)
        if not isinstance(found, Controller):
            return _by_information_state(game, found)
        states, signals = self.seated.stages.rows[seat].state, np.zeros_like(listed.percepts)
        signals[listed.percepts[states]] = found.signals[: len(states)]
        return found._replace(signals=signals[listed.percepts])

    def player(self, policy: object, seat: int, reading: Reading) -> Seated:
        if isinstance(policy, str):
            return self.seated.named(policy, seat)
        if not len(self.seated.stages.rows[seat].legal):
            return self.seated.uniform[seat]
        if not isinstance(found := self._read(policy, seat, reading.of(policy)), Controller):
            self.seated.check_playable(seat, found)
        return found

    def _without_memories(
        self, players: Sequence[Seated], free: int | None = None
    ) -> tuple[SeatedGame, Profile]:
        """Return a game in whose rows these players have no memory, and their profile there.

        The seat `free` may do anything, so its player is not read.
        """
        seated, game = self.seated, self.seated.game
        given = [seated.uniform[s] if s == free else each for s, each in enumerate(players)]
        controllers = {s: each for s, each in enumerate(given) if isinstance(each, Controller)}
        if not controllers:
            return seated, given  # type: ignore[return-value]
        by_state = np.zeros(game.mask.shape)
        for seat, (policy, rows) in enumerate(zip(given, seated.stages.rows, strict=True)):
            if not isinstance(policy, Controller):
                if (by_told := one_for_each(game.told[rows.state], policy)) is None:
                    raise InputError(
                        f"The policy of seat {seat} is a table by history, which cannot be seated "
                        "beside a policy with a memory of its own. Give it as a function."
                    )
                own = game.mover == seat
                by_state[own, : policy.shape[1]] = by_told[game.told[own]]
        may = (by_state > 0) | (game.mover == free)[:, None]
        product = with_memories(game, controllers, may)
        larger, policies = (
            SeatedGame(product.game),
            product.probabilities + by_state[product.originals],
        )
        profile = [policies[rows.state, : rows.legal.shape[1]] for rows in larger.stages.rows]
        for seat in controllers:
            larger.check_playable(seat, profile[seat])
        return larger, profile

    def problem(self, seat: int, players: Sequence[Seated], others: str = "") -> Problem:
        if all(each is usual for each, usual in zip(players, self.seated.uniform, strict=True)):
            return self.seated.against_random(seat)
        seated, profile = self._without_memories(players, seat)
        return seated.problem(seat, profile, others, self.seated)

    def _checked(self, value: float) -> float:
        """Return a value, with a warning if what a capture left out could matter to it."""
        game, stages = self.seated.game, self.seated.stages
        if any(game.lost):
            at_stake = stages.most_moves * 2 * np.abs(game.paid).max()
            if (error := sum(game.lost) * stages.most_moves * at_stake) > EXACT * at_stake:
                warn_inexact(value, error)
        return value

    def values(self, players: Sequence[Seated]) -> Floats:
        seated, profile = self._without_memories(players)
        found = stage_values(seated.stages, plans_of(seated.stages, profile))[:, -2]
        self._checked(found[0])
        return found

    def value(self, seat: int, players: Sequence[Seated]) -> float:
        return float(self.values(players)[seat])

    def _best_value(self, seat: int, players: Sequence[Seated]) -> float:
        """Return a best response's value, by the solver where one pass will not do."""
        seated, profile = self._without_memories(players, seat)
        if seated.is_one_pass or not len(seated.stages.rows[seat].legal):
            return best_response_value(seated.stages, seat, plans_of(seated.stages, profile))
        problem = with_objective(seated.problem(seat, profile, ""), "total")
        if seated.rows_are_known:
            return problem.value()[0]
        game = problem.game
        assert isinstance(game, SeatMDP)
        if game.first_reward_tells:
            raise NotExact(
                f"Seat {seat} learns from a reward before its first turn, and too much stays "
                "hidden from it to list. Put that reward in its observation too."
            )
        best = bracket_of(View.of(problem))
        if best.is_open:
            raise NotExact(
                f"So much stays hidden from seat {seat} that its best response is only known to "
                f"earn between {best.low:.6g} and {best.high:.6g}. solve(as_player(game, {seat}, "
                "others), seconds=...) narrows that."
            )
        if best.high - best.low > EXACT * max(1, abs(best.high)):
            warn_inexact(best.high, best.high - best.low, "A best response's value")
        return best.high

    def nash_conv(self, players: Sequence[Seated]) -> float:
        seats, stages = range(len(players)), self.seated.stages
        if self.seated.is_one_pass and not any(isinstance(each, Controller) for each in players):
            plans = plans_of(stages, players)  # type: ignore[arg-type]
            best = sum(best_response_value(stages, seat, plans) for seat in seats)
            return self._checked(best - float(stage_values(stages, plans)[:, -2].sum()))
        return sum(self._best_value(seat, players) for seat in seats) - float(
            self.values(players).sum()
        )

    def _as_policy(self, seat: int, policy: Floats, plan: Floats) -> tuple[MixedPolicy, Floats]:
        """Return a policy by row as a user can play it, with its probabilities by row.

        It needs no memory if it acts alike in all the rows that look alike and that it can reach.
        """
        stages, game = self.seated.stages, self.seated.game
        rows, numbering = stages.rows[seat], game.seats[seat].numbering
        percepts, observed = game.percepts[rows.state], game.observed[rows.state]
        if (by_percept := one_for_each(percepts, policy, plan[rows.parent] > 0)) is not None:
            one, policy = np.unique(percepts, return_index=True)[1], by_percept[percepts]
            return MixedPolicy(numbering, observed[one], rows.legal[one], policy[one]), policy
        following = next_rows(stages, seat)
        assert following is not None  # or its stages could not have been found
        return MixedPolicy(
            numbering, observed, rows.legal, policy, Recall(rows.parent, following)
        ), policy

    def equilibrium(self, tolerance: float | None) -> tuple[Sequence[Any], Sequence[Seated]]:
        self.require_no_wrappers()
        seated = self.seated
        profile = seated.equilibrium if tolerance is None else seated.solved(tolerance)
        both = map(self._as_policy, range(2), profile, plans_of(seated.stages, profile))
        policies, players = zip(*both, strict=True)
        return SeatPolicies(policies), players
