"""Changes outside the process's objects that book-keeping decides on, and that are not made.

A checkpoint that is saved every 1,000 episodes has no effect on play. A level file that is replaced
as often has, and then the count of episodes is state.
"""

import os
from collections.abc import Set
from pathlib import PurePath

from .decisions import Decisions, GiveUp


def variable(name: str) -> str:
    """Return the key of an environment variable. That of a file is its absolute path."""
    return f"${name}"


def listing(folder: str) -> str:
    """Return the key of the names in a folder."""
    return os.path.join(os.path.abspath(folder), "")


class Withheld:
    """What runs would have changed, and what other runs have looked at.

    A run may look at what it changes itself, as one does that removes its older checkpoints.

    Attributes:
        logs: the files that are appended to, of which play may ask whether they are there.
    """

    def __init__(self, decisions: Decisions) -> None:
        self._decisions, self._run = decisions, decisions.asked
        self._changed: dict[str, GiveUp] = {}
        self._seen, self.logs = set[str](), set[str]()
        self._changed_in_run, self._seen_in_run = set[str](), set[str]()

    def _follow_runs(self, has_ended: bool = False) -> None:
        if has_ended or self._run is not self._decisions.asked:
            own = self._changed_in_run
            self._seen |= {key for key in self._seen_in_run if not _cause(key, own)}
            self._run, self._changed_in_run, self._seen_in_run = self._decisions.asked, set(), set()

    def see(self, key: str) -> None:
        """Note that the present run looks at something."""
        self._follow_runs()
        self._seen_in_run.add(key)

    def withhold(self, key: str) -> None:
        """Note that the present run would change something."""
        self._follow_runs()
        self._changed_in_run.add(key)
        self._changed.setdefault(key, self._decisions.asked[0].give_up)

    def check(self) -> None:
        """Make state of the book-keeping that would have changed what play has looked at."""
        self._follow_runs(has_ended=True)
        changed = self._changed.keys() - self.logs
        for key in sorted(self._seen):
            if cause := _cause(key, changed):
                self._changed[cause]()


def _cause(seen: str, changed: Set[str]) -> str | None:
    """Return one of the changes that would show in `seen`, if any would."""
    above = {seen, str(PurePath(seen)), *map(str, PurePath(seen).parents)}
    shown = (key for key in changed if key in above or os.path.dirname(key) + os.sep == seen)
    return min(shown, default=None)
