"""Scoring a policy of the moment: exactly if that can be, and else by playing."""

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..capture.live_reads import refusing_live_reads
from ..capture.played import Played
from ..core.arrays import Array
from ..evaluation.api import checked_evaluation
from ..evaluation.diagnosis import Diagnosis, diagnose
from ..evaluation.mistakes import costliest_mistakes
from ..evaluation.result import Evaluation
from ..evaluation.rollout.episodes import generator_for
from ..evaluation.rollout.estimate import Estimate, estimate_played
from ..evaluation.rollout.under_wrappers import estimate_under_wrappers, try_out
from ..exact.actions import DiscreteActions
from ..exact.policy_values import PolicyValues
from ..policies.adapt import knows_the_state
from ..policies.base import NotExact, PolicyAdapter
from ..policies.functions import FunctionAdapter
from ..policies.view import View
from ..policies.weights import weights_of
from .plan import Plan
from .renamed_actions import InGameActions
from .store.checkpoints import model_files
from .store.run import Interval

if TYPE_CHECKING:
    from ..capture.as_trained import Wrappers


class Score(NamedTuple):
    value: float
    interval: Interval | None = None  # if it is an estimate


class Checkpoint:
    """A policy with its score."""

    score: Score
    values: PolicyValues
    error: float  # besides that of sampling
    forfeits: float
    is_upper_bound: bool

    def __init__(self, policy: PolicyAdapter, note: str) -> None:
        self.policy, self.note = policy, note
        self._weights: dict[str, Array] | None = None

    @cached_property
    def greedy_and_sampled(self) -> tuple[Score | None, Score | None]:
        """Neither applies to a policy that only gives actions."""
        return self._greedy_and_sampled()

    @cached_property
    def files(self) -> dict[str, bytes]:
        return model_files(self.policy)

    def settle(self) -> None:
        """Take now all that depends on the policy, which may be trained on without another word."""
        _ = self.greedy_and_sampled, self.files
        self._weights = {k: each.copy() for k, each in weights_of(self.policy.source).items()}

    @property
    def has_moved_on(self) -> bool:
        """Whether its weights have changed since it was settled."""
        if (then := self._weights) is None:
            return False
        now = weights_of(self.policy.source)
        return not all(np.array_equal(then[k], now.get(k, ()), equal_nan=True) for k in then)

    def _greedy_and_sampled(self) -> tuple[Score | None, Score | None]:
        raise NotImplementedError

    def diagnosis(self, steps: int) -> Diagnosis:
        raise NotImplementedError


class _Exact(Checkpoint):
    def __init__(self, result: Evaluation, game: View) -> None:
        policy, self._result, self.values = result._policy, result, result._values
        super().__init__(policy, " ".join(filter(None, [game.note, policy.note])))
        self.score, self.error = Score(result.value), result.error
        self.is_upper_bound = game.is_upper_bound

    @property
    def forfeits(self) -> float:  # type: ignore[override]
        return self._result.forfeits

    def _likeliest(self) -> Score | None:
        """Of the most probable actions, if it gave probabilities."""
        policy, problem, choices = self.policy, self.policy.view.problem, self.values.choices
        if not isinstance(problem.action_space, DiscreteActions):
            return None
        if problem.grid is None:
            is_mixed = choices.ndim == 2
            return Score(problem.evaluate_choices(choices.argmax(1)).value) if is_mixed else None
        if np.ndim(policy(problem.states[:, :2])) == 1:  # type: ignore[arg-type]
            return None
        return Score(problem.evaluate(lambda states: np.asarray(policy(states)).argmax(1)).value)

    def _greedy_and_sampled(self) -> tuple[Score | None, Score | None]:
        if self.policy.scored != "greedy":
            greedy = self._likeliest()
            return greedy, greedy and self.score
        with suppress(NotExact):
            if self.policy.can_sample:
                return self.score, Score(self.policy.sampling().evaluate().value)
        return self.score, None

    def diagnosis(self, steps: int) -> Diagnosis:
        if self.has_moved_on:
            return replace(diagnose(self._result), critic=None)
        return diagnose(
            self._result, min(steps, 16_384) if self.policy.view.problem.grid is None else 0
        )


