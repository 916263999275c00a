"""Following someone's environment through its table, by the Bayes filter of `tables.beliefs`."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np

from ...capture.wrappers.masks import masks_given
from ...core.actions import numbers_taken
from ...core.arrays import Bools, Lookup
from ...core.checks import InputError
from ...core.spaces import read_batch
from ...exact.tables.beliefs import Belief, Outcomes, joint_outcomes, posterior
from ...exact.tables.likelihood import likelihoods
from ...games.noise import NoisyReward
from ...policies.view import View
from .positions import Positions

ROUNDING = 1e-6  # vector environments give rewards in float32

Signal = tuple[int | None, bytes | None]  # an observation's number, or None at an ending; masks
Joint = dict[tuple[Signal, float], Belief]


def _lost(what: str) -> InputError:
    return InputError(
        f"The environment {what}, which its table does not allow there, so its state is lost. "
        "Change its settings only just before a reset, reset it without options, and put "
        "RecordRegret inside any wrapper with running statistics."
    )


class SignalModel:
    """What a view's table, which has no chance nodes, says that an environment can show."""

    def __init__(self, view: View) -> None:
        problem = view.problem.tabular
        assert problem
        self._view, self._table, self.action_space = (
            view,
            (table := problem.table),
            view.action_space,
        )
        observations = view.observe(problem.states)
        self._lookup = Lookup(observations)
        numbers = self._lookup.find(observations).tolist()
        masks: list[bytes | None] = [None] * len(numbers)
        if view.has_masks:
            masks = [row.tobytes() for row in view.masks(problem.states).astype(bool)]
        self._signals: list[Signal] = list(zip(numbers, masks, strict=True))
        self._signals += [(None, None)] * len(table.finals)
        edges = table.graph.first_edge, table.prob, table.row[table.graph.successor], table.reward
        outcomes = Outcomes(len(numbers), table.legal.shape[1], *edges)
        self._edges = cache(partial(outcomes.edges, noise=table.noise))
        self._number_of_integer = cache(self._number)
        self._integer_action_number = cache(self._action_number)

    def __reduce__(self) -> tuple[type, tuple[View]]:
        return SignalModel, (self._view,)

    def _number(self, observation: object) -> int:
        """Return the first row that gives this observation, or -1."""
        with suppress(InputError):
            batch, _ = read_batch(self._view.observation_space, observation)
            return int(self._lookup.find(batch)[0])
        return -1

    def _action_number(self, action: object) -> int:
        return int(numbers_taken(self.action_space, [action])[0])

    def at_reset(self) -> Joint:
        """Return all that a reset can lead to."""
        opening = int(self._table.graph.first_choice[self._table.opening])
        return joint_outcomes(self._edges, self._signals, [(opening, 1.0)])

    def after(self, belief: Belief, action: object) -> Joint:
        """Return all that an action, as `step` takes it, can lead to."""
        is_integer = isinstance(action, int | np.integer)
        number = (self._integer_action_number if is_integer else self._action_number)(action)
        choices = [(int(self._table.first_action[row]) + number, p) for row, p in belief.items()]
        return joint_outcomes(self._edges, self._signals, choices)

    def showing(self, joint: Joint, observation: object, ask: Callable[[], Bools | None]) -> Joint:
        """Return the outcomes that go on with this observation, and the masks that `ask` gives."""
        is_integer = isinstance(observation, int | np.integer)
        number = (self._number_of_integer if is_integer else self._number)(observation)
        kept = [(signal, reward) for signal, reward in joint if signal[0] == number]
        is_unsure = sum(len(joint[key]) for key in kept) > 1
        if is_unsure and self._view.has_masks and (masks := ask()) is not None:
            kept = [(signal, reward) for signal, reward in kept if signal[1] == masks.tobytes()]
        if not kept:
            raise _lost(f"showed {observation!r:.120}")
        return {key: joint[key] for key in kept}


def _likelihoods(rewards: list[float], paid: float | None) -> list[float]:
    """Return numbers in proportion to the chance that each of these rewards comes as `paid`."""
    if paid is None:
        return [1.0] * len(rewards)
    if any(isinstance(each, NoisyReward) for each in rewards):
        return likelihoods(rewards, paid)
    nearest = min(rewards, key=lambda each: abs(each - paid))
    fits = math.isclose(nearest, paid, rel_tol=ROUNDING, abs_tol=ROUNDING**2)
    return [1.0 * (fits and each == nearest) for each in rewards]


def _conditioned(joint: Joint, reward: float | None) -> Belief:
    """Return the belief, given that one of these outcomes came about, with `reward` if known."""
    merged: Belief = {}
    chances = _likelihoods([each for _, each in joint], reward)
    for chance, weights in zip(chances, joint.values(), strict=True):
        for row, weight in weights.items() if chance else ():
            merged[row] = merged.get(row, 0.0) + chance * weight
    if not sum(merged.values()):
        raise _lost(f"paid {reward:g}")
    return posterior(merged)


class BeliefTracker:
    """The belief about one environment's row; None between episodes.

    One step passes through several wrappers. The `after_` methods are hooks for the layers whose
    observations and rewards the table has, and for the outermost, which returns last.
    """

    def __init__(self, model: SignalModel, action_masks: Callable[[], object] | None) -> None:
        self._model, self._action_masks = model, action_masks
        self.belief: Belief | None = None
        self._step: tuple[tuple[Any, ...], object] | None = None  # its result, and the action
        self._reward: float | None = None

    def _showing(self, joint: Joint, observation: object, info: object) -> Joint:
        ask = partial(masks_given, self._action_masks, observation, info, self._model.action_space)
        return self._model.showing(joint, observation, ask)

    def begin(self, observation: object, info: object = None) -> None:
        """Take in what a reset gave."""
        self.belief = None
        self.belief = _conditioned(self._showing(self._model.at_reset(), observation, info), None)

    def advance(
        self, action: object, observation: object, reward: float | None, done: bool, info: object
    ) -> None:
        """Take in what a step gave. `reward` is None where a normaliser hides it."""
        if self.belief is None:  # this step only began the next episode
            self.begin(observation, info)
            return
        joint = self._model.after(self.belief, action)
        belief = _conditioned(joint if done else self._showing(joint, observation, info), reward)
        self.belief = None if done else belief

    def after_reset(self, result: tuple[object, object], *_: object) -> None:
        self.begin(*result)

    def after_observation(self, result: tuple[Any, ...], action: object) -> None:
        self._step = result, action

    def after_reward(self, result: tuple[Any, ...], *_: object) -> None:
        self._reward = float(np.asarray(result[1]).item())

    def after_step(self, *_: object) -> None:
        step, reward = self._step, self._reward
        self._step = self._reward = None
        if step is not None:
            (observation, _, terminated, truncated, info), action = step
            self.advance(action, observation, reward, terminated or truncated, info)


def positions_of(trackers: Sequence[BeliefTracker], rows: int) -> Positions:
    """Return where these environments are, in a problem with so many rows."""
    beliefs = [each.belief or {rows: 1.0} for each in trackers]
    possible = np.array([row for belief in beliefs for row in belief])
    if len(possible) == len(beliefs):
        return Positions(possible)
    likeliest = np.array([max(reversed(belief), key=belief.__getitem__) for belief in beliefs])
    episodes = np.arange(len(beliefs)).repeat(list(map(len, beliefs)))
    probs = np.array([p for belief in beliefs for p in belief.values()])
    return Positions(likeliest, (episodes, possible, probs))
