"""The MDP of an agent that remembers all that it has seen, where state is hidden.

A *belief* b is the distribution of the state, given the past. After action a, and a *signal* z
(all that the step shows: observation, masks and reward),

    b′(s′) ∝ Σ_s b(s) · P(s′, z | s, a)

Beliefs are the states of an MDP with the same signals, rewards and endings. So a policy has the
same value there, and its optimum is the best that any agent can do.
"""

from collections import defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, offsets, spans
from ...core.progress import show_progress

UNLIKELY = 1e-20  # a belief lets go of a state below this, or evidence could mount for ever
BITS = 2.0**44  # beliefs whose probabilities agree to this share count as one

Belief = list[tuple[int, float]]


class Outcomes(NamedTuple):
    """Those of choice state · actions + action lie from `first[choice]`; the start's come last.

    States from `rows` on end the episode.
    """

    rows: int
    actions: int
    first: Array
    prob: Array
    successor: Array
    reward: Array

    def edges(self, choice: int) -> list[tuple[float, int, float]]:
        """(probability, next state, reward)"""
        span = slice(self.first[choice], self.first[choice + 1])
        listed = (each[span].tolist() for each in (self.prob, self.successor, self.reward))
        return list(zip(*listed, strict=True))


class Beliefs(NamedTuple):
    outcomes: Outcomes
    likeliest: Array  # by belief and then by ending, a state of the original
    certain: Array  # likewise, whether it is the only one
    misplaced: float  # the most probability that counting two beliefs as one has moved


def _ambiguous(mdp: Outcomes, looks: Array) -> Array:
    """By choice, whether two of its next states give the same signal."""
    choice = np.repeat(np.arange(len(mdp.first) - 1), np.diff(mdp.first))
    order = np.lexsort((mdp.reward, looks[mdp.successor], choice))
    signal = (choice[order], looks[mdp.successor[order]], mdp.reward[order])
    repeats = np.logical_and.reduce([np.diff(each) == 0 for each in signal])
    return np.bincount(choice[order][1:][repeats], minlength=len(mdp.first) - 1) > 0


class _BeliefSearch:
    """A state stands for the belief that is sure of it. Others are numbered after the endings."""

    def __init__(self, mdp: Outcomes, looks: Array) -> None:
        self.edges, self.looks, self.states = cache(mdp.edges), looks.tolist(), len(looks)
        self.numbers: dict[tuple[tuple[int, float], ...], int] = {}
        self.spread: list[Belief] = []
        self.misplaced, self.work = 0.0, 0

    def _number(self, weights: dict[int, float], total: float) -> int:
        belief = sorted((s, w / total) for s, w in weights.items() if w / total > UNLIKELY)
        self.misplaced = max(self.misplaced, UNLIKELY * (len(weights) - len(belief)))
        if len(belief) == 1:
            return belief[0][0]
        rounded = tuple((s, _rounded(p)) for s, p in belief)
        number = self.numbers.setdefault(rounded, len(self.spread))
        if number == len(self.spread):
            self.spread.append(belief)
        else:
            moved = sum(abs(p - q) for (_, p), (_, q) in zip(belief, self.spread[number]))  # noqa: B905
            self.misplaced = max(self.misplaced, moved / 2)
        return self.states + number

    def update(self, choices: Belief) -> list[tuple[float, int, float]]:
        """(probability, next belief, reward), from weights on the original's choices."""
        by_signal: dict[tuple[int, float], dict[int, float]] = defaultdict(dict)
        for choice, weight in choices:
            edges = self.edges(choice)
            self.work += 2 + len(edges)
            for prob, after, reward in edges:
                weights = by_signal[self.looks[after], reward]
                weights[after] = weights.get(after, 0.0) + weight * prob
        totals = ((sum(w.values()), w, reward) for (_, reward), w in by_signal.items())
        return [(p, self._number(w, p), reward) for p, w, reward in totals if p > 0]


def _rounded(p: float) -> float:
    """To BITS, relative to its size."""
    big = p * (2.0**53 / BITS + 1)
    return big - (big - p)


def with_beliefs(mdp: Outcomes, looks: Array, most: int, work: int) -> Beliefs | None:
    """None past `most` beliefs, or `work` outcomes weighed besides a few passes over the table.

    By state, `looks` numbers what an agent sees of it. No two endings may look alike, nor an
    ending and a state that goes on.
    """
    rows, actions, states = mdp.rows, mdp.actions, len(looks)
    ambiguous, search = _ambiguous(mdp, looks), _BeliefSearch(mdp, looks)
    if not ambiguous.any():
        return Beliefs(mdp, np.arange(states), np.ones(states, dtype=bool), 0.0)
    rewritten = ambiguous[:-1].reshape(rows, actions).sum(axis=1).tolist()
    new = [search.update([(rows * actions, 1.0)])]  # choices, numbered after the original's
    order = list(dict.fromkeys(after for _, after, _ in new[0]))
    met, source, budget = set(order), [], work + 3 * len(mdp.prob)
    for done, number in enumerate(order):  # the list grows as it is walked
        if number < rows and not rewritten[number]:
            source.append(number * actions)
            span = slice(mdp.first[number * actions], mdp.first[(number + 1) * actions])
            following = mdp.successor[span].tolist()
        else:
            belief = [(number, 1.0)] if number < rows else search.spread[number - states]
            source.append(len(mdp.first) - 1 + len(new))
            new += [
                search.update([(s * actions + a, p) for s, p in belief]) for a in range(actions)
            ]
            following = [after for edges in new[-actions:] for _, after, _ in edges]
        for after in following:
            if after not in met and not rows <= after < states:
                met.add(after)
                order.append(after)
        if search.work > budget or len(search.spread) > most:
            return None
        if done % 1024 == 0:
            show_progress("Listing beliefs", done, len(order))

    added = np.array([edge for edges in new for edge in edges])
    first = np.concatenate([mdp.first, len(mdp.prob) + offsets(list(map(len, new)))[1:]])
    choices = np.append(np.add.outer(source, np.arange(actions)), len(mdp.first) - 1)
    edges = spans(first, choices)
    prob, successor, reward = (
        np.concatenate([old, added[:, i].astype(old.dtype)])[edges]
        for i, old in enumerate((mdp.prob, mdp.successor, mdp.reward))
    )
    kept = np.concatenate([order, np.arange(rows, states)]).astype(np.int64)
    renumber = np.full(states + len(search.spread), -1)
    renumber[kept] = np.arange(len(kept))
    modes = [max(belief, key=lambda pair: pair[1])[0] for belief in search.spread]
    likeliest = np.concatenate([np.arange(states), modes]).astype(np.int64)[kept]
    first = offsets(np.diff(first)[choices])
    outcomes = Outcomes(len(order), actions, first, prob, renumber[successor], reward)
    return Beliefs(outcomes, likeliest, kept < states, search.misplaced)
