"""Tables of results that print to a terminal, Markdown or HTML. Text stays text in each."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

_NUMBER = re.compile(r"(at most )?≈?\[?([-+]?\d|never|-?inf)([-+\d.,e%: ()\[\]to]|never|inf)*|")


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
        return [all(map(_NUMBER.fullmatch, cells)) for cells in columns]

    def tidied(self, kept: Collection[str]) -> "TextTable":
        """Without repeated rows and empty columns. Of the other columns not `kept`, the note takes
        over those that are constant or that repeat another."""
        rows = list(dict.fromkeys(map(tuple, self.cells)))
        shown: list[tuple[str, tuple[str, ...]]] = []
        constants, repeats = [], []
        for name, cells in zip(self.columns, zip(*rows, strict=True), strict=bool(rows)):
            twins = [other for other, theirs in shown if theirs == cells]
            if not any(cells):
                continue
            if name not in kept and len(set(cells)) == 1:
                constants.append(f"{name[0].upper()}{name[1:]}: {cells[0]}.")
            elif name not in kept and twins and len(rows) > 1:
                repeats.append(f"In every row, {name} is the same as {twins[0].strip()}.")
            else:
                shown.append((name, cells))
        notes = [*constants, *repeats, self.note]
        rows = list(zip(*(cells for _, cells in shown), strict=True))
        return TextTable(self.title, [n for n, _ in shown], rows, " ".join(filter(None, notes)))

    def records(self) -> list[dict[str, Any]]:
        keys = [re.sub(r"\W+", "_", name).strip("_") for name in self.columns]
        return [dict(zip(keys, row, strict=True)) for row in self.rows]

    def markdown(self) -> str:
        def plain(text: str) -> str:
            return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", " ".join(text.split()))

        def line(cells: Sequence[str]) -> str:
            return f"| {' | '.join(c if _NUMBER.fullmatch(c) else plain(c) for c in cells)} |\n"

        rule = line(["---:" if right else "---" for right in self.numeric])
        note = f"\n{plain(self.note)}\n" if self.note else ""
        return line(self.columns) + rule + "".join(map(line, self.cells)) + note


def at_most(is_upper_bound: bool) -> str:
    """To go before an optimum or a regret."""
    return "at most " if is_upper_bound else ""
