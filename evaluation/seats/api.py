"""The public questions about a game of several players."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...capture.fast_copies import environment_for
from ...core.arrays import Floats
from ...core.checks import InputError, flag, is_list, number
from ...core.limits import EXACT, warn_inexact
from ...core.spaces import Env
from ...exact.problem import Problem
from ...policies.user_code.answers import read_output
from .contest import Contest, Reading
from .door import by_seat, contest_of, players_of


@dataclass(frozen=True)
class Equilibrium:
    """Policies from which neither seat gains by turning away, in a constant-sum game of two.

    Attributes:
        value: What the first seat expects under them. The game's true value is within twice
            `error` of it.
        policies: A `MixedPolicy` for each seat. Together they go wherever a policy does.
        error: The exploitability of those policies.
    """

    value: float
    policies: Sequence[Any]
    error: float


def _reading(deterministic: object, output: object) -> Reading:
    return Reading(flag("deterministic", deterministic), read_output(output))


def _seated(contest: Contest[Any], policies: object, reading: Reading) -> list[Any]:
    players = players_of(contest, policies, reading)
    contest.check(players)
    return players


def seat_problem(contest: Contest[Any], seat: object, others: object, reading: Reading) -> Problem:
    """Carry out `as_player`, but for making the environment."""
    own = contest.read_seat(seat)
    contest.require_no_wrappers()
    seats = [each for each in range(len(contest.names)) if each != own]
    given = dict(zip(seats, by_seat(contest, others, seats), strict=True))
    players = [contest.player(given.get(s, "random"), s, reading) for s in range(len(seats) + 1)]
    return contest.problem(own, players, others if isinstance(others, str) else "")


def as_player(
    game: object,
    seat: int | str,
    others: object = "random",
    deterministic: bool = True,
    *,
    output: str | None = None,
    **settings: object,
) -> Env:
    """Make the Gymnasium environment of one seat, against fixed policies in the other seats.

    Everything that takes an environment takes this one. Its optimum is a best response that knows
    only what the seat has seen. The others play as they do now, whatever they go on to learn.

    Args:
        game: One of our games with two players, by its name or as an environment; a PettingZoo AEC
            or Parallel environment; or a `pyspiel.Game`. It may also be a name that the command
            line takes for one, or an environment that `as_player` made.
        seat: Its number from 0, or its agent's name.
        others: One policy for all the other seats, a list by seat, or a dict by agent's name. Each
            is as for `evaluate`, or one of OpenSpiel's. `"optimal"` means `"equilibrium"` here.
        deterministic: As for `evaluate`.
        output: As for `evaluate`. It is for every policy that needs it to be read.
        **settings: Those to make the game with. They are taken only with a name or a class.

    Returns:
        An environment with the seat's own spaces and masks. A step pays all that the seat is paid
            until its next turn.

    Raises:
        InputError: If the game has one player or is too large, or `evaluate` would refuse a policy.
    """
    contest = contest_of(game, settings)
    return environment_for(seat_problem(contest, seat, others, _reading(deterministic, output)))


def seat_values(
    game: object,
    policies: object,
    deterministic: bool = True,
    *,
    output: str | None = None,
    **settings: object,
) -> Floats:
    """Find what each seat expects, in a game of any number of seats and any sum.

    Args:
        game: As for `as_player`.
        policies: One policy for all the seats, a list by seat, or a dict by agent's name. Each is
            as for `as_player`'s `others`.
        deterministic: As for `evaluate`.
        output: As for `as_player`.
        **settings: As for `as_player`.

    Returns:
        The expected return of each seat.

    Raises:
        InputError: As for `nash_conv`.
    """
    contest = contest_of(game, settings)
    return contest.values(_seated(contest, policies, _reading(deterministic, output)))


def nash_conv(
    game: object,
    policies: object,
    deterministic: bool = True,
    *,
    output: str | None = None,
    **settings: object,
) -> float:
    """Find how far some policies are from an equilibrium, for any number of seats and any sum.

    Args:
        game: As for `as_player`.
        policies: As for `seat_values`.
        deterministic: As for `evaluate`.
        output: As for `as_player`.
        **settings: As for `as_player`.

    Returns:
        The sum over the seats of what each would gain by a best response, if it alone turned away.
            A best response keeps to the masks, and knows only what its seat has seen.

    Raises:
        InputError: If `as_player` would refuse the game or a policy, if a policy takes an action
            for which the game raises an error, or if a forfeit beats legal play in a game of ours.
    """
    contest = contest_of(game, settings)
    return contest.nash_conv(_seated(contest, policies, _reading(deterministic, output)))


def exploitability(
    env: object,
    policy: object,
    deterministic: bool = True,
    *,
    output: str | None = None,
    **settings: object,
) -> float:
    """Find how much best responses win against a policy, in a constant-sum game of two.

    Args:
        env: A game, as for `as_player`. An environment of one seat stands for its whole game, and
            must have no time limit and no wrapper that changes actions, masks or rewards.
        policy: As `seat_values` takes `policies`.
        deterministic: As for `evaluate`.
        output: As for `as_player`.
        **settings: As for `as_player`.

    Returns:
        Half of `nash_conv`. That is a best response's value, averaged over both seats, less an even
            split. It is 0 for an equilibrium.

    Raises:
        InputError: If the game is no constant-sum game of two, or as for `nash_conv`.
    """
    contest = contest_of(env, settings)
    if why := contest.why_not_constant_sum:
        raise InputError(
            f"Exploitability is for a constant-sum game of two, but {why}. Use nash_conv."
        )
    return contest.nash_conv(_seated(contest, policy, _reading(deterministic, output))) / 2


def entrants_of(contest: Contest[Any], policies: Any, reading: Reading) -> list[list[Any]]:
    """Return each of a tournament's policies as its players by seat."""
    if not is_list(policies):
        raise InputError(f"policies is {policies!r:.80}. Give a list of them.")
    entrants = [players_of(contest, each, reading) for each in list(policies)]
    contest.check(list({id(player): player for each in entrants for player in each}.values()))
    return entrants


