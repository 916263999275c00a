"""Wrappers of one environment that only map observations, actions, masks or rewards.

Each is asked about every state, or every reward, of a table that is known already.
"""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ...core.actions import flat_masks, mask_width, parts_given
from ...core.arrays import Array, Bools, Floats
from ...core.heap import Field
from ...core.spaces import is_finite, one_by_one, pack, split
from ...envs.single import OVER_FIELD, SIMULATOR_FIELD, GameEnv, set_simulator, simulator_of
from ...exact.problem import Problem
from ..chance.paths import Chance
from ..fields.field_roles import FieldRole
from ..wrappers.roles import Role
from ..wrappers.stack import Stack
from .caches import Impure, Result
from .in_play import MAX_STEPS, calls_in_play
from .purity import HIDDEN, PureCalls
from .unwrapped import (
    ArrayMap,
    Tabulated,
    Unwrapped,
    as_game_actions,
    every_action,
    refusing,
    with_rewards,
)

STATE = "s"  # where environments with a `P` table keep their state, by toy-text's convention


class KnownTable(NamedTuple):
    """The problem of a layer that needs no capture: one of our games, or a `P` table."""

    problem: Problem
    limit: int | None = None
    hidden: frozenset[Field] = frozenset()  # the fields that vary, and that we cannot set
    reward_types: frozenset[type] = frozenset({float})  # those in which `step` gives rewards


def _stepped(*_: object, **__: object) -> NoReturn:
    raise Impure("steps or resets the environment inside it")


class _StateCalls(PureCalls):
    """Calls of the wrappers' mappings, with the bare environment put in each state in turn."""

    def __init__(self, stack: Stack, table: KnownTable) -> None:
        super().__init__(stack.layers)
        self._stack, self._table = stack, table
        for wrapper in stack.having(Role.COUNTS, Role.RECORDS, Role.LIMITS, Role.SCALES):
            self.forbid(wrapper, HIDDEN)
        self.forbid_fields(table.hidden)
        state = Field(type(stack.bare), STATE)
        if not isinstance(stack.bare, GameEnv) and state not in table.hidden:
            self.visited = state
            self.roles.known[state] = FieldRole.STATE
            self.roles.vary((self.namespace(stack.bare), STATE))

    def _prepare(self, chance: Chance | None) -> None:
        super()._prepare(chance)
        bare = self._stack.bare
        vars(bare).update(step=_stepped, reset=_stepped)
        if isinstance(bare, GameEnv):
            set_simulator(bare, copy.copy(simulator_of(bare)))

    def _visiting(self, states: Array) -> Iterator[int]:
        bare = self._stack.bare
        if isinstance(bare, GameEnv):
            yield from simulator_of(bare).tour(states)
            return
        for i, number in enumerate(states[0].tolist()):
            if self.visited:
                vars(bare)[STATE] = number
            yield i

    def _in_each(self, states: Array, call: Callable[[int], Result]) -> list[Result]:
        """Return `call(i)` for each i, with the environment in state i."""

        def checked(i: int) -> Result:
            result = call(i)
            if vars(self._stack.bare)[STATE] != states[0, i]:
                raise Impure("changes the environment inside it")
            return result

        return self.run(partial(self._visiting, states), checked if self.visited else call)

    def check_by_play(self) -> None:
        """Require of the mappings the answers that they give in real play."""
        stack, bare = self._stack, self._stack.bare

        def read_state() -> Array:
            if isinstance(bare, GameEnv):
                return simulator_of(bare).states()[:, 0].copy()
            return np.array([vars(bare).get(STATE, 0)])

        def ask_for_masks(record: Callable[..., object]) -> None:
            if stack.action_masks is not None:
                record(stack.action_masks)

        if calls := calls_in_play(stack.env, stack.wrappers, MAX_STEPS, ask_for_masks, read_state):
            states = np.stack([each.state for each in calls], axis=1)
            if not all(self._in_each(states, lambda i: calls[i].repeats())):
                raise Impure("answers otherwise in real play")

    def observations(self, states: Array) -> Array:
        """Return the wrapped observation of each state, packed."""
        space, interface = self._stack.env.observation_space, self._table.problem.interface
        changes = [each.observation for each in reversed(self._stack.having(Role.OBSERVATION))]
        inner, packed = interface.observation_space, interface.observations(states)

        def call(i: int) -> list[Array]:
            observation = _chained(changes, one_by_one(inner, packed[i : i + 1])[0])
            return [np.array(part) for part in split(space, observation)]

        columns = [np.array(part) for part in zip(*self._in_each(states, call), strict=True)]
        if any(column.dtype.kind not in "iufbU" for column in columns):
            raise Impure("gives values that are not plain arrays")
        return pack(space, columns)

    def actions(self, states: Array, actions: Array) -> Array:
        """Return the game's own actions for the agent's, of which each state has a row."""
        space, names = self._stack.env.action_space, ", ".join(self._stack.changing)
        changes = [wrapper.action for wrapper in self._stack.having(Role.ACTION)]
        given = actions.reshape(-1, *space.shape).astype(float if space.shape else space.dtype)
        inner = self._table.problem.interface.action_space

        def call(i: int) -> list[Array]:
            return list(map(np.array, parts_given(inner, _chained(changes, given[i].copy()))))

        by_part = zip(*self._in_each(states.repeat(actions.shape[1], axis=1), call), strict=True)
        taken = pack(inner, list(by_part))
        return as_game_actions(self._table.problem, taken, actions.shape, names)

    def masks(self, states: Array) -> Bools:
        """Return what `action_masks` gives in each state."""
        ask, space = self._stack.action_masks, self._stack.env.action_space
        assert ask is not None
        masks = np.array(self._in_each(states, lambda _: flat_masks(space, ask())))
        if masks.shape[1] != mask_width(space):
            raise Impure("has masks that do not fit its actions")
        return masks


