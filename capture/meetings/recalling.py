"""Working out again what an expression gave earlier, in a frame that has run on since.

That is only done where none of what it reads can have changed, and no code of the user's is run.
"""

import ast
import operator
import types
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ...core.heap import ABSENT, is_library
from ..chance.proxy import unproxied
from ..fields.accumulator import Accumulator
from .effects import ITEMS, SIZES, Effects, Program
from .frozen import Unknown, is_ours

NUMBERS = frozenset({int, float, bool, np.int64, np.int32, np.float64, np.float32, np.bool_})
UNCHANGING = frozenset({tuple, str, range})
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
}
_ON_NUMBERS = frozenset(map(id, (abs, float, int, max, min, range, round)))
_METHODS = (types.FunctionType, types.MethodDescriptorType, staticmethod, classmethod)
_SLOTS = (types.MemberDescriptorType, type(vars(Effects)["changed"]))  # as a named tuple has
_PLAIN_DESCRIPTORS = [vars(gym.Env)["np_random"], vars(gym.Wrapper)["np_random"]]
_PLAIN_DESCRIPTORS += [vars(np.ndarray)["shape"], vars(np.ndarray)["size"]]


def _attribute(thing: Any, name: str) -> Any:
    """Return an attribute that is plain data or a method."""
    kind = type(thing)
    if kind is Accumulator:  # whose methods are made anew, and tell no more than it does
        return thing
    if type(kind.__getattribute__) is types.FunctionType or issubclass(kind, type):
        raise Unknown
    found = next((vars(each)[name] for each in kind.__mro__ if name in vars(each)), ABSENT)
    is_slot = type(found) in _SLOTS
    if is_slot or any(found is each for each in _PLAIN_DESCRIPTORS):
        return found.__get__(thing, kind)
    if hasattr(type(found), "__set__"):
        raise Unknown
    if kind.__dictoffset__ and name in (own := object.__getattribute__(thing, "__dict__")):
        return own[name]
    if type(found) in _METHODS:
        return found.__get__(thing, kind)
    if found is ABSENT or hasattr(type(found), "__get__"):
        raise Unknown
    return found


def _is_librarys(thing: object) -> bool:
    """Return whether it is an object with attributes of its own, from a library's class."""
    kind = type(thing)
    has_fields = bool(kind.__dictoffset__) and kind not in (types.ModuleType, types.SimpleNamespace)
    return has_fields and is_library(kind.__module__) and not is_ours(kind.__module__)


class Recall(NamedTuple):
    """The past values of expressions in one frame.

    Attributes:
        frame: where they were worked out.
        variables: its local variables, as they are now.
        since: the effects of all that has run since.
        program: the code that has those effects.
    """

    frame: types.FrameType
    variables: dict[str, Any]
    since: Effects
    program: Program

    def may_have_changed(self, *things: str) -> bool:
        """Return whether any of these may have, as `Effects` names them."""
        return any(self.program.may_change(self.since, each) for each in things)

    def value(self, node: ast.AST) -> Any:
        """Return what an expression gave, or raise `Unknown`."""
        try:
            return self._value(node)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            raise Unknown from None

    def number(self, node: ast.AST) -> Any:
        """Return the plain number that an expression gave, or raise `Unknown`."""
        if type(value := self.value(node)) not in NUMBERS:
            raise Unknown
        return value

    def _value(self, node: ast.AST) -> Any:
        match node:
            case ast.Name():
                return self._variable(node.id)
            case ast.Constant():
                return node.value
            case ast.Attribute() if not self.may_have_changed(f".{node.attr}"):
                thing = self._value(node.value)
                if self.since.is_open and _is_librarys(thing):  # whose code is not read
                    raise Unknown
                return _attribute(thing, node.attr)
            case ast.Subscript():
                return self._item(self._value(node.value), self._value(node.slice))
            case ast.Tuple():
                return tuple(map(self._value, node.elts))
            case ast.BinOp():
                return _OPERATORS[type(node.op)](self.number(node.left), self.number(node.right))
            case ast.UnaryOp():
                return _OPERATORS[type(node.op)](self.number(node.operand))
            case ast.Call(keywords=[]):
                return self._call(unproxied(self._value(node.func)), node.args)
        raise Unknown

    def _variable(self, name: str) -> Any:
        frame, code = self.frame, self.frame.f_code
        is_shared = name in code.co_cellvars or name in code.co_freevars
        if name in self.since.changed or (is_shared and self.may_have_changed(name)):
            raise Unknown
        if is_shared or name in code.co_varnames:
            return self.variables[name]
        if name[:2] == "__" or self.may_have_changed(name, f".{name}"):
            raise Unknown
        return frame.f_globals[name] if name in frame.f_globals else frame.f_builtins[name]

    def _item(self, container: Any, index: Any) -> Any:
        kinds = set(map(type, index if type(index) is tuple else [index])) - NUMBERS
        if type(container) not in UNCHANGING:
            is_plain = type(container) in (list, dict, deque, np.ndarray)
            if not is_plain or self.may_have_changed(ITEMS):
                raise Unknown
        if kinds - {str}:
            raise Unknown
        return container[index]

    def _call(self, function: Any, arguments: list[ast.expr]) -> Any:
        if id(function) in _ON_NUMBERS:
            return function(*map(self.number, arguments))
        if function is getattr:
            thing, name = map(self._value, arguments)
            if type(name) is str and not self.may_have_changed(f".{name}"):
                return _attribute(thing, name)
        if function is len:
            (sized,) = map(self._value, arguments)
            kind = type(sized)
            is_steady = kind is list and not self.may_have_changed(SIZES)
            if is_steady or kind in UNCHANGING or kind is np.ndarray:
                return len(sized)
        raise Unknown
