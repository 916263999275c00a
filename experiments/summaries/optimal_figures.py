"""The optimal policy as a figure, for `exactgym solve --figure`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ...core.arrays import Array
from ...evaluation.policy_maps import policy_map
from ...exact.builtin.dice_duel import dice_duel
from ...exact.builtin.time_trial import win_chance
from ...exact.optimum import tied
from ...exact.problem import Problem
from ...figures.policy_plots import COLOURS, literal, plot_policy
from ...figures.text_layout import wrapped
from ...games import DiceDuel, FencingRelay, TimeTrial

MAX_ROWS = 20
MAX_CELLS = 400  # along an axis; enough for each tick of a hockey game


def _two_panels(height: float, sharey: bool = False) -> tuple[Figure, Axes, Axes]:
    figure = Figure(figsize=(9, height), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=sharey)
    return figure, left, right


def _behind_a_leader(problem: Problem, game: TimeTrial) -> Figure:
    """By the leader's pace: a line for any pace, and a mark for each that play can meet."""
    figure, paces, wins = _two_panels(4)

    def best(leaders: Array) -> tuple[Array, Array]:
        if game.paces is None:
            pace = np.minimum(leaders, 1 / game.left).clip(game.fastest)
        else:
            pace = game.grid[[win_chance(game, game.grid, each).argmax() for each in leaders]]
        return pace, win_chance(game, pace, leaders)

    every = np.linspace(game.fastest, min(1, 2.5 / game.left), 500)
    met, free = np.unique(game.pace_of(problem.states[1, 1:])), np.ones(1)
    met = met[:: 1 + len(met) // 200]
    for axes, line, marks, level in zip(
        (paces, wins), best(every), best(met), best(free), strict=True
    ):
        axes.plot(every, line, color=COLOURS[0], label="behind a leader at any pace")
        axes.plot(met, marks, "o", color=COLOURS[0], ms=4, label="an earlier team's own pace")
        axes.axhline(level[0], color=COLOURS[1], ls="--", zorder=1, label="with no leader")
        axes.set_xlabel("the leader's pace (smaller is faster)")
        axes.set_ylim(bottom=0)
    paces.set_ylabel("the best pace (the chance of finishing)")
    wins.set_ylabel(game.payoff)
    wins.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(
        *paces.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    return figure


def _duel(problem: Problem, game: DiceDuel) -> Figure:
    """The best dice against this opponent, beside the mixture that nobody can beat."""
    duel, q = dice_duel(game.dice), problem.optimum.q
    shown = np.lexsort((-duel.equilibrium.round(12), -q[0].round(12)))[:MAX_ROWS]
    figure, worth, shares = _two_panels(1.8 + 0.25 * len(shown), sharey=True)
    is_best, places = tied(q)[0, shown], np.arange(len(shown))
    worth.barh(places, q[0, shown], color=np.where(is_best, COLOURS[0], "#B0B0B0").tolist())
    shares.barh(places, duel.equilibrium[shown], color=COLOURS[1])
    worth.set_yticks(places, [literal(wrapped(duel.names[i], 2)) for i in shown])
    worth.yaxis.set_inverted(True)
    worth.set_xlabel("score against this opponent (the best in blue)")
    shares.set_xlabel("how often a perfect player picks it")
    if len(shown) < len(duel.names):
        worth.set_ylabel(f"the best {len(shown)} of {len(duel.names):,} dice")
    for axes in (worth, shares):
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _picks_made(problem: Problem, game: FencingRelay) -> Figure:
    """For a squad with too many line-ups to name on a map: those that the best play leads to."""
    layout, best = game.layout(problem.states), problem.optimum.actions
    assert layout.y is not None
    visits = np.bincount(layout.y, problem.evaluate("optimal").visits)
    rows = np.sort(np.argsort(-visits, kind="stable")[: min(MAX_ROWS, np.count_nonzero(visits))])
    figure = Figure(figsize=(8, 2 + 0.35 * len(rows)), layout="constrained")
    axes, shown = figure.subplots(), np.isin(layout.y, rows)
    for k, fencer in enumerate(np.unique(best[shown]).tolist()):
        at, (turn, colour) = shown & (best == fencer), divmod(k, len(COLOURS))
        style: dict[str, Any] = {"color": COLOURS[colour], "marker": "so^vD"[turn % 5], "ls": ""}
        axes.plot(
            layout.x[at],
            rows.searchsorted(layout.y[at]),
            label=literal(game.actions[fencer]),
            **style,
        )
    axes.set_yticks(range(len(rows)), [literal(layout.y_names[row]) for row in rows])
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel=layout.x_label, ylabel=layout.y_label)
    figure.legend(title="pick next", loc="outside lower center", ncols=4, frameon=False)
    return figure


def plot_optimum(problem: Problem, title: str) -> Figure:
    game = problem.game
    if isinstance(game, TimeTrial) and game.position > 1:
        figure = _behind_a_leader(problem, game)
    elif isinstance(game, DiceDuel):
        figure = _duel(problem, game)
    elif isinstance(game, FencingRelay) and len(game.layout(problem.states).y_names) > MAX_ROWS:
        figure = _picks_made(problem, game)
    else:
        picture = policy_map(
            problem, problem.evaluate("optimal"), problem.is_upper_bound, MAX_CELLS
        )
        figure = plot_policy(picture, None)
        figure.axes[0].set_title(figure.get_suptitle(), fontsize="small")
    figure.suptitle(literal(wrapped(title, figure.get_figwidth() - 0.3)), fontsize="medium")
    return figure
