"""How much memory a game may take, and how exact is exact."""

import os
import warnings
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import NamedTuple

from .checks import InputError

MEMORY_VARIABLE = "EXACTGYM_MEMORY_GB"
DEFAULT_MEMORY_GB = 4.0
TIE = 1e-12  # actions this close to the best are all optimal
EXACT = 1e-10  # an error bound past this share of a value's scale is warned about
ROUNDING = 2.0**-53  # the most that one operation in float64 is off by, as a share of its result


class InexactWarning(UserWarning):
    """A result's error bound is wider than exactgym normally promises."""


def memory_limit() -> float:
    """In bytes."""
    text = os.environ.get(MEMORY_VARIABLE, str(DEFAULT_MEMORY_GB))
    try:
        limit = float(text)
    except ValueError:
        limit = 0.0
    if not limit > 0:
        raise InputError(
            f"{MEMORY_VARIABLE} is {text!r}. Set it to a number of gigabytes, such as 8."
        )
    return limit * 1e9


def reserve(size: float, advice: str) -> None:
    """Refuse work that needs more than the limit. `size` is in bytes."""
    if size > (limit := memory_limit()):
        needed = float(f"{min(size, 1e300) / 1e9:.3g}")
        raise InputError(
            f"This needs about {needed:,g} GB of memory, over the limit of "
            f"{limit / 1e9:g} GB. Lower {advice}; or raise the limit with the environment variable "
            f"{MEMORY_VARIABLE}."
        )


def reserve_table(states: float, outcomes: float, advice: str) -> None:
    """`reserve` for building, solving and simulating a table, before its `Footprint` is known."""
    reserve(300 * states + 90 * outcomes, advice)
    if states >= 2**30:
        raise InputError(
            f"This game has {states:,} states, more than a table holds. Lower {advice}."
        )


class Footprint(NamedTuple):
    """In bytes, the most that a table takes, with the game's own that it was made from.

    The figures are fitted to measured peaks, on tables that are each heavy in one of the three.
    Factors for sparse elimination are left out: they are only made where there is room for them.
    """

    solving: float
    evaluating: float  # with visits, mistakes, a critic's error and the optimal actions

    @classmethod
    def of(cls, nodes: int, choices: int, edges: int) -> "Footprint":
        return cls(
            120 * nodes + 40 * choices + 62 * edges, 220 * nodes + 120 * choices + 90 * edges
        )


def endless_play() -> InputError:
    return InputError(
        "Play can go on for so long that float64 cannot give a trustworthy value. Make the game "
        "end sooner, or add a discount or a horizon."
    )


def rounded_up(error: float) -> str:
    """Two digits that are still a bound."""
    return f"{float(Context(2, ROUND_CEILING).create_decimal(repr(float(error)))):.1e}"


def warn_inexact(value: float, error: float, what: str = "This value") -> None:
    """Give the bracket, rounded outwards to the digits that mean something. Refuse none at all."""
    if not error < float("inf"):
        raise endless_play()
    middle, reach = Decimal(value), Decimal(error)
    digits = max(middle.adjusted() - reach.adjusted(), 0) + 2
    low = Context(digits, ROUND_FLOOR).subtract(middle, reach)
    high = Context(digits, ROUND_CEILING).add(middle, reach)
    message = (
        f"{what} is only known to within {rounded_up(error)}: it lies between {low:g} and {high:g}."
    )
    warnings.warn(message, InexactWarning, stacklevel=2)
