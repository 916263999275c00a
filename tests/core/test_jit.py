"""When a kernel switches from Python to compiled code. The clock is a made-up one."""

import itertools
import os
import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest import mock

import numpy as np
import pytest

from exactgym import InputError
from exactgym.core import jit
from exactgym.core.hooks import replaced, unpatched
from exactgym.core.jit import Kernel, kernel, lean, reproducibly

SMALL, LARGE = np.ones(3), np.ones(10**6)


def total(x):
    found = 0.0
    for each in x:
        found += each
    return found, found > 0


@pytest.fixture
def new_process(empty_cache, monkeypatch):
    """Return a kernel as a new process has it, whose calls take so many seconds in Python."""

    def start(seconds, decorate=kernel):
        monkeypatch.setattr(jit, "thread_time", partial(next, itertools.count(0, seconds)))
        monkeypatch.setattr(Kernel, "all_spent", 0.0)
        monkeypatch.setattr(Kernel, "has_numba", False)
        return decorate(total)

    return start


def seconds_before_switching(function, calls):
    """Return the time that it spent uncompiled, or None if it never switched."""
    before = Kernel.all_spent
    for _ in range(calls):
        found = function(SMALL)
        assert found == (3, True)
        assert list(map(type, found)) == [float, bool]
    return Kernel.all_spent - before if "compiled" in vars(function) else None


def test_a_kernel_is_compiled_when_that_has_been_paid_for_and_loaded_far_sooner(new_process):
    assert seconds_before_switching(new_process(0.02), 100) == pytest.approx(jit.COMPILING, 0.05)
    again = new_process(0.02)
    assert seconds_before_switching(again, 100) == pytest.approx(jit.STARTING, 0.1)
    assert not again.compiled.stats.cache_misses
    next_one = kernel(total)  # Numba has started, so only loading is left to pay for
    assert seconds_before_switching(next_one, 5) == pytest.approx(0.02)


def test_middling_work_in_process_after_process_ends_up_cached(new_process):
    switched = [seconds_before_switching(new_process(0.6), 1) is not None for _ in range(3)]
    assert switched == [False] * 3
    assert seconds_before_switching(new_process(0.6), 2) == pytest.approx(0.6)
    assert kernel(total).files.exists()


def test_work_that_takes_less_than_starting_numba_leaves_no_trace(new_process, empty_cache):
    assert all(seconds_before_switching(new_process(0.1), 3) is None for _ in range(30))
    assert not empty_cache.exists()


def test_a_kernel_that_sees_only_trifles_is_not_compiled_beside_large_work(new_process):
    large = new_process(1e-4)
    assert large(LARGE)[0] == len(LARGE)
    assert Kernel.all_spent == 0
    assert seconds_before_switching(kernel(total), 50) is None


def test_numpy_takes_larger_work_than_python_but_not_at_any_cost_in_memory(new_process):
    summed = new_process(1e-3, kernel(numpy=lambda x: "numpy" if len(x) > 3 else NotImplemented))
    assert (summed(LARGE), summed(SMALL)) == ("numpy", (3, True))
    assert summed(np.ones(5 * 10**6)) == (5e6, True)


def test_reproducible_work_is_compiled_in_every_thread_and_once(new_process):
    summed = new_process(1e-6)
    assert seconds_before_switching(summed, 2) is None
    spent = Kernel.all_spent
    with reproducibly(), ThreadPoolExecutor(8) as pool:
        assert set(pool.map(summed, [SMALL] * 64)) == {(3, True)}
    assert Kernel.all_spent == spent
    assert summed.compiled.stats.cache_misses.total() == 1


def test_the_variable_overrules_the_switch(new_process, monkeypatch):
    monkeypatch.setenv("EXACTGYM_COMPILE", "never")
    with reproducibly():
        assert seconds_before_switching(new_process(9.0), 3) is None
    monkeypatch.setenv("EXACTGYM_COMPILE", "always")
    assert seconds_before_switching(new_process(9.0), 1) == 0
    monkeypatch.setenv("EXACTGYM_COMPILE", "yes")
    with pytest.raises(InputError, match="EXACTGYM_COMPILE"):
        new_process(9.0)(SMALL)


MODULE = (
    "SCALE = 2\n@lean\ndef helper(x): return x + 1\n@kernel\ndef f(x): return SCALE * helper(x)"
)


def defined(text):
    scope = {"__name__": __name__, "kernel": kernel, "lean": lean}
    exec(text, scope)
    return scope["f"]


@pytest.mark.parametrize(
    ("old", "new"),
    [("= 2", "= 3"), ("= 2", "= 2.0"), ("+ 1", "+ 2"), ("@lean", "@kernel"), ("@kernel", "@lean")],
)
def test_the_cache_sees_constants_helpers_and_options_but_not_other_lines(old, new):
    name = defined(MODULE).files.name
    assert defined(MODULE.replace(old, new)).files.name != name
    assert defined(f"OTHER = 1\n{MODULE}").files.name == name


def test_numba_starts_and_compiles_with_no_hook_in_place(new_process):
    from exactgym.core import compiler

    summed, urandom, seen = new_process(0.0), os.urandom, []
    saving = mock.patch.object(compiler._Store, "save_overload", lambda *_: seen.append(os.urandom))
    with saving, replaced(os, "urandom", hook := partial(urandom)), reproducibly():
        summed(SMALL)
        assert os.urandom is hook
    assert seen == [urandom]


def test_hooks_on_hooks_come_back_in_order():
    seed = random.seed
    with replaced(random, "seed", "outer"):
        with replaced(random, "seed", "inner"):
            with unpatched(), unpatched():
                assert random.seed is seed
            assert random.seed == "inner"
        assert random.seed == "outer"
    assert random.seed is seed
