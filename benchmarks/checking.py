"""What the check of a user's policy adds to `evaluate`."""

import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from contest import Options

import exactgym
from exactgym.capture.door import view_of
from exactgym.evaluation.result import Evaluation
from exactgym.policies.adapt import as_policy
from exactgym.policies.functions import FunctionAdapter
from exactgym.policies.user_code.calling import Convention
from measure import duration, header, row

TURNS = 25


def _for_a_batch(seen: Any) -> Any:
    return np.where(seen[:, 0] < seen[:, 1] - 0.1, 1, 0)


def _for_one(seen: Any) -> int:
    return 1 if seen[0] < seen[1] - 0.1 else 0


def _unchecked(env: Any, policy: Callable[[Any], Any]) -> float:
    """`evaluate`, with the function taken on trust as a stock network is."""
    adapter = as_policy(policy, view_of(env))
    assert isinstance(adapter, FunctionAdapter)
    is_for_one = policy is _for_one
    adapter.checks, adapter.convention = None, Convention(unbatched=is_for_one, alone=is_for_one)
    return Evaluation(adapter, adapter.evaluate()).value


def _checked(env: Any, policy: Callable[[Any], Any]) -> float:
    return exactgym.evaluate(env, policy).value


def _seconds(work: Callable[..., float], *args: Any) -> float:
    started = time.process_time()
    work(*args)
    return time.process_time() - started


def _row(label: str, target: int, policy: Callable[[Any], Any]) -> None:
    """The sides take turns, and each one's least CPU time counts."""
    env = gym.make("exactgym/DiceRace-v0", target=target, observation="scores")
    assert _checked(env, policy) == _unchecked(env, policy)
    turns = [[_seconds(side, env, policy) for side in (_checked, _unchecked)] for _ in range(TURNS)]
    checked, unchecked = np.min(turns, axis=0).tolist()
    times = map(duration, (checked, unchecked, checked - unchecked))
    row(label, *times, f"{checked / unchecked:.2f}×")


def check(_: Options) -> None:
    header("`evaluate` on the dice race", "Checked", "Taken on trust", "The check", "Ratio")
    _row("A function of a batch, to 100", 100, _for_a_batch)
    _row("A function of one observation, to 100", 100, _for_one)
    _row("A function of a batch, to 316", 316, _for_a_batch)
    _row("A function of a batch, to 1,000", 1000, _for_a_batch)
