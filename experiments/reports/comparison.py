"""A study's runs in groups, one for each agent on each game, and what a group's seeds add up to.

A group holds rows of the tidy tables, so it can be made from what `load_results` gives as well.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..statistics import Estimate, interquartile_mean, middle_mean, pooled_mean
from ..store.run import Run
from .export import Row, Rows

OLD = " (old defaults)"


def constant_remark(value: float, run: Run) -> str:
    """Says so if `value` is no better than the best constant action of `run`'s game."""
    constant, slack = run.constant, 1e-9 + 2 * run.error
    if value > constant.value + slack:
        return ""
    if constant.value >= run.optimal - slack:
        return f"no better than a constant action, as the optimum here is one ({constant.action})"
    return f"no better than a constant action ({constant.action})"


class Score(NamedTuple):
    value: float
    low: float | None = None
    high: float | None = None
    is_estimated: bool = False  # by playing


def ends(row: Row, column: str) -> tuple[float, float]:
    """Of one run's interval. An exact score is both of its own ends."""
    if f"{column}_low" in row:
        return row[f"{column}_low"], row[f"{column}_high"]
    return row[column], row[column]


def summarise(groups: Sequence["Group"], column: str, over_seeds: bool = True) -> Score | None:
    """The interquartile mean of a column, with the bootstrap's interval if `over_seeds`.

    Estimates always have an interval. It runs from the lower end for the runs' own lower ends to
    the upper end for their upper ends, and so covers the noise of playing, and with enough seeds
    theirs too.
    """
    cells = [[row for row in group.rows if row.get(column) is not None] for group in groups]
    if not (cells := [cell for cell in cells if cell]):
        return None
    scores = [[row[column] for row in cell] for cell in cells]
    if not any(f"{column}_low" in row for cell in cells for row in cell):
        if over_seeds:
            return Score(*interquartile_mean(scores))
        return Score(float(middle_mean(*scores)))
    below, above = (
        interquartile_mean([[ends(row, column)[end] for row in cell] for cell in cells])
        for end in (0, 1)
    )
    return _estimate(float(middle_mean(*scores)), below, above)


def _estimate(value: float, below: Estimate, above: Estimate) -> Score:
    low = below.value if below.low is None else below.low
    return Score(value, low, above.value if above.high is None else above.high, True)


def pooled_regret(groups: Sequence["Group"]) -> Score:
    """Over the runs of several groups of one sweep, which share their seeds."""
    if len(groups) == 1:
        return groups[0].regret
    seeds = {seed: i for i, seed in enumerate(sorted({s for g in groups for s in g.each("seed")}))}
    regrets = np.full((3, len(seeds), len(groups)), np.nan)
    for i, group in enumerate(groups):
        for row in group.rows:
            regrets[:, seeds[row["seed"]], i] = row["regret"], *ends(row, "regret")
    middle = pooled_mean(regrets[0])
    if not any(group.is_estimated for group in groups):
        return Score(*middle)
    return _estimate(middle.value, pooled_mean(regrets[1]), pooled_mean(regrets[2]))


def _behaviour(row: Row) -> str:
    if row["scored"] == "as given" and row.get("sampled_value") == row["value"]:
        return "sampled"  # it gave probabilities
    return str(row["scored"])


@dataclass(frozen=True, eq=False)
class Group:
    """One agent's seeds on one game.

    Runs under old defaults count as runs of another game, whose name ends in `OLD`. So they are
    never ranked or pooled with the rest.
    """

    game: str
    agent: str
    rows: list[Row] = field(default_factory=list)
    curves: list[list[Row]] = field(default_factory=list)

    def each(self, column: str) -> list[float]:
        return [row[column] for row in self.rows if row.get(column) is not None]

    @cached_property
    def points(self) -> list[Row]:
        return [point for curve in self.curves for point in curve]

    def score(self, column: str) -> Score | None:
        return summarise([self], column, over_seeds=False)

    @cached_property
    def value(self) -> Score:
        return self.score("value") or Score(float("nan"))

    @cached_property
    def regret(self) -> Score:
        return summarise([self], "regret") or Score(float("nan"))

    @cached_property
    def typical(self) -> Row:
        """The median run; of two, the worse."""
        return sorted(self.rows, key=lambda row: row["value"])[(len(self.rows) - 1) // 2]

    @cached_property
    def behaviour(self) -> str:
        """How the policy acts for `value` and `regret`: "greedy", "sampled" or "as given"."""
        found = set(map(_behaviour, self.rows))
        return found.pop() if len(found) == 1 else "as given"

    @property
    def old_defaults(self) -> list[str]:
        named = (name for row in self.rows for name in row.get("old_defaults", "").split(","))
        return list(dict.fromkeys(filter(None, named)))

    @property
    def random_starts(self) -> float | None:
        """The share of its training episodes that started at a random state, if it is a setting."""
        share = self.rows[0].get("agent.random_starts")
        return float(share) if isinstance(share, int | float) else None

    @property
    def is_estimated(self) -> bool:
        return self.value.is_estimated

    @property
    def is_upper_bound(self) -> bool:
        return any(row["is_upper_bound"] for row in self.rows)


def grouped(rows: Rows) -> list[Group]:
    """In the study's order."""
    curves: dict[str, list[Row]] = defaultdict(list)
    for point in rows.curves:
        curves[point["id"]].append(point)
    groups: dict[tuple[str, str], Group] = {}
    for row in rows.runs:
        labels = row["game_label"] + OLD * bool(row.get("old_defaults")), row["agent_label"]
        group = groups.setdefault(labels, Group(*labels))
        group.rows.append(row)
        group.curves.append(curves[row["id"]])
    return list(groups.values())


def by_game(groups: Sequence[Group]) -> dict[str, list[Group]]:
    games: dict[str, list[Group]] = defaultdict(list)
    for group in groups:
        games[group.game].append(group)
    return dict(games)


def best_first(groups: Sequence[Group]) -> list[Group]:
    return sorted(groups, key=lambda group: -round(group.value.value, 12))
