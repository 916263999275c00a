"""The problem of an environment that is really played, and the wrappers that only its agent needs.

A frame stack changes what an agent sees and nothing else, so the problem beneath it is the one to
measure against. The same goes for any wrapper of observations that cannot be captured.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

import gymnasium as gym

from ..core.checks import InputError, probability
from ..core.randomness import replaced
from ..games.captured import CapturedMDP
from ..policies.view import View, refusal, scaling_of
from .discounts import playing_under
from .single_envs import unwrap_single
from .unwrapped import Unwrapped, shortest
from .vectors import shared, unwrap
from .views import checked_view, view_from
from .wrappers.stack import Role, Stack, VectorStack, library_stepper
from .wrappers.vector_mappings import (
    MONITORS,
    SHOWING,
    parts_of,
    single_spaces,
    under_rewards,
    vector_stepper,
)
from .wrappers.vector_mappings_in_play import check_mappings

# These show the agent all that the environment inside them does, and no more.
_FAITHFUL = (
    gym.wrappers.FrameStackObservation,
    gym.wrappers.FlattenObservation,
    gym.wrappers.NormalizeObservation,
    gym.wrappers.ReshapeObservation,
    gym.wrappers.RescaleObservation,
)
_FAITHFUL_VECTORS = {"VecFrameStack", "VecNormalize", "VecTransposeImage", "NormalizeObservation"}
_PAYING_VECTORS = {"VectorRewardWrapper", "NormalizeReward"}


class Played(NamedTuple):
    view: View  # of the problem; without the wrappers that were peeled off, if any
    layers: Sequence[Any] = ()  # as `VectorStack.vectors`
    members: Sequence[Any] = ()  # the single environments in this process
    peeled: int = 0  # how many wrappers were taken off each of those
    agent_view: View | None = None  # where some were, the spaces that its agent has
    may_hide: bool = False  # whether those may keep something from the agent
    may_pay: bool = False  # whether they normalise its rewards
    discount: float | None = None  # as it was asked for

    @property
    def stack(self) -> VectorStack:
        """The environment that is played, taken apart."""
        return VectorStack((self.layers or self.members)[0])

    @property
    def cores(self) -> list[Any]:
        return [_core(each, self.peeled) for each in self.members]


def _core(env: Any, peeled: int) -> Any:
    for _ in range(peeled):
        env = env.env
    return env


def _depths(member: Any) -> Iterator[tuple[int, bool]]:
    """How many wrappers could come off, and whether the last of them is a library's frame stack."""
    stack = Stack(member)
    for depth, (wrapper, role) in enumerate(zip(stack.wrappers, stack.roles, strict=True), 1):
        if role is Role.ACTION or wrapper.action_space != wrapper.env.action_space:
            return
        if role in (Role.OBSERVATION, Role.OTHER):
            yield depth, library_stepper(wrapper) == "FrameStackObservation"


def _paid_core(outer: Stack) -> Unwrapped:
    """The environment inside the wrappers of `outer`, under those of them that change rewards."""
    env = outer.bare
    with ExitStack() as stack:
        for wrapper, role in zip(outer.wrappers[::-1], outer.roles[::-1], strict=True):
            if role is Role.REWARD:
                stack.enter_context(replaced(wrapper, "env", env))
                env = wrapper
            elif role is Role.OTHER:  # it is not stepped, so what it keeps must not be read
                stack.callback(setattr, wrapper, "__dict__", vars(wrapper))
                wrapper.__dict__ = {"env": wrapper.env}
        return unwrap_single(env)


def _problem_beneath(outer: list[Stack], layers: list[Any], discount: float | None) -> View:
    """`outer` has the wrappers that come off each member, if the members are in this process."""
    if len({(each.changing, each.limit) for each in outer}) > 1:
        raise InputError("The environments in this vector differ. Pass one of them.")
    found = shared(list(map(_paid_core, outer))) if outer else unwrap(layers[-1])
    for wrapper in layers[-2::-1]:
        if vector_stepper(wrapper) == "VectorRewardWrapper":
            found = under_rewards(found, wrapper)
    limit = shortest(found.horizon, outer[0].limit if outer else None)
    return view_from(replace(found, horizon=limit), discount)


def peeled_view(env: Any, depth: int, discount: float | None = None) -> Played:
    """Take off every wrapper around a vector, and `depth` of those around each environment."""
    layers, members = parts_of(env)
    around = [(wrapper, vector_stepper(wrapper)) for wrapper in layers[:-1]]
    for wrapper, stepper in around:
        if stepper not in MONITORS | SHOWING | _FAITHFUL_VECTORS | _PAYING_VECTORS:
            raise refusal(type(wrapper).__name__, "steps a vector in a way that cannot be followed")
    outer = [Stack(each, _core(each, depth)) for each in members]
    view = _problem_beneath(outer, layers, discount)
    check_mappings(env, ["rewards"])

    changing = outer[0].having(Role.OBSERVATION, Role.OTHER) if outer else []
    unknown = [each for each in changing if type(each) not in _FAITHFUL]
    unknown += [wrapper for wrapper, stepper in around if stepper in SHOWING - _FAITHFUL_VECTORS]
    game = view.problem.game
    if (
        unknown
        and isinstance(game, CapturedMDP)
        and (game.is_upper_bound or not game.certain.all())
    ):
        raise refusal(type(unknown[0]).__name__, "may show state that is otherwise hidden")
    agent_view = replace(
        view,
        observation_space=single_spaces(env)[0] if layers else env.observation_space,
        scaling=next((scaling_of(w) for w, stepper in around if stepper == "VecNormalize"), None),
        is_played=True,
    )
    pays = any(stepper == "NormalizeReward" for _, stepper in around)
    pays |= any(each.having(Role.SCALES) for each in outer)
    return Played(view, layers, members, depth, agent_view, bool(unknown), pays)


def played_view(env: Any, discount: float | None = None) -> Played:
    """`env` is made already."""
    discount = None if discount is None else probability("discount", discount)
    with playing_under(env, discount) as left:
        return _least_peeled(env, left)._replace(discount=discount)


def _least_peeled(env: Any, discount: float | None) -> Played:
    """Frame stacks come off first, and others only if need be."""
    layers, members = parts_of(env)
    depths = list(_depths(members[0])) if members else []
    stacked = [depth for depth, is_stack in depths if is_stack][-1:]
    if not stacked and "VecFrameStack" in map(vector_stepper, layers):
        stacked = [0]
    # Someone's own wrapper outside a stack may change more than observations.
    is_plain = not (stacked and members) or all(
        type(each) in _FAITHFUL
        for each in Stack(members[0], _core(members[0], stacked[0])).having(Role.OTHER)
    )
    first: list[int | None] = [*stacked, None] if is_plain else [None]
    refusals = []
    for depth in dict.fromkeys([*first, *(depth for depth, _ in depths)]):
        try:
            if depth is None:
                return Played(checked_view(env, discount), layers, members, 0)
            return peeled_view(env, depth, discount)
        except InputError as refused:
            refusals.append(refused)
    raise refusals[0]
