"""Noticing cheaply that somebody may have changed an environment while it is being played.

All that it holds is compared with how it was, but for what its own steps and resets have been seen
to change. That is learned by looking before and after each of the first calls, and of some more
after each alarm. An alarm is only a reason to look for its problem again.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from ...capture.played import Played
from ...capture.state.backup import Backup, Watch
from ...capture.wrappers.stack import Stack
from ...capture.wrappers.vector_mappings import MONITORS, vector_stepper
from ...core.heap import Field, Heap

FIRST_LESSON, LONGEST_LESSON = 16, 1024  # calls
_ONLY_READING = ("action_masks", "get_state", "render")


def _is_inside(field: Field) -> bool:
    return field.name in ("env", "venv")


class _Objects:
    """One environment with its wrappers, or the wrappers of a vector."""

    def __init__(self, heap: Heap, varying: set[Field], changing: dict[int, Any]) -> None:
        self._heap, self._varying, self._changing = heap, varying, changing
        self._start_from_now()

    def _start_from_now(self) -> None:
        heap = self._heap
        slots = {(s, f.name) for f in self._varying for s in heap.namespaces if s.kind == f.kind}
        self._watch = Watch(heap, Backup(heap), slots, self._changing.values())

    def _changes(self) -> tuple[set[Field], list[Any]]:
        slots, things = self._watch.changes(thorough=True)
        fields = {Field(space.kind, name) for space, name in slots}
        return fields, [each for each in things if id(each) not in self._changing]

    def have_changed(self) -> bool:
        fields, things = self._changes()
        return bool(fields - self._varying or things)

    def learn(self) -> None:
        """What has changed is taken to be changed by play."""
        fields, things = self._changes()
        if fields or things:
            self._varying |= fields
            self._changing.update((id(each), each) for each in things)
            self._start_from_now()


class ChangeAlarm:
    """It rings at first, and from each change until it is `settled`."""

    def __init__(self, played: Played) -> None:
        self._members, self._is_ringing = played.members, True
        self._around = [w for w in played.layers[:-1] if vector_stepper(w) not in MONITORS]
        self._varying, self._changing = set[Field](), dict[int, Any]()
        self._watched: list[_Objects] = []
        self._lesson, self._calls_to_learn = FIRST_LESSON, 0
        vector = played.layers[-1] if played.layers else None
        if vector_stepper(vector) in ("AsyncVectorEnv", "SubprocVecEnv") if vector else False:
            for name in filter(partial(hasattr, vector), ("set_attr", "env_method", "call_async")):
                vars(vector)[name] = partial(self._sent, getattr(vector, name))

    def __getstate__(self) -> dict[str, Any]:
        """What it has learned is of these very objects."""
        fresh = {"_varying": set(), "_changing": {}, "_watched": [], "_is_ringing": True}
        return vars(self) | fresh

    def _sent(self, method: Callable[..., Any], *args: Any, **named: Any) -> Any:
        """Environments in other processes can only be changed by a message."""
        self._is_ringing |= not (args and args[0] in _ONLY_READING)
        return method(*args, **named)

    def ring(self) -> None:
        self._is_ringing = True

    def settle(self) -> None:
        """Take everything as it is now."""
        heaps = [Heap(Stack(each).layers) for each in self._members]
        heaps += [Heap(self._around, _is_inside)] if self._around else []
        self._watched = [_Objects(heap, self._varying, self._changing) for heap in heaps]
        self._is_ringing, self._calls_to_learn = False, self._lesson * bool(heaps)
        self._lesson = min(2 * self._lesson, LONGEST_LESSON)

    def _look_at(self, watched: Iterable[_Objects]) -> bool:
        self._is_ringing = self._is_ringing or any(each.have_changed() for each in watched)
        return self._is_ringing

    def is_ringing(self) -> bool:
        """After a look at everything."""
        return self._look_at(self._watched)

    def rings_before_step(self) -> bool:
        return self.is_ringing() if self._calls_to_learn else self._is_ringing

    def rings_after_call(self, ended: Callable[[], Sequence[int]]) -> bool:
        """`ended` gives the environments whose episodes that step or reset has ended."""
        if self._calls_to_learn:
            self._calls_to_learn -= 1
            for each in self._watched:
                each.learn()
        elif self._watched and len(over := ended()):
            members = len(self._members)
            own = [self._watched[i] for i in over] if members else []
            self._look_at([*own, *self._watched[members:]])
        return self._is_ringing
