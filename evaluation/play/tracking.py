"""Knowing which state a real environment is in, while someone else plays it.

Our own environments are asked. Any other is followed through its table, from all that it shows.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, partial
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from ...core.arrays import Array, Lookup
from ...core.checks import InputError
from ...core.spaces import action_numbers, one_by_one, read_batch
from ...envs.simulators.table import TableSimulator
from ...envs.single import GameEnv
from ...envs.unwrap.p_tables import holder_of_p
from ...envs.unwrap.played import Played
from ...envs.unwrap.stack import Role, Stack
from ...exact.problem import Problem
from ...exact.table_problem import TableProblem
from ...games.captured import CapturedMDP
from ...policies.view import action_space, observation_space
from .costs import Places

Tap = tuple[Any, str, Callable[..., None]]  # who is told each result, and the arguments before it


def restarts_at_once(env: Any) -> bool:
    """Whether the step that ends an episode shows the next one's first observation."""
    if isinstance(env, VectorEnv):
        return env.metadata.get("autoreset_mode") is AutoresetMode.SAME_STEP
    return hasattr(type(env), "step_wait")


def _tapped(
    method: Callable[..., Any], listen: Callable[..., None], *args: Any, **named: Any
) -> Any:
    result = method(*args, **named)
    listen(result, *args)
    return result


@contextmanager
def _tapping(taps: list[Tap]) -> Iterator[None]:
    """Only meanwhile, so that the environment stays one that `evaluate` knows by its code."""
    before: list[Any] = [(vars(owner), name, vars(owner).get(name)) for owner, name, _ in taps]
    for (fields, *_), (owner, name, listen) in zip(before, taps, strict=True):
        fields[name] = partial(_tapped, getattr(owner, name), listen)
    try:
        yield
    finally:
        for fields, name, method in reversed(before):
            if method is None:
                fields.pop(name, None)
            else:
                fields[name] = method


class Locator:
    """Turns a simulator's states into `Places.at`."""

    def __init__(self, problem: Problem) -> None:
        self._lookup = None
        if problem.finite and not isinstance(problem, TableProblem):
            self._lookup = Lookup(np.concatenate([problem.states, problem.final_states], axis=1).T)

    def from_states(self, states: Array) -> Array:
        return states if self._lookup is None else self._lookup.find(states.T)

    def __call__(self, simulator: Any) -> Array:
        if isinstance(simulator, TableSimulator):
            return simulator.rows.copy()
        return self.from_states(simulator.states().copy())


class _Filter:
    """Bayes' rule on a table without chance nodes. A belief gives each row's probability."""

    def __init__(self, problem: Problem) -> None:
        assert isinstance(problem, TableProblem)
        self.problem, self.count = problem, len(problem.index)
        self.seen_in, self.acts_in = observation_space(problem), action_space(problem)
        self._shown = problem.index.observations.tolist()
        self._edges = cache(self._edges_of)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Filter, (self.problem,)

    def _edges_of(self, choice: int) -> list[tuple[int, float, float]]:
        table = self.problem.table
        span = slice(*table.graph.first_edge[choice : choice + 2])
        listed = table.row[table.graph.successor[span]], table.prob[span], table.reward[span]
        return list(zip(*(each.tolist() for each in listed), strict=True))

    def _number(self, observation: Any) -> int:
        interface = self.problem.game._interface
        if interface is None:
            return int(observation)
        return int(interface.numbers_of(read_batch(self.seen_in, observation)[0])[0])

    def update(
        self,
        belief: dict[int, float] | None,
        action: Any,
        observation: Any,
        miss: Callable[[float], float],
        masks: Callable[[], Any] | None,
    ) -> dict[int, float]:
        """None for a reset. `miss` says how far a reward is from the one that was paid."""
        table, game, number = self.problem.table, self.problem.game, self._number(observation)
        choices = {int(table.graph.first_choice[table.opening]): 1.0}
        if belief is not None:
            taken = int(action_numbers(self.acts_in, np.asarray(action)[None])[0])
            choices = {int(table.first_action[row]) + taken: p for row, p in belief.items()}
        edges = [
            (row, p * prob, reward)
            for choice, p in choices.items()
            for row, prob, reward in self._edges(choice)
            if row < self.count and self._shown[row] == number
        ]
        if len(edges) > 1 and masks and isinstance(game, CapturedMDP) and game.masks is not None:
            allowed = np.ravel(masks()).astype(bool)
            edges = [edge for edge in edges if (game.masks[edge[0]] == allowed).all()]
        if not edges:
            raise InputError(
                f"The environment showed {observation!r:.120}, which its table does not allow "
                "there, so its state is lost. Leave its settings and running statistics as they "
                "were, and reset it without options."
            )
        misses = [miss(reward) for *_, reward in edges] if len(edges) > 1 else [0.0]
        found: dict[int, float] = defaultdict(float)
        for (row, p, _), missed in zip(edges, misses, strict=True):
            if missed <= min(misses):
                found[row] += p
        return {row: p / sum(found.values()) for row, p in found.items()}


