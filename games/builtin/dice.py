"""Dice, the built-in sets of them, and what games of picking a die share."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

from ...core.checks import InputError, is_list, one_of, whole
from ..base import Always, BaseGame, Policy, made_distinct

RESERVED = ("optimal", "equilibrium", "random", "rule-of-thumb")  # the names of policies


class DiceGame(BaseGame):
    """A game for two in which an action is a die, and the winner gets 1."""

    players = 2
    total = 1.0
    payoff = "win probability"

    dice: Any  # a setting as it was given, and once checked a tuple of dice with names

    @property
    def actions(self) -> tuple[str, ...]:
        return tuple(die.name for die in self.dice)

    def policies(self) -> dict[str, Policy]:
        return {name: Always(i) for i, name in enumerate(self.actions)}


class Die(NamedTuple):
    """A fair die with whole numbers on its faces."""

    name: str
    faces: tuple[int, ...]

    def odds(self) -> list[tuple[int, float]]:
        """Return each distinct face with its probability."""
        return [(face, n / len(self.faces)) for face, n in sorted(Counter(self.faces).items())]


STANDARD = Die("standard", (1, 2, 3, 4, 5, 6))


def _named_by_faces(dice: Iterable[tuple[int, ...]]) -> tuple[Die, ...]:
    """Return dice that are called by their faces, but for the standard one."""
    listed, usual = list(dice), list(STANDARD.faces)
    names = ("standard" if sorted(f) == usual else ",".join(map(str, f)) for f in listed)
    return tuple(map(Die, made_distinct(names, "#"), listed))


@cache
def _equal_sum(lowest: int) -> tuple[Die, ...]:
    """Return every die of six faces, none below `lowest`, that sum to 21."""
    fives = combinations_with_replacement(range(lowest, 11), 5)
    return _named_by_faces((*f, 21 - sum(f)) for f in fives if 21 - sum(f) >= f[-1])


SETS: dict[str, Callable[[], tuple[Die, ...]]] = {
    "elgee": lambda: (STANDARD, Die("risky", (6, 6, 5, 1, 1, 1)), Die("safe", (4, 4, 3, 3, 3, 3))),
    "equal-mean": lambda: (
        STANDARD,
        Die("risky", (6, 6, 6, 1, 1, 1)),
        Die("safe", (4, 4, 4, 3, 3, 3)),
    ),
    "equal-sum": lambda: _equal_sum(0),
    "equal-sum-positive": lambda: _equal_sum(1),
    "efron": lambda: _named_by_faces(
        [(4, 4, 4, 4, 0, 0), (3, 3, 3, 3, 3, 3), (6, 6, 2, 2, 2, 2), (5, 5, 5, 1, 1, 1)]
    ),
}


def _faces(label: str, value: Any) -> tuple[int, ...]:
    if not is_list(value):
        raise InputError(
            f"Die {label} is {value!r}, but a die is a list of faces. "
            "Write the dice like [[1,2,3],[0,0,6]]."
        )
    faces = tuple(whole(f"A face of die {label}", face, -(10**9), 10**9) for face in value)
    if not faces:
        raise InputError(f"Die {label} has no faces. Give it at least one, or remove it.")
    return faces


def check_die_name(name: object) -> str:
    """Return `name`, unless it is no text or is that of a policy."""
    if not isinstance(name, str) or not name or name in RESERVED:
        raise InputError(
            f"A die cannot be called {name!r}: its name is also a policy's. "
            f"Use any text but {', '.join(RESERVED)}."
        )
    return name


def read_dice(value: Any) -> tuple[Die, ...]:
    """Return the dice from a set's name, a list of face lists, or a mapping from name to faces."""
    if isinstance(value, str):
        return SETS[one_of("set of dice", value, SETS)]()
    if isinstance(value, Mapping):
        dice = tuple(Die(check_die_name(k), _faces(repr(k), v)) for k, v in value.items())
    else:
        items = tuple(value) if is_list(value) else ()
        if all(isinstance(each, Die) for each in items):
            dice = items
        else:
            dice = _named_by_faces(_faces(str(i + 1), each) for i, each in enumerate(items))
    if not dice:
        raise InputError(
            f"dice is {value!r}, which holds no die. Try 'elgee' or [[1,2,3],[0,0,6]]."
        )
    return dice


def write_dice(dice: tuple[Die, ...]) -> object:
    """Return the shortest setting that `read_dice` turns into these dice."""
    for name in SETS:
        if read_dice(name) == dice:
            return name
    if _named_by_faces(die.faces for die in dice) == dice:
        return [list(die.faces) for die in dice]
    return {die.name: list(die.faces) for die in dice}
