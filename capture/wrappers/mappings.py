"""The quick way with wrappers that only map observations, actions, masks or rewards: each is
asked about every state, or every reward, of a table that is known already."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import numpy as np
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence

from ...core.arrays import Array
from ...core.heap import Field
from ...core.spaces import action_sizes, one_by_one, pack, split
from ...envs.single import GameEnv
from ...exact.actions import BoxActions
from ...exact.problem import Problem
from ...policies.view import refusal
from ..chance.branches import Chance
from ..state.field_roles import FieldRole
from ..unwrapped import KnownTable, Tabled, Unwrapped, games_own
from .caches import Impure
from .mappings_in_play import PlayedCall, calls_in_play
from .purity import HIDDEN, PureCalls
from .rewards import paying
from .stack import Role, Stack, library_owner

STATE = "s"  # where environments with a `P` table keep their state, by toy-text's convention


def _stepped(*_: Any, **__: Any) -> NoReturn:
    raise Impure("steps or resets the environment inside it")


class _Wrappers(PureCalls):
    def __init__(self, stack: Stack, problem: Problem, hidden: frozenset[Field]) -> None:
        """`hidden` are the bare environment's fields that vary, and that we cannot set."""
        super().__init__(stack.layers)
        self.stack, self.problem, self._own = stack, problem, Unwrapped.of(problem)
        for wrapper in stack.having(Role.COUNTS, Role.RECORDS, Role.LIMITS, Role.SCALES):
            self.forbid(wrapper, HIDDEN)
        bare = self.namespace(stack.bare)
        self._sets_state = not isinstance(stack.bare, GameEnv) and (
            Field(bare.kind, STATE) not in hidden
        )
        self.forbid_fields(hidden)
        if self._sets_state:
            self.levels.known[Field(bare.kind, STATE)] = FieldRole.STATE
            self.levels.vary((bare, STATE))

    def read(self) -> set[Field]:
        """The fields that the calls so far are known to have used."""
        return self.levels.known.keys() - self.unused()

    def _is_visited(self, field: Field) -> bool:
        return self._sets_state and field == Field(type(self.stack.bare), STATE)

    def _prepare(self, chance: Chance | None) -> None:
        super()._prepare(chance)
        bare = self.stack.bare
        vars(bare).update(step=_stepped, reset=_stepped)
        if isinstance(bare, GameEnv):
            bare._simulator = copy.copy(bare._simulator)

    def _visiting(self, states: Array) -> Iterator[int]:
        """Put the bare environment in each state in turn, for wrappers that read it."""
        bare = self.stack.bare
        if isinstance(bare, GameEnv):
            yield from bare._simulator.tour(states)
            return
        for i, number in enumerate(states[0].tolist()):
            if self._sets_state:
                vars(bare)[STATE] = number
            yield i

    def _each(self, states: Array, call: Callable[[int], Any]) -> list[Any]:
        def checked(i: int) -> Any:
            result = call(i)
            if vars(self.stack.bare)[STATE] != states[0, i]:
                raise Impure("changes the environment inside it")
            return result

        return self.run(partial(self._visiting, states), checked if self._sets_state else call)

    def confirm(self, calls: list[PlayedCall]) -> None:
        """Require the answers that were given in real play."""

        def call(i: int) -> None:
            function, _, arguments, result = calls[i]
            if not data_equivalence(function(*copy.deepcopy(arguments)), result, exact=True):
                raise Impure("answers otherwise in real play")

        if calls:
            states = np.stack([each.state for each in calls], axis=1)
            self._each(states, call)

    def see(self, states: Array) -> Array:
        space, inner = self.stack.env.observation_space, self._own.observation_space
        changes = [wrapper.observation for wrapper in reversed(self.stack.having(Role.OBSERVATION))]
        packed = self.problem.interface.observations(states)

        def call(i: int) -> list[Array]:
            seen = one_by_one(inner, packed[i : i + 1])[0]
            for change in changes:
                seen = change(seen)
            return [np.array(part) for part in split(space, seen)]

        columns = [np.array(part) for part in zip(*self._each(states, call), strict=True)]
        if any(column.dtype.kind not in "iufbU" for column in columns):
            raise Impure("gives values that are not plain arrays")
        return pack(space, columns)

    def act(self, states: Array, actions: Array) -> Array:
        """The game's own for the agent's actions, k for each of the n states."""
        space, (count, width) = self.stack.env.action_space, actions.shape
        changes = [wrapper.action for wrapper in self.stack.having(Role.ACTION)]
        given = actions.reshape(-1, *space.shape).astype(float if space.shape else space.dtype)

        def call(i: int) -> Array:
            action = given[i].copy()
            for change in changes:
                action = change(action)
            return np.array(action)

        done = np.array(self._each(states.repeat(width, axis=1), call))
        own = games_own(self.problem, done, (count, width))
        if own is None:
            raise refusal(", ".join(self.stack.changing), "gives actions outside the action space")
        return own

    def mask(self, states: Array) -> Array:
        ask = self.stack.action_masks
        assert ask is not None
        masks = np.array(self._each(states, lambda _: np.array(ask(), dtype=bool).ravel()))
        if masks.shape[1] != sum(action_sizes(self.stack.env.action_space)):
            raise Impure("has masks that do not fit its actions")
        return masks


