"""Rules that go by the order of a set of texts are tied to one salt of the hashes."""

import types

import pytest

from exactgym.capture.cache.hash_order import may_show_hashes
from exactgym.core.heap import Heap

HELD = "NAMES = {'a', 'b'}; LISTED = ['a', 'b']; TABLE = {'a': 1}; CELLS = {(0, 1), (1, 0)}\n"


def shows(expression):
    module = types.ModuleType("rules")
    exec(f"{HELD}def pay(env, x): return {expression}", vars(module))
    return may_show_hashes(Heap([[module.pay]]), [module.pay])


@pytest.mark.parametrize(
    "expression",
    [
        "next(iter(NAMES))", "NAMES.copy().pop()", "[n for n in NAMES][0]", "max(NAMES, key=len)",
        "list({'a', 'b'})[0]", "list({'a', 'b', 'c'})[0]", "[n for n in {'a', 'b'}][0]",
        "list(set(LISTED))[0]", "list({n for n in LISTED})[0]", "list({*LISTED})[0]",
        "list(TABLE.keys() - x)[0]", "list(set(['a', 'b']))[0]", "hash(x) % 2",
    ],
)  # fmt: skip
def test_an_order_that_shows_is_noticed(expression):
    assert shows(expression)


@pytest.mark.parametrize(
    "expression",
    [
        "x in NAMES", "x not in {'a', 'b', 'c'}", "len(NAMES)", "sorted(NAMES)[0]", "NAMES.add(x)",
        "sorted(set(LISTED))", "list(CELLS - set(x))", "env.set(LISTED[0]), env.hash()",
        "dict(first=list(set(x))), {'steps': 1, 'score': 2}",
    ],
)  # fmt: skip
def test_other_uses_of_sets_leave_a_capture_good_for_any_process(expression):
    assert not shows(expression)


@pytest.mark.parametrize(
    ("call", "expected"),
    [("self.go()", True), ("getattr(self, 'fir' + a)()", True), ("self[0]", True), ("0", False)],
)
def test_only_code_that_play_can_call_counts(call, expected):
    module = types.ModuleType("rules")
    source = f"""{HELD}class Doors:
        def step(self, a): return {call}
        def go(self): return self.first()
        def first(self): return next(iter(NAMES))
        {"__getitem__ = lambda self, _: self.first()" * (call == "self[0]")}"""
    exec(source, vars(module))
    heap = Heap([module.Doors()])
    functions = [each for each in heap.objects if type(each) is types.FunctionType]
    assert may_show_hashes(heap, functions) == expected
