"""Saving a figure where a user asks, and the one figure that is of no game."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from ....core.checks import one_of
from ....evaluation.policy_maps import COLOURS
from ....exact import equal_area_circles
from ...store.files import write_file
from ..figures import encoded


def save(figure: Figure, path: Path, dpi: int = 130) -> None:
    kind = one_of("kind of figure file", path.suffix.lower(), (".png", ".pdf", ".svg"))
    write_file(path, encoded(figure, kind[1:], dpi))


def circles(counts: Sequence[int]) -> Figure:
    """The equal-area circles, with each region's area written in it."""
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
            spot *= (
                1.15 if bits.bit_count() == 1 else 1
            )  # a crescent's centroid hugs its inner edge
            axes.text(spot.real, spot.imag, f"{area:.3f}", ha="center", va="center")
        axes.set(
            xlim=(-1.6, 1.6),
            ylim=(-1.4, 1.6),
            aspect=1,
            title=f"centres {found.distance:.7f} apart",
        )
        axes.axis("off")
    return figure
