"""Knowing which state a real environment is in, while someone else plays it.

Our own environments are asked. Any other is followed through its table, from all that it shows.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from ...capture.discounts import check_plays_under
from ...capture.p_tables import holder_of_p
from ...capture.played import Played
from ...capture.vectors import unwrap
from ...capture.views import view_from
from ...capture.workers import worker_copies
from ...capture.wrappers.masks import KEY
from ...capture.wrappers.stack import Role, Stack
from ...capture.wrappers.vector_mappings import SHOWING, vector_stepper
from ...core.arrays import Array, Lookup
from ...core.checks import InputError
from ...core.hooks import Hook, hooking
from ...core.spaces import one_by_one, read_batch
from ...envs.simulators.table import TableSimulator
from ...envs.single import GameEnv
from ...exact.problem import Problem
from ...policies.view import View
from .belief_filter import Filter, Follower, places_of
from .costs import Places


def restarts_at_once(env: Any) -> bool:
    """Whether the step that ends an episode shows the next one's first observation."""
    if isinstance(env, VectorEnv):
        return env.metadata.get("autoreset_mode") is AutoresetMode.SAME_STEP
    return hasattr(type(env), "step_wait")


def resets_itself(env: Any) -> bool:
    """Whether it is a vector that starts each environment's next episode unasked."""
    if isinstance(env, VectorEnv):
        return env.metadata.get("autoreset_mode") is not AutoresetMode.DISABLED
    return restarts_at_once(env)


def _unlisted(problem: Problem, state: Any) -> InputError:
    return InputError(
        f"An episode was reset to {problem.game.describe(state)}, which play itself never meets, "
        "so its regret is not recorded. Reset to one of solve(env).states, or price its actions "
        "with solve(env).q_values(observation)."
    )


class Locator:
    """Turns a simulator's states into `Places.at`."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._lookup = problem, None
        if problem.box:
            self._lookup = Lookup(np.concatenate([problem.states, problem.final_states], axis=1).T)

    def from_states(self, states: Array) -> Array:
        if self._lookup is None:
            return states
        rows = self._lookup.find(states.T)
        if rows.min() < 0:
            raise _unlisted(self._problem, states[:, rows.argmin()].tolist())
        return rows

    def __call__(self, simulator: Any) -> Array:
        if not isinstance(simulator, TableSimulator):
            return self.from_states(simulator.states().copy())
        if simulator.unlisted is not None:
            state = simulator.states()[:, simulator.unlisted.argmax()]
            raise _unlisted(self._problem, state.tolist())
        return simulator.rows.copy()


class _Passing:
    """Holds a wrapper that was peeled off to changing nothing but observations."""

    def __init__(self, wrapper: Any, core: Any) -> None:
        self._name, self._inside = type(wrapper).__name__, list[Any]()
        self.taps: list[Hook] = [
            (core, "step", self._inner_step),
            (wrapper, "step", self._outer_step),
            (wrapper, "reset", self._outer_reset),
        ]

    @staticmethod
    def _what_counts(result: Any, action: Any) -> Any:
        return np.asarray(action).tolist(), float(result[1]), bool(result[2]), bool(result[3])

    def _inner_step(self, result: Any, action: Any) -> None:
        self._inside.append(self._what_counts(result, action))

    def _require(self, expected: list[Any]) -> None:
        inside, self._inside = self._inside, []
        if inside != expected:
            raise InputError(
                f"The wrapper {self._name} changes actions, rewards or when episodes end, and it "
                "cannot be captured, so its optimum is unknown. Remove it."
            )

    def _outer_step(self, result: Any, action: Any) -> None:
        self._require([self._what_counts(result, action)])

    def _outer_reset(self, *_: Any) -> None:
        self._require([])


def _ask(vector: Any, method: str, *args: Any) -> Any:
    """Call a method of each of a vector's environments."""
    return getattr(vector, "call" if isinstance(vector, VectorEnv) else "env_method")(method, *args)


def _masks_of(vector: Any, i: int) -> Any:
    return _ask(vector, "action_masks")[i]


def _places_in_workers(problem: Problem, locate: Locator, vector: Any) -> Places:
    """Of our own games, in other processes."""
    states = _ask(vector, "get_state")
    if problem.tabular:
        for state in states:
            if state.row < 0:
                raise _unlisted(problem, state.coordinates)
        return Places(np.array([state.row for state in states]))
    return Places(locate.from_states(np.array([each.coordinates for each in states]).T))


class _VectorFollower:
    """Follows a vector's environments by what the vector itself shows, as `view` has it."""

    def __init__(self, vector: Any, innermost: Any, view: View) -> None:
        self._vector, self._is_gym, self._view = vector, isinstance(vector, VectorEnv), view
        self.restarted: Array | None = None  # which a reset is for, if not all
        rule, has_method = Filter(view), view.has_masks and _has_mask_method(innermost)
        masks = [partial(_masks_of, innermost, i) for i in range(vector.num_envs)]
        self.followers = [Follower(rule, each if has_method else None) for each in masks]
        listeners: dict[str, Any] = {"reset": self._reset, "step": self._stepped}
        if not self._is_gym:
            listeners = {"reset": self._reset, "step_async": self._told, "step_wait": self._stepped}
        self.taps: list[Hook] = [(vector, *pair) for pair in listeners.items()]

    def _each(self, batch: Any) -> list[Any]:
        space = self._view.observation_space
        return one_by_one(space, read_batch(space, batch)[0])

    def _info(self, result: Any, i: int, is_new: bool) -> Any:
        """That of one environment, as far as its masks go."""
        if not self._is_gym:
            return self._vector.unwrapped.reset_infos[i] if is_new else result[-1][i]
        infos = result[-1]
        return {KEY: infos[KEY][i]} if isinstance(infos, dict) and KEY in infos else None

    def _reset(self, result: Any, *_: Any) -> None:
        for i, observation in enumerate(self._each(result[0] if self._is_gym else result)):
            if self.restarted is None or self.restarted[i]:
                self.followers[i].begin(observation, self._info(result, i, True))

    def _told(self, _: Any, actions: Any) -> None:
        self._actions = np.array(actions)

    def _stepped(self, result: Any, *actions: Any) -> None:
        taken = np.asarray(actions[0]) if self._is_gym else self._actions
        done = result[2] | result[3] if self._is_gym else result[2]
        for i, observation in enumerate(self._each(result[0])):
            reward = float(result[1][i]) if self._view.reward is None else None
            follower, info = self.followers[i], self._info(result, i, bool(done[i]))
            follower.advance(taken[i], observation, reward, done[i], info)
            if done[i] and restarts_at_once(self._vector):
                follower.begin(observation, info)


