"""Checks on what users pass in. Every error names the value, the cause and the fix."""

import difflib
import math
import re
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, cast

import numpy as np


class InputError(ValueError):
    """The error for bad input, and for a result that would not be exact.

    It is a `ValueError`. Its message names the value, the cause and the way forward.
    """


class Thousands(float):
    """A number typed like 200.000, whose point may be meant to group thousands."""


class Percent(float):
    """A number typed like 60%."""


def read_float(text: str) -> float:
    """Return the number in `text`, as `Thousands` if its point may group thousands."""
    return Thousands(text) if re.fullmatch(r"[1-9]\d{0,2}\.000", text) else float(text)


def read_percent(value: object) -> Percent | None:
    """Return 0.6 for the text "60%", to the last bit, and None for anything else."""
    found = isinstance(value, str) and re.fullmatch(r"\s*(-?(\d+\.?\d*|\.\d+))\s*%\s*", value)
    return Percent(f"{found[1]}e-2") if found else None


def with_percents(value: Any) -> Any:
    """Return `value` with a number for each text like "60%", in lists and tables too."""
    if type(value) in (list, tuple):
        return type(value)(map(with_percents, value))
    if type(value) is dict:
        return {key: with_percents(each) for key, each in value.items()}
    share = read_percent(value)
    return value if share is None else share


def typed_chances(settings: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Return `settings` with text like "60%" read, wherever the default is a float."""
    return {
        name: with_percents(value) if isinstance(defaults.get(name), float) else value
        for name, value in settings.items()
    }


def refuse_thousands(name: str, value: object) -> None:
    """Refuse a number like 200.000, which could mean 200 or 200000."""
    if isinstance(value, Thousands) and value.is_integer():
        raise InputError(
            f"{name} is {value:.3f}, which could mean {value:.0f} or {value * 1000:.0f}. Write one"
            " of those."
        )


def plain_name(name: str) -> str:
    """Return one spelling for `Dice-Race`, `dice_race` and `dice race`."""
    return name.strip().lower().replace("_", "-").replace(" ", "-")


def suggestion(name: object, known: Iterable[str]) -> str:
    """Return " Did you mean ...?" with the nearest of `known`, or nothing if none is near."""
    plain = {plain_name(each): each for each in known}
    near = difflib.get_close_matches(plain_name(str(name)), plain, n=1, cutoff=0.55)
    return f" Did you mean {plain[near[0]]!r}?" if near else ""


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """Return the error for a name that is not among `known`, with the nearest as a suggestion."""
    names = list(known)
    hint = suggestion(name, names)
    if plain_name(str(name)) in ("n-timesteps", "total-timesteps"):  # RL Zoo's, and SB3's
        hint = " The training budget is called 'steps' here: --steps N, or steps = N in a study."
    listed = ", ".join(names[:40]) + (f" and {len(names) - 40} more" if len(names) > 40 else "")
    return InputError(
        f"Unknown {what} {name!r}.{hint} "
        + (f"Choose from: {listed}." if names else "There are none.")
    )


def one_of(what: str, name: object, known: Iterable[str]) -> str:
    """Return the member of `known` that `name` spells."""
    names = list(known)
    if isinstance(name, str):
        if name in names:
            return name
        matches = [each for each in names if plain_name(each) == plain_name(name)]
        if len(matches) == 1:
            return matches[0]
    raise unknown(what, name, names)


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """Return `value` as a finite float from `low` to `high`. A share may be text like "60%"."""
    if high <= 1 and isinstance(value, str):
        value = with_percents(value)
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InputError(f"{name} is {value!r}, which is not a number. Give a number.")
    if not -1e300 < cast(float, value.item() if isinstance(value, np.generic) else value) < 1e300:
        raise InputError(
            f"{name} is {value}, which is not finite or is too large. Give a finite number below "
            "1e300."
        )
    if not low <= float(value) <= high:
        span = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise InputError(f"{name} is {value}, but it must be {span}.")
    return float(value)


def whole(name: str, value: Any, low: float = -(2**53), high: float = 2**53) -> int:
    """Return `value` as an int from `low` to `high`. A float like `1e6` counts as whole."""
    refuse_thousands(name, value)
    if isinstance(value, Percent):
        raise InputError(f"{name} is {100 * value:g}%, but it is no chance. Give a whole number.")
    if not number(name, value).is_integer():
        raise InputError(f"{name} is {value}, which has a fraction. Give a whole number.")
    if value < low:
        raise InputError(f"{name} is {value}, but it must be at least {low}.")
    if value > high:
        raise InputError(f"{name} is {value}, but it must be at most {high}.")
    return int(value)


def probability(name: str, value: Any) -> float:
    """Return `value` as a float from 0 to 1. It may be text like "60%"."""
    value = with_percents(value)
    if not 0 <= number(name, value) <= 1:
        text = f"{100 * value:g}%" if isinstance(value, Percent) else value
        raise InputError(
            f"{name} is {text}, but a probability must be from 0 to 1, or from 0% to 100%."
        )
    return float(value)


def flag(name: str, value: object) -> bool:
    """Return `value` as a bool, which it must be already."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} is {value!r}, but it must be true or false.")
    return bool(value)


def is_list(value: object) -> bool:
    """Return whether `value` is a collection of items, and no text or mapping."""
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def several(name: str, value: Any, example: str, length: int | None = None) -> tuple[Any, ...]:
    """Return `value` as a non-empty tuple. A lone number is a list of one."""
    is_lone = isinstance(value, Real) or read_percent(value) is not None
    items = tuple(value) if is_list(value) else (value,) if is_lone else ()
    if not items or length not in (None, len(items)):
        count = "at least one value" if length is None else f"{length} values"
        raise InputError(f"{name} is {value!r}, but it must list {count}, such as {example}.")
    return items
