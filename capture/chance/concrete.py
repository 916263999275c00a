"""Holding a run with placeholders for its draws to a *concrete* replay, which has real numbers."""

from collections.abc import Callable
from typing import NamedTuple

from .paths import Chance, Path, replay
from .signals import Refusal


class ConcreteDraws(NamedTuple):
    """The draws of one branch, with a real float for each continuous one."""

    chance: Chance
    path: Path  # of the other draws
    floats: list[float]

    @classmethod
    def of(cls, chance: Chance) -> "ConcreteDraws | None":
        """Return those of the latest run; None if an interval is too narrow to hold a float."""
        floats = [middle for each in chance.uniforms if (middle := each.middle()) is not None]
        path = tuple([i for at, i in enumerate(chance.path) if at not in chance.splits])
        return cls(chance, path, floats) if len(floats) == len(chance.uniforms) else None

    def passes(self, test: Callable[[], bool]) -> bool:
        """Return whether `test` makes just these draws, and gives True."""
        return replay(self.chance, test, self.path, floats=self.floats) is True

    def refusal(self, call: str) -> Refusal:
        """Return the refusal of a call that plays differently with these draws."""
        drawn = ", ".join(f"{each:.6g}" for each in self.floats[:5])
        return Refusal(
            f"plays differently with ordinary numbers than with those that stand for them in a "
            f"capture: in {call}{f', where it draws {drawn}' * bool(drawn)}. It may test the "
            "exact type of a draw, a step counter or a total, as type(x) is float does, or print "
            "one into its state. Use such a number only in arithmetic and comparisons."
        )
