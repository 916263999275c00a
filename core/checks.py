"""Checks on what users pass in. Every error names the value, the cause and the fix."""

import difflib
import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, cast

import numpy as np


class InputError(ValueError):
    """Something given to exactgym cannot be used, or would not give an exact answer."""


class Thousands(float):
    """A number typed like 200.000, whose point may be meant to group thousands."""


def refuse_thousands(name: str, value: object) -> None:
    if isinstance(value, Thousands) and value.is_integer():
        raise InputError(
            f"{name} is {value:.3f}, which could mean {value:.0f} or {value * 1000:.0f}. Write one"
            " of those."
        )


def plain_name(name: str) -> str:
    """One spelling for `Dice-Race`, `dice_race` and `dice race`."""
    return name.strip().lower().replace("_", "-").replace(" ", "-")


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest as a suggestion."""
    names = list(known)
    plain = {plain_name(each): each for each in names}
    near = difflib.get_close_matches(plain_name(str(name)), plain, n=1, cutoff=0.55)
    hint = f" Did you mean {plain[near[0]]!r}?" if near else ""
    if plain_name(str(name)) in ("n-timesteps", "total-timesteps"):  # RL Zoo's, and SB3's
        hint = " The training budget is called 'steps' here: --steps N, or steps = N in a study."
    listed = ", ".join(names[:40]) + (f" and {len(names) - 40} more" if len(names) > 40 else "")
    return InputError(
        f"Unknown {what} {name!r}.{hint} "
        + (f"Choose from: {listed}." if names else "There are none.")
    )


def one_of(what: str, name: object, known: Iterable[str]) -> str:
    """The member of `known` that `name` spells."""
    names = list(known)
    if isinstance(name, str):
        if name in names:
            return name
        matches = [each for each in names if plain_name(each) == plain_name(name)]
        if len(matches) == 1:
            return matches[0]
    raise unknown(what, name, names)


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """`value` as a finite float from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InputError(f"{name} is {value!r}, which is not a number. Give a number.")
    if not -1e300 < cast(float, value.item() if isinstance(value, np.generic) else value) < 1e300:
        raise InputError(f"{name} is {value}, which is not finite. Give a finite number.")
    if not low <= float(value) <= high:
        span = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise InputError(f"{name} is {value}, but it must be {span}.")
    return float(value)


def whole(name: str, value: Any, low: float = -(2**53), high: float = 2**53) -> int:
    """`value` as an int from `low` to `high`; `1e6` counts as whole."""
    refuse_thousands(name, value)
    if not number(name, value).is_integer():
        raise InputError(f"{name} is {value}, which has a fraction. Give a whole number.")
    if value < low:
        raise InputError(f"{name} is {value}, but it must be at least {low}.")
    if value > high:
        raise InputError(f"{name} is {value}, but it must be at most {high}.")
    return int(value)


def probability(name: str, value: Any) -> float:
    if not 0 <= number(name, value) <= 1:
        raise InputError(f"{name} is {value}, but a probability must be from 0 to 1.")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} is {value!r}, but it must be true or false.")
    return bool(value)


def is_list(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def several(name: str, value: Any, example: str, length: int | None = None) -> tuple[Any, ...]:
    """`value` as a non-empty tuple. A lone number is a list of one, as on the command line."""
    items = tuple(value) if is_list(value) else (value,) if isinstance(value, Real) else ()
    if not items or length not in (None, len(items)):
        count = "at least one value" if length is None else f"{length} values"
        raise InputError(f"{name} is {value!r}, but it must list {count}, such as {example}.")
    return items
