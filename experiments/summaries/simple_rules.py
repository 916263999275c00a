"""Small decision trees beside the game's named policies, for `exactgym distill`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...core.checks import several, whole
from ...evaluation.baselines import baseline_name, baselines, gain
from ...evaluation.distill import distill
from ...policies.adapt import as_policy
from ...policies.view import View
from ..named_policy import find_policy, task_for_policy
from ..task import Task
from .plain_words import opponent_in_words


@dataclass(frozen=True)
class Scored:
    value: float
    gain: float | None


@dataclass(frozen=True)
class ScoredTree:
    leaves: int  # at most
    score: Scored
    agreement: float
    lines: list[str]
    outline: list[str]


@dataclass(frozen=True)
class Distilled:
    task: Task
    optimal: float
    baseline: str
    baseline_value: float
    others: dict[str, Scored]  # the other named policies, and the one that was distilled
    trees: list[ScoredTree]
    opponent: str  # in words; empty if there is none
    masked: bool
    is_upper_bound: bool


def distill_policy(game: str, policy: str, settings: Mapping[str, Any], leaves: Any) -> Distilled:
    """`leaves` lists the sizes of tree to find."""
    sizes = [whole("leaves", n, 1, 64) for n in several("leaves", leaves, "2,3,5,8")]
    task, problem = task_for_policy(game, settings, policy)
    named, optimal = baselines(problem).named, problem.optimum.value
    baseline = baseline_name(problem, named)
    others = {
        k: v for k, v in named.items() if k not in (*problem.game.actions, "random", baseline)
    }
    target = None
    if policy != "optimal":
        target = as_policy(find_policy(policy, problem), View.of(problem))
        others[policy] = target.evaluate().value

    def scored(value: float) -> Scored:
        return Scored(value, gain(value, named[baseline], optimal))

    trees = [
        ScoredTree(size, scored(found.value), found.agreement, found.lines, found.outline)
        for size, found in zip(sizes, distill(problem, target, sizes), strict=True)
    ]
    scores = {name: scored(value) for name, value in others.items()}
    return Distilled(
        task,
        optimal,
        baseline,
        named[baseline],
        scores,
        trees,
        opponent_in_words(task, problem),
        not problem.index.legal.all(),
        problem.is_upper_bound,
    )
