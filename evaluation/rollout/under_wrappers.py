"""Playing an SB3 model under any wrappers, and scoring it by what reaches the game inside them.

The wrappers may repeat, replace or draw actions, and show and pay whatever they like. The game's
simulators report each action that they really take and each reward that they pay, and the estimate
is made from those alone.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ...capture.played import Played
from ...capture.wrappers.vector_mappings import parts_of
from ...core.arrays import Array
from ...core.checks import InputError
from ...core.randomness import seeded_globally
from ...core.spaces import read_batch
from ...envs.simulators.base import Simulator, watched_by
from ...exact.actions import DiscreteActions
from ...exact.problem import Problem
from ...policies.adapt import as_policy
from ...policies.functions import PredictAdapter
from ...policies.view import View, scaling_of
from .costs import Places
from .episodes import FAINT, LONGEST, Step
from .estimate import Estimate, Tally
from .players import Move
from .tracking import Locator

WAVES = 30  # at least so many, since the episodes of one wave may depend on each other
FEWEST_TRIED, MAX_TRIED = 64, 2000  # steps of a vector in `try_out`


def _adapted(model: Any, env: Any, view: View) -> PredictAdapter:
    normalisers = (each for each in parts_of(env)[0] if "ret_rms" in vars(each))
    as_wrapped = replace(
        view,
        observation_space=env.observation_space,
        action_space=env.action_space,
        scaling=next(map(scaling_of, normalisers), None),
        is_played=True,
    )
    policy = as_policy(model, as_wrapped)
    assert isinstance(policy, PredictAdapter)
    return policy


def _playing(policy: PredictAdapter, env: Any, deterministic: bool) -> Iterator[Array]:
    """Reset an SB3 vector and play on in it. After each step, yield whose episode has ended."""
    observations, memory, starts = env.reset(), None, np.ones(env.num_envs, dtype=bool)
    while True:
        extra: dict[str, Any] = {
            name: starts.copy() if place else memory
            for name, place in policy.playing_names().items()
        }
        if policy.takes_masks:
            extra["action_masks"] = np.stack(env.env_method("action_masks"))
        batch = read_batch(env.observation_space, observations)[0]
        actions, memory = policy.predict(batch, deterministic, **extra)
        observations, _, starts, _ = env.step(actions)
        yield starts


@watched_by(None)
def try_out(model: Any, view: View, env: Any) -> None:
    """Let `model` finish an episode in each of `env`'s environments, greedily and then sampling."""
    policy = _adapted(model, env, view)
    with seeded_globally(0), policy.resting():
        env.seed(0)
        for deterministic in (True, False) if policy.can_sample else (True,):
            has_ended = np.zeros(env.num_envs, dtype=bool)
            steps = islice(_playing(policy, env, deterministic), MAX_TRIED)
            for step, ended in enumerate(steps, 1):
                has_ended |= ended
                if has_ended.all() and step >= FEWEST_TRIED:
                    break


def _refuse_another_state(*_: Any) -> NoReturn:
    raise InputError("a wrapper of observations or actions also sets the game's state")


def _keep_to_usual_starts(simulator: Simulator, rng: np.random.Generator) -> None:
    """Give each episode the real start and fresh luck, whatever a wrapper asks for."""
    reset = simulator.reset

    def usual_reset(where: Array | None = None, options: Any = None) -> None:
        luck = rng.integers(2**64, size=simulator.count, dtype=np.uint64)
        simulator.streams[:] = luck if where is None else np.where(where, luck, simulator.streams)
        reset(where)

    vars(simulator).update(
        reset=usual_reset, restore=_refuse_another_state, set_random_starts=lambda _: None
    )


class _Decisions(NamedTuple):
    """The last axis of each runs over the decisions."""

    episode: Array
    step: Array
    at: Array  # as in `Places`
    action: Array
    reward: Array
    terminated: Array


