"""The equal-area circles: solved for the command line, and drawn."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...core.checks import unknown
from ...exact import equal_area_circles
from ...exact.builtin.circles import Circles
from ...figures.files import save_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def solve_circles(settings: Mapping[str, Any], figure: Path | None = None) -> Circles:
    for name in settings:
        if name != "circles":
            raise unknown("setting", name, ["circles"])
    found = equal_area_circles(**settings)
    if figure is not None:
        save_figure(plot_circles([len(found.areas)]), figure)
    return found


def plot_circles(counts: Sequence[int]) -> "Figure":
    """The equal-area circles, with each region's area written in it."""
    from matplotlib.figure import Figure
    from matplotlib.patches import Circle

    from ...figures.policy_plots import COLOURS

    figure = Figure(figsize=(4.2 * len(counts), 4), layout="constrained")
    for axes, count in zip(figure.subplots(1, len(counts), squeeze=False)[0], counts, strict=True):
        found = equal_area_circles(count)
        angles = 2 * np.pi * np.arange(count) / count + (np.pi / 2 if count == 3 else 0)
        centres = found.distance / (2 * np.sin(np.pi / count)) * np.exp(1j * angles)
        for centre, colour in zip(centres, COLOURS, strict=False):
            axes.add_patch(Circle((centre.real, centre.imag), 1, fc=f"{colour}40", ec="black"))
        x, y = np.meshgrid(*[np.linspace(-1.6, 1.6, 400)] * 2)
        region = sum((np.abs(x + 1j * y - centre) < 1) << i for i, centre in enumerate(centres))
        for bits in range(1, 2**count):
            inside, area = region == bits, list(found.areas.values())[bits.bit_count() - 1]
            spot = x[inside].mean() + 1j * y[inside].mean()
            if bits.bit_count() == 1:  # a crescent's centroid hugs its inner edge
                spot *= 1.15
            axes.text(spot.real, spot.imag, f"{area:.3f}", ha="center", va="center")
        axes.set(
            xlim=(-1.6, 1.6),
            ylim=(-1.4, 1.6),
            aspect=1,
            title=f"centres {found.distance:.7f} apart",
        )
        axes.axis("off")
    return figure
