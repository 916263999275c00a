"""What goes on the report's page, which is one offline file."""

import base64
import hashlib
import re
from collections.abc import Iterator, Sequence
from importlib import resources
from itertools import combinations
from typing import NamedTuple, TypeVar

import jinja2

from ...figures.files import Drawn
from ..store.files import to_json
from ..store.results import StoredStudy, by_error
from ..store.run import Run
from ..summaries.text_table import TextTable
from . import tables
from .comparison import Group
from .curve_charts import learning_chart, profiles_chart, training_chart
from .export import metric_columns
from .figure_jobs import Captioned, FigureJobs
from .search_charts import search_chart, search_errors, search_summary
from .sweep_charts import heat_map, settings_chart
from .sweeps import Sweep, overlaid
from .verdict import Contest, sweep_verdict, verdict

Item = TypeVar("Item")

MAX_DRAWN = 12  # games, sweeps and searches with figures, and policies
MAX_TOLD = 40  # games with a verdict and tables of their own
MAX_HEAT_MAPS = 3  # to a sweep
MAX_ROWS = 24  # of a table, before the rest are folded away
PHONE_LETTERS = 58


class PolicyFigure(NamedTuple):
    """The name of the figure of a group's median run."""

    name: str
    group: Group
    run: Run


class SweepFigures(NamedTuple):
    """The figures of one sweep, or of several that share a chart."""

    title: str
    figures: list[Captioned]
    undrawn_pairs: int


def _numbered(items: Sequence[Item]) -> Iterator[tuple[str, Item]]:
    """Yield the items that get figures, each after the number that starts its files' names."""
    return ((f"{i:02}", item) for i, item in enumerate(items[:MAX_DRAWN], 1))


class ReportPage:
    """A study's page. Making it asks `jobs` for its figures, and `render` takes them once drawn."""

    def __init__(self, study: StoredStudy, contests: list[Contest], sweeps: list[Sweep]) -> None:
        self.study, self.contests, self.sweeps, self.jobs = study, contests, sweeps, FigureJobs()
        self.groups = [group for contest in contests for group in contest.groups]
        self._runs = {stored.entry.id: stored for stored in study.runs}
        self._agents = list(dict.fromkeys(stored.entry.agent_label for stored in study.runs))
        self._metrics = list(metric_columns(study.runs).values())
        self.curves = {c: self._curves(number, c) for number, c in _numbered(contests)}
        self.policies = {c: list(self._policies(number, c)) for number, c in _numbered(contests)}
        charts = overlaid(sweeps)
        self.sweep_figures = [self._sweep(number, each) for number, each in _numbered(charts)]
        self.undrawn_sweeps = sum(map(len, charts[MAX_DRAWN:]))
        self.search_figures = dict(self._searches())
        gains, self.profiles = tables.by_agent(contests), None
        if any(len(groups) > 1 for groups in gains.values()):
            self.profiles = self.jobs.chart(profiles_chart(gains, self._agents), "profiles")

    def _curves(self, number: str, contest: Contest) -> list[Captioned]:
        charts = {
            "curves": learning_chart(contest.groups, self._agents),
            "training": training_chart(contest.groups, self._metrics, self._agents),
        }
        return [self.jobs.chart(c, number, kind, contest.game) for kind, c in charts.items() if c]

    def _policies(self, number: str, contest: Contest) -> Iterator[PolicyFigure]:
        """Yield a figure for each of a few agents; of more, for the first and the last in rank."""
        ranked, limit = contest.ranked, max(1, MAX_DRAWN // len(self.contests))
        for group in ranked if len(ranked) <= min(limit, 3) else [ranked[0], ranked[-1]][:limit]:
            stored = self._runs[group.median_run["id"]]
            label = contest.names[group] + " (estimated)" * stored.run.is_estimated
            name = self.jobs.policy(stored, label, number, "policy", contest.game, group.agent)
            yield PolicyFigure(name, group, stored.run)

    def _sweep(self, number: str, sweeps: Sequence[Sweep]) -> SweepFigures:
        sweep = sweeps[0]
        names = map(sweep.name, sweep.settings)
        figures = [self.jobs.chart(settings_chart(sweeps), number, "sweep", *names)]
        weighty = sorted(sweep.settings, key=lambda setting: not sweep.effects.get(setting))
        pairs = list(combinations(weighty, 2))
        for pair in pairs[:MAX_HEAT_MAPS]:
            across, up = sorted(pair, key=lambda setting: -len(sweep.levels(setting)))
            words = number, "sweep", "map", sweep.name(across), sweep.name(up)
            figures.append(self.jobs.chart(heat_map(sweep, across, up), *words))
        title = sweep.game if len(sweeps) > 1 else str(sweep)
        return SweepFigures(title, figures, len(pairs[MAX_HEAT_MAPS:]))

    def _searches(self) -> Iterator[tuple[int, Captioned]]:
        """Yield the figures of searches, each after its search's place in the study."""
        reruns = {(group.rows[0]["game_label"], group.agent): group for group in self.groups}
        for i, (number, search) in enumerate(_numbered(self.study.searches)):
            if search.trials:
                chart = search_chart(search, reruns.get((search.game, search.agent)))
                yield i, self.jobs.chart(chart, number, "search", search.game, search.agent)

    def settings(self, contest: Contest) -> str:
        """Return every setting as JSON. Agents that differ only as their labels say come once."""
        agents: dict[str, dict[str, object]] = {}
        for stored in (self._runs[group.rows[0]["id"]] for group in contest.groups):
            entry, own = stored.entry, stored.run.agent_settings
            settings = {k: "swept" if f"agent.{k}" in entry.swept else v for k, v in own.items()}
            if agents.setdefault(entry.agent_family or entry.agent_label, settings) != settings:
                agents[entry.agent_label] = own
        return to_json({"game": contest.run.settings, "agents": agents})

    def render(self, main: TextTable, drawn: dict[str, Drawn]) -> str:
        """Return the page as HTML."""
        versions = {f"{k} {v}" for each in self.study.runs for k, v in each.run.versions.items()}
        values = {"page": self, "main": main, "drawn": drawn, "versions": sorted(versions)}
        return templates().get_template("report.html.jinja").render(values)


def _is_wide(table: TextTable) -> bool:
    """Return whether a phone must show each row as a card."""
    columns = zip(table.columns, *table.cells, strict=True)
    words = (re.split(r"\s|(?<=_)|(?<=[a-z]-)", " ".join(column)) for column in columns)
    return sum(1 + max(map(len, each)) for each in words) > PHONE_LETTERS


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _script_hash() -> str:
    """Return what a Content-Security-Policy must name for the policy pictures' script to run."""
    template = resources.files(__package__).joinpath("policy_picture.html.jinja").read_text("utf-8")
    script = template.partition("<script>{% raw %}")[2].partition("{% endraw %}")[0]
    return "sha256-" + _base64(hashlib.sha256(script.encode()).digest())


def templates() -> jinja2.Environment:
    """Return the page's templates, with the limits and functions that they use."""
    loader, strict = jinja2.PackageLoader(__package__, "."), jinja2.StrictUndefined
    found = jinja2.Environment(loader=loader, undefined=strict, autoescape=True, trim_blocks=True)
    found.tests["wide"] = _is_wide
    found.filters.update(base64=_base64, verdict=verdict, sweep_verdict=sweep_verdict)
    found.filters.update(by_error=by_error, summary=search_summary, errors=search_errors)
    found.globals.update(max_rows=MAX_ROWS, max_drawn=MAX_DRAWN, max_told=MAX_TOLD)
    found.globals.update(tables=tables, script_hash=_script_hash())
    return found
