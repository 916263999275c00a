"""Problems whose table is built from a game's rules."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ...core.arrays import Array
from ...core.checks import InputError, probability
from ...core.limits import reserve_table
from ...games.base import BaseGame, Policy, VectorGame, traits_of
from ...games.game import StoppingMDP
from ..actions import DiscreteActions
from ..objective import Objective
from ..opponents import Minimax, host_of, read_opponent, solve_minimax, table_against
from ..problem import Problem, TabularProblem
from ..states import StateIndex, first_alike
from ..tables.build import build_table, is_users_vector_game
from ..tables.fix_opponent import fix_opponent
from ..tables.table import CHANCE, FINAL, Table
from ..values.optimum import Optimum
from ..values.table_optimum import best_legal_play


class GameTable:
    """A game's own table and its equilibrium, shared by its problems whoever the opponent is."""

    def __init__(self, game: BaseGame) -> None:
        self.game = game

    def __reduce__(self) -> tuple[type["GameTable"], tuple[BaseGame]]:
        return GameTable, (self.game,)

    @cached_property
    def table(self) -> Table:
        table = build_table(self.game)
        if is_users_vector_game(self.game) or self.game.space is None:
            self._check_observations(table.decision_states)
        return table

    def _check_observations(self, states: Array) -> None:
        """Refuse rules under which two states give one observation."""
        observations = self.game.observe(states)
        twin = first_alike(observations)
        repeated = twin != np.arange(len(twin))
        if repeated.any():
            row = repeated.argmax()
            one, other = (self.game.describe(states[:, i].tolist()) for i in (twin[row], row))
            raise InputError(
                f"Two states, {one} and {other}, have the same observation "
                f"{observations[row].tolist()}, so no agent could tell them apart. Make observe() "
                "show the difference."
            )

    @cached_property
    def index(self) -> StateIndex:
        return StateIndex(self.game, self.table.decision_states)

    @cached_property
    def minimax(self) -> Minimax:
        return solve_minimax(self.game, self.table)


class GameProblem(TabularProblem):
    """A finite game whose table comes from its rules, with its opponent fixed if it has one."""

    def __init__(
        self,
        game: BaseGame,
        opponent: str | Policy | None = None,
        other_side: bool = False,
        game_table: GameTable | None = None,
    ) -> None:
        self.game_table = game_table or GameTable(game)
        seated = read_opponent(game, opponent, other_side)
        survival = game.goes_on if isinstance(game, StoppingMDP) else 1.0
        super().__init__(
            game,
            DiscreteActions(game.actions),
            seated and seated.asked(lambda: self.game_table.index.states),
            Objective(probability("discount", game.discount), survival=survival),
        )

    def against(self, opponent: str | Policy, other_side: bool = False) -> Problem:
        return type(self)(self.game, opponent, other_side, self.game_table)

    @property
    def both_seats(self) -> TabularProblem | None:
        return BothSeats(self.game_table) if self.opponent else None

    def with_discount(self, discount: float) -> Problem:
        if not isinstance(self.game, StoppingMDP) or discount == self.game.goes_on:
            return self
        assert self.opponent is not None
        name, choices = self.opponent.name, self.opponent.choices
        opponent = name or (lambda _: choices)
        return type(self)(self.game.under(discount), opponent, self.opponent.other_side)

    def check_size(self) -> None:
        if isinstance(self.game, VectorGame):
            reserve_table(*self.game.size())

    @cached_property
    def table(self) -> Table:
        if self.opponent is None:
            table = self.game_table.table
        else:
            own, named = lambda: self.game_table.table, self.policies()
            table = table_against(self.game, own, self.opponent, named)
        if table.graph.endless.any():
            self._check_turn_comes_back(table)
        return table

    def _check_turn_comes_back(self, table: Table) -> None:
        """Refuse a table in which chance or the opponent can move for ever."""
        returns = table.graph.reaching(table.kind != CHANCE)
        if not returns.all():
            where = self.game.describe(table.states[:, returns.argmin()].tolist())
            raise InputError(
                f"From {where} the opponent, or chance, moves for ever and the turn never comes "
                "back. Change that policy or rule."
            )

    @cached_property
    def states(self) -> Array:
        if self.opponent and host_of(self.game, self.opponent.name) is self.game:
            return self.game_table.index.states  # known before anyone is seated
        return self.table.decision_states

    def _equilibrium(self, states: Array) -> Array:
        return self.game_table.index.select(self.game_table.minimax.actions, states)

    def _solve(self) -> Optimum:
        if self.opponent is None or self.opponent.name != "equilibrium":
            return super()._solve()
        mdp, v = self.mdp, self.game_table.minimax.values
        guess = np.concatenate([v, self.game.total - v]) * (self.table.kind != FINAL)
        return best_legal_play(self.game, mdp, guess)

    def check_forfeits(self, players: Sequence[str | Policy]) -> None:
        """Solve against the equilibrium, or where there is none, against all who will play.

        A reply to a player who forfeits may never be behind, so solving for it shows nothing.
        Legal play is worth least against the equilibrium, and the table holds every position from
        the mover's side, so one check serves both seats.
        """
        if traits_of(self.game).wins_or_loses or (table := self.game_table.table).legal.all():
            return
        for opponent in ["random", *players] if table.graph.endless.any() else ["equilibrium"]:
            self.against(opponent).value()


class BothSeats(TabularProblem):
    """A two-player game with nobody seated, for play between two agents.

    The first half of the rows are player 0's to decide. States and rewards are all player 0's.
    """

    def __init__(self, game_table: GameTable) -> None:
        super().__init__(game_table.game, DiscreteActions(game_table.game.actions))
        self.game_table = game_table

    @cached_property
    def table(self) -> Table:
        return fix_opponent(self.game_table.table, self.game, None)

    @cached_property
    def index(self) -> StateIndex:
        return StateIndex(self.game, self.states, self.table.legal)
