"""What each choice is worth in one position, for `exactgym advise`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...core.checks import InputError
from ...envs.registry import find_game
from ...exact.notes import is_upper_bound
from ...exact.problem import Problem
from ..parsing import read_value
from ..task import make_task


@dataclass(frozen=True)
class Choice:
    action: Any
    name: str
    value: float  # with perfect play afterwards
    cost: float  # against the best


@dataclass(frozen=True)
class Advice:
    game: str
    state: str
    choices: list[Choice]  # best first
    payoff: str
    integrated: bool
    is_upper_bound: bool
    other_starts: bool  # whether `state` is only the likeliest of several starts


def _start(problem: Problem) -> tuple[tuple[Any, ...], bool]:
    """Where my first decision is most likely to be, and whether it can be elsewhere."""
    game = problem.game
    if game._start_state is None:
        probs = problem.start_probs[: len(problem.index)]
        return tuple(problem.states[:, probs.argmax()].tolist()), bool(probs.max() <= 1 - 1e-9)
    if game._moves_first is False:
        raise InputError("With first=false it is not my move at the start. Give --state.")
    return game._start_state, False


def advise_at(game: str, settings: Mapping[str, Any], state: str | None) -> Advice:
    """`state` is as a user types it. By default it is the start."""
    task, problem = make_task(find_game(game), settings)
    rules = problem.game
    if state is None:
        position, other_starts = _start(problem)
    else:
        position, other_starts = rules.read_state(read_value(state)), False
    actions, q = problem.action_values_at(position)
    ranked = sorted(zip(actions.tolist(), q.tolist(), strict=True), key=lambda x: -round(x[1], 12))
    best = ranked[0][1]
    choices = [Choice(a, rules.name_action(a), value, best - value) for a, value in ranked]
    return Advice(
        task.name,
        rules.describe(position),
        choices,
        rules.payoff,
        not problem.finite,
        is_upper_bound(problem),
        other_starts,
    )