class _NoState:
    """Stands for the simulator of one of our games, while its wrappers are asked about rewards."""

    def __getattr__(self, name: str) -> NoReturn:
        raise Impure("reads the state of the environment inside it")


class _RewardWrappers(_Wrappers):
    """They are asked about rewards alone, so they may read nothing that changes."""

    def __init__(self, stack: Stack, table: KnownTable) -> None:
        kind, self._types = type(stack.bare), table.reward_types
        state = Field(kind, "_over" if isinstance(stack.bare, GameEnv) else STATE)
        super().__init__(stack, table.problem, table.hidden | {state})

    def _prepare(self, chance: Chance | None) -> None:
        super()._prepare(chance)
        if isinstance(self.stack.bare, GameEnv):
            vars(self.stack.bare)["_simulator"] = _NoState()

    def pay(self, rewards: Array) -> Array:
        changes = [wrapper.reward for wrapper in reversed(self.stack.having(Role.REWARD))]
        if not all(issubclass(kind, int | float | np.generic) for kind in self._types):
            raise Impure("is given rewards that are not plain numbers")

        def paid(reward: Any) -> float:
            for change in changes:
                reward = change(reward)
            return float(reward)

        def call(reward: float) -> float:
            typed = [kind(reward) for kind in self._types if kind(reward) == reward]
            first, *others = map(paid, typed or [reward])
            if any(each != first for each in others):
                raise Impure("goes by the type of a reward")
            return first

        return np.array(self.run(rewards.tolist, call))


def _refusing(names: str, function: Callable[..., Array], *args: Array) -> Array:
    """Where there is no table to follow them on, impure wrappers are refused."""
    try:
        return function(*args)
    except Impure as impure:
        raise refusal(names, str(impure)) from None


def _looked_up(table: Tabled, states: Array, actions: Array) -> Array:
    return np.take_along_axis(table(states), actions, axis=1)


def has_own_masks(stack: Stack) -> bool:
    """Whether they are other than those of our environment."""
    return stack.action_masks is not None and library_owner(stack.action_masks) != "GameEnv"


def through_wrappers(stack: Stack, table: KnownTable) -> tuple[Unwrapped, set[Field]]:
    """Also the fields that had no effect. It raises `Impure` where a capture is needed."""
    problem, space, names = table.problem, stack.env.action_space, ", ".join(stack.changing)
    shows, masks, acts = (
        _Wrappers(stack, problem, table.hidden) if is_needed else None
        for is_needed in (
            stack.having(Role.OBSERVATION),
            has_own_masks(stack),
            stack.having(Role.ACTION),
        )
    )
    pays = _RewardWrappers(stack, table) if stack.having(Role.REWARD) else None
    asked = [each for each in (shows, masks, acts, pays) if each is not None]
    for each in asked:
        each.peers = [other for other in asked if other is not each]

    def by_state(function: Callable[[Array], Array], with_finals: bool) -> Any:
        if problem.grid is None:
            return Tabled(problem, function, with_finals)
        return partial(_refusing, names, function)

    see = by_state(shows.see, True) if shows else None
    mask, act = by_state(masks.mask, False) if masks else None, None
    if acts:
        if isinstance(space, spaces.Discrete) and space.start == 0 and problem.grid is None:
            offered = np.tile(np.arange(space.n), (len(problem.index), 1))
            act = partial(_looked_up, Tabled(problem, lambda s: acts.act(s, offered), False))
        elif isinstance(problem.action_space, BoxActions) and space.shape == (1,):
            act = partial(_refusing, names, acts.act)
        else:
            raise Impure(f"turns this game's actions into {space}")
    if pays:
        problem = paying(problem, pays.pay)
    if problem.tabular and isinstance(space, spaces.Discrete):
        _Wrappers(stack, table.problem, table.hidden).confirm(calls_in_play(stack, STATE))
    unused = {field for each in asked for field in each.unused()}
    unused -= {field for each in asked for field in each.read()}
    return replace(
        Unwrapped.of(problem, table.limit), observation=see, action=act, mask=mask
    ), unused
