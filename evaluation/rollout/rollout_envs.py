"""Where episodes are played: in our simulator if that can be, or else in the user's environment."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv

from ...capture.wrappers.masks import KEY, masks_given
from ...capture.wrappers.stack import Stack
from ...capture.wrappers.vector_mappings import parts_of
from ...core.arrays import Array
from ...core.spaces import action_sizes, all_actions, columns, one_by_one, pack, parts, split
from ...envs.simulators.dispatch import simulator_for
from ...games.captured import CapturedMDP
from ...policies.view import View
from .costs import Places
from .tracking import Locator, Tracker, restarts_at_once


class RolloutEnv:
    """`count` episodes side by side. One that ends is followed by another, until the next reset."""

    count: int
    starts: Array  # whose observation is an episode's first
    is_real = False  # if so, the episodes that no longer count must be played soundly too
    example: Any = None  # the observation just as it came, from a single real environment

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
        if self.problem.grid:
            return places.at
        return self.problem.states.take(rows_of(places, self.count), axis=1, mode="clip")

    @cached_property
    def _masks(self) -> Array:
        return self.view.masks(self.problem.states)

    def masks(self, places: Places) -> Array:
        if self.problem.grid:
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


class Simulated(RolloutEnv):
    def __init__(self, view: View, count: int, seed: int, random_starts: float = 0.0) -> None:
        super().__init__(view)
        self.count, self._locate = count, Locator(view.problem.root)
        self._simulator = simulator_for(view.problem.root, count, random_starts)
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
        if self.problem.grid:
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


def _as_listed(value: Any, shape: tuple[int, ...], dtype: Any) -> Array:
    """One part of some observations, in the type that it is listed in unless that loses."""
    given = np.array(value).reshape(-1, *shape)
    if given.dtype == dtype or given.dtype.kind == "U":
        return given
    cast = given.astype(dtype)
    return cast if (cast == given).all() else given


class Real(RolloutEnv):
    """The user's environment is reset and stepped. Make this first, and play while it is lent.

    Without a `tracker`, nobody knows the episodes' places.
    """

    is_real = True

    def __init__(self, env: Any, view: View, seed: int, tracker: Tracker | None = None) -> None:
        super().__init__(view)
        self._env, self._tracker, self._seed = env, tracker, [seed]
        vectors, members = parts_of(env)
        self._vector: Any = vectors[-1] if vectors else None
        self.count = vectors[-1].num_envs if vectors else 1
        self._at_once, self._is_sb3 = (
            restarts_at_once(env),
            vectors and not isinstance(env, VectorEnv),
        )
        self._methods = [Stack(each).action_masks for each in members]
        listed = [part for _, part in parts(view.observation_space)]
        self._shapes, self._dtypes = (
            [each.shape or () for each in listed],
            [e.dtype for e in listed],
        )
        if not view.is_played:
            self._dtypes = [
                each.dtype for each in columns(view.observe(view.problem.states[:, :1]))
            ]
        space = view.action_space
        self._actions = None if isinstance(space, spaces.Box) else all_actions(space)
        self._nowhere = Places(np.zeros(self.count, np.int64))

    def _call(self, method: str, *args: Any, **options: Any) -> Any:
        if self._tracker is None:
            return getattr(self._env, method)(*args, **options)
        return self._tracker.watch(self._env, method, *args, **options)

    def _saw(self, observations: Any, info: Any) -> None:
        space = self.view.observation_space
        listed = map(_as_listed, split(space, observations), self._shapes, self._dtypes)
        self._seen, self._info = pack(space, list(listed)), info
        self.example = observations if self._vector is None else None

    def reset(self) -> None:
        seed = self._seed.pop() if self._seed else None
        if self._is_sb3:
            if seed is not None:
                self._env.seed(seed)
            self._saw(self._call("reset"), list(self._vector.reset_infos))
        else:
            result = self._call("reset") if seed is None else self._call("reset", seed=seed)
            if result is None:
                raise NotImplementedError("reset() returns nothing")
            self._saw(*result)
        self.starts, self._waiting = np.ones(self.count, bool), np.zeros(self.count, bool)

    def places(self) -> Places:
        return self._nowhere if self._tracker is None else self._tracker.places()

    def _for_waiting(self, rows: Array) -> Array:
        """An episode that awaits its reset shows a state with no action, so another stands in."""
        if np.count_nonzero(self._waiting) in (0, self.count):
            return rows
        return rows[np.where(self._waiting, self._waiting.argmin(), np.arange(self.count))]

    def observations(self, places: Places) -> Array:
        return self._for_waiting(self._seen)

    def _infos(self) -> list[Any]:
        """By environment, as far as masks go."""
        info = self._info
        if self._vector is None or not isinstance(info, Mapping):
            return [info] if self._vector is None else info
        given = info.get(f"_{KEY}", np.full(self.count, KEY in info))
        return [{KEY: info[KEY][i]} if given[i] else {} for i in range(self.count)]

    def _given_masks(self) -> list[Array | None]:
        if self._vector is not None and "_batch" in vars(self._vector):
            return list(self._vector.action_masks())
        seen = one_by_one(self.view.observation_space, self._seen)
        listed = self._methods or [None] * self.count, seen, self._infos(), self._waiting
        return [None if waits else masks_given(*each) for *each, waits in zip(*listed, strict=True)]

    def masks(self, places: Places) -> Array:
        if self._actions is None:
            return np.ones((self.count, 1), dtype=bool)
        width, given = sum(action_sizes(self.view.action_space)), self._given_masks()
        known = np.ones((self.count, width), bool)
        if self._tracker is not None and self.problem.grid is None:
            known = super().masks(places)
        fitting = (own if own is not None and len(own) == width else None for own in given)
        rows = [known[i] if own is None else own for i, own in enumerate(fitting)]
        return self._for_waiting(np.array(rows, dtype=bool))

    def step(self, places: Places, given: Array, own: Array) -> tuple[Array, Array, Array]:
        if self._actions is None:
            actions = given.astype(self.view.action_space.dtype)
        else:
            actions = self._actions[given]
        if self._vector is None:
            action = actions[0] if actions.ndim > 1 else actions.item()
            seen, reward, terminated, truncated, info = self._call("step", action)
            self._saw(seen, info)
            ends = np.array([bool(terminated)]), np.array([bool(truncated)])
            return np.array(reward, float).reshape(1), *ends
        seen, rewards, *flags, info = self._call("step", actions)
        if self._is_sb3:
            infos = zip(flags[0], self._vector.reset_infos, info, strict=True)
            info = [new if done else old for done, new, old in infos]
        self._saw(seen, info)
        terminated, truncated = np.array([*flags, np.zeros(self.count)][:2], bool)
        return np.array(rewards, float), terminated, truncated

    def carry_on(self, done: Array) -> None:
        if self._at_once or self._vector is None:
            self.starts = done
        elif self._env.metadata.get("autoreset_mode") is AutoresetMode.DISABLED and done.any():
            infos = self._infos()
            self._saw(*self._call("reset", options={"reset_mask": done.copy()}))
            both = zip(done, self._infos(), infos, strict=True)
            self._info, self.starts = [new if is_new else old for is_new, new, old in both], done
        else:
            self.starts, self._waiting = self._waiting, done
