"""A relay's fencers: their chances, and what they are called."""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import Any

from ...core.checks import (
    InputError,
    Percent,
    is_list,
    probability,
    read_percent,
    several,
    unknown,
    whole,
)
from ...core.typed_input import NUMBER, read_number, tidy
from ..base import made_distinct

MAX_FENCERS = 60  # who has been picked is kept in the bits of one integer
RESERVED = ("and", "then", "nobody", "picked")  # the words of a printed line-up


def _plain(name: str) -> str:
    """Return one spelling for all the ways of typing a fencer."""
    return re.sub(r"^the | fencer\b| ", "", tidy(name).casefold())


class Squad(tuple[Any, ...]):
    """Each fencer's chance of winning a point, or a row of chances with one for each rival."""

    names: tuple[str, ...] = ()

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The fencers as a line-up lists them: by name, or else by chance."""
        rows = (several("fencers", chances, "") for chances in self)
        chances = ("/".join(f"{100 * p:g}" for p in row) + "%" for row in rows)
        return self.names or tuple(made_distinct(chances, " #"))

    @property
    def titles(self) -> tuple[str, ...]:
        """The fencers as a sentence names them."""
        return self.names or tuple(f"the {x}".replace("%", "% fencer") for x in self.labels)

    def find(self, given: Any, taken: Collection[int] = ()) -> int:
        """Return the index of the fencer who is given by name, chance or index.

        Of nameless fencers with one chance, it is the first who is not `taken`.
        """
        labels, value = [_plain(label) for label in self.labels], given
        if isinstance(given, str):
            text = _plain(given)
            if text in labels and (self.names or labels.index(text) not in taken):
                return labels.index(text)
            value = read_number(text) if re.fullmatch(NUMBER, text) else read_percent(text)
            if value is None:
                if text not in labels:
                    raise unknown("fencer", given, self.labels)
                value = self[labels.index(text)]
        is_chance = isinstance(value, float) and (isinstance(value, Percent) or value % 1 != 0)
        if not (is_chance or (isinstance(given, str) and isinstance(value, tuple))):
            if whole("A fencer", value) not in range(len(self)):
                raise unknown("fencer", given, self.labels)
            return int(value)
        alike = [i for i, chances in enumerate(self) if chances == value]
        if not alike:
            raise unknown("fencer", given, self.labels)
        if self.names and len(alike) > 1:
            those = " and ".join(self.names[i] for i in alike)
            raise InputError(f"The chance {given} is that of {those}. Give a name.")
        return next((i for i in alike if i not in taken), alike[0])

    def line_up(self, given: Iterable[object]) -> tuple[int, ...]:
        """Return the index of each of these fencers."""
        order: list[int] = []
        for each in given:
            order.append(self.find(each, order))
            if order[-1] in order[:-1]:
                raise InputError(
                    f"The line-up has {self.titles[order[-1]]} twice, but each fencer has one "
                    "place. Name each once."
                )
        return tuple(order)


def _read_names(given: Mapping[Any, Any]) -> tuple[str, ...]:
    """Return the mapping's keys, if each can be typed back without doubt."""
    by_spelling: dict[str, str] = {}
    for name in given:
        is_text = isinstance(name, str) and re.fullmatch(r"[^\W\d_][^,:=()\[\]{}]*", name)
        if not is_text or not _plain(name) or set(name.casefold().split()) & set(RESERVED):
            raise InputError(
                f"A fencer cannot be called {name!r}, which could be misread in a line-up. Start "
                "the name with a letter, and leave out commas, colons, brackets and the words "
                f"{', '.join(map(repr, RESERVED))}."
            )
        if (first := by_spelling.setdefault(_plain(name), name)) != name:
            raise InputError(
                f"fencers has both {first!r} and {name!r}, which are typed alike. Rename one."
            )
    return tuple(given)


def _read_chances(rows: tuple[object, ...]) -> tuple[Any, ...]:
    """Return checked probabilities: one for each fencer, or a row of one length for each."""
    if not any(map(is_list, rows)):
        return tuple(probability("A value in fencers", p) for p in rows)
    matrix = [several("A row of fencers", row, "[0.6,0.5,0.4]") for row in rows]
    if len({len(row) for row in matrix}) > 1:
        raise InputError(
            f"fencers is ragged: its rows have {[len(row) for row in matrix]} values. "
            "Give each of our fencers one point probability against each of theirs."
        )
    return tuple(tuple(probability("A value in fencers", p) for p in row) for row in matrix)


def read_squad(value: Any) -> Squad:
    """Return the squad from a list of chances or of rows of them, or a mapping from names."""
    if isinstance(value, Squad):
        return value
    is_named = isinstance(value, Mapping) and len(value) > 0
    rows = several("fencers", list(value.values()) if is_named else value, "75%,25%,50%")
    if len(rows) > MAX_FENCERS:
        raise InputError(f"fencers lists {len(rows)}, but a squad has at most {MAX_FENCERS}.")
    if any(isinstance(row, str) and ":" in row for row in rows):
        raise InputError(
            f"fencers is {value!r}, but names go inside braces, as in {{Ana:60%,Bo:45%,Cy:52%}}."
        )
    squad = Squad(_read_chances(rows))
    squad.names = _read_names(value) if is_named else ()
    return squad
