"""Each game's optimal policy in short, for `exactgym solve`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ...core.limits import TIE
from ...exact.builtin.dice_duel import dice_duel
from ...exact.problem import Problem, tied
from ...games import (
    ContinuousDiceRace,
    DiceDuel,
    DiceRace,
    FencingRelay,
    GoaliePull,
    Pig,
    TimeTrial,
)
from ...games.base import Array
from ...games.builtin.goalie_pull import CLOSE, KEEP, PULL, clock
from ...games.builtin.pig import HOLD
from .text_table import Sheet, percent


def _some(low: float, high: float, count: int) -> Array:
    """Whole numbers from low up to high, closer together near the top."""
    return np.unique(np.floor(high - np.geomspace(high - low, 1, count).round(9))).clip(low)


def _race(problem: Problem) -> dict[str, Sheet]:
    game: Any = problem.game
    scores = _some(
        max(0, *game.start) if not problem.finite else max(game.floor, 0), game.target, 7
    )
    scores = scores.astype(np.int64) if problem.finite else scores
    grid = np.stack([x.ravel() for x in np.meshgrid(scores, scores, indexing="ij")])
    q, best = problem.advise(game.observe(grid))
    names = np.where(tied(q).all(axis=1) & (q.shape[1] > 1), "any", np.array(game.actions)[best])
    rows = [
        [f"{s:g}", *row]
        for s, row in zip(scores, names.reshape(len(scores), -1).tolist(), strict=True)
    ]
    columns = ["my score", *(f"against {s:g}" for s in scores)]
    return {"policy": Sheet("The best die, by my score and theirs", columns, rows)}


def _pig(problem: Problem) -> dict[str, Sheet]:
    (mine, theirs, pot), holds = problem.states, problem.optimum.actions == HOLD
    scores = np.unique(np.linspace(0, mine.max() + 1, 7)[:-1].astype(int))

    def threshold(i: int, j: int) -> str:
        pots = pot[holds & (mine == i) & (theirs == j)]
        return str(pots.min()) if len(pots) else "never"

    rows = [[int(i), *(threshold(i, j) for j in scores)] for i in scores]
    columns = ["my score", *(f"against {j}" for j in scores)]
    return {"policy": Sheet("The least turn total at which to hold", columns, rows)}


def pull_times(problem: Problem) -> dict[int, int]:
    """By deficit, the most ticks left at which pulling is strictly best; 0 if it never is."""
    (left, lead), q = problem.states, problem.optimum.q
    pulls = q[:, PULL] > q[:, KEEP] + TIE
    return {d: int(left[pulls & (lead == -d)].max(initial=0)) for d in range(1, CLOSE + 1)}


def _goalie(problem: Problem) -> dict[str, Sheet]:
    late, best, rows = problem.play(problem.policy("last-minute")), problem.optimum, []
    for deficit, ticks in pull_times(problem).items():
        row = problem.row_of((max(ticks, 1), -deficit))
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
    values = {
        name: problem.play(problem.policy(name)).value
        for name in ("optimal", "last-minute", "never-pull")
    }
    return {
        "pull_times": Sheet(
            "When to pull",
            ["deficit", "from", "seconds left", "cost of waiting for 1:00"],
            rows,
            note,
        ),
        "policies": Sheet(
            "Over the whole game",
            ["policy", "value", "cost"],
            [[k, v, best.value - v] for k, v in values.items()],
        ),
    }


def _relay(problem: Problem) -> dict[str, Sheet]:
    if "best-order" not in problem.policies():
        return _any_game(problem)
    orders, names = problem.orders, problem.actions  # type: ignore[attr-defined]
    rows = [
        [
            ", ".join(names[i].removeprefix("fencer ") for i in o.order),
            o.value,
            " ".join(percent(w, 2) for w in o.leg_wins),
            " ".join(f"{p:.2f}" for p in o.points),
        ]
        for o in orders[:12]
    ]
    columns = ["order", "value", "first to each target", "points by leg"]
    if len(orders[0].points) > 4:
        rows, columns = [row[:2] for row in rows], columns[:2]
    note = (
        f"Picking on seeing the score adds {max(problem.optimum.value - orders[0].value, 0):.10f}."
    )
    adaptive = problem.game.settings()["ordering"] == "adaptive"
    title = f"Fixed line-ups ({len(rows)} of {len(orders)}), by when each fencer first fences"
    return {"orders": Sheet(title, columns, rows, note * adaptive)}


def _time_trial(problem: Problem) -> dict[str, Sheet]:
    game, best = problem.game, problem.optimum
    actions = problem.policy("optimal")(problem.states)
    rows = [
        [
            game.describe(problem.states[:, i].tolist()),
            game.name_action(actions[i]),
            float(best.values[i]),
        ]
        for i in range(min(len(actions), 25))
    ]
    return {"policy": Sheet("The best pace", ["state", "action", "value"], rows)}


def _duel(problem: Problem) -> dict[str, Sheet]:
    duel, worth = dice_duel(problem.game.settings()["dice"]), problem.optimum.q[0]
    order = np.lexsort((-worth.round(12), -duel.equilibrium.round(12)))
    shown = order[: max(8, np.count_nonzero(duel.equilibrium))]

    def listed(dice: Array) -> Any:
        return "; ".join(np.array(duel.names)[dice]) if len(order) <= 8 else int(dice.sum())

    rows = [
        [
            duel.names[i],
            float(duel.equilibrium[i]),
            float(worth[i]),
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
        "dice": Sheet("The equilibrium of greatest entropy", columns, rows, note),
        "cycles": Sheet(
            "Rings in which each die beats the next", ["length", "count", "for example"], cycles
        ),
    }


def _any_game(problem: Problem) -> dict[str, Sheet]:
    best, game = problem.optimum, problem.game
    visits = problem.play(problem.policy("optimal")).visits
    rows = [
        [
            game.describe(problem.states[:, i].tolist()),
            problem.actions[best.actions[i]],
            float(best.values[i]),
            float(visits[i]),
        ]
        for i in np.argsort(-visits, kind="stable")[:12]
        if visits[i] > 0
    ]
    return {
        "policy": Sheet(
            "Where perfect play goes most", ["state", "action", "value", "visits"], rows
        )
    }


_SUMMARIES: dict[type, Callable[[Problem], dict[str, Sheet]]] = {
    DiceRace: _race,
    ContinuousDiceRace: _race,
    Pig: _pig,
    GoaliePull: _goalie,
    FencingRelay: _relay,
    TimeTrial: _time_trial,
    DiceDuel: _duel,
}


def summarise(problem: Problem) -> dict[str, Sheet]:
    """By the key that each has in JSON."""
    return _SUMMARIES.get(type(problem.game), _any_game)(problem)


def choices_at(problem: Problem, state: tuple[Any, ...]) -> list[tuple[Any, float]]:
    """Each legal action with its value under perfect play afterwards, best first."""
    game, column = problem.game, np.array(state)[:, None]
    if isinstance(game, TimeTrial) and not problem.actions:
        row = np.array(problem.row_of(state))
        best = min(1 / game.left, game.leader_pace[state[1]])
        actions = np.unique(
            game.action_for([best, best / 2, min(1.01 * best, 1), min(2 * best, 1), 0.5])
        )
        pairs = zip(actions.tolist(), problem.worth(row, actions).tolist(), strict=True)  # type: ignore[attr-defined]
    else:
        if isinstance(game, ContinuousDiceRace):  # solved afresh from there, not interpolated
            problem = type(problem)(replace(game, start=state), problem.opponent)
        elif not isinstance(game, DiceRace):
            problem.row_of(state)
        q, legal = problem.advise(game.observe(column))[0][0], np.flatnonzero(game.legal(column)[0])
        pairs = zip(legal.tolist(), q[legal].tolist(), strict=True)
    return sorted(pairs, key=lambda pair: -round(pair[1], 12))
