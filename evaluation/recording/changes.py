"""Noticing cheaply that somebody may have changed an environment while it is being played.

All that it holds is compared with how it was, but for what its own steps and resets are known to
change. That is learned by comparing before and after each of the first calls, and of some more
after each suspected change. A suspicion is only a reason to find its problem again.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from ...capture.wrappers.roles import PASSIVE, role_of
from ...capture.wrappers.stack import Hosting, Stack, VectorStack
from ...core.backup import Backup
from ...core.changes import ChangeDetector
from ...core.heap import Field, Heap

MIN_LEARNING, MAX_LEARNING = 16, 1024  # calls
_ONLY_READING = ("action_masks", "get_state", "render")


def _is_inner_env(field: Field) -> bool:
    return field.name in ("env", "venv")


class _Snapshot:
    """One environment with its wrappers, or the wrappers of a vector, as they were.

    All snapshots share the fields and the objects that play is known to change.
    """

    def __init__(self, heap: Heap, fields: set[Field], objects: dict[int, object]) -> None:
        self._heap, self._played_fields, self._played_objects = heap, fields, objects
        self._take()

    def _take(self) -> None:
        heap, fields = self._heap, self._played_fields
        slots = {(s, f.name) for f in fields for s in heap.namespaces if s.kind == f.kind}
        self._detector = ChangeDetector(heap, Backup(heap), slots, self._played_objects.values())

    def _changes(self) -> tuple[set[Field], list[object]]:
        slots, objects = self._detector.changes(thorough=True)
        fields = {Field(space.kind, name) for space, name in slots}
        return fields, [each for each in objects if id(each) not in self._played_objects]

    def has_changed(self) -> bool:
        fields, objects = self._changes()
        return bool(fields - self._played_fields or objects)

    def learn(self) -> None:
        """Take whatever has changed to be changed by play."""
        fields, objects = self._changes()
        if fields or objects:
            self._played_fields |= fields
            self._played_objects.update((id(each), each) for each in objects)
            self._take()


class EnvChanges:
    """A detector of the changes that play itself does not make.

    Attributes:
        suspects_change: true at first, and from each change until `settle` is called.
    """

    def __init__(self, real: VectorStack) -> None:
        self._members, self.suspects_change = real.members, True
        self._wrappers = [each for each in real.wrappers if role_of(each) not in PASSIVE]
        self._fields, self._objects = set[Field](), dict[int, object]()
        self._snapshots: list[_Snapshot] = []
        self._learning, self._calls_to_learn = MIN_LEARNING, 0
        if real.hosting is Hosting.IN_WORKERS:  # only a message can change those
            vector = real.vector
            for name in filter(partial(hasattr, vector), ("set_attr", "env_method", "call_async")):
                vars(vector)[name] = partial(self._send, getattr(vector, name))

    def __getstate__(self) -> dict[str, object]:
        """Leave out what it has learned, which is of these very objects."""
        fresh = {"_fields": set(), "_objects": {}, "_snapshots": [], "suspects_change": True}
        return vars(self) | fresh

    def _send(self, method: Callable[..., object], *args: object, **named: object) -> object:
        """Pass on a message to the workers, and suspect any that may change them."""
        self.suspects_change |= not (args and args[0] in _ONLY_READING)
        return method(*args, **named)

    def settle(self) -> None:
        """Accept everything as it is now."""
        heaps = [Heap(Stack(each).layers) for each in self._members]
        heaps += [Heap(self._wrappers, _is_inner_env)] if self._wrappers else []
        self._snapshots = [_Snapshot(heap, self._fields, self._objects) for heap in heaps]
        self.suspects_change, self._calls_to_learn = False, self._learning * bool(heaps)
        self._learning = min(2 * self._learning, MAX_LEARNING)

    def _compare(self, snapshots: Iterable[_Snapshot]) -> bool:
        self.suspects_change = self.suspects_change or any(s.has_changed() for s in snapshots)
        return self.suspects_change

    def check(self) -> bool:
        """Compare everything, and return whether a change is suspected."""
        return self._compare(self._snapshots)

    def check_before_step(self) -> bool:
        """Return whether a change is suspected. Everything is compared only while learning."""
        return self.check() if self._calls_to_learn else self.suspects_change

    def check_after_call(self, ended: Callable[[], Sequence[int]]) -> bool:
        """Learn from a step or reset, or else compare the environments that `ended` gives."""
        if self._calls_to_learn:
            self._calls_to_learn -= 1
            for each in self._snapshots:
                each.learn()
        elif self._snapshots and len(over := ended()):
            members = len(self._members)
            own = [self._snapshots[i] for i in over] if members else []
            self._compare([*own, *self._snapshots[members:]])
        return self.suspects_change
