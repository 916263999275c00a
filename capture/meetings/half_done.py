"""What a frame holds outside its variables, while it waits for a draw.

In `total += min(stock, draw())` that is the old total, `min` and the stock; in a `for` loop, how
far it has come. None of it can be seen, so it is worked out again from the source. Whatever is
not understood raises `Unknown`, as does compiled code between two frames, such as `sum` or `map`.
"""

import ast
import inspect
import math
import types
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..chance.proxy import Proxy, unproxied
from .effects import ITEMS, Effects, Program, called_name
from .frozen import Unknown, is_ours
from .liveness import Function, Names, dead_variables, function_of, nodes_at
from .recalling import NUMBERS, UNCHANGING, Recall

_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_STATEMENTS = (ast.Expr, ast.Assign, ast.AnnAssign, ast.Return, ast.Lambda)
# The methods that give one continuous draw, with up to so many numbers as their arguments.
_ONE_DRAW = dict.fromkeys(("random", "rand", "random_sample", "randn", "standard_normal"), 0)
_ONE_DRAW |= {"exponential": 1, "gauss": 2, "normal": 2, "uniform": 2}
_ROUNDING: tuple[Any, ...] = (int, round, math.floor, math.ceil, math.trunc)


class Loop(NamedTuple):
    """A loop around a draw, with the effects of the whole of it and those of its body."""

    node: ast.For | ast.While
    effects: Effects
    in_body: Effects


def _operands(node: ast.AST) -> list[ast.AST]:
    """Return the parts of an expression that it keeps until it is whole, in their order."""
    match node:
        case ast.Call():
            return [node.func, *node.args, *node.keywords]
        case ast.BinOp():
            return [node.left, node.right]
        case ast.Compare():
            return [node.left, *node.comparators]
        case ast.Tuple() | ast.List():
            return [*node.elts]
        case ast.Subscript():
            return [node.value, node.slice]
        case ast.Dict() if None not in node.keys:
            return [
                each for pair in zip(node.keys, node.values, strict=True) for each in pair if each
            ]
    raise Unknown


def _waiting(parent: ast.AST, child: ast.AST) -> list[ast.AST]:
    """Return what `parent` has worked out and keeps while `child` runs, but for loops."""
    match parent:
        case ast.AugAssign() if child is parent.value:
            return [parent.target]
        case ast.FunctionDef() | ast.Try() if child in (
            *parent.body,
            *getattr(parent, "orelse", ()),
        ):
            return []
        case ast.For() if child is not parent.target:
            return []
        case ast.If() | ast.While() | ast.BoolOp() | ast.IfExp() | ast.UnaryOp():
            return []
        case ast.Attribute() | ast.NamedExpr() | ast.keyword() | ast.Starred():
            return []
        case _ if isinstance(parent, _STATEMENTS):
            if child is getattr(parent, "body" if type(parent) is ast.Lambda else "value"):
                return []
    operands = _operands(parent)
    earlier = operands[: operands.index(child)]
    return [each.value if type(each) is ast.keyword and each.arg else each for each in earlier]


class Site:
    """One point at which a frame waits for the next frame inwards, as its source shows it.

    Args:
        frame: a frame that is at this point.
        inner: the next frame inwards.
        inside: the effects of all that the frames inside it may have done so far.
        program: the environment's code.

    Attributes:
        waiting: the expressions whose values the statement keeps.
        since: the effects of all that may have run since those were worked out.
        loops: those around the statement, from the outermost.
        dead: the variables that will not be read again.
    """

    def __init__(
        self,
        frame: types.FrameType,
        inner: types.FrameType,
        inside: Callable[[], Effects],
        program: Program,
    ) -> None:
        code = self._code = frame.f_code
        function = function_of(code)
        if function is None or code.co_flags & _RESUMABLE:
            raise Unknown
        self.function: Function = function
        nodes = nodes_at(function, code, frame.f_lasti)
        self._last, self._inner = nodes[-1], inner.f_code
        self._calls_ours = is_ours(inner.f_globals.get("__name__"))
        if not isinstance(self._last, ast.Call | ast.Compare):
            raise Unknown
        self.waiting = [each for pair in pairwise(nodes) for each in _waiting(*pair)]
        passed = _operands(self._last)[isinstance(self._last, ast.Call) :]
        if len(passed) > 2 and isinstance(self._last, ast.Compare):
            self.waiting += passed
        self.dead: Names = dead_variables(function, nodes, [*self.waiting, *passed])
        head = next(each for each in nodes if isinstance(each, ast.expr) and each is not function)
        unfinished = {*nodes, getattr(self._last, "func", None)}
        self.since = program.effects(function, set(ast.walk(head)) - unfinished)
        if self.waiting:
            self.since |= inside()
        self.loops = list(self._loops(nodes, program))
        self._is_method = _is_method(self._last, self._inner)

    def _loops(self, nodes: list[ast.AST], program: Program) -> Iterator[Loop]:
        for node, child in pairwise(nodes):
            if isinstance(node, ast.While) and child not in node.orelse:
                yield Loop(node, Effects(), Effects())
            elif isinstance(node, ast.For) and child in node.body:
                body = [each for statement in node.body for each in ast.walk(statement)]
                whole = program.effects(self.function, ast.walk(node))
                yield Loop(node, whole, program.effects(self.function, body))

    def check_is_direct(self, recall: Recall) -> None:
        """Raise `Unknown` if compiled code may lie between this frame and the next."""
        last = self._last
        if self._is_method:
            return
        if isinstance(last, ast.Call):
            is_direct = _runs(recall._replace(since=Effects()).value(last.func), self._inner)
        else:
            are_draws = [_is_one_draw(each, recall) for each in _operands(last)]
            is_direct = self._calls_ours and all(map(any, pairwise(are_draws)))
        if not is_direct:
            raise Unknown


