"""Putting cards in an order that depends only on which they are, with equal ones side by side."""

import dataclasses
import dis
import enum
from collections import Counter
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from ...core.heap import ATOMS, Heap, contents, is_library

_ORDERED = frozenset({int, str, bytes, np.int64, np.str_})
DEEPEST = 4  # levels of a card that are looked at


def _is_generated(code: CodeType) -> bool:
    """Return whether it is one of the special methods that `dataclass` writes."""
    return code.co_filename == "<string>" and code.co_name.startswith("__")


class Sorter:
    """The sorter of one environment's cards. It reads no field in a way that would be noticed."""

    def __init__(self, heap: Heap | None) -> None:
        self._heap, self._numbers = heap, heap.numbers if heap else {}

    def sort(self, cards: list[Any]) -> tuple[list[Any], list[int]]:
        """Return the cards in order, and the lengths of the runs that nothing can tell apart."""
        kinds = set(map(type, cards))
        if len(kinds) == 1 and kinds <= _ORDERED:
            cards = sorted(cards)
            return cards, list(Counter(cards).values())
        cards = sorted(cards, key=lambda card: self._numbers.get(id(card), -1))  # for ties
        keyed, sizes = sorted(((self._key(x), x) for x in cards), key=itemgetter(0)), list[int]()
        for _, run in groupby(keyed, itemgetter(0)):
            alike = [card for _, card in run]
            is_one = len(alike) == 1 or all(each is alike[0] for each in alike)
            sizes += [len(alike)] if is_one or all(map(self._is_value, alike)) else [1] * len(alike)
        return [card for _, card in keyed], sizes

    def _is_record(self, kind: Any) -> bool:
        """Return whether instances are known by their fields alone, which never change."""
        if not dataclasses.is_dataclass(kind):
            return False
        options = kind.__dataclass_params__  # type: ignore[union-attr]
        return options.frozen and options.eq and not self.tests_identity

    def _parts(self, card: Any) -> list[Any]:
        kind = type(card)
        if issubclass(kind, tuple | list | dict):
            return contents(card)
        if kind is np.ndarray:
            return card.ravel().tolist()
        if is_library(kind.__module__):
            return []
        if kind.__dictoffset__:
            return contents(vars(card))
        fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
        return [getattr(card, each.name, None) for each in fields]

    def _is_value(self, card: Any, depth: int = 0) -> bool:
        """Return whether any card with the same key would do in its place."""
        kind = type(card)
        if kind in ATOMS or issubclass(kind, enum.Enum | np.number):
            return True
        is_tuple = issubclass(kind, tuple) and not (kind.__dictoffset__ and vars(card))
        if depth == DEEPEST or not (is_tuple or self._is_record(kind)):
            return id(card) in self._numbers and not issubclass(kind, tuple)
        return all(self._is_value(each, depth + 1) for each in self._parts(card))

    def _key(self, card: Any, depth: int = 0) -> tuple[Any, ...]:
        kind, rest = type(card), tuple[Any, ...]()
        if kind in _ORDERED:
            rest = (card,)
        elif kind in ATOMS or issubclass(kind, np.number):
            rest = (repr(card),)
        elif issubclass(kind, enum.Enum):
            rest = (card._name_ or repr(card._value_),)
        elif depth < DEEPEST and (issubclass(kind, tuple) or self._is_record(kind)):
            rest = -1, *[self._key(each, depth + 1) for each in self._parts(card)]
        elif id(card) in self._numbers:
            rest = (self._numbers[id(card)],)
        elif depth < DEEPEST:
            rest = -1, *[self._key(each, depth + 1) for each in self._parts(card)]
        return kind.__qualname__, id(kind), *rest

    @cached_property
    def _instructions(self) -> set[tuple[str, Any]]:
        """The operations in the user's code, each with the global that it loads, or else None."""
        assert self._heap is not None
        functions = (each for each in self._heap.objects if type(each) is FunctionType)
        codes = [f.__code__ for f in functions if not is_library(f.__globals__.get("__name__"))]
        codes, found = [code for code in codes if not _is_generated(code)], set()
        for code in codes:  # the list grows as it is walked
            codes += [each for each in code.co_consts if type(each) is CodeType]
            before = None
            for each in dis.get_instructions(code):
                if not (before and before.opname == "LOAD_CONST" and each.opname == "IS_OP"):
                    found.add((each.opname, each.argval if "GLOBAL" in each.opname else None))
                before = each
        return found

    @cached_property
    def tests_identity(self) -> bool:
        """Whether the user's code has `id`, or `is` with anything but a constant."""
        tests = {("IS_OP", None), ("LOAD_GLOBAL", "id")}
        return self._heap is None or not tests.isdisjoint(self._instructions)

    @cached_property
    def tests_types(self) -> bool:
        """Whether the user's code can learn a type without asking the object for it."""
        tests = {("MATCH_SEQUENCE", None), ("MATCH_MAPPING", None)}
        tests_too = {("LOAD_GLOBAL", "type"), ("LOAD_GLOBAL", "callable")}
        return not (tests | tests_too).isdisjoint(self._instructions)
