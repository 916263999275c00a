"""A PettingZoo environment as a Gymnasium one, whose agent makes every seat's moves in turn.

It plays as PettingZoo's own loops do, for as long as `agents` lists anyone. So an AEC agent is paid
the rewards that `last()` gives it, and a Parallel agent those that `step` returns.
"""

import copy
import inspect
from collections.abc import Hashable
from typing import Any, NamedTuple, TypeAlias

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ...core.actions import numbers_taken, why_not_listed
from ...core.arrays import Array, Bools, hashable
from ...core.checks import InputError
from ...core.spaces import Space, action_sizes, allowed_actions, join, parts
from ..calls.interface import action_makers
from ..wrappers.masks import KEY, masks_given
from ..wrappers.roles import is_aec

Zoo: TypeAlias = Any  # an AECEnv or a ParallelEnv
Step: TypeAlias = tuple[Any, float, bool, bool, dict[str, Any]]
MAX_IDLE_EPISODES = 200  # in which a seat has no turn, before its policy is tried in our simulator
OVER = -1  # in place of the seat to move


class Turn(NamedTuple):
    """What a seat is given when it is to act."""

    seat: int
    observation: Any
    info: Any


class Header(NamedTuple):
    """The first part of the referee's observation; or of a batch, with a row for each."""

    mover: Array
    has_masks: Array
    paid: Array  # by seat
    cut: Array  # by seat
    flags: Array  # the mover's masks

    @classmethod
    def of(cls, numbers: Array, seats: int) -> "Header":
        paid, cut, flags = np.split(numbers[..., 2:], [seats, 2 * seats], axis=-1)
        return cls(numbers[..., 0].astype(np.int64), numbers[..., 1] > 0, paid, cut > 0, flags > 0)


def _blank(space: Space) -> Any:
    """Return what stands in for a seat's observation where it is shown nothing."""
    listed = (part for _, part in parts(space))
    return join(space, ("" if p.shape is None else np.zeros(p.shape, p.dtype) for p in listed))


def name_of(game: Zoo) -> str:
    """Return what messages call an environment."""
    bare = game.unwrapped
    return str(getattr(bare, "metadata", {}).get("name") or type(bare).__name__)


def _spaces(game: Zoo, name: str) -> list[Space]:
    try:
        return [getattr(game, name)(agent) for agent in game.possible_agents]
    except Exception as error:
        raise InputError(
            f"{name_of(game)} cannot be solved, since its possible_agents or its {name}() failed "
            f"({type(error).__name__}: {error}). Give it both, as PettingZoo asks."
        ) from error


class Referee(gym.Env[Any, Any]):
    """The agent's observation is a `Header`, and then each seat's own. Its reward is 0.

    Only the mover's own is filled in, and at the end each seat's last. An action is the number of
    one of the mover's.
    """

    def __init__(self, game: Zoo) -> None:
        self.game, self.seen_spaces = game, _spaces(game, "observation_space")
        self.action_spaces, self.agents = _spaces(game, "action_space"), tuple(game.possible_agents)
        for agent, space in zip(self.agents, self.action_spaces, strict=True):
            if why := why_not_listed(space):
                raise InputError(f"{name_of(game)} cannot be solved: for {agent}, {why}")
        self._actions = list(map(action_makers, self.action_spaces))
        self._blanks = tuple(map(_blank, self.seen_spaces))
        self._mask_widths = [sum(action_sizes(space)) for space in self.action_spaces]
        self._size = 2 + 2 * len(self.agents) + max(self._mask_widths)
        header = spaces.Box(-np.inf, np.inf, (self._size,), np.float64)
        self.observation_space = spaces.Tuple([header, *self.seen_spaces])
        self.action_space = spaces.Discrete(max(map(len, self._actions)))
        self._seat, self._finished = OVER, dict[int, tuple[Any, bool]]()

    def _begin(self, seed: int | None, paid: Array) -> Turn | None:
        """Reset the game. Add what is paid to `paid`, and return the next turn if there is one."""
        raise NotImplementedError

    def _move(self, action: Any, paid: Array) -> Turn | None:
        """Make the mover's move, and go on as `_begin` does."""
        raise NotImplementedError

    def book_keeping(self) -> Hashable:
        """Return all of the state that PettingZoo's interface keeps, and not the game's rules."""
        return self._seat, hashable(self._finished)

    def _seat_of(self, agent: Hashable) -> int:
        """Return the seat of an agent that the environment says is in play."""
        if agent not in self.agents:
            raise RuntimeError(f"{agent} is in play, but possible_agents does not list it")
        if (seat := self.agents.index(agent)) in self._finished:
            raise RuntimeError(
                f"{agent} is in play after its episode has ended. An agent that is terminated or "
                "truncated must leave `agents` until the next reset, which it does not under a "
                "wrapper that plays several episodes"
            )
        return seat

    def _finish(self, seat: int, observation: Any, is_terminated: bool) -> None:
        shown = self._blanks[seat] if observation is None else copy.deepcopy(observation)
        self._finished[seat] = shown, not is_terminated

    def _masks(self, turn: Turn) -> Bools | None:
        method = getattr(self.game, "action_masks", None)
        is_for_the_mover = callable(method) and not inspect.signature(method).parameters
        space = self.action_spaces[turn.seat]
        flags = masks_given(method if is_for_the_mover else None, *turn[1:], space)
        if flags is not None and len(flags) != self._mask_widths[turn.seat]:
            raise ValueError(f"its masks have {len(flags)} flags, which do not fit {space}")
        return flags

    def _shown(self, turn: Turn | None, paid: Array) -> Step:
        count, header, shown = len(self.agents), np.zeros(self._size), list(self._blanks)
        self._seat = OVER if turn is None else turn.seat
        header[0], header[2 : 2 + count] = self._seat, paid
        if not np.isfinite(paid).all():
            raise ValueError(f"it paid the rewards {paid.tolist()}")
        legal = np.zeros(max(map(len, self._actions)), dtype=bool)
        if turn is None:
            for seat, (observation, is_cut) in self._finished.items():
                shown[seat], header[2 + count + seat] = observation, is_cut
            return (header, *shown), 0.0, True, False, {KEY: ~legal}
        shown[turn.seat], flags, space = (
            turn.observation,
            self._masks(turn),
            self.action_spaces[turn.seat],
        )
        header[1], first = flags is not None, 2 + 2 * count
        header[first : first + self._mask_widths[turn.seat]] = True if flags is None else flags
        is_plain = flags is None or (isinstance(space, spaces.Discrete) and flags.any())
        allowed = flags if is_plain else allowed_actions(space, np.asarray(flags)[None])[0]
        legal[: len(self._actions[turn.seat])] = True if allowed is None else allowed
        return (header, *shown), 0.0, False, False, {KEY: legal}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._finished, paid = {}, np.zeros(len(self.agents))
        observation, _, is_over, _, info = self._shown(self._begin(seed, paid), paid)
        if is_over:
            raise RuntimeError("its episode was over before anyone had acted")
        return observation, info

    def step(self, action: Any) -> Step:
        paid = np.zeros(len(self.agents))
        return self._shown(self._move(self._actions[self._seat][action](), paid), paid)


