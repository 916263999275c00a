"""Any game that has a table: seating its opponent, and solving it."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..core.arrays import Lookup
from ..core.checks import InputError
from ..core.limits import TIE, reserve_table
from ..games.base import Array, Rule, Rules, VectorGame
from .mdp import transforms as derive
from .mdp.bellman import System
from .mdp.build import name_choice, tabulate
from .mdp.end_components import solve_endless
from .mdp.graph import Graph
from .mdp.table import CHANCE, FINAL, Table
from .policy_values import TablePlay
from .problem import Optimum, Problem, tied


def _without_forfeits(system: System, table: Table) -> System:
    if table.legal.all():
        return system
    base = system.base.copy()
    base[table.choice[~table.legal]] = -np.inf
    return replace(system, base=base)


class Tabulated:
    """A game's own table and its equilibrium, shared by its problems whoever the opponent is."""

    def __init__(self, game: Rules) -> None:
        self.game = game

    def __reduce__(self) -> tuple[Any, ...]:
        return Tabulated, (self.game,)

    @cached_property
    def table(self) -> Table:
        table = tabulate(self.game)
        if not type(self.game).__module__.startswith("exactgym.") or self.game.space is None:
            self._check_observations(table.states[:, table.decisions])
        return table

    def _check_observations(self, states: Array) -> None:
        seen = self.game.observe(states)
        twin = Lookup(seen).find(seen)
        for row in np.flatnonzero(twin != np.arange(len(seen)))[:1]:
            one, other = (self.game.describe(states[:, i].tolist()) for i in (twin[row], row))
            raise InputError(
                f"Two states, {one} and {other}, have the same observation {seen[row].tolist()}, "
                "so no agent could tell them apart. Make observe() show the difference."
            )

    @cached_property
    def minimax(self) -> tuple[Array, Array]:
        """By node, the mover's value when both play perfectly; by row, the first best action."""
        table, graph = self.table, self.table.graph
        if graph.endless.any():
            stays = table.mean(1.0 * ~graph.endless[graph.successor]) == 0
            where = name_choice(
                self.game, table, int((stays & graph.endless[graph.owner]).argmax())
            )
            raise InputError(
                f"The players can keep this game going for ever, as with {where}, so it has no "
                "equilibrium to compute. Remove that choice, or name another opponent."
            )
        system = _without_forfeits(table.minimax_system(self.game.total), table)
        v = system.solve()[0]
        return v, tied(system.q(v)[table.choice]).argmax(axis=1)


