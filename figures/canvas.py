"""What all drawings share: the colours, new figures, a user's axes, and fitting text."""

import textwrap

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from ..core.checks import InputError
from .files import encoded

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000")


class _NotebookFigure(Figure):
    """A figure that a notebook shows, though pyplot does not know of it."""

    def _repr_png_(self) -> bytes:
        return encoded(self, "png")


def new_figure(width: float, height: float, *, note: str = "") -> Figure:
    """Return a figure of that size in inches, which lays itself out, with `note` at its top."""
    figure = _NotebookFigure(figsize=(width, height), layout="constrained")
    if note:
        figure.suptitle(wrapped(note, width - 0.3, "small"), fontsize="small")
    return figure


def checked_axes(ax: object) -> Axes:
    """Return what a user gave as `ax`, if it is one axes."""
    if not isinstance(ax, Axes):
        raise InputError(f"ax is {ax!r}. Give one Matplotlib axes, as from plt.subplots().")
    return ax


def literal(text: object) -> str:
    """Return text that Matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def text_width(text: str, size: str = "medium") -> float:
    """Return the width in inches of its widest line."""
    font, measure = FontProperties(size=size), text_to_path.get_text_width_height_descent
    return max(measure(line, font, ismath=False)[0] for line in text.split("\n")) / 72


def wrapped(text: object, width: float, size: str = "medium") -> str:
    """Return `literal` text on as many lines as it needs to be at most `width` inches wide."""
    fitted = str(text)
    while (wide := text_width(fitted, size)) > width:
        longest = max(map(len, fitted.split("\n")))
        if longest == 1:
            break
        fitted = textwrap.fill(str(text), max(1, int(longest * width / wide)))
    return literal(fitted)
