"""A report's figures as jobs for other processes. Only a job imports Matplotlib."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

from ...core.progress import Scope, show_progress
from ...figures.charts import Chart, HeatMap
from ...figures.files import Drawn
from ..store.records import damaged
from ..store.results import StoredRun
from ..store.run import Run, read_policy_map

Job: TypeAlias = Callable[[], Drawn]
Share: TypeAlias = Callable[[list[Job]], list[Drawn]]

_POLICY_COST = 20  # in panels


class Captioned(NamedTuple):
    """The name of a figure that is yet to be drawn, and its caption."""

    name: str
    caption: str


def draw_chart(chart: Chart | HeatMap) -> Drawn:
    from ...figures.chart_plots import render

    return render(chart)


def draw_run(folder: Path, run: Run, name: str) -> Drawn:
    """Draw a stored run's policy under that name."""
    from ...figures.policy_picture import picture_of

    policy = read_policy_map(folder, run)
    try:
        policy.read_details()
    except (AttributeError, KeyError, TypeError, ValueError):
        raise damaged(folder / "picture.npz", "'details' cannot be read") from None
    return picture_of(policy, name)


def _one_by_one(jobs: list[Job]) -> Iterator[Drawn]:
    for done, job in enumerate(jobs):
        show_progress("Writing the report", done, len(jobs), Scope.JOB)
        yield job()


class FigureJobs:
    """The figures of a report, which are named as they are asked for and drawn together."""

    def __init__(self) -> None:
        self._jobs: dict[str, tuple[int, Job]] = {}

    def _add(self, cost: int, job: Job, words: tuple[str, ...]) -> str:
        """Keep a job, and return a file name of these words that no other has."""
        name = re.sub(r"[^A-Za-z0-9]+", "-", " ".join(words)).strip("-")[:100]
        name += "-" * (len(words) > 1 and name.count("-") < 2)  # its labels had no ASCII letter
        while name.lower() in map(str.lower, self._jobs):
            name += "-"
        self._jobs[name] = cost, job
        return name

    def chart(self, chart: Chart | HeatMap, *words: str) -> Captioned:
        """Ask for a chart, under a name made of `words`."""
        cost = len(chart.panels) if isinstance(chart, Chart) else 2
        return Captioned(self._add(cost, partial(draw_chart, chart), words), chart.caption)

    def policy(self, stored: StoredRun, label: str, *words: str) -> str:
        """Ask for a run's policy, and return the figure's name."""
        job = partial(draw_run, stored.folder.absolute(), stored.run, label)
        return self._add(_POLICY_COST, job, words)

    def draw(self, share: Share | None) -> dict[str, Drawn]:
        """Return every figure by name, drawn by `share` or else here, the costliest first."""
        names = sorted(self._jobs, key=lambda name: -self._jobs[name][0])
        jobs = [self._jobs[name][1] for name in names]
        return dict(zip(names, share(jobs) if share and jobs else _one_by_one(jobs), strict=True))
