"""Wrappers around a whole vector of environments: applied if they only map a batch, or refused."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ...core.arrays import Array
from ...core.checks import InputError
from ...core.randomness import replaced
from ...core.spaces import Space, all_actions, columns, pack, parts, split, unpack
from ...policies.view import refusal, scaling_of
from ..chance.branches import Chance
from ..unwrapped import Tabled, Unwrapped, games_own
from .caches import Impure
from .purity import PureCalls
from .rewards import paying
from .stack import Stack, library_owner, library_stepper, normalising

MONITORS = {"VectorWrapper", "RecordEpisodeStatistics", "RecordVideo", "HumanRendering"}
MONITORS |= {"DictInfoToList", "VecMonitor", "VecCheckNan", "VecVideoRecorder"}
MONITORS |= {"VectorRegret", "VecRegret"}
SHOWING = {"VectorObservationWrapper", "VectorizeTransformObservation", "NormalizeObservation"}
REWARDS = spaces.Box(-np.inf, np.inf, (), np.float64)
ALONE = 4  # rows that a wrapper is asked about without any others


def inner_of(env: Any) -> Any:
    """What a vector wrapper wraps; None for anything else."""
    if isinstance(env, gym.vector.VectorWrapper):
        return env.env
    is_sb3 = any(kind.__name__ == "VecEnvWrapper" for kind in type(env).__mro__)
    return env.venv if is_sb3 else None


def vector_stepper(env: Any) -> str | None:
    """`library_stepper` for a vector environment or wrapper, of Gymnasium's or of SB3's."""
    if isinstance(env, gym.vector.VectorEnv):
        return library_stepper(env)
    pays = ("normalize_reward",) * hasattr(type(env), "normalize_reward")  # in a `VecNormalize`
    return library_stepper(env, ("step", "step_async", "step_wait", "reset", *pays))


def is_vector(env: Any) -> bool:
    return isinstance(env, gym.vector.VectorEnv) or hasattr(type(env), "step_wait")


def parts_of(env: Any) -> tuple[list[Any], list[Any]]:
    """A vector with its wrappers, outermost first; and the single environments in this process."""
    if not is_vector(env):
        return [], [env]
    layers = [env]
    while (inner := inner_of(layers[-1])) is not None:
        layers.append(inner)
    in_process = vector_stepper(layers[-1]) in ("SyncVectorEnv", "DummyVecEnv")
    return layers, list(layers[-1].envs) if in_process else []


def single_spaces(env: Any) -> tuple[Space, Space]:
    if isinstance(env, gym.vector.VectorEnv):
        return env.single_observation_space, env.single_action_space
    return env.observation_space, env.action_space


class _Inside:
    """Stands for the environments inside a wrapper, of which it may only ask the shape."""

    def __init__(self, env: Any) -> None:
        for name in ("observation_space", "action_space"):
            setattr(self, name, getattr(env, name))
            setattr(self, f"single_{name}", getattr(env, f"single_{name}", None))
        self.num_envs = getattr(env, "num_envs", None)

    def __getattr__(self, name: str) -> Any:
        raise Impure(f"reads {name} from the environments inside it")


def _all_inside(wrapper: Any) -> list[Any]:
    """The vectors inside a wrapper, and the layers of each environment in this process."""
    vectors, members = parts_of(inner_of(wrapper))
    return [*vectors, *(layer for each in members for layer in Stack(each).layers)]


class _BatchCalls(PureCalls):
    def __init__(self, wrapper: Any, inside: list[Any]) -> None:
        super().__init__([gym.Env(), wrapper])
        self._inside = [each for each in inside if id(each) in self.heap.numbers]

    def _prepare(self, chance: Chance | None) -> None:
        """Its function may also reach what is inside by a closure or a global."""
        super()._prepare(chance)
        for each in self._inside:
            self.heap.replace(each, _Inside(each))

    def _check_owners(self, owners: list[Any]) -> None:
        """All is the wrapper's own."""


