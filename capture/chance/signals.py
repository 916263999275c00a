"""How a stand-in stops the user's code that it was called from."""

from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")
_raised: list["Stop"] = []


class Stop(BaseException):
    """No `except Exception` catches it, and `heeding` notices it even if something else did."""

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        _raised.append(self)


class Restart(Stop):
    """More belongs to the state than was thought, so the search begins again."""


class Refusal(Stop):
    """The environment cannot be captured. The text follows its name, as in "draws from ..."."""


def heeding(call: Callable[[], Result]) -> Result:
    """Run users' code, and raise the first `Stop` made meanwhile, whatever became of it."""
    _raised.clear()
    try:
        result = call()
    except (Exception, Stop):
        if not _raised:
            raise
    if _raised:
        raise _raised[0] from None
    return result


def continuous(what: str) -> Refusal:
    return Refusal(
        f"draws a continuous number ({what}), so it has infinitely many outcomes. Draw from a "
        "finite set, or only compare a uniform number with thresholds."
    )


def too_many_outcomes(count: str) -> Refusal:
    return Refusal(
        f"has {count} outcomes of chance, too many to list. If reset() draws them, fix some starts "
        "with from_env(env, seeds=[0, 1, ...]). Otherwise draw only what each step needs, such as "
        "one card and not a shuffled deck."
    )
