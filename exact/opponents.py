"""Two players: who the opponent is, how they take their seat, and how a perfect one plays."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.checks import InputError, one_of, plain_name
from ..core.jit import compile_mode, reproducibly
from ..core.limits import EXACT, TIE, warn_inexact
from ..games.base import BaseGame, Policy, VectorGame, traits_of
from .solver.bellman import BellmanEquations
from .solver.bounds import solve_unbounded
from .solver.equations import Solved
from .tables.build import build_table
from .tables.fix_opponent import fix_opponent
from .tables.table import Table
from .tables.table_checks import name_choice
from .values.optimum import tied


@dataclass(frozen=True, eq=False)
class Opponent:
    """The other player, given by one of `name`, `policy` and `choices`."""

    name: str | None = None
    policy: Policy | None = None  # asked as play goes on
    choices: Array | None = None  # by row of the game's own table
    other_side: bool = False  # whether the two seats are swapped

    @property
    def identity(self) -> object:
        """What is equal for two opponents that are not listed by row, if they play alike."""
        return self.name or getattr(self.policy, "source", self.policy)

    def asked(self, states: Callable[[], Array]) -> "Opponent":
        """Return this opponent with its policy asked now, so that training it changes nothing."""
        if self.policy is None:
            return self
        return replace(self, policy=None, choices=self.policy(states()))


def opponent_names(game: BaseGame) -> list[str]:
    """Return the names that an opponent can be given by."""
    names = ["optimal", "equilibrium", "random", *game.policies(), *traits_of(game).guests]
    return list(dict.fromkeys(names))


def host_of(game: BaseGame, name: str | None) -> BaseGame:
    """Return the rules that the named opponent plays by, which may have an action that I lack."""
    host = game.hosting(name) if name and isinstance(game, VectorGame) else game
    return host if host is game or name in host.policies() else game


def opponent_name(game: BaseGame, name: str) -> str:
    """Return the normal spelling of an opponent's name. "optimal" means "equilibrium"."""
    known = opponent_names(game)
    if name not in known:  # a user's `hosting` may know it
        hosted = (each for each in (name, plain_name(name)) if host_of(game, each) is not game)
        known += [each for each in dict.fromkeys(hosted) if each not in known]
    name = one_of("opponent", name, known)
    return "equilibrium" if name == "optimal" else name


def read_opponent(
    game: BaseGame, given: str | Policy | None, other_side: bool = False
) -> Opponent | None:
    """Return the opponent that was given, or the game's usual one; None for one player."""
    if game.players != 2:
        return None
    given = game.opponent if given is None else given
    if isinstance(given, str):
        return Opponent(name=opponent_name(game, given), other_side=other_side)
    return Opponent(policy=given, other_side=other_side)


def table_against(
    game: BaseGame, own: Callable[[], Table], opponent: Opponent, named: Mapping[str, Policy]
) -> Table:
    """Return the one-player table in which the opponent's decisions have become chance.

    `own` gives the game's own table, and `named` its named policies.
    """
    host = host_of(game, opponent.name)
    table, policies = (own(), named) if host is game else (build_table(host), host.policies())
    moves = policies[opponent.name](table.decision_states) if opponent.name else opponent.choices
    return fix_opponent(table, game, moves, opponent.other_side)


class Minimax(NamedTuple):
    """The values and actions of perfect play by both."""

    values: Array  # by node, to the mover
    actions: Array  # by row, the first of the best


def solve_minimax(game: BaseGame, table: Table) -> Minimax:
    """Solve a turn-based zero-sum game (Shapley, 1953).

    With v the mover's value, v(s) = max_a E[r + v(s')], where v(s') becomes total - v(s') if the
    turn passes.

    Raises:
        InputError: if the players can keep the game going for ever.
    """
    graph = table.graph
    if graph.endless.any():
        stays = table.mean(1.0 * ~graph.endless[graph.successor]) == 0
        where = name_choice(game, table, int((stays & graph.endless[graph.owner]).argmax()))
        raise InputError(
            f"The players can keep this game going for ever, as with {where}, so it has no "
            "equilibrium to compute. Remove that choice, or name another opponent."
        )
    equations = table.without_forfeits(table.minimax_equations(game.total))
    if graph.cyclic or _is_close_call(equations, found := equations.solve(), table):
        with reproducibly():  # seeded episodes hang on these actions
            return _first_of_the_best(equations, equations.solve(), table)
    return _first_of_the_best(equations, found, table)


def _is_close_call(equations: BellmanEquations, found: Solved, table: Table) -> bool:
    """Return whether other rounding could change which actions count as tied."""
    if compile_mode() != "auto":
        return False
    q = equations.q(found.values)[table.choice]
    best = q.max(axis=1, keepdims=True)
    margin = best - q - TIE * np.maximum(1, np.abs(best))
    return not np.abs(margin).min() > 8 * found.errors.max()


def _first_of_the_best(equations: BellmanEquations, found: Solved, table: Table) -> Minimax:
    graph = table.graph
    v, worst = found.values, found.errors.argmax()
    paid = np.abs(equations.base[found.policy[found.policy >= 0]]).max()
    if not found.errors[worst] <= EXACT * max(1, np.abs(v).max(), paid):
        warn_inexact(float(v[worst]), float(found.errors[worst]), "One value at the equilibrium")
    first = tied(equations.q(v)[table.choice]).argmax(axis=1)
    if graph.cyclic and _adds_up(equations, found, table.first_action + first, table.decisions):
        first = found.policy[table.decisions] - table.first_action
    return Minimax(v, first)


def _adds_up(equations: BellmanEquations, best: Solved, choices: Array, nodes: Array) -> bool:
    """Return whether play lasts so long that what these tied choices lose comes to matter."""
    policy = best.policy.copy()
    policy[nodes] = choices
    gain = equations.advantages(best.values).gain
    lost = np.where(policy >= 0, gain[best.policy] - gain[policy], 0).clip(0)
    if not lost.any():
        return False
    played = equations.only(policy[policy >= 0]).with_rewards(lost[policy >= 0])
    total = solve_unbounded(replace(played, coef=np.abs(played.coef), has_two_players=False)).values
    return bool((total > EXACT * np.maximum(1, np.abs(best.values))).any())
