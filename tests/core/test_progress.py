"""A long wait says what it is for: once, and only on a terminal."""

import os
import select
import sys
import threading
from contextlib import contextmanager, redirect_stderr

import pytest

from exactgym.core import progress
from exactgym.core.jit import kernel, reproducibly
from exactgym.core.progress import Scope, progress_listener, show_progress, waiting
from exactgym.experiments.cli.common import Output


@pytest.fixture(autouse=True)
def _nothing_said_yet(monkeypatch):
    for name, empty in (("_explained", set()), ("_under_way", {}), ("_waited", {})):
        monkeypatch.setattr(progress, name, empty)


@contextmanager
def terminal():
    """Make standard error a terminal. The list then gets the text that it showed."""
    reader, writer = os.openpty()
    shown = []
    with open(reader, "rb", buffering=0) as screen, open(writer, "w") as stream:
        with redirect_stderr(stream):
            yield shown
        print("END", file=stream, flush=True)
        text = b""
        while b"END" not in text and select.select([screen], [], [], 60)[0]:
            text += screen.read(2**16)
    shown.append(text.decode().partition("END")[0])


def report(monkeypatch, *reports):
    for seconds, done in reports:
        monkeypatch.setattr(progress, "monotonic", lambda seconds=seconds: seconds)
        show_progress("Solving", done, 10)


@pytest.mark.parametrize(
    ("reports", "is_long"),
    [
        ([(0, 1), (1.5, 2), (3, 3), (9, 4)], True),
        ([(0.5 * i, 0) for i in range(9)], True),  # in one large block
        ([(0, 1), (1.9, 9), (2.1, 10)], False),
        ([(0, 1), (0.1, 10), (5, 2), (5.1, 10)], False),  # two short solves
        ([(0, 0), (5, 0), (10, 0)], False),  # three that do not tell their end
    ],
)
def test_work_called_from_python_is_named_once_if_it_is_long(monkeypatch, reports, is_long):
    with terminal() as shown:
        report(monkeypatch, *reports)
    assert shown == ["exactgym: Solving...\r\n" * is_long]


def test_nothing_is_said_into_a_file_or_where_there_is_no_stream(monkeypatch, capsys):
    report(monkeypatch, (0, 1), (5, 2))
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(sys, "stderr", None)
    report(monkeypatch, (6, 3))
    assert capsys.readouterr() == ("", "")


def test_a_short_wait_is_silent_and_leaves_no_thread(monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE", 600)
    threads = set(threading.enumerate())
    with terminal() as shown, waiting("Compiling"):
        pass
    assert shown == [""]
    assert set(threading.enumerate()) <= threads


def test_compiling_says_so_while_it_lasts(empty_cache, monkeypatch):
    from exactgym.core import compiler

    def long_save(*_):
        (timer,) = (each for each in threading.enumerate() if isinstance(each, threading.Timer))
        timer.join()

    monkeypatch.setattr(progress, "PATIENCE", 1.0)
    monkeypatch.setattr(compiler._Store, "save_overload", long_save)
    with terminal() as shown, reproducibly():
        kernel(lambda: 1)()
    assert shown[0].startswith("exactgym: Compiling")
    assert shown[0].count("\n") == 1


def test_a_wait_is_printed_above_the_command_lines_bar(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    with terminal() as shown:
        out = Output(as_json=False)
        token = progress_listener.set(out.show_progress)
        show_progress("Training", 1, 10, Scope.TRAINING)
        for _ in range(2):
            show_progress("Compiling", 0, 0, Scope.WAIT)
        progress_listener.reset(token)
        out.clear_progress()
    before, after = shown[0].split("exactgym: Compiling...\r\n")
    assert before.endswith("\x1b[2K")  # the bar was erased first
    assert "Training" in after
