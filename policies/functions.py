"""Asking a user's function, or their object's `predict`, what it does."""

import inspect
import re
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import count
from typing import Any

import numpy as np
from gymnasium import spaces

from ..core.arrays import Array
from ..core.checks import InputError
from ..core.spaces import one_by_one, parts, unpack
from ..core.user_code import takes
from ..exact.policy_values import PolicyValues
from ..exact.quadrature import ContinuousPolicy
from .answers import Output, Reader, as_array
from .audit import Audit, Checks, WrittenForOne
from .base import Answer, Behaviour, Critic, NotExact, PolicyAdapter, not_exact
from .calling import (
    ARRAYS,
    Convention,
    Fit,
    Question,
    Trial,
    find_convention,
    first_row,
    joined,
    like,
    unbatched,
)
from .listing import Listing, Record
from .view import View, describe_space

MEMORY = ("state", "episode_start")
_SAYS = re.compile("state|hidden|memory"), re.compile("start|done|reset")
HOW_IT_IS_CALLED = (
    "exactgym gives a function a batch of observations, as NumPy arrays, or else one observation; "
    "and `action_masks` if it takes them. To have tensors, pass a torch module or a method of one."
)


def recurrent() -> NotExact:
    return not_exact(
        "This policy is recurrent: its action depends on the past and not only on the state, so it "
        "has no exact value here."
    )


