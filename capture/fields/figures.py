"""Closing the figures that a replay leaves open, since it may be stopped halfway through a plot."""

import sys

from ...core.undo import Undo


def figures_restorer() -> Undo:
    """Return what closes pyplot's newer figures, and makes the current one current again."""
    pyplot = sys.modules.get("matplotlib.pyplot")
    before = pyplot.get_fignums() if pyplot else []
    current = pyplot.gcf().number if pyplot and before else None

    def restore() -> None:
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            for number in {*pyplot.get_fignums()}.difference(before):
                pyplot.close(number)
            if current in pyplot.get_fignums() and pyplot.gcf().number != current:
                pyplot.figure(current)

    return restore
