"""A problem under copies of the wrappers that an SB3 model was trained in.

They decide what the model sees and what its actions do. Rewards, time limits and starts stay the
problem's own. The training environment is never stepped, since training may go on.
"""

import copy
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecFrameStack

from ..core.checks import InputError
from ..core.randomness import replaced
from ..core.user_code import takes
from ..envs.sb3_vector import GameVecEnv
from ..envs.single import GameEnv
from ..exact.problem import Problem
from ..policies.view import View
from .door import named_problem
from .fast_copies import environment_for
from .missing_info import GuardInfo, missing_keys
from .vectors import same_rules, unwrap
from .views import view_from
from .workers import pickled_whole, worker_copies
from .wrappers.effects import Effect, Effects
from .wrappers.stack import Role, Stack, role_of
from .wrappers.vector_mappings import MONITORS, parts_of, vector_stepper

WATCHED = 16  # environments that are played at once, to see what wrappers do
_CHANGING = (Role.OBSERVATION, Role.ACTION, Role.OTHER)


class _Noted(NamedTuple):
    """The environments that SB3's models have met during one `noting_environments`."""

    given: list[VecEnv]
    learned_in: dict[float, VecEnv]  # by the model's `start_time`, which its zips keep


_noted: list[_Noted] = []


def _unscorable(why: str) -> InputError:
    return InputError(
        f"This model cannot be scored under the wrappers that it was trained in: {why}. To have it "
        "scored on the game's own observations and actions, return a function of those, such as "
        "lambda observations: model.predict(observations, deterministic=True)[0]."
    )


@contextmanager
def failing_under_wrappers() -> Iterator[None]:
    """Give the way forward with any error that copying or playing the wrappers raises."""
    try:
        yield
    except InputError as error:
        raise _unscorable(str(error).rstrip(".")) from None
    except Exception as error:
        raise _unscorable(f"a copy of them raised {type(error).__name__}: {error}") from error


def _copied(wrapper: Any, stand_ins: dict[int, Any]) -> Any:
    """Return a deep copy whose running statistics stand still. `stand_ins` replace by id."""
    new = object.__new__(wrapper.__class__)
    shared = vars(wrapper).get("class_attributes")  # SB3's, which cannot be copied
    memo = {**stand_ins, id(wrapper): new, id(shared): shared}
    vars(new).update(copy.deepcopy(vars(wrapper), memo))
    if "_update_running_mean" in vars(new):
        new._update_running_mean = False
    if "ret_rms" in vars(new):
        new.training = False
    return new


def _around(env: gym.Env[Any, Any], wrappers: Sequence[Any]) -> gym.Env[Any, Any]:
    """Return `env` under copies of `wrappers`, which run from the innermost outwards."""
    copies: dict[int, Any] = {}
    for wrapper in wrappers:
        inside = Stack(wrapper.env)
        stand_ins = {id(layer): env for layer in inside.wrappers} | {id(inside.bare): env.unwrapped}
        env = copies[id(wrapper)] = _copied(wrapper, stand_ins | copies | {id(wrapper.env): env})
    return env


def _around_vector(env: VecEnv, wrapper: Any) -> VecEnv:
    if vector_stepper(wrapper) == "VecFrameStack":
        stacked = wrapper.stacked_obs
        is_first = getattr(stacked, "channels_first", None)  # a dict's parts have their own
        order = None if is_first is None else "first" if is_first else "last"
        return VecFrameStack(env, stacked.n_stack, order)
    new = _copied(wrapper, {id(layer): env for layer in parts_of(wrapper.venv)[0]})
    new.num_envs = env.num_envs
    if vector_stepper(wrapper) == "VecNormalize":
        new.returns = new.returns[:1].repeat(env.num_envs)
    return new


def _is_users(wrapper: Any) -> bool:
    libraries = "gymnasium.", "stable_baselines3.", "sb3_contrib."
    return not type(wrapper).__module__.startswith(libraries)


