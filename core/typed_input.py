"""Scores and other states as people type them, or copy them from what was printed."""

import re
from typing import Any

from .checks import InputError, read_float

NUMBER = r"-?(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)"
SCORE = rf"({NUMBER})( ?[-:,] ?| to | )({NUMBER})"  # its groups are what `read_score` takes


def tidy(text: str) -> str:
    """With one kind of dash, single spaces, and no full stop or brackets around it."""
    text = " ".join(re.sub("[\u2010-\u2015\u2212]", "-", text).split()).removesuffix(".")
    return text[1:-1].strip() if text[:1] + text[-1:] in ("()", "[]") else text


def read_number(text: str) -> float:
    """Of text that fits `NUMBER`."""
    return read_float(text) if "." in text else int(text)


def read_score(mine: str, between: str, theirs: str) -> tuple[float, float]:
    if between == " -":
        raise InputError(
            f"The score {mine} -{theirs} could have a dash or a minus sign. Write {mine}-{theirs}, "
            f"or {mine} to -{theirs}."
        )
    return read_number(mine), read_number(theirs)


def parts_of(name: str, text: str, pattern: str, example: str) -> tuple[Any, ...]:
    """The groups of `pattern`, which must fit all of `text`."""
    found = re.fullmatch(pattern, tidy(text), re.IGNORECASE)
    if found is None:
        raise InputError(f"{name} is {text!r}, which cannot be read. Write it like {example}.")
    return found.groups()
