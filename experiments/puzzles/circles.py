"""The equal-area circles, for `exactgym solve circles`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...core.checks import unknown
from ...exact.builtin.circles import Circles, equal_area_circles
from ...figures.files import encoded, file_kind
from ..store.files import write_file


def solve_circles(settings: Mapping[str, Any], figure: Path | None = None) -> Circles:
    """Solve the puzzle for the settings that a user gave, and draw it to `figure` if asked."""
    for name in settings:
        if name != "circles":
            raise unknown("setting", name, ["circles"])
    found = equal_area_circles(**settings)
    if figure is not None:
        from ...figures.puzzle_plots import plot_circles

        write_file(figure, encoded(plot_circles(found), file_kind(figure)))
    return found
