"""Fitting text to a width in a figure, before the figure is drawn."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

KEY_WIDTH = 0.6  # inches, of a legend's mark and the gaps around it


def inches(text: str, size: str = "medium") -> float:
    """The width of its widest line."""
    font = FontProperties(size=size)
    widths = (
        text_to_path.get_text_width_height_descent(line, font, ismath=False)[0]
        for line in text.split("\n")
    )
    return max(widths) / 72


def wrapped(text: object, width: float, size: str = "medium") -> str:
    """On as many lines as it needs to be at most `width` inches wide."""
    fitted = str(text)
    while (wide := inches(fitted, size)) > width:
        longest = max(map(len, fitted.split("\n")))
        if longest == 1:
            break
        fitted = textwrap.fill(str(text), max(1, int(longest * width / wide)))
    return fitted


def legend_columns(labels: Sequence[str], width: float) -> int:
    """The most that fit in `width` inches."""
    widths = np.array([inches(label) + KEY_WIDTH for label in labels])
    for columns in range(len(widths), 1, -1):
        if sum(column.max() for column in np.array_split(widths, columns)) <= width:
            return columns
    return 1
