"""What a piece of an environment's code may change, as far as its source shows.

Calls are followed by name: `x.sell()` may run any of the environment's functions named `sell`. A
call that cannot be followed may do whatever any of those functions does.
"""

import ast
import builtins
import math
import random
import types
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ...core.heap import Heap, is_library, names_in
from .frozen import is_ours
from .liveness import Function, Names, codes_in, function_of

# What is changed is a variable, as "n"; an attribute, as ".n"; or, in any container, one of these.
ITEMS, SIZES = "[]", "len"
_HARMLESS = {*dir(math), *dir(np.random.Generator), *dir(random), "randint", "rand", "randn"}
_HARMLESS -= {"shuffle", "permuted", "seed", "setstate"}
_HARMLESS |= {"abs", "all", "any", "bool", "divmod", "enumerate", "float", "int", "isinstance"}
_HARMLESS |= {"len", "list", "max", "min", "range", "round", "sum", "tuple", "zip", "array"}
_HARMLESS |= {"copy", "get", "item", "items", "keys", "values"}
_MUTATING = {"add", "append", "clear", "extend", "insert", "pop", "remove", "shuffle", "sort"}
_MUTATING |= {"clip", "maximum", "minimum"}  # NumPy's take an array to write to
_REFLECTING = frozenset(
    {"setattr", "delattr", "__setattr__", "__dict__", "vars", "globals", "exec"}
)
_FRESH = (ast.Constant, ast.BinOp, ast.UnaryOp, ast.Compare)
_BINDING = (ast.FunctionDef, ast.ClassDef, ast.alias, ast.Match, ast.ExceptHandler)
_LIBRARY_OWNERS = (builtins, np, np.ndarray, list, dict, set, deque)
_CONSTRUCTING = ("__init__", "__post_init__")


class Effects(NamedTuple):
    """All that some code may change. If it `is_open`, it may also run any other code."""

    changed: Names = frozenset()
    is_open: bool = False

    def __or__(self, other: "Effects") -> "Effects":
        return Effects(self.changed | other.changed, self.is_open or other.is_open)


def _shared_names(function: Function) -> set[str]:
    """Return the variables that a function, or one inside it, assigns for other code to see."""
    declared = (each for each in ast.walk(function) if isinstance(each, ast.Global | ast.Nonlocal))
    return {name for each in declared for name in each.names}


def _bound_names(function: Function) -> tuple[set[str], set[str]]:
    """Return a function's variables, and those among them that may be given an existing object."""
    fresh = set[ast.AST]()
    for node in ast.walk(function):
        if isinstance(node, ast.AugAssign):
            fresh.add(node.target)
        elif isinstance(node, ast.Assign) and len(node.targets) == 1:
            (target,), value = node.targets, node.value
            pairs = [(target, value)]
            if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
                pairs = list(zip(target.elts, value.elts, strict=False))
            fresh.update(name for name, given in pairs if isinstance(given, _FRESH))
    bound, aliasing = set[str](), _shared_names(function)
    for node in ast.walk(function):
        name = getattr(node, "arg" if isinstance(node, ast.arg) else "name", None)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            name = node.id
        if name is not None:
            bound.add(name)
            aliasing.update(() if node in fresh else (name,))
    return bound, aliasing


