"""Charts of what was measured during training, and of how runs are spread."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...core.arrays import Array
from ..statistics import middle_of_present, performance_profile
from .charts import (
    BLACK,
    COLOURS,
    DASHES,
    GREY,
    Axis,
    Chart,
    Look,
    Panel,
    Series,
    infinities_note,
    joined,
    look_of,
    regret_axis_for,
    score_label,
)
from .comparison import Group, best_first, ends
from .sweeps import level, only_sweep, short_names
from .wording import listed

MAX_BANDS, MAX_LINES, MAX_PANELS, MAX_POINTS = 3, 12, 16, 400
_NOWHERE = np.empty(0)


def _sampled(group: Group, column: str) -> tuple[Array, Array]:
    """The steps, and each seed's scores there: (steps,) and (3, seeds, steps), for the score and
    the two ends of its interval. NaN where a seed has none."""
    curves = [[p for p in curve if p.get(column) is not None] for curve in group.curves]
    tables = [np.array([(p["steps"], p[column], *ends(p, column)) for p in c]) for c in curves if c]
    if not tables:
        return _NOWHERE, np.empty((3, 0, 0))
    steps = np.unique(np.concatenate([table[:, 0] for table in tables]))
    steps = steps[np.unique(np.linspace(0, len(steps) - 1, MAX_POINTS).round().astype(int))]
    after = None if column in ("value", "regret") else np.nan  # a finished run keeps its policy
    scores = [
        [np.interp(steps, t[:, 0], t[:, i], np.nan, after) for t in tables] for i in (1, 2, 3)
    ]
    return steps, np.array(scores)


def _curve(group: Group, column: str, label: str, look: Look, has_band: bool = True) -> Series:
    """The interquartile mean. The band spans the seeds, or from ten on their middle half."""
    steps, scores = _sampled(group, column)
    if not steps.size:
        return Series("curve", steps, steps, "", look)
    middles, lows, highs = np.sort(scores, axis=1)  # NaN goes last
    seeds, middle = (~np.isnan(middles)).sum(axis=0), middle_of_present(middles.T)
    cut, at = seeds // 4 * (len(middles) >= 10), np.arange(len(steps))
    is_estimated = any(f"{column}_low" in point for point in group.points)
    band = (lows[cut, at], highs[seeds - 1 - cut, at])
    is_banded = is_estimated or (has_band and len(middles) > 1)
    return Series("curve", steps, middle, label, look, band if is_banded else None, is_estimated)


def _names(groups: Sequence[Group], column: str) -> dict[Group, str]:
    """With what sets a group's scores apart from the others'."""
    names = short_names(groups)
    is_mixed = len({g.behaviour for g in groups}) > 1, len({g.is_estimated for g in groups}) > 1
    for group in groups if column in ("value", "regret") else ():
        marks = [group.behaviour] * is_mixed[0] + ["estimated"] * is_mixed[1] * group.is_estimated
        names[group] += f" ({', '.join(marks)})" * bool(marks)
    return names


def _grid_looks(groups: Sequence[Group]) -> tuple[dict[Group, Look], list[Series]] | None:
    """For two swept settings, a colour for one and a dash for the other, and their legend."""
    sweep = only_sweep(groups)
    if sweep is None or len(sweep.settings) != 2 or len({g.is_estimated for g in groups}) > 1:
        return None
    first, second = sorted(sweep.settings, key=lambda setting: -len(sweep.levels(setting)))
    colours, dashes = sweep.levels(first), sweep.levels(second)
    if len(colours) > COLOURS or len(dashes) > DASHES or len({g.behaviour for g in groups}) > 1:
        return None
    keys = [(f"{sweep.name(first)}={text}", Look(i)) for i, text in enumerate(colours)]
    keys += [(f"{sweep.name(second)}={text}", Look(GREY, i)) for i, text in enumerate(dashes)]
    looks = {
        g: Look(colours.index(level(g, first)), dashes.index(level(g, second))) for g in groups
    }
    return looks, [Series("curve", _NOWHERE, _NOWHERE, *key) for key in keys]


def _spread(groups: Sequence[Group], most: int) -> tuple[list[Group], str]:
    """At most so many, in the study's order, and a word on the rest."""
    if len(groups) <= most:
        return list(groups), ""
    ranked = best_first(groups)
    chosen = {ranked[round(place)] for place in np.linspace(0, len(ranked) - 1, most)}
    note = f"{most} of {len(groups):,} agents, evenly spaced from the first in rank to the last"
    return [group for group in groups if group in chosen], note


