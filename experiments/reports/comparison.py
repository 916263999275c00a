"""A study's runs in groups, one for each agent on each game, and what a group's seeds add up to.

A group holds rows of the tidy tables, so it can be made from what `load_results` gives as well.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from ..parsing import write_value
from ..statistics import Estimate, iqm_of_present, pooled_iqm, stratified_iqm
from ..store.run import Run
from .export import Row, Rows

Item = TypeVar("Item")
Key = TypeVar("Key")

OLD = " (old defaults)"
MIDDLE, LOW, HIGH = ENDS = range(3)  # the places in what `with_ends` returns


def group_by(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """Return the items by their keys, both in the order in which they come."""
    found: dict[Key, list[Item]] = {}
    for item in items:
        found.setdefault(key(item), []).append(item)
    return found


def constant_remark(value: float, run: Run) -> str:
    """Return a remark if `value` is no better than the best constant action of `run`'s game."""
    constant, slack = run.constant, 1e-9 + 2 * run.error
    if value > constant.value + slack:
        return ""
    if constant.value >= run.optimal - slack:
        return f"no better than a constant action, as the optimum here is one ({constant.action})"
    return f"no better than a constant action ({constant.action})"


class Score(NamedTuple):
    """A statistic of runs, with its 95% interval if it has one."""

    value: float
    low: float | None = None
    high: float | None = None
    is_estimated: bool = False  # by playing

    @property
    def top(self) -> float:
        """The most that it may be."""
        return self.value if self.high is None else self.high


def with_ends(row: Row, column: str) -> tuple[float, float, float]:
    """Return one run's score and the two ends of its interval. An exact score is its own ends."""
    score: float = row[column]
    return score, row.get(f"{column}_low", score), row.get(f"{column}_high", score)


def has_ends(rows: Iterable[Row], column: str) -> bool:
    """Return whether any of these scores was estimated by playing, or follows from one that was."""
    return any(f"{column}_low" in row for row in rows)


def score_of(statistic: Callable[[int], Estimate], is_estimated: bool) -> Score:
    """Return the score that a statistic gives, which can be taken of each of `ENDS`.

    That of estimates always has an interval. It runs from the lower end for the runs' own lower
    ends to the upper end for their upper ends, and so covers the noise of playing, and with enough
    seeds theirs too.
    """
    if not is_estimated:
        return Score(*statistic(MIDDLE))
    middle, below, above = map(statistic, ENDS)
    low = below.value if below.low is None else below.low
    return Score(middle.value, low, Score(*above).top, True)


@dataclass(frozen=True, eq=False)
class Group:
    """One agent's seeds on one game.

    Runs under old defaults count as runs of another game, whose name ends in `OLD`. So they are
    never ranked or pooled with the rest.
    """

    game: str
    agent: str
    rows: list[Row]
    curves: list[list[Row]] = field(default_factory=list)

    def each(self, column: str, end: int = MIDDLE) -> list[float]:
        """Return a score of each run that has it, or one end of that score's interval."""
        return [with_ends(row, column)[end] for row in self.rows if row.get(column) is not None]

    def score(self, column: str) -> Score | None:
        """Return the interquartile mean of a column, with an interval only if it was estimated."""
        if has_ends(self.rows, column):
            return summarise([self], column)
        return Score(float(iqm_of_present(scores))) if (scores := self.each(column)) else None

    def level(self, setting: str) -> str:
        """Return the value that it gives a setting, as text."""
        return write_value(self.rows[0].get(setting))

    @cached_property
    def points(self) -> list[Row]:
        """The points of all of its learning curves."""
        return [point for curve in self.curves for point in curve]

    @cached_property
    def value(self) -> Score:
        return self.score("value") or Score(np.nan)

    @cached_property
    def regret(self) -> Score:
        return summarise([self], "regret") or Score(np.nan)

    @cached_property
    def median_run(self) -> Row:
        """The median run by value; of two, the worse."""
        return sorted(self.rows, key=lambda row: row["value"])[(len(self.rows) - 1) // 2]

    @cached_property
    def behaviour(self) -> str:
        """How the policy acts for `value` and `regret`: "greedy", "sampled" or "as given"."""
        found = set(map(_behaviour, self.rows))
        return found.pop() if len(found) == 1 else "as given"

    @property
    def old_defaults(self) -> list[str]:
        """The defaults, since changed, that may have shaped its scores."""
        named = (name for row in self.rows for name in row.get("old_defaults", "").split(","))
        return list(dict.fromkeys(filter(None, named)))

    @property
    def random_starts(self) -> float | None:
        """The share of its training episodes that started at a random state, if it is a setting."""
        share = self.rows[0].get("agent.random_starts")
        return float(share) if isinstance(share, int | float) else None

    @cached_property
    def is_estimated(self) -> bool:
        return has_ends(self.rows, "value")

    @property
    def is_upper_bound(self) -> bool:
        return any(row["is_upper_bound"] for row in self.rows)


def _behaviour(row: Row) -> str:
    if row["scored"] == "as given" and row.get("sampled_value") == row["value"]:
        return "sampled"  # it gave probabilities
    return str(row["scored"])


def summarise(groups: Sequence[Group], column: str) -> Score | None:
    """Return the interquartile mean of a column over groups, each resampled by itself."""
    if not (groups := [group for group in groups if group.each(column)]):
        return None
    is_estimated = any(has_ends(group.rows, column) for group in groups)
    return score_of(lambda end: stratified_iqm([g.each(column, end) for g in groups]), is_estimated)


def pooled_regret(groups: Sequence[Group]) -> Score:
    """Return the regret over several groups of one sweep, which share their seeds."""
    if len(groups) == 1:
        return groups[0].regret
    seeds = sorted({seed for group in groups for seed in group.each("seed")})
    places = {seed: place for place, seed in enumerate(seeds)}
    regrets = np.full((len(ENDS), len(seeds), len(groups)), np.nan)
    for i, group in enumerate(groups):
        for row in group.rows:
            regrets[:, places[row["seed"]], i] = with_ends(row, "regret")
    return score_of(lambda end: pooled_iqm(regrets[end]), any(g.is_estimated for g in groups))


def grouped(rows: Rows) -> list[Group]:
    """Return the groups of these runs, in the study's order."""

    def labels(row: Row) -> tuple[str, str]:
        return row["game_label"] + OLD * bool(row.get("old_defaults")), row["agent_label"]

    curves = group_by(rows.curves, lambda point: point["id"])
    return [
        Group(game, agent, runs, [curves.get(run["id"], []) for run in runs])
        for (game, agent), runs in group_by(rows.runs, labels).items()
    ]


def by_game(groups: Iterable[Group]) -> dict[str, list[Group]]:
    return group_by(groups, lambda group: group.game)


def best_first(groups: Iterable[Group]) -> list[Group]:
    return sorted(groups, key=lambda group: -round(group.value.value, 12))
