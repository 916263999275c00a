"""What a study's runs add up to: verdicts and tables, for the terminal and the report alike."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Literal, TypeAlias

import numpy as np

from ...envs.registry import BUILT_IN, GAMES
from .. import statistics
from ..statistics import FEWEST_SEEDS, Estimate
from ..store.results import StoredRun
from ..store.run import Run
from .text_table import TextTable, at_most, percent

MOST_COMPARED = 8
EPISODES = (100, 1000)


Score: TypeAlias = Literal[
    "value", "sampled_value", "untrained", "gain", "exploitability", "seconds"
]
CurveScore: TypeAlias = Literal["value", "regret", "exploitability"]


def constant_remark(value: float, run: Run) -> str:
    """Says so if `value` is no better than the best constant action of `run`'s game."""
    constant, slack = run.constant, 1e-9 + 2 * run.error
    if value > constant.value + slack:
        return ""
    if constant.value >= run.optimal - slack:
        return f"no better than a constant action, as the optimum here is one ({constant.action})"
    return f"no better than a constant action ({constant.action})"


@dataclass(frozen=True)
class Group:
    """One agent's seeds on one game."""

    game: str
    agent: str
    runs: list[StoredRun]

    def each(self, score: Score) -> list[float]:
        values = (getattr(stored.run, score) for stored in self.runs)
        return [value for value in values if value is not None]

    def median(self, score: Score) -> float | None:
        values = self.each(score)
        return float(np.median(values)) if values else None

    @cached_property
    def value(self) -> float:
        return float(np.median(self.each("value")))

    @cached_property
    def middle(self) -> StoredRun:
        """The median run; of two, the worse."""
        return sorted(self.runs, key=lambda stored: stored.run.value)[(len(self.runs) - 1) // 2]

    @property
    def typical(self) -> Run:
        return self.middle.run

    def curves(self, score: CurveScore = "regret") -> list[tuple[list[int], list[float]]]:
        curves = [stored.run.curve for stored in self.runs]
        return [([p.steps for p in curve], [getattr(p, score) for p in curve]) for curve in curves]

    @property
    def remark(self) -> str:
        return constant_remark(self.value, self.typical)


def by_game(runs: Iterable[StoredRun]) -> dict[str, list[Group]]:
    """Each game's groups, best first."""
    found: dict[str, dict[str, list[StoredRun]]] = defaultdict(lambda: defaultdict(list))
    for stored in runs:
        found[stored.entry.game_label][stored.entry.agent_label].append(stored)
    return {
        game: sorted(
            (Group(game, *pair) for pair in agents.items()), key=lambda group: -group.value
        )
        for game, agents in found.items()
    }


def verdict(groups: list[Group]) -> str:
    best, run = groups[0], groups[0].typical
    seeds = f"the median of {len(best.runs)} seeds" if len(best.runs) > 1 else "one seed"
    text = (
        f"The optimal {run.payoff} is {at_most(run.is_upper_bound)}{run.optimal:.4f}. {best.agent} "
    )
    text += f"{'does best with' if len(groups) > 1 else 'reaches'} {best.value:.4f} ({seeds})"
    if (gain := best.median("gain")) is not None:
        text += f", {percent(gain)} of the way there from {run.baseline}"
    if run.error > 1e-9 * max(1, abs(run.optimal)):
        text += f". Values here have an estimated error of {run.error:.0e}"
    if weak := [group for group in groups if group.remark]:
        names = ", ".join(group.agent for group in weak[:MOST_COMPARED])
        names += f" and {len(weak) - MOST_COMPARED} more" * (len(weak) > MOST_COMPARED)
        text += f". {names} {'is' if len(weak) == 1 else 'are'} {weak[0].remark}"
    return text + "."


def _interval(estimate: Estimate, form: str) -> str:
    if estimate.low is None:
        return "too few seeds"
    return f"{estimate.low:{form}} to {estimate.high:{form}}"


def _bounded(run: Run, number: float) -> float | str:
    """An optimum or a regret, for a table."""
    return f"at most {number:.6f}" if run.is_upper_bound else float(number)


def main_table(games: dict[str, list[Group]]) -> TextTable:
    rows = [
        [
            *(g.game, g.agent, len(g.runs)),
            *(g.median("untrained"), g.value, g.median("sampled_value")),
            *(_bounded(g.typical, x) for x in (g.typical.optimal, g.typical.optimal - g.value)),
            percent(g.median("gain")),
            f"{g.median('seconds'):.0f}",
        ]
        for groups in games.values()
        for g in groups
    ]
    columns = [
        "game",
        "agent",
        "seeds",
        "untrained",
        "greedy",
        "sampled",
        "optimal",
        "regret",
        "gain",
        "seconds",
    ]
    note = (
        "Exact values, as medians over seeds. Greedy takes the policy's best action; sampled draws "
        "from its own distribution. Gain is the greedy policy's share of the way from the game's "
        "baseline to the optimum."
    )
    return TextTable("Agents against the optimum", columns, rows, note)


def ladder(groups: list[Group]) -> TextTable:
    """Everything that plays one game, best first."""
    run = groups[0].typical
    constant = run.constant
    rows = [
        (
            "optimal",
            "at most this: state is hidden" if run.is_upper_bound else "exact solution",
            run.optimal,
        )
    ]
    for group in groups:
        how = "trained, greedy" if group.typical.scored == "greedy" else "trained, as given"
        ways: dict[str, Score] = {
            how: "value",
            "trained, sampled": "sampled_value",
            "untrained, greedy": "untrained",
        }
        rows += [
            (group.agent, way, v)
            for way, key in ways.items()
            if (v := group.median(key)) is not None
        ]
    rows += [(name, "named baseline", value) for name, value in run.baselines.items()]
    kind = "best constant action" if constant.complete else "best constant action of those tried"
    rows.append((constant.action, kind, constant.value))
    rows.sort(key=lambda row: -round(row[2], 12))
    cells = [
        [name, way, float(value), _bounded(run, run.optimal - value)] for name, way, value in rows
    ]
    return TextTable("", ["policy", "kind", run.payoff, "regret"], cells, run.note)


def learning(groups: list[Group], goal: float | None) -> TextTable:
    run = groups[0].typical
    start = run.baselines.get(run.baseline, groups[0].median("untrained"))
    default = 0.0 if start is None else max(run.optimal - start, 0) / 10
    target, rows = default if goal is None else goal, []
    for group in groups:
        middle = statistics.interquartile_mean([group.each("value")])
        needed = [statistics.steps_to_regret(*curve, target) for curve in group.curves()]
        area = np.median([statistics.regret_area(*curve) for curve in group.curves()])
        steps = "never" if np.isinf(np.median(needed)) else f"{np.median(needed):,.0f}"
        reached = f"{np.isfinite(needed).sum()} of {len(needed)}"
        rows.append(
            [
                group.agent,
                middle.value,
                _interval(middle, ".5f"),
                _bounded(run, area),
                steps,
                reached,
            ]
        )
    columns = [
        "agent",
        "interquartile mean",
        "95% interval",
        "mean regret",
        f"steps to regret {target:.3g}",
        "seeds that reach it",
    ]
    note = "Mean regret is the area under the regret curve over its length."
    return TextTable(
        "",
        columns,
        rows,
        note + (" The regret asked for is a tenth of the baseline's." if goal is None else ""),
    )


def misranked(groups: list[Group]) -> TextTable | None:
    """How often sampled episodes would have picked the worse of two agents' runs."""
    run = groups[0].typical
    if not (run.game in BUILT_IN and GAMES[run.game].game._wins_or_loses):
        return None  # the formula needs a payoff of 0 or 1
    rows = []
    for one, other in combinations(groups[:4], 2):
        pairs = [
            (max(a, b), min(a, b)) for a in one.each("value")[:5] for b in other.each("value")[:5]
        ]
        if pairs := [(a, b) for a, b in pairs if a - b > 1e-9]:
            wrong = (np.mean([statistics.misranking(a, b, n) for a, b in pairs]) for n in EPISODES)
            gap = float(np.mean([a - b for a, b in pairs]))
            rows.append([one.agent, other.agent, gap, *(percent(float(share)) for share in wrong)])
    columns = ["agent", "against", "true gap", *(f"wrong after {n:,} episodes" for n in EPISODES)]
    note = (
        "The exact chance that counting sampled wins picks the worse policy, over pairs of runs"
        " (five seeds each at most)."
    )
    return TextTable("What sampling would have said", columns, rows, note) if rows else None


def gains(games: dict[str, list[Group]]) -> dict[str, dict[str, list[float]]]:
    """By agent and game. A game whose baseline is already optimal has no gains."""
    found: dict[str, dict[str, list[float]]] = defaultdict(dict)
    for groups in games.values():
        for group in groups:
            if scores := group.each("gain"):
                found[group.agent][group.game] = scores
    return dict(
        sorted(found.items(), key=lambda item: -np.median(np.concatenate(list(item[1].values()))))
    )


def overall(games: dict[str, list[Group]]) -> list[TextTable]:
    scores = gains(games)
    middles, duels = [], []
    for agent, tasks in scores.items():
        middle = statistics.interquartile_mean(list(tasks.values()))
        middles.append(
            [
                agent,
                len(tasks),
                sum(map(len, tasks.values())),
                percent(middle.value),
                _interval(middle, ".1%"),
            ]
        )
    values = {
        (group.agent, group.game): group.each("value")
        for groups in games.values()
        for group in groups
    }
    for one, other in combinations(list(scores)[:MOST_COMPARED], 2):
        if shared := [game for game in games if (one, game) in values and (other, game) in values]:
            chance = statistics.probability_of_improvement(
                *([values[a, g] for g in shared] for a in (one, other))
            )
            duels.append([one, other, len(shared), percent(chance.value), _interval(chance, ".1%")])
    note = (
        f"Intervals are by stratified bootstrap and need {FEWEST_SEEDS} seeds on every game; below"
        " 10 they run narrow. Compare agents only if they played the same games."
    )
    tables = [
        TextTable(
            "Interquartile mean of the gain",
            ["agent", "games", "runs", "gain", "95% interval"],
            middles,
            note,
        ),
        TextTable(
            "The chance that a run of one agent beats a run of another",
            ["agent", "against", "shared games", "chance", "95% interval"],
            duels,
        ),
    ]
    return [table for table in tables if table.rows]
