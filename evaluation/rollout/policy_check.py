"""Playing a user's code in the user's environment, before we give a number for it.

`evaluate` holds its list of the policy's answers to this play (see `policies.audit`). `estimate`
learns from it whether our simulator can stand in for the environment.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...capture.borrowing import Draws, Loan, Sources, fields_replaced, has_workers
from ...capture.p_tables import has_step
from ...capture.wrappers.stack import Stack
from ...capture.wrappers.vector_mappings import is_vector, parts_of
from ...core.arrays import Array
from ...core.checks import InputError
from ...exact.actions import DiscreteActions
from ...exact.problem import Problem
from ...policies.adapt import as_policy
from ...policies.answers import Output
from ...policies.audit import differing, heap_of
from ...policies.base import NotExact, PolicyAdapter, not_exact
from ...policies.calling import Question, comparable
from ...policies.functions import FunctionAdapter
from ...policies.listing import Call, Failure, Record
from ...policies.view import View
from .agent_memory import AgentMemory
from .players import draw
from .rollout_envs import Real, RolloutEnv, Simulated

SEED = 0
STEPS = 200  # at least so many are played, ...
VECTOR_STEPS = 128  # ... or so many where each is a whole vector's, or a whole episode
OPENING = 16  # the first episode is played to its end, and at least so many steps of a second
LONGEST = 1_000  # steps of an episode that no time limit ends
MAX_ROWS = 2**16  # observations in a wide vector's episodes, after which they are cut
REPLAYED = 10  # resets and steps that are repeated without the policy
SURVEY = 128  # states that it is also asked about, ...
SURVEY_AFTER, SURVEY_EVERY = 100, 23  # ... after so many steps of play, and then so often
SHUFFLED = 64  # calls that `estimate` repeats out of order


class _Moment(NamedTuple):
    """A reset or a step of the environment, with the random numbers that it began from."""

    draws: Draws
    do: Callable[[], Any]
    outcome: tuple[bytes, ...]


class _Unplayable(Exception):
    """The environment is only a table `P`, with a stub in place of `step`."""


class _EnvironmentFault(InputError):
    """Play went wrong in the environment, and not in the policy."""


class _AsksWorkers(NotExact):
    """The policy reads environments in other processes, which cannot be played and put back."""


def _asks_workers(*_: Any, **__: Any) -> None:
    raise _AsksWorkers(*not_exact("The policy reads the environments of other processes.").args)


def _is_playable(env: Any, view: View) -> bool:
    if env is None or isinstance(env, Problem):
        return False
    if view.is_played:
        return True
    if is_vector(env):
        seen_in = getattr(env, "single_observation_space", env.observation_space)
        return not has_workers(env) and seen_in == view.observation_space
    # Our own networks may be shown flattened observations, which no environment gives.
    return has_step(Stack(env)) and env.observation_space == view.observation_space


class _Rehearsal:
    """A few seeded episodes, as the user's own loop would play them.

    Args:
        env: where to play. With None, or with one that cannot be lent, our simulator is played.
        deterministic: as in a `Question`.
    """

    def __init__(self, env: Any, policy: FunctionAdapter, deterministic: bool | None) -> None:
        self._policy, self._deterministic, view = policy, deterministic, policy.view
        self.is_real = _is_playable(env, view)
        self.arena: RolloutEnv = Real(env, view, SEED) if self.is_real else Simulated(view, 1, SEED)
        self.loan = Loan(env if self.is_real else None, SEED)
        self._workers = None
        if not self.is_real and is_vector(env) and has_workers(env):
            self._workers = parts_of(env)[0][-1]
        self._is_discrete = isinstance(view.problem.action_space, DiscreteActions)
        self._rng, self._moments = np.random.default_rng(SEED), list[_Moment]()
        self.calls: list[Call] = []
        self.asked: Question | None = None  # the latest

    @contextmanager
    def staged(self) -> Iterator[None]:
        """Afterwards the environment, and every generator, is as it was."""
        with ExitStack() as stack:
            stack.enter_context(self.loan.lent())
            if self._workers is not None:
                names = ("get_attr", "env_method", "call")
                barred = {name: _asks_workers for name in names if hasattr(self._workers, name)}
                stack.enter_context(fields_replaced(self._workers, **barred))
            self._in_env(self.arena.reset, "its first reset()")
            held = heap_of(self._policy.source).objects
            stack.callback(Draws(Sources(held, self.loan)).restore)
            lent = self.loan.heap.objects
            seeded = (vars(each).get("_np_random") for each in lent if hasattr(type(each), "step"))
            self._sources = Sources([*held, *lent, *seeded, *self.loan.batches], self.loan)
            yield

    def _in_env(self, do: Callable[[], Any], what: str) -> Any:
        try:
            return do()
        except NotImplementedError:
            raise _Unplayable from None
        except Exception as error:
            raise _EnvironmentFault(
                f"When the policy was played, the environment raised {type(error).__name__}: "
                f"{error}, at {what}. Mend that, or give a planner a game of its own."
            ) from error

    def _outcome(self, result: Any) -> tuple[bytes, ...]:
        seen = self.arena.observations(self.arena.places())
        return tuple(np.asarray(each).tobytes() for each in (seen, *(result or ())))

    def _do(self, do: Callable[[], Any], what: str) -> Any:
        if not self.is_real or len(self._moments) >= REPLAYED:
            return self._in_env(do, what)
        draws, result = Draws(self._sources), self._in_env(do, what)
        self._moments.append(_Moment(draws, do, self._outcome(result)))
        return result

    def _step(self, given: Array, own: Array) -> tuple[Array, Array]:
        rewards, terminated, truncated = self.arena.step(self.arena.places(), given, own)
        done = terminated | truncated
        if self.arena.count > 1 or not done[0]:  # one that is alone is reset for the next
            self.arena.carry_on(done)
        return rewards, done

    def question(self, step: int) -> Question:
        arena, places = self.arena, self.arena.places()
        masks = arena.masks(places) if self._policy.needs_masks else None
        seen = arena.observations(places)
        return Question(seen, masks, arena.starts, step, self._deterministic, arena.example)

    def play(self, steps: int, most_episodes: int = 10**9) -> Iterator[int]:
        """Yield each step's number just before the policy is asked, and add to `calls`.

        Play ends early at an answer that is no action, or that the environment forbids. Whoever
        scores the policy meets the same answer, and can name the state.
        """
        arena, policy, view = self.arena, self._policy, self._policy.view
        problem, first, taken = view.problem, 0, 0
        if arena.count > 1 or not self._is_discrete:
            steps = min(steps, VECTOR_STEPS)
        most = max(MAX_ROWS // arena.count, OPENING)
        steps, longest = (
            min(steps, most),
            min(problem.objective.horizon or LONGEST, 10 * LONGEST, most),
        )
        while (taken < steps or first < 2) and first < most_episodes:
            self._do(arena.reset, "reset()")
            live, memory = np.ones(arena.count, dtype=bool), None
            for step in range(longest):
                yield step
                self.asked = question = self.question(step)
                answer, memory = policy.respond(question, memory)
                self.calls.append(Call(question, comparable(answer), live, first))
                try:
                    choices = policy.reader.choices(answer, question.masks, str)
                except InputError:
                    return
                given = own = draw(choices, arena.count, self._is_discrete, self._rng)
                if view.action is not None and not self.is_real:
                    own = view.action(arena.states(arena.places()), given)
                try:
                    _, done = self._do(partial(self._step, given, own), f"step {step}")
                except _EnvironmentFault:
                    if problem.raises is not None:
                        return
                    raise
                live, taken = live & ~done, taken + 1
                if not np.count_nonzero(live) or (first and taken >= steps and step >= OPENING):
                    break
            first += arena.count

    def _replayed(self) -> list[tuple[bytes, ...]]:
        outcomes = []
        with suppress(Exception):
            for draws, do, _ in self._moments:
                draws.restore()
                outcomes.append(self._outcome(do()))
        return outcomes

    def check_undisturbed(self) -> None:
        """Refuse a policy that moves the environment, as a planner that tries actions in it does.

        Without the policy, the same actions and random numbers must then give other episodes.
        """
        again = self._replayed()
        if again != [each.outcome for each in self._moments] and again == self._replayed():
            raise _EnvironmentFault(
                "The policy changes the environment that it is played in: the same actions give "
                "other episodes without it. Give a planner a game of its own to try things in."
            )


def _survey(policy: FunctionAdapter) -> Question:
    """Some states that play may never meet."""
    count = policy.view.problem.states.shape[1]
    return policy.question_about(
        np.random.default_rng(SEED).choice(count, min(SURVEY, count), False)
    )


def _record_of_play(env: Any, policy: FunctionAdapter) -> Record:
    """Play `policy` in `env`, and return all that it was asked and answered.

    Now and then it is also asked about other states, so that reading the environment shows even
    if it does that only in a rare one.
    """
    rehearsal, survey, surveys = _Rehearsal(env, policy, None), _survey(policy), list[Call]()
    forget = AgentMemory(policy.source).restore
    try:
        with rehearsal.staged():
            for taken, step in enumerate(rehearsal.play(STEPS)):
                if taken >= SURVEY_AFTER and taken % SURVEY_EVERY == 0 and rehearsal.is_real:
                    is_slow = policy.convention is not None and policy.convention.alone
                    some = slice(len(surveys) % 8, None, 8) if is_slow else slice(None)
                    question = survey.rows(some if len(survey.starts) > 16 else slice(None))
                    with suppress(Exception):  # the listing will show it again, if it matters
                        question = question._replace(step=step)
                        answer = comparable(policy.respond(question)[0])
                        surveys.append(Call(question, answer, ~question.starts))
            rehearsal.check_undisturbed()
    except _Unplayable:
        return _record_of_play(None, policy)
    except (_EnvironmentFault, _AsksWorkers):
        raise
    except Exception as error:
        if rehearsal.asked is None:
            raise
        return Record(rehearsal.calls, Failure(rehearsal.asked, error), forget)
    return Record([*rehearsal.calls, *surveys], None, forget)


def checked_policy(
    env: Any, view: View, policy: Any, deterministic: bool = True, output: Output = None
) -> PolicyAdapter:
    """Adapt `policy`. If it is a user's code, it will be played in `env` before it is listed.

    Args:
        env: the environment whose view is `view`; None or a problem to play our simulator.
    """
    adapter = as_policy(policy, view, deterministic, output)
    if isinstance(adapter, FunctionAdapter) and adapter.checks is not None:
        adapter.rehearse = partial(_record_of_play, env, adapter)
    return adapter


class GoesBy(Enum):
    """What an agent's answers depend on, besides its own random numbers."""

    ARGUMENTS = auto()  # those of the call, and any memory that it is told when to clear
    EARLIER_CALLS = auto()  # it keeps a memory, and must be shown one episode after another
    ANYTHING = auto()  # such as the environment itself


