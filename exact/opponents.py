"""Two players: who the opponent is, how they take their seat, and how a perfect one plays."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..core.arrays import Array
from ..core.checks import InputError, one_of, plain_name
from ..games.base import BaseGame, Policy, VectorGame
from .mdp import transforms
from .mdp.build import build_table, name_choice
from .mdp.table import Table
from .optimum import tied


@dataclass(frozen=True, eq=False)
class Opponent:
    """One of `name`, `policy` and `choices` is given."""

    name: str | None = None
    policy: Policy | None = None  # asked as play goes on
    choices: Array | None = None  # by row of the game's own table
    other_side: bool = False  # whether the two seats are swapped

    def asked(self, states: Callable[[], Array]) -> "Opponent":
        """With its policy asked once, now, so that training that further changes nothing here."""
        if self.policy is None:
            return self
        return replace(self, policy=None, choices=self.policy(states()))


def opponent_names(game: BaseGame) -> list[str]:
    return list(
        dict.fromkeys(["optimal", "equilibrium", "random", *game.policies(), *game._guests])
    )


def host_of(game: BaseGame, name: str | None) -> BaseGame:
    """The rules that the named opponent plays by: `game`, or `game` with an action that I lack."""
    host = game.hosting(name) if name and isinstance(game, VectorGame) else game
    return host if host is game or name in host.policies() else game


def opponent_name(game: BaseGame, name: str) -> str:
    """The normal spelling. As an opponent, "optimal" means "equilibrium"."""
    known = opponent_names(game)
    if name not in known:  # a user's `hosting` may know it
        hosted = (each for each in (name, plain_name(name)) if host_of(game, each) is not game)
        known += [each for each in dict.fromkeys(hosted) if each not in known]
    name = one_of("opponent", name, known)
    return "equilibrium" if name == "optimal" else name


def read_opponent(
    game: BaseGame, given: str | Policy | None, other_side: bool = False
) -> Opponent | None:
    """None for a game of one player. Where nobody is given, the game's usual opponent."""
    if game.players != 2:
        return None
    given = game.opponent if given is None else given
    if isinstance(given, str):
        return Opponent(name=opponent_name(game, given), other_side=other_side)
    return Opponent(policy=given, other_side=other_side)


def seat_opponent(
    game: BaseGame, own: Callable[[], Table], opponent: Opponent, named: Mapping[str, Policy]
) -> Table:
    """The one-player table in which the opponent's decisions have become chance.

    `own` gives the game's own table, and `named` its named policies.
    """
    host = host_of(game, opponent.name)
    table, policies = (own(), named) if host is game else (build_table(host), host.policies())
    moves = policies[opponent.name](table.decision_states) if opponent.name else opponent.choices
    return transforms.seat(table, game, moves, opponent.other_side)


class Minimax(NamedTuple):
    """Perfect play by both."""

    values: Array  # by node, to the mover
    actions: Array  # by row, the first of the best


def solve_minimax(game: BaseGame, table: Table) -> Minimax:
    graph = table.graph
    if graph.endless.any():
        stays = table.mean(1.0 * ~graph.endless[graph.successor]) == 0
        where = name_choice(game, table, int((stays & graph.endless[graph.owner]).argmax()))
        raise InputError(
            f"The players can keep this game going for ever, as with {where}, so it has no "
            "equilibrium to compute. Remove that choice, or name another opponent."
        )
    equations = table.without_forfeits(table.minimax_equations(game.total))
    v = equations.solve()[0]
    return Minimax(v, tied(equations.q(v)[table.choice]).argmax(axis=1))
