"""The report's figures, on your own Matplotlib axes.

Each function draws on `ax`, or without one in a new figure, and returns the figure.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .core.checks import InputError, one_of
from .experiments.reports.comparison import OLD, Group, best_first, by_game, grouped
from .experiments.reports.curve_charts import curves_panel
from .experiments.reports.export import Results, Rows, rows_in, rows_of
from .experiments.reports.sweep_charts import heat_map, sweep_panel
from .experiments.reports.sweeps import Sweep, find_sweeps, overlaid
from .experiments.reports.wording import listed
from .experiments.store.results import StoredRun, read_results
from .experiments.store.run import read_policy_map
from .figures.chart_plots import draw_heat_map, draw_panel
from .figures.files import encoded
from .figures.policy_plots import plot_on, plot_panel, plot_policy

if TYPE_CHECKING:
    from .evaluation.result import Evaluation

__all__ = ["curves", "policy", "sweep"]


class _NotebookFigure(Figure):
    def _repr_png_(self) -> bytes:
        return encoded(self, "png")


def _stored(source: Any, others: str) -> list[StoredRun]:
    if not isinstance(source, str | PathLike):
        raise InputError(
            f"This cannot plot a {type(source).__name__}. Give a study's folder, a run's folder, "
            f"or {others}."
        )
    return read_results(Path(source)).runs


def _rows(source: Any) -> Rows:
    if isinstance(source, tuple) and len(source) == 2:
        return rows_in(Results(*source))
    return rows_of(_stored(source, "both of the tables that load_results gives"))


def _called(groups: list[Group], side: str, names: str | Sequence[str] | None) -> list[Group]:
    """Those whose game or agent has one of these labels; failing that a sweep's, or these names."""
    if names is None:
        return groups
    known: dict[str, list[Group]] = {}
    for column in (side, f"{side}_family", f"{side}_label"):
        found: dict[str, list[Group]] = {}
        for group in (group for group in groups if group.rows[0].get(column)):
            found.setdefault(group.rows[0][column], []).append(group)
        known |= found
    if side == "game":
        known |= by_game([group for group in groups if group.old_defaults])
    wanted = names if isinstance(names, list | tuple) and names else [names]
    chosen = {group for name in wanted for group in known[one_of(side, name, known)]}
    return [group for group in groups if group in chosen]


def _groups(rows: Rows, game: str | None, agent: str | Sequence[str] | None) -> list[Group]:
    if not rows.runs:
        raise InputError("There is no finished run to plot. Run the study first.")
    return _called(_called(grouped(rows), "game", game), "agent", agent)


def _of_one_game(groups: list[Group]) -> list[Group]:
    if len(games := dict.fromkeys(group.rows[0]["game_label"] for group in groups)) > 1:
        names = listed([repr(name) for name in games], 12)
        raise InputError(f"The study has {len(games)} games. Choose one with game=, from {names}.")
    return groups


def _drawn(draw: Callable[[Axes, Any], None], chart: Any, ax: Any) -> Figure:
    if ax is None:
        ax = _NotebookFigure(figsize=(6, 4), layout="constrained").subplots()
    elif not isinstance(ax, Axes):
        raise InputError(f"ax is {ax!r}. Give one Matplotlib axes, as from plt.subplots().")
    draw(ax, chart)
    return ax.figure.figure


def curves(
    source: str | PathLike[str] | Results,
    score: str = "regret",
    *,
    ax: Axes | None = None,
    game: str | None = None,
    agent: str | Sequence[str] | None = None,
) -> Figure:
    """One game's learning curves, as interquartile means over seeds.

    Args:
        source: a study's folder, a run's folder, or what `load_results` gives.
        score: "regret", "value", or another column of `curves`, such as an agent's own metric.
        game: its label, if the study has several.
        agent: a label, or several. By default, all.
    """
    everyone = [
        replace(group, agent=group.agent + OLD) if group.old_defaults else group
        for group in _groups(_rows(source), game, None)
    ]
    groups = _of_one_game(_called(everyone, "agent", agent))
    known = dict.fromkeys(
        name
        for group in groups
        for point in group.points
        for name, value in point.items()
        if isinstance(value, float) and name not in group.rows[0].get("swept", "").split(",")
    )
    agents = list(dict.fromkeys(group.agent for group in everyone))
    return _drawn(draw_panel, curves_panel(groups, one_of("score", score, known), agents), ax)


