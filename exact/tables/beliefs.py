"""The Bayes filter, and the MDP of beliefs for an agent from whom state is hidden.

A *belief* b is the distribution of the state, given the past. A state's *signal* z is all that an
agent observes of it, masks included. After action a, signal z and reward r,

    b′(s′) ∝ Σ_s b(s) · P(s′, z, r | s, a)

`joint_outcomes` gives the right-hand side for every (z, r), and `posterior` normalises it.

Beliefs are the states of an MDP with the same signals, rewards and endings (Åström, 1965). So a
policy has the same value there, and its optimum is the best that any agent can do.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from ...core.arrays import Array, Bools, Ints, Lookup, offsets, spans
from ...core.progress import show_progress
from ...games.outcome_noise import OutcomeNoise

UNLIKELY = 1e-20  # a belief lets go of a state below this, or evidence could mount for ever
BITS = 2.0**44  # beliefs whose probabilities agree to this share count as one
PIECE = 2**19  # outcomes that are sorted at a time, which bounds the memory that it takes

Belief = dict[int, float]  # the probability of each state
Edge = tuple[float, int, float]  # a probability, the next state and the reward
Signal = TypeVar("Signal", covariant=True)


class ByState(Protocol[Signal]):
    """Anything that gives a state's signal."""

    def __getitem__(self, state: int, /) -> Signal: ...


def joint_outcomes(
    edges: Callable[[int], Iterable[Edge]],
    signals: ByState[Signal],
    choices: Iterable[tuple[int, float]],
) -> dict[tuple[Signal, float], Belief]:
    """Return Σ_s b(s) · P(s′, z, r | s, a), by (z, r) and then by s′.

    Args:
        edges: gives the outcomes of a choice, which is the number of a pair (s, a).
        signals: z, by state.
        choices: the choice (s, a) and b(s), for each state of the belief.
    """
    joint: dict[tuple[Signal, float], Belief] = defaultdict(dict)
    for choice, weight in choices:
        for prob, successor, reward in edges(choice):
            weights = joint[signals[successor], reward]
            weights[successor] = weights.get(successor, 0.0) + weight * prob
    return joint


def posterior(weights: Belief) -> Belief:
    """Return the belief that is proportional to `weights`."""
    total = sum(weights.values())
    return {state: weight / total for state, weight in weights.items()}


class PointUpdate:
    """The update for whole batches of beliefs that are sure of their state, as a look-up.

    Each argument has an entry for each outcome.

    Attributes:
        ambiguous: the choices after which one signal can come with several states.
    """

    def __init__(self, choices: Ints, signals: Ints, successors: Ints) -> None:
        pairs = np.column_stack([choices, signals])
        self._lookup, self._successors = Lookup(pairs), np.append(successors, -1)
        self.ambiguous = choices[self(choices, signals) != successors]

    def __call__(self, choices: Ints, signals: Ints) -> Ints:
        """Return the next state after each choice and signal; -1 where that cannot happen."""
        return self._successors[self._lookup.find(np.column_stack([choices, signals]))]


class Outcomes(NamedTuple):
    """An MDP as flat lists of outcomes, with no chance nodes.

    The choice (s, a) has the number s · actions + a, and the start is the last choice. A choice's
    outcomes begin at `first[choice]`. States from `rows` on end the episode.
    """

    rows: int
    actions: int
    first: Array
    prob: Array
    successor: Array
    reward: Array

    def edges(self, choice: int, noise: OutcomeNoise | None = None) -> list[Edge]:
        """Return the outcomes of one choice; with `noise`, each noisy reward as its record."""
        span = slice(*self.first[choice : choice + 2].tolist())
        rewards = self.reward[span].tolist()
        if noise is not None:
            kinds = zip(noise.kinds[span].tolist(), rewards, strict=True)
            rewards = [plain if kind < 0 else noise.rewards[kind] for kind, plain in kinds]
        return list(zip(self.prob[span].tolist(), self.successor[span].tolist(), rewards))  # noqa: B905

    def choices(self, edges: Ints) -> Ints:
        """Return the choice that each of these outcomes belongs to."""
        return self.first.searchsorted(edges, "right") - 1


class Beliefs(NamedTuple):
    """The MDP whose states are the beliefs of another."""

    outcomes: Outcomes
    likeliest: Array  # by belief and then by ending, a state of the original
    certain: Array  # likewise, whether it is the only one
    misplaced: float  # the most probability that counting two beliefs as one has moved
    reward_kinds: Array | None = None  # by outcome, its kind in the original's noise, if any


