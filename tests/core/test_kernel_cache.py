"""Processes share compiled kernels, and load none that another user could have written."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from exactgym.core import kernel_cache
from exactgym.core.kernel_cache import CachedKernel, folders
from helpers import python

FILES = CachedKernel("loop-1")
NOBODY = 65534


def test_code_is_private_whatever_the_umask_and_is_only_loaded_whole(empty_cache):
    before = os.umask(0)
    try:
        FILES.save("a", b"code")
    finally:
        os.umask(before)
    (path,) = empty_cache.iterdir()
    assert (FILES.load("a"), FILES.load("b"), FILES.exists()) == (b"code", None, True)
    path.rename(other := path.with_name("loop-1-b.code"))
    assert FILES.load("b") is None
    path.write_bytes(other.read_bytes()[:-1])
    assert FILES.load("a") is None


def test_nothing_is_loaded_that_others_can_write(empty_cache, tmp_path):
    FILES.save("a", b"code")
    (path,) = empty_cache.iterdir()
    path.chmod(0o664)
    assert FILES.load("a") is None
    path.chmod(0o644)
    empty_cache.chmod(0o777)
    folders.cache_clear()
    assert FILES.load("a") is None
    assert folders().written == tmp_path / "home" / "exactgym"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize("is_folder", [False, True])
def test_nothing_is_loaded_that_another_user_owns(empty_cache, is_folder):
    FILES.save("a", b"code")
    os.chown(empty_cache if is_folder else next(empty_cache.iterdir()), NOBODY - 1, -1)
    folders.cache_clear()
    assert FILES.load("a") is None


AS_A_USER = f"""
import os, pathlib, sys, tempfile
from exactgym.core import kernel_cache as cache
cache.PACKAGE = pathlib.Path("install").absolute()
files = cache.CachedKernel("loop-1")
if os.geteuid() == 0:
    os.setuid({NOBODY})
files.save("mine", b"new")
print(files.load("shipped"), files.load("mine"), cache.folders().written.parent.name)
"""


@pytest.mark.parametrize(
    ("home", "written"), [("home", ".cache"), ("install", "tmp"), ("install/missing", "tmp")]
)
def test_a_read_only_install_is_read_and_the_rest_goes_elsewhere(empty_cache, home, written):
    FILES.save("shipped", b"old")
    with tempfile.TemporaryDirectory() as name:  # pytest's own folder is closed to other users
        root = Path(name)
        shipped = root / "install" / "__pycache__" / "kernels"
        for folder, mode in ((root, 0o755), (root / "home", 0o777), (root / "tmp", 0o1777)):
            folder.mkdir(exist_ok=True)
            folder.chmod(mode)
        shipped.mkdir(parents=True)
        for path in empty_cache.iterdir():
            (shipped / path.name).write_bytes(path.read_bytes())
            (shipped / path.name).chmod(0o444)
        for folder in (shipped, *shipped.parents[:2]):
            folder.chmod(0o555)
        places = {"HOME": str(root / home), "TMPDIR": str(root / "tmp")}
        unset = {"NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": ""}
        said = python(AS_A_USER, cwd=root, env=os.environ | places | unset)
    assert said.split() == ["b'old'", "b'new'", written]


def test_kernels_run_where_no_folder_can_be_written(empty_cache, monkeypatch):
    from exactgym.core.jit import kernel, reproducibly

    monkeypatch.setattr(kernel_cache, "_candidates", lambda: [Path(os.devnull, "cache")])
    with reproducibly():
        assert kernel(lambda x: x + 1)(1) == 2
    assert (folders().written, FILES.tally(1), FILES.exists()) == (None, 0, False)


def start(code):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", code], **pipes)


def test_neither_a_stuck_nor_a_killed_compiler_holds_others_up(empty_cache, monkeypatch):
    from filelock import FileLock

    holding = (
        "from exactgym.core.kernel_cache import CachedKernel\n"
        "with CachedKernel('loop-1').turn(): print(flush=True); input()"
    )
    monkeypatch.setattr(kernel_cache, "LONGEST_WAIT", 0.1)
    with start(holding) as holder:
        holder.stdout.readline()
        lock = FileLock(empty_cache / "loop-1.lock", timeout=0)
        with FILES.turn(), pytest.raises(TimeoutError):
            lock.acquire()
        holder.kill()
    with lock:
        assert lock.is_locked


WORKER = """
import numpy as np
from exactgym.core.jit import kernel

@kernel
def first(x):
    return x[0]

dispatcher = first.compiled
print(flush=True), input()
print(*(dispatcher(np.ones(1, kind)) for kind in (np.int8, float)))
print(dispatcher.stats.cache_misses.total())
"""


@pytest.mark.slow
def test_workers_that_start_at_once_compile_each_signature_once(empty_cache):
    workers = [start(WORKER) for _ in range(4)]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        print(file=worker.stdin, flush=True)
    said = [worker.communicate()[0].splitlines() for worker in workers]
    assert {answers for answers, _ in said} == {"1 1.0"}
    assert sum(int(compiled) for _, compiled in said) == 2
