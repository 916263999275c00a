"""Telling the user how far a long piece of work has come."""

import sys
from collections.abc import Callable
from contextvars import ContextVar
from enum import Enum, auto


class Scope(Enum):
    """The kind of work that reports its progress."""

    PART = auto()  # such as a solve: it is not shown while it is inside a job
    JOB = auto()
    TRAINING = auto()  # a job that is long enough to be logged where no bar can be drawn


# The command line sets this to draw a bar, and a worker to tell its parent.
progress_listener: ContextVar[Callable[[str, int, int, Scope], None]] = ContextVar(
    "progress_listener", default=lambda *_: None
)


def show_progress(doing: str, done: int, total: int, scope: Scope = Scope.PART) -> None:
    """Tell whoever listens how much of a piece of work is done."""
    progress_listener.get()(doing, done, total, scope)


def notice(text: str) -> None:
    """Say something that cannot wait for the result."""
    print(text, file=sys.stderr)
