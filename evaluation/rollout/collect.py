"""`collect`: an offline dataset, with the probability that each action really had."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ...capture.borrowing import own_simulators
from ...capture.door import made_env, view_of
from ...core.arrays import Array
from ...core.checks import InputError, flag, probability, whole
from ...core.limits import reserve
from ...core.spaces import Numbering, all_actions, one_by_one
from ...envs.foreign import Foreign
from ...envs.registry import as_game, is_game
from ...envs.simulators.base import watched_by
from ...exact.problem import Problem
from ...exact.quadrature import ContinuousPolicy
from ...policies.answers import read_output
from ..forfeits import check_no_error
from ..solution import named_if_optimal
from .episodes import FAINT, WIDEST, Step, generator_for, play
from .players import ByState
from .policy_check import checked_policy
from .rollout_envs import Simulated

if TYPE_CHECKING:
    from pandas import DataFrame


def _columns(step: Step, arena: Simulated, player: ByState) -> dict[str, Array]:
    problem, move, live = arena.problem, step.move, np.flatnonzero(step.live)
    actions = move.given[live]
    columns = {"episode": step.first + live, "step": np.full(len(live), step.step)}
    if problem.grid is None:
        rows = step.places.at[live]
        columns["row"] = np.where(rows < len(problem.index), rows, -1)
    columns |= {"observation": arena.observations(step.places)[live], "action": actions}
    if move.probabilities is None:
        columns["action"] = actions.astype(arena.view.action_space.dtype)
        chance = np.nan if isinstance(player.choices, ContinuousPolicy) else 1.0
        columns["probability"] = np.full(len(live), chance)
    else:
        columns["action"] = all_actions(arena.view.action_space)[actions]
        columns["probability"] = move.probabilities[live, actions]
        columns["probabilities"] = move.probabilities[live]
    return columns | {
        "reward": step.rewards[live],
        "next_observation": arena.observations(arena.places())[live],
        "terminated": step.terminated[live],
        "truncated": step.truncated[live],
    }


def _check_size(player: ByState, arena: Simulated, episodes: int) -> None:
    problem, length = player.problem, player.values.length
    if problem.objective.discount < 1 and problem.objective.horizon is None:
        length = min(length, 1 + np.log(FAINT) / np.log(max(problem.objective.discount, FAINT)))
    if np.isinf(length):
        raise InputError("This policy may never finish an episode. Add a time limit or a discount.")
    row = 4 * arena.view.observe(problem.states[:, :1]).nbytes + 600
    reserve(episodes * length * row, f"episodes (now {episodes:,})")


def _takes_random_starts(env: Any) -> bool:
    """Whether it names a game or an environment that has no setting of that name itself."""
    game = as_game(env)
    return not game.takes("random_starts") if isinstance(game, Foreign) else is_game(game)


def _numbering(problem: Problem) -> Numbering | None:
    return problem.captured.numbering if problem.captured else None


def _random_starts_of(env: Any, problem: Problem) -> float:
    """The share of episodes that the environment itself starts in a random state."""
    simulators = [] if isinstance(env, Problem) else own_simulators(env)
    shares = {each.random_starts for each in simulators} or {0.0}
    if len(shares) > 1:
        raise InputError("The environments in this vector differ in random_starts. Pass one.")
    if shares != {0.0} and _numbering(problem) is not _numbering(simulators[0].problem):
        raise InputError(
            "This environment has random_starts, under wrappers that are captured with it from its "
            "real start. Make it without random_starts, or remove those wrappers."
        )
    return shares.pop()


@watched_by(None)
def collect(
    env: Any,
    policy: Any,
    episodes: int,
    *,
    seed: int | None = None,
    deterministic: bool = True,
    discount: float | None = None,
    output: str | None = None,
    **settings: Any,
) -> "DataFrame":
    """Sampled transitions, one a row, in the order of `episode` and `step`.

    The other columns are `observation`, `action`, its `probability`, the `probabilities` of all
    actions, `reward`, `next_observation`, `terminated`, `truncated`, and in a finite game the `row`
    of `solve(env).observations`. The arguments are `evaluate`'s and `estimate`'s. Episodes start as
    those of `env` do, so `random_starts` counts, and with a name it may be among the `settings`.
    """
    from pandas import DataFrame

    episodes, rng = whole("episodes", episodes, 1), generator_for(seed)
    named = settings.pop("random_starts", 0.0) if _takes_random_starts(env) else 0.0
    env, discount = made_env(env, discount, settings)
    view = view_of(env, discount)
    random_starts = probability("random_starts", named) or _random_starts_of(env, view.problem)
    if view.action is not None:
        raise view.refusal("changes Box actions, which are only recorded as the game takes them")
    policy, greedy = named_if_optimal(policy, view), flag("deterministic", deterministic)
    player = ByState(checked_policy(env, view, policy, greedy, read_output(output)), rng)
    check_no_error(view.problem, player.values)
    if random_starts and view.problem.grid is None:
        player.policy(view.problem.states)  # which refuses a table that leaves some out
    arena = Simulated(view, min(episodes, WIDEST), int(rng.integers(2**63)), random_starts)
    _check_size(player, arena, episodes)
    steps = [_columns(step, arena, player) for step in play(arena, player, episodes, arena.count)]
    order = np.argsort(np.concatenate([step["episode"] for step in steps]), kind="stable")
    columns: dict[str, Any] = {}
    for name in steps[0]:
        column = np.concatenate([step[name] for step in steps])[order]
        if name.endswith("observation"):
            columns[name] = one_by_one(view.observation_space, column)
        else:
            columns[name] = column if column.ndim == 1 else list(column)
    return DataFrame(columns)
