"""A partially observable MDP, with its states split by the part that is seen.

A *block* is a set of states that an agent may confuse, so every belief lies within one. This is
the mixed observability of Ong, Png, Hsu and Lee (2009), found from the table itself. A *branch* is
a signal that can follow an action in a block. It leads to one block.
"""

from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array, Bools, Floats, Ints, offsets, row_hashes
from ...core.limits import ROUNDING
from ..tables.beliefs import Outcomes

MAX_SORTED = 10_000_000  # outcomes that are sorted in looking for the finest blocks
A_PASS = 20_000  # outcomes that take as long to sort as a pass takes anyway


class MOMDP(NamedTuple):
    """The arrays that kernels read. The last block holds one state, whose action 0 is the reset.

    Choices are numbered by block, then by action and then by state. Outcomes that end the episode
    have no edge, and illegal choices have none at all.
    """

    actions: int
    horizon: int  # 0 without a time limit
    first_state: Array  # by block
    legal: Array  # by block and action
    discount: Array  # by block, since the reset takes no time
    reward: Array  # by choice, the mean, ...
    reward_error: Array  # ... with a bound on its rounding
    ending: Array  # by choice, the chance that the episode ends
    first_edge: Array  # by choice
    prob: Array  # by edge
    branch: Array  # by edge, its number among the branches of its block and action
    successor: Array  # by edge, the next state's number within its block
    first_branch: Array  # by block · actions + action
    branch_block: Array  # by branch, where it leads
    branch_signal: Array  # by branch


def block_sizes(model: MOMDP) -> Ints:
    """Return the number of states in each block."""
    return np.diff(model.first_state)


def choices_of(model: MOMDP, blocks: Ints, actions: Ints) -> Ints:
    """Return the choice of each state of each of these blocks, for the block's action."""
    sizes = block_sizes(model)[blocks]
    first = model.first_state[blocks] * model.actions + actions * sizes
    return np.repeat(first - offsets(sizes)[:-1], sizes) + np.arange(sizes.sum())


def transition_matrix(model: MOMDP) -> Any:
    """Return γ · P(s′ | s, a), by choice and next state, as a sparse array."""
    from scipy import sparse

    pairs = np.arange(model.legal.size).repeat(block_sizes(model).repeat(model.actions))
    pairs = pairs.repeat(np.diff(model.first_edge))
    blocks = model.branch_block[model.first_branch[pairs] + model.branch]
    weights = model.prob * model.discount[pairs // model.actions]
    entries = weights, model.first_state[blocks] + model.successor, model.first_edge
    return sparse.csr_array(entries, shape=(len(model.reward), model.first_state[-1]))


def _first_alike(mdp: Outcomes, choice: Ints, signals: Ints, legal: Bools) -> Ints:
    """Return, by state, the first state that has the same outcomes.

    States that differ only in what was last observed are alike, and so share their alpha vectors.
    """
    columns = choice % mdp.actions, signals, mdp.successor, mdp.prob, mdp.reward
    hashes = row_hashes(np.column_stack(columns).astype(np.float64).view(np.uint64))
    by_state = row_hashes(legal.astype(np.uint64))
    np.add.at(by_state, choice // mdp.actions, row_hashes(hashes[:, None]))
    by_state[-1] = ~by_state[-1]  # the reset takes no time, so it is like no other state
    _, first, inverse = np.unique(by_state, return_index=True, return_inverse=True)
    return first[inverse]


def _blocks(states: int, source: Ints, action: Ints, signal: Ints, target: Ints) -> Ints:
    """Return each state's block: the finest for which an action and a signal tell the next one.

    If that takes too long, it is the finest for which the signal alone tells it.
    """
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    block, budget = np.arange(states), MAX_SORTED
    while True:
        if (budget := budget - len(source) - A_PASS) < 0:
            source = action = np.zeros_like(signal)
        order = np.lexsort((signal, action, source))
        source, action, signal, target = (x[order] for x in (source, action, signal, target))
        is_repeat = (np.diff(source) == 0) & (np.diff(action) == 0) & (np.diff(signal) == 0)
        pairs = target[:-1][is_repeat], target[1:][is_repeat]
        if np.array_equal(*pairs):
            return block
        confused = sparse.coo_array((np.ones(len(pairs[0])), pairs), shape=(states, states))
        merged, kept = connected_components(confused, directed=False)[1], np.append(1, ~is_repeat)
        source, action, signal, target = (x[kept > 0] for x in (source, action, signal, target))
        block, source, target = merged[block], merged[source], merged[target]


def momdp_of(
    mdp: Outcomes, signals: Ints, legal: Bools, discount: float, horizon: int | None
) -> tuple[MOMDP, Ints] | None:
    """Return the MOMDP, and for each of its states one that it stands for.

    The reset stands for `mdp.rows`. The result is None if an agent cannot know what is legal.

    Args:
        mdp: the process whose state is hidden.
        signals: by outcome, a number for all that the agent is told of it.
        legal: by state and action.
        discount: for each step.
        horizon: the time limit, if any.
    """
    rows, actions = mdp.rows, mdp.actions
    legal = np.vstack([legal, np.arange(actions) == 0])
    choice = np.arange(len(mdp.first) - 1).repeat(np.diff(mdp.first))
    alike, goes_on = _first_alike(mdp, choice, signals, legal), mdp.successor < rows

    def sums(by_outcome: Floats) -> Array:
        return np.bincount(choice, mdp.prob * by_outcome, legal.size) * legal.ravel()

    source, action = np.divmod(choice, actions)
    edges = np.flatnonzero(goes_on & legal.ravel()[choice] & (alike[source] == source))
    source, action, signal = source[edges], action[edges], signals[edges]
    target = alike[mdp.successor[edges]]
    block = _blocks(rows + 1, source, action, signal, target)
    block[rows] = rows + 1
    originals = np.unique(alike)
    originals = originals[np.argsort(block[originals], kind="stable")]
    _, first_state, block[originals] = np.unique(
        block[originals], return_index=True, return_inverse=True
    )
    if (legal[originals] != legal[originals[first_state]][block[originals]]).any():
        return None

    first_state, place = np.append(first_state, len(originals)), np.zeros(rows + 1, np.int64)
    place[originals] = np.arange(len(originals)) - first_state[block[originals]]
    old = np.add.outer(originals * actions, np.arange(actions)).ravel()
    old = old[np.lexsort((old % actions, block[old // actions]))]  # by new choice
    new = np.zeros(legal.size, np.int64)
    new[old] = np.arange(len(old))
    order, pair = np.argsort(new[choice[edges]], kind="stable"), block[source] * actions + action
    codes = pair * (signals.max() + 1) + signal
    _, shown, branch = np.unique(codes, return_index=True, return_inverse=True)
    blocks = len(first_state) - 1
    first_branch = offsets(np.bincount(pair[shown], minlength=blocks * actions))
    model = MOMDP(
        actions,
        horizon or 0,
        first_state,
        legal[originals[first_state[:-1]]],
        np.append(np.full(blocks - 1, float(discount)), 1.0),
        sums(mdp.reward)[old],
        sums(np.abs(mdp.reward) * (np.diff(mdp.first)[choice] + 2) * ROUNDING)[old],
        sums(1.0 * ~goes_on)[old],
        offsets(np.bincount(new[choice[edges]], minlength=len(old))),
        mdp.prob[edges[order]].astype(np.float64),
        (branch - first_branch[pair])[order].astype(np.int32),
        place[target[order]].astype(np.int32),
        first_branch,
        block[target[shown]].astype(np.int64),
        signal[shown].astype(np.int64),
    )
    return model, originals
