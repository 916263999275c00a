"""Asking a user's function, or their object's `predict`, what it does, and checking its answers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from ..core.arrays import Array
from ..core.checks import InputError
from ..core.spaces import action_numbers, unpack
from ..core.user_code import takes
from ..exact.actions import BoxActions, DiscreteActions
from ..exact.box_problem import ContinuousPolicy
from ..exact.notes import counted_steps
from .base import Behaviour, PolicyAdapter
from .view import View, describe_space


def recurrent() -> InputError:
    return InputError(
        "This policy is recurrent: its action depends on the past and not only on the state, so it "
        "has no exact value here. Use a feed-forward policy, or sample episodes."
    )


class FunctionAdapter(PolicyAdapter):
    """A function from a batch of observations to a batch of actions or of probabilities."""

    repeatable = False  # whether it is known to give the same answers twice
    takes_masks = False
    takes_step = False
    batch_size = 10**9

    def __init__(self, source: Any, view: View) -> None:
        super().__init__(source, view)
        for name in ("observation_space", "action_space"):
            trained, given = getattr(source, name, None), getattr(view, name)
            if isinstance(trained, spaces.Space) and not self.fits(trained, given):
                raise InputError(
                    f"This model was trained for the {name.replace('_', ' ')} "
                    f"{describe_space(trained)}, but the environment's is {describe_space(given)}. "
                    "Use the game, settings and wrappers that it was trained with."
                )

    def fits(self, trained: spaces.Space[Any], given: spaces.Space[Any]) -> bool:
        return trained is given or trained == given

    def handed(self, observations: Array) -> Any:
        """A packed batch as users' code takes one, and for it to keep."""
        return unpack(self.view.observation_space, observations)

    def ask(self, observations: Array, **extra: Any) -> Any:
        return self.source(self.handed(observations))

    def batches(
        self, observations: Array, masks: Array | None = None, size: int | None = None
    ) -> Iterator[tuple[slice, Array, dict[str, Any]]]:
        """Each part with its observations, and the keywords that hand over its masks."""
        size = size or self.batch_size
        for first in range(0, len(observations), size):
            part = slice(first, first + size)
            if masks is not None and self.takes_masks:
                yield part, observations[part], {"action_masks": masks[part].copy()}
            else:
                yield part, observations[part], {}

    def _answers(self, states: Array, **extra: Any) -> Array:
        states, inverse = self.view.distinct(states)
        observations = self.view.observe(states)
        masks = self.view.masks(states) if self.takes_masks else None
        return np.concatenate(
            [
                self._shaped(self.ask(seen, **masked, **extra), len(seen))
                for _, seen, masked in self.batches(observations, masks)
            ]
        )[inverse]

    def __call__(self, states: Array) -> Array | ContinuousPolicy:
        horizon = self.view.problem.horizon
        if horizon is not None and self.takes_step:
            by_step = (self._answers(states, step=step) for step in range(horizon))
            return np.concatenate([self._checked(answers, states) for answers in by_step])
        if self.takes_step and (counted := counted_steps(self.view.problem)) is not None:
            steps = counted[states[0]]
            by_step = (
                self._answers(states[:, steps == t], step=t) for t in np.unique(steps).tolist()
            )
            answers = np.concatenate(list(by_step))[np.argsort(np.argsort(steps, kind="stable"))]
            return self._checked(answers, states)
        answers = self._answers(states)
        choices = self._checked(answers, states)
        if not self.repeatable and not np.array_equal(answers, self._answers(states)):
            raise InputError(
                "The policy gave different answers to the same observations, so one sample of it "
                "would not be exact. Return its probabilities, shape (n, actions), instead."
            )
        return choices

    def _shaped(self, given: Any, n: int) -> Array:
        try:
            answer = np.asarray(given.detach().cpu() if hasattr(given, "detach") else given)
        except ValueError:
            answer = np.array(None)
        space, kind, shape = self.view.problem.action_space, answer.dtype.kind, answer.shape
        if isinstance(space, DiscreteActions):
            each = (n, *(self.view.action_space.shape or ()))
            if kind in "iub" and shape == each:
                return answer.astype(np.int64, copy=False)
            fits = kind == "f" and shape == (n, space.n)
            need = f"actions (integers, shape {each}) or probabilities (floats, shape {n, space.n})"
        else:
            fits, need = kind in "iuf" and shape == (n, 1), f"actions of shape ({n}, 1)"
        if not fits:
            raise InputError(
                f"For {n} observations the policy returned {answer.dtype} of shape {shape}. It "
                f"must return {need}."
            )
        return answer.astype(np.float64)

    def _checked(self, answers: Array, states: Array) -> Array:
        """The answers as the game's own choices."""
        space, view = self.view.problem.action_space, self.view
        if isinstance(space, BoxActions):
            assert isinstance(view.action_space, spaces.Box)
            low, high = view.action_space.low[0], view.action_space.high[0]
            sound = ((answers >= low) & (answers <= high))[:, 0]
            self._require(sound, f"a number from {low:g} to {high:g}", answers, states)
            return view.own_actions(states, answers)
        if answers.dtype.kind == "i":
            given = view.action_space
            if isinstance(given, spaces.Discrete):
                numbers = answers - given.start
                need = f"an action from {given.start} to {given.start + given.n - 1}"
            else:
                numbers, need = action_numbers(given, answers), f"an action in {given}"
            self._require((numbers >= 0) & (numbers < space.n), need, answers, states)
            return numbers
        totals = answers.sum(axis=1, keepdims=True)
        sound = (answers >= 0).all(axis=1) & (np.abs(totals[:, 0] - 1) <= 1e-5)
        self._require(sound, "probabilities from 0 to 1 that sum to 1", answers, states)
        return answers / totals

    def _require(self, sound: Array, need: str, answers: Array, states: Array) -> None:
        if not sound.all():
            i = int(sound.argmin())
            where = self.view.problem.game.describe(states[:, i].tolist())
            answer = str(answers[i].tolist()).replace("nan", "NaN")
            raise InputError(f"At {where} the policy returned {answer}. It must return {need}.")


class PredictAdapter(FunctionAdapter):
    """An object with SB3's `predict`, as it acts with `deterministic=True`."""

    scored: Behaviour = "greedy"

    def __init__(self, source: Any, view: View) -> None:
        super().__init__(source, view)
        self.takes_masks = takes(source.predict, "action_masks")
        self.takes_step = takes(source.predict, "step")

    def ask(self, observations: Array, **extra: Any) -> Any:
        answer = self.source.predict(self.handed(observations), deterministic=True, **extra)
        if not (isinstance(answer, tuple) and len(answer) == 2):
            raise InputError("The policy's predict() must return (actions, state), as SB3's does.")
        if answer[1] is not None:
            raise recurrent()
        return answer[0]
