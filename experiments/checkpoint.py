"""Scoring a policy of the moment: exactly if that can be, and else by playing."""

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..core.arrays import Array
from ..envs.unwrap.played import Played, peeled_view
from ..evaluation.diagnosis import Diagnosis, diagnose
from ..evaluation.mistakes import costliest_mistakes
from ..evaluation.play.episodes import generator_for
from ..evaluation.play.estimate import Estimate, estimate_played
from ..evaluation.result import Evaluation
from ..exact.actions import DiscreteActions
from ..exact.policy_values import PolicyValues
from ..policies.adapt import as_policy
from ..policies.base import NotExact, PolicyAdapter
from ..policies.functions import FunctionAdapter
from ..policies.view import View
from ..policies.weights import weights_of
from .plan import Plan
from .renamed_actions import InGameActions, in_game_actions
from .store.checkpoints import model_files
from .store.run import Interval

if TYPE_CHECKING:
    from ..envs.as_trained import Training

WIDTH = 32  # environments that are played at once under a model's own wrappers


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
    def __init__(self, policy: PolicyAdapter, note: str = "") -> None:
        self.values = policy.evaluate()
        self._result = result = Evaluation(policy, self.values)
        super().__init__(policy, " ".join(filter(None, [policy.view.note, policy.note, note])))
        self.score, self.error = Score(result.value), result.error
        self.is_upper_bound = result.is_upper_bound

    @property
    def forfeits(self) -> float:  # type: ignore[override]
        return self._result.forfeits

    def _likeliest(self) -> Score | None:
        """Of the most probable actions, if it gave probabilities."""
        policy, problem, choices = self.policy, self.policy.view.problem, self.values.choices
        if not isinstance(problem.action_space, DiscreteActions):
            return None
        if problem.finite:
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
        return diagnose(self._result, min(steps, 16_384) if self.policy.view.problem.finite else 0)


def _score(found: Estimate) -> Score:
    return Score(found.value, Interval(found.low, found.high, found.episodes))


class _Estimated(Checkpoint):
    def __init__(self, play: Callable[..., Estimate], view: View, note: str) -> None:
        self._play, self._found, self._problem = play, play(), view.problem
        found = self._found
        super().__init__(found._policy, " ".join(filter(None, [found.note, note])))
        self.score, self.values, self.error = _score(found), found._values, 0.0
        if (action_map := found._tally.problem.action_map) is not None:
            self.values = in_game_actions(self.values, action_map, view)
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

    def _estimated(self, env: Any, played: Played, agent: Any, note: str) -> Checkpoint:
        def play(deterministic: bool = True, likeliest: bool = False) -> Estimate:
            plan = self._plan
            rng = generator_for(2**32 + plan.seed)  # no run is trained with this one
            how = deterministic, plan.agent.output, likeliest
            return estimate_played(env, played, agent, plan.scoring.episodes, rng, True, *how)

        return _Estimated(play, self._view, note)

    def _in_view(self, agent: Any, view: View, note: str = "") -> Checkpoint:
        renames = view.problem.action_map is not None
        try:
            policy = as_policy(agent, view, output=self._plan.agent.output)
            return _Exact(InGameActions(policy, self._view) if renames else policy, note)
        except NotExact:
            if self._plan.agent.code is None:
                raise
        return self._estimated(None, Played(view, [], [], 0), agent, note)

    def _as_trained(self, model: Any, training: "Training") -> Checkpoint:
        if not (training.singles or training.vectors):
            return self._in_view(model, self._view, training.note)
        if not training.remembers and (view := training.view()) is not None:
            return self._in_view(model, view, training.note)
        acting = training.acting
        if acting and replace(training, singles=acting, vectors=[]).view() is None:
            return self._as_trained(model, training.without_actions())
        env, depth = training.played(WIDTH)
        return self._estimated(env, peeled_view(env, depth), model, training.note)

    def __call__(self, agent: Any) -> Checkpoint:
        """A user's SB3 model is scored under the wrappers that it was trained in."""
        if self._plan.agent.code is not None and "stable_baselines3" in sys.modules:
            from ..envs.as_trained import training_of
            from ..policies.sb3 import is_model

            if is_model(agent) and hasattr(agent, "get_env"):
                return self._as_trained(agent, training_of(agent, self._view.problem))
        return self._in_view(agent, self._view)
