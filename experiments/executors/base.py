"""What the runner asks of a place where runs are trained."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from ..plan import Plan
from .attempt import Result

Answer = TypeVar("Answer")


class Executor(ABC):
    """Workers that carry out plans. Nothing is started or connected to until there is one."""

    def train(
        self, feed: Callable[[], Plan | None], underway: Callable[[float], None]
    ) -> Iterator[tuple[Plan, Result]]:
        """Yield each plan with its result, as they finish, until none is running or to be had.

        Args:
            feed: gives the next plan, or None while there is nothing to start. It is asked whenever
                there is room, and only after the results so far were taken.
            underway: is told how many runs' worth of work is partly done.
        """
        running = 0
        while True:
            room = self._room()
            while running < room and (plan := feed()) is not None:
                self._start(plan)
                running += 1
            if not running:
                return
            for finished in self._finished():
                running -= 1
                yield finished
            underway(self._partly_done())

    def share(self, jobs: Sequence[Callable[[], Answer]]) -> list[Answer]:
        """Return what each job returns. They read this machine's files."""
        return [job() for job in jobs]

    @abstractmethod
    def close(self) -> None:
        """Let go of the workers."""

    @abstractmethod
    def _room(self) -> int:
        """Return how many plans may be running at once."""

    @abstractmethod
    def _start(self, plan: Plan) -> None:
        """Hand a plan to a worker."""

    @abstractmethod
    def _finished(self) -> Iterator[tuple[Plan, Result]]:
        """Wait a little, and yield the plans that have ended, with their results."""

    def _partly_done(self) -> float:
        return 0.0