def _steps_axis(series: Sequence[Series]) -> Axis:
    budgets = [each.x[-1] for each in series if each.x.size and each.x[-1] > 0] or [1]
    if max(budgets) > 20 * min(budgets):
        threshold = 10 ** int(math.log10(max(min(budgets) / 10, 1)))
        return Axis("training steps", "symlog", threshold, form="whole", holds=(0,))
    return Axis("training steps", form="whole", holds=(0,))


def _score_axis(groups: Sequence[Group], column: str, series: Sequence[Series]) -> Axis:
    if column == "value":
        return Axis(score_label(groups[0].typical["payoff"], groups))
    if column == "regret":
        return regret_axis_for(score_label("regret", groups), series)
    if column == "exploitability":
        return regret_axis_for(column, series)
    if column == "cumulative_regret":
        return Axis("cumulative regret" + ", at most" * groups[0].is_upper_bound, holds=(0,))
    return Axis(column)


def _rules(groups: Sequence[Group], column: str) -> list[Series]:
    row, rules = groups[0].typical, []
    if column == "value":
        label = "optimal" + ", at most" * groups[0].is_upper_bound
        rules.append(Series("rule", _NOWHERE, np.array([row["optimal"]]), label, Look(BLACK)))
    start = row.get("baseline_value")
    is_named = row["baseline"] != "untrained" and start is not None and math.isfinite(start)
    if is_named and column in ("value", "regret"):
        height = np.array([start if column == "value" else row["optimal"] - start])
        rules.append(
            Series("rule", _NOWHERE, height, f"baseline: {row['baseline']}", Look(GREY, 3))
        )
    return rules


def curves_panel(groups: Sequence[Group], column: str, agents: Sequence[str] = ()) -> Panel:
    """One game's agents together. `agents` fixes each one's look across games."""
    grid = _grid_looks(groups)
    shown, note = (list(groups), "") if grid else _spread(groups, MAX_LINES)
    order = agents if 0 < len(agents) <= MAX_LINES else [group.agent for group in shown]
    looks = grid[0] if grid else {group: look_of(order.index(group.agent)) for group in shown}
    names, has_bands = _names(groups, column), len(shown) <= MAX_BANDS
    lines = [_curve(group, column, names[group], looks[group], has_bands) for group in shown]
    rules = _rules(groups, column)
    axes = _steps_axis(lines), _score_axis(groups, column, lines + rules)
    keys = grid[1] + rules if grid else None
    return Panel(*axes, lines + rules, keys=keys, note=joined(note, infinities_note(lines)))


def _about(groups: Sequence[Group], has_bands: bool = True) -> str:
    seeds = max(len(group.rows) for group in groups)
    lines = ["Lines are interquartile means over seeds."] * (seeds > 1)
    if seeds > 1 and has_bands:
        lines.append(
            "Bands span all seeds" + ", or from ten on their middle half" * (seeds > 9) + "."
        )
    return " ".join(lines)


def _places(groups: Sequence[Group]) -> tuple[list[Group | None], int, str]:
    """Row by row, with the number of columns and a word on any that are left out."""
    sweep = only_sweep(groups)
    if sweep is not None and len(sweep.settings) == 2:
        down, across = sorted(sweep.settings, key=lambda setting: len(sweep.levels(setting)))
        rows, columns, cells = sweep.levels(down), sweep.levels(across), sweep.cells([down, across])
        if len(rows) <= len(columns) <= 5:
            found = (cells.get((row, column)) for row in rows for column in columns)
            return [cell[0] if cell else None for cell in found], len(columns), ""
    shown, note = _spread(groups, MAX_PANELS)
    return [*shown], 3 if len(shown) in (5, 6, 9) else 4, note


