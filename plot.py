"""The report's figures, on your own Matplotlib axes.

Each function draws on `ax`, or without one in a new figure, and returns the figure. It leaves your
other axes and your Matplotlib settings alone. `game` and `agent` are labels, with or without their
swept settings.
"""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .core.checks import InputError, one_of
from .evaluation.result import Evaluation
from .experiments.reports.comparison import OLD, Group, best_first, by_game, group_by, grouped
from .experiments.reports.curve_charts import curves_panel
from .experiments.reports.export import Results, Rows, rows_in, rows_of
from .experiments.reports.sweep_charts import heat_map, sweep_panel
from .experiments.reports.sweeps import Sweep, find_sweeps, overlaid
from .experiments.reports.wording import listed
from .experiments.store.results import StoredRun, read_results
from .experiments.store.run import read_policy_map
from .figures.canvas import checked_axes, new_figure
from .figures.chart_plots import draw_heat_map, draw_panel
from .figures.policy_plots import plot_on, plot_panel, plot_policy

__all__ = ["curves", "policy", "sweep"]


def _stored(source: object, others: str) -> list[StoredRun]:
    """Return the runs in a folder. `others` says, for an error, what else may be given."""
    if not isinstance(source, str | PathLike):
        raise InputError(
            f"This cannot plot a {type(source).__name__}. Give a study's folder, a run's folder, "
            f"or {others}."
        )
    return read_results(Path(source)).runs


def _rows(source: object) -> Rows:
    if isinstance(source, tuple) and len(source) == 2:
        return rows_in(Results(*source))
    return rows_of(_stored(source, "both of the tables that load_results gives"))


def _called(groups: list[Group], side: str, names: str | Sequence[str] | None) -> list[Group]:
    """Return the groups whose game or agent, as `side` says, is called by one of these names.

    A name is a label; failing that, a label without its swept settings, or the game's or agent's
    own name.
    """
    if names is None:
        return groups
    known: dict[str, list[Group]] = {}
    for column in (side, f"{side}_family", f"{side}_label"):
        labels = {group: group.rows[0][column] for group in groups if group.rows[0].get(column)}
        known |= group_by(labels, labels.__getitem__)
    if side == "game":
        known |= by_game(group for group in groups if group.old_defaults)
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


def _axes(ax: object) -> Axes:
    return new_figure(6, 4).subplots() if ax is None else checked_axes(ax)


def curves(
    source: str | PathLike[str] | Results,
    score: str = "regret",
    *,
    ax: Axes | None = None,
    game: str | None = None,
    agent: str | Sequence[str] | None = None,
) -> Figure:
    """Draw one game's learning curves, as interquartile means over seeds.

    Args:
        source: a study's folder, a run's folder, or the pair from `load_results`, whose rows you
            may filter.
        score: `"regret"`, `"value"`, `"cumulative_regret"`, or another column of `curves`, such as
            an agent's own metric.
        ax: the axes to draw on. By default, those of a new figure.
        game: its label, if the study has several games.
        agent: a label, or a list of them. By default, all.

    Returns:
        The figure that was drawn on.

    Raises:
        InputError: if there is no finished run, a name is unknown, the study has several games and
            none is chosen, or `ax` is not one axes.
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
    return draw_panel(_axes(ax), curves_panel(groups, one_of("score", score, known), agents))


def _column(sweep: Sweep, name: str) -> str | None:
    """Return the column of the sweep's setting that has this name, if one has."""
    return next((s for s in sweep.settings if name in (s, sweep.name(s))), None)


def _sweeps(groups: list[Group], names: Sequence[str]) -> tuple[list[Sweep], list[str]]:
    """Return the sweeps that make one chart of these settings, and the settings' columns."""
    if not (found := find_sweeps(groups)):
        advice = "Add a sweep to the study, or use plot.curves."
        raise InputError(f"These runs sweep no setting. {advice}")
    known = dict.fromkeys(n for each in found for s in each.settings for n in (each.name(s), s))
    names = [one_of("swept setting", name, known) for name in names]
    charts = overlaid([each for each in found if all(_column(each, name) for name in names)])
    if not charts:
        raise InputError(f"No one sweep has both {listed(names)}. Plot each by itself.")
    if len(charts) > 1:
        which = listed([repr(str(each)) for chart in charts for each in chart], 12)
        raise InputError(f"The study has several sweeps: {which}. Choose with game= and agent=.")
    settings = [_column(charts[0][0], name) or name for name in names]
    return charts[0], settings or [charts[0][0].settings[0]]


def sweep(
    source: str | PathLike[str] | Results,
    *settings: str,
    ax: Axes | None = None,
    game: str | None = None,
    agent: str | Sequence[str] | None = None,
) -> Figure:
    """Draw regret against one swept setting with 95% intervals, or over two as a heat map.

    A second setting of up to six values gets a line for each. Otherwise the settings that are not
    drawn are pooled.

    Args:
        source: a study's folder, or the pair from `load_results`, whose rows you may filter.
        *settings: one or two names, such as `"gae_lambda"` or `"agent.gae_lambda"`. By default, the
            first that was swept.
        ax: the axes to draw on. By default, those of a new figure.
        game: its label, if the study has several sweeps.
        agent: a label, or a list of them, if the study has several sweeps.

    Returns:
        The figure that was drawn on.

    Raises:
        InputError: if nothing was swept, a name is unknown, the choice fits several sweeps, or `ax`
            is not one axes.
    """
    sweeps, columns = _sweeps(_groups(_rows(source), game, agent), settings[:2])
    if len(columns) == 1:
        return draw_panel(_axes(ax), sweep_panel(sweeps, columns[0]))
    if len(settings) > 2 or columns[0] == columns[1]:
        raise InputError(f"The settings are {settings}. Give one, or two different ones.")
    return draw_heat_map(_axes(ax), heat_map(sweeps[0], *columns))


def policy(
    source: str | PathLike[str] | Evaluation,
    *,
    ax: Any = None,
    game: str | None = None,
    agent: str | None = None,
    seed: int | None = None,
) -> Figure:
    """Draw a policy's choice in each state, with the optimal one and the regret if there is room.

    Args:
        source: a run's folder, a study's folder, or what `evaluate` gives.
        ax: one axes for the policy; or three, for the optimal one and the regret by state too. By
            default, a new figure has all of them.
        game: its label, if the study has several games.
        agent: its label. By default, the first in the report's table.
        seed: that of the run. By default, the agent's median run is drawn.

    Returns:
        The figure that was drawn on.

    Raises:
        InputError: if no run fits the choice, the study has several games and none is chosen, `ax`
            holds another number of axes, or a choice is given with an evaluation.
    """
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
    stored = runs[(group.median_run if seed is None else seeds[seed])["id"]]
    picture = read_policy_map(stored.folder, stored.run)
    mark = " (estimated)" * stored.run.is_estimated
    if ax is None:
        return plot_policy(picture, group.agent + mark)
    if isinstance(ax, Axes):
        return plot_panel(picture, "policy", ax, mark)
    return plot_on(picture, ax, mark)
