"""Solving any problem that has a table."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..core.arrays import Array
from ..core.checks import InputError
from ..core.limits import EXACT, TIE, InexactWarning, endless_play, warn_inexact
from .actions import DiscreteActions
from .optimum import Optimum
from .policy_values import PolicyValues, TablePolicyValues
from .problem import Problem
from .solver.equations import Solved
from .table_optimum import TableOptimum
from .tables.build import name_choice
from .tables.finite_mdp import FiniteMDP
from .tables.table import Table

UNLISTED = 1e-6  # the share of a value's scale that outcomes too rare to list may put in doubt


class TabularProblem(Problem):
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

    @property
    def has_forfeits(self) -> bool:
        """Whether a masked action forfeits. In someone's environment it does what `step` does."""
        return self.game._given_masks(self.states[:, :1]) is None

    @property
    def playable(self) -> Array:
        """As `table.legal`, the actions that a policy with a value may take in someone's game."""
        if self.has_forfeits:
            return self.table.legal
        works = np.ones(self.index.legal.shape, bool) if self.raises is None else ~self.raises
        return np.resize(works, self.table.legal.shape)

    def unrolled(self) -> "TabularProblem":
        """With a table that itself ends play at the time limit, by a copy for each step."""
        return self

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

    def _best_legal_play(self, mdp: FiniteMDP, guess: Array | None = None) -> TableOptimum:
        found = mdp.legal_play.solve(guess)
        if not np.isfinite(found.values[self.table.opening]):
            raise self._not_finite(mdp, found)
        return TableOptimum(mdp, found)

    def _not_finite(self, mdp: FiniteMDP, found: Solved) -> InputError:
        graph, start = self.table.graph, found.values[self.table.opening]
        met = graph.reached(np.arange(graph.nodes) == self.table.opening, mdp.legal_play.usable)
        blamed = found.blamed[met[graph.owner[found.blamed]]]
        blamed = blamed[(mdp.equations.base[blamed] < 0) == (start < 0)]
        if not len(blamed):
            return endless_play()
        where = name_choice(self.game, self.table, int(blamed[0]))
        why = (
            f"minus infinite: after {where} play never ends and keeps losing reward"
            if start < 0
            else f"infinite or undefined: {where} pays, and can be repeated for ever without a "
            "loss on average"
        )
        return InputError(
            f"The undiscounted value is {why}. Add a discount below 1 or a horizon, or let the "
            "game end."
        )

    @property
    def _opposite(self) -> FiniteMDP:
        return FiniteMDP(replace(self.table, paid=-self.table.paid), self.discount)

    @cached_property
    def worst_values(self) -> Array | None:
        """By row, the least that legal play can expect; None if it can lose without limit.

        Rows that play cannot reach may be infinite all the same.
        """
        with (
            suppress(InputError),
            warnings.catch_warnings(action="ignore", category=InexactWarning),
        ):
            worst = self._best_legal_play(self._opposite)
            return -worst.values - worst.errors
        return None

    def _solve(self) -> Optimum:
        return self._best_legal_play(self.mdp, self._guess())

    def _evaluate(self, choices: Array, optimum: Callable[[], Optimum]) -> PolicyValues:
        return TablePolicyValues(self.mdp, choices, optimum)

    @cached_property
    def optimum(self) -> Optimum:
        best = self._solve()
        if not self.table.legal.all():
            if self.checks_forfeit and self.has_forfeits:
                self._check_forfeit(best)
            else:
                best.legal = np.tile(self.index.legal, (self.stages, 1))
        if any(self.game._lost):
            best.error += self._lost_error(self._evaluate(best.actions, lambda: best))
        return best

    def _lost_error(self, played: PolicyValues) -> float:
        """For probability that the table leaves out: each step may meet it, and lose any value."""
        steps = self.horizon or played.steps_before_settling
        size = float(np.abs(played.values[np.isfinite(played.values)]).max(initial=0))
        allowed = self.table.graph.per_edge(self.table.weights(1.0 * self.playable) > 0)
        at_stake = 2 * (size + float(np.abs(self.table.reward[allowed]).max()))
        lost = self.game._lost[0] + steps * self.game._lost[1]
        error, scale = lost * at_stake, max(size, 1)
        if error > UNLISTED * scale:
            raise InputError(
                f"Outcomes too rare to list, {lost:.1e} of an episode, could change this "
                f"value by {error:.1e}. Bound the draws or the rewards that they lead to."
            )
        if error > EXACT * scale and np.isfinite(played.value):
            warn_inexact(played.value, played.error + error)
        return error

    def _check_forfeit(self, best: Optimum) -> None:
        q, values = best.q, best.values
        if np.isneginf(values).any():  # any forfeit beats that, but it need not make a risk pay
            q = self.mdp.equations.q(self.mdp.equations.solve().values)[self.table.choice]
        finite = np.flatnonzero(np.isfinite(values))
        margin = best.error + 100 * TIE * np.maximum(1, np.abs(values[finite]))
        tempting = finite[q.max(axis=1)[finite] > values[finite] + margin]
        if len(tempting):
            row = int(tempting[0])
            raise InputError(
                f"At {self.index.describe(row % len(self.index))} an illegal action's forfeit, "
                f"{q[row].max():g}, beats the best legal play, {values[row]:g}. Set `forfeit` no "
                "better than the worst return."
            )

    def evaluate_choices(self, choices: Array) -> PolicyValues:
        values = self._evaluate(choices, lambda: self.optimum)
        if any(self.game._lost):
            values.error += self._lost_error(values)
        return values