class _Follower:
    """One environment's belief; None between episodes."""

    def __init__(self, rule: _Filter, masks: Any = None, pays: Any = ()) -> None:
        self._rule, self._masks, self._pays = rule, masks, pays
        self.belief: dict[int, float] | None = None

    def _miss(self, paid: float, reward: float) -> float:
        shown = np.array([reward])
        for change in reversed(self._pays() if self._pays else ()):
            shown = change(shown)
        return float(abs(shown[0] - paid))

    def see(self, observation: Any, action: Any = None, reward: float = 0.0) -> None:
        miss = partial(self._miss, reward)
        self.belief = self._rule.update(self.belief, action, observation, miss, self._masks)

    def after_reset(self, result: Any, *_: Any) -> None:
        self.belief = None
        self.see(result[0])

    def after_step(self, result: Any, action: Any) -> None:
        observation, reward, terminated, truncated, _ = result
        if terminated or truncated:
            self.belief = None
        else:
            self.see(observation, action, float(reward))


class _Passing:
    """Holds a wrapper that was peeled off to changing nothing but observations."""

    def __init__(self, wrapper: Any, core: Any) -> None:
        self._name, self._inside = type(wrapper).__name__, list[Any]()
        self.taps: list[Tap] = [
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


class Tracker:
    """Every reset and step of the environment must be made while `watching`."""

    def __init__(self, played: Played) -> None:
        self._problem = played.view.problem.root
        self._locate, self._base = Locator(self._problem), (played.layers or [None])[-1]
        self._simulators: list[Any] = []
        self._followers: list[_Follower] = []
        self._taps: list[Tap] = []
        cores = played.cores
        self.count = len(cores) or self._base.num_envs
        if hasattr(self._base, "_batch") and not cores:
            self._simulators = [self._base._batch]
        elif self._is_ours(cores[0].unwrapped if cores else self._base.get_attr("unwrapped")[0]):
            self._simulators = [core.unwrapped for core in cores]
        elif cores:
            self._follow_members(cores)
        else:
            self._follow_workers()
        for member, core in zip(played.members, cores, strict=True):
            for wrapper in Stack(member, core).having(Role.OTHER)[:1] * played.may_hide:
                self._taps += _Passing(wrapper, core).taps

    def _is_ours(self, bare: Any) -> bool:
        """Whether the problem is that environment's own, and no capture of it under wrappers."""
        if not isinstance(bare, GameEnv):
            return False
        game = self._problem.game
        return game._interface is None or game is bare._problem.game

    def _follow_members(self, cores: list[Any]) -> None:
        rule = _Filter(self._problem)
        for core in cores:
            stack = Stack(core if self._problem.game._interface else holder_of_p(Stack(core)))
            follower = _Follower(rule, stack.action_masks, stack.rewards)
            self._followers.append(follower)
            self._taps.append((stack.env, "reset", follower.after_reset))
            self._taps.append((stack.env, "step", follower.after_step))

    def _ask_workers(self, method: str, worker: int | None = None) -> Any:
        ask = self._base.env_method if hasattr(self._base, "env_method") else self._base.call
        answers = ask(method)
        return answers if worker is None else answers[worker]

    def _follow_workers(self) -> None:
        rule, is_gym = _Filter(self._problem), isinstance(self._base, VectorEnv)
        masks = partial(self._ask_workers, "action_masks")
        self._followers = [_Follower(rule, partial(masks, i)) for i in range(self.count)]
        self._taps.append((self._base, "reset", self._workers_reset))
        self._taps.append((self._base, "step_async", self._workers_told))
        self._taps.append((self._base, "step_wait", self._workers_stepped))
        self._restarted = np.ones(self.count, dtype=bool)
        self._each = partial(_each_observation, rule.seen_in)
        self._is_gym = is_gym

    def _workers_reset(self, result: Any, *_: Any) -> None:
        observations = self._each(result[0] if self._is_gym else result)
        for i in np.flatnonzero(self._restarted):
            self._followers[i].after_reset([observations[i]])

    def _workers_told(self, _: Any, actions: Any) -> None:
        self._actions = np.array(actions)

    def _workers_stepped(self, result: Any, *_: Any) -> None:
        done = result[2] | result[3] if self._is_gym else result[2]
        for i, observation in enumerate(self._each(result[0])):
            self._followers[i].after_step(
                (observation, result[1][i], done[i], 0, 0), self._actions[i]
            )
            if done[i] and restarts_at_once(self._base):
                self._followers[i].see(observation)

    def watching(self, restarted: Array | None = None) -> AbstractContextManager[None]:
        """`restarted` says which environments a reset is for, if not all."""
        if not self._taps:
            return nullcontext()
        self._restarted = np.ones(self.count, dtype=bool) if restarted is None else restarted
        return _tapping(self._taps)

    def places(self) -> Places:
        if self._followers:
            over = {len(self._problem.index): 1.0}
            beliefs = [each.belief or over for each in self._followers]
            rows = np.array([row for belief in beliefs for row in belief])
            if len(rows) == self.count:
                return Places(rows)
            episodes = np.arange(self.count).repeat(list(map(len, beliefs)))
            return Places(rows, episodes, np.array([p for each in beliefs for p in each.values()]))
        if not self._simulators:
            states = self._ask_workers("get_state")
            if isinstance(self._problem, TableProblem):
                return Places(np.array([state.row for state in states]))
            return Places(self._locate.from_states(np.array([s.coordinates for s in states]).T))
        if hasattr(self._simulators[0], "simulator"):
            return Places(self._locate(self._simulators[0].simulator))
        return Places(np.concatenate([self._locate(e._simulator) for e in self._simulators], -1))


def _each_observation(space: Any, batch: Any) -> list[Any]:
    return one_by_one(space, read_batch(space, batch)[0])
