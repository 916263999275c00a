"""A large array costs no memory to back up, and a change to it is still noticed and put back."""

import gc
import tempfile
import tracemalloc

import numpy as np
import pytest

from exactgym import solve
from exactgym.core import large_arrays
from exactgym.core.backup import Backup, same_bits
from exactgym.core.heap import Heap
from exactgym.core.large_arrays import FileCopy, array_digest
from strangers import one_shot

LAYOUTS = {
    "flat": lambda a: a,
    "one long row": lambda a: a.reshape(1, 1, -1),
    "Fortran's": lambda a: a.reshape(50, 40, -1).T,
    "strided": lambda a: a.reshape(100, -1)[::-1, ::2],
    "records": lambda a: a.view([("x", "f8"), ("y", "i4"), ("z", "i4")]),
    "dates": lambda a: a.view("M8[s]"),
}


@pytest.fixture
def low_threshold(monkeypatch):
    monkeypatch.setattr(large_arrays, "LARGE", 2**19)


@pytest.mark.parametrize("has_room", [True, False])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_one_changed_bit_is_noticed_and_put_back(layout, has_room, low_threshold, monkeypatch):
    if not has_room:
        monkeypatch.setattr(tempfile, "tempdir", "/no/such/folder")
    memory = np.arange(200_000.0)
    memory[2] = np.nan
    array, before = LAYOUTS[layout](memory), memory.tobytes()
    digest, backup = array_digest(array, array), Backup(Heap([[array]]))
    ((_, saved),) = backup.arrays
    assert isinstance(saved, FileCopy) == has_room
    for place in (0, 100_000, -2):
        assert same_bits(array, saved) and array_digest(array, array) == digest
        memory[place] *= -1
        assert not same_bits(array, saved) and array_digest(array, array) != digest
        backup.restore()
        assert memory.tobytes() == before


def test_backups_share_a_copy_until_the_array_changes(low_threshold):
    array = np.zeros(100_000)
    first, second = Backup(Heap([[array]])), Backup(Heap([[array]]))
    array[-1] = 1
    third = Backup(Heap([[array]]))
    assert first.arrays[0][1] is second.arrays[0][1] is not third.arrays[0][1]
    first.restore()
    assert array[-1] == 0
    third.restore()
    assert array[-1] == 1
    number = id(array)
    del array, first, second, third
    gc.collect()
    assert number not in large_arrays._latest


@pytest.mark.slow
def test_a_capture_takes_far_less_memory_than_a_constant_array():
    prizes = np.ones(5_000_000)
    env = one_shot(lambda e: prizes[e.np_random.integers(3) * 2_000_000])
    solve(one_shot(lambda e: 0))
    tracemalloc.start()
    try:
        assert solve(env).value == pytest.approx(1)
        prizes[4_000_000] = 4
        assert solve(env).value == pytest.approx(2)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < prizes.nbytes / 4