class AECReferee(Referee):
    """The referee of an AEC environment. It takes each finished agent's last step at once."""

    def _next_turn(self, paid: Array) -> Turn | None:
        game = self.game
        while game.agents:
            seat = self._seat_of(game.agent_selection)
            observation, reward, terminated, truncated, info = game.last()
            paid[seat] += float(reward)
            if not (terminated or truncated):
                return Turn(seat, observation, info)
            self._finish(seat, observation, terminated)
            game.step(None)
        return None

    def _begin(self, seed: int | None, paid: Array) -> Turn | None:
        self.game.unwrapped._skip_agent_selection = None  # as every episode leaves PettingZoo's own
        self.game.reset(seed=seed)
        return self._next_turn(paid)

    def _move(self, action: Any, paid: Array) -> Turn | None:
        self.game.step(action)
        return self._next_turn(paid)

    def book_keeping(self) -> Hashable:
        return super().book_keeping(), hashable(self.game._cumulative_rewards)


class ParallelReferee(Referee):
    """The referee of a Parallel environment. It steps that once it has every agent's action."""

    def __init__(self, game: Zoo) -> None:
        super().__init__(game)
        self._waiting, self._picks = list[Turn](), dict[Any, Any]()

    def _next_round(self, observations: Any, infos: Any) -> Turn | None:
        agents = {seat: self.agents[seat] for seat in sorted(map(self._seat_of, self.game.agents))}
        masks = {agent: (infos.get(agent) or {}).get(KEY) for agent in agents.values()}
        self._picks, self._waiting = (
            {},
            [
                Turn(seat, observations[agent], {} if masks[agent] is None else {KEY: masks[agent]})
                for seat, agent in agents.items()
            ],
        )
        return self._waiting.pop(0) if self._waiting else None

    def _begin(self, seed: int | None, paid: Array) -> Turn | None:
        return self._next_round(*self.game.reset(seed=seed))

    def _move(self, action: Any, paid: Array) -> Turn | None:
        self._picks[self.agents[self._seat]] = action
        if self._waiting:
            return self._waiting.pop(0)
        observations, rewards, terminated, truncated, infos = self.game.step(dict(self._picks))
        for seat, agent in enumerate(self.agents):
            paid[seat] += float(rewards.get(agent, 0.0))
            if agent in self._picks and (terminated.get(agent) or truncated.get(agent)):
                self._finish(seat, observations.get(agent), terminated.get(agent))
        return self._next_round(observations, infos)

    def book_keeping(self) -> Hashable:
        waiting = [tuple(turn) for turn in self._waiting]
        return super().book_keeping(), hashable(waiting), hashable(self._picks)


def referee_of(game: Zoo) -> Referee:
    """Return the referee of an AEC or a Parallel environment."""
    return (AECReferee if is_aec(game) else ParallelReferee)(game)


class RealSeat(gym.Env[Any, Any]):
    """One seat of the environment itself, against random legal play, in which to try a policy."""

    def __init__(self, referee: Referee, seat: int) -> None:
        self.referee, self._seat = referee, seat
        self.observation_space = referee.seen_spaces[seat]
        self.action_space = referee.action_spaces[seat]

    def _until_its_turn(self, shown: Any, info: dict[str, Any]) -> Step:
        earned, seat = 0.0, self._seat
        while True:
            header = Header.of(shown[0], len(shown) - 1)
            earned += header.paid[seat]
            if header.mover in (seat, OVER):
                flags = header.flags[: sum(action_sizes(self.action_space))]
                given = {KEY: flags} if header.has_masks else {}
                return shown[1 + seat], earned, bool(header.mover == OVER), False, given
            shown, _, _, _, info = self.referee.step(
                self.np_random.choice(np.flatnonzero(info[KEY]))
            )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        for _ in range(MAX_IDLE_EPISODES):
            observation, _, is_over, _, info = self._until_its_turn(*self.referee.reset(seed=seed))
            if not is_over:
                return observation, info
            seed = None
        raise NotImplementedError("random play gives this seat no turn")

    def step(self, action: Any) -> Step:
        number = numbers_taken(self.action_space, [action])[0]
        shown, _, _, _, info = self.referee.step(number)
        return self._until_its_turn(shown, info)