def tournament_in(contest: Contest[Any], entrants: Sequence[Sequence[Any]], seat: int) -> Floats:
    """Return each entrant's value in one seat, against each entrant in all the others."""
    values = np.empty((len(entrants), len(entrants)))
    for j, facing in enumerate(entrants):
        for i, own in enumerate(entrants):
            values[i, j] = contest.value(seat, [*facing[:seat], own[seat], *facing[seat + 1 :]])
    return values


def tournament(
    env: object,
    policies: Sequence[object],
    deterministic: bool = True,
    *,
    output: str | None = None,
    **settings: object,
) -> Floats:
    """Find the exact value of each policy against each.

    Args:
        env: As for `exploitability`, but of any number of seats and any sum.
        policies: A list of entrants, each as `seat_values` takes `policies`.
        deterministic: As for `evaluate`.
        output: As for `as_player`.
        **settings: As for `as_player`.

    Returns:
        A square array. Entry `[i, j]` is the value of `policies[i]` against `policies[j]` in every
            other seat. It has the seat that `env` gives its agent, or else seat 0.

    Raises:
        InputError: As for `nash_conv`.
    """
    contest, reading = contest_of(env, settings), _reading(deterministic, output)
    return tournament_in(contest, entrants_of(contest, policies, reading), contest.own_seat)


def equilibrium_in(contest: Contest[Any], tolerance: object) -> tuple[Equilibrium, Sequence[Any]]:
    """Carry out `equilibrium`. Also return its policies as the contest's players."""
    allowed = None if tolerance is None else number("tolerance", tolerance, 0)
    policies, players = contest.equilibrium(allowed)
    contest.check(players)
    value, error = contest.value(0, players), max(contest.nash_conv(players) / 2, 0.0)
    if error > max(allowed or 0, EXACT * max(1, abs(value))):
        warn_inexact(value, 2 * error)
    return Equilibrium(value, policies, error), players


def equilibrium(game: object, *, tolerance: float | None = None, **settings: object) -> Equilibrium:
    """Solve a constant-sum game of two, with simultaneous moves and hidden information too.

    Where both seats act without seeing the other's move, it solves a linear program. A game that
    never makes its state public, such as poker, is one program in the sequence form. If it has over
    400,000 endings, CFR+ solves it instead, to a ten-thousandth of the payoffs' range.

    Args:
        game: As for `as_player`.
        tolerance: For such a game, the exploitability at which CFR+ may stop, whatever the size.
            With 0 the program is solved, whatever the size. Other games are always solved exactly.
        **settings: As for `as_player`.

    Returns:
        An `Equilibrium`, with the first seat's `value`, the `policies` by seat, and their `error`.

    Raises:
        InputError: If the game has more seats than two or another sum, if it is too large, or if
            the players can keep it going for ever.

    Warns:
        InexactWarning: If `error` is wider than `tolerance`, or without one than 1e-10.
    """
    return equilibrium_in(contest_of(game, settings), tolerance)[0]
