"""How much memory a game may take, and how exact is exact."""

import os
import warnings

from .checks import InputError

MEMORY_VARIABLE = "EXACTGYM_MEMORY_GB"
DEFAULT_MEMORY_GB = 4.0
TIE = 1e-12  # actions this close to the best are all optimal
EXACT = 1e-10  # the error bound promised where states repeat
USELESS = 1e-6  # a bound past this is refused; one in between is warned about


class InexactWarning(UserWarning):
    """A result's error bound is wider than exactgym normally promises."""


def reserve(size: float, advice: str) -> None:
    """Refuse work that needs more than the limit. `size` is in bytes."""
    text = os.environ.get(MEMORY_VARIABLE, str(DEFAULT_MEMORY_GB))
    try:
        limit = float(text)
    except ValueError:
        limit = 0.0
    if not limit > 0:
        raise InputError(
            f"{MEMORY_VARIABLE} is {text!r}. Set it to a number of gigabytes, such as 8."
        )
    if size > limit * 1e9:
        needed = float(f"{min(size, 1e300) / 1e9:.3g}")
        raise InputError(
            f"This game needs about {needed:,g} GB of memory, over the limit of "
            f"{limit:g} GB. Lower {advice}; or raise the limit with the environment variable "
            f"{MEMORY_VARIABLE}."
        )


def reserve_table(states: float, outcomes: float, advice: str) -> None:
    """`reserve` for a table and all that solving and simulating it add."""
    reserve(300 * states + 90 * outcomes, advice)
    if states >= 2**30:
        raise InputError(
            f"This game has {states:,} states, more than a table holds. Lower {advice}."
        )


def endless_play() -> InputError:
    return InputError(
        "Play can go on for so long that float64 cannot give a trustworthy value. Make the game "
        "end sooner, or add a discount or a horizon."
    )


def label_error(error: float, promised: float, refused: float) -> float:
    """Pass an error bound on, with a warning or a refusal if it is too wide."""
    if not error <= refused:
        raise endless_play()
    if error > promised:
        message = f"This value is only known to within {error:.1e}, not the usual {promised:.0e}."
        warnings.warn(message, InexactWarning, stacklevel=2)
    return error
