"""What a reset or a step holds in the middle of its run, by which paths are seen to meet.

That is the fields that vary, the positions in open files, and for each frame that waits for the
draw: where it is, its live variables, and what its half-done statement and its loops hold. Two
paths that hold the same go on alike. Where any of it cannot be told, the situation is unknown, and
no path meets there.
"""

import ast
import sys
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial, reduce
from operator import or_
from types import CodeType, FrameType
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

from ...core.heap import ABSENT, Heap
from ..chance.paths import Chance, Draw, Path
from ..chance.signals import run_interruptible
from ..meetings.effects import Effects, Program
from ..meetings.frozen import Freezer, Unknown, is_ours
from ..meetings.half_done import Progress, Site
from ..meetings.liveness import Names, dead_variables, function_of, nodes_at, try_counters
from ..meetings.recalling import Recall
from ..state.snapshots import Snapshot, Snapshots
from .driver import Driver
from .options import Options

# Large containers are checked for so many situations of each draw, and then for one in so many.
THOROUGH, THEN_ONE_IN = 64, 17
_Point: TypeAlias = tuple[int, int]  # the id of some code, and an offset in it
_ONLY_DRAWING = ("random.", "gymnasium.spaces.")  # these change nothing of the environment's


def _frames() -> list[FrameType]:
    """Return the frames from `reset` or `step` inwards, as far as that of `Chance.choose`."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code is not Chance.choose.__code__:
        frame = frame.f_back
    frames = []
    while frame is not None and frame.f_code is not run_interruptible.__code__:
        frames.append(frame)
        frame = frame.f_back
    while frames and frames[-1].f_globals.get("__package__") == __package__:
        frames.pop()
    return frames[::-1]


class _Reading:
    """What the source of one environment has shown, kept for all its calls."""

    def __init__(self, heap: Heap) -> None:
        self.program, self.asked = Program(heap), dict[tuple[_Point, ...], int]()
        self._dead: dict[_Point, Names] = {}
        self._sites: dict[tuple[_Point, ...], list[Site] | None] = {}
        self._codes: list[CodeType] = []  # so that no id is used again

    def dead(self, frame: FrameType) -> Names:
        """Return the variables that a frame will not read again, or only to cap a loop."""
        code, offset = frame.f_code, frame.f_lasti
        if (point := (id(code), offset)) not in self._dead:
            self._dead[point] = frozenset()
            if function := function_of(code):
                nodes = nodes_at(function, code, offset)
                self._dead[point] = dead_variables(function, nodes) | try_counters(function, nodes)
            self._codes.append(code)
        return self._dead[point]

    def sites(self, frames: list[FrameType], points: tuple[_Point, ...]) -> list[Site] | None:
        """Return the site of each frame but the last; None if any is not understood."""
        if points not in self._sites:
            self._codes += [frame.f_code for frame in frames]
            try:
                self._sites[points] = [
                    Site(frame, frames[i], partial(self._effects, frames[i:]), self.program)
                    for i, frame in enumerate(frames[:-1], 1)
                ]
            except Unknown:
                self._sites[points] = None
        return self._sites[points]

    def _effects(self, frames: list[FrameType]) -> Effects:
        found = [Effects()]
        for frame in frames:
            module = str(frame.f_globals.get("__name__"))
            if not (is_ours(module) or f"{module}.".startswith(_ONLY_DRAWING)):
                if (function := function_of(frame.f_code)) is None:
                    raise Unknown
                found.append(self.program.effects_of_call(function))
        return reduce(or_, found)


_readings: WeakKeyDictionary[Heap, _Reading] = WeakKeyDictionary()


class CallSituations:
    """The `Situations` of one call, from the state `snapshot`. No action is a reset.

    `check` restarts the search if something has changed that was thought to be constant. A call may
    change a field and put it back, which only shows in the middle of it.
    """

    def __init__(
        self,
        driver: Driver,
        options: Options,
        snapshots: Snapshots,
        snapshot: Snapshot,
        action: int | None,
        check: Callable[[bool], None],
    ) -> None:
        self._driver, self._options, self._check = driver, options, check
        self._is_seeded = action is None and options.seeds is not None
        self.is_known = options.situation is not None
        if self.is_known:
            self._around = action, *(snapshot[i] for i in snapshots.outer)

    @cached_property
    def _reading(self) -> _Reading:
        heap = self._driver.heap
        return _readings.get(heap) or _readings.setdefault(heap, _Reading(heap))

    @cached_property
    def _beginnings(self) -> dict[Hashable, tuple[Path, object]]:
        """For each run of a loop, a path on which it had begun, and a token for that path."""
        return {}

    def whole(self, draw: Draw) -> Hashable:
        """Return all that the rest of the call depends on, or None if that is not known."""
        if (known := self._options.situation) is not None:
            inner = known(self._driver.stack.bare, draw)
            return None if inner is None else (inner, self._around)
        if not (frames := _frames()):
            return None
        points = tuple([(id(frame.f_code), frame.f_lasti) for frame in frames])
        chance = frames[-1].f_locals["self"]
        if self._has_unseen_state() or chance.scores or (chance.dealer and chance.dealer.is_used):
            return None
        if (sites := self._reading.sites(frames, points)) is None:
            return None
        freezer = Freezer(self._driver.heap.numbers)
        try:
            self._add_key(freezer)
            self._add_frames(freezer, frames, points, sites)
            self._add_fields(freezer)
        except (Unknown, RecursionError):
            return None
        self._reading.asked[points] = asked = self._reading.asked.get(points, 0) + 1
        self._check(asked <= THOROUGH or asked % THEN_ONE_IN == 0)
        return points, tuple(freezer.tokens)

    def named(self) -> Hashable:
        """Return what the call's variables and fields hold, or None if that is not known.

        A count of tries that only caps a loop is left out, as the place in a `for` loop is.
        """
        if self._has_unseen_state():
            return None
        self._check(False)
        freezer = Freezer(self._driver.heap.numbers)
        inner: dict[int, list[tuple[str, int]]] = {}
        try:
            for frame in _frames()[-2::-1]:
                dead = self._reading.dead(frame)
                live = {name: each for name, each in frame.f_locals.items() if name not in dead}
                held = [(name, id(each)) for name, each in live.items()]
                if inner.get(id(frame.f_code)) != held:  # else it only adds depth to a recursion
                    inner[id(frame.f_code)] = held
                    freezer.add_named(live)
            self._add_fields(freezer)
        except (Unknown, RecursionError):
            return None
        return tuple(freezer.tokens)

    def _has_unseen_state(self) -> bool:
        """Return whether the run has used seeded generators, a cache or book-keeping."""
        return self._is_seeded or self._driver.roles.decisions.is_used

    def _add_key(self, freezer: Freezer) -> None:
        """Add a key of ours in place of the lists that it covers."""
        key, names, bare = self._options.key, self._options.key_covers, self._driver.stack.bare
        fields = [vars(bare).get(name) for name in names or ()]
        if key and fields and all(type(each) is list for each in fields):
            for each in fields:
                freezer.leave_out(each)
            freezer.tokens.append(key(bare))

    def _add_fields(self, freezer: Freezer) -> None:
        roles = self._driver.roles
        freezer.add_all([space.fields.get(name, ABSENT) for space, name in roles.slots])
        for thing in roles.changing:
            freezer.add_contents(thing)
        freezer.tokens.append(self._driver.output.positions())

    def _add_frames(
        self, freezer: Freezer, frames: list[FrameType], points: Sequence[_Point], sites: list[Site]
    ) -> None:
        rounds: list[Any] | None = []  # of the loops so far; None inside one that keeps no count
        program = self._reading.program
        for depth, (frame, site) in enumerate(zip(frames, sites, strict=False)):
            variables = frame.f_locals
            recall = Recall(frame, variables, site.since, program)
            site.check_is_direct(recall)
            freezer.add_named({n: each for n, each in variables.items() if n not in site.dead})
            for each in site.waiting:
                freezer.add(recall.value(each))
            for loop in site.loops:
                if isinstance(loop.node, ast.While):
                    rounds = None
                    continue
                progress = Progress(loop, recall, self._is_constant)
                if progress.sources is None:
                    if rounds is None:
                        raise Unknown
                    run = *points[:depth], loop.node, *rounds
                    freezer.tokens.append(self._beginning(run, frames[-1].f_locals["self"].path))
                freezer.add_all((progress.position, *(progress.sources or ())))
                if rounds is not None:
                    rounds.append(progress.position)

    def _beginning(self, run: Hashable, path: Sequence[int]) -> object:
        """Return a token for the path to the first draw in this run of a loop.

        The loop's range was made before that draw, so all paths through it have the same one.
        """
        first, token = self._beginnings.get(run, ((), None))
        if token is None or tuple(path[: len(first)]) != first:
            first, token = self._beginnings[run] = tuple(path), object()
        return token

    def _is_constant(self, thing: object) -> bool:
        is_old = id(thing) in self._driver.heap.numbers
        return is_old and not any(thing is each for each in self._driver.roles.changing)
