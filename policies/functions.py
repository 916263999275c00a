"""Asking a user's policy what it does in every state, and checking its answers."""

import inspect
from typing import Any

import numpy as np
from gymnasium import spaces

from ..core.checks import InputError
from ..exact.problem import Noisy
from ..games.base import Array, Rule
from .view import View


def is_network(policy: Any) -> bool:
    """Whether this is an SB3 model or policy. It does not import torch to find out."""
    return any(
        kind.__module__.startswith("stable_baselines3.")
        and kind.__name__ in ("BaseAlgorithm", "BasePolicy")
        for kind in type(policy).__mro__
    )


def takes(function: Any, name: str) -> bool:
    code = getattr(function, "__code__", None)
    if code is not None and not hasattr(function, "__wrapped__"):  # far quicker than a signature
        return name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    try:
        return name in inspect.signature(function).parameters
    except (TypeError, ValueError):
        return False


def _last_seen_was_scaled(model: Any) -> bool:
    """A saved model lacks VecNormalize's statistics, but its last observations give them away."""
    last, space = getattr(model, "_last_obs", None), getattr(model, "observation_space", None)
    if getattr(model, "_last_original_obs", None) is None or not isinstance(space, spaces.Box):
        return False
    return bool(((last < space.low) | (last > space.high)).any())


def _check_spaces(policy: Any, view: View) -> None:
    for name in ("observation_space", "action_space"):
        trained, given = getattr(policy, name, None), getattr(view, name)
        if isinstance(trained, spaces.Space) and trained is not given and trained != given:
            raise InputError(
                f"This model was trained for the {name.replace('_', ' ')}"
                f" {describe_space(trained)}, but the environment's is {describe_space(given)}. Use"
                " the game, settings and wrappers that it was trained with."
            )
    scaling = policy.get_vec_normalize_env() if hasattr(policy, "get_vec_normalize_env") else None
    scaled = scaling.norm_obs if scaling is not None else _last_seen_was_scaled(policy)
    if scaled and not view.normalized:
        raise InputError(
            "This model was trained under VecNormalize, but here its observations would not be "
            "scaled. Evaluate it on that VecNormalize environment; as an opponent, wrap it in "
            "a function that calls normalize_obs first."
        )


def describe_space(space: spaces.Space[Any]) -> str:
    if isinstance(space, spaces.Box):
        return (
            f"Box({space.low.min():g} to {space.high.max():g}, shape {space.shape}, {space.dtype})"
        )
    return str(space)


class Reader:
    """A function or an object with `predict`, as a rule over states."""

    def __init__(self, policy: Any, view: View) -> None:
        self.policy, self.view = policy, view
        self.predict = getattr(policy, "predict", None)
        if self.predict is None and not callable(policy):
            raise InputError(
                f"The policy is {policy!r}. Give a policy's name, a model with predict(), or a "
                "function from a batch of observations to a batch of actions."
            )
        if hasattr(getattr(policy, "policy", policy), "lstm_actor"):
            raise _recurrent()
        _check_spaces(policy, view)
        self.masked = takes(self.predict, "action_masks")
        self.trusted = is_network(policy)
        self.batch = 10**9
        if self.trusted:  # small enough to stay in cache, one-hot observations included
            self.batch = max(16, min(2048, 2**22 // spaces.flatdim(view.observation_space)))

    def ask(self, observations: Array, **extra: Any) -> Any:
        if self.predict is None:
            return self.policy(observations.copy())
        answer = self.predict(observations.copy(), deterministic=True, **extra)
        if not (isinstance(answer, tuple) and len(answer) == 2):
            raise InputError("The policy's predict() must return (actions, state), as SB3's does.")
        if answer[1] is not None:
            raise _recurrent()
        return answer[0]

    def batches(self, state: Array) -> list[tuple[Array, dict[str, Any]]]:
        seen = self.view.observe(state)
        masks = self.view.masks(state) if self.masked else None
        parts = [slice(first, first + self.batch) for first in range(0, len(seen), self.batch)]
        return [
            (seen[at], {} if masks is None else {"action_masks": masks[at].copy()}) for at in parts
        ]

    def _answers(self, state: Array, **extra: Any) -> Array:
        return np.concatenate(
            [
                self._shaped(self.ask(seen, **masks, **extra), len(seen))
                for seen, masks in self.batches(state)
            ]
        )

    def __call__(self, state: Array) -> Array | Noisy:
        problem = self.view.problem
        if problem.layers > 1 and takes(self.predict, "step"):
            steps = range(problem.layers)
            return np.concatenate([self._sound(self._answers(state, step=t), state) for t in steps])
        answers = self._answers(state)
        choices = self._sound(answers, state)
        if not self.trusted and not np.array_equal(answers, self._answers(state)):
            raise InputError(
                "The policy gave different answers to the same observations, so one sample of it "
                "would not be exact. Return its probabilities, shape (n, actions), instead."
            )
        return choices

    def _shaped(self, given: Any, n: int) -> Array:
        count = len(self.view.problem.actions)
        try:
            answer = np.asarray(given.detach().cpu() if hasattr(given, "detach") else given)
        except ValueError:
            answer = np.array(None)
        kind, shape = answer.dtype.kind, answer.shape
        if count and kind in "iub" and shape == (n,):
            return answer.astype(np.int64, copy=False)
        if kind in ("f" if count else "iuf") and shape == (n, count or 1):
            return answer.astype(np.float64)
        wanted = f"actions (integers, shape ({n},)) or probabilities (floats, shape ({n}, {count}))"
        raise InputError(
            f"For {n} observations the policy returned {answer.dtype} of shape {shape}. It must "
            f"return {wanted if count else f'actions of shape ({n}, 1)'}."
        )

    def _sound(self, answers: Array, state: Array) -> Array:
        space, count = self.view.action_space, len(self.view.problem.actions)
        if answers.ndim == 1:
            sound, need = (answers >= 0) & (answers < count), f"an action from 0 to {count - 1}"
        elif isinstance(space, spaces.Box):
            sound = ((answers >= space.low) & (answers <= space.high))[:, 0]
            need = f"a number from {space.low[0]:g} to {space.high[0]:g}"
        else:
            sound = (answers >= 0).all(axis=1) & (np.abs(answers.sum(axis=1) - 1) <= 1e-5)
            need = "probabilities from 0 to 1 that sum to 1"
        if not sound.all():
            row = int(sound.argmin())
            where = self.view.problem.game.describe(state[:, row].tolist())
            answer = str(answers[row].tolist()).replace("nan", "NaN")
            raise InputError(f"At {where} the policy returned {answer}. It must return {need}.")
        if self.view.act is not None:
            return self.view.act(np.arange(len(answers))[:, None], answers)
        return (
            answers / answers.sum(axis=1, keepdims=True) if count and answers.ndim == 2 else answers
        )


def _recurrent() -> InputError:
    return InputError(
        "This policy is recurrent: its action depends on the past and not only on the state, so it "
        "has no exact value here. Use a feed-forward policy, or sample episodes."
    )


def _check_weights(policy: Any) -> None:
    for weights in getattr(policy, "policy", policy).parameters() if is_network(policy) else ():
        if not np.isfinite(weights.detach().cpu().numpy()).all():
            raise InputError("This model's weights hold NaN or infinity: its training diverged.")


def greedy_rule(policy: Any, view: View) -> Rule:
    """Any policy that `evaluate` accepts; a model plays greedily."""
    if isinstance(policy, str):
        return view.problem.policy(policy)
    _check_weights(policy)
    return Reader(policy, view)
