"""A report's figures as jobs for other processes. Only a job imports Matplotlib."""

import base64
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from ...core.progress import show_progress
from ..store.run import Run
from .charts import Chart, HeatMap

Share: TypeAlias = Callable[[list[Callable[[], Any]]], list[Any]]

_POLICY_COST = 20  # in panels


@dataclass(frozen=True)
class Drawn:
    png: bytes
    pdf: bytes
    inches: float = 0.0
    cells: dict[str, Any] = field(default_factory=dict)  # of a policy, with `script_hash`
    script_hash: str = ""

    @property
    def image(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.png).decode()


def draw_chart(chart: Chart | HeatMap) -> Drawn:
    from ...figures.chart_plots import render

    return Drawn(*render(chart))


def draw_run(folder: Path, run: Run, name: str) -> Drawn:
    from .policy_picture import draw_policy, script_hash

    picture = draw_policy(folder, run, name)
    return Drawn(picture.png, picture.pdf, cells=picture.cells, script_hash=script_hash())


def one_by_one(jobs: list[Callable[[], Any]]) -> list[Any]:
    results: list[Any] = []
    for job in jobs:
        show_progress("Writing the report", len(results), len(jobs))
        results.append(job())
    return results


class FigureJobs:
    """Names each figure, and later has them all drawn."""

    def __init__(self) -> None:
        self._jobs: dict[str, tuple[int, Callable[[], Drawn]]] = {}

    def _add(self, cost: int, job: Callable[[], Drawn], words: tuple[str, ...]) -> str:
        name = re.sub(r"[^A-Za-z0-9]+", "-", " ".join(words)).strip("-")[:100]
        name += "-" * (len(words) > 1 and name.count("-") < 2)  # its labels had no ASCII letter
        while name.lower() in map(str.lower, self._jobs):
            name += "-"
        self._jobs[name] = cost, job
        return name

    def chart(self, chart: Chart | HeatMap, *words: str) -> dict[str, str]:
        cost = len(chart.panels) if isinstance(chart, Chart) else 2
        return {"name": self._add(cost, partial(draw_chart, chart), words), "about": chart.caption}

    def policy(self, folder: Path, run: Run, label: str, *words: str) -> str:
        return self._add(_POLICY_COST, partial(draw_run, folder.absolute(), run, label), words)

    def draw(self, share: Share) -> dict[str, Drawn]:
        names = sorted(self._jobs, key=lambda name: -self._jobs[name][0])
        drawn = share([self._jobs[name][1] for name in names]) if names else []
        return dict(zip(names, drawn, strict=True))
