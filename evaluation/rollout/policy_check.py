"""Playing a user's code in the user's environment, before we give a number for it.

`evaluate` holds its list of the policy's answers to this play (see `ConsistencyCheck`, and
`ControllerCheck` for one with a memory). `estimate` learns from it whether our simulator can stand
in for the environment.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ...capture.borrowing import Loan, RandomSources, RandomStates, fields_replaced
from ...capture.target import Target
from ...capture.wrappers.stack import Stack, VectorStack, single_spaces
from ...core.arrays import Array, Bools, Floats
from ...core.checks import InputError
from ...policies.adapt import as_policy
from ...policies.base import NotExact, PolicyAdapter, not_exact
from ...policies.functions import FunctionAdapter
from ...policies.user_code.answers import Output
from ...policies.user_code.calling import Query, comparable
from ...policies.user_code.consistency import differing
from ...policies.user_code.controller_check import Respond
from ...policies.user_code.memory import heap_of
from ...policies.user_code.queries import Call, Failure, PlayRecord
from ...policies.view import View
from ..solution import named_if_optimal, solution_adapter
from .action_types import watch_action_types
from .episodes import draw
from .rollout_envs import RealEnv, RolloutEnv, SimulatedEnv

SEED = 0
STEPS = 200  # at least so many are played, ...
VECTOR_STEPS = 128  # ... or so many where each is a whole vector's, or a whole episode
OPENING = 16  # the first episode is played to its end, and at least so many steps of a second
MAX_STEPS = 1_000  # of an episode that no time limit ends
MAX_ROWS = 2**16  # observations in a wide vector's episodes, after which they are cut
REPLAYED = 10  # resets and steps that are repeated without the policy
SURVEY = 128  # states that it is also asked about, ...
SURVEY_AFTER, SURVEY_EVERY = 100, 23  # ... after so many steps of play, and then so often
SHUFFLED = 64  # calls that `estimate` repeats out of order


class _EnvCall(NamedTuple):
    """A reset or a step of the environment, with the random numbers that it began from."""

    draws: RandomStates
    call: Callable[[], Any]
    outcome: tuple[bytes, ...]


class _Unplayable(Exception):
    """The environment is only a table `P`, with a stub in place of `step`."""


class _EnvironmentFault(InputError):
    """Play went wrong in the environment, and not in the policy."""


class _AsksWorkers(NotExact):
    """The policy reads environments in other processes, which cannot be played and put back."""


def _refuse_asking_workers(*_: object, **__: object) -> NoReturn:
    raise _AsksWorkers(*not_exact("The policy reads the environments of other processes.").args)


def is_playable(real: VectorStack, view: View) -> bool:
    """Return whether a policy with this view can be tried in the environment itself."""
    if view.is_played:
        return True
    can_step = Stack(real.env).has_step if real.vector is None else not real.has_workers
    # Our own networks may be shown flattened observations, which no environment gives.
    return can_step and single_spaces(real.env)[0] == view.observation_space


def _in_env(call: Callable[[], Any], what: str) -> Any:
    """Reset or step the environment, and blame it for any error."""
    try:
        return call()
    except NotImplementedError:
        raise _Unplayable from None
    except Exception as error:
        raise _EnvironmentFault(
            f"When the policy was played, the environment raised {type(error).__name__}: "
            f"{error}, at {what}. Mend that, or give a planner a game of its own."
        ) from error


class _TrialPlay:
    """A few seeded episodes, as the user's own loop would play them.

    Our simulator is played where `real` is None or cannot be lent.

    Attributes:
        calls: all that the policy was asked and answered.
        asked: the latest query.
    """

    def __init__(
        self, real: VectorStack | None, policy: FunctionAdapter, deterministic: bool | None
    ) -> None:
        self._policy, self._deterministic, view = policy, deterministic, policy.view
        self.env: RolloutEnv
        if real and is_playable(real, view):
            self.env, self.loan = RealEnv(real, view, SEED), Loan(real.env, SEED)
        else:
            self.env, self.loan = SimulatedEnv(view, 1, SEED), Loan(None, SEED)
        self._workers = real.vector if real and real.has_workers and not self.env.is_real else None
        self._rng, self._env_calls = np.random.default_rng(SEED), list[_EnvCall]()
        self.calls: list[Call] = []
        self.asked: Query | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        """Borrow the environment. Afterwards it, and every generator, is as it was."""
        with ExitStack() as stack:
            stack.enter_context(self.loan.lent())
            if self._workers is not None:
                names = filter(partial(hasattr, self._workers), ("get_attr", "env_method", "call"))
                barred = dict.fromkeys(names, _refuse_asking_workers)
                stack.enter_context(fields_replaced(self._workers, **barred))
            _in_env(self.env.reset, "its first reset()")
            held = heap_of(self._policy.source).objects
            stack.callback(RandomStates(RandomSources(held, self.loan)).restore)
            lent = self.loan.heap.objects
            owners = (space for space in self.loan.heap.namespaces if space.is_instance)
            seeded = (each for space in owners for each in space.read().values())  # by that reset
            self._sources = RandomSources([*held, *lent, *seeded, *self.loan.batches], self.loan)
            yield

    def _outcome(self, result: Sequence[Array] | None) -> tuple[bytes, ...]:
        return tuple(each.tobytes() for each in (self.env.observations(), *(result or ())))

    def _recorded(self, call: Callable[[], Any], what: str) -> Any:
        """Reset or step the environment, and keep the first few such calls for a replay."""
        if not self.env.is_real or len(self._env_calls) >= REPLAYED:
            return _in_env(call, what)
        draws, result = RandomStates(self._sources), _in_env(call, what)
        self._env_calls.append(_EnvCall(draws, call, self._outcome(result)))
        return result

    def _step(self, actions: Array) -> tuple[Floats, Bools]:
        rewards, terminated, truncated = self.env.step(actions)
        done = terminated | truncated
        if self.env.count > 1 or not done[0]:  # one that is alone is reset for the next
            self.env.restart(done)
        return rewards, done

    def play(self, max_episodes: int = 10**9, respond: Respond | None = None) -> Iterator[int]:
        """Yield each step's number just before the policy is asked, and add to `calls`.

        Play ends early at an answer that is no action, or that the environment forbids. Whoever
        scores the policy meets the same answer, and can name the state. `respond` replaces its own.
        """
        env, policy, problem = self.env, self._policy, self.env.problem
        affordable = max(MAX_ROWS // env.count, OPENING)
        steps = min(VECTOR_STEPS if env.count > 1 or problem.box else STEPS, affordable)
        max_steps = min(problem.objective.horizon or MAX_STEPS, 10 * MAX_STEPS, affordable)
        first = taken = 0
        while (taken < steps or first < 2) and first < max_episodes:
            self._recorded(env.reset, "reset()")
            live, memory = np.ones(env.count, dtype=bool), None
            for step in range(max_steps):
                yield step
                self.asked = query = env.query(policy.needs_masks, step, self._deterministic)
                answer, memory = (respond or policy.respond)(query, memory)
                self.calls.append(Call(query, comparable(answer), live, first))
                try:
                    choices = policy.reader.choices(answer, query.masks, str)
                except InputError:
                    return
                actions = env.accepted(draw(choices, env.count, problem, self._rng))
                try:
                    _, done = self._recorded(partial(self._step, actions), f"step {step}")
                except _EnvironmentFault:
                    if problem.raises is not None:
                        return
                    raise
                live, taken = live & ~done, taken + 1
                if not np.count_nonzero(live) or (first and taken >= steps and step >= OPENING):
                    break
            first += env.count

    def _replayed(self) -> list[tuple[bytes, ...]]:
        outcomes = []
        with suppress(Exception):
            for draws, call, _ in self._env_calls:
                draws.restore()
                outcomes.append(self._outcome(call()))
        return outcomes

    def check_undisturbed(self) -> None:
        """Refuse a policy that moves the environment, as a planner that tries actions in it does.

        Without the policy, the same actions and random numbers must then give other episodes.
        """
        again = self._replayed()
        if again != [each.outcome for each in self._env_calls] and again == self._replayed():
            raise _EnvironmentFault(
                "The policy changes the environment that it is played in: the same actions give "
                "other episodes without it. Give a planner a game of its own to try things in."
            )


def _record_of_play(real: VectorStack | None, policy: FunctionAdapter) -> PlayRecord:
    """Play `policy`, and return all that it was asked and answered.

    Now and then it is also asked a survey of other states, so that reading the environment shows
    even if it does that only in a rare one.
    """
    trial, rows = _TrialPlay(real, policy, None), policy.view.problem.states.shape[1]
    surveyed = np.random.default_rng(SEED).choice(rows, min(SURVEY, rows), False)
    survey, surveys = policy.query_about(surveyed), list[Call]()
    try:
        with trial.running():
            for taken, step in enumerate(trial.play()):
                if taken >= SURVEY_AFTER and taken % SURVEY_EVERY == 0 and trial.env.is_real:
                    is_slow = policy.convention and policy.convention.alone and len(surveyed) > 16
                    some = slice(len(surveys) % 8, None, 8) if is_slow else slice(None)
                    query = survey.rows(some)._replace(step=step)
                    with suppress(Exception):  # the listing will show it again, if it matters
                        answer = comparable(policy.respond(query)[0])
                        surveys.append(Call(query, answer, ~query.starts))
            trial.check_undisturbed()
    except _Unplayable:
        return _record_of_play(None, policy)
    except (_EnvironmentFault, _AsksWorkers):
        raise
    except Exception as error:
        if trial.asked is None:
            raise
        return PlayRecord(trial.calls, Failure(trial.asked, error))
    return PlayRecord([*trial.calls, *surveys])


def _play_with_memory(
    real: VectorStack | None, policy: FunctionAdapter, respond: Respond
) -> list[Call]:
    """Play `policy` through `respond`, passing its state back, and return the calls."""
    trial = _TrialPlay(real, policy, True)
    try:
        with trial.running():
            for _ in trial.play(respond=respond):
                pass
            trial.check_undisturbed()
    except _Unplayable:
        return _play_with_memory(None, policy, respond)
    is_stacked_as_listed = trial.env.is_real or policy.view.frames is None
    return trial.calls if is_stacked_as_listed else []  # our simulator stacks no frames


def checked_policy(
    target: Target, policy: object, deterministic: bool, output: Output
) -> PolicyAdapter:
    """Adapt `policy`. If it is a user's code, it will be played before it is listed."""
    adapter = as_policy(policy, target.view, deterministic, output)
    watch_action_types(target.real, adapter)
    if isinstance(adapter, FunctionAdapter) and adapter.checks is not None:
        adapter.record_play = partial(_record_of_play, target.real, adapter)
        adapter.play = partial(_play_with_memory, target.real, adapter)
    return adapter