class FunctionAdapter(PolicyAdapter):
    """A function from observations to anything that a `Reader` reads."""

    checks: Checks | None = Checks()  # None for code of which we have read every line
    convention: Convention | None = None  # until it is first asked
    rehearse: Callable[[], Record] | None = None  # plays it, before it is first listed
    batch_size = 10**9
    _unless_read: Behaviour = "as given"
    _audited = 0  # the largest batch so far; a simulator's opponent is asked on every step
    _example: Any = None  # the latest observation of a real environment
    _as_one = ""  # how it failed on one observation, if it fails on batches too

    def __init__(
        self, source: Any, view: View, deterministic: bool = True, output: Output = None
    ) -> None:
        super().__init__(source, view)
        self.reader = Reader(view, deterministic, output)
        self.takes_masks = takes(self._function, "action_masks")
        self.takes_step = self._wants_step()
        for name in ("observation_space", "action_space"):
            trained, given = getattr(source, name, None), getattr(view, name)
            if isinstance(trained, spaces.Space) and not self.fits(trained, given):
                raise InputError(
                    f"This model was trained for the {name.replace('_', ' ')} "
                    f"{describe_space(trained)}, but the environment's is {describe_space(given)}. "
                    "Use the game, settings and wrappers that it was trained with."
                )

    @property
    def _function(self) -> Any:
        return self.source

    def _wants_step(self) -> bool:
        """A function's `step` with a default may be anything, so it is left to that default."""
        if not takes(self._function, "step"):
            return False
        step = inspect.signature(self._function).parameters["step"]
        is_required = step.default is step.empty
        if is_required and self.view.problem.time_limit is None:
            raise InputError(
                "The policy asks for `step`, but no time limit binds here, so steps are not "
                "counted. Add one, or give it `episode_start` and use exactgym.estimate."
            )
        return is_required

    @property
    def scored(self) -> Behaviour:
        return self.reader.scored or self._unless_read

    @property
    def needs_masks(self) -> bool:
        return self.takes_masks or self.reader.output is not None

    @property
    def is_independent(self) -> bool:
        """Whether it is known to play each episode of a batch as it would alone."""
        return self.checks is None

    def sampling(self, sampled: bool = True) -> PolicyAdapter:
        return type(self)(self.source, self.view, not sampled, self.reader.output)

    @property
    def can_sample(self) -> bool:
        return self.reader.has_distribution

    @property
    def critic(self) -> Critic | None:
        if self.reader.output != "q" or self.takes_masks:
            return None
        return Critic("Q", self.outputs, self.view.problem.objective.discount)

    def fits(self, trained: spaces.Space[Any], given: spaces.Space[Any]) -> bool:
        return trained is given or trained == given

    # One call.

    def handed(self, observations: Array) -> Any:
        """A packed batch as users' code takes one, and for it to keep."""
        space = self.view.observation_space
        if self.convention is None or not self.convention.unbatched:
            return unpack(space, observations)
        (seen,) = one_by_one(space, observations)
        return seen if self._example is None else like(self._example, seen)

    def ask(self, observations: Array, **extra: Any) -> Any:
        """What it returns, unread."""
        try:
            return self.source(self.handed(observations), **extra)
        except (TypeError, ValueError, LookupError, AttributeError) as error:
            if not hasattr(error, "__notes__"):
                error.add_note(HOW_IT_IS_CALLED + self._as_one)
            raise

    def act(self, question: Question, **extra: Any) -> tuple[Any, Any]:
        """What it returns as an agent that may remember and sample, and its memory."""
        return self.ask(question.observations, **extra), None

    @cached_property
    def memory_names(self) -> dict[str, int]:
        """What it calls its state (0) and its episode starts (1), if it takes them."""
        return {"episode_start": 1} if takes(self._function, "episode_start") else {}

    def playing_names(self) -> dict[str, int]:
        return self.memory_names

    def _returned(self, question: Question, memory: Any) -> tuple[Any, Any]:
        assert self.convention is not None
        is_listed = question.deterministic is None
        if is_listed:
            names = {} if self.checks is None else self.memory_names
        else:
            names = self.playing_names()
        extra = {name: question.starts.copy() if i else memory for name, i in names.items()}
        if self.takes_masks and question.masks is not None:
            masks = question.masks
            extra["action_masks"] = (masks[0] if self.convention.unbatched else masks).copy()
        if self.takes_step:
            extra["step"] = question.step
        if is_listed:
            return self.ask(question.observations, **extra), None
        return self.act(question, **extra)

    def _answer(self, question: Question, memory: Any) -> tuple[Answer, Any]:
        assert self.convention is not None
        is_doubled = self.convention.doubled and len(question.starts) == 1
        given, memory = self._returned(question.resized(2) if is_doubled else question, memory)
        answer = self.reader.shaped(given, len(question.starts) + is_doubled)
        return first_row(answer) if is_doubled else answer, memory

    def respond(self, question: Question, memory: Any = None) -> tuple[Answer, Any]:
        """Return its answer, and the `memory` to pass back with the episodes' next question."""
        if question.example is not None:
            self._example = question.example
        if self.convention is None and (trial := self._settle(question, self._attempt)):
            return trial.result
        assert self.convention is not None
        if not self.convention.alone:
            return self._answer(question, memory)
        rows = range(len(question.starts))
        memories = memory if memory and len(memory) == len(rows) else [None] * len(rows)
        if len(rows) == 1:
            answer, kept = self._answer(question, memories[0])
            return answer, [kept]
        found = [self._answer(question.rows(slice(i, i + 1)), memories[i]) for i in rows]
        return joined([answer for answer, _ in found]), [kept for _, kept in found]

    def question_about(self, rows: Array) -> Question:
        """Return a question about these rows of the problem, which start no episode."""
        states = self.view.stand_ins(self.view.problem.states[:, rows])
        masks = self.view.masks(states) if self.needs_masks else None
        return Question(self.view.observe(states), masks, np.zeros(len(rows), dtype=bool))

    # Finding how it is called.

    def _forms(self) -> list[str]:
        return [ARRAYS]

    def _lengths(self) -> set[int]:
        """Those of axes that the axis of a batch could be mistaken for."""
        shapes = [part.shape for _, part in parts(self.view.observation_space)]
        lengths = {n for shape in (*shapes, self.view.action_space.shape) for n in shape or ()}
        return lengths | {len(shapes), self.reader.width}

    def _attempt(self, convention: Convention, question: Question) -> Trial:
        before, self.convention, fit = self.convention, convention, Fit.RAISED
        try:
            answer, memory = self.respond(question)
            fit, is_squeezed = Fit.WRONG_VALUES, self.reader.was_squeezed
            if self.reader.output is None:
                self.reader.choices(answer, None, lambda _: "the start")
        except Exception as error:
            return Trial(max(fit, Fit(isinstance(error, InputError))), error)
        finally:
            self.convention = before
        return Trial(Fit.SQUEEZED if is_squeezed else Fit.SOUND, (answer, memory))

    def _settle(
        self, question: Question, attempt: Callable[[Convention, Question], Trial]
    ) -> Trial | None:
        """Choose its convention. Return its answer, if it gave one meanwhile."""
        lengths = self._lengths()
        odd_size = next(size for size in count(2) if size not in lengths)
        found, trial, trials = find_convention(self._forms(), attempt, question, odd_size)
        if trial is None and not any(each.fit for each in trials.values()):
            self._explain(trials)
        self.convention = found
        return trial

    def _explain(self, trials: dict[Convention, Trial]) -> None:
        """Every way of calling it raised an error. The next call will raise it for the user."""
        error = list(trials.values())[-1].result
        self._as_one = f" On one observation it raised {type(error).__name__}: {error}"

    def try_unbatched(self, question: Question, has_failed: bool) -> bool:
        """Give it one observation at a time from now on, if it takes that.

        It seemed to take batches, until it failed on one or its answers depended on one.
        """
        for each in unbatched(self._forms()):
            if each != self.convention and self._attempt(each, question).fit >= Fit.SQUEEZED:
                self.convention = each
                return True
        return False

    # Many calls.

    def batches(
        self, observations: Array, masks: Array | None = None, size: int | None = None
    ) -> Iterator[tuple[slice, Array, dict[str, Any]]]:
        """Each part with its observations, and the keywords that hand over its masks."""
        size = size or self.batch_size
        for first in range(0, len(observations), size):
            part = slice(first, first + size)
            if masks is not None and self.takes_masks:
                yield part, observations[part], {"action_masks": masks[part].copy()}
            else:
                yield part, observations[part], {}

    def _attempt_unread(self, convention: Convention, question: Question) -> Trial:
        self.convention = convention
        try:
            given = as_array(self.ask(question.observations[: 1 if convention.alone else None]))
        except Exception as error:
            return Trial(Fit.RAISED, error)
        fits = convention.alone or given.shape[:1] == question.starts.shape
        return Trial(Fit.SOUND if fits else Fit.WRONG_SHAPE, None)

    def outputs(self, observations: Array) -> Array:
        """What it returns, unread, as a critic's estimates are."""
        with self.resting():
            if self.convention is None:
                question = Question(observations, None, np.ones(len(observations), dtype=bool))
                self._settle(question.resized(max(self._lengths()) + 1), self._attempt_unread)
            assert self.convention is not None
            if self.convention.alone:
                listed = self.batches(observations, size=1)
                return np.array([as_array(self.ask(seen)).ravel() for _, seen, _ in listed])
            found = [as_array(self.ask(seen)) for _, seen, _ in self.batches(observations)]
        return found[0] if len(found) == 1 else np.concatenate(found)

    def listed(self, listing: Listing, rows: Array | None = None, again: bool = False) -> Answer:
        """Its answers for `rows`, or for all.

        Episodes are said to start the first time and not `again`, which must not matter.
        """
        is_unbatched = self.convention is not None and self.convention.unbatched
        batches, undo = listing.batches(rows, 1 if is_unbatched else self.batch_size)
        found: list[Answer | None] = []
        for batch in batches:
            try:
                found.append(self.respond(listing.question(batch, not again))[0])
            except LookupError as error:  # a table may leave out what play never reaches
                if not (is_unbatched and self.view.problem.grid is None):
                    raise
                listing.unanswered[int(batch[0])] = error
                found.append(None)
        if listing.unanswered:
            found = self._filled(found, next(iter(listing.unanswered.values())))
        answers = joined(found)
        return answers if isinstance(answers, ContinuousPolicy) else answers[undo]

    def _filled(self, found: list[Any], error: LookupError) -> list[Any]:
        """With one and the same answer wherever there is none."""
        given = next((each for each in found if each is not None), None)
        filler = vars(self).get("_filler", given)
        if filler is None:
            raise error
        self._filler = filler
        return [filler if each is None else each for each in found]

    def _listing(self, states: Array) -> tuple[Listing, Array | slice]:
        """Each distinct question once, and which of them each row of its choices asks."""
        problem, (distinct, inverse) = self.view.problem, self.view.distinct(states)
        observations = self.view.observe(distinct)
        masks = self.view.masks(distinct) if self.takes_masks else None
        if self.takes_step and problem.objective.horizon is not None:
            steps = np.arange(problem.objective.horizon).repeat(states.shape[1])
        elif self.takes_step and (counted := problem.counted_steps) is not None:
            steps = counted[states[0]]
        else:
            return Listing(observations, masks), inverse
        size = len(observations)
        shown = np.resize(np.arange(size)[inverse], len(steps))
        questions, inverse = np.unique(steps * size + shown, return_inverse=True)
        return Listing(observations, masks, *np.divmod(questions, size)), inverse

    def _checked(self, listing: Listing) -> Answer:
        if self.checks is None or len(listing) <= self._audited:
            return self.listed(listing)
        record = Record([]) if self._audited else self.rehearse and self.rehearse()
        audit = Audit(self, listing, self.checks, record)
        forget = (record or Record([])).forget
        try:
            answers = audit.audited()
        except NotExact:
            forget()
            raise
        except WrittenForOne:
            forget()
            return self._checked(listing)
        self._audited, self.rehearse, self.note = len(listing), None, audit.note or self.note
        return answers

    def _choices(self, states: Array, gaps: dict[int, LookupError]) -> Answer:
        """Also fill `gaps`, by row of the choices, where it has no answer."""
        view, states, size = self.view, self.view.stand_ins(states), states.shape[1]
        listing, inverse = self._listing(states)
        with self.resting():
            answers = self._checked(listing)
        if listing.unanswered:
            asked = enumerate(np.arange(len(listing))[inverse].tolist())
            gaps.update({i: listing.unanswered[at] for i, at in asked if at in listing.unanswered})
        masks = None
        if not isinstance(answers, ContinuousPolicy):
            answers = answers[inverse]
            if self.reader.output:
                masks = np.tile(view.masks(states), (len(answers) // size, 1))
        choices = self.reader.choices(
            answers, masks, lambda i: view.problem.game.describe(states[:, i % size].tolist())
        )
        return view.own_choices(states, choices)

    def _refuse_gap(self, states: Array, row: int, error: LookupError) -> None:
        where = self.view.problem.game.describe(states[:, row % states.shape[1]].tolist())
        raise InputError(
            f"At {where}, where play can come, the policy raised {type(error).__name__}: {error}. "
            "Give it an action there."
        ) from error

    def __call__(self, states: Array) -> Answer:
        gaps: dict[int, LookupError] = {}
        choices = self._choices(states, gaps)
        for gap in gaps.items():
            self._refuse_gap(states, *gap)
        return choices

    def evaluate(self) -> PolicyValues:
        """Code for one observation may lack answers for the states that it never reaches."""
        problem, gaps = self.view.problem, dict[int, LookupError]()
        if problem.grid:
            return problem.evaluate(self)
        values = problem.evaluate(partial(self._choices, gaps=gaps))
        if gaps:
            rows = len(problem.index)
            by_step = values.visits.reshape(-1, rows)
            visits = values.visits if self.takes_step else by_step.sum(axis=0)
            for row in (each for each in gaps if visits[each] > 0):
                self._refuse_gap(problem.states, row, gaps[row])
            self.note = (
                f"The policy has no answer for {len(gaps):,} states that it never reaches; their "
                "rows are for an arbitrary action."
            )
        return values


class PredictAdapter(FunctionAdapter):
    """An object with SB3's `predict`, as it acts with `deterministic=True`."""

    _unless_read: Behaviour = "greedy"

    def _wants_step(self) -> bool:
        return takes(self.source.predict, "step")

    @property
    def _function(self) -> Any:
        return self.source.predict

    @cached_property
    def memory_names(self) -> dict[str, int]:
        """By SB3's names; or else by SB3's places, where nothing else could be meant."""
        taken = inspect.signature(self.source.predict).parameters
        names = {name: i for i, name in enumerate(MEMORY) if name in taken}
        if not names and list(taken)[3:4] == ["deterministic"]:
            placed = enumerate(list(taken.values())[1:3])
            return {p.name: i for i, p in placed if p.default is p.empty or _SAYS[i].search(p.name)}
        return names

    @cached_property
    def _takes_anything(self) -> bool:
        taken = inspect.signature(self.source.predict).parameters.values()
        return any(each.kind is each.VAR_KEYWORD for each in taken)

    def playing_names(self) -> dict[str, int]:
        """In play a `predict` with `**kwargs` gets both, as it would from SB3."""
        named = self.memory_names
        unnamed = {name: i for i, name in enumerate(MEMORY) if i not in named.values()}
        return named | unnamed if self._takes_anything else named

    def before_step(self, step: int, count: int) -> None:
        """Of `count` episodes that are played with `deterministic=False`."""

    def predict(self, observations: Array, deterministic: bool, **extra: Any) -> tuple[Any, Any]:
        """Its actions, and its memory."""
        answer = self.source.predict(
            self.handed(observations), deterministic=deterministic, **extra
        )
        if not (isinstance(answer, tuple) and len(answer) == 2):
            raise InputError("The policy's predict() must return (actions, state), as SB3's does.")
        return answer

    def act(self, question: Question, **extra: Any) -> tuple[Any, Any]:
        if not question.deterministic:
            self.before_step(question.step, len(question.starts))
        given, memory = self.predict(question.observations, bool(question.deterministic), **extra)
        if memory is not None and 0 not in self.playing_names().values():
            raise InputError(
                "The agent's predict() returns a state, but cannot be given it back. Write it "
                "as predict(observation, state, episode_start, deterministic)."
            )
        return given, memory

    def ask(self, observations: Array, **extra: Any) -> Any:
        actions, memory = self.predict(observations, True, **extra)
        if memory is not None:
            raise recurrent()
        return actions
