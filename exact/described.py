"""Finding a state from the words that were printed for it, in any finite game."""

import re

from ..core.checks import InputError
from ..core.typed_input import tidy
from .states import StateIndex


def split_step(text: str) -> tuple[str, int | None]:
    """The state's own words, and the step that a time limit adds to them."""
    found = re.fullmatch(r"(.*) on step (\d+)", tidy(text))
    return (text, None) if found is None else (found[1], int(found[2]))


def _loosely(text: str) -> str:
    return re.sub(r"^(state|observation)|\s", "", tidy(text))


def row_described(index: StateIndex, text: str) -> int | None:
    """Spaces, the kind of dash and a first word "state" only count if they tell two apart."""
    described = [str(index.game.describe(state)) for state in index.states.T.tolist()]
    rows = [row for row, words in enumerate(described) if words == text.strip()]
    if not rows:
        wanted = {_loosely(text), _loosely(f"state {text}")}
        rows = [row for row, words in enumerate(described) if _loosely(words) in wanted]
    count = len({tuple(index.states[:, row]) for row in rows})  # each seat has a row for one
    if count > 1:
        raise InputError(
            f"state is {text!r}, which fits {count} states that are printed alike. Give the "
            "state's own value instead of its words."
        )
    return rows[0] if rows else None
