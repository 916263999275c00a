"""The product of a game of several seats and the memories of those of its players that have one.

It is a game of several seats again, in which each of them acts on what it is told.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ...core.arrays import Bools, Floats, Ints, as_probabilities, spans
from ...core.checks import InputError
from ...games.seated import SeatedMDP, Source, numbered_together
from ..tables.product import Controller

MAX_STATES = 1_000_000
MAX_MEMORIES = 50_000


class _CopiedSource(Source):
    """The words of the game whose states these are copies of."""

    def __init__(self, game: SeatedMDP, states: Ints) -> None:
        self._game, self._states = game, states

    def describe(self, game: SeatedMDP, state: int) -> str | None:
        return self._game.source.describe(self._game, int(self._states[state]))


class WithMemories(NamedTuple):
    """A product, with the original of each deciding state and the probabilities there."""

    game: SeatedMDP
    originals: Ints
    probabilities: Floats


def _check_size(pairs: int, memories: Ints) -> None:
    if pairs > MAX_STATES or memories.max(initial=0) > MAX_MEMORIES:
        raise InputError(
            f"The policies' memories have too many histories in this game: {pairs:,} so far. Give "
            "them fewer memories, or score one seat with estimate(as_player(...))."
        )


def with_memories(
    game: SeatedMDP, controllers: Mapping[int, Controller], may: Bools
) -> WithMemories:
    """Return the product with these seats' controllers, whose signals are by deciding state.

    Only the actions that they take are listed. For any other seat those are listed that it `may`
    take, by deciding state, and its probabilities are 0.
    """
    (deciding, width), seats = game.mask.shape, list(controllers)
    numbers: dict[tuple[int, ...], int] = {}

    def number(states: Ints, memories: Ints) -> Ints:
        """Return the numbers of new and old states. An ending keeps its own, less them all."""
        found, goes_on = states - len(game.paid), states < deciding
        keys = map(tuple, np.column_stack([states, memories])[goes_on].tolist())
        found[goes_on] = [numbers.setdefault(key, len(numbers)) for key in keys]
        _check_size(len(numbers), memories[:, [c.max_memories is not None for c in every]])
        return found

    every, starts = list(controllers.values()), np.flatnonzero(game.start)
    opening = number(starts, np.tile([each.start for each in every], (len(starts), 1)))
    done, parts, policies = 0, [], []
    while done < len(numbers):
        new = np.array(list(numbers)[done:])
        states, memories, policy = new[:, 0], new[:, 1:], np.zeros((len(new), width))
        for i, (seat, controller) in enumerate(controllers.items()):
            if (acts := game.mover[states] == seat).any():
                signals, actions = controller.signals[states[acts]], len(game.seats[seat].actions)
                choices, memories[acts, i] = controller.step(memories[acts, i], signals)
                policy[acts, :actions] = as_probabilities(choices, actions)
        outcomes = spans(game.first_outcome, states)
        before = np.arange(len(new)).repeat(np.diff(game.first_outcome)[states])
        action = game.choice[outcomes] % width
        is_free = ~np.isin(game.mover[states], seats)[:, None]
        taken = ((policy > 0) | (is_free & may[states]))[before, action]
        outcomes, before, action = outcomes[taken], before[taken], action[taken]
        after = number(game.successor[outcomes], memories[before])
        parts.append(((done + before) * width + action, game.prob[outcomes], after))
        policies.append(policy)
        done += len(new)

    keys, (choice, prob, after) = (
        np.array(list(numbers)),
        map(np.concatenate, zip(*parts, strict=True)),
    )
    originals, probabilities = keys[:, 0], np.concatenate(policies)
    copied, mover = np.append(originals, np.arange(deciding, len(game.paid))), game.mover[originals]
    own_memory = sum((mover == seat) * keys[:, 1 + i] for i, seat in enumerate(seats))
    product = game.with_states(
        copied,
        choice,
        prob,
        after % len(copied),
        np.bincount(opening % len(copied), game.start[starts], len(copied)),
        mask=np.where(np.isin(mover, seats)[:, None], probabilities > 0, game.mask[originals]),
        told=numbered_together(game.told[originals], np.asarray(own_memory)),
        source=_CopiedSource(game, copied),
    )
    return WithMemories(product, originals, probabilities)
