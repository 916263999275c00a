"""Where episodes are played: in our simulator if that can be, or else in the user's environment."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.typing import DTypeLike

from ...capture.wrappers.masks import masks_given
from ...capture.wrappers.stack import Stack, VectorStack
from ...core.actions import as_action, each_action
from ...core.arrays import Array, Bools, Floats
from ...core.spaces import (
    action_sizes,
    all_actions,
    columns,
    is_compound,
    is_finite,
    one_by_one,
    pack,
    parts,
    split,
    unpack,
)
from ...envs.simulators.dispatch import simulator_for
from ...policies.user_code.calling import Query
from ...policies.view import View
from .positions import Locator, Positions, by_position, states_at
from .tracking import Infos, Tracker, autoreset_mode, infos_by_env, reset_result, step_result


class RolloutEnv(ABC):
    """`count` episodes side by side. One that ends is followed by another, until the next reset.

    Attributes:
        starts: by episode, whether its observation is its first.
        is_real: whether the episodes that no longer count must be played soundly too.
        example: the observation just as it came, from a single real environment.
    """

    starts: Bools
    is_real = False
    example: object = None

    def __init__(self, view: View, count: int) -> None:
        self.view, self.problem, self.count = view, view.problem, count
        self._masks_at = by_position(view.problem, view.masks)

    @abstractmethod
    def reset(self) -> None:
        """Start all the episodes anew."""

    @abstractmethod
    def positions(self) -> Positions:
        """Return where the episodes are in the problem."""

    @abstractmethod
    def observations(self) -> Array:
        """Return what the agent observes, packed."""

    @abstractmethod
    def step(self, actions: Array) -> tuple[Floats, Bools, Bools]:
        """Take actions as `accepted` gives them. Return rewards, terminations and truncations."""

    @abstractmethod
    def restart(self, done: Bools) -> None:
        """Begin anew where `step` said that an episode is over."""

    def accepted(self, actions: Array) -> Array:
        """Return the agent's actions, numbers or `Box` actions (n, 1), as `step` takes them."""
        return actions

    def states(self) -> Array:
        """Return the episodes' states."""
        return states_at(self.problem, self.positions().at)

    def masks(self) -> Bools:
        """Return the episodes' action masks."""
        return self._masks_at(self.positions().at)

    def query(self, with_masks: bool, step: int, deterministic: bool | None) -> Query:
        """Return what an agent is to be asked now."""
        masks = self.masks() if with_masks else None
        return Query(self.observations(), masks, self.starts, step, deterministic, self.example)


class SimulatedEnv(RolloutEnv):
    """Our simulator of a view's problem. It takes the problem's own `Box` actions."""

    def __init__(self, view: View, count: int, seed: int, random_starts: float = 0.0) -> None:
        super().__init__(view, count)
        self._locate = Locator(view.problem.root)
        self.observations_at = by_position(view.problem, view.observe, with_endings=True)
        self._simulator = simulator_for(view.problem.root, count, random_starts)
        self._simulator.seed(seed)

    def reset(self) -> None:
        self._simulator.reset()
        self.starts = np.ones(self.count, dtype=bool)

    def positions(self) -> Positions:
        return Positions(self._locate(self._simulator))

    def observations(self) -> Array:
        return self.observations_at(self.positions().at)

    def accepted(self, actions: Array) -> Array:
        return actions if self.view.action is None else self.view.action(self.states(), actions)

    def step(self, actions: Array) -> tuple[Floats, Bools, Bools]:
        captured, action_map = self.problem.captured, self.problem.action_map
        if action_map is not None:
            actions = action_map[self.positions().at.clip(max=len(action_map) - 1), actions]
        rewards, done = self._simulator.step(actions)
        truncated = np.zeros(self.count, dtype=bool)
        if captured is not None:
            truncated = captured.truncated[self._simulator.states()[0]]
        return rewards, done & ~truncated, truncated

    def restart(self, done: Bools) -> None:
        self.starts = done
        if done.any():
            self._simulator.reset(done)


def _as_listed(value: object, shape: tuple[int, ...], dtype: DTypeLike | None) -> Array:
    """Return one part of some observations, in the type that it is listed in unless that loses."""
    given = np.array(value).reshape(-1, *shape)
    if given.dtype == dtype or given.dtype.kind == "U":
        return given
    cast = given.astype(dtype)
    return cast if (cast == given).all() else given