def _small_multiples(groups: Sequence[Group], game: str) -> Chart:
    (places, columns, left_out), names = _places(groups), _names(groups, "regret")
    shown = [group for group in places if group is not None]
    lines = {group: _curve(group, "regret", "", Look()) for group in shown}
    leader = best_first(shown)[0]
    label = f"for comparison: {names[leader]}"
    reference = replace(lines[leader], label=label, look=Look(GREY), ends=None, is_faint=True)
    rules = _rules(groups, "regret")
    x, y = _steps_axis([*lines.values()]), _score_axis(groups, "regret", [*lines.values(), *rules])
    panels = {
        group: Panel(x, y, [*rules, reference, line], names[group], note=infinities_note([line]))
        for group, line in lines.items()
    }
    caption = f"Regret during training on {game}, one panel to an agent. {_about(shown)}"
    if left_out:
        caption += f" It shows {left_out}; exactgym.plot.curves(DIR, agent=LABEL) draws any other."
    placed = [None if group is None else panels[group] for group in places]
    return Chart(placed, columns, caption, left_out, is_shared=True)


def learning_chart(groups: Sequence[Group], agents: Sequence[str]) -> Chart:
    game = groups[0].game
    if len(groups) > MAX_BANDS:
        chart = _small_multiples(groups, game)
    else:
        panels = [curves_panel(groups, column, agents) for column in ("value", "regret")]
        chart = Chart(panels, 2, f"Learning curves on {game}. {_about(groups)}")
    if any(point["is_estimated"] for group in groups for point in group.points):
        more = "Estimates come from playing, and their bands take in each run's 95% interval."
        return replace(chart, caption=f"{chart.caption.strip()} {more}")
    return chart


def training_chart(
    groups: Sequence[Group], metrics: Sequence[str], agents: Sequence[str]
) -> Chart | None:
    """All else that was recorded during training. `metrics` are columns."""
    points = [point for group in groups for point in group.points]
    candidates = ("cumulative_regret", "exploitability", *metrics)
    columns = [c for c in candidates if any(point.get(c) is not None for point in points)]
    if not columns:
        return None
    shown, rest = columns[:MAX_LINES], columns[MAX_LINES:]
    owners = [g for g in groups if any(p.get(c) is not None for c in shown for p in g.points)]
    panels = [curves_panel(owners, column, agents) for column in shown]
    about = _about(owners, len(owners) <= MAX_BANDS)
    caption = f"What else was recorded during training on {groups[0].game}. {about}"
    if set(shown) & set(metrics):
        caption += (
            " A metric is the agent's own; where it is missing or NaN, that seed is left out."
        )
    if len(owners) < len(groups):
        caption += " Agents that recorded none of these are not drawn."
    if rest:
        caption += f" For {listed(rest)}, use exactgym.plot.curves(DIR, NAME)."
    left_out = "" if panels[0].keys else _spread(owners, MAX_LINES)[1]
    panels = [replace(panel, note=infinities_note(panel.series)) for panel in panels]
    return Chart(panels, {1: 1, 2: 2, 4: 2}.get(len(panels), 3), caption, left_out)


def profiles_chart(agents: dict[str, list[Group]], order: Sequence[str]) -> Chart:
    """`agents` has each one's groups with a gain, best first."""
    thresholds, lines = np.linspace(0, 1 - 1e-6, 401), []
    for i, (agent, groups) in enumerate(list(agents.items())[:MAX_LINES]):
        rows = [[row for row in group.rows if row.get("gain") is not None] for group in groups]
        middle, low, high = (
            performance_profile(
                [[(row["gain"], *ends(row, "gain"))[part] for row in task] for task in rows],
                thresholds,
            )
            for part in range(3)
        )
        is_estimated = any("gain_low" in row for task in rows for row in task)
        label, band = agent + " (estimated)" * is_estimated, (low, high) if is_estimated else None
        look = look_of(order.index(agent) if len(order) <= MAX_LINES else i)
        lines.append(Series("steps", thresholds, middle, label, look, band, is_estimated))
    left_out = f"the first {MAX_LINES} of {len(agents):,} agents" * (len(agents) > MAX_LINES)
    axes = (
        Axis("gain", form="percent"),
        Axis("share of runs above that gain", form="percent", holds=(0, 1)),
    )
    caption = "Performance profiles, with games weighted equally."
    caption += " A band spans the 95% intervals of estimates." * any(s.ends for s in lines)
    return Chart([Panel(*axes, lines)], 1, caption, left_out)