def _runs(called: Any, code: types.CodeType) -> bool:
    """Return whether calling something runs this code once, and gives its result."""
    while type(called) in (types.MethodType, partial):
        called = called.func if type(called) is partial else called.__func__
    if type(called) is Proxy:
        return code is Proxy.__call__.__code__
    if type(called) is types.FunctionType:
        return code is called.__code__
    return any(called is each and code.co_name == f"__{each.__name__}__" for each in _ROUNDING)


def _is_method(node: ast.AST, inner: types.CodeType) -> bool:
    """Return whether a call names the very method that runs."""
    *owners, name = inner.co_qualname.split(".")
    is_attribute = isinstance(node, ast.Call) and getattr(node.func, "attr", None) == name
    return is_attribute and owners[-1:] not in ([], ["<locals>"]) and name[:2] != "__"


def _is_one_draw(node: ast.AST, recall: Recall) -> bool:
    """Return whether an expression gives one of our placeholders, and no array of them."""
    try:
        if not isinstance(node, ast.Call):
            kind = type(recall.value(node))
            return is_ours(kind.__module__) and not issubclass(kind, np.ndarray)
        name, numbers = called_name(node) or "", list(map(recall.number, node.args))
    except Unknown:
        return False
    is_scalar = not node.keywords and len(numbers) <= _ONE_DRAW.get(name, -1)
    return is_scalar and not recall.program.defines(name)


def _index_of(item: Any, items: Any) -> int | None:
    """Return where an item lies, if it is in just one place."""
    if type(item) in NUMBERS or type(item) is str:
        if any(type(each) is not type(item) for each in items):
            return None
        found = [i for i, each in enumerate(items) if each == item]
    else:
        found = [i for i, each in enumerate(items) if each is item]
    return found[0] if len(found) == 1 else None


class Progress:
    """How far a `for` loop has come.

    Args:
        loop: the loop.
        recall: the values in its frame.
        is_constant: says whether a container is one that never changes.

    Attributes:
        sources: what it goes through; None for a range whose ends can no longer be told.
        position: what tells this round from the loop's others.
    """

    def __init__(self, loop: Loop, recall: Recall, is_constant: Callable[[object], bool]) -> None:
        assert isinstance(loop.node, ast.For)
        self._at_start = recall._replace(since=loop.effects)
        self._in_round, self._is_constant = recall._replace(since=loop.in_body), is_constant
        self.position: Any = None
        given, target = loop.node.iter, loop.node.target
        self.sources: list[Any] | None
        if self._builtin(given) is range:
            self.position = self._in_round.number(_variable(target))
            try:
                self.sources = [self._at_start.value(given)]
            except Unknown:
                self.sources = None
        else:
            self.sources = list(self._sources(given, target))
            if self.position is None:
                raise Unknown

    def _builtin(self, node: ast.AST) -> object:
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            return unproxied(self._at_start.value(node.func))
        return None

    def _sources(self, given: ast.AST, target: ast.AST | None) -> Iterator[Any]:
        """Yield the sequences that lie under `given`, and note any position that `target` shows."""
        builtin, parts = self._builtin(given), [*getattr(target, "elts", ())]
        arguments = getattr(given, "args", [])
        if any(isinstance(each, ast.Starred) for each in parts):
            raise Unknown
        if builtin is enumerate and len(arguments) == 1 and not getattr(given, "keywords", ()):
            index, item = parts or (None, None)
            self._locate(index, None)
            yield from self._sources(arguments[0], item)
        elif builtin is zip:
            for each, item in zip(arguments, parts or [None] * len(arguments), strict=False):
                yield from self._sources(each, item)
        else:
            if isinstance(given, ast.Call) and called_name(given) == "items" and parts:
                given, target = getattr(given.func, "value", given), parts[0]
            sequence = self._at_start.value(given)
            is_steady = type(sequence) in UNCHANGING or self._is_constant(sequence)
            is_steady = is_steady or not self._at_start.may_have_changed(ITEMS)
            if type(sequence) not in (list, np.ndarray, *UNCHANGING, *[dict] * is_steady):
                raise Unknown
            if is_steady:
                self._locate(target, sequence)
            yield sequence

    def _locate(self, target: ast.AST | None, sequence: Any) -> None:
        """Note the position, if a variable shows it: as an item of `sequence`, or as an index."""
        if self.position is None and isinstance(target, ast.Name):
            try:
                item = self._in_round.value(target)
            except Unknown:
                return
            self.position = item if sequence is None else _index_of(item, sequence)


def _variable(target: ast.AST) -> ast.Name:
    if not isinstance(target, ast.Name):
        raise Unknown
    return target
