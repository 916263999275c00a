"""The scores of policies named on the command line, alone or against each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...core.arrays import Array
from ...envs.registry import find_game
from ...evaluation.api import evaluate, exploitability, tournament
from ...evaluation.diagnosis import Diagnosis, diagnose
from ...evaluation.rollout.estimate import Estimate, estimate
from ...figures.files import save_figure
from ...games.wording import Wording
from ..named_policy import env_for_policy, find_policy, task_for_policy
from ..task import Task, make_task


@dataclass(frozen=True)
class Scorecard:
    task: Task
    payoff: str
    scored: str
    value: float
    optimal: float
    regret: float
    regret_low: float
    exploitability: float | None
    error: float  # the greater of the value's and the optimum's
    is_upper_bound: bool
    note: str
    forfeits: float
    diagnosis: Diagnosis


def score_policy(
    game: str,
    policy: str,
    settings: Mapping[str, Any],
    *,
    sampled: bool = False,
    gradient_steps: int = 0,
    exploit: bool = False,
    heat_map: Path | None = None,
    output: str | None = None,
    statistics: Path | None = None,
) -> Scorecard:
    task, problem = task_for_policy(game, settings, policy)
    player, env = find_policy(policy, problem), env_for_policy(problem, policy, statistics)
    result = evaluate(
        env, player, not sampled, discount=problem.objective.stated_discount, output=output
    )
    if gradient_steps:
        result.policy_gradient()  # says why, if this policy has none
    card = Scorecard(
        task=task,
        payoff=problem.game.payoff,
        scored=result.scored,
        value=result.value,
        optimal=result.optimal,
        regret=result.regret,
        regret_low=result.regret_low,
        exploitability=exploitability(env, player, not sampled, output=output) if exploit else None,
        error=max(result.error, problem.optimum.error),
        is_upper_bound=result.is_upper_bound,
        note=result.note,
        forfeits=result.forfeits,
        diagnosis=diagnose(result, gradient_steps),
    )
    if heat_map is not None:
        save_figure(result.heat_map(), heat_map)
    return card


@dataclass(frozen=True)
class Estimated:
    task: Task
    payoff: str
    result: Estimate


def estimate_policy(
    game: str,
    policy: str,
    settings: Mapping[str, Any],
    *,
    episodes: int,
    seed: int,
    sampled: bool = False,
    output: str | None = None,
    statistics: Path | None = None,
) -> Estimated:
    task, problem = task_for_policy(game, settings, policy)
    player, env = find_policy(policy, problem), env_for_policy(problem, policy, statistics)
    result = estimate(
        env,
        player,
        episodes=episodes,
        seed=seed,
        deterministic=not sampled,
        discount=problem.objective.stated_discount,
        output=output,
    )
    return Estimated(task, problem.game.payoff, result)


@dataclass(frozen=True, eq=False)
class Standings:
    game: str
    payoff: str
    values: Array  # [row, column], with the row's policy in my seat
    both_seats: Array
    moves_first: bool | None  # my seat
    integrated: bool


def play_tournament(
    game: str, policies: Sequence[str], settings: Mapping[str, Any], sampled: bool = False
) -> Standings:
    task, problem = make_task(find_game(game), settings)
    rules = problem.game
    values = tournament(problem, [find_policy(name, problem) for name in policies], not sampled)
    both_seats = (values + rules.total - values.T) / 2
    return Standings(
        task.name,
        rules.payoff,
        values,
        both_seats,
        Wording(rules).moves_first,
        problem.grid is not None,
    )
