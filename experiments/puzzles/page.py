"""A Markdown page with tables and figures."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from ...figures.files import encoded
from ..store.written import Writer
from ..summaries.text_table import TextTable


def points(change: float, digits: int = 2) -> str:
    return f"{round(100 * change, digits) + 0.0:.{digits}f}"


class Page:
    def __init__(self, folder: Path) -> None:
        self._folder, self._writer = folder, Writer(folder, "answers")
        self.parts: list[str] = []

    def say(self, *paragraphs: str) -> None:
        self.parts += [textwrap.fill(text, 100, break_on_hyphens=False) for text in paragraphs]

    def table(self, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        self.parts.append(TextTable("", columns, rows).markdown().rstrip())

    def figure(self, name: str, about: str, figure: Figure) -> None:
        place = self._writer.add(f"figures/{name}.png", encoded(figure, "png", dpi=100))
        self.parts.append(f"![{about}]({place})")

    def save(self, name: str) -> Path:
        """Write the page with its figures, and return where it is."""
        place = self._writer.add(name, "\n\n".join(self.parts) + "\n")
        self._writer.finish()
        return self._folder / place
