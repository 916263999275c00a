"""Charts of regret against a sweep's settings."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..statistics import FEWEST_SEEDS
from .charts import (
    COLOURS,
    Axis,
    Chart,
    HeatMap,
    Look,
    Panel,
    Series,
    finite,
    infinities_note,
    joined,
    look_of,
    names_axis,
    regret_axis,
    regret_axis_for,
    score_label,
    setting_axis,
)
from .comparison import Group, Score, pooled_regret
from .sweeps import Sweep, level
from .wording import ESTIMATED, listed, written

MAX_WRITTEN = 8  # cells along a side of a heat map that carries its numbers


def _series(
    groups: Sequence[Group], setting: str, places: dict[str, float], label: str, look: Look
) -> list[Series]:
    """Each level's score, over faint dots for its runs if they are too few for an interval."""
    cells: dict[str, list[Group]] = {text: [] for text in places}
    for group in groups:
        cells[level(group, setting)].append(group)
    x = np.array(list(places.values()))
    scores = [pooled_regret(cell) if cell else Score(np.nan) for cell in cells.values()]
    y, low, high = np.array([score[:3] for score in scores], dtype=float).T
    is_estimated = any(score.is_estimated for score in scores)
    dots = [
        (places[text], regret)
        for (text, cell), score in zip(cells.items(), scores, strict=True)
        if score.low is None and sum(len(group.rows) for group in cell) > 1
        for group in cell
        for regret in group.each("regret")
    ]
    found = [Series("joined", x, y, label, look, (low, high), is_estimated)]
    if dots:
        across, up = np.array(dots).T
        found.insert(0, Series("dots", across, up, look=look, is_faint=True))
    return found


def _pooled_over(sweep: Sweep, shown: Sequence[str]) -> str:
    rest = [sweep.name(setting) for setting in sweep.settings if setting not in shown]
    return f"pooled over {rest[0] if len(rest) == 1 else 'the other settings'}" if rest else ""


def _lines(sweeps: Sequence[Sweep], setting: str) -> tuple[dict[str, list[Group]], str, str]:
    """Each line's groups by its label, with the legend's title and a word on any pooling."""
    sweep = sweeps[0]
    if len(sweeps) > 1:
        return {each.agent: each.groups for each in sweeps}, "", ""
    rest = [other for other in sweep.settings if other != setting]
    if len(rest) == 1 and len(sweep.levels(rest[0])) <= COLOURS:
        cells = sweep.cells(rest)
        return {text: cells[text,] for text in sweep.levels(rest[0])}, sweep.name(rest[0]), ""
    return {"": sweep.groups}, "", _pooled_over(sweep, [setting])


def sweep_panel(sweeps: Sequence[Sweep], setting: str) -> Panel:
    """Of one sweep, or of several agents' over the same single setting."""
    whole = replace(sweeps[0], groups=[group for sweep in sweeps for group in sweep.groups])
    numbers, levels, name = whole.numbers(setting), whole.levels(setting), whole.name(setting)
    x = setting_axis(name, numbers) if numbers else names_axis(name, levels)
    places = {text: numbers.get(text, float(i)) for i, text in enumerate(levels)}
    (lines, keys_title, pooled), series = _lines(sweeps, setting), []
    is_mixed = len({group.is_estimated for group in whole.groups}) > 1
    for i, (label, groups) in enumerate(lines.items()):
        mark = " (estimated)" * (is_mixed and bool(label) and any(g.is_estimated for g in groups))
        for each in _series(groups, setting, places, label + mark, look_of(i)):
            kind = "points" if each.kind == "joined" and not numbers else each.kind
            series.append(replace(each, kind=kind, shift=3.0 * (i - (len(lines) - 1) / 2)))
    y = regret_axis_for(score_label("regret", whole.groups), series)
    note = joined(pooled, infinities_note(series))
    return Panel(x, y, series, keys_title=keys_title, note=note)


def _about(groups: Sequence[Group]) -> str:
    seeds = [len(group.rows) for group in groups]
    lines = ["Points are interquartile means over seeds."] * (max(seeds) > 1)
    if max(seeds) >= FEWEST_SEEDS:
        lines.append("Intervals are 95%, by bootstrap.")
    if min(seeds) < FEWEST_SEEDS and (max(seeds) > 1):
        lines.append(f"With fewer than {FEWEST_SEEDS} seeds, faint dots show the runs.")
    if any(group.is_estimated for group in groups):
        lines.append("Hollow points are estimates, whose intervals cover the noise of playing too.")
    return " ".join(lines)


def _holes(sweep: Sweep) -> str:
    missing = np.prod([len(sweep.levels(s)) for s in sweep.settings]) - len(sweep.groups)
    return f" Combinations without a finished run: {missing:,}." * bool(missing > 0)


def settings_chart(sweeps: Sequence[Sweep]) -> Chart:
    groups, sweep = [group for each in sweeps for group in each.groups], sweeps[0]
    panels = [sweep_panel(sweeps, setting) for setting in sweep.settings]
    y = regret_axis_for(panels[0].y.label, [each for panel in panels for each in panel.series])
    names = listed([sweep.name(setting) for setting in sweep.settings], 12)
    about = f"on {sweep.game}" if len(sweeps) > 1 else f"for {sweep}"
    caption = f"Regret against {names}, {about}. {_about(groups)}".strip() + _holes(sweep)
    if any(panel.note.startswith("pooled") for panel in panels):
        caption += " A pooled point is the interquartile mean of all the runs that have its value."
    columns = {1: 1, 2: 2, 4: 2}.get(len(panels), 3)
    return Chart([replace(p, y=y) for p in panels], columns, caption, has_one_legend=False)


def _two_digits(number: float) -> str:
    return f"{number:.0f}" if abs(number) >= 9.95 else f"{round(number, 9) + 0.0:#.2g}"


def _cell_text(score: Score) -> str:
    return written(score, _two_digits).replace(" [", "\n[")


def heat_map(sweep: Sweep, across: str, up: str) -> HeatMap:
    xs, ys, cells = sweep.levels(across), sweep.levels(up), sweep.cells([across, up])
    scores = [[pooled_regret(cells[x, y]) if (x, y) in cells else None for x in xs] for y in ys]
    values = np.array([[np.nan if s is None else s.value for s in row] for row in scores])
    texts = [["no runs" if s is None else _cell_text(s) for s in row] for row in scores]
    is_written = max(len(xs), len(ys)) <= MAX_WRITTEN
    colour: Axis = regret_axis(score_label("regret", sweep.groups), finite(values), finite())
    pooled = _pooled_over(sweep, [across, up])
    caption = f"Regret by {sweep.name(across)} and {sweep.name(up)}, for {sweep}"
    caption += f", {pooled}." if pooled else "."
    if pooled or any(len(group.rows) > 1 for group in sweep.groups):
        has_intervals = is_written and any("[" in text for row in texts for text in row)
        caption += " Cells are interquartile means" + ", with 95% intervals" * has_intervals + "."
    if any(group.is_estimated for group in sweep.groups):
        where = f"{ESTIMATED} marks them." if is_written else "the table gives their intervals."
        caption += f" It holds estimates from playing: {where}"
    blank = "grey: no runs, or infinite" * (not is_written and not np.isfinite(values).all())
    axes = names_axis(sweep.name(across), xs), names_axis(sweep.name(up), ys)
    return HeatMap(*axes, colour, values, texts * is_written, caption, joined(pooled, blank))
