"""What a reset or a step holds in the middle of its run, by which paths are seen to meet."""

import sys
from collections.abc import Callable, Hashable
from types import CodeType, FrameType

from ...core.heap import ABSENT
from ..chance.paths import Chance, Draw
from ..chance.signals import run_interruptible
from ..state.snapshots import Snapshot, Snapshots
from .driver import Driver
from .frozen import Freezer, Unknown
from .liveness import Names, dead_variables, function_of, nodes_at
from .options import Options

_dead: dict[tuple[int, int], tuple[Names, CodeType]] = {}


def _dead_in(frame: FrameType) -> Names:
    code, offset = frame.f_code, frame.f_lasti
    if (id(code), offset) not in _dead:
        function = function_of(code)
        dead = function and dead_variables(function, nodes_at(function, code, offset))
        _dead[id(code), offset] = dead or frozenset(), code
    return _dead[id(code), offset][0]


def _frames() -> list[FrameType]:
    """Return the frames that wait for the present draw, from the innermost to `reset` or `step`."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code is not Chance.choose.__code__:
        frame = frame.f_back
    frames = []
    while frame and (frame := frame.f_back) and frame.f_code is not run_interruptible.__code__:
        frames.append(frame)
    while frames and frames[-1].f_globals.get("__package__") == __package__:
        frames.pop()
    return frames


class CallSituations:
    """The `Situations` of one call, from the state `snapshot`. No action is a reset."""

    def __init__(
        self,
        driver: Driver,
        options: Options,
        snapshots: Snapshots,
        snapshot: Snapshot,
        action: int | None,
        check: Callable[[bool], None] = lambda _: None,
    ) -> None:
        self._driver, self._check = driver, check
        self._is_seeded = action is None and options.seeds is not None
        self._bare, self._known = driver.stack.bare, options.situation
        self.is_known = self._known is not None
        if self.is_known:
            self._around = action, *(snapshot[i] for i in snapshots.outer)

    def whole(self, draw: Draw) -> Hashable:
        """Return all that the rest of the call depends on, or None if that is not known."""
        if self._known is None or (inner := self._known(self._bare, draw)) is None:
            return None
        return inner, self._around

    def named(self) -> Hashable:
        """Return what the call's variables and fields hold, or None if that is not known."""
        if self._is_seeded:
            return None
        self._check(False)
        roles, freezer = self._driver.roles, Freezer(self._driver.heap.numbers)
        inner: dict[int, list[tuple[str, int]]] = {}
        try:
            for frame in _frames():
                dead = _dead_in(frame)
                live = {name: each for name, each in frame.f_locals.items() if name not in dead}
                held = [(name, id(each)) for name, each in live.items()]
                if inner.get(id(frame.f_code)) != held:  # else it only adds depth to a recursion
                    inner[id(frame.f_code)] = held
                    freezer.tokens.append(tuple(live))
                    freezer.add_all(live.values())
            freezer.add_all([space.fields.get(name, ABSENT) for space, name in roles.slots])
            for thing in roles.changing:
                freezer.add_contents(thing)
        except (Unknown, RecursionError):
            return None
        return tuple(freezer.tokens)
