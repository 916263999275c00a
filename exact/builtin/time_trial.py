"""The time trial's closed forms.

With K teams to ride, mine included, finishing at a pace q that beats the leader wins if none of
the K - 1 later rivals finishes. A matching rival rides at q. An optimal one with k to ride picks
min(q, 1/k), which is q for k up to m = min(⌊1/q⌋, K - 1), and the product of (1 - 1/k) over the
rest telescopes to m / (K - 1). Both curves rise to one peak, at q = 1/K.
"""

from functools import cached_property
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.checks import probability
from ...core.limits import reserve
from ...games.base import State
from ...games.builtin.time_trial import TimeTrial
from ..actions import BoxActions
from ..problem import BoxProblem, Problem
from ..problems.from_rules import GameProblem
from ..problems.unlisted import Unlisted
from ..states import ObservationIndex
from ..values.optimum import Optimum
from ..values.quadrature import ACTION_GRID


def win_chance(game: TimeTrial, pace: Array, leader: Array | float) -> Array:
    """Return the chance of winning at `pace`, behind a leader who rode at `leader`."""
    later = game.left - 1
    if game.rivals == "match" or later == 0:
        unbeaten = (1 - pace) ** later
    else:
        m = np.minimum(np.floor(1 / np.maximum(pace, 1e-300)), later)
        unbeaten = (1 - pace) ** m * m / later
    return pace * unbeaten * (pace <= leader)


def leaders(game: TimeTrial) -> tuple[Array, Array]:
    """Return the paces that can lead on my turn, with 1 for nobody first, and their chances.

    The first to finish sets the pace, and each earlier team is that one with chance 1 / teams.
    """
    paces = game.leader_pace[game.seeds()[1]]
    return paces, np.concatenate([[game.left], np.ones(game.position - 1)]) / game.teams


def time_trial_value(pace: float, **settings: Any) -> float:
    """Work out the time trial's win probability for one fixed pace.

    Args:
        pace: the chance of finishing that I ride at, whatever happened before.
        **settings: those of `TimeTrial-v0`.

    Returns:
        The win probability.

    Raises:
        InputError: if a setting is wrong, or `pace` is not from 0 to 1.
    """
    game = TimeTrial(**settings)
    leader, chance = leaders(game)
    return float(chance @ win_chance(game, np.array(probability("pace", pace)), leader))


def time_trial_optimum(**settings: Any) -> float:
    """Work out the best win probability in the time trial, from its closed form.

    Args:
        **settings: those of `TimeTrial-v0`.

    Returns:
        The win probability of the best pace behind each leader.

    Raises:
        InputError: if a setting is wrong.
    """
    game = TimeTrial(**settings)
    leader, chance = leaders(game)
    if game.paces is None:
        return float(chance @ win_chance(game, np.minimum(leader, 1 / game.left), leader))
    return float(chance @ [win_chance(game, game.grid, each).max() for each in leader])


class _AnyLeader(Problem):
    """A time trial whose rows are the leaders that play can meet. Closed forms value others."""

    game: TimeTrial

    def _behind(self, states: Array) -> Problem:
        """Return the problem whose rows are these leaders."""
        raise NotImplementedError

    def around(self, states: Array) -> Problem:
        return self if (states[1] >= 0).all() else self._behind(states)

    def state_showing(self, observations: Array) -> Array:
        rows = self.by_observation.find(observations)
        states = self.all_states[:, rows]
        if (rows < 0).any():
            states[:, rows < 0] = self.game.unlisted_states(observations[rows < 0])
        return states

    def around_observations(self, observations: Array) -> Problem:
        if (self.by_observation.find(observations) >= 0).all():
            return self
        distinct = np.unique(observations.astype(np.float32), axis=0)
        states = self.state_showing(distinct)
        deciding = states[0] > 0
        nearby = self._behind(states[:, deciding])
        finals = self.game.observe(self.final_states)
        nearby.by_observation = ObservationIndex(distinct[deciding], finals)  # as given, to the bit
        return nearby


class PaceGridProblem(_AnyLeader, GameProblem):
    """The time trial with a few paces to pick from."""

    def _behind(self, states: Array) -> Problem:
        game = self.game
        q = win_chance(game, game.grid, game.pace_of(states[1])[:, None])
        best = Optimum(float(q[0].max()), 0.0, q.max(axis=1), q, q.argmax(axis=1))
        return Unlisted(self, states, game.legal(states), best)


class PaceProblem(_AnyLeader, BoxProblem):
    """The time trial with a real-valued pace. A row is the leader whom I find."""

    def __init__(self, game: TimeTrial, states: Array | None = None) -> None:
        """Make the problem. Given `states`, it has those as its rows, and each is as likely."""
        paces = BoxActions("pace", "the chance of finishing", game.pace, "paces=N")
        super().__init__(game, paces)
        self._given = states

    def _behind(self, states: Array) -> Problem:
        return PaceProblem(self.game, states)

    @cached_property
    def states(self) -> Array:
        return self.game.seeds() if self._given is None else self._given

    @cached_property
    def final_states(self) -> Array:
        return np.array([[0, 0], [0, 0], [0, 1]])

    @property
    def start_probs(self) -> Array:
        rows = self.states.shape[1]
        return leaders(self.game)[1] if self._given is None else np.full(rows, 1 / rows)

    @cached_property
    def _leader_pace(self) -> Array:
        return self.game.pace_of(self.states[1])

    @cached_property
    def _best_pace(self) -> Array:
        return np.minimum(self._leader_pace, 1 / self.game.left).clip(self.game.fastest)

    def q(self, actions: Array, rows: Array | int | None = None) -> Array:
        leader = self._leader_pace[:, None] if rows is None else self._leader_pace[rows]
        return win_chance(self.game, self.game.pace(actions), leader)

    @cached_property
    def optimum(self) -> Optimum:
        values = win_chance(self.game, self._best_pace, self._leader_pace)
        actions = self.game.action_for(self._best_pace, np.float32)[:, None]
        return Optimum(float(self.start_probs @ values), 0.0, values, self.q(ACTION_GRID), actions)

    def _optimal(self, states: Array) -> Array:
        """Return the optimal actions in float64; `optimum.actions` are in an agent's float32."""
        return self.game.action_for(self.index.select(self._best_pace, states))[:, None]

    def kinks(self) -> Array:
        """Return the actions for each later rival's own pace, and for the cliff at the leader's."""
        game, rows = self.game, len(self.index)
        reserve(1400 * rows * (game.left + 100), f"teams (now {game.teams})")
        rivals = np.tile(game.action_for(1 / np.arange(1, game.left + 1)), (rows, 1))
        return np.hstack([rivals, game.action_for(self._leader_pace)[:, None]])

    def constant_actions(self) -> Array:
        spread = np.geomspace(0.1 / self.game.teams, 1, 2000)
        return self.game.action_for(np.concatenate([self._best_pace, spread]))

    def action_values_at(self, state: State, step: int = 0) -> tuple[Array, Array]:
        row = self.index.row_of(state)
        best = self._best_pace[row]
        paces = [best, best / 2, min(1.01 * best, 1), min(2 * best, 1), 0.5]
        paces += [self._leader_pace[row]] * bool(state[1])
        actions = np.unique(self.game.action_for(paces))
        return actions, self.q(actions, row)
