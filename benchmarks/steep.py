"""Cases where a solver's cost can grow much faster than the problem, each at several sizes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from contest import LIMIT, Answer, Options, bound, check, difference
from from_matrices import our_solve
from ordinary import Arrays, lake, matrix
from peers import bellman_operator
from scipy import sparse
from trials import Trial, trial

import exactgym
from measure import Setup, Work, header, row


class Case(NamedTuple):
    ours: Setup
    sizes: tuple[Any, ...]  # the first is for warming up
    words: str  # with a place for the size
    closed_form: Callable[[Any], Any] | None = None
    peer: Setup | None = None  # QuantEcon's Bellman operator, where there is no closed form


def walk(states: int, waits: bool) -> Work:
    """A fair walk from the middle to either end; the upper pays 1. Waiting, if allowed, is free."""
    s = np.arange(states)
    step = (s > 0) & (s < states - 1)
    P = [matrix([(0.5, s - step), (0.5, s + step)])]
    P += [sparse.identity(states, format="csr")] * waits
    R = np.zeros((states, len(P)))
    R[-2, 0] = 0.5
    return our_solve(Arrays(P, R, 1.0), start=states // 2)


def gamblers_ruin(states: int) -> Any:
    return np.append(np.arange(states - 1) / (states - 1), 0)


@dataclass
class LongTurn(exactgym.Game):
    """A turn wins or passes, at even odds; but the second player's comes to that with chance p."""

    p: float = 0.5

    players, start = 2, "first"

    def actions(self, state: str) -> list[str]:
        return ["play"]

    def outcomes(self, state: str, action: str) -> Iterator[exactgym.Outcome]:
        repeats = 0 if state == "first" else 1 - self.p
        other = "second" if state == "first" else "first"
        yield exactgym.Outcome(repeats, state)
        yield exactgym.Outcome((1 - repeats) / 2, state, reward=1, ends=True)
        yield exactgym.Outcome((1 - repeats) / 2, other, passes=True)


def long_turn(p: float) -> Work:
    """Whatever p is, a round comes back with chance 1/4, ends otherwise, and pays 1/2 - 1/4."""
    name = exactgym.register(LongTurn)

    def work() -> Answer:
        P, R, *_ = exactgym.to_arrays(gym.make(name, p=p, opponent="random"))
        return Answer([P[0][0, 0], P[0][0, -1], R[0, 0]])

    return work


def on_open_lake(method: Callable[[Arrays], Work], side: int) -> Work:
    return method(lake(side, frozen=0.9, discount=1.0))


def time_limit(steps: int) -> Work:
    """Without a limit the goal is reached with chance 14/17. These limits take no digit from it."""

    def work() -> Answer:
        best = exactgym.solve(gym.make("FrozenLake-v1", max_episode_steps=steps))
        return Answer(best.value, best.error)

    return work


CASES = {
    "wait": Case(
        partial(walk, waits=True),
        (10, 600, 6_000, 60_000),
        "A fair walk of {:,} states, with a free wait in each",
        gamblers_ruin,
    ),
    "walk": Case(
        partial(walk, waits=False),
        (10, 10_000, 100_000),
        "A fair walk of {:,} states",
        gamblers_ruin,
    ),
    "long_turn": Case(
        long_turn,
        (0.5, 1e-2, 1e-4, 1e-8),
        "`to_arrays` where the opponent's turn ends with chance {:.0e}",
        lambda p: [1 / 4, 3 / 4, 1 / 4],
    ),
    "open_lake": Case(
        partial(on_open_lake, our_solve),
        (4, 60, 100),
        "An undiscounted FrozenLake of side {}, 90% frozen",
        peer=partial(on_open_lake, bellman_operator),
    ),
    "time_limit": Case(
        time_limit,
        (10, 10_000, 100_000),
        "FrozenLake with a time limit of {:,}",
        lambda steps: 14 / 17,
    ),
}


def _reference(case: Case, size: Any, options: Options) -> tuple[str, Any]:
    """In words, and its values if there are any."""
    if case.closed_form:
        return "closed form", case.closed_form(size)
    if options.alone or not case.peer:
        return "not checked", None
    peer = trial(case.peer, case.sizes[0], size, LIMIT)
    return f"QuantEcon's Bellman operator: {peer}", peer.answer


def growth(options: Options) -> None:
    header(
        "Work", "exactgym", "Time over the row above", "Compared with", "Difference", "Our `error`"
    )
    for name in options.chosen(CASES):
        case, before = CASES[name], Trial(failure="not run")
        tiny, *sizes = case.sizes
        for size in sizes:
            words, ours = case.words.format(size), trial(case.ours, tiny, size, LIMIT)
            source, reference = _reference(case, size, options)
            compared = not ours.failure and reference is not None
            gap = f"{difference(ours.answer.values, reference):.0e}" if compared else ""
            grown = (
                "" if ours.failure or before.failure else f"{ours.seconds / before.seconds:.1f}×"
            )
            row(words, ours, grown, source, gap, bound(ours))
            if compared:
                check(words, ours, reference)
            before = ours