def _has_mask_method(vector: Any) -> bool:
    """Whether its environments have `action_masks`. Asking a worker for what it lacks ends it."""
    return "_batch" in vars(vector) or all(_ask(vector, "has_wrapper_attr", "action_masks"))


def _payer(member: Any) -> Any:
    """The layer whose `step` gives the problem's rewards; None if a normaliser is in the way."""
    stack = Stack(member)
    normalisers = stack.having(Role.SCALES)
    if not normalisers:
        return member
    outside = Stack(member, normalisers[-1])
    return None if outside.having(Role.REWARD, Role.OTHER) else normalisers[-1].env


def _is_its_own(problem: Problem, bare: Any) -> bool:
    """Whether `bare` is ours and the problem is its own, and no capture of it under wrappers."""
    if not isinstance(bare, GameEnv):
        return False
    return problem.captured is None or problem.game is bare._problem.game


def check_usual_start(played: Played) -> None:
    """Refuse a wrapper that was peeled off if, tried once, it has our game start somewhere else."""
    if not (played.may_hide and played.peeled and played.members):
        return
    member, started = played.members[0], list[Any]()
    if isinstance(Stack(member).bare, GameEnv):
        with hooking([(member.unwrapped._simulator, "_start", lambda *_: started.append(True))]):
            member.reset()
        if not started:
            raise InputError(
                f"A wrapper in {member} resets it to a state of its own choice, and cannot be "
                "captured, so its optimum is unknown. Remove it, and ask solve(env).at(state)."
            )


def _places_in_batch(locate: Locator, batch: Any) -> Places:
    return Places(locate(batch.simulator))


def _places_in_each(locate: Locator, envs: list[GameEnv]) -> Places:
    return Places(np.concatenate([locate(env._simulator) for env in envs], axis=-1))


class Tracker:
    """`places()` says where its environments are, if every reset and step goes through `watch`."""

    places: Callable[[], Places]

    def __init__(self, played: Played) -> None:
        view, problem, cores = played.view, played.view.problem.root, played.cores
        *around, vector = played.layers or [None]
        is_native = not cores and "_batch" in vars(vector)
        bare = vector if is_native else Stack((cores or worker_copies(vector))[0]).bare
        check_plays_under(bare, played.discount)
        self.count = len(cores) or vector.num_envs
        self._taps: list[Hook] = []
        self._by_vector: _VectorFollower | None = None
        steppers, followers = set(map(vector_stepper, around)), list[Follower]()
        if view.informed and steppers & {*SHOWING, "VecNormalize"} and not played.agent_view:
            self._by_vector = _VectorFollower(around[0], vector, view)
        elif cores and _is_its_own(problem, bare):
            self.places = partial(_places_in_each, Locator(problem), [e.unwrapped for e in cores])
        elif cores:
            followers = self._follow(played, "VectorRewardWrapper" not in steppers)
        elif is_native:
            self.places = partial(_places_in_batch, Locator(problem), vector._batch)
        elif _is_its_own(problem, bare):
            self.places = partial(_places_in_workers, problem, Locator(problem), vector)
        else:
            inner = view_from(unwrap(vector), None) if around else view
            self._by_vector = _VectorFollower(vector, vector, inner)
        if self._by_vector is not None:
            self._taps, followers = list(self._by_vector.taps), self._by_vector.followers
        self.follows = bool(followers)  # through a table, where states cannot be asked for
        if followers:
            self.places = partial(places_of, followers, len(problem.index))
        for member, core in zip(played.members, cores, strict=True):
            for wrapper in Stack(member, core).having(Role.OTHER)[:1] * played.may_hide:
                self._taps += _Passing(wrapper, core).taps

    def _follow(self, played: Played, knows_rewards: bool) -> list[Follower]:
        problem = played.view.problem.root
        rule, followers = Filter(View.of(problem)), []
        for member, core in zip(played.members, played.cores, strict=True):
            shows = core if problem.captured else holder_of_p(Stack(core))
            followers.append(follower := Follower(rule, Stack(shows).action_masks))
            self._taps.append((shows, "reset", follower.after_reset))
            self._taps.append((shows, "step", follower.after_shown))
            if knows_rewards and (payer := _payer(member)) is not None:
                self._taps.append((payer, "step", follower.after_paid))
            self._taps.append((member, "step", follower.after_step))
        return followers

    def watch(self, env: Any, method: str, *args: Any, **named: Any) -> Any:
        """Call that method of `env`, which steps or resets it."""
        if not self._taps:
            return getattr(env, method)(*args, **named)
        if self._by_vector is not None:
            self._by_vector.restarted = (named.get("options") or {}).get("reset_mask")
        with hooking(self._taps):
            return getattr(env, method)(*args, **named)
