"""Each game's optimal policy in short, for `exactgym solve`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.limits import TIE
from ...envs.registry import find_game
from ...evaluation.controllers import Controls
from ...exact.builtin.dice_duel import dice_duel
from ...exact.builtin.fencing_relay import RelayProblem
from ...exact.optimum import tied
from ...exact.presentation import Presentation
from ...exact.problem import Problem
from ...figures.files import save_figure
from ...games import (
    ContinuousDiceRace,
    DiceDuel,
    DiceRace,
    FencingRelay,
    GoaliePull,
    Pig,
    TimeTrial,
)
from ...games.builtin.goalie_pull import CLOSE, KEEP, PULL, clock
from ...games.builtin.pig import HOLD
from ...policies.view import View
from ..task import Task, make_task
from .plain_words import about_ties, earns, is_chance, opponent_in_words, told_apart
from .text_table import TextTable, at_most, percent


def _some(low: float, high: float, count: int) -> Array:
    """Whole numbers from low up to high, closer together near the top."""
    return np.unique(np.floor(high - np.geomspace(high - low, 1, count).round(9))).clip(low)


def _race(problem: Problem) -> dict[str, TextTable]:
    game: Any = problem.game
    scores = _some(max(0, *game.start) if problem.grid else max(game.floor, 0), game.target, 7)
    scores = scores.astype(np.int64) if problem.grid is None else scores
    grid = np.stack([x.ravel() for x in np.meshgrid(scores, scores, indexing="ij")])
    q, best = problem.advise(game.observe(grid))
    no_matter = tied(q).all(axis=1) & (q.shape[1] > 1)
    names = np.where(no_matter, "any", np.array(game.actions)[best])
    rows = [
        [f"{s:g}", *row]
        for s, row in zip(scores, names.reshape(len(scores), -1).tolist(), strict=True)
    ]
    columns = ["my score", *(f"against {s:g}" for s in scores)]
    note = (
        '"any" means that the choice does not matter: all dice win equally often, to within '
        f"{TIE:g}.\nAs a rule, that is where the game is as good as won or lost."
    )
    note *= bool(no_matter.any())
    return {"policy": TextTable("The best die, by my score and theirs", columns, rows, note)}


def _pig(problem: Problem) -> dict[str, TextTable]:
    (mine, theirs, pot), holds = problem.states, problem.optimum.actions == HOLD
    scores = np.unique(np.linspace(0, mine.max() + 1, 7)[:-1].astype(int))

    def threshold(i: int, j: int) -> str:
        pots = pot[holds & (mine == i) & (theirs == j)]
        return str(pots.min()) if len(pots) else "never"

    rows = [[int(i), *(threshold(i, j) for j in scores)] for i in scores]
    columns = ["my score", *(f"against {j}" for j in scores)]
    note = '"never" means: roll until you win or throw a 1.' * any("never" in row for row in rows)
    return {"policy": TextTable("The least turn total at which to hold", columns, rows, note)}


def _must_pull(problem: Problem) -> Array:
    """By row, whether pulling is strictly best."""
    q = problem.optimum.q
    return q[:, PULL] > q[:, KEEP] + TIE


def pull_times(problem: Problem) -> dict[int, int]:
    """By deficit, the most ticks left at which pulling is strictly best; 0 if it never is."""
    (left, lead), pulls = problem.states, _must_pull(problem)
    return {d: int(left[pulls & (lead == -d)].max(initial=0)) for d in range(1, CLOSE + 1)}


def _goalie(problem: Problem) -> dict[str, TextTable]:
    late, best, rows = problem.evaluate("last-minute"), problem.optimum, []
    for deficit, ticks in pull_times(problem).items():
        row = problem.index.row_of((max(ticks, 1), -deficit))
        rows.append(
            [
                deficit,
                clock(ticks) if ticks else "never",
                10 * ticks,
                float(best.values[row] - late.values[row]),
            ]
        )
    note = (
        "The cost is in standings points, from that moment, for a team that never pulls before"
        " 1:00."
    )
    if ((problem.states[1] >= 0) & _must_pull(problem)).any():
        note += " With these settings it can also pay to pull when not behind: ask `advise`."
    values = {
        name: problem.evaluate(name).value for name in ("optimal", "last-minute", "never-pull")
    }
    return {
        "pull_times": TextTable(
            "When to pull",
            ["deficit", "from", "seconds left", "cost of waiting for 1:00"],
            rows,
            note,
        ),
        "policies": TextTable(
            "Over the whole game",
            ["policy", "value", "cost"],
            [[k, v, best.value - v] for k, v in values.items()],
        ),
    }


def _relay(problem: Problem) -> dict[str, TextTable]:
    assert isinstance(problem, RelayProblem)
    if "best-order" not in problem.policies():
        return _any_game(problem)
    orders, game = problem.orders, problem.game
    rows = [
        [
            game.line_up(o.order),
            o.value,
            " ".join(percent(w, 2) for w in o.leg_wins),
            " ".join(f"{p:.2f}" for p in o.points),
        ]
        for o in orders[:12]
    ]
    columns = ["order", "value", "first to each target", "points by leg"]
    if len(orders[0].points) > 4:
        rows, columns = [row[:2] for row in rows], columns[:2]
    note = f"The best line-up is {game.line_up(orders[0].order)}."
    if game.ordering == "adaptive":
        adds = problem.optimum.value - orders[0].value
        amount = f"{adds:.10f}" if adds > 5e-11 else f"{adds:.0e}" if adds > TIE else "nothing"
        note += f" Picking each fencer on seeing the score adds {amount}."
    if len(columns) > 2:
        note += "\nPoints by leg are how many are fenced in each, on average."
    if not game.fencers.names:
        note += "\nFencers are listed by their chance of winning a point."
    title = f"Fixed line-ups ({len(rows)} of {len(orders)}), by when each fencer first fences"
    return {"orders": TextTable(title, columns, rows, note)}


def _time_trial(problem: Problem) -> dict[str, TextTable]:
    game, best = problem.game, problem.optimum
    actions = problem.policy("optimal")(problem.states)
    rows = [
        [
            problem.index.describe(i),
            game.name_action(actions[i]),
            float(best.values[i]),
        ]
        for i in range(min(len(actions), 25))
    ]
    note = "A pace is the chance of finishing: the smaller, the faster."
    if len(rows) < len(actions):
        note += f" These are {len(rows)} of {len(actions):,} states."
    if len(actions) > 1:
        note += "\nFor a leader at any other pace, use advise with --state."
    return {"policy": TextTable("The best pace", ["state", "action", "value"], rows, note)}


def _duel(problem: Problem) -> dict[str, TextTable]:
    duel, q = dice_duel(problem.game.settings()["dice"]), problem.optimum.q[0]
    order = np.lexsort((-q.round(12), -duel.equilibrium.round(12)))
    shown = order[: max(8, np.count_nonzero(duel.equilibrium))]

    def listed(dice: Array) -> Any:
        return "; ".join(np.array(duel.names)[dice]) if len(order) <= 8 else int(dice.sum())

    rows = [
        [
            duel.names[i],
            float(duel.equilibrium[i]),
            float(q[i]),
            listed(duel.beats[i]),
            listed(duel.beats[:, i]),
        ]
        for i in shown
    ]
    unbeaten = [
        name for name, beaten in zip(duel.names, duel.beats.sum(axis=0), strict=True) if not beaten
    ]
    note = (
        f"Of {len(order)} dice, {len(unbeaten)} are beaten by no"
        f" other{': ' * bool(unbeaten)}{'; '.join(unbeaten[:8])}."
    )
    rings = {n: duel.cycles(n) for n in range(3, min(len(order), 5 if len(order) <= 12 else 3) + 1)}
    cycles = [
        [n, len(found), " > ".join((*found[0], found[0][0])) if found else ""]
        for n, found in rings.items()
    ]
    columns = ["die", "equilibrium share", "against this opponent", "beats", "loses to"]
    return {
        "dice": TextTable("The equilibrium of greatest entropy", columns, rows, note),
        "cycles": TextTable(
            "Rings in which each die beats the next", ["length", "count", "for example"], cycles
        ),
    }


def _any_game(problem: Problem) -> dict[str, TextTable]:
    best, game = problem.optimum, problem.game
    visits = problem.evaluate("optimal").visits
    rows = [
        [
            Presentation(problem).describe_row(i),
            game.actions[best.actions[i]],
            float(best.values[i]),
            float(visits[i]),
        ]
        for i in np.argsort(-visits, kind="stable")[:12]
        if visits[i] > 0
    ]
    return {
        "policy": TextTable(
            "Where the best play goes most", ["state", "action", "value", "visits"], rows
        )
    }


_SUMMARIES: dict[type, Callable[[Problem], dict[str, TextTable]]] = {
    DiceRace: _race,
    ContinuousDiceRace: _race,
    Pig: _pig,
    GoaliePull: _goalie,
    FencingRelay: _relay,
    TimeTrial: _time_trial,
    DiceDuel: _duel,
}


@dataclass(frozen=True)
class OptimalPlay:
    task: Task
    payoff: str
    opponent: str | None
    value: float
    low: float  # the optimum lies from this to `value`
    error: float
    is_upper_bound: bool
    in_words: str
    note: str
    tables: dict[str, TextTable]  # by the key that each has in JSON


def solve_game(game: str, settings: Mapping[str, Any], figure: Path | None = None) -> OptimalPlay:
    task, problem = make_task(find_game(game), settings)
    value, error = problem.value()
    low, is_bound = value, False
    if problem.is_upper_bound:
        low, _, is_bound = Controls(View.of(problem)).bracket(value)
    tables = _SUMMARIES.get(type(problem.game), _any_game)(problem)
    rules, rival = problem.game, opponent_in_words(task, problem)
    against, in_words = f" against {rival}" * bool(rival), ""
    if is_chance(rules) or rival:
        amount = at_most(is_bound) + told_apart(rules, [value])[0]
        in_words = f"With your best choices {earns(rules, amount, 'you')}{against}."
        in_words = f"{in_words} {about_ties(rules)}".strip()
    if figure is not None:
        from .optimal_figures import plot_optimum

        save_figure(plot_optimum(problem, f"{task.label}: the best choices{against}"), figure)
    opponent = task.settings.get("opponent", problem.opponent.name) if problem.opponent else None
    return OptimalPlay(
        task,
        problem.game.payoff,
        opponent,
        value,
        low,
        error,
        is_bound,
        in_words,
        Presentation(problem).note(is_bound),
        tables,
    )
