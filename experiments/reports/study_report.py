"""One offline HTML page for a study, with its figures and tables saved beside it."""

import base64
import re
from dataclasses import dataclass, replace
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from ...core.checks import number
from ...core.progress import notice, show_progress
from ...evaluation.policy_plots import plot_policy
from ..store.files import to_json, write_file
from ..store.results import StoredStudy, by_error, read_results
from ..store.run import read_policy_map
from . import comparison, figures
from .comparison import Group
from .export import tables, to_csv, write_tensorboard
from .figure_files import encoded

REPORT_FILES = ("report.html", "runs.csv", "curves.csv", "table.md", "table.tex", "figures")
MOST_CURVES = 12  # games with figures; tables cover them all
MOST_PICTURES = 12
_OURS = re.compile(r"(\d\d-(curves|policy)-[\w-]*|profiles)\.(png|pdf)")


@dataclass(frozen=True)
class Report:
    study: StoredStudy
    games: dict[str, list[Group]]
    page: Path


class _Album:
    """Saves each figure as PNG and PDF, and gives the page its own copy."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.names: set[str] = set()

    def add(self, figure: Figure, *words: str) -> str:
        name = re.sub(r"[^A-Za-z0-9]+", "-", " ".join(words)).strip("-")[:100]
        while f"{name}.png" in self.names:
            name += "-"
        png = encoded(figure, "png")
        figure.set_layout_engine("none")  # it is laid out now, and doing so again is slow
        for kind, content in (("png", png), ("pdf", encoded(figure, "pdf", 200))):
            write_file(self.folder / f"{name}.{kind}", content)
            self.names.add(f"{name}.{kind}")
        return "data:image/png;base64," + base64.b64encode(png).decode()

    def drop_stale(self) -> None:
        for path in self.folder.glob("*"):
            if _OURS.fullmatch(path.name) and path.name not in self.names:
                path.unlink()


def _policy_part(group: Group, album: _Album, number: str) -> dict[str, Any]:
    figure = plot_policy(read_policy_map(group.middle.folder, group.typical), group.agent[:36])
    return {
        "agent": group.agent,
        "seed": group.middle.entry.seed,
        "image": album.add(figure, number, "policy", group.game, group.agent),
        "diagnosis": group.typical.diagnosis,
    }


def _page(study: StoredStudy, games: dict[str, list[Group]], album: _Album) -> str:
    agents = list(dict.fromkeys(stored.entry.agent_label for stored in study.runs))
    most_pictured, sections = max(1, MOST_PICTURES // max(len(games), 1)), []
    for i, (game, groups) in enumerate(games.items()):
        show_progress("Writing the report", i, len(games))
        drawn, number = i < MOST_CURVES, f"{i + 1:02}"
        pictured = groups[:most_pictured] if drawn else []
        settings = {"game": groups[0].typical.settings}
        settings |= {group.agent: group.typical.agent_settings for group in groups}
        sections.append(
            {
                "game": game,
                "is_upper_bound": groups[0].typical.is_upper_bound,
                "verdict": comparison.verdict(groups),
                "ladder": comparison.ladder(groups),
                "learning": comparison.learning(groups, study.regret),
                "misranked": comparison.misranked(groups) if drawn else None,
                "curves": drawn
                and album.add(figures.curves(groups, agents), number, "curves", game),
                "settings": to_json(settings),
                "policies": [_policy_part(group, album, number) for group in pictured],
                "unpictured": len(groups) - len(pictured),
            }
        )
    gains = comparison.gains(games)
    template = resources.files(__package__).joinpath("report.html.jinja").read_text("utf-8")
    pages = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    return pages.from_string(template).render(
        study=study,
        sections=sections,
        main=comparison.main_table(games),
        overall=comparison.overall(games),
        profiles=gains and album.add(figures.profiles(gains, agents), "profiles"),
        versions=sorted({f"{k} {v}" for each in study.runs for k, v in each.run.versions.items()}),
    )


def write_report(folder: Path, regret: float | None = None, tensorboard: bool = False) -> Report:
    """From what a study's folder, or a run's, holds. `regret` stands in for the study's own."""
    goal = None if regret is None else number("regret", regret, 0)
    study = read_results(folder)
    study = study if goal is None else replace(study, regret=goal)
    for failure in by_error(study.failed):  # first, since a full disk would stop the rest
        notice(f"Failed: {failure}")
    games, album = comparison.by_game(study.runs), _Album(folder / "figures")
    main, (runs, curves) = comparison.main_table(games), tables(study)
    outputs: dict[str, str | bytes] = {
        "runs.csv": to_csv(runs),
        "curves.csv": to_csv(curves),
        "table.md": main.markdown(),
        "table.tex": main.latex(),
        "report.html": _page(study, games, album),
    }
    for name, content in outputs.items():
        write_file(folder / name, content)
    album.drop_stale()
    show_progress("Writing the report", 1, 1)
    if tensorboard:
        write_tensorboard(study, folder)
    return Report(study, games, folder / "report.html")
