"""Knowing which state a real environment is in, while someone else plays it.

Our own environments are asked. Any other is followed through its table, from all that it shows.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from ...capture.discounts import check_plays_under
from ...capture.p_tables import holder_of_p
from ...capture.target import Target
from ...capture.unwrap import unwrap
from ...capture.views import view_from
from ...capture.workers import worker_copies
from ...capture.wrappers.masks import KEY
from ...capture.wrappers.roles import Role, is_vector
from ...capture.wrappers.stack import Stack, VectorStack
from ...core.actions import one_after_another, row_of
from ...core.arrays import Array, Bools, hashable
from ...core.checks import InputError
from ...core.hooks import Hook, hooking
from ...core.spaces import Env, one_by_one, read_batch
from ...envs.single import GameEnv, problem_of, simulator_of
from ...exact.problem import Problem
from ...policies.view import View
from .belief_filter import BeliefTracker, SignalModel, positions_of
from .positions import Locator, Positions

Infos = Mapping[str, Any] | Sequence[object]  # a vector's: by key, or by environment


def autoreset_mode(env: object) -> AutoresetMode:
    """Return when an environment, or a vector of either library, starts its next episode."""
    if isinstance(env, VectorEnv):
        return env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    return AutoresetMode.SAME_STEP if is_vector(env) else AutoresetMode.DISABLED


def reset_result(vector: Any, result: Any) -> tuple[object, Infos]:
    """Return what a vector's `reset` gave, in Gymnasium's form."""
    return result if isinstance(vector, VectorEnv) else (result, list(vector.unwrapped.reset_infos))


def step_result(vector: Any, result: Any) -> tuple[object, Array, Bools, Bools, Infos]:
    """Return what a vector's `step` gave, in Gymnasium's form. SB3's endings all terminate."""
    if isinstance(vector, VectorEnv):
        return result
    observations, rewards, dones, infos = result
    both = zip(dones, vector.unwrapped.reset_infos, infos, strict=True)
    infos = [new if done else old for done, new, old in both]
    return observations, rewards, dones, np.zeros(len(dones), dtype=bool), infos


def infos_by_env(infos: Infos, count: int) -> Sequence[object]:
    """Return a vector's infos by environment, as far as masks go."""
    if not isinstance(infos, Mapping):
        return infos
    given = infos.get(f"_{KEY}", np.full(count, KEY in infos))
    return [{KEY: row_of(infos[KEY], i)} if given[i] else {} for i in range(count)]


def _ask(vector: Any, method: str, *args: object) -> Sequence[Any]:
    """Call a method of each of a vector's environments."""
    return (vector.call if isinstance(vector, VectorEnv) else vector.env_method)(method, *args)  # type: ignore[attr-defined]


def _masks_of(vector: object, i: int) -> object:
    return _ask(vector, "action_masks")[i]


class _PassThroughCheck:
    """Hooks that refuse a peeled wrapper as soon as it changes more than observations."""

    def __init__(self, wrapper: Env, core: Env) -> None:
        self._name, self._inner_steps = type(wrapper).__name__, list[object]()
        self.hooks: list[Hook] = [
            (core, "step", self._inner_step),
            (wrapper, "step", self._outer_step),
            (wrapper, "reset", self._outer_reset),
        ]

    @staticmethod
    def _essentials(result: Sequence[Any], action: object) -> object:
        return hashable(action), float(result[1]), bool(result[2]), bool(result[3])

    def _inner_step(self, result: Sequence[Any], action: object) -> None:
        self._inner_steps.append(self._essentials(result, action))

    def _require(self, expected: list[object]) -> None:
        taken, self._inner_steps = self._inner_steps, []
        if taken != expected:
            raise InputError(
                f"The wrapper {self._name} changes actions, rewards or when episodes end, and it "
                "cannot be captured, so its optimum is unknown. Remove it."
            )

    def _outer_step(self, result: Sequence[Any], action: object) -> None:
        self._require([self._essentials(result, action)])

    def _outer_reset(self, *_: object) -> None:
        self._require([])


class _VectorBeliefs:
    """Hooks that follow a vector's environments by what one of its layers shows, as in `view`.

    Attributes:
        reset_mask: the environments that the reset under way is for, if not all.
    """

    def __init__(self, layer: Any, real: VectorStack, view: View) -> None:
        self._layer, self._view, model = layer, view, SignalModel(view)
        self.reset_mask: Bools | None = None
        # Asking a worker for a method that it lacks would end it.
        has_method = view.has_masks and (
            real.batch is not None or all(_ask(real.vector, "has_wrapper_attr", "action_masks"))
        )
        self.beliefs = [
            BeliefTracker(model, partial(_masks_of, real.vector, i) if has_method else None)
            for i in range(layer.num_envs)
        ]
        self.hooks: list[Hook] = [(layer, "reset", self._reset)]
        if isinstance(layer, VectorEnv):
            self.hooks += [(layer, "step", self._keep_actions), (layer, "step", self._step)]
        else:
            self.hooks += [(layer, "step_async", self._keep_actions)]
            self.hooks += [(layer, "step_wait", self._step)]

    def _by_env(self, observations: object, infos: Infos) -> list[tuple[object, object]]:
        space = self._view.observation_space
        listed = one_by_one(space, read_batch(space, observations)[0])
        return list(zip(listed, infos_by_env(infos, len(listed)), strict=True))

    def _reset(self, result: object, *_: object) -> None:
        for i, (observation, info) in enumerate(self._by_env(*reset_result(self._layer, result))):
            if self.reset_mask is None or self.reset_mask[i]:
                self.beliefs[i].begin(observation, info)

    def _keep_actions(self, _: object, actions: Array) -> None:
        is_batch = isinstance(self._layer, VectorEnv)
        self._actions = one_after_another(self._view.action_space, actions, is_batch)

    def _step(self, result: object, *_: object) -> None:
        observations, rewards, terminated, truncated, infos = step_result(self._layer, result)
        for i, (observation, info) in enumerate(self._by_env(observations, infos)):
            reward = float(rewards[i]) if self._view.reward is None else None
            done = terminated[i] or truncated[i]
            self.beliefs[i].advance(self._actions[i], observation, reward, done, info)
            if done and autoreset_mode(self._layer) is AutoresetMode.SAME_STEP:
                self.beliefs[i].begin(observation, info)


