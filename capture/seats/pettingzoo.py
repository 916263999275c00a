"""Capturing a PettingZoo environment: its referee is captured as any Gymnasium environment is."""

import copy
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ...core.arrays import Array, Ints
from ...core.spaces import Numbering, columns, pack, parts
from ...exact.problem import Problem
from ...exact.seats.game import SeatedGame
from ...exact.seats.merging import merged
from ...exact.states import first_alike
from ...games.captured import MAX_NUMBERS, CapturedMDP
from ...games.seated import Seat, SeatedMDP, Source, percept_numbers
from ..calls.interface import action_names
from ..calls.options import Options
from ..search.api import capture
from ..wrappers.stack import Stack
from .referee import Header, Referee, Zoo, name_of, referee_of
from .survey import survey

_known: WeakKeyDictionary[Problem, SeatedGame] = WeakKeyDictionary()


class _RouteSource(Source):
    """It tells a state whose observation is too long to print by a shortest way there."""

    def describe(self, game: SeatedMDP, state: int) -> str | None:
        if state >= len(game.mask):
            return "the end"
        shown = game.seats[game.mover[state]].numbering.observations[:1]
        if sum(column.size for column in columns(shown)) <= MAX_NUMBERS:
            return None
        moves, numbers = [], game.observed[state]
        while (outcome := game.way_in[state]) >= 0:
            state, action = divmod(int(game.choice[outcome]), game.mask.shape[1])
            moves.append(game.seats[game.mover[state]].actions[action].removeprefix("action "))
        route = f"as after the actions {', '.join(reversed(moves))}" if moves else "at the start"
        return f"observation number {numbers} ({route})"


def _seat(referee: Referee, seat: int, listed: list[Array], is_shown: Array) -> tuple[Seat, Ints]:
    """Return a seat, and its observation's number by that of the referee's, given in parts."""
    first = 1 + sum(len(parts(space)) for space in referee.seen_spaces[:seat])
    space, actions = referee.seen_spaces[seat], referee.action_spaces[seat]
    every = pack(space, listed[first : first + len(parts(space))])
    every = every[np.where(is_shown, np.arange(len(every)), is_shown.argmax())]
    kept, numbers = np.unique(first_alike(every), return_inverse=True)
    numbering = Numbering(*copy.deepcopy((space, actions)), every[kept])
    return Seat(referee.agents[seat], numbering, action_names(actions)), numbers


def _seated(referee: Referee, found: CapturedMDP) -> SeatedMDP:
    """Return the game whose referee has this MDP."""
    listed, count, rows = (
        columns(found.numbering.observations),
        len(referee.agents),
        len(found.mask),
    )
    by_number = Header.of(listed[0], count)
    made = [_seat(referee, s, listed, np.isin(by_number.mover, (s, -1))) for s in range(count)]
    header = Header(*(each[found.observation_ids] for each in by_number))
    shown = np.column_stack([numbers for _, numbers in made])[found.observation_ids]
    mover, order = header.mover[:rows], np.argsort(found.choice, kind="stable")
    order = order[found.prob[order] > 0]
    return SeatedMDP.of(
        found.mask,
        found.prob[order],
        found.successor[order].astype(np.int64),
        choice=found.choice[order].astype(np.int64),
        start=found.start,
        note=found.note,
        seats=tuple(seat for seat, _ in made),
        mover=mover,
        paid=header.paid,
        shown=shown,
        cut=header.cut,
        flags=header.flags[:rows] if header.has_masks.any() else None,
        told=percept_numbers(mover, shown[np.arange(rows), mover], found.mask),
        source=_RouteSource(),
        lost=found.lost,
    )


def _key_of(key: Callable[[Any], Hashable], referee: Referee) -> Hashable:
    return key(referee.game.unwrapped), referee.book_keeping()


def capture_pettingzoo(env: Zoo, options: Options | None = None) -> SeatedGame:
    """Return the game of an AEC or a Parallel environment, which is left as it was.

    A `key` among the options is given the environment without its wrappers.

    Raises:
        InputError: if it cannot be captured, or real play disagrees with what was.
    """
    referee, options = referee_of(env), options or Options()
    key = options.key and partial(_key_of, options.key)
    first = partial(survey, max_states=options.max_states)
    stack = Stack(referee, called=name_of(env))
    problem = capture(stack, replace(options, key=key, survey=first)).problem
    if problem not in _known:
        assert problem.captured is not None
        _known[problem] = SeatedGame(merged(_seated(referee, problem.captured)))
    return _known[problem]
