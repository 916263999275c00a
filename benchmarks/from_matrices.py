"""The ordinary problems, from SciPy matrices to all values, beside the fastest peer.

A peer's set-up is not in its time, but its copy of the problem is in its memory.
"""

import statistics
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from contest import LIMIT, SLACK, Answer, Match, Options, check, fastest, rank, rematch
from linear import EVALUATORS
from ordinary import PROBLEMS, UNTUNED, Arrays
from peers import solvers
from trials import Trial, trial

import exactgym
from measure import Work, as_ratio, header, row

CONTENDS = 4.0  # a method this many times slower than the best is not tried at the large size
EVERY = PROBLEMS | UNTUNED
COLUMNS = ("exactgym", "Fastest peer", "Ratio", "Difference", "Our `error`")


def our_solve(arrays: Arrays, start: int = 0) -> Work:
    def work() -> Answer:
        best = exactgym.solve(exactgym.from_arrays(*arrays, start))
        return Answer(np.asarray(best.values), best.error)

    return work


def our_evaluate(arrays: Arrays) -> Work:
    """Set-up finds the optimum, which `evaluate` reports too and the peers do not."""
    env = exactgym.from_arrays(*arrays)
    exactgym.solve(env)

    def work() -> Answer:
        score = exactgym.evaluate(env, "random")
        return Answer(np.stack([score.values, score.visits]), score.error)

    return work


class Reference:
    """Plain value iteration, until no value changes by 1e-13 of the largest.

    It has one fixed point on these problems, so starting from the first answer only saves time.
    """

    def __init__(self, arrays: Arrays) -> None:
        self._arrays, self._values = arrays, None

    def __call__(self, answer: Any) -> Any:
        P, R, discount = self._arrays
        v = np.where(self._arrays.ends | ~np.isfinite(answer), 0, answer)
        while self._values is None:
            before, v = v, np.max(R.T + discount * np.stack([moves @ v for moves in P]), axis=0)
            if np.abs(v - before).max() <= 1e-13 * np.abs(v).max():
                self._values = v
        return self._values


def _solved(
    name: str, size: int, among: list[str] | None, slack: float, options: Options
) -> tuple[Match, dict[str, Trial]]:
    make, sizes, words = EVERY[name]
    tiny, arrays = make(sizes[0]), make(size)
    methods, reference = solvers(arrays.discount), Reference(arrays)
    ours = trial(our_solve, tiny, arrays, LIMIT)
    tried = {method: methods[method] for method in among or methods}
    ranking = rank(tried, tiny, arrays, reference, options, slack)
    best, peer = fastest(ranking)
    if not ours.failure:
        check(f"{words}, at size {size}", ours, reference(ours.answer.values))
    if not peer.failure and ours.seconds + peer.seconds < 2:
        ours, peer = rematch([(ours, our_solve), (peer, methods[best])], tiny, arrays)
    return Match(ours, best, peer), ranking


@cache
def _usual(name: str, options: Options) -> tuple[Match, dict[str, Trial]]:
    return _solved(name, EVERY[name].sizes[1], None, CONTENDS, options)


def _large(name: str, options: Options) -> Match:
    match, ranking = _usual(name, options)
    slowest = CONTENDS * match.peer.seconds
    contenders = [method for method, found in ranking.items() if found.seconds <= slowest]
    return _solved(name, EVERY[name].sizes[2], contenders, SLACK, options)[0]


def _evaluated(name: str, options: Options) -> Match:
    make, sizes, words = EVERY[name]
    tiny, arrays = make(sizes[0]), make(sizes[1])
    ours = trial(our_evaluate, tiny, arrays, LIMIT)
    # These methods are direct or check their own residual, so each is its own reference.
    best, peer = fastest(rank(EVALUATORS, tiny, arrays, lambda found: found, options))
    if not peer.failure:
        check(words, ours, peer.answer)
        ours, peer = rematch([(ours, our_evaluate), (peer, EVALUATORS[best])], tiny, arrays)
    return Match(ours, best, peer)


def _summarise(matches: dict[str, Match]) -> None:
    ratios = {name: match.ratio for name, match in matches.items() if match.ratio}
    unanswered = [name for name, match in matches.items() if match.ours.failure]
    if ratios:
        worst = min(ratios, key=ratios.__getitem__)
        mean = statistics.geometric_mean(ratios.values())
        row(f"Geometric mean of {len(ratios)} of {len(matches)}", "", "", as_ratio(mean), "", "")
        row(f"Worst of those: {worst}", "", "", as_ratio(ratios[worst]), "", "")
    if unanswered:
        row(f"We gave no answer: {', '.join(unanswered)}", *[""] * 5)


def _table(work: str, match: Callable[[str], Match], options: Options) -> None:
    """The problems that the solver was tuned on, and then the others, each with their mean."""
    for title, problems in ((work, PROBLEMS), (f"{work}, not tuned on", UNTUNED)):
        matches = {}
        for name in options.chosen(problems):
            if not matches:
                header(title, *COLUMNS)
            matches[name] = match(name)
            row(problems[name].words, *matches[name].cells())
        _summarise(matches)


def ordinary(options: Options) -> None:
    _table("Solving", lambda name: _usual(name, options)[0], options)


def fixed_policy(options: Options) -> None:
    _table(
        "Values and visits of the random policy", lambda name: _evaluated(name, options), options
    )


def _growth(usual: Trial, large: Trial) -> str:
    if usual.failure or large.failure:
        return ""
    time, memory = large.seconds / usual.seconds, large.megabytes / max(usual.megabytes, 0.1)
    return f"{time:.1f}× time, {memory:.1f}× memory"


def tenfold(options: Options) -> None:
    """The peer's growth in time is from the fastest at one size to the fastest at the other.

    Its growth in memory is that of the method named: others may be as fast and far larger.
    """
    header("At ten times the states of", *COLUMNS, "Our growth", "The fastest peer's")
    for name in options.chosen(PROBLEMS):
        (usual, ranking), large = _usual(name, options), _large(name, options)
        peer = replace(ranking.get(large.name, usual.peer), seconds=usual.peer.seconds)
        growth = _growth(usual.ours, large.ours), _growth(peer, large.peer)
        row(EVERY[name].words, *large.cells(), *growth)
