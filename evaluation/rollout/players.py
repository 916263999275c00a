"""Letting any agent choose the actions of an arena's episodes."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, as_probabilities
from ...exact.actions import DiscreteActions
from ...exact.quadrature import ContinuousPolicy
from ...policies.base import Answer, PolicyAdapter
from ...policies.calling import Question
from ...policies.functions import FunctionAdapter, PredictAdapter
from .costs import Places
from .rollout_envs import RolloutEnv


class Move(NamedTuple):
    """By episode."""

    given: Array  # an action's number, or a `Box` action (n, 1) as the agent gave it
    own: Array  # the same, past any wrappers of a `Box`; a real environment applies its own
    probabilities: Array | None = None


def draw(choices: Answer, count: int, is_discrete: bool, rng: np.random.Generator) -> Array:
    if isinstance(choices, ContinuousPolicy):
        return choices.action(rng.standard_normal((count, 1)))
    if choices.ndim == 1 or not is_discrete:
        return choices
    bounds = choices.cumsum(axis=1)
    return (rng.random((count, 1)) * bounds[:, -1:] >= bounds[:, :-1]).sum(axis=1)


class Player:
    def __init__(self, policy: PolicyAdapter, rng: np.random.Generator) -> None:
        self.policy, self.problem, self.rng = policy, policy.view.problem, rng
        self.is_discrete = isinstance(self.problem.action_space, DiscreteActions)

    def begin(self) -> None:
        """Forget all earlier episodes."""

    def move(self, arena: RolloutEnv, places: Places, live: Array, step: int) -> Move:
        """Only the `live` episodes count."""
        raise NotImplementedError


class ByState(Player):
    """A policy without memory, whose exact choices are drawn from."""

    def __init__(self, policy: PolicyAdapter, rng: np.random.Generator) -> None:
        super().__init__(policy, rng)
        self.values = policy.evaluate()
        is_box = self.problem.box is not None
        self.choices = policy(self.problem.states) if is_box else self.values.choices

    def move(self, arena: RolloutEnv, places: Places, live: Array, step: int) -> Move:
        problem, choices, count = self.problem, self.choices, arena.count
        rows = len(problem.index)
        if problem.grid:
            chosen = self.policy(places.at)
        elif isinstance(choices, ContinuousPolicy):
            every = choices.action(np.tile(self.rng.standard_normal(count), (rows, 1)))
            chosen = every[places.at.clip(max=rows - 1), np.arange(count), None]
        else:
            chosen = choices[
                min(step, problem.objective.stages - 1) * rows + places.at.clip(max=rows - 1)
            ]
        actions = draw(chosen, count, self.is_discrete, self.rng)
        if not isinstance(problem.action_space, DiscreteActions):
            return Move(actions, actions)
        return Move(actions, actions, as_probabilities(np.asarray(chosen), problem.action_space.n))


class ByObservation(Player):
    """A function or an object with `predict`, which is really asked on every step."""

    policy: FunctionAdapter

    def __init__(
        self, policy: FunctionAdapter, deterministic: bool, rng: np.random.Generator
    ) -> None:
        super().__init__(policy, rng)
        self.deterministic, self._memory = deterministic, None
        self.is_told_of_starts = bool(policy.playing_names())
        self._may_remember = self.is_told_of_starts or isinstance(policy, PredictAdapter)

    def begin(self) -> None:
        self._memory = None

    def move(self, arena: RolloutEnv, places: Places, live: Array, step: int) -> Move:
        policy, view = self.policy, self.policy.view
        everyone = self._may_remember or arena.is_real or live.all()
        asked = np.arange(arena.count) if everyone else np.flatnonzero(live)
        masks = arena.masks(places)[asked] if policy.needs_masks else None
        seen, starts = arena.observations(places)[asked], arena.starts[asked]
        question = Question(seen, masks, starts, step, self.deterministic, arena.example)
        answers, self._memory = policy.respond(question, self._memory)
        choices = policy.reader.choices(
            answers,
            masks,
            lambda i: self.problem.game.describe(arena.states(places)[:, asked[i]].tolist()),
        )
        drawn = draw(choices, len(asked), self.is_discrete, self.rng)
        given = np.resize(drawn[:1], (arena.count, *drawn.shape[1:]))
        given[asked] = drawn
        is_plain = arena.is_real or view.action is None
        return Move(given, given if is_plain else view.own_actions(arena.states(places), given))
