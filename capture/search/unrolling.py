"""Giving a table with a time limit a copy of each state for each step at which play can meet it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, offsets, spans
from ...exact.tables.beliefs import Outcomes
from ..calls.driver import Percept
from ..fields.counters import StepReward
from .listing import Listing


class _Layer(NamedTuple):
    """The states of one step, and their outcomes."""

    rows: Array
    counts: Array  # of outcomes, by choice
    edges: Array


def _layers(mdp: Outcomes, limit: int) -> list[_Layer]:
    """Return the layer of each step. One that repeats the one before is the same object."""
    layers: list[_Layer] = []
    edges, counts = np.arange(mdp.first[-2], mdp.first[-1]), np.diff(mdp.first)
    while len(layers) < limit:
        rows = np.unique(mdp.successor[edges])
        rows = rows[rows < mdp.rows]
        if not len(rows):
            break
        if layers and np.array_equal(rows, layers[-1].rows):
            return layers + layers[-1:] * (limit - len(layers))
        choices = np.add.outer(rows * mdp.actions, np.arange(mdp.actions)).ravel()
        edges = spans(mdp.first, choices)
        layers.append(_Layer(rows, counts[choices], edges))
    return layers


def unrolled(
    listing: Listing, reserve: Callable[[int, int], None] = lambda *_: None
) -> tuple[Listing, Array]:
    """Return the listing whose states count their steps, and the state that each is a copy of.

    `reserve` is told the numbers of rows and outcomes before they are made.
    """
    mdp, limit = listing.outcomes, listing.limit
    assert limit is not None
    layers = _layers(mdp, limit)
    sizes = [len(each.rows) for each in layers]
    reserve(sum(sizes), sum(len(each.edges) for each in layers))
    first_row, count = offsets(sizes), sum(sizes)
    start = np.arange(mdp.first[-2], mdp.first[-1])

    endings: dict[Percept, int] = {}  # with a state that shows each
    ending_of = np.zeros(len(listing.percepts), np.int64)
    last = mdp.successor[layers[-1].edges] if layers else start[:0]
    for state in [*range(mdp.rows, len(listing.percepts)), *np.unique(last).tolist()]:
        shown = listing.percepts[state].truncated()
        ending_of[state] = endings.setdefault(shown, state)
    shown_by = np.array(list(endings.values()), np.int64)
    order = np.argsort(shown_by)
    ending_of = (
        count + order[np.searchsorted(shown_by, ending_of, sorter=order).clip(max=len(order) - 1)]
    )

    successors = []
    for t, edges in [*((t + 1, each.edges) for t, each in enumerate(layers)), (0, start)]:
        number = ending_of.copy()
        if t < len(layers):
            number[layers[t].rows] = np.arange(first_row[t], first_row[t + 1])
        successors.append(number[mdp.successor[edges]])
    edges = np.concatenate([*(each.edges for each in layers), start])
    rows = np.concatenate([each.rows for each in layers])
    first = offsets(np.concatenate([*(each.counts for each in layers), [len(start)]]))
    timed = Listing(
        Outcomes(
            count,
            mdp.actions,
            first,
            mdp.prob[edges],
            np.concatenate(successors),
            mdp.reward[edges],
        ),
        [*map(listing.percepts.__getitem__, rows.tolist()), *endings],
        listing.cores[rows],
        np.arange(len(layers)).repeat(sizes),
        None,
        None if listing.reward_kinds is None else listing.reward_kinds[edges],
        listing.special_rewards,
    )
    return timed, np.append(rows, shown_by)


def goes_by_step(listing: Listing) -> Array | None:
    """Return whether each outcome's reward is a `StepReward`; None if none is."""
    is_formula = np.array([type(each) is StepReward for each in (*listing.special_rewards, None)])
    if listing.reward_kinds is None or not is_formula.any():
        return None
    found = is_formula[listing.reward_kinds]
    return found if found.any() else None


def with_rewards_by_step(listing: Listing) -> Listing | None:
    """Return a listing whose states count steps, with each `StepReward` worked out.

    It is None if one of them cannot be, as where it divides by 0.
    """
    if (is_formula := goes_by_step(listing)) is None:
        return listing
    assert listing.reward_kinds is not None and listing.steps is not None
    mdp, edges, kinds = listing.outcomes, np.flatnonzero(is_formula), listing.reward_kinds.copy()
    steps = listing.steps[(mdp.first.searchsorted(edges, "right") - 1) // mdp.actions]
    width = len(listing.special_rewards)
    pairs, which = np.unique(steps * width + kinds[edges], return_inverse=True)
    formulas: list[StepReward] = list(listing.special_rewards)  # type: ignore[arg-type]
    values = np.array([formulas[each % width].at(each // width) for each in pairs.tolist()])
    if not np.isfinite(values).all():
        return None
    reward = mdp.reward.copy()
    reward[edges], kinds[edges] = values[which], -1
    return listing._replace(
        outcomes=mdp._replace(reward=reward), reward_kinds=kinds if kinds.max() >= 0 else None
    )