def _stored(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """Yield the variables and attributes that these very nodes assign or delete."""
    for node in nodes:
        if isinstance(node, ast.Name | ast.Attribute) and not isinstance(node.ctx, ast.Load):
            yield node.id if isinstance(node, ast.Name) else f".{node.attr}"


def called_name(call: ast.Call) -> str | None:
    """Return the last name in what is called, as "f" for `x.f(y)`."""
    return getattr(call.func, "attr", None) or getattr(call.func, "id", None)


class Program:
    """The functions of an environment's own, by name."""

    def __init__(self, heap: Heap) -> None:
        self._by_name: dict[str, list[types.CodeType]] = defaultdict(list)
        for each in heap.objects:
            if type(each) is types.FunctionType and _is_users(each):
                self._by_name[each.__code__.co_name].append(each.__code__)
        fields = (pair for space in heap.namespaces for pair in space.read().items())
        self._renamed = {name for name, each in fields if _is_renamed(each, name)}
        self._codes = [code for codes in self._by_name.values() for code in codes]
        self._operators = {name for name in self._by_name if name[:2] == "__"} - {*_CONSTRUCTING}
        self._is_stored: dict[str, bool] = {}

    def defines(self, name: str) -> bool:
        """Return whether a function has this name."""
        return name in self._by_name

    def may_change(self, effects: Effects, what: str) -> bool:
        """Return whether code with these effects may change something that others can reach."""
        return what in effects.changed or (effects.is_open and self.is_stored(what))

    def is_stored(self, what: str) -> bool:
        """Return whether any function may change this, once an object has been constructed."""
        if what not in self._is_stored:
            self._is_stored[what] = what in (ITEMS, SIZES) or any(
                self._stores(code, what) for code in self._codes
            )
        return self._is_stored[what]

    def _stores(self, code: types.CodeType, what: str) -> bool:
        name, names = what.lstrip("."), names_in(code)
        is_constructor = code.co_name in _CONSTRUCTING and not _makes_functions(code)
        if not (is_constructor or names.isdisjoint(_REFLECTING | {"__init__"})):
            return True
        if name not in names.union(*(each.co_freevars for each in codes_in(code))):
            return False
        function = function_of(code)
        if function is None or name in _shared_names(function):
            return True
        new = code.co_varnames[:is_constructor]
        old = (n for n in ast.walk(function) if getattr(getattr(n, "value", 0), "id", 0) not in new)
        return what != name and what in _stored(old)

    def effects(self, function: Function, nodes: Iterable[ast.AST]) -> Effects:
        """Return the effects of running these very nodes of a function, and all that they call."""
        found, named = self._direct(function, list(nodes))
        names = sorted(named | self._operators)
        for name in names:
            for code in self._by_name.get(name, ()):
                if (called := function_of(code)) is None:
                    return found | Effects(is_open=True)
                more, named = self._direct(called, list(ast.walk(called)))
                found |= _seen_from_outside(called, more)
                names += named.difference(names)
        return found

    def effects_of_call(self, function: Function) -> Effects:
        """Return the effects of running a whole function, as its caller sees them."""
        return _seen_from_outside(function, self.effects(function, ast.walk(function)))

    def _direct(self, function: Function, nodes: list[ast.AST]) -> tuple[Effects, set[str]]:
        """Return the effects of some nodes, but for the functions that they name; and those."""
        changed, named, is_open = set(_stored(nodes)), set[str](), False
        changed |= {f".{name}" for name in changed & _shared_names(function)}
        bound, aliasing = _bound_names(function)
        for node in nodes:
            match node:
                case ast.Name(id=name) | ast.Attribute(attr=name):
                    named.add(name)
                    is_open |= name in self._renamed or name in _REFLECTING
                case ast.Subscript(ctx=ast.Store() | ast.Del()):
                    resizes = isinstance(node.ctx, ast.Del) or isinstance(node.slice, ast.Slice)
                    changed.update((ITEMS, SIZES)[: 1 + resizes])
                case ast.AugAssign(target=ast.Name(id=name)) if name in bound - aliasing:
                    pass
                case ast.AugAssign():
                    is_number = type(getattr(node.value, "value", None)) in (int, float)
                    resizes = type(node.op) is ast.Mult or (
                        type(node.op) is ast.Add and not is_number
                    )
                    changed.update((ITEMS, SIZES)[: 1 + resizes])
                case ast.Call():
                    is_variable = isinstance(node.func, ast.Name) and node.func.id in bound
                    is_open |= is_variable or not self._can_follow(node)
                    changed.update((ITEMS, SIZES) * (called_name(node) in _MUTATING))
                case _ if isinstance(node, _BINDING) and node is not function:
                    changed, is_open = changed | bound, True
        return Effects(frozenset(changed), is_open), named

    def _can_follow(self, call: ast.Call) -> bool:
        name = called_name(call)
        if name is None or any(each.arg in ("key", "out") for each in call.keywords):
            return False
        if hasattr(gym.Wrapper, name) or self.is_stored(f".{name}"):
            return False
        if name in _HARMLESS or name in _MUTATING:
            return True
        return name in self._by_name and not any(hasattr(each, name) for each in _LIBRARY_OWNERS)


def _is_users(function: types.FunctionType) -> bool:
    """Return whether the user wrote it, and no library did, as `dataclass` writes `__eq__`."""
    code = function.__code__
    is_generated = code.co_filename == "<string>" and code.co_name[:2] == "__"
    return not (is_generated or is_library(function.__globals__.get("__name__")))


def _is_renamed(value: Any, name: str) -> bool:
    """Return whether a field holds something that runs code, under a name that is not its own."""
    kind = type(value)
    if kind is property:
        return any(_is_renamed(each, name) for each in (value.fget, value.fset))
    if kind in (types.MethodType, staticmethod, classmethod):
        return _is_renamed(value.__func__, name)
    if kind is types.FunctionType:
        return not is_ours(value.__globals__.get("__name__")) and value.__code__.co_name != name
    if not callable(value) or is_ours(kind.__module__):
        return False
    return not is_library(kind.__module__) or getattr(value, "__name__", None) != name


def _makes_functions(code: types.CodeType) -> bool:
    made = (each.co_name for each in code.co_consts if type(each) is types.CodeType)
    return any(name[0] != "<" or name == "<lambda>" for name in made)


def _seen_from_outside(function: Function, effects: Effects) -> Effects:
    own = _bound_names(function)[0] - _shared_names(function)
    return effects._replace(changed=effects.changed - own)
