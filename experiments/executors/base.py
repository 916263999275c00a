"""What the runner asks of a place where runs are trained."""

from collections.abc import Callable, Generator, Sequence
from typing import Any, Protocol, TypeAlias

from ..plan import Plan
from .attempt import Result

Feed: TypeAlias = Callable[[], Plan | None]  # None while there is nothing to start


class Executor(Protocol):
    def train(
        self, feed: Feed, underway: Callable[[float], None]
    ) -> Generator[tuple[Plan, Result], None, None]:
        """Each plan with its result, as they finish, until none is running or to be had.

        `feed` is asked whenever there is room, and only after the results so far were taken.
        `underway` hears how many runs' worth of work is partly done.
        """

    def share(self, jobs: Sequence[Callable[[], Any]]) -> list[Any]:
        """What each job returns. Workers that are idle may do some of them."""

    def close(self) -> None: ...
