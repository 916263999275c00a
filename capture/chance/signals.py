"""The exceptions by which a placeholder or a listing generator stops the user's code."""

import os
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")
_raised: list["Interrupt"] = []


class Interrupt(BaseException):
    """The base of those exceptions, which no `except Exception` catches.

    Each is noted as it is made, so that `run_interruptible` raises it even if the user's code
    swallowed it.
    """

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        _raised.append(self)


class Restart(Interrupt):
    """The signal that more belongs to the state than was thought, so the search begins again."""


class Refusal(Interrupt):
    """The reason why an environment cannot be captured, as in "draws from ...".

    The text follows the environment's name.
    """


class Forbidden(Refusal):
    """The refusal of code that reads a field which is not kept up."""


def run_interruptible(call: Callable[[], Result]) -> Result:
    """Run a user's code, and raise the first `Interrupt` made meanwhile, even if it was caught."""
    _raised.clear()
    try:
        result = call()
    except (Exception, Interrupt):
        if not _raised:
            raise
    if _raised:
        raise _raised[0] from None
    return result


def leave_forks(process: int, file: object) -> None:
    """Stop a worker that would use a file of `process`, which then does that work itself."""
    if os.getpid() != process:
        raise Refusal(f"uses {file} in another process.")


def too_many_outcomes(count: str) -> Refusal:
    """Return the refusal of a call with too many outcomes."""
    return Refusal(
        f"has {count} outcomes of chance, too many to list. If reset() draws them, fix some starts "
        "with from_env(env, seeds=[0, 1, ...]); if it draws them only once, reset it first. "
        "Otherwise draw, or read of a shuffled deck, only "
        "what each step needs. If you can write its probabilities down, give them to from_arrays."
    )


def too_many_draws() -> Refusal:
    """Return the refusal of a call whose paths are too long."""
    return Refusal(
        "makes so many draws in one call that the ways they can go are too many to list. Draw a "
        "count at once, with binomial or geometric; or raise max_states."
    )
