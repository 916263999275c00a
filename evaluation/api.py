"""The public questions: what is best, how good is this, and how far can it be exploited?"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..capture.door import made_env, view_of
from ..core.arrays import Array
from ..core.checks import InputError, flag
from ..exact import export
from ..exact.opponents import opponent_name
from ..games.base import Policy
from ..policies.answers import Output, read_output
from ..policies.view import View
from .result import Evaluation
from .rollout.policy_check import checked_policy
from .solution import Solution, named_if_optimal


def solve(env: Any, *, discount: float | None = None, **settings: Any) -> Solution:
    """The best that any agent can do in `env`, against its opponent.

    Args:
        env: a finite Gymnasium environment, a vector environment or SB3 VecEnv of them, or the
            id, name or class of one or of a game. A wrapper is honoured exactly or refused.
        discount: in place of the game's own, which is 1 unless the game says otherwise.
        settings: where `env` is a name or a class, those to make it with.
    """
    return Solution(view_of(env, discount, settings))


def evaluate(
    env: Any,
    policy: Any,
    deterministic: bool = True,
    *,
    discount: float | None = None,
    output: str | None = None,
    **settings: Any,
) -> Evaluation:
    """A policy's true value and regret in `env`, without sampling.

    Args:
        env: as for `solve`. Observation and action wrappers are applied as in training.
        policy: an SB3 model, any object with SB3's `predict`, a policy's name, an array or a dict
            by state, or a torch module or a function, of a batch of observations or of one. Those
            give actions, probabilities or a torch distribution. Code of your own is first played
            in `env`, and refused if it goes by anything but its arguments.
        deterministic: False scores the policy's own action distribution, not its greedy action.
        discount: as for `solve`.
        output: "logits" or "q", if that is what the policy's floats are. Masks apply to both.
        settings: as for `solve`.
    """
    env, discount = made_env(env, discount, settings)
    view, deterministic = view_of(env, discount), flag("deterministic", deterministic)
    return checked_evaluation(env, view, policy, deterministic, read_output(output))


def checked_evaluation(
    env: Any, view: View, policy: Any, deterministic: bool = True, output: Output = None
) -> Evaluation:
    """Evaluate `policy` in `view`. A user's code is first played in `env`, which is put back.

    Args:
        env: the environment whose view is `view`; None or a problem to play our simulator.

    Raises:
        NotExact: if a user's code does not play as it is listed.
    """
    adapter = checked_policy(env, view, named_if_optimal(policy, view), deterministic, output)
    return Evaluation(adapter, adapter.evaluate(), deterministic)


def _two_player(env: Any, settings: Mapping[str, Any]) -> tuple[Any, View]:
    """The environment, and its view against an opponent who leads play to every state."""
    env, discount = made_env(env, None, settings)
    view = view_of(env, discount)
    view = view.informed or view  # a reply is not bound to see as the policy does
    if view.problem.game.players != 2:
        raise InputError("This game has one player, so there is nobody to play against it.")
    return env, replace(view, problem=view.problem.against("random"))


def _as_player(
    env: Any, view: View, policy: Any, deterministic: bool, output: str | None
) -> str | Policy:
    """A name stays a name. In a finite game anything else is asked only once."""
    problem = view.problem
    if isinstance(policy, str):
        return opponent_name(problem.game, policy)
    adapter = checked_policy(env, view, policy, deterministic, read_output(output))
    if problem.grid:
        return adapter
    return partial(problem.index.select, np.asarray(adapter(problem.states)))


def exploitability(
    env: Any, policy: Any, deterministic: bool = True, *, output: str | None = None, **settings: Any
) -> float:
    """What a best response wins against `policy`, over both seats, minus half the game's `total`.

    It is 0 for an equilibrium. The opponent that `env` was made with plays no part. The arguments
    are `evaluate`'s.
    """
    env, view = _two_player(env, settings)
    opponent = _as_player(env, view, policy, deterministic, output)
    view.problem.check_forfeits([opponent])
    seats = [view.problem.against(opponent, other_side).value()[0] for other_side in (False, True)]
    return float(np.mean(seats)) - view.problem.game.total / 2


def tournament(
    env: Any,
    policies: Sequence[Any],
    deterministic: bool = True,
    *,
    output: str | None = None,
    **settings: Any,
) -> Array:
    """[i, j]: the value of policies[i], in the seat that `env` gives me, against policies[j].

    `optimal` means `equilibrium` here, and `output` is for every policy that is not a name. The
    other arguments are `evaluate`'s.
    """
    env, view = _two_player(env, settings)
    players = [_as_player(env, view, policy, deterministic, output) for policy in policies]
    view.problem.check_forfeits(players)
    mine = [view.problem.policy(each) if isinstance(each, str) else each for each in players]
    values = np.empty((len(players), len(players)))
    for j, opponent in enumerate(players):
        problem = view.problem.against(opponent)
        values[:, j] = [problem.evaluate(policy).value for policy in mine]
    return values


def to_arrays(env: Any) -> export.Arrays:
    """A finite game, with its opponent folded in, as SciPy sparse matrices."""
    problem = view_of(env).problem
    if problem.tabular is None:
        fix = f" Set {problem.box.action_space.discrete_setting}." if problem.box else ""
        raise InputError(f"This game is not finite, so it has no matrices.{fix}")
    if problem.objective.stages > 1:
        raise InputError(
            "Matrices cannot hold a TimeLimit. Pass from_env(env).unwrapped to leave it out."
        )
    return export.to_arrays(problem.tabular.unrolled())
