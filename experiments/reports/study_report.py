"""One offline HTML page for a study, with its figures and tables saved beside it."""

import base64
import re
import zipfile
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from ...core.checks import InputError
from ...core.limits import progress
from ...evaluation.diagnosis import in_words
from ...evaluation.policy_maps import Picture, draw
from ..store.files import to_json, write_file
from ..store.results import Stored, tables, to_csv
from . import comparison as findings
from . import figures

MOST_CURVES = 12  # games with figures; tables cover them all
MOST_PICTURES = 12
_OURS = re.compile(r"(\d\d-(curves|policy)-[\w-]*|profiles)\.(png|pdf)")


def _picture(run: dict[str, Any]) -> Picture:
    try:
        with np.load(run["folder"] / "picture.npz", allow_pickle=False) as stored:
            return Picture(run["picture"], dict(stored))
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{run['folder']} is damaged ({error}). Delete it and run the study again."
        ) from None


class _Album:
    """Saves each figure as PNG and PDF, and gives the page its own copy."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.names: set[str] = set()

    def add(self, figure: Figure, *words: str) -> str:
        name = re.sub(r"[^A-Za-z0-9]+", "-", " ".join(words)).strip("-")[:100]
        while f"{name}.png" in self.names:
            name += "-"
        png = figures.encoded(figure, "png")
        figure.set_layout_engine("none")  # it is laid out now, and doing so again is slow
        for kind, content in (("png", png), ("pdf", figures.encoded(figure, "pdf", 200))):
            write_file(self.folder / f"{name}.{kind}", content)
            self.names.add(f"{name}.{kind}")
        return "data:image/png;base64," + base64.b64encode(png).decode()

    def drop_stale(self) -> None:
        for path in self.folder.glob("*"):
            if _OURS.fullmatch(path.name) and path.name not in self.names:
                path.unlink()


def write_report(stored: Stored, folder: Path, regret: float | None = None) -> Path:
    games, album = findings.by_game(stored.runs), _Album(folder / "figures")
    agents = list(dict.fromkeys(run["agent_label"] for run in stored.runs))
    pictured, sections = max(1, MOST_PICTURES // max(len(games), 1)), []
    for i, (game, groups) in enumerate(games.items()):
        progress.get()("Writing the report", i, len(games))
        drawn, number = i < MOST_CURVES, f"{i + 1:02}"
        sections.append(
            {
                "game": game,
                "verdict": findings.verdict(groups),
                "ladder": findings.ladder(groups),
                "learning": findings.learning(groups, stored.regret if regret is None else regret),
                "misranked": findings.misranked(groups) if drawn else None,
                "curves": drawn
                and album.add(figures.curves(groups, agents), number, "curves", game),
                "settings": to_json(
                    {"game": groups[0].typical["settings"]}
                    | {g.agent: g.typical["agent_settings"] for g in groups}
                ),
                "policies": [
                    {
                        "agent": group.agent,
                        "seed": group.typical["seed"],
                        "image": album.add(
                            draw(_picture(group.typical), group.agent[:36]),
                            number,
                            "policy",
                            game,
                            group.agent,
                        ),
                        "lines": in_words(group.typical["diagnosis"]),
                        "mistakes": group.typical["diagnosis"]["mistakes"],
                    }
                    for group in groups[: pictured * drawn]
                ],
                "unpictured": len(groups) - len(groups[: pictured * drawn]),
            }
        )
    gains, main = findings.gains(games), findings.main_sheet(games)
    template = resources.files(__package__).joinpath("report.html.jinja").read_text("utf-8")
    pages = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    page = pages.from_string(template).render(
        study=stored,
        sections=sections,
        main=main,
        overall=findings.overall(games),
        profiles=gains and album.add(figures.profiles(gains, agents), "profiles"),
        versions=sorted({f"{k} {v}" for run in stored.runs for k, v in run["versions"].items()}),
    )
    runs, curves = tables(stored)
    outputs: dict[str, str | bytes] = {"runs.csv": to_csv(runs), "curves.csv": to_csv(curves)}
    for name, content in (
        outputs | {"table.md": main.markdown(), "table.tex": main.latex(), "report.html": page}
    ).items():
        write_file(folder / name, content)
    album.drop_stale()
    progress.get()("Writing the report", 1, 1)
    return folder / "report.html"