def _rewarding_layer(member: Env) -> Env | None:
    """Return the layer whose `step` gives the problem's rewards; None if a normaliser hides it."""
    normalisers = Stack(member).having(Role.SCALES)
    if not normalisers:
        return member
    outside = Stack(member, normalisers[-1])
    return None if outside.having(Role.REWARD, Role.OTHER) else normalisers[-1].env


def _is_own_game(problem: Problem, bare: object) -> bool:
    """Return whether `bare` is ours and plays `problem`, not a capture of it under wrappers."""
    if not isinstance(bare, GameEnv):
        return False
    return problem.captured is None or problem.game is problem_of(bare).game


def check_usual_start(target: Target) -> None:
    """Refuse a peeled wrapper if, tried once, it has our game start somewhere else."""
    if not (target.real and target.may_hide and target.peeled):
        return
    member, starts = target.real.members[0], list[object]()
    if isinstance(bare := Stack(member).bare, GameEnv):
        with hooking([(simulator_of(bare), "_start", lambda *call: starts.append(call))]):
            member.reset()
        if not starts:
            raise InputError(
                f"A wrapper in {member} resets it to a state of its own choice, and cannot be "
                "captured, so its optimum is unknown. Remove it, and ask solve(env).at(state)."
            )


class Tracker:
    """The positions of a real environment's episodes, if every reset and step goes through `call`.

    Attributes:
        count: the number of environments.
        beliefs: one for each of them; none if they are ours, and are asked for their states.
    """

    def __init__(self, target: Target) -> None:
        real, view, cores = target.real, target.view, target.cores
        assert real
        self._real, self._problem = real, view.problem.root
        self._locate, self._games = Locator(self._problem), [Stack(each).bare for each in cores]
        bare = real.vector if real.batch else Stack((cores or worker_copies(real.vector))[0]).bare
        check_plays_under(bare, target.discount)
        self.count, self.beliefs = len(cores) or real.vector.num_envs, list[BeliefTracker]()
        self._hooks: list[Hook] = []
        self._by_vector: _VectorBeliefs | None = None
        is_ours = real.batch is not None or _is_own_game(self._problem, bare)
        # A problem of beliefs has the observations and rewards of the outermost layer.
        is_mapped = real.having(Role.OBSERVATION, Role.REWARD, Role.OTHER)
        if view.fully_observed and is_mapped and not target.agent_view:
            self._by_vector = _VectorBeliefs(real.env, real, view)
        elif not (is_ours or cores):
            inner = view_from(unwrap(real.vector), None) if real.wrappers else view
            self._by_vector = _VectorBeliefs(real.vector, real, inner)
        elif not is_ours:
            self._follow_members(cores)
        if self._by_vector is not None:
            self._hooks, self.beliefs = list(self._by_vector.hooks), self._by_vector.beliefs
        for member, core in zip(real.members, cores, strict=True):
            if target.may_hide and (unknown := Stack(member, core).having(Role.OTHER)):
                self._hooks += _PassThroughCheck(unknown[0], core).hooks

    def _follow_members(self, cores: Sequence[Env]) -> None:
        """Keep a belief for each environment in this process, by hooks on its own layers."""
        model = SignalModel(View.of(self._problem))
        for member, core in zip(self._real.members, cores, strict=True):
            observed = core if self._problem.captured else holder_of_p(Stack(core))
            self.beliefs.append(belief := BeliefTracker(model, Stack(observed).action_masks))
            self._hooks.append((observed, "reset", belief.after_reset))
            self._hooks.append((observed, "step", belief.after_observation))
            rewarding = None if self._real.having(Role.REWARD) else _rewarding_layer(member)
            if rewarding is not None:
                self._hooks.append((rewarding, "step", belief.after_reward))
            self._hooks.append((member, "step", belief.after_step))

    def positions(self) -> Positions:
        """Return where the episodes are now."""
        if self.beliefs:
            return positions_of(self.beliefs, len(self._problem.index))
        if self._real.batch is not None:
            return Positions(self._locate(self._real.batch.simulator))
        if self._games:
            listed = [self._locate(simulator_of(each)) for each in self._games]
            return Positions(np.concatenate(listed, axis=-1))
        return Positions(self._locate.of_saved(_ask(self._real.vector, "get_state")))

    def call(self, method: str, *args: object, **named: Any) -> Any:
        """Call the method of that name, by which the environment steps or resets."""
        if not self._hooks:
            return getattr(self._real.env, method)(*args, **named)
        if self._by_vector is not None:
            self._by_vector.reset_mask = (named.get("options") or {}).get("reset_mask")
        with hooking(self._hooks):
            return getattr(self._real.env, method)(*args, **named)
