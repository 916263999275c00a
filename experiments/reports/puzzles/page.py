"""A Markdown page with tables and figures."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from ..figure_files import save_figure
from ..text_table import TextTable


def points(change: float, digits: int = 2) -> str:
    return f"{round(100 * change, digits) + 0.0:.{digits}f}"


class Page:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.parts: list[str] = []

    def say(self, *paragraphs: str) -> None:
        self.parts += [textwrap.fill(text, 100, break_on_hyphens=False) for text in paragraphs]

    def table(self, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        self.parts.append(TextTable("", columns, rows).markdown().rstrip())

    def figure(self, name: str, about: str, figure: Figure) -> None:
        save_figure(figure, self.folder / "figures" / f"{name}.png", dpi=100)
        self.parts.append(f"![{about}](figures/{name}.png)")
