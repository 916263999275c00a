"""Which of a running function's variables may still be read, as its source shows.

This is the usual backward analysis, live before = read ∪ (live after - assigned). Wherever it is
in doubt, a variable is live.
"""

import __future__

import ast
import linecache
import warnings
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice, pairwise
from types import CodeType
from typing import NamedTuple, TypeAlias

Names: TypeAlias = frozenset[str]
Function: TypeAlias = ast.FunctionDef | ast.Lambda
# Code that uses these can read a variable without naming it.
_INSPECTING = frozenset({"locals", "vars", "eval", "exec", "dir", "f_locals"})


def codes_in(code: CodeType) -> Iterator[CodeType]:
    """Yield some code, and that of the functions inside it."""
    yield code
    for each in code.co_consts:
        if type(each) is CodeType:
            yield from codes_in(each)


@lru_cache(64)
def _compiled(source: str, is_cell: bool, flags: int) -> tuple[list[Function], list[CodeType]]:
    """Return the functions in a file, and all that it compiles to.

    A notebook compiles a cell one statement at a time, which can give other code.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
            parts = [ast.Module([each], []) for each in tree.body] if is_cell else [tree]
            modules = [compile(each, "", "exec", flags, dont_inherit=True) for each in parts]
    except (SyntaxError, ValueError, RecursionError):
        return [], []
    functions = [each for each in ast.walk(tree) if isinstance(each, Function)]
    return functions, [code for each in modules for code in codes_in(each)]


def function_of(code: CodeType) -> Function | None:
    """Return the source of a function, if its file still compiles to the very same code."""
    if not _INSPECTING.isdisjoint(code.co_names):
        return None
    source = "".join(linecache.getlines(code.co_filename))
    flags = code.co_flags & __future__.annotations.compiler_flag
    ways = (_compiled(source, is_cell, flags) for is_cell in (False, True))
    functions = next((functions for functions, codes in ways if code in codes), [])
    found = [
        each
        for each in functions
        if getattr(each, "name", "<lambda>") == code.co_name
        if [*getattr(each, "decorator_list", ()), each][0].lineno == code.co_firstlineno
    ]
    return found[0] if len(found) == 1 else None


def nodes_at(function: Function, code: CodeType, offset: int) -> list[ast.AST]:
    """Return the nodes that hold the instruction at `offset`, from the function inwards."""
    line, last_line, column, last_column = next(islice(code.co_positions(), offset // 2, None))
    nodes: list[ast.AST] = [function]
    if line is None or last_line is None or column is None or last_column is None:
        return nodes

    def holds(node: ast.AST) -> bool:
        if not isinstance(node, ast.expr | ast.stmt):
            return any(map(holds, ast.iter_child_nodes(node)))
        end = node.end_lineno or 0, node.end_col_offset or 0
        return (node.lineno, node.col_offset) <= (line, column) and (last_line, last_column) <= end

    while len(inner := list(filter(holds, ast.iter_child_nodes(nodes[-1])))) == 1:
        nodes += inner
    return nodes


def mentioned(*nodes: ast.AST | None) -> Names:
    """Return the names that these nodes read, assign or delete, at any depth."""
    inside = (each for node in nodes if node for each in ast.walk(node))
    return frozenset(each.id for each in inside if isinstance(each, ast.Name))


def _assigned(*targets: ast.expr) -> Names:
    """Return the variables that an assignment to these targets replaces."""
    names = set[str]()
    for each in targets:
        if isinstance(each, ast.Name):
            names.add(each.id)
        elif isinstance(each, ast.Tuple | ast.List):
            names |= _assigned(*each.elts)
    return frozenset(names)


def _before_assignment(targets: Sequence[ast.expr], after: Names) -> Names:
    inside = (each for target in targets for each in ast.walk(target))
    read = (n.id for n in inside if isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Store))
    return (after - _assigned(*targets)).union(read)


def _passed_over(nodes: list[ast.AST]) -> Iterator[ast.AST]:
    """Yield the conditions that have led to the last of `nodes`, and the branches not taken."""
    for node, child in pairwise(nodes):
        if isinstance(node, ast.IfExp) and child is not node.test:
            yield from (each for each in (node.test, node.body, node.orelse) if each is not child)


class _Jumps(NamedTuple):
    """The variables that are live where a `break`, a `continue` or an exception leads."""

    broken: Names = frozenset()
    continued: Names = frozenset()
    raised: Names = frozenset()


class Liveness:
    """The live variables of one function, statement by statement.

    Attributes:
        heads: for each statement, the expression that it works out first, if it has just one.
        after_head: what is live once that has been worked out.
        anywhere: what is live at any other point of the statement's own.
    """

    def __init__(self, function: Function) -> None:
        self.heads: dict[ast.AST, ast.expr | None] = {}
        self.after_head: dict[ast.AST, Names] = {}
        self.anywhere: dict[ast.AST, Names] = {}
        if isinstance(function, ast.Lambda):
            self._note(function, function.body, frozenset(), frozenset())
        else:
            self._block(function.body, frozenset(), _Jumps())

    def _note(self, node: ast.AST, head: ast.expr | None, rest: Names, later: Names) -> Names:
        self.heads[node], self.after_head[node] = head, rest
        self.anywhere[node] = mentioned(node) | rest | later
        return rest | mentioned(head)

    def _block(self, statements: list[ast.stmt], after: Names, jumps: _Jumps) -> Names:
        for each in reversed(statements):
            head, rest = self._split(each, after, jumps)
            after = self._note(each, head, rest | jumps.raised, after.union(*jumps))
        return after

    def _split(self, node: ast.stmt, after: Names, jumps: _Jumps) -> tuple[ast.expr | None, Names]:
        """Return a statement's head, and what is live after that."""
        match node:
            case ast.Expr():
                return node.value, after
            case ast.Assign():
                return node.value, _before_assignment(node.targets, after)
            case ast.AnnAssign(value=ast.expr()):
                return node.value, _before_assignment([node.target], after)
            case ast.AugAssign():
                return node.value, after | mentioned(node.target)
            case ast.Return():
                return node.value, frozenset()
            case ast.Break():
                return None, jumps.broken
            case ast.Continue():
                return None, jumps.continued
            case ast.If():
                ways = (self._block(each, after, jumps) for each in (node.body, node.orelse))
                return node.test, frozenset().union(*ways)
            case ast.While() | ast.For():
                return self._loop(node, after, jumps)
            case ast.Try() | ast.With():
                return None, self._guarded(node, after, jumps)
        return None, mentioned(node).union(after, *jumps)

    def _loop(
        self, node: ast.While | ast.For, after: Names, jumps: _Jumps
    ) -> tuple[ast.expr, Names]:
        head = node.test if isinstance(node, ast.While) else node.iter
        targets = [node.target] if isinstance(node, ast.For) else []
        is_endless = not targets and isinstance(head, ast.Constant) and bool(head.value)
        ended = frozenset() if is_endless else self._block(node.orelse, after, jumps)
        rest = ended
        for _ in range(2):  # the first pass finds all that is live at the top
            top = rest if targets else rest | mentioned(head)
            body = self._block(node.body, top, _Jumps(after, top, jumps.raised))
            rest = ended | _before_assignment(targets, body)
        return head, rest

    def _guarded(self, node: ast.Try | ast.With, after: Names, jumps: _Jumps) -> Names:
        """Return what is live before a statement whose body may be left at any point."""
        if isinstance(node, ast.With):
            guards, body = mentioned(*node.items), node.body
        else:
            guards, body = mentioned(*node.handlers, *node.finalbody), [*node.body, *node.orelse]
        raised = guards.union(after, *jumps)
        return raised | self._block(body, after, jumps._replace(raised=raised))

    def at(self, nodes: list[ast.AST], done: Sequence[ast.AST] = ()) -> Names | None:
        """Return what is live at the last of `nodes`; None if that is not known.

        The parts of its statement that are `done` will not be worked out again.
        """
        for at, node in reversed(list(enumerate(nodes))):
            if node not in self.heads:
                continue
            head = self.heads[node]
            if head is None or nodes[at + 1 : at + 2] != [head]:
                return self.anywhere[node]
            skipped = {each for part in (*done, *_passed_over(nodes)) for each in ast.walk(part)}
            left = (each for each in ast.walk(head) if each not in skipped)
            return self.after_head[node].union(n.id for n in left if isinstance(n, ast.Name))
        return None


