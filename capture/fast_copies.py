"""Fast copies: our own environments for anything that can be solved."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from ..core.checks import InputError, flag, is_list, unknown, whole
from ..core.spaces import Env, VectorEnv
from ..envs.foreign import Foreign
from ..envs.registry import ENTRY_POINTS, as_game
from ..envs.single import GameEnv
from ..exact.problem import Problem
from ..exact.problems.derived import with_limits
from .calls.options import Options
from .door import baked_problem, named_problem
from .seats.door import open_seats
from .sight import with_sight
from .unwrap import captured
from .wrappers.roles import has_open_seats, is_aec, is_pettingzoo
from .wrappers.stack import Stack

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv


def environment_for(problem: Problem) -> Env:
    """Return an environment of `problem` with its time limit, and a spec that makes more."""
    spec = EnvSpec(
        "exactgym/Captured-v0",
        max_episode_steps=problem.objective.horizon,
        order_enforce=False,
        disable_env_checker=True,
        kwargs={"game": problem.unlimited},
        **ENTRY_POINTS,
    )
    return gym.make(spec)


def vector_maker(env: Env, seed: int) -> Callable[..., VectorEnv]:
    """Return what a user's agent gets as `make_vec`. Each call gives other random streams."""
    seeds = np.random.SeedSequence(seed)

    def make_vec(count: int = 1, **options: Any) -> VectorEnv:
        """Return a vector of `count` environments, with options such as `autoreset_mode`."""
        count = whole("The number of environments", options.pop("num_envs", count), 1)
        allowed = ("autoreset_mode", "max_episode_steps", "random_starts", "render_mode")
        for name in options.keys() - allowed:
            raise unknown("option of make_vec", name, allowed)
        is_ours = env.spec is not None and isinstance(env, GameEnv)
        spec = env.spec if is_ours else environment_for(named_problem(env, {})).spec
        assert spec is not None
        limit = options.pop("max_episode_steps", spec.max_episode_steps)
        envs = gym.make_vec(replace(spec, max_episode_steps=limit), count, **options)
        own = int(seeds.spawn(1)[0].generate_state(1)[0])
        envs.reset(seed=own)
        envs.action_space.seed(own)
        return envs

    return make_vec


def _copy_of_seats(game: object, options: Options, sees_rewards: object) -> Any:
    """Return a fast copy of a game of PettingZoo's or OpenSpiel's."""
    from ..envs.zoo import GameParallelEnv, SeatedAECEnv

    if sees_rewards is not None:
        raise InputError("sees_rewards is for one agent. Give it as_player(game, seat) instead.")
    copy = SeatedAECEnv(open_seats(game, options), None)
    is_parallel = is_pettingzoo(game) and not is_aec(game)
    return GameParallelEnv(copy) if is_parallel and copy.metadata["is_parallelizable"] else copy


def from_env(
    env: object,
    *,
    key: Callable[[Any], Hashable] | None = None,
    seeds: Iterable[int] | None = None,
    max_states: int = 500_000,
    workers: int = 1,
    sees_rewards: bool | None = None,
) -> Env:
    """Return a fast, exact copy of your own environment, which is left unchanged.

    The copy has the same spaces, rewards and masks, and draws from a table. A model trained on
    either runs on the other. Its `info` holds only `action_mask`, its frames are the state in
    words, and a seed gives other episodes than the original's.

    Args:
        env: a finite Gymnasium environment with any wrappers, or its id. It may also be a
            PettingZoo environment or a `pyspiel.Game`, whose copy is a PettingZoo one.
        key: from the bare environment to a hashable that is equal for states that play alike.
            By default a state is all that the environment changes and then reads.
        seeds: an episode then starts as `reset(seed=s)` does, for one `s` chosen evenly.
        max_states: the search is refused past this many.
        workers: how many processes share a long search. They are forks of this one, so on
            Windows there is only ever one.
        sees_rewards: whether the optimal agent may learn about hidden state from the rewards of
            its episode. By default it may, unless `env` says otherwise, as a `.pomdp` file does.

    Returns:
        A Gymnasium environment. `gym.make_vec(copy.spec, n)` gives its native vector environment.

    Raises:
        InputError: if the environment cannot be captured, or has a wrapper of observations or
            actions around a whole vector.
    """
    if key is not None and not callable(key):
        raise InputError(f"key is {key!r}. Give a function, such as lambda env: env.position.")
    if seeds is not None:
        listed = list(seeds) if is_list(seeds) else []
        if not listed:
            raise InputError(f"seeds is {seeds!r}. List one or more, such as [0] or range(10).")
        seeds = tuple(whole("A seed", each, 0, 2**200) for each in listed)
    options = Options(
        key, seeds, whole("max_states", max_states, 1), whole("workers", workers, 1, 256)
    )
    if has_open_seats(env):
        return _copy_of_seats(env, options, sees_rewards)
    sees = None if sees_rewards is None else flag("sees_rewards", sees_rewards)
    problem = baked_problem(env, {}, options)
    if sees is not None and problem.captured and sees != problem.sees_rewards:
        own, objective = problem.bare, problem.objective
        if not problem.unlimited.has_outcomes_of(own):  # wrappers have changed its table
            copy = Stack(environment_for(problem.unlimited))
            own = captured(copy, Options(max_states=max_states)).problem
        problem = with_limits(with_sight(own, sees), objective.horizon, objective.discount)
    return environment_for(problem)


def make_vec_env(
    game: object, n_envs: int = 1, seed: int | None = None, **settings: Any
) -> "VecEnv":
    """Return a batched Stable-Baselines3 `VecEnv`, which steps every episode in one call.

    Args:
        game: a game or a finite environment, or the id, name or class of one.
        n_envs: the number of environments.
        seed: for the first reset.
        **settings: the game's, and also `render_mode`, `max_episode_steps` and `random_starts`.

    Returns:
        A vector that behaves as a `DummyVecEnv` of `Monitor`s does.

    Raises:
        InputError: if a setting is unknown or out of range, or the environment cannot be captured.
    """
    from ..envs.sb3_vector import GameVecEnv

    game = as_game(game)
    if isinstance(game, Foreign | gym.Env):
        ours = ["render_mode", "random_starts", *["max_episode_steps"] * isinstance(game, gym.Env)]
        theirs = {name: settings.pop(name) for name in list(settings) if name not in ours}
        game = named_problem(game, theirs)
    env = GameVecEnv(game, n_envs, **settings)
    if seed is not None:
        env.seed(whole("seed", seed, 0, 2**200))
    return env