@dataclass(frozen=True)
class Training:
    """Each list runs from the innermost wrapper outwards."""

    problem: Problem
    singles: list[Any]  # around each environment
    vectors: list[Any]  # around their vector

    @property
    def is_bare(self) -> bool:
        return not (self.singles or self.vectors)

    @property
    def kinds(self) -> list[type]:
        return [type(each) for each in (*self.singles, *self.vectors)]

    def env(self, count: int, inner: Callable[[], Any] | None = None) -> VecEnv:
        """Return fresh copies of the wrappers, around the problem or around what `inner` makes.

        A user's own wrapper of a vector keeps its number of environments, in place of `count`.
        """
        own = [each for each in self.vectors if vector_stepper(each) is None]
        count = own[0].num_envs if own else count
        sees_info = own or any(role_of(each) is Role.OTHER for each in self.singles)
        missing = missing_keys(self.problem) if sees_info else frozenset()

        def fast_copy() -> gym.Env[Any, Any]:
            made = environment_for(self.problem)
            return GuardInfo(made, missing) if missing else made

        env: VecEnv
        if self.singles or inner or missing:
            env = DummyVecEnv([lambda: _around((inner or fast_copy)(), self.singles)] * count)
        else:
            env = GameVecEnv(self.problem, count)
        for wrapper in self.vectors:
            env = _around_vector(env, wrapper)
        return env

    def view(self) -> View | None:
        """Return the problem as the model meets it, if the wrappers are functions of the state."""
        if not all(
            role_of(each) in (Role.OBSERVATION, Role.ACTION, Role.PASSES) for each in self.singles
        ):
            return None
        if not {*map(vector_stepper, self.vectors)} <= {"VecNormalize", "VecTransposeImage"}:
            return None
        with suppress(Exception):  # whatever keeps them from being listed, they can be played
            found = unwrap(self.env(1))
            # The optimum stays the game's, whatever they hide.
            view = replace(
                view_from(replace(found, observation=None), None), observation=found.observation
            )
            view.best_wrapped_actions()
            return view if view.problem.root is self.problem.root else None
        return None


@dataclass(frozen=True)
class Wrappers:
    """Those of a model's wrappers that its scores depend on."""

    changing: Training  # those that change observations, actions or masks
    played: Training  # the same, with all that a user's own among them may read from inside


@contextmanager
def noting_environments() -> Iterator[None]:
    """Meanwhile a model that does not know its environment, as one loaded again, can be told it."""
    wrap, set_up = BaseAlgorithm._wrap_env, BaseAlgorithm._setup_learn
    given, learned_in = found = _Noted([], {})

    def noted(*arguments: Any, **named: Any) -> VecEnv:
        given.append(wrap(*arguments, **named))
        return given[-1]

    def learning(model: Any, *arguments: Any, **named: Any) -> Any:
        result = set_up(model, *arguments, **named)
        learned_in[model.start_time] = model.env
        return result

    _noted.append(found)
    BaseAlgorithm._wrap_env = staticmethod(noted)  # type: ignore[method-assign]
    try:
        with replaced(BaseAlgorithm, "_setup_learn", learning):
            yield
    finally:
        BaseAlgorithm._wrap_env = staticmethod(wrap)  # type: ignore[method-assign]
        _noted.pop()


def _trained_in(model: Any) -> VecEnv | None:
    """Return where `model`, or the one that it was saved from, last learned, if that was seen."""
    is_known = _noted and isinstance(model, BaseAlgorithm)
    return _noted[-1].learned_in.get(model.start_time) if is_known else None


def _environments_of(model: Any) -> list[VecEnv]:
    """Return the one that `model` has or was trained in, or else those that it may have been."""
    if isinstance(model, BaseAlgorithm) and model.env is not None:
        return [model.env]
    if (trained_in := _trained_in(model)) is not None:
        return [trained_in]
    if not _noted:
        raise _unscorable(
            "it does not know its environment. Return the model that was trained, or import "
            "stable_baselines3 at the top of the agent's file"
        )
    spaces = model.observation_space, model.action_space
    given = {id(env): env for env in _noted[-1].given}.values()
    return [env for env in given if (env.observation_space, env.action_space) == spaces]


def _game_in(member: Any, problem: Problem) -> Any:
    """Return the layer of `member` that is the problem. Those around it are the agent's."""
    stack = Stack(member)
    if isinstance(stack.bare, GameEnv) and (stack.bare._problem.captured or not problem.captured):
        return stack.bare
    changing = [each for each in stack.wrappers if role_of(each) in _CHANGING or _masks(each)]
    if not changing:
        return member
    for layer in [*(each.env for each in reversed(changing)), member]:
        with suppress(InputError):
            if same_rules(named_problem(layer, {}), problem):
                return layer
    raise _unscorable(
        f"no layer of {member} is this game, so its wrappers cannot be told from the game's. Wrap "
        "the environment that the agent is given, or gym.make(env.spec)"
    )


def _masks(wrapper: Any) -> bool:
    return "action_masks" in vars(wrapper) or hasattr(type(wrapper), "action_masks")