def dead_variables(function: Function, nodes: list[ast.AST], done: Sequence[ast.AST] = ()) -> Names:
    """Return the variables that will not be read again, from the last of `nodes` on."""
    live = Liveness(function).at(nodes, done)
    if live is None:
        return frozenset()
    arguments = [each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)]
    if "super" in live:  # which reads the first argument
        live |= {*arguments[:1], "__class__"}
    return frozenset(n for n in mentioned(function).union(arguments) - live if n[:2] != "__")


def _is_cap(test: ast.AST, name: str, loop: ast.While | ast.For) -> bool:
    """Return whether a test only holds a variable to some limit that the loop leaves alone."""
    if not isinstance(test, ast.Compare):
        return False
    stored = (n for n in ast.walk(loop) if isinstance(getattr(n, "ctx", None), ast.Store))
    is_order = all(isinstance(op, ast.Lt | ast.LtE | ast.Gt | ast.GtE) for op in test.ops)
    is_plain = not any(isinstance(each, ast.Call) for each in ast.walk(test))
    return is_order and is_plain and mentioned(test) & mentioned(*stored) == {name}


def _counting(name: str, loop: ast.While | ast.For) -> Iterator[ast.AST]:
    """Yield the parts of a loop that count each round in `name`, or leave the loop at its cap."""
    if isinstance(loop, ast.While):
        tests = loop.test.values if isinstance(loop.test, ast.BoolOp) else [loop.test]
        yield from (each for each in tests if _is_cap(each, name, loop))
    for each in loop.body:
        match each:
            case ast.AugAssign(target=ast.Name(), op=ast.Add() | ast.Sub(), value=ast.Constant()):
                yield each
            case ast.If(body=[ast.Raise() | ast.Break() | ast.Return()], orelse=[]):
                yield from [each] * _is_cap(each.test, name, loop)
        if any(isinstance(inner, ast.Continue) for inner in ast.walk(each)):
            return


def try_counters(function: Function, nodes: list[ast.AST]) -> Names:
    """Return the variables that do nothing but cap the rounds of a loop among `nodes`."""
    found = set[str]()
    for parent, loop in pairwise(nodes):
        if not isinstance(loop, ast.While | ast.For):
            continue
        for start in ast.iter_child_nodes(parent):
            match start:
                case ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant()):
                    parts = {n for part in (start, *_counting(name, loop)) for n in ast.walk(part)}
                    uses = (n for n in ast.walk(function) if getattr(n, "id", None) == name)
                    if parts.issuperset(uses) and not _is_declared(name, function):
                        found.add(name)
    return frozenset(found)


def _is_declared(name: str, function: Function) -> bool:
    return any(name in getattr(each, "names", ()) for each in ast.walk(function))