class RealEnv(RolloutEnv):
    """The user's own environment. Make this first, and play it while the environment is lent.

    Without a `tracker` the episodes' positions are unknown.
    """

    is_real = True

    def __init__(
        self, real: VectorStack, view: View, seed: int, tracker: Tracker | None = None
    ) -> None:
        super().__init__(view, 1 if real.vector is None else real.vector.num_envs)
        self._real, self._tracker, self._seeds = real, tracker, [seed]
        self._mask_methods = [Stack(each).action_masks for each in real.members]
        listed = [part for _, part in parts(view.observation_space)]
        self._shapes = [part.shape or () for part in listed]
        typed = listed if view.is_played else columns(view.observe(view.problem.states[:, :1]))
        self._dtypes = [each.dtype for each in typed]
        space = view.action_space
        self._actions = all_actions(space) if is_finite(space) else None

    def _call(self, method: str, *args: object, **named: object) -> Any:
        if self._tracker is None:
            return getattr(self._real.env, method)(*args, **named)
        return self._tracker.call(method, *args, **named)

    def _observe(self, observations: object, infos: Infos) -> None:
        space = self.view.observation_space
        listed = map(_as_listed, split(space, observations), self._shapes, self._dtypes)
        self._observations, self._infos = pack(space, list(listed)), infos
        if self._real.vector is None:
            self.example, self._infos = observations, [infos]

    def reset(self) -> None:
        env, is_single = self._real.env, self._real.vector is None
        seeding = {"seed": self._seeds.pop()} if self._seeds else {}
        if seeding and not (is_single or isinstance(env, VectorEnv)):
            env.seed(seeding.pop("seed"))
        result = self._call("reset", **seeding)
        if result is None:
            raise NotImplementedError("reset() returns nothing")
        self._observe(*(result if is_single else reset_result(env, result)))
        self.starts, self._waiting = np.ones(self.count, bool), np.zeros(self.count, bool)

    def positions(self) -> Positions:
        assert self._tracker is not None
        return self._tracker.positions()

    def _for_waiting(self, rows: Array) -> Array:
        """Return `rows` with stand-ins for the episodes that await a reset, and have no action."""
        if np.count_nonzero(self._waiting) in (0, self.count):
            return rows
        return rows[np.where(self._waiting, self._waiting.argmin(), np.arange(self.count))]

    def observations(self) -> Array:
        return self._for_waiting(self._observations)

    def _given_masks(self) -> list[Bools | None]:
        if self._real.batch is not None:
            return list(self._real.vector.action_masks())
        methods = self._mask_methods or [None] * self.count
        observations = one_by_one(self.view.observation_space, self._observations)
        sources = zip(methods, observations, infos_by_env(self._infos, self.count), strict=True)
        read = partial(masks_given, space=self.view.action_space)
        return [None if self._waiting[i] else read(*each) for i, each in enumerate(sources)]

    def masks(self) -> Bools:
        """Return the masks that the environment gives, or else those of the tracked state."""
        if self._actions is None:
            return np.ones((self.count, 1), dtype=bool)
        width = sum(action_sizes(self.view.action_space))
        masks = np.ones((self.count, width), dtype=bool)
        if self._tracker is not None:
            masks[:] = super().masks()
        for i, given in enumerate(self._given_masks()):
            if given is not None and len(given) == width:
                masks[i] = given
        return self._for_waiting(masks)

    def _as_taken(self, actions: Array) -> object:
        """Return the agent's actions in the form that the environment's `step` takes."""
        space = self.view.action_space
        packed = actions.astype(space.dtype) if self._actions is None else self._actions[actions]
        if self._real.vector is None:
            return packed.item() if isinstance(space, spaces.Discrete) else as_action(space, packed)
        if not is_compound(space):
            return packed
        return (unpack if isinstance(self._real.env, VectorEnv) else each_action)(space, packed)

    def step(self, actions: Array) -> tuple[Floats, Bools, Bools]:
        result = self._call("step", self._as_taken(actions))
        if self._real.vector is not None:
            result = step_result(self._real.env, result)
        observations, rewards, terminated, truncated, infos = result
        self._observe(observations, infos)
        terminated, truncated = (np.array(x, bool).ravel() for x in (terminated, truncated))
        return np.array(rewards, float).reshape(self.count), terminated, truncated

    def restart(self, done: Bools) -> None:
        mode = autoreset_mode(self._real.env)
        if mode is AutoresetMode.DISABLED and done.any():
            before = infos_by_env(self._infos, self.count)
            self._observe(*self._call("reset", options={"reset_mask": done.copy()}))
            both = zip(done, infos_by_env(self._infos, self.count), before, strict=True)
            self._infos = [new if is_new else old for is_new, new, old in both]
        if mode in (AutoresetMode.SAME_STEP, AutoresetMode.DISABLED):
            self.starts = done
        else:
            self.starts, self._waiting = self._waiting, done
