"""The drawings for the source puzzles that are no `Chart`: maps of the dice race, and circles.

A map of the race is an array [their score, my score].
"""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from ..core.arrays import Bools, Floats
from .canvas import COLOURS, new_figure
from .maps import PolicyMap
from .policy_plots import plot_actions

OFTEN = 0.002  # visits a game, at the outline of where a player goes


def plot_switching(
    title: str, best: PolicyMap | Floats, advantage: Floats, visits: Sequence[Floats]
) -> Figure:
    """Return a figure of the best die, beside its advantage over the standard one.

    Args:
        title: the figure's own.
        best: the optimal policy; or among many dice, the standard deviation of the best one.
        advantage: in percentage points.
        visits: those of the first player and of the second, or of either.
    """
    figure = new_figure(9.5, 4.4)
    figure.suptitle(title)
    left, right = figure.subplots(1, 2, sharey=True)
    if isinstance(best, PolicyMap):
        plot_actions({left: best.optimal}, best)
    else:
        mesh = left.pcolormesh(best, cmap="viridis")
        figure.colorbar(mesh, ax=left, label="its standard deviation (white: a tie)")
    mesh = right.pcolormesh(advantage.clip(0.01, 10), cmap="magma_r", norm="log")
    figure.colorbar(mesh, ax=right, label="points over the standard die")
    for each, dashes in zip(visits, ("solid", "dashed"), strict=False):
        right.contour(each, [OFTEN], colors=COLOURS[0], linestyles=dashes, linewidths=1)
    left.set(title="the best die", xlabel="my score", ylabel="their score")
    right.set(title="what this one choice is worth", xlabel="my score")
    return figure


def plot_regions(regions: Mapping[str, Bools]) -> Figure:
    """Return a figure of sets of scores, side by side under their titles."""
    figure = new_figure(9.5, 3.4)
    for axes, title in zip(figure.subplots(1, len(regions), sharey=True), regions, strict=True):
        axes.pcolormesh(regions[title], cmap="Blues", vmax=1.3)
        axes.set(title=title, xlabel="my score", ylabel="their score")
        axes.label_outer()
    return figure


def plot_circles(*solutions: tuple[float, Mapping[str, float]]) -> Figure:
    """Return a figure of overlapping unit circles, with each region's area written in it.

    A solution is the distance between centres, and the area inside one circle, two, and so on.
    """
    figure = new_figure(4.2 * len(solutions), 4)
    x, y = np.meshgrid(*[np.linspace(-1.6, 1.6, 400)] * 2)
    for i, (distance, areas) in enumerate(solutions, 1):
        axes, count = figure.add_subplot(1, len(solutions), i), len(areas)
        angles = 2 * np.pi * np.arange(count) / count + (np.pi / 2 if count == 3 else 0)
        centres = distance / (2 * np.sin(np.pi / count)) * np.exp(1j * angles)
        for centre, colour in zip(centres, COLOURS, strict=False):
            axes.add_patch(Circle((centre.real, centre.imag), 1, fc=f"{colour}40", ec="black"))
        region = sum((np.abs(x + 1j * y - centre) < 1) << i for i, centre in enumerate(centres))
        for bits in range(1, 2**count):
            inside, area = region == bits, list(areas.values())[bits.bit_count() - 1]
            spot = x[inside].mean() + 1j * y[inside].mean()
            if bits.bit_count() == 1:  # a crescent's centroid hugs its inner edge
                spot *= 1.15
            axes.text(spot.real, spot.imag, f"{area:.3f}", ha="center", va="center")
        axes.set(xlim=(-1.6, 1.6), ylim=(-1.4, 1.6), aspect=1)
        axes.set_title(f"centres {distance:.7f} apart")
        axes.axis("off")
    return figure
