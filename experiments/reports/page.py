"""What goes on the report's page, which is one offline file."""

import re
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import jinja2

from ..store.files import to_json
from ..store.results import StoredRun, StoredStudy, by_error
from ..summaries.text_table import TextTable
from . import tables
from .comparison import Group
from .curve_charts import learning_chart, profiles_chart, training_chart
from .export import metric_columns
from .figure_jobs import Drawn, FigureJobs
from .search_charts import search_chart, search_errors, search_summary
from .sweep_charts import heat_map, settings_chart
from .sweeps import Sweep, overlaid
from .verdict import Contest, sweep_verdict, verdict

MAX_DRAWN = 12  # games, sweeps and searches with figures, and policies
MAX_TOLD = 40  # games with a verdict and tables of their own
MAX_HEAT_MAPS = 3  # to a sweep
MAX_ROWS = 24  # of a table, before the rest are folded away
PHONE_LETTERS = 58


def _pictured(contest: Contest, most: int) -> list[Group]:
    """All of a few agents; of more, the first and the last in rank."""
    ranked = contest.ranked
    if len(ranked) <= min(most, 3):
        return ranked
    return [ranked[0], ranked[-1]][:most]


def _settings(contest: Contest, runs: dict[str, StoredRun]) -> str:
    """Agents that differ only in what their labels say are given once."""
    agents: dict[str, Any] = {}
    for row in (group.rows[0] for group in contest.groups):
        stored = runs[row["id"]]
        fixed = stored.run.agent_settings.items()
        settings = {k: "swept" if f"agent.{k}" in stored.entry.swept else v for k, v in fixed}
        family = row["agent_family"] or row["agent_label"]
        if agents.setdefault(family, settings) != settings:
            agents[row["agent_label"]] = stored.run.agent_settings
    return to_json({"game": contest.run.settings, "agents": agents})


def _games(
    study: StoredStudy, contests: Sequence[Contest], album: FigureJobs
) -> list[dict[str, Any]]:
    runs = {stored.entry.id: stored for stored in study.runs}
    agents = list(dict.fromkeys(stored.entry.agent_label for stored in study.runs))
    metrics, sections = list(metric_columns(study.runs).values()), []
    for i, contest in enumerate(contests[:MAX_TOLD]):
        game, number, figures, policies = contest.game, f"{i + 1:02}", [], []
        if i < MAX_DRAWN:
            charts = {
                "curves": learning_chart(contest.groups, agents),
                "training": training_chart(contest.groups, metrics, agents),
            }
            figures = [album.chart(c, number, kind, game) for kind, c in charts.items() if c]
            for group in _pictured(contest, max(1, MAX_DRAWN // len(contests))):
                stored = runs[group.typical["id"]]
                name = contest.names[group] + " (estimated)" * stored.run.is_estimated
                words = number, "policy", game, group.agent
                drawing = album.policy(stored.folder, stored.run, name, *words)
                place = contest.ranked.index(group) + 1
                policies.append(
                    {"name": drawing, "group": group, "run": stored.run, "place": place}
                )
        sections.append(
            {
                "game": game,
                "agents": len(contest.groups),
                "verdict": verdict(contest),
                "figures": figures,
                "learning": tables.learning_table(contest, study.regret),
                "baselines": tables.baselines_table(contest),
                "misranking": tables.misranking_table(contest),
                "policies": policies,
                "settings": _settings(contest, runs),
            }
        )
    return sections


def _sweep(sweeps: Sequence[Sweep], album: FigureJobs, number: str) -> dict[str, Any]:
    sweep = sweeps[0]
    words = number, "sweep", *map(sweep.name, sweep.settings)
    figures = [album.chart(settings_chart(sweeps), *words)]
    weighty = sorted(sweep.settings, key=lambda setting: not sweep.effects.get(setting))
    pairs = list(combinations(weighty, 2))
    for pair in pairs[:MAX_HEAT_MAPS]:
        across, up = sorted(pair, key=lambda setting: -len(sweep.levels(setting)))
        words = number, "sweep", "map", sweep.name(across), sweep.name(up)
        figures.append(album.chart(heat_map(sweep, across, up), *words))
    title = sweep.game if len(sweeps) > 1 else str(sweep)
    return {"title": title, "figures": figures, "undrawn": len(pairs[MAX_HEAT_MAPS:])}


def _searches(
    study: StoredStudy, contests: Sequence[Contest], album: FigureJobs
) -> list[dict[str, Any]]:
    groups = {(g.rows[0]["game_label"], g.agent): g for c in contests for g in c.groups}
    sections = []
    for i, search in enumerate(study.searches):
        labels, figure = (search.game, search.agent), None
        if i < MAX_DRAWN and search.trials:
            chart = search_chart(search, groups.get(labels))
            figure = album.chart(chart, f"{i + 1:02}", "search", *labels)
        texts = {"summary": search_summary(search), "errors": search_errors(search)}
        sections.append(texts | {"figure": figure, "is_undrawn": i >= MAX_DRAWN})
    return sections


def outline(
    study: StoredStudy, contests: Sequence[Contest], sweeps: Sequence[Sweep], album: FigureJobs
) -> dict[str, Any]:
    """All that the page needs but the drawings, which it asks of `album`."""
    charts, gains = overlaid(sweeps), tables.by_agent(contests)
    order = list(dict.fromkeys(stored.entry.agent_label for stored in study.runs))
    is_across = any(len(groups) > 1 for groups in gains.values())
    has_duels = is_across or not sweeps
    return {
        "study": study,
        "old_defaults": tables.about_old_defaults([g for c in contests for g in c.groups]),
        "failures": by_error(study.failed),
        "games": _games(study, contests, album),
        "untold_games": len(contests[MAX_TOLD:]),
        "effects": [(str(sweep), sweep_verdict(sweep)) for sweep in sweeps[:MAX_TOLD]],
        "untold_sweeps": len(sweeps[MAX_TOLD:]),
        "sweeps": [_sweep(s, album, f"{i + 1:02}") for i, s in enumerate(charts[:MAX_DRAWN])],
        "undrawn_sweeps": sum(map(len, charts[MAX_DRAWN:])),
        "searches": _searches(study, contests, album),
        "gains": tables.gains_table(contests) if is_across else None,
        "profiles": album.chart(profiles_chart(gains, order), "profiles") if is_across else None,
        "duels": tables.duels_table(contests if has_duels else []),
        "versions": sorted({f"{k} {v}" for s in study.runs for k, v in s.run.versions.items()}),
    }


def _is_wide(table: TextTable) -> bool:
    """Whether a phone must show each row as a card."""
    columns = zip(table.columns, *table.cells, strict=True)
    words = (re.split(r"\s|(?<=_)|(?<=[a-z]-)", " ".join(column)) for column in columns)
    return sum(1 + max(map(len, each)) for each in words) > PHONE_LETTERS


def render_page(parts: dict[str, Any], main: TextTable, drawn: dict[str, Drawn]) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    pages.tests["wide"] = _is_wide
    script_hash = max((figure.script_hash for figure in drawn.values()), default="")
    limits = {"most_rows": MAX_ROWS, "most_drawn": MAX_DRAWN}
    return pages.get_template("report.html.jinja").render(
        parts | limits, main=main, drawn=drawn, script_hash=script_hash
    )