def adapter_for(
    target: Target, policy: object, deterministic: bool, output: Output
) -> PolicyAdapter:
    """Return the adapter by which `evaluate` scores any policy, a `Solution` included."""
    policy = named_if_optimal(policy, target.view)
    own = None if output else solution_adapter(policy, target.view, deterministic)
    return own or checked_policy(target, policy, deterministic, output)


class Dependence(Enum):
    """What an agent's answers depend on, besides its own random numbers."""

    ARGUMENTS = auto()  # those of the call, and any memory that it is told when to clear
    EARLIER_CALLS = auto()  # it keeps a memory, and must be shown one episode after another
    ANYTHING = auto()  # such as the environment itself


def _repeats(
    policy: FunctionAdapter, calls: list[tuple[Call, RandomStates]], in_order: bool
) -> bool:
    """Return whether the policy gives the same answers again, from the same random numbers."""
    memory = None
    for (query, answer, *_), draws in calls:
        draws.restore()
        try:
            again, memory = policy.respond(query, memory if in_order and query.step else None)
        except Exception:
            return False
        if differing(answer, comparable(again), 1e-5).any():
            return False
    return True


def dependence_of(
    real: VectorStack | None, policy: FunctionAdapter, deterministic: bool, max_episodes: int
) -> Dependence:
    """Play a few episodes, and repeat their queries while the environment stands still.

    The agent's own generators are put back for each, but not those of the environment: an agent
    that reads those may know its luck in advance.
    """
    trial, held = _TrialPlay(real, policy, deterministic), heap_of(policy.source).objects
    lent = {*trial.loan.heap.numbers, *map(id, trial.loan.batches)}
    own = RandomSources((each for each in held if id(each) not in lent), trial.loan)
    try:
        with trial.running():
            if policy.convention is None:  # finding that takes more calls than one
                policy.respond(trial.env.query(policy.needs_masks, 0, deterministic))
            draws = [RandomStates(own) for _ in trial.play(max_episodes)]
            trial.check_undisturbed()
            calls = list(zip(trial.calls, draws, strict=True))
            if not _repeats(policy, calls, in_order=True):
                return Dependence.ANYTHING
            order = np.random.default_rng(SEED).permutation(len(calls))[:SHUFFLED]
            if policy.memory_names_in_play() or _repeats(policy, [calls[i] for i in order], False):
                return Dependence.ARGUMENTS
            return Dependence.EARLIER_CALLS
    except _Unplayable:
        return dependence_of(None, policy, deterministic, max_episodes)
    except _AsksWorkers:
        return Dependence.ANYTHING