def _score(found: Estimate) -> Score:
    return Score(found.value, Interval(found.low, found.high, found.episodes))


class _Estimated(Checkpoint):
    def __init__(self, play: Callable[..., Estimate], view: View) -> None:
        self._play, self._found, self._problem = play, play(), view.problem
        found = self._found
        super().__init__(found._policy, found.note)
        self.score, self.values, self.error = _score(found), found._values, 0.0
        self.forfeits = found._tally.forfeits / found.episodes
        self.is_upper_bound = found.is_upper_bound

    def _greedy_and_sampled(self) -> tuple[Score | None, Score | None]:
        policy = self.policy
        if policy.scored == "greedy":
            sampled = _score(self._play(deterministic=False)) if policy.can_sample else None
            return self.score, sampled
        if isinstance(policy, FunctionAdapter) and policy.reader.gave_probabilities:
            return _score(self._play(likeliest=True)), self.score
        return None, None

    def diagnosis(self, steps: int) -> Diagnosis:
        visits, length = self.values.visits, float(self._found._tally.lengths.mean())
        share = float(visits @ self._optimal_prob() / visits.sum()) if visits.any() else 1.0
        mistakes = costliest_mistakes(self._problem, self.values, 10)
        return Diagnosis(share, length, tuple(mistakes), None, None)

    def _optimal_prob(self) -> Array:
        is_discrete = isinstance(self._problem.action_space, DiscreteActions)
        return self.values.optimal_prob if is_discrete else 1.0 * (self.values.costs == 0)


class Scorer:
    """For one run."""

    def __init__(self, plan: Plan, view: View) -> None:
        self._plan, self._view = plan, view

    def _rng(self) -> np.random.Generator:
        return generator_for(2**32 + self._plan.seed)  # no run is trained with this one

    def _exact(self, agent: Any, env: Any, view: View) -> Checkpoint:
        found = checked_evaluation(env, view, agent, True, self._plan.agent.output)
        if view.problem.action_map is not None:
            policy = InGameActions(found._policy, self._view)
            found = Evaluation(policy, policy.evaluate())
        return _Exact(found, self._view)

    def _in_the_game(self, agent: Any) -> Checkpoint:
        with suppress(NotExact):
            return self._exact(agent, None, self._view)
        played, episodes = Played(self._view, [], [], 0), self._plan.scoring.episodes

        def play(deterministic: bool = True, likeliest: bool = False) -> Estimate:
            how = deterministic, self._plan.agent.output, likeliest
            return estimate_played(None, played, agent, episodes, self._rng(), True, *how)

        return _Estimated(play, self._view)

    def _as_trained(self, model: Any, wrappers: "Wrappers") -> Checkpoint:
        """Score an SB3 model under the wrappers that it was trained in."""
        from ..capture.as_trained import failing_under_wrappers

        view, episodes = self._view, self._plan.scoring.episodes
        if wrappers.changing.is_bare:
            return self._in_the_game(model)
        if (wrapped := wrappers.changing.view()) is not None:
            with suppress(NotExact):
                return self._exact(model, wrappers.changing.env(1), wrapped)

        def play(deterministic: bool = True) -> Estimate:
            make, rng = wrappers.played.env, self._rng()
            with failing_under_wrappers():
                return estimate_under_wrappers(make, view, model, episodes, rng, deterministic)

        return _Estimated(play, view)

    def __call__(self, agent: Any) -> Checkpoint:
        if self._plan.agent.code is None or knows_the_state(agent):
            return self._exact(agent, None, self._view)
        if "stable_baselines3" in sys.modules:
            from ..capture.as_trained import wrappers_of
            from ..policies.sb3 import is_model

            if is_model(agent):
                play = partial(try_out, agent, self._view)
                wrappers = wrappers_of(agent, self._view.problem, play)
                with refusing_live_reads():
                    return self._as_trained(agent, wrappers)
        with refusing_live_reads():
            return self._in_the_game(agent)