def _all_wrappers(env: VecEnv, problem: Problem) -> tuple[Training, Any]:
    """Return all but limits and monitors; and the layer inside them, unless that is a `GameEnv`."""
    (*around, vector), members = parts_of(env)
    stepper = vector_stepper(vector)
    if stepper == "SubprocVecEnv":
        try:
            members = worker_copies(vector)
        except InputError as error:
            why = str(error).rstrip(".")
            raise _unscorable(f"{why[0].lower()}{why[1:]}, or leave the vector open") from None
    elif stepper not in ("DummyVecEnv", "GameVecEnv"):
        raise _unscorable(f"{type(vector).__name__} steps its environments in a way of its own")
    vectors = [each for each in reversed(around) if vector_stepper(each) not in MONITORS]
    if not members:
        return Training(problem, [], vectors), None
    if any({"step", "reset"} & vars(each).keys() for each in Stack(members[0]).layers):
        raise _unscorable("an environment's step or reset was replaced. Write a wrapper for that")
    if len({Stack(each).changing for each in members}) > 1:
        raise _unscorable("the environments of its vector have different wrappers")
    game = _game_in(members[0], problem)
    singles = [
        each
        for each in reversed(Stack(members[0], game).wrappers)
        if role_of(each) not in (Role.LIMITS, Role.RECORDS, Role.COUNTS) or _masks(each)
    ]
    return Training(problem, singles, vectors), None if isinstance(game, GameEnv) else game


def _effects(every: Training, game: Any, play: Callable[[VecEnv], None]) -> list[Effect]:
    """Return what each wrapper does, innermost first. One with its own `step` is watched."""
    by_role = {Role.OBSERVATION: Effect.CHANGES, Role.ACTION: Effect.CHANGES, Role.OTHER: None}
    known = [by_role.get(role_of(each), Effect.NONE) for each in every.singles]
    for each in every.vectors:
        pays_alone = vector_stepper(each) == "VecNormalize" and not each.norm_obs
        by_class = Effect.NONE if pays_alone else Effect.CHANGES
        known.append(by_class if vector_stepper(each) else None)
    if None not in known:
        return [each for each in known if each is not None]
    env = every.env(WATCHED, game and partial(pickle.loads, pickled_whole(game)))
    layers, members = parts_of(env)
    outermost_first = [Stack(each).wrappers[: len(every.singles)] for each in members]
    copies = [*reversed(list(zip(*outermost_first, strict=True)))]
    copies += [(each,) for each in reversed(layers[:-1])]
    watched = {i: Effects(copies[i]) for i, each in enumerate(known) if each is None}
    play(env)
    return [watched[i].seen() if each is None else each for i, each in enumerate(known)]


def _wrappers_in(
    env: VecEnv, masked: bool, problem: Problem, play: Callable[[VecEnv], None]
) -> Wrappers:
    every, game = _all_wrappers(env, problem)
    with failing_under_wrappers():
        listed, effects = every.singles + every.vectors, _effects(every, game, play)
    changing = [
        i
        for i, (each, effect) in enumerate(zip(listed, effects, strict=True))
        if effect is Effect.CHANGES or (masked and _masks(each))
    ]
    last_own = max((i for i in changing if _is_users(listed[i])), default=0)
    readable = [i for i in range(last_own) if effects[i] is Effect.NONE]

    def only(kept: list[int]) -> Training:
        singles = [listed[i] for i in kept if i < len(every.singles)]
        return Training(problem, singles, [listed[i] for i in kept[len(singles) :]])

    return Wrappers(only(changing), only(sorted({*changing, *readable})))


def wrappers_of(model: Any, problem: Problem, play: Callable[[VecEnv], None]) -> Wrappers:
    """Find the wrappers that an SB3 model, or its policy, must be scored under.

    Args:
        play: lets the model play for a while in a vector.
    """
    masked, bare = takes(model.predict, "action_masks"), Training(problem, [], [])
    found = [_wrappers_in(env, masked, problem, play) for env in _environments_of(model)]
    if len(found) > 1 and not all(each.changing.is_bare for each in found):
        raise _unscorable(
            "it does not know which of several environments is its own. Return the model that was "
            "trained, or load it with env=..."
        )
    own, trained_in = found[0] if found else Wrappers(bare, bare), _trained_in(model)
    if trained_in is not None and model.env not in (None, trained_in):  # it was given another since
        then = _wrappers_in(trained_in, masked, problem, play)
        return own if then.changing.kinds == own.changing.kinds else then
    return own