def _batches(rows: Array, size: int) -> list[Array]:
    """The last is filled up with rows from the start."""
    return list(np.resize(rows, (-(-len(rows) // size), size, *rows.shape[1:])))


def packed(space: Space, batch: Any) -> Array:
    """A copy of a vector's batch, which its wrappers may write into again."""
    return pack(space, [np.array(part) for part in split(space, batch)])


def _has_shapes_of(space: Space, rows: Array) -> bool:
    listed = zip(parts(space), columns(rows), strict=True)
    return all(part.shape in (None, column.shape[1:]) for (_, part), column in listed)


def _undeclared(wrapper: Any, what: str) -> InputError:
    space = getattr(wrapper, f"single_{what}_space", None)
    return refusal(
        type(wrapper).__name__,
        f"has other {what}s than its single_{what}_space, {space}, says",
        f"Give it the single_{what}_space of one environment under it.",
    )


def mapped(wrapper: Any, method: str, given: Space, made: Space, rows: Array) -> Array:
    """A wrapper's method for any number of packed rows; it takes `num_envs` at a time."""
    size, name = wrapper.num_envs, type(wrapper).__name__
    batches = _batches(rows, size)
    # Some rows are asked again in other places, and each with only its own copies for company.
    again = [np.roll(np.arange(size) % len(rows), 1)] if size > 1 else []
    picked = np.unique(np.linspace(0, len(rows) - 1, ALONE).astype(int))
    again += [np.full(size, row) for row in picked if size > 1]
    listed, batches = len(batches), [*batches, *(rows[each] for each in again)]

    def call(batch: Array) -> Array:
        if hasattr(wrapper, "same_out"):  # Gymnasium's own buffer for the result
            wrapper.out = gym.vector.utils.create_empty_array(made, size)
        return packed(made, getattr(wrapper, method)(unpack(given, batch)))

    field = "env" if isinstance(wrapper, gym.vector.VectorWrapper) else "venv"
    inside = _all_inside(wrapper)
    try:
        with replaced(wrapper, field, _Inside(inside[0])):
            results = _BatchCalls(wrapper, inside).run(lambda: batches, call)
    except Impure as impure:
        raise refusal(name, str(impure)) from None
    answers = np.concatenate(results[:listed])[: len(rows)]
    if method == "observations" and not _has_shapes_of(made, answers):
        raise _undeclared(wrapper, "observation")
    for each, result in zip(again, results[listed:], strict=True):
        if answers[each].tobytes() != result.tobytes():
            raise refusal(name, "treats an environment differently by its place, or by the others")
    return answers


def _by_library(function: Any, given: Space, made: Space, rows: Array) -> Array:
    return pack(made, split(made, function(unpack(given, rows))))


def _showing(found: Unwrapped, change: Callable[[Array], Array], wrapper: Any) -> Unwrapped:
    problem, inner = found.problem, found.observation or found.problem.interface.observations

    def see(states: Array) -> Array:
        return change(inner(states))

    names = type(wrapper).__name__, *found.wrappers
    return replace(
        found, observation=Tabled(problem, see) if problem.grid is None else see, wrappers=names
    )


def _acting(found: Unwrapped, wrapper: Any) -> Unwrapped:
    name, outer, inner = type(wrapper).__name__, single_spaces(wrapper)[1], found.action_space
    if wrapper.action_space != gym.vector.utils.batch_space(outer, wrapper.num_envs):
        raise _undeclared(wrapper, "action")

    def act(states: Array, actions: Array) -> Array:
        if isinstance(outer, spaces.Discrete):
            done = mapped(wrapper, "actions", outer, inner, all_actions(outer))[actions]
        else:
            done = mapped(wrapper, "actions", outer, inner, actions.reshape(-1, 1).astype(float))
        if found.action is None:
            own = games_own(found.problem, done, actions.shape)
        elif isinstance(inner, spaces.Discrete) and not np.isin(done, np.arange(inner.n)).all():
            own = None
        else:
            own = found.action(states, done.reshape(actions.shape))
        if own is None:
            raise refusal(name, "gives actions outside the action space")
        return own

    return replace(found, action=act, wrappers=(name, *found.wrappers))


def under_rewards(found: Unwrapped, wrapper: Any) -> Unwrapped:
    """With the rewards that a `VectorRewardWrapper` pays."""
    change = partial(mapped, wrapper, "rewards", REWARDS, REWARDS)
    try:
        return replace(found, problem=paying(found.problem, change))
    except Impure as impure:
        is_finite = found.problem.tabular is not None
        fix = "Wrap each single environment instead." if is_finite else "Remove it."
        raise refusal(type(wrapper).__name__, str(impure), fix) from None


def _applied(found: Unwrapped, wrapper: Any) -> Unwrapped:
    name, is_gym = type(wrapper).__name__, isinstance(wrapper, gym.vector.VectorWrapper)
    stepper, given = vector_stepper(wrapper), found.observation_space
    made = single_spaces(wrapper)[0]

    def by_method(method: str) -> Callable[[Array], Array]:
        if library_owner(getattr(wrapper, method)) == stepper and not is_gym:
            return partial(_by_library, getattr(wrapper, method), given, made)
        return partial(mapped, wrapper, method, given, made)

    own_masks = vars(wrapper).get("action_masks", getattr(type(wrapper), "action_masks", None))
    if own_masks is not None and library_owner(own_masks) is None:
        raise refusal(name, "gives masks for a whole vector", "Wrap each single environment.")
    if stepper in MONITORS:
        return found
    if stepper == "VectorRewardWrapper":
        return under_rewards(found, wrapper)
    if stepper == "NormalizeReward":
        return replace(found, normalisers=(normalising(wrapper), *found.normalisers))
    if stepper == "VecNormalize":
        normalisers = wrapper.normalize_reward, *found.normalisers
        found = replace(found, normalisers=normalisers, scaling=scaling_of(wrapper))
        if not wrapper.norm_obs:
            return found
        return _showing(found, by_method("normalize_obs"), wrapper)
    if stepper == "VecTransposeImage":
        return _showing(found, by_method("transpose_observations"), wrapper)
    if stepper in SHOWING:
        return _showing(found, by_method("observations"), wrapper)
    if stepper == "VectorActionWrapper":
        return _acting(found, wrapper)
    raise refusal(
        name,
        "steps a whole vector of environments in a way that cannot be followed",
        "Wrap each single environment instead. Under VecFrameStack, exactgym.estimate scores an "
        "agent by playing episodes, as does `evaluate --episodes N`.",
    )


def through_vector_wrapper(found: Unwrapped, wrapper: Any) -> Unwrapped:
    observation_space, action_space = single_spaces(wrapper)
    found = _applied(found, wrapper)
    return replace(found, observation_space=observation_space, action_space=action_space)
