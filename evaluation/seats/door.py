"""Whatever a user passes as a `game` becomes a `Contest`, and their `policies` its players."""

from collections.abc import Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

from ...capture.door import resolve
from ...capture.seats.door import open_seats, own_aec_env
from ...capture.target import Target
from ...capture.wrappers.roles import has_open_seats, is_pettingzoo
from ...core.checks import InputError
from ...envs.foreign import Foreign
from ...envs.registry import as_game, is_game
from ...envs.seated import seated_defaults, seated_for, whole_game
from ...exact.dispatch import make_problem
from ...exact.seats.from_rules import RulesSource
from ...exact.seats.game import SeatedGame, SeatMDP
from ...games.seated import SeatedRules
from ...policies.lookups import is_table
from ...policies.view import View
from .contest import Contest, Reading
from .listed import Listed
from .two_players import TwoPlayers


def _of_listing(seated: SeatedGame, zoo: object) -> Contest[Any]:
    source = seated.game.source
    own = source.rules if isinstance(source, RulesSource) else None
    if isinstance(own, SeatedRules) and (rules := own.with_opponent):
        return TwoPlayers(Target(View.of(make_problem(rules, "random"))), zoo)
    return Listed(seated, zoo)


def _of_one_seat(target: Target) -> Contest[Any]:
    """Return the game of which an environment, or a problem, is one seat."""
    view = target.view.fully_observed or target.view
    problem, game = view.problem, view.problem.game
    if game.players == 2:
        return TwoPlayers(target)
    if (seated := whole_game(game)) is None:
        raise InputError("This game has one player, so there is nobody to play against it.")
    is_seat = isinstance(game, SeatMDP)
    if view.mask or view.frames or problem is not problem.bare or (view.wrappers and not is_seat):
        raise InputError(
            "Seats cannot be swapped under a TimeLimit, a frame stack, or a wrapper that changes "
            "actions, masks or rewards. Remove it, or wrap the game with all its seats."
        )
    wrapped = target._replace(view=view) if view.wrappers else None
    return Listed(seated, None, game.seat if isinstance(game, SeatMDP) else 0, wrapped)


def contest_of(game: object, settings: Mapping[str, object]) -> Contest[Any]:
    """Return a game with all its seats open.

    Raises:
        InputError: if it has one player, or cannot be listed.
    """
    if not has_open_seats(game):
        if isinstance(game := as_game(game), Foreign) and "discount" not in settings:
            return contest_of(game.make(settings)[0], {})
        if is_game(game) and game.players == 1 and (seated := seated_for(game, settings)):
            return Listed(seated)
        return _of_one_seat(resolve(game, None, settings))
    if settings:
        raise InputError(
            f"{', '.join(settings)}: settings cannot change a game that is made already. Give them "
            "when you make it."
        )
    if not is_pettingzoo(game):
        return Listed(open_seats(game))
    if (turns := getattr(own_aec_env(game), "against_random", None)) is not None:
        return TwoPlayers(Target(View.of(turns)), game)
    return _of_listing(open_seats(game), game)


def with_a_seat(game: object, seat: object = 0) -> object:
    """Return a game as it is, if it has an agent with an opponent; else the problem of a seat."""
    if isinstance(made := as_game(game), Foreign):
        game = made = made.make({})[0]
    if not (has_open_seats(made) or seated_defaults(made) is not None):
        own = resolve(game).view.problem.game
        if own.players == 2 or seated_defaults(own) is None:
            return game
    elif is_game(made) and made.players == 2:
        return game
    contest = contest_of(game, {})
    return contest.problem(
        contest.read_seat(seat), players_of(contest, "random", Reading()), "random"
    )


def _is_one_table(contest: Contest[Any], listed: Sequence[Any], needed: int) -> bool:
    """Return whether a list is one policy's actions or rows, and not a policy for each seat."""
    items = [np.asarray(each).tolist() if hasattr(each, "__array__") else each for each in listed]
    if all(isinstance(each, Number) for each in items):
        return True
    if not all(
        isinstance(row, list | tuple) and all(isinstance(x, Number) for x in row) for row in items
    ):
        return False
    if len(listed) == len(contest.names):
        return contest.has_as_many_rows_as_seats
    return len(listed) != needed or any(isinstance(x, float) for row in items for x in row)


def by_seat(contest: Contest[Any], policies: object, seats: list[int]) -> list[object]:
    """Return the policy of each of these seats.

    `policies` is one for all, a dict by agent's name, or a list: by seat, or for just these seats.
    """
    names, count = contest.names, len(contest.names)
    is_named = all(isinstance(name, str) for name in names)
    if isinstance(policies, Mapping) and is_named and not policies.keys().isdisjoint(names):
        if missing := [names[seat] for seat in seats if names[seat] not in policies]:
            raise InputError(f"The dict has no policy for {missing[0]!r}. Give one for each agent.")
        return [policies[names[seat]] for seat in seats]
    if not (isinstance(policies, list | tuple) and is_table(policies)):
        return [policies] * len(seats)
    if _is_one_table(contest, policies, len(seats)):
        return [policies] * len(seats)
    if len(policies) not in (count, len(seats)):
        raise InputError(
            f"The list has {len(policies)} policies, but the game has {count} seats. Give one for "
            "each seat, or one policy for all."
        )
    return [policies[seat] for seat in seats] if len(policies) == count else list(policies)


def players_of(contest: Contest[Any], policies: object, reading: Reading) -> list[Any]:
    """Return a user's `policies` as the players of all the seats."""
    listed = by_seat(contest, policies, list(range(len(contest.names))))
    return [contest.player(policy, seat, reading) for seat, policy in enumerate(listed)]
