"""The public questions: what is best, how good is this, and how far can it be exploited?"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.checks import InputError, flag
from ..envs.unwrap.resolve import view_of
from ..exact import export
from ..exact.problem import Problem
from ..exact.table_problem import TableProblem
from ..games.base import Array, Rule
from ..policies.functions import greedy_rule, is_network
from ..policies.view import View
from .result import Evaluation
from .solution import Solution, wrapped_best_actions


def solve(env: Any, *, discount: float | None = None) -> Solution:
    """The best that any agent can do in `env`, against its opponent.

    Args:
        env: an exactgym environment, a Gymnasium environment with a `P` table, or a vector
            environment or SB3 VecEnv of either. A wrapper is honoured exactly or refused.
        discount: in place of the game's own, which is 1 unless the game says otherwise.
    """
    return Solution(view_of(env, discount))


def rule_for(policy: Any, view: View, deterministic: bool = True) -> tuple[Rule, str]:
    """A policy as a rule over states, and which of its behaviours that is."""
    if deterministic and is_network(policy):
        from ..policies.sb3 import LogitReader, is_stock_actor_critic

        if is_stock_actor_critic(policy):
            return LogitReader(policy, view), "greedy"
    rule = greedy_rule(policy, view)
    if not hasattr(policy, "predict"):
        return rule, "as given"
    if deterministic or isinstance(policy, Solution) or getattr(policy, "always_greedy", False):
        return rule, "greedy"
    if not is_network(policy):
        raise InputError(
            f"deterministic=False needs the action distribution of {type(policy).__name__}, which "
            "predict() only samples from. Pass a function that returns its probabilities."
        )
    from ..policies.sb3 import SampledReader

    return SampledReader(policy, view), "sampled"


def score(view: View, policy: Any, deterministic: bool = True) -> Evaluation:
    rule, scored = rule_for(policy, view, flag("deterministic", deterministic))
    if view.act is not None:
        wrapped_best_actions(view)  # refuses wrappers under which the optimum is not the game's
    return Evaluation(view, view.problem.play(rule), policy, deterministic, scored)


def evaluate(
    env: Any, policy: Any, deterministic: bool = True, *, discount: float | None = None
) -> Evaluation:
    """A policy's true value and regret in `env`, without sampling.

    Args:
        env: as for `solve`. Observation and action wrappers are applied as in training.
        policy: an SB3 model, any object with SB3's `predict`, a policy's name, or a function from
            a batch of observations to a batch of actions or of probabilities.
        deterministic: False scores a model's own action distribution, not its greedy action.
        discount: as for `solve`.
    """
    return score(view_of(env, discount), policy, deterministic)


def _two_player(env: Any) -> View:
    view = view_of(env)
    if view.problem.game.players != 2:
        raise InputError("This game has one player, so there is nobody to play against it.")
    if view.problem.layers > 1 or view.problem.meaning is not None:
        raise InputError(
            "Seats cannot be swapped under a TimeLimit or an action wrapper. Remove it."
        )
    return replace(view, problem=view.problem.against("random"))


def _as_opponent(policy: Any, view: View, deterministic: bool) -> str | Rule:
    return policy if isinstance(policy, str) else rule_for(policy, view, deterministic)[0]


def exploitability(env: Any, policy: Any, deterministic: bool = True) -> float:
    """What a best response wins against `policy`, averaged over both seats, minus one half.

    It is 0 for an equilibrium. The opponent that `env` was made with plays no part.
    """
    view = _two_player(env)
    opponent = _as_opponent(policy, view, deterministic)
    seats = [view.problem.against(opponent, other_side).value()[0] for other_side in (False, True)]
    return float(np.mean(seats)) - view.problem.game.total / 2


def tournament(env: Any, policies: Sequence[Any], deterministic: bool = True) -> Array:
    """[i, j]: the value of policies[i], in the seat that `env` gives me, against policies[j].

    `optimal` means `equilibrium` here.
    """
    view = _two_player(env)
    players = [_as_opponent(policy, view, deterministic) for policy in policies]
    rules = [
        view.problem.policy(view.problem.opponent_name(p)) if isinstance(p, str) else p
        for p in players
    ]
    if view.problem.finite:  # ask each policy once
        rules = [_fixed(rule(view.problem.states)) for rule in rules]
    table = np.empty((len(players), len(players)))
    for j, player in enumerate(players):
        problem: Problem = view.problem.against(player)
        table[:, j] = [problem.play(rule).value for rule in rules]
    return table


def _fixed(choices: Array) -> Rule:
    return lambda state: choices


def to_arrays(env: Any) -> export.Arrays:
    """A finite game, with its opponent folded in, as SciPy sparse matrices."""
    problem = view_of(env).problem
    if not isinstance(problem, TableProblem):
        raise InputError(
            "This game is not finite, so it has no matrices. For the time trial, set paces=N."
        )
    if problem.layers > 1:
        raise InputError("Matrices cannot hold a TimeLimit. Pass env.unwrapped to leave it out.")
    return export.to_arrays(problem)
