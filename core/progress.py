"""How long work tells the user what it is doing."""

import sys
from collections.abc import Callable
from contextvars import ContextVar

# The command line sets this to draw a bar, and a worker to tell its parent.
progress_listener: ContextVar[Callable[[str, int, int], None]] = ContextVar(
    "progress_listener", default=lambda *_: None
)


def show_progress(doing: str, done: int, total: int) -> None:
    progress_listener.get()(doing, done, total)


def notice(text: str) -> None:
    """Say something that cannot wait for the result."""
    print(text, file=sys.stderr)
