"""Solving any problem that has a table."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from ..core.arrays import Array
from ..core.checks import InputError
from ..core.limits import EXACT, TIE, USELESS, InexactWarning, label_error
from .actions import DiscreteActions
from .mdp.build import name_choice
from .mdp.end_components import solve_endless
from .mdp.finite_mdp import FiniteMDP
from .mdp.table import Table
from .optimum import Optimum, tied
from .policy_values import TablePolicyValues
from .problem import Problem


class TableProblem(Problem):
    """Subclasses give `table`."""

    action_space: DiscreteActions
    checks_forfeit = True  # whether a forfeit that beats legal play is an error in the rules

    @cached_property
    def table(self) -> Table:
        """The one-player table that the environment, the solver and the evaluator share."""
        raise NotImplementedError

    @cached_property
    def mdp(self) -> FiniteMDP:
        return FiniteMDP(self.table, self.discount)

    @cached_property
    def states(self) -> Array:
        return self.table.decision_states

    @cached_property
    def final_states(self) -> Array:
        return self.table.states[:, self.table.finals]

    @property
    def start_probs(self) -> Array:
        return self.mdp.opening.probs

    def _guess(self) -> Array | None:
        """By node, values to start value iteration from."""
        return None

    def _best_legal_play(
        self, mdp: FiniteMDP, guess: Callable[[], Array | None]
    ) -> tuple[Array, float, Array | None]:
        """Values by node, their error, and where play may be endless the choices that end it."""
        legal_play = self.table.without_forfeits(mdp.equations)
        if mdp.discount == 1 and mdp.endless:
            return solve_endless(legal_play, partial(name_choice, self.game, self.table))
        return *legal_play.solve(guess=guess()), None

    @cached_property
    def worst_values(self) -> Array | None:
        """By row, the least that legal play can expect; None if no bound could be found."""
        against = FiniteMDP(replace(self.table, paid=-self.table.paid), self.discount)
        with (
            suppress(InputError),
            warnings.catch_warnings(action="ignore", category=InexactWarning),
        ):
            v, error, _ = self._best_legal_play(against, lambda: None)
            return -v[self.table.decisions] - error
        return None

    @cached_property
    def optimum(self) -> Optimum:
        mdp, table = self.mdp, self.table
        v, error, route = self._best_legal_play(mdp, self._guess)
        q, values = mdp.equations.q(v)[table.choice], v[table.decisions]
        if self.checks_forfeit and self.game._interface is None and not table.legal.all():
            self._check_forfeit(q, values, error)
        actions = tied(q, table.legal).argmax(axis=1)
        if route is not None:
            routed = route[table.decisions]
            actions = np.where(routed >= 0, routed - table.first_action, actions)
        best = Optimum(mdp.from_start(v), error, values, q, actions)
        if not any(self.game._lost):
            return best
        return best._replace(
            error=error + self._lost_error(TablePolicyValues(mdp, actions, lambda: best))
        )

    def _lost_error(self, played: TablePolicyValues) -> float:
        """For probability that the table leaves out: each step may meet it, and lose any value."""
        steps = self.horizon or float(played.entries[self.table.decisions].sum())
        size = float(np.abs(played.values[np.isfinite(played.values)]).max(initial=0))
        allowed = self.table.graph.per_edge(self.table.weights(1.0 * self.table.legal) > 0)
        at_stake = 2 * (size + float(np.abs(self.table.reward[allowed]).max()))
        lost = self.game._lost[0] + steps * self.game._lost[1]
        error, scale = lost * at_stake, max(size, 1)
        if error > USELESS * scale:
            raise InputError(
                f"Outcomes too rare to list, {lost:.1e} of an episode, could change this "
                f"value by {error:.1e}. Bound the draws or the rewards that they lead to."
            )
        return label_error(error, EXACT * scale, USELESS * scale)

    def _check_forfeit(self, q: Array, values: Array, error: float) -> None:
        tempting = q.max(axis=1) > values + error + 100 * TIE
        if tempting.any():
            row = int(tempting.argmax())
            raise InputError(
                f"At {self.index.describe(row % len(self.index))} an illegal action's forfeit, "
                f"{q[row].max():g}, beats the best legal play, {values[row]:g}. Set `forfeit` no "
                "better than the worst return."
            )

    def evaluate_choices(self, choices: Array) -> TablePolicyValues:
        values = TablePolicyValues(self.mdp, choices, lambda: self.optimum)
        if any(self.game._lost):
            values.error += self._lost_error(values)
        return values