class TableProblem(Problem):
    fair_forfeit = True  # whether a forfeit that beats legal play is an error in the rules

    def __init__(
        self,
        game: Rules,
        opponent: str | Rule | None = None,
        other_side: bool = False,
        tabulated: Tabulated | None = None,
    ) -> None:
        self.tabulated = tabulated or Tabulated(game)
        super().__init__(game, opponent)
        self.other_side, self.discount = other_side, float(game.discount)
        if callable(self.opponent):  # asked now, so that training it further changes nothing here
            self.opponent = self.opponent(
                self.tabulated.table.states[:, self.tabulated.table.decisions]
            )

    def opponent_names(self) -> list[str]:
        names = super().opponent_names()
        return names if self._host("standard") is self.game else [*names, "standard"]

    def _host(self, opponent: Any) -> Rules:
        hosts = isinstance(self.game, VectorGame) and isinstance(opponent, str)
        return self.game.hosting(opponent) if hosts else self.game  # type: ignore[attr-defined]

    def against(self, opponent: str | Rule, other_side: bool = False) -> Problem:
        return type(self)(self.game, opponent, other_side, self.tabulated)

    def check_size(self) -> None:
        if isinstance(self.game, VectorGame):
            reserve_table(*self.game.size())

    def equilibrium(self, state: Array) -> Array:
        return self.tabulated.minimax[1]

    @cached_property
    def table(self) -> Table:
        """The one-player table that the environment, the solver and the evaluator share."""
        if self.game.players == 1:
            table = self.tabulated.table
        elif (host := self._host(self.opponent)) is not self.game:
            rules = tabulate(host)
            moves = host.policies()[self.opponent](rules.states[:, rules.decisions])
            table = derive.seat(rules, self.game, moves, self.other_side)
        else:
            named = isinstance(self.opponent, str)
            moves = self.policy(self.opponent)(self.states) if named else self.opponent
            table = derive.seat(self.tabulated.table, self.game, moves, self.other_side)
        if table.graph.endless.any():
            for node in np.flatnonzero(~table.graph.reaching(table.kind != CHANCE)[0])[:1]:
                raise InputError(
                    f"From {self.game.describe(table.states[:, node].tolist())} the opponent, or"
                    " chance, moves for ever and the turn never comes back. Change that policy or"
                    " rule."
                )
        return table

    @cached_property
    def states(self) -> Array:
        hosted = self.game.players == 1 or self._host(self.opponent) is not self.game
        table = self.table if hosted else self.tabulated.table
        return table.states[:, table.decisions]

    @cached_property
    def final_states(self) -> Array:
        return self.table.states[:, self.table.finals]

    @cached_property
    def system(self) -> System:
        return self.table.system(self.discount)

    @cached_property
    def endless(self) -> bool:
        return bool(self.table.graph.endless.any())

    @cached_property
    def opening(self) -> tuple[Array, float]:
        """By row, the chance of being the first decision; and the mean reward earned before it."""
        table, plain = self.table, self.system if self.discount == 1 else self.table.system()
        first = table.graph.first_edge[table.graph.first_choice[table.opening] + np.arange(2)]
        edges = slice(*first)
        if (table.kind[table.graph.successor[edges]] != CHANCE).all():
            reached = np.bincount(
                table.graph.successor[edges], table.prob[edges], table.graph.nodes
            )
            return reached[table.decisions], float(table.prob[edges] @ table.reward[edges])
        weight = table.weights(None)
        visits = plain.visits(weight, table.opening)
        return visits[table.decisions], float(visits @ plain.backup(plain.base, weight))

    def from_start(self, v: Array) -> float:
        if self.discount == 1:
            return float(v[self.table.opening])
        first, earned = self.opening  # the first step is not discounted
        return earned + float(first @ v[self.table.decisions])

    def _guess(self) -> Array | None:
        if not (isinstance(self.opponent, str) and self.opponent == "equilibrium"):
            return None
        v = self.tabulated.minimax[0]
        return np.concatenate([v, self.game.total - v]) * (self.table.kind != FINAL)

    @cached_property
    def optimum(self) -> Optimum:
        table, route = self.table, None
        system = _without_forfeits(self.system, table)
        if self.discount == 1 and self.endless:
            v, error, route = solve_endless(system, lambda c: name_choice(self.game, table, c))
        else:
            v, error = system.solve(guess=self._guess())
        q, values = self.system.q(v)[table.choice], v[table.decisions]
        if self.fair_forfeit and not table.legal.all():
            for row in np.flatnonzero(q.max(axis=1) > values + error + 100 * TIE)[:1]:
                where = self.game.describe(table.states[:, table.decisions[row]].tolist())
                raise InputError(
                    f"At {where} an illegal action's forfeit, {q[row].max():g}, beats the best"
                    f" legal play, {values[row]:g}. Set `forfeit` no better than the worst return."
                )
        actions = tied(q, table.legal).argmax(axis=1)
        if route is not None:
            routed = route[table.decisions]
            actions = np.where(routed >= 0, routed - table.first_action, actions)
        return Optimum(self.from_start(v), error, values, q, actions)

    def play(self, policy: Rule) -> TablePlay:
        return TablePlay(self, policy(self.states))

    def limited(self, horizon: int | None, discount: float | None) -> Problem:
        if horizon is not None and not self.table.graph.cyclic:
            longest = self._longest()
            horizon = None if longest <= horizon else horizon
        if horizon is None and discount in (None, self.discount):
            return self
        table = self.table if horizon is None else derive.unroll(self.table, horizon)
        return Variant(self, table, horizon or 1, self.discount if discount is None else discount)

    def _longest(self) -> int:
        """The most steps that an episode can have, from any state."""
        graph = self.table.graph
        each_edge = Graph(
            graph.first_edge[graph.first_choice],
            np.arange(len(graph.successor) + 1),
            graph.successor,
        )
        steps = 1.0 * graph.per_edge(self.table.kind[graph.owner] != CHANCE)
        return int(System(each_edge, np.ones(len(steps)), steps).solve()[0].max())

    def rewarded(self, reward: Array, discount: float) -> "TableProblem":
        """This problem with other rewards, by edge, and another discount."""
        variant = Variant(self, replace(self.table, reward=reward), self.layers, discount)
        variant.fair_forfeit = False
        return variant

    def remapped(self, meaning: Array) -> Problem:
        return Variant(self, derive.remap(self.table, meaning), 1, self.discount, meaning)


class Variant(TableProblem):
    """A problem whose table was changed to honour a wrapper. Its states stay the original's."""

    def __init__(
        self,
        original: Problem,
        table: Table,
        layers: int,
        discount: float,
        meaning: Array | None = None,
    ) -> None:
        self.original, self.game, self.opponent = original, original.game, None
        self._table, self.layers, self.discount = table, layers, discount
        self.meaning = original.meaning if meaning is None else meaning
        self.actions = original.actions
        if meaning is not None:
            self.actions = tuple(f"action {a}" for a in range(meaning.shape[1]))

    @cached_property
    def table(self) -> Table:
        return self._table

    @cached_property
    def states(self) -> Array:
        return self.original.states

    @cached_property
    def final_states(self) -> Array:
        return self.original.final_states

    @cached_property
    def observations(self) -> Array:
        return self.original.observations

    @cached_property
    def legal(self) -> Array:
        return self.table.legal[: self.states.shape[1]]

    def _renamed(self, rule: Rule, state: Array) -> Array:
        """One of the game's own policies, in this problem's actions."""
        own, meaning = rule(state), self.meaning
        if meaning is None:
            return own
        if own.ndim == 2 and meaning.dtype.kind == "i":
            first = (meaning[:, :, None] == meaning[:, None]).argmax(axis=1) == np.arange(
                meaning.shape[1]
            )
            mixed = np.take_along_axis(own, meaning, axis=1) * first
        else:
            same = meaning == own.reshape(-1, 1)
            mixed = 1.0 * (same & (same.cumsum(axis=1) == 1))
        if not np.allclose(mixed.sum(axis=1), 1, rtol=0, atol=1e-12):
            raise InputError("That policy needs an action that the action wrappers do not offer.")
        return mixed

    def policies(self) -> dict[str, Rule]:
        named = {k: partial(self._renamed, rule) for k, rule in self.original.policies().items()}
        return {**named, "optimal": self._optimal, "random": self._random}


class BothSeats(TableProblem):
    """A two-player game with nobody seated, for play between two agents.

    The first half of the rows are player 0's to decide. States and rewards are all player 0's.
    """

    @cached_property
    def table(self) -> Table:
        return derive.seat(self.tabulated.table, self.game, None)

    @cached_property
    def states(self) -> Array:
        return self.table.states[:, self.table.decisions]

    @cached_property
    def legal(self) -> Array:
        return self.table.legal
