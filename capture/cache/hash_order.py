"""Telling whether an environment may play otherwise in a process whose hashes differ.

Python salts the hash of text in each process, and with it the order of a set of texts. Code that
takes the first item of such a set has other rules each time that it is started. Code that only asks
whether something is in the set has not.

This is told from each function's instructions, and errs towards yes. It does not follow texts from
one function into another that makes a set of them.
"""

import dis
import types
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import Any, NamedTuple

from gymnasium import Space

from ...core.heap import Heap, names_in, strings_in
from .fingerprint import has_random_hash

_ENTRIES = ("reset", "step", "action_masks", "observation", "action", "reward", "sample", "forward")
_SETS = (set, frozenset)
_FIELDS = ("ATTR", "GLOBAL", "DEREF")  # the ways to load what the heap holds
_BLIND_METHODS = ("add", "discard", "remove", "clear", "isdisjoint", "issubset", "issuperset")
_BLIND_FUNCTIONS = ("len", "sorted", "bool")


def _holders(heap: Heap, kinds: tuple[type, ...]) -> set[str]:
    """Return the names of the fields that hold such a container of randomly hashed items."""

    def is_random(items: Iterable[Any]) -> bool:
        hashable = (each for each in items if type(each).__hash__ is not None)
        return has_random_hash(hashable)

    names = set()
    for thing in heap.objects:
        if issubclass(type(thing), kinds) and is_random(thing):
            names |= {name for _, name in heap.holders(thing)}
    for space in heap.namespaces:  # the heap does not number text, or a tuple of it
        for name in space.names:
            value = space.fields.get(name)
            if type(value) in kinds and type(value) in (str, tuple) and is_random(value):
                names.add(name)
    return names


def _within(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for each in code.co_consts:
        if type(each) is types.CodeType:
            yield from _within(each)


class _Place(NamedTuple):
    """One instruction, among those of its function."""

    steps: Sequence[dis.Instruction]
    at: int

    def near(self, start: int, stop: int) -> Sequence[dis.Instruction]:
        return self.steps[max(self.at + start, 0) : self.at + stop]

    def loads(self, names: Set[str], *kinds: str) -> bool:
        """Return whether it loads one of `names`, as one of these kinds of variable."""
        step = self.steps[self.at]
        return step.opname.removeprefix("LOAD_") in kinds and step.argval in names

    def loads_texts(self, kind: type) -> bool:
        """Return whether it loads a constant of this kind, with text in it."""
        step = self.steps[self.at]
        is_constant = step.opname == "LOAD_CONST" and type(step.argval) is kind
        is_keywords = any(each.opname.endswith(("_KW", "_KEY_MAP")) for each in self.near(1, 2))
        return is_constant and not is_keywords and has_random_hash(step.argval)

    def builds(self, opname: str) -> bool:
        """Return whether it builds a container whose items include a text that is written out."""
        step = self.steps[self.at]
        items = self.near(-step.argval, 0) if step.opname == opname else ()
        return any(each.opname == "LOAD_CONST" and type(each.argval) is str for each in items)

    def is_in_blind_call(self) -> bool:
        return any(each.argval in _BLIND_FUNCTIONS for each in self.near(-2, 0))

    def is_used_blindly(self) -> bool:
        """Return whether the set that it gives is used in a way that hides its order."""
        user = next(each for each in self.near(1, 3) if each.opname != "SET_UPDATE")
        is_argument = "CALL" in user.opname and self.is_in_blind_call()
        return is_argument or user.opname == "CONTAINS_OP" or user.argval in _BLIND_METHODS

    def makes_set(self) -> bool:
        if self.loads({"keys"}, "ATTR", "METHOD"):  # as in `table.keys() - taken`
            return any(each.argrepr in ("-", "&", "|", "^") for each in self.near(1, 12))
        is_call = self.loads({"set", "frozenset"}, "GLOBAL") and not self.is_in_blind_call()
        return is_call or self.steps[self.at].opname in ("SET_ADD", "SET_UPDATE")


def _shows_order(function: types.FunctionType, sets: Set[str], texts: Set[str]) -> bool:
    """Return whether a function goes through one of `sets`, makes a set of texts, or hashes."""
    listings = (list(dis.get_instructions(code)) for code in _within(function.__code__))
    places = [_Place(steps, at) for steps in listings for at in range(len(steps))]
    for place in places:
        is_set = place.loads(sets, *_FIELDS) or place.loads_texts(frozenset)
        if (is_set or place.builds("BUILD_SET")) and not place.is_used_blindly():
            return True
        if place.loads({"hash"}, "GLOBAL") and function.__name__ != "__hash__":
            return True
    return any(place.makes_set() for place in places) and any(
        place.loads(texts, *_FIELDS) or place.loads_texts(tuple) or place.builds("BUILD_LIST")
        for place in places
    )


def _in_play(heap: Heap, functions: Iterable[types.FunctionType]) -> Iterator[types.FunctionType]:
    """Yield the functions that a reset or a step may call, going by the names that they use."""
    waiting: dict[types.FunctionType, set[str]] = {}  # with the names that lead to each, if any do
    for function in functions:
        slots = heap.holders(function)
        is_named = all(s.owner is None or isinstance(s.owner, type) for s, _ in slots)
        is_operator = any(
            name.startswith("__") and not (isinstance(s.owner, type) and issubclass(s.owner, Space))
            for s, name in slots
        )
        waiting[function] = {name for _, name in slots if is_named and not is_operator}
    words, stems = set(_ENTRIES), set[str]()  # a stem is for a name that is put together

    def is_called(names: set[str]) -> bool:
        return not names or any(n in words or n.startswith(tuple(stems)) for n in names)

    while called := [function for function, names in waiting.items() if is_called(names)]:
        for function in called:
            del waiting[function]
            names, texts = names_in(function.__code__), strings_in(function.__code__)
            words |= names | texts
            stems |= texts - {""} if "getattr" in names else set()
            yield function


def may_show_hashes(heap: Heap, functions: Iterable[types.FunctionType]) -> bool:
    """Return whether any of these functions of a heap may depend on the hashes of texts."""
    sets, texts = _holders(heap, _SETS), _holders(heap, (*_SETS, list, dict, tuple, str))
    return any(_shows_order(function, sets, texts) for function in _in_play(heap, functions))
