"""What a reset or a step holds in the middle of its run, by which paths are seen to meet."""

from collections.abc import Hashable

from ..chance.paths import Draw
from ..state.snapshots import Snapshot, Snapshots
from .driver import Driver
from .options import Options


class CallSituations:
    """The `Situations` of one call, from the state `snapshot`. No action is a reset."""

    def __init__(
        self,
        driver: Driver,
        options: Options,
        snapshots: Snapshots,
        snapshot: Snapshot,
        action: int | None,
    ) -> None:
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
        return None