def alike_outcomes(mdp: Outcomes, signals: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Yield the outcomes that share a choice and a signal, and a number for each such group.

    Those whose signal is that of only one state are left out. They come in pieces of whole choices.
    """
    is_shared = (np.bincount(signals) > 1)[signals]
    branching = np.flatnonzero(np.diff(mdp.first) > 1) if is_shared.any() else np.empty(0, int)
    sizes = (mdp.first[branching + 1] - mdp.first[branching]).cumsum()
    for choices in np.split(branching, np.flatnonzero(np.diff(sizes // PIECE)) + 1):
        edges = spans(mdp.first, choices)
        edges = edges[is_shared[mdp.successor[edges]]]
        keys = mdp.choices(edges) * len(is_shared) + signals[mdp.successor[edges]]
        _, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
        yield edges[counts[groups] > 1], groups[counts[groups] > 1]


def _ambiguous(mdp: Outcomes, signals: Ints) -> Bools:
    """Return, by choice, whether two of its outcomes give the same signal and reward."""
    ambiguous = np.zeros(len(mdp.first) - 1, dtype=bool)
    for edges, groups in alike_outcomes(mdp, signals):
        order = np.lexsort((mdp.reward[edges], groups))
        repeats = (np.diff(groups[order]) == 0) & (np.diff(mdp.reward[edges[order]]) == 0)
        ambiguous[mdp.choices(edges[order[1:][repeats]])] = True
    return ambiguous


def _rounded(p: float) -> float:
    """Return `p` rounded to one part in BITS, by Veltkamp's splitting."""
    big = p * (2.0**53 / BITS + 1)
    return big - (big - p)


class _BeliefNumbering:
    """The beliefs met so far. A sure one has its state's number; the others follow the endings."""

    def __init__(self, mdp: Outcomes, signals: Ints) -> None:
        self._edges, self._signals = cache(mdp.edges), signals.tolist()
        self._numbers: dict[tuple[tuple[int, float], ...], int] = {}
        self.unsure: list[list[tuple[int, float]]] = []
        self.misplaced = 0.0

    def _number(self, weights: Belief) -> int:
        """Return the number of the belief that is proportional to `weights`, new or not."""
        belief = sorted(pair for pair in posterior(weights).items() if pair[1] > UNLIKELY)
        self.misplaced = max(self.misplaced, UNLIKELY * (len(weights) - len(belief)))
        if len(belief) == 1:
            return belief[0][0]
        rounded = tuple((s, _rounded(p)) for s, p in belief)
        number = self._numbers.setdefault(rounded, len(self.unsure))
        if number == len(self.unsure):
            self.unsure.append(belief)
        else:
            moved = sum(abs(p - q) for (_, p), (_, q) in zip(belief, self.unsure[number]))  # noqa: B905
            self.misplaced = max(self.misplaced, moved / 2)
        return len(self._signals) + number

    def outcomes(self, choices: Iterable[tuple[int, float]]) -> list[Edge]:
        """Return the edges to the next beliefs, from weights on the original's choices."""
        joint = joint_outcomes(self._edges, self._signals, choices)
        return [
            (prob, self._number(weights), reward)
            for (_, reward), weights in joint.items()
            if (prob := sum(weights.values())) > 0
        ]


def with_beliefs(mdp: Outcomes, signals: Ints, max_beliefs: int, max_work: int) -> Beliefs | None:
    """Return the MDP of the beliefs that play can reach, or None if they are too many.

    Args:
        mdp: the MDP whose state is hidden.
        signals: by state. No two endings may share one, nor an ending and a state that goes on.
        max_beliefs: the most beliefs that are not sure of their state.
        max_work: the most outcomes to weigh, besides a few passes over the table.
    """
    rows, actions, states = mdp.rows, mdp.actions, len(signals)
    ambiguous = _ambiguous(mdp, signals)
    if not ambiguous.any():
        return Beliefs(mdp, np.arange(states), np.ones(states, dtype=bool), 0.0)
    rewritten = ambiguous[:-1].reshape(rows, actions).sum(axis=1).tolist()
    work = 2 + np.diff(mdp.first)  # by choice
    budget = max_work + 3 * len(mdp.prob) - int(work[-1])
    work_by_state = work[:-1].reshape(rows, actions).sum(axis=1).tolist()

    beliefs = _BeliefNumbering(mdp, signals)
    new = [beliefs.outcomes([(rows * actions, 1.0)])]  # choices, numbered after the original's
    order = list(dict.fromkeys(successor for _, successor, _ in new[0]))
    met, first_choices = set(order), []
    for done, number in enumerate(order):  # the list grows as it is walked
        if number < rows and not rewritten[number]:
            first_choices.append(number * actions)
            span = slice(mdp.first[number * actions], mdp.first[(number + 1) * actions])
            successors = mdp.successor[span].tolist()
        else:
            belief = [(number, 1.0)] if number < rows else beliefs.unsure[number - states]
            budget -= sum(work_by_state[s] for s, _ in belief)
            first_choices.append(len(mdp.first) - 1 + len(new))
            for a in range(actions):
                new.append(beliefs.outcomes([(s * actions + a, p) for s, p in belief]))
            successors = [successor for edges in new[-actions:] for _, successor, _ in edges]
        for successor in successors:
            if successor not in met and not rows <= successor < states:
                met.add(successor)
                order.append(successor)
        if budget < 0 or len(beliefs.unsure) > max_beliefs:
            return None
        if done % 1024 == 0:
            show_progress("Listing beliefs", done, len(order))

    added = np.array([edge for edges in new for edge in edges])
    first = np.concatenate([mdp.first, len(mdp.prob) + offsets(list(map(len, new)))[1:]])
    choices = np.append(np.add.outer(first_choices, np.arange(actions)), len(mdp.first) - 1)
    edges = spans(first, choices)
    prob, targets, reward = (
        np.concatenate([old, added[:, i].astype(old.dtype)])[edges]
        for i, old in enumerate((mdp.prob, mdp.successor, mdp.reward))
    )
    kept = np.concatenate([order, np.arange(rows, states)]).astype(np.int64)
    renumber = np.full(states + len(beliefs.unsure), -1)
    renumber[kept] = np.arange(len(kept))
    modes = [max(belief, key=lambda pair: pair[1])[0] for belief in beliefs.unsure]
    likeliest = np.concatenate([np.arange(states), modes]).astype(np.int64)[kept]
    first = offsets(np.diff(first)[choices])
    outcomes = Outcomes(len(order), actions, first, prob, renumber[targets], reward)
    return Beliefs(outcomes, likeliest, kept < states, beliefs.misplaced)