def _has(sweep: Sweep, name: str) -> str | None:
    return next((s for s in sweep.settings if name in (s, sweep.name(s))), None)


def _sweeps(groups: list[Group], names: Sequence[Any]) -> tuple[list[Sweep], list[str]]:
    """Those that make one chart, and the columns that `names` mean."""
    if not (found := find_sweeps(groups)):
        raise InputError(
            "These runs sweep no setting. Add a sweep to the study, or use plot.curves."
        )
    known = dict.fromkeys(n for each in found for s in each.settings for n in (each.name(s), s))
    names = [one_of("swept setting", name, known) for name in names]
    charts = overlaid([each for each in found if all(_has(each, name) for name in names)])
    if not charts:
        raise InputError(f"No one sweep has both {listed(names)}. Plot each by itself.")
    if len(charts) > 1:
        which = listed([repr(str(each)) for chart in charts for each in chart], 12)
        raise InputError(f"The study has several sweeps: {which}. Choose with game= and agent=.")
    settings = [_has(charts[0][0], name) or name for name in names]
    return charts[0], settings or [charts[0][0].settings[0]]


def sweep(
    source: str | PathLike[str] | Results,
    *settings: str,
    ax: Axes | None = None,
    game: str | None = None,
    agent: str | Sequence[str] | None = None,
) -> Figure:
    """Regret against one swept setting, with 95% intervals; or over two, as a heat map.

    Args:
        source: a study's folder, or what `load_results` gives.
        settings: such as "gae_lambda" or "agent.gae_lambda". By default, the first swept.
        game, agent: labels, with or without their swept settings, if there are several sweeps.
    """
    sweeps, columns = _sweeps(_groups(_rows(source), game, agent), settings[:2])
    if len(columns) == 1:
        return _drawn(draw_panel, sweep_panel(sweeps, columns[0]), ax)
    if len(settings) > 2 or columns[0] == columns[1]:
        raise InputError(f"The settings are {settings}. Give one, or two different ones.")
    return _drawn(draw_heat_map, heat_map(sweeps[0], *columns), ax)


def policy(
    source: "str | PathLike[str] | Evaluation",
    *,
    ax: Any = None,
    game: str | None = None,
    agent: str | None = None,
    seed: int | None = None,
) -> Figure:
    """A policy's choice in each state.

    Args:
        source: a run's folder, a study's folder, or what `evaluate` gives.
        ax: one axes for the policy; or three, for the optimal one and the regret by state too.
        game: its label, if the study has several.
        agent: its label. By default, the first in the report's table.
        seed: by default, that of the agent's median run.
    """
    from .evaluation.result import Evaluation

    if isinstance(source, Evaluation):
        if (game, agent, seed) != (None, None, None):
            raise InputError("game, agent and seed choose among a study's runs. Leave them out.")
        return source.plot(ax) if isinstance(ax, Axes) else source.heat_map(ax)
    runs = {each.entry.id: each for each in _stored(source, "what evaluate gives")}
    groups = _of_one_game(_groups(rows_of(list(runs.values())), game, agent))
    group = min(best_first(groups), key=lambda each: bool(each.old_defaults))
    seeds = {row["seed"]: row for row in group.rows}
    if seed is not None and seed not in list(seeds):
        have = listed(list(map(str, seeds)), 12)
        raise InputError(f"{group.agent} has no run with seed {seed!r}. Choose from {have}.")
    stored = runs[(group.typical if seed is None else seeds[seed])["id"]]
    picture = read_policy_map(stored.folder, stored.run)
    if ax is None:
        return plot_policy(picture, group.agent + " (estimated)" * stored.run.is_estimated)
    figure = plot_panel(picture, "policy", ax) if isinstance(ax, Axes) else plot_on(picture, ax)
    for axes in np.ravel(ax) if stored.run.is_estimated else ():
        if axes.get_title() != "optimal":
            axes.set_title(f"{axes.get_title()} (estimated)")
    return figure
