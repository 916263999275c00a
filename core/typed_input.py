"""Scores and other states as people type them, or copy them from what was printed."""

import re
from typing import Any

from .checks import InputError, read_float

NUMBER = r"-?(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)"
SCORE = rf"({NUMBER})( ?[-:,] ?| to | )({NUMBER})"  # its groups are what `read_score` takes


def tidy(text: str) -> str:
    """Return `text` with one kind of dash, single spaces, and no full stop or outer brackets."""
    text = " ".join(re.sub("[\u2010-\u2015\u2212]", "-", text).split()).removesuffix(".")
    return text[1:-1].strip() if text[:1] + text[-1:] in ("()", "[]") else text


def read_number(text: str) -> float:
    """Return the number in a text that fits `NUMBER`."""
    return read_float(text) if "." in text else int(text)


def read_score(mine: str, between: str, theirs: str) -> tuple[float, float]:
    """Return both sides of a score, from the three groups of `SCORE`."""
    if between == " -":
        raise InputError(
            f"The score {mine} -{theirs} could have a dash or a minus sign. Write {mine}-{theirs}, "
            f"or {mine} to -{theirs}."
        )
    return read_number(mine), read_number(theirs)


def parts_of(name: str, text: str, pattern: str, example: str) -> tuple[Any, ...]:
    """Return the groups of `pattern`, which must fit all of `text`."""
    found = re.fullmatch(pattern, tidy(text), re.IGNORECASE)
    if found is None:
        raise InputError(f"{name} is {text!r}, which cannot be read. Write it like {example}.")
    return found.groups()
