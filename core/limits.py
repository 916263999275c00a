"""The limits on memory and time, and on the error of a result that is called exact."""

import os
import warnings
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import NamedTuple

from .checks import InputError

MEMORY_VARIABLE = "EXACTGYM_MEMORY_GB"
CAPTURE_VARIABLE = "EXACTGYM_CAPTURE_MINUTES"
DEFAULT_MEMORY_GB = 4.0
DEFAULT_CACHE_GB = 1.0
DEFAULT_CAPTURE_MINUTES = 20.0
TIE = 1e-12  # actions this close to the best are all optimal
EXACT = 1e-10  # an error bound past this share of a value's scale is warned about
ROUNDING = 2.0**-53  # the most that one operation in float64 is off by, as a share of its result


class InexactWarning(UserWarning):
    """The warning that a result is less certain than exactgym normally promises.

    It is given when `error` passes 1e-10 of the value's scale, and when expected visits cannot be
    checked.
    """


def _setting(variable: str, default: float, unit: str) -> float:
    """Return the positive number in an environment variable."""
    text = os.environ.get(variable, str(default))
    try:
        limit = float(text)
    except ValueError:
        limit = 0.0
    if not limit > 0:
        raise InputError(
            f"{variable} is {text!r}. Set it to a number of {unit}, such as {2 * default:g}."
        )
    return limit


def memory_limit() -> float:
    """Return the memory limit in bytes."""
    return _setting(MEMORY_VARIABLE, DEFAULT_MEMORY_GB, "gigabytes") * 1e9


def capture_limit() -> float:
    """Return the longest that a capture may be expected to take, in seconds."""
    return _setting(CAPTURE_VARIABLE, DEFAULT_CAPTURE_MINUTES, "minutes") * 60


def cache_limit() -> float:
    """Return the most bytes that stored captures may take on disk."""
    return _setting("EXACTGYM_CAPTURE_CACHE_GB", DEFAULT_CACHE_GB, "gigabytes") * 1e9


def reserve(size: float, advice: str) -> None:
    """Refuse work that needs more than the limit. `size` is in bytes."""
    if size > (limit := memory_limit()):
        needed = float(f"{min(size, 1e300) / 1e9:.3g}")
        raise InputError(
            f"This needs about {needed:,g} GB of memory, over the limit of "
            f"{limit / 1e9:g} GB. Lower {advice}; or raise the limit with the environment variable "
            f"{MEMORY_VARIABLE}."
        )


def table_bytes(states: float, outcomes: float) -> float:
    """Estimate what building, solving and simulating a table takes, before it is built."""
    return 300 * states + 90 * outcomes


def reserve_table(states: float, outcomes: float, advice: str) -> None:
    """Refuse a table that would be too large, before its `Footprint` is known."""
    reserve(table_bytes(states, outcomes), advice)
    if states >= 2**30:
        raise InputError(
            f"This game has {states:,} states, more than a table holds. Lower {advice}."
        )


class Footprint(NamedTuple):
    """The most bytes that a table takes, with the game's own that it was made from.

    The figures are fitted to measured peaks, on tables that are each heavy in nodes, in choices or
    in edges. Factors for sparse elimination are left out: they are only made where there is room.
    """

    solving: float
    evaluating: float  # with visits, mistakes, a critic's error and the optimal actions

    @classmethod
    def of(cls, nodes: int, choices: int, edges: int) -> "Footprint":
        """Return the footprint of a table of this size."""
        return cls(
            120 * nodes + 40 * choices + 62 * edges, 220 * nodes + 120 * choices + 90 * edges
        )


def endless_play() -> InputError:
    """Return the error for a value that float64 cannot bound."""
    return InputError(
        "Play can go on for so long that float64 cannot give a trustworthy value. Make the game "
        "end sooner, or add a discount or a time limit."
    )


def rounded_up(error: float) -> str:
    """Return an error bound to two digits, rounded so that it is still a bound."""
    return f"{float(Context(2, ROUND_CEILING).create_decimal(repr(float(error)))):.1e}"


def warn_inexact(value: float, error: float, what: str = "This value") -> None:
    """Warn with the bracket around `value`, rounded outwards. Refuse an infinite `error`."""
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