class _NoState:
    """A stand-in for the simulator of one of our games, while wrappers are asked about rewards."""

    def __getattr__(self, name: str) -> NoReturn:
        raise Impure("reads the state of the environment inside it")


class _RewardCalls(_StateCalls):
    """Calls about rewards alone, in which the wrappers may read nothing that changes."""

    def __init__(self, stack: Stack, table: KnownTable) -> None:
        state = Field(type(stack.bare), OVER_FIELD if isinstance(stack.bare, GameEnv) else STATE)
        super().__init__(stack, table._replace(hidden=table.hidden | {state}))

    def _prepare(self, chance: Chance | None) -> None:
        super()._prepare(chance)
        if isinstance(self._stack.bare, GameEnv):
            vars(self._stack.bare)[SIMULATOR_FIELD] = _NoState()

    def rewards(self, rewards: Floats) -> Floats:
        """Return the wrapped rewards, each the same in any type that `step` may give it in."""
        changes = [wrapper.reward for wrapper in reversed(self._stack.having(Role.REWARD))]
        if not all(issubclass(kind, int | float | np.generic) for kind in self._table.reward_types):
            raise Impure("is given rewards that are not plain numbers")

        def call(reward: float) -> float:
            typed = [kind(reward) for kind in self._table.reward_types if kind(reward) == reward]
            first, *others = (float(_chained(changes, each)) for each in typed or [reward])
            if any(each != first for each in others):
                raise Impure("goes by the type of a reward")
            return first

        return np.array(self.run(rewards.tolist, call))


def _chained(changes: list[Callable[[Any], object]], value: Any) -> Any:
    for change in changes:
        value = change(value)
    return value


def _looked_up(table: ArrayMap, states: Array, actions: Array) -> Array:
    return np.take_along_axis(table(states), actions, axis=1)


def through_wrappers(stack: Stack, table: KnownTable) -> tuple[Unwrapped, set[Field]]:
    """Return the table under the wrappers of `stack`, and the fields that had no effect on that.

    Raises:
        Impure: if the wrappers must be captured.
    """
    problem, space, names = table.problem, stack.env.action_space, ", ".join(stack.changing)
    observing = _StateCalls(stack, table) if stack.having(Role.OBSERVATION) else None
    masking = _StateCalls(stack, table) if stack.has_own_masks else None
    acting = _StateCalls(stack, table) if stack.having(Role.ACTION) else None
    rewarding = _RewardCalls(stack, table) if stack.having(Role.REWARD) else None
    asked = [each for each in (observing, masking, acting, rewarding) if each is not None]
    for each in asked:
        each.peers = [other for other in asked if other is not each]

    def by_state(function: ArrayMap, with_finals: bool) -> ArrayMap:
        if problem.grid is None:
            return Tabulated(problem, function, with_finals)
        return partial(refusing, names, function)

    observation = by_state(observing.observations, True) if observing else None
    mask, action = by_state(masking.masks, False) if masking else None, None
    if acting and (offered := every_action(problem, space)) is not None:
        action = partial(_looked_up, by_state(partial(acting.actions, actions=offered), False))
    elif acting:
        action = partial(refusing, names, acting.actions)
    found = Unwrapped.of(with_rewards(problem, rewarding.rewards) if rewarding else problem)
    if problem.tabular and is_finite(space):
        _StateCalls(stack, table).check_by_play()
    unused = {field for each in asked for field in each.unused()}
    unused -= {field for each in asked for field in each.roles.known.keys() - each.unused()}
    return replace(found, observation=observation, action=action, mask=mask), unused
