"""Small decision trees beside the game's named policies, for `exactgym distill`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...core.checks import several, whole
from ...evaluation.baselines import baseline_name, baselines, gain
from ...evaluation.distill import distill
from ...policies.adapt import as_policy
from ...policies.view import View
from ..task import Task
from .named_policy import find_policy, task_for_policy
from .plain_words import opponent_in_words


@dataclass(frozen=True)
class Scored:
    """A policy's value, and its share of the way from the baseline to the optimum."""

    value: float
    gain: float | None


@dataclass(frozen=True)
class ScoredTree:
    """The best tree that was found of one size, in words."""

    leaves: int  # at most
    score: Scored
    agreement: float
    lines: list[str]
    outline: list[str]


@dataclass(frozen=True)
class Distilled:
    """What `exactgym distill` says about a policy."""

    task: Task
    optimal: float
    baseline: str
    baseline_value: float
    others: dict[str, Scored]  # the other named policies, and the one that was distilled
    trees: list[ScoredTree]
    opponent: str  # in words; empty if there is none
    masked: bool
    is_upper_bound: bool


def distill_policy(
    game: str, policy: str, settings: Mapping[str, Any], leaves: object
) -> Distilled:
    """Return simple rules for the named policy, one for each size of tree in `leaves`."""
    sizes = [whole("leaves", n, 1, 64) for n in several("leaves", leaves, "2,3,5,8")]
    task, problem = task_for_policy(game, settings, policy)
    named, optimal = baselines(problem).named, problem.optimum.value
    baseline = baseline_name(problem, named)
    plain = (*problem.game.actions, "random", baseline)
    others = {name: value for name, value in named.items() if name not in plain}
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
