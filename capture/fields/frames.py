"""Where the user's code is, at the moment when it uses a placeholder."""

import dis
import linecache
import sys
from functools import lru_cache
from types import CodeType, FrameType

from ...core.heap import is_library


@lru_cache(1024)
def instructions_at(code: CodeType, offset: int) -> tuple[dis.Instruction, dis.Instruction]:
    """Return the instruction that a frame is running, and the next."""
    every = list(dis.get_instructions(code))
    done = sum(each.offset <= offset for each in every)
    return every[done - 1], every[min(done, len(every) - 1)]


@lru_cache(1024)
def _has_handler(code: CodeType, offset: int) -> bool:
    entries = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    return any(each.start <= offset < each.end for each in entries)


def is_in_a_try(frame: FrameType | None) -> bool:
    """Return whether the user's code may catch an error that is raised in this frame now."""
    while frame is not None and not is_library(frame.f_globals.get("__name__")):
        if frame.f_code.co_exceptiontable and _has_handler(frame.f_code, frame.f_lasti):
            return True
        frame = frame.f_back
    return False


def is_in_a_call_around(caller: FrameType, line: int) -> bool:
    """Return whether `caller` waits for a call whose arguments lie on this line, among others."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame is not caller:
        frame = frame.f_back
    span = frame and instructions_at(frame.f_code, frame.f_lasti)[0].positions
    return bool(span and (span.lineno or 0) <= line <= (span.end_lineno or 0))


def is_at_a_while(frame: FrameType) -> bool:
    """Return whether the frame is itself making the test of a `while`, as far as can be told."""
    line = linecache.getline(frame.f_code.co_filename, frame.f_lineno)
    is_direct = "CALL" not in instructions_at(frame.f_code, frame.f_lasti)[0].opname
    return is_direct and line.lstrip().startswith(("while ", "while("))
