"""A Markdown page with tables and figures."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ...figures.chart_plots import chart_file
from ...figures.charts import Chart
from ...figures.files import encoded
from ..store.written import OwnFiles
from ..summaries.text_table import TextTable, fixed

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def points(change: float, digits: int = 2) -> str:
    """Return a change of win probability in percentage points."""
    return fixed(100 * change, digits)


class Page:
    """A page that is built part by part, and then written with its figures to a folder."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._writer = folder, OwnFiles(folder, "answers")
        self.parts: list[str] = []

    def say(self, *paragraphs: str) -> None:
        self.parts += [textwrap.fill(text, 100, break_on_hyphens=False) for text in paragraphs]

    def table(self, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        self.parts.append(TextTable("", columns, rows).markdown().rstrip())

    def figure(self, name: str, about: str, figure: "Figure | Chart") -> None:
        if isinstance(figure, Chart):
            png = chart_file(figure, "png")
        else:
            png = encoded(figure, "png", 100)
        self.parts.append(f"![{about}]({self._writer.add(f'figures/{name}.png', png)})")

    def save(self, name: str) -> Path:
        """Write the page with its figures, and return where it is."""
        place = self._writer.add(name, "\n\n".join(self.parts) + "\n")
        self._writer.finish()
        return self._folder / place
