"""Undoing temporary changes to other people's objects, wherever Ctrl-C arrives.

A `finally` block is not enough, since Ctrl-C can stop it halfway, or keep it from starting. So each
change is noted before it is made, in one list for the thread, and is struck off only once it has
been undone. What one block fails to undo is then undone by the block around it.
"""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Undo = Callable[[], object]


class _Pending(threading.local):
    """What this thread has yet to undo, the oldest first."""

    def __init__(self) -> None:
        self.undos: list[Undo] = []


_pending = _Pending()


def _unwind(undos: list[Undo], mark: Undo) -> None:
    """Undo all back to `mark`, and only then raise what came up on the way."""
    failure: BaseException | None = None
    while True:
        try:
            while mark in undos:
                try:
                    undos[-1]()
                except (KeyboardInterrupt, SystemExit):
                    raise
                except BaseException as error:
                    failure = failure or error
                undos.pop()
            break
        except (KeyboardInterrupt, SystemExit) as interrupt:
            failure = interrupt
    if failure is not None:
        raise failure


@contextmanager
def undoing(*undos: Undo) -> Iterator[None]:
    """Call these when the block ends, the last one first. Make the changes inside the block.

    One that is interrupted is called again, so each must cope with a change that is not yet made,
    or is partly undone. Such blocks must end in the reverse order of their beginnings.
    """
    pending, mark = _pending.undos, lambda: None
    try:
        pending.extend((mark, *undos))
        yield
    finally:
        _unwind(pending, mark)


def leaves_no_change(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make a function undo all that was left undone in it, by a block that never got to end.

    It also has context variables of its own, such as those of `np.errstate`.
    """

    @functools.wraps(function)
    def guarded(*args: Arguments.args, **named: Arguments.kwargs) -> Result:
        with undoing(), undoing():  # a second Ctrl-C may stop the inner one
            return copy_context().run(function, *args, **named)

    return guarded