class _Scorekeeper:
    """An `Onlooker` that writes down the first episode of each of a vector's environments."""

    def __init__(self, problem: Problem, simulators: list[Simulator]) -> None:
        self._problem, self._locate = problem, Locator(problem.root)
        ends = np.cumsum([each.count for each in simulators]).tolist()
        self._places = {
            id(each): slice(end - each.count, end)
            for each, end in zip(simulators, ends, strict=True)
        }
        self._episodes, self._steps = np.zeros((2, ends[-1]), np.int64)
        self._decisions: list[_Decisions] = []
        self.live = np.zeros(ends[-1], dtype=bool)
        self._longest: float = problem.objective.horizon or math.inf
        if problem.objective.horizon is None and problem.objective.discount < 1:
            self._longest = 1 + math.log(FAINT) // math.log(
                max(problem.objective.discount, FAINT / 2)
            )

    def begin(self, first: int, count: int) -> None:
        """Count the next episodes of the first `count` environments, numbered from `first`."""
        places = np.arange(len(self.live))
        self._episodes[:], self._steps[:], self.live[:] = first + places, 0, places < count

    def restart(self, simulator: Simulator, where: Array) -> None:
        own = self._places.get(id(simulator))
        if own is not None and (where & self.live[own] & (self._steps[own] > 0)).any():
            raise InputError(
                "a wrapper of observations or actions also ends episodes before the game does. "
                "End them in a wrapper of its own, which is then left out"
            )

    def cut(self, simulator: Simulator, where: Array) -> None:
        """The steps are counted here."""

    def step(self, simulator: Simulator, actions: Array, restart: Array) -> tuple[Array, Array]:
        own = self._places.get(id(simulator))
        if own is None or not (live := self.live[own].copy()).any():
            return simulator._step(actions, restart)
        at = self._locate(simulator)
        rewards, done = simulator._step(actions, restart)
        every = self._episodes[own], self._steps[own], at, actions, rewards, done
        self._decisions.append(_Decisions(*(each[..., live] for each in every)))
        self._steps[own] += live
        self.live[own] = live & ~done & (self._steps[own] < self._longest)
        return rewards, done

    def steps(self, episodes: int) -> Iterator[Step]:
        """Yield what was written down, as if all the episodes had been played side by side."""
        problem = self._problem
        every = _Decisions(
            *(np.concatenate(x, axis=-1) for x in zip(*self._decisions, strict=True))
        )
        order = np.argsort(every.step)
        for step, taken in enumerate(np.split(order, np.cumsum(np.bincount(every.step))[:-1])):
            live, by_episode = np.zeros(episodes, dtype=bool), np.full(episodes, taken[0])
            live[every.episode[taken]], by_episode[every.episode[taken]] = True, taken
            now = _Decisions(*(each[..., by_episode] for each in every))
            is_discrete = isinstance(problem.action_space, DiscreteActions)
            actions = now.action if is_discrete else now.action[:, None]
            is_last = step + 1 == self._longest
            yield Step(
                first=0,
                step=step,
                weight=problem.objective.discount**step,
                live=live,
                places=Places(now.at),
                move=Move(actions, actions),
                rewards=now.reward,
                terminated=now.terminated,
                truncated=np.full(episodes, is_last),
                is_cut=is_last and problem.objective.horizon is None,
            )


def estimate_under_wrappers(
    make: Callable[[int], Any],
    view: View,
    model: Any,
    episodes: int,
    rng: np.random.Generator,
    deterministic: bool,
) -> Estimate:
    """Estimate the value of `model` in the problem of `view`.

    Args:
        make: gives a throwaway SB3 vector of that problem's own environments, under wrappers. It
            is asked for a number of them, but may give another.
    """
    widest = max(1, episodes // WAVES)
    env = make(min(widest, 64))
    layers, members = parts_of(env)
    simulators = [each.unwrapped._simulator for each in members] or [layers[-1]._batch.simulator]
    for simulator in simulators:
        _keep_to_usual_starts(simulator, rng)
    policy, keeper = _adapted(model, env, view), _Scorekeeper(view.problem, simulators)
    width = min(env.num_envs, widest)
    env_seed, global_seed = rng.integers(2**31, size=2).tolist()
    with seeded_globally(global_seed), policy.resting(), watched_by(keeper):
        env.seed(env_seed)
        for first in range(0, episodes, width):
            keeper.begin(first, min(width, episodes - first))
            steps = islice(
                _playing(policy, env, deterministic), view.problem.objective.horizon or LONGEST
            )
            if all(keeper.live.any() for _ in steps):
                raise InputError("an episode of the game did not end. Give the game a time limit")
    tally = Tally(view, episodes)
    for step in keeper.steps(episodes):
        tally.add(step)
    return Estimate(Played(view, [], [], 0), tally, width, policy)
