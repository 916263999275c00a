"""Keeping an environment from writing its logs while we run it, since we run it very often."""

import copy
import io
import json
import logging
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sized
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from types import FrameType
from typing import Any

from ...core.heap import Heap
from ...core.hooks import replaced
from ...core.undo import Undo
from ..chance.paths import Chance
from ..chance.proxy import Proxy, unproxied
from ..chance.signals import Refusal
from .accumulator import Accumulator
from .decisions import Decisions
from .figures import figures_restorer
from .file_functions import CHANGERS, OPENERS, Changes, changed_by, imported
from .guarded_files import GuardedFile, OpenedFile, is_data, read_and_written
from .log_handlers import handlers_kept
from .originals import Change, Originals, keeping_originals
from .sinks import Sink, sink, sinks_for
from .withheld import Withheld, listing, variable

_LEVELS = ("debug", "info", "warning", "error", "exception", "critical", "log")
_SUMMARIES = ("add_scalar", "add_scalars", "add_histogram", "add_text")  # for TensorBoard
_PROGRAMS = [("os", "system"), *(("subprocess", name) for name in ("call", "check_call", "run"))]
_LOOKS: dict[str, Callable[[str], str]] = {"listdir": listing, "scandir": listing}
_LOOKS |= dict.fromkeys(("stat", "lstat", "access"), os.path.abspath)  # the key of what each sees
_NOT_THE_ENVIRONMENTS = (
    "importlib.",
    "numba.",
    "exactgym.core.",
    "exactgym.capture.cache.readings",
)


def _in_words(value: Any) -> Any:
    """Return data for JSON, with a text for each `Accumulator` in it."""
    if type(value) is dict:
        return {key: _in_words(each) for key, each in value.items()}
    if type(value) in (list, tuple):
        return [*map(_in_words, value)]
    return f"{value}" if type(value) is Accumulator else value