def _repeats(policy: FunctionAdapter, calls: list[tuple[Call, Draws]], in_order: bool) -> bool:
    memory = None
    for (question, answer, *_), draws in calls:
        draws.restore()
        try:
            again, memory = policy.respond(question, memory if in_order and question.step else None)
        except Exception:
            return False
        if differing(answer, comparable(again), 1e-5).any():
            return False
    return True


def what_it_goes_by(env: Any, policy: FunctionAdapter, deterministic: bool, most: int) -> GoesBy:
    """Play up to `most` episodes. Then put the same questions again, while `env` stands still.

    The agent's own generators are put back for each, but not those of the environment: an agent
    that reads those may know its luck in advance.
    """
    rehearsal, held = _Rehearsal(env, policy, deterministic), heap_of(policy.source).objects
    lent = {*rehearsal.loan.heap.numbers, *map(id, rehearsal.loan.batches)}
    own = Sources((each for each in held if id(each) not in lent), rehearsal.loan)
    try:
        with rehearsal.staged():
            if policy.convention is None:  # finding that takes more calls than one
                policy.respond(rehearsal.question(0))
            draws = [Draws(own) for _ in rehearsal.play(STEPS, most)]
            rehearsal.check_undisturbed()
            calls = list(zip(rehearsal.calls, draws, strict=True))
            if not _repeats(policy, calls, in_order=True):
                return GoesBy.ANYTHING
            order = np.random.default_rng(SEED).permutation(len(calls))[:SHUFFLED]
            if policy.playing_names() or _repeats(policy, [calls[i] for i in order], False):
                return GoesBy.ARGUMENTS
            return GoesBy.EARLIER_CALLS
    except _Unplayable:
        return what_it_goes_by(None, policy, deterministic, most)
    except _AsksWorkers:
        return GoesBy.ANYTHING


def can_be_played(env: Any, view: View) -> bool:
    """Whether an agent with this view can be played in `env` itself."""
    return _is_playable(env, view) or (is_vector(env) and has_workers(env))
