"""Putting back the handlers of loggers, which an environment may set up in `reset`."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from ...core.undo import Undo


def handlers_kept(
    is_environments_call: Callable[[], bool], undos: list[Undo]
) -> Iterator[tuple[object, str, object]]:
    """Yield methods to replace, so that `undos` gives each logger the open handlers that it had.

    One that was added meanwhile would stay, and write to a file that is no longer there.
    """
    before: dict[logging.Logger, list[logging.Handler]] = {}
    close = logging.FileHandler.close

    def changing(change: Any) -> Callable[..., None]:
        def changed(logger: logging.Logger, hdlr: logging.Handler) -> None:
            if logger not in before and is_environments_call():
                before[logger] = logger.handlers[:]
                undos.append(partial(setattr, logger, "handlers", before[logger]))
            change(logger, hdlr)

        return changed

    def close_if_new(handler: logging.FileHandler) -> None:
        loggers: Any = logging.root, *logging.root.manager.loggerDict.values()
        had = (before.get(each, getattr(each, "handlers", ())) for each in loggers)
        if not (is_environments_call() and any(handler in each for each in had)):
            close(handler)

    for name in ("addHandler", "removeHandler"):
        yield logging.Logger, name, changing(getattr(logging.Logger, name))
    yield logging.FileHandler, "close", close_if_new
