"""exactgym against itself: at the next checkpoint, on two threads, and at ten times the size."""

import os
import statistics
import time
from functools import partial
from typing import Any

import numpy as np
from contest import LIMIT, Answer, Options, check, rematch
from from_matrices import EVERY, our_evaluate, our_solve
from ordinary import PROBLEMS, Arrays
from scipy import special
from trials import Trial, trial

import exactgym
from exactgym.core.threads import together
from measure import Setup, Work, as_ratio, duration, header, row

CHANGED = 0.01  # the share of states in which one checkpoint differs from the one before
MILLION = 990_000  # transitions; the garnet has a few less, since some successors coincide


def _checkpoints(arrays: Arrays) -> list[Any]:
    """Two softmax policies that lean to the optimal actions, and differ in a few states."""
    rng, (states, actions) = np.random.default_rng(0), arrays.R.shape
    best = exactgym.solve(exactgym.from_arrays(*arrays)).predict(np.arange(states))[0]
    logits = 1.5 * np.eye(actions)[best] + rng.normal(0, 0.5, arrays.R.shape)
    change = rng.normal(size=logits.shape) * (rng.random((states, 1)) < CHANGED)
    return [special.softmax(each, axis=1) for each in (logits, logits + change)]


def checkpoint(known: str, arrays: Arrays) -> Work:
    """Value the second policy, with "nothing" known, the "optimum", or the "first" one too."""
    (first, second), env = _checkpoints(arrays), exactgym.from_arrays(*arrays)
    if known != "nothing":
        exactgym.evaluate(env, first) if known == "first" else exactgym.solve(env)

    def work() -> Answer:
        score = exactgym.evaluate(env, second)
        return Answer(np.asarray(score.values), score.error)

    return work


def checkpoints(options: Options) -> None:
    afresh = "In a new environment", "Ratio", "In a solved one", "Ratio"
    header("The next checkpoint", "After the one before", *afresh)
    ratios = []
    for name in options.chosen(EVERY):
        make, sizes, words = EVERY[name]
        cases = make(sizes[0]), make(sizes[1])
        setups = [partial(checkpoint, known) for known in ("first", "nothing", "optimum")]
        ours, *others = rematch([(trial(each, *cases, LIMIT), each) for each in setups], *cases)
        check(words, ours, others[0].answer.values)
        ratios.append([other.seconds / ours.seconds for other in others])
        cells = zip((duration(t.seconds) for t in others), map(as_ratio, ratios[-1]), strict=True)
        row(words, duration(ours.seconds), *(cell for pair in cells for cell in pair))
    new, solved = (as_ratio(statistics.geometric_mean(each)) for each in zip(*ratios, strict=True))
    row("Geometric mean", "", "", new, "", solved)


def _on_one_and_two(work: Work) -> tuple[float, float]:
    """The least times on the clock, from turns on one thread and two. The answers must be equal."""
    seconds, answers, deadline = {"1": [], "2": []}, {}, time.monotonic() + 4
    while len(seconds["2"]) < 4 or time.monotonic() < deadline:
        for count, times in seconds.items():
            os.environ["NUMBA_NUM_THREADS"], started = count, time.perf_counter()
            answers[count] = work()
            times.append(time.perf_counter() - started)
            os.environ["NUMBA_NUM_THREADS"] = "1"
    assert all(map(np.array_equal, *answers.values())), "The answer depends on the threads."
    return min(seconds["1"]), min(seconds["2"])


def _transitions(arrays: Arrays) -> int:
    return sum(moves.nnz for moves in arrays.P)


def threads(options: Options) -> None:
    """The first row is the most that this machine's second core can give to such work."""
    header("Solving", "Transitions", "One thread", "Two threads", "Ratio")
    moves = PROBLEMS["garnet"].make(20_000).P[:2]
    jobs = [partial(lambda p: sum(p @ np.ones(20_000) for _ in range(100)), each) for each in moves]
    one, two = _on_one_and_two(lambda: together(jobs))
    row("Two unrelated SciPy products", "", duration(one), duration(two), as_ratio(one / two))
    ratios = []
    for name in options.chosen(EVERY):
        make, sizes, words = EVERY[name]
        for size, which in zip(sizes[1:], (words, f"Ten times: {words}"), strict=True):
            if (count := _transitions(arrays := make(size))) >= MILLION:
                one, two = _on_one_and_two(our_solve(arrays))
                ratios.append(one / two)
                row(which, f"{count:,}", duration(one), duration(two), as_ratio(one / two))
    row("Geometric mean", "", "", "", as_ratio(statistics.geometric_mean(ratios)))


def _reading(arrays: Arrays) -> Work:
    return lambda: exactgym.from_arrays(*arrays) and None


def _solving(arrays: Arrays) -> Work:
    env = exactgym.from_arrays(*arrays)
    return lambda: exactgym.solve(env).value


def _one_backup(arrays: Arrays) -> Work:
    """SciPy reads each transition once, so all growth beyond theirs is the memory's."""
    v = np.ones(len(arrays.R))
    return lambda: sum((moves @ v)[0] for moves in arrays.P)


WORKS: dict[str, Setup] = {
    "`from_arrays`": _reading,
    "`solve`": _solving,
    "`evaluate`": our_evaluate,
    "One backup by SciPy": _one_backup,
}
WHY = """
Each cell is the growth in time, and then in peak memory. Some must pass that of the transitions:
- The usual size fits in the processor's caches, and in memory that the process has used before.
  The large one does not. That costs most where successors are scattered, as the backup shows, and
  in `from_arrays`, which first touches the table's pages.
- A grid's paths grow 3.2 times as long, and a sweep carries news only part of their way.
  Eliminating a grid of n states takes n^1.5 operations and n log n memory, in any order."""


def _growth(usual: Trial, large: Trial, has_memory: bool) -> str:
    memory = f", {large.megabytes / max(usual.megabytes, 0.1):.1f}×" * has_memory
    return usual.failure or large.failure or f"{large.seconds / usual.seconds:.1f}×{memory}"


def scaling(options: Options) -> None:
    header("Growth at ten times the states of", "Transitions", *WORKS)
    for name in options.chosen(EVERY):
        make, sizes, words = EVERY[name]
        tiny, *cases = map(make, sizes)
        cells = [
            _growth(*(trial(work, tiny, case, LIMIT) for case in cases), work is not _one_backup)
            for work in WORKS.values()
        ]
        row(words, f"{_transitions(cases[1]) / _transitions(cases[0]):.1f}×", *cells)
    print(WHY)
