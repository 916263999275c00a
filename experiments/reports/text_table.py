"""Tables of results that print to a terminal, Markdown, LaTeX or HTML. Text stays text in each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "\n": " ",
}


def percent(share: float | None, digits: int = 1) -> str:
    return "" if share is None else f"{share + 0.0:.{digits}%}".replace("-0.0%", "0.0%")


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{round(cell, 6) + 0.0:.6f}"
    return "" if cell is None else ("no", "yes")[cell] if isinstance(cell, bool) else str(cell)


@dataclass(frozen=True)
class TextTable:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    note: str = ""

    @property
    def cells(self) -> list[list[str]]:
        return [[_text(cell) for cell in row] for row in self.rows]

    @property
    def numeric(self) -> list[bool]:
        """By column, whether to align it to the right."""
        columns = zip(*self.cells, strict=True) if self.rows else [[]] * len(self.columns)
        return [
            all(re.fullmatch(r"([-+]?\d[-+\d.,e%: ()to]*|never|-?inf)?", c) for c in cells)
            for cells in columns
        ]

    def records(self) -> list[dict[str, Any]]:
        keys = [re.sub(r"\W+", "_", name).strip("_") for name in self.columns]
        return [dict(zip(keys, row, strict=True)) for row in self.rows]

    def markdown(self) -> str:
        def line(cells: Sequence[str]) -> str:
            safe = (
                re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", " ".join(cell.split())) for cell in cells
            )
            return f"| {' | '.join(safe)} |\n"

        rule = line(["---:" if right else "---" for right in self.numeric])
        return line(self.columns) + rule + "".join(map(line, self.cells))

    def latex(self) -> str:
        def line(cells: Sequence[str]) -> str:
            safe = (
                re.sub(r"[\\~^<>|\[\]\n&%$#_{}]", lambda m: _LATEX.get(m[0], "\\" + m[0]), c)
                for c in cells
            )
            return " & ".join(safe) + " \\\\\n"

        alignment = "".join("r" if right else "l" for right in self.numeric)
        head = "% Needs \\usepackage{booktabs}\n\\begin{tabular}{" + alignment + "}\n\\toprule\n"
        body = line(self.columns) + "\\midrule\n" + "".join(map(line, self.cells))
        return head + body + "\\bottomrule\n\\end{tabular}\n"


def at_most(is_upper_bound: bool) -> str:
    """To go before an optimum or a regret."""
    return "at most " if is_upper_bound else ""
