"""Where episodes are played: in our simulator if that can be, or else in the user's environment."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv

from ...core.arrays import Array
from ...core.entropy import replaced
from ...core.spaces import all_actions, read_batch
from ...envs.simulators.dispatch import simulator_for
from ...envs.unwrap.played import Played
from ...envs.unwrap.stack import Stack
from ...games.captured import CapturedMDP
from ...policies.view import View
from .costs import Places
from .tracking import Locator, Tracker, restarts_at_once


class Arena:
    """`count` episodes side by side. One that ends is followed by another, until the next reset."""

    count: int
    starts: Array  # whose observation is an episode's first
    needs_every_action: bool  # whether the episodes that no longer count must be played soundly too

    def __init__(self, view: View) -> None:
        self.view, self.problem = view, view.problem

    def reset(self) -> None:
        raise NotImplementedError

    def places(self) -> Places:
        raise NotImplementedError

    def observations(self, places: Places) -> Array:
        raise NotImplementedError

    def states(self, places: Places) -> Array:
        """Some decision state stands in where none is left."""
        if not self.problem.finite:
            return places.at
        return self.problem.states.take(rows_of(places, self.count), axis=1, mode="clip")

    @cached_property
    def _masks(self) -> Array:
        return self.view.masks(self.problem.states)

    def masks(self, places: Places) -> Array:
        if not self.problem.finite:
            return self.view.masks(places.at)
        return self._masks.take(rows_of(places, self.count), axis=0, mode="clip")

    def step(self, places: Places, given: Array, own: Array) -> tuple[Array, Array, Array]:
        """Rewards, terminations and truncations, for the agent's actions and the problem's."""
        raise NotImplementedError

    def carry_on(self, done: Array) -> None:
        """Begin anew where `step` said that an episode is over."""
        raise NotImplementedError


def rows_of(places: Places, count: int) -> Array:
    """By episode, the likeliest."""
    if places.episode is None or places.chance is None:
        return places.at
    rows, order = np.empty(count, np.int64), np.argsort(places.chance)
    rows[places.episode[order]] = places.at[order]
    return rows


class Simulated(Arena):
    needs_every_action = False

    def __init__(self, view: View, count: int, seed: int) -> None:
        super().__init__(view)
        self.count, self._locate = count, Locator(view.problem.root)
        self._simulator = simulator_for(view.problem.root, count)
        self._simulator.seed(seed)

    def reset(self) -> None:
        self._simulator.reset()
        self.starts = np.ones(self.count, dtype=bool)

    def places(self) -> Places:
        return Places(self._locate(self._simulator))

    @cached_property
    def _observations(self) -> Array:
        problem = self.problem
        return self.view.observe(np.concatenate([problem.states, problem.final_states], axis=1))

    def observations(self, places: Places) -> Array:
        if not self.problem.finite:
            return self.view.observe(places.at)
        return self._observations.take(places.at, axis=0)

    def step(self, places: Places, given: Array, own: Array) -> tuple[Array, Array, Array]:
        game, offered = self.problem.game, self.problem.action_map
        if offered is not None:
            own = offered[places.at.clip(max=len(offered) - 1), own]
        rewards, done = self._simulator.step(own)
        cut = np.zeros(self.count, dtype=bool)
        if isinstance(game, CapturedMDP):
            cut = game.truncated[self._simulator.states()[0]]
        return rewards, done & ~cut, cut

    def carry_on(self, done: Array) -> None:
        self.starts = done
        if done.any():
            self._simulator.reset(done)


@contextmanager
def frozen(played: Played) -> Iterator[None]:
    """Meanwhile, the running statistics of its wrappers stay as they are."""
    members = (layer for each in played.members for layer in Stack(each).wrappers)
    with ExitStack() as stack:
        for layer in (*played.layers, *members):
            names = ("training", "norm_reward") if "ret_rms" in vars(layer) else ()
            for name in vars(layer).keys() & {*names, "_update_running_mean"}:
                stack.enter_context(replaced(layer, name, False))
        yield


class Real(Arena):
    """The user's environment is reset and stepped. Do so while it is `frozen`."""

    needs_every_action = True

    def __init__(self, env: Any, played: Played, seed: int) -> None:
        assert played.agent_view is not None
        super().__init__(played.agent_view)
        self._env, self._tracker = env, Tracker(played)
        self.count, self._at_once = self._tracker.count, restarts_at_once(env)
        self._seed: int | None = seed
        self._ask_masks = [Stack(each).action_masks for each in played.members]

    def _saw(self, observations: Any) -> None:
        self._seen = read_batch(self.view.observation_space, observations)[0]

    def reset(self) -> None:
        seed, self._seed = self._seed, None
        if isinstance(self._env, gym.Env | VectorEnv):
            self._saw(self._tracker.watch(self._env, "reset", seed=seed)[0])
        else:
            if seed is not None:
                self._env.seed(seed)
            self._saw(self._tracker.watch(self._env, "reset"))
        self.starts, self._waiting = np.ones(self.count, bool), np.zeros(self.count, bool)

    def places(self) -> Places:
        return self._tracker.places()

    def observations(self, places: Places) -> Array:
        return self._seen

    def masks(self, places: Places) -> Array:
        asks = [ask for ask in self._ask_masks if ask is not None]
        return np.array([np.ravel(ask()) for ask in asks], bool) if asks else super().masks(places)

    def step(self, places: Places, given: Array, own: Array) -> tuple[Array, Array, Array]:
        space = self.view.action_space
        actions = (
            given.astype(space.dtype)
            if isinstance(space, spaces.Box)
            else all_actions(space)[given]
        )
        is_single = isinstance(self._env, gym.Env)
        result = self._tracker.watch(self._env, "step", actions[0] if is_single else actions)
        self._saw(result[0])
        cut = result[3] if len(result) == 5 else np.zeros(self.count, dtype=bool)
        terminated, truncated = np.array([result[2], cut], bool).reshape(2, -1)
        return np.array(result[1], float, ndmin=1), terminated, truncated

    def carry_on(self, done: Array) -> None:
        if self._at_once:
            self.starts = done
        elif self._env.metadata.get("autoreset_mode") is AutoresetMode.DISABLED and done.any():
            options = {"reset_mask": done.copy()}
            self._saw(self._tracker.watch(self._env, "reset", options=options)[0])
            self.starts = done
        else:
            self.starts, self._waiting = self._waiting, done