class _Console:
    """A stream that drops what the environment writes to it."""

    def __init__(self, stream: Any, write: Callable[[str], object]) -> None:
        self._stream, self.write = stream, write

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class Output:
    """All that the objects of a heap print, log, or add to files.

    A run that has branched on book-keeping may be one that real play would seldom make. So it
    changes no file either, gives no warning, and does not sleep. Other runs may write, move and
    remove whole files, whose originals are put back afterwards.

    No run may change a file that it has found and read, since that would be a memory. While
    `chance` lists outcomes, neither may it read what another run drew and wrote.
    """

    def __init__(self, heap: Heap, decisions: Decisions, chance: Chance | None) -> None:
        self._heap, self._decisions, self._chance = heap, decisions, chance
        self._draws: dict[str, tuple[Sized, ...]] = {}  # by path: of the run that changed it
        self._withheld = Withheld(decisions)
        self._is_over = False  # a module imported meanwhile may keep our `open` for good
        self._dropped: set[str] = set()  # the files that were not written
        self._is_input: dict[str, bool] = {}  # by path: whether it was first opened to be read
        self._files = {id(each): self._guarded(each) for each in heap.natives if is_data(each)}

    def _environments_calls(self) -> Iterator[FrameType]:
        """Yield the calls of `step` and `reset` that are under way, from the innermost."""
        frame = None if self._is_over else sys._getframe(1)
        while frame and not str(frame.f_globals.get("__name__")).startswith(_NOT_THE_ENVIRONMENTS):
            is_call = frame.f_code.co_name in ("step", "reset") and frame.f_code.co_argcount
            if (
                is_call
                and id(frame.f_locals.get(frame.f_code.co_varnames[0])) in self._heap.numbers
            ):
                yield frame
            frame = frame.f_back

    def _is_environments_call(self) -> bool:
        return any(self._environments_calls())

    def _outermost_call(self) -> FrameType | None:
        return [None, *self._environments_calls()][-1]

    def _is_supposed(self) -> bool:
        return self._decisions.is_open and bool(self._decisions.asked)

    def _dropping(self, function: Callable[..., Any], always: bool = True) -> Callable[..., Any]:
        def dropping(*args: Any, **options: Any) -> Any:
            if (always or self._is_supposed()) and self._is_environments_call():
                return self._decisions.hear(*args)
            return function(*args, **options)

        return dropping

    def _open(self, original: Any, file: Any, mode: str = "r", *args: Any, **options: Any) -> Any:
        if isinstance(file, str | os.PathLike) and self._is_environments_call():
            path, only_writes = os.path.abspath(file), "r" not in mode and "+" not in mode
            if "a" in mode:
                self._withheld.logs.add(path)
            elif "r" in mode:
                self._withheld.see(path)
            elif self._is_supposed():
                self._withheld.withhold(path)
            if "+" in mode and self._is_supposed():
                if "r" in mode:
                    self._decisions.asked[0].give_up()
                return io.BytesIO() if "b" in mode else io.StringIO()
            if "a" in mode or (only_writes and self._is_supposed()):
                if os.path.isfile(path) or not self._is_supposed():
                    original(file, "ab").close()  # so that it is there, and is known for a log
                self._dropped.add(path)
                return sink()
            if path in self._dropped and "w" not in mode:
                if self._is_supposed():
                    self._decisions.asked[0].give_up()
                raise read_and_written(path)
            if "r" in mode and "+" not in mode:
                self._refuse_if_drawn(path)
            self._dropped.discard(path)
            is_input = "r" in mode and os.path.isfile(path)
            if self._is_input.setdefault(path, is_input) and "r" not in mode:
                raise read_and_written(path)
            if self._is_input[path] and "+" in mode:
                return OpenedFile(original(file, mode, *args, **options), self._decisions.hear)
        return original(file, mode, *args, **options)

    def _refuse_if_drawn(self, path: str) -> None:
        draws = self._draws.get(path, ())
        if self._chance and any(draws) and draws[0] is not self._chance.odds:
            raise Refusal(
                f"reads {path}, which an earlier call with random draws wrote. Keep that in an "
                "attribute. If it is written only once, reset the environment once first."
            )

    def _changing(
        self, to: Originals, changes: Callable[..., Changes], call: Any, /, *args: Any, **named: Any
    ) -> Any:
        if (found := changed_by(changes, args, named)) and self._is_environments_call():
            for change, path in found:
                to.hear(change, path)
                if self._chance:  # these lists are the run's own, and get its later draws too
                    self._draws[os.path.abspath(path)] = self._chance.odds, self._chance.uniforms
        return call(*args, **named)

    def _withholding(
        self, changes: Callable[..., Changes], call: Any, /, *args: Any, **named: Any
    ) -> Any:
        if not (self._is_supposed() and self._is_environments_call()):
            return call(*args, **named)
        for change, path in changed_by(changes, args, named):
            if change is not Change.MAKES:
                self._withheld.withhold(os.path.abspath(path))
        return self._decisions.hear(*args)

    def _looking(self, key: Callable[[str], str], call: Any, /, *args: Any, **named: Any) -> Any:
        path = args[0] if args else named.get("path", ".")
        if isinstance(path, str | bytes | os.PathLike) and self._is_environments_call():
            self._withheld.see(key(os.fsdecode(path)))
        return call(*args, **named)

    def _variable_methods(self) -> Iterator[tuple[object, str, object]]:
        def watched(method: Callable[..., Any], is_read: bool) -> Callable[..., Any]:
            def called(environ: object, name: Any, *value: object) -> Any:
                if is_read and self._is_environments_call():
                    self._withheld.see(variable(os.fsdecode(name)))
                elif not is_read and self._is_supposed() and self._is_environments_call():
                    return self._withheld.withhold(variable(os.fsdecode(name)))
                return method(environ, name, *value)

            return called

        kind = type(os.environ)
        for name in ("__getitem__", "__setitem__", "__delitem__"):
            yield kind, name, watched(getattr(kind, name), name == "__getitem__")

    def _guarded(self, file: Any) -> GuardedFile:
        if type(file) in (io.StringIO, io.BytesIO):  # whose position is watched like any state
            file = copy.copy(file)
        return GuardedFile(file, self._decisions.hear, self._outermost_call)

    def positions(self) -> tuple[int | None, ...]:
        """Return where the call that is under way has come to in each open file."""
        return tuple([each.position() for each in self._files.values()])

    def _proxies(
        self, functions: list[tuple[str, str]], call: Callable[..., Any]
    ) -> Iterator[tuple[object, str, object]]:
        """Yield stand-ins, which afterwards give way to whatever then has their place."""

        def called(place: tuple[Any, str], original: Any, /, *args: Any, **options: Any) -> Any:
            function = getattr(*place) if self._is_over else partial(call, original)
            return function(*args, **options)

        for place in imported(functions):
            yield *place, Proxy(getattr(*place), partial(called, place))

    def _replacements(self, originals: Originals) -> Iterator[tuple[object, str, object]]:
        yield Sink, "decisions", self._decisions
        yield sys, "stdout", sink()
        if sys.stderr is not None:
            yield sys, "stderr", _Console(sys.stderr, self._dropping(sys.stderr.write))
        for function, changes in CHANGERS.items():
            yield from self._proxies([function], partial(self._changing, originals, changes))
        yield from self._proxies(OPENERS, self._open)
        for module, name in imported([("os", "fsync"), ("os", "fdatasync")]):
            yield module, name, self._dropping(getattr(module, name))
        writer = getattr(sys.modules.get("torch.utils.tensorboard"), "SummaryWriter", None)
        loggers = [(logging, _LEVELS), (logging.Logger, (*_LEVELS, "_log"))]
        for owner, names in [*loggers, *([(writer, _SUMMARIES)] if writer else [])]:
            yield from ((owner, name, self._dropping(getattr(owner, name))) for name in names)
        if self._decisions.is_offered:
            encode = json.JSONEncoder.iterencode
            yield time, "sleep", self._dropping(time.sleep, always=False)
            for module, name in imported(_PROGRAMS):
                yield module, name, self._dropping(getattr(module, name), always=False)
            for function, changes in CHANGERS.items():
                if function[1] != "open" and function not in OPENERS:  # those must give a file
                    yield from self._proxies([function], partial(self._withholding, changes))
            for name, key in _LOOKS.items():
                yield from self._proxies([("os", name)], partial(self._looking, key))
            yield from self._variable_methods()
            yield warnings, "warn", self._dropping(warnings.warn, always=False)
            yield json.JSONEncoder, "iterencode", lambda s, o, **k: encode(s, _in_words(o), **k)

    @contextmanager
    def dropped(self, undos: list[Undo]) -> Iterator[None]:
        """Drop the output meanwhile. The caller undoes what this writes into the heap."""
        heap, stand_ins = self._heap, self._files | sinks_for(self._heap)
        undos += (each.put_back for each in self._files.values())
        undos.append(partial(setattr, self, "_is_over", True))
        if self._chance:
            undos.append(figures_restorer())
        held = {id(unproxied(getattr(*each))): each for each in imported(CHANGERS)}
        with ExitStack() as stack:
            originals = stack.enter_context(keeping_originals())
            handlers = handlers_kept(self._is_environments_call, undos)
            for replacement in chain(self._replacements(originals), handlers):
                stack.enter_context(replaced(*replacement))
            # As after `from os import remove`.
            stand_ins |= {key: getattr(*each) for key, each in held.items() if key in heap.numbers}
            heap.replace_everywhere(stand_ins, undos)
            yield
            self._withheld.check()
