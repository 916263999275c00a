"""Asking a user's function, or their object's `predict`, what it does."""

import inspect
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from ..core.arrays import Array
from ..core.checks import InputError
from ..core.entropy import replaced
from ..core.heap import Heap
from ..core.spaces import unpack
from ..core.user_code import takes
from ..exact.box_problem import BoxProblem, ContinuousPolicy
from ..exact.notes import counted_steps, horizon_of
from .answers import Output, Reader, as_array
from .audit import Audit, Checks
from .base import Answer, Behaviour, Critic, NotExact, PolicyAdapter, not_exact
from .holdings import heap_of
from .peeking import refuse_peeking
from .view import View, describe_space

MEMORY = ("state", "episode_start")
_SAYS = re.compile("state|hidden|memory"), re.compile("start|done|reset")
HOW_IT_IS_CALLED = (
    "exactgym gives a function a batch of observations, as NumPy arrays, and `action_masks` if it "
    "takes them. To have tensors, pass a torch module or one of its methods."
)


def recurrent() -> NotExact:
    return not_exact(
        "This policy is recurrent: its action depends on the past and not only on the state, so it "
        "has no exact value here."
    )


class FunctionAdapter(PolicyAdapter):
    """A function from a batch of observations to anything that a `Reader` reads."""

    checks: Checks | None = Checks()  # None for code of which we have read every line
    batch_size = 10**9
    _unless_read: Behaviour = "as given"
    _audited = 0  # the largest batch so far; a simulator's opponent is asked on every step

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
        """A function's `step` with a default may be anything, such as a count of updates."""
        if not takes(self._function, "step"):
            return False
        step = inspect.signature(self._function).parameters["step"]
        is_required = step.default is step.empty
        is_timed = horizon_of(self.view.problem) is not None
        if is_required and not is_timed:
            raise InputError(
                "The policy asks for `step`, but no time limit binds here, so steps are not "
                "counted. Add one, or give it `episode_start` and use exactgym.estimate."
            )
        if is_timed and not is_required:
            self.note = "Its `step` has a default, so it was not told the episode's step."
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
        return Critic("Q", self.outputs, self.view.problem.discount)

    def fits(self, trained: spaces.Space[Any], given: spaces.Space[Any]) -> bool:
        return trained is given or trained == given

    def handed(self, observations: Array) -> Any:
        """A packed batch as users' code takes one, and for it to keep."""
        return unpack(self.view.observation_space, observations)

    def ask(self, observations: Array, **extra: Any) -> Any:
        try:
            return self.source(self.handed(observations), **extra)
        except (TypeError, ValueError, LookupError, AttributeError) as error:
            error.add_note(HOW_IT_IS_CALLED)
            raise

    @cached_property
    def memory_names(self) -> dict[str, int]:
        """What it calls its state (0) and its episode starts (1), if it takes them."""
        return {"episode_start": 1} if takes(self._function, "episode_start") else {}

    def playing_names(self) -> dict[str, int]:
        return self.memory_names

    def _keywords(self, count: int, again: bool) -> dict[str, Any]:
        """Episodes are said to start the first time and not `again`, which must not matter."""
        names = {} if self.checks is None else self.memory_names
        return {name: np.full(count, not again) if i else None for name, i in names.items()}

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

    def outputs(self, observations: Array) -> Array:
        """What it returns, unread, as a critic's estimates are."""
        with self.resting():
            parts = [as_array(self.ask(seen)) for _, seen, _ in self.batches(observations)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def answers(
        self, observations: Array, masks: Array | None, again: bool = False, **extra: Any
    ) -> Answer:
        whole = len(observations) if isinstance(self.view.problem, BoxProblem) else None
        parts: list[Any] = []
        for _, seen, masked in self.batches(observations, masks, whole):
            given = self.ask(seen, **masked, **extra, **self._keywords(len(seen), again))
            parts.append(self.reader.shaped(given, len(seen)))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def check_peeking(self, heap: Heap) -> None:
        """That it reads no state from an environment in `heap`, which is what it holds."""
        view, extra = self.view, {"step": 0} if self.takes_step else {}

        def ask(state: Array) -> Answer:
            return self.answers(view.observe(state), view.masks(state), False, **extra)

        with replaced(self, "_audited", sys.maxsize):  # the copies in play may have it as opponent
            refuse_peeking(heap, view, ask)

    def _steps(self, states: Array) -> Array | None:
        """By row of its choices, if it takes the step and that can matter."""
        problem = self.view.problem
        if self.takes_step and problem.horizon is not None:
            return np.arange(problem.horizon).repeat(states.shape[1])
        counted = counted_steps(problem) if self.takes_step else None
        return None if counted is None else counted[states[0]]

    def _checked_answers(self, states: Array) -> Answer:
        """Each distinct question is put once, and then again as `checks` say."""
        distinct, inverse = self.view.distinct(states)
        observations, steps = self.view.observe(distinct), self._steps(states)
        masks = self.view.masks(distinct) if self.takes_masks else None
        count = size = len(observations)
        if steps is not None:
            looks = np.resize(np.arange(size)[inverse], len(steps))
            questions, inverse = np.unique(steps * size + looks, return_inverse=True)
            count = len(questions)

        def ask(rows: Any, again: bool, **extra: Any) -> Any:
            chosen = None if masks is None else masks[rows]
            return self.answers(observations[rows], chosen, again, **extra)

        def ask_by_step(rows: Any, again: bool) -> Array:
            step, look = np.divmod(questions[rows], size)
            order = np.argsort(step, kind="stable")
            groups = np.split(order, np.flatnonzero(np.diff(step[order])) + 1)
            parts = [ask(look[group], again, step=int(step[group[0]])) for group in groups]
            return np.concatenate(parts)[np.argsort(order)]

        def is_table() -> bool:
            with suppress(Exception):
                return np.array_equal(as_array(self.ask(observations[:2])), ask(slice(None), False))
            return False

        asking = ask if steps is None else ask_by_step
        if self.checks is None or count <= self._audited:
            answers = asking(slice(None), False)
        else:
            heap = heap_of(self.source)
            self.check_peeking(heap)
            audit = Audit(asking, count, heap)
            answers = audit.audited(
                self.checks._replace(up_to_shift=bool(self.reader.output)), is_table
            )
            self._audited, self.note = count, audit.note or self.note
        return answers if isinstance(answers, ContinuousPolicy) else answers[inverse]

    def __call__(self, states: Array) -> Answer:
        view, states, count = self.view, self.view.stand_ins(states), states.shape[1]
        with self.resting():
            answers = self._checked_answers(states)
        masks = None
        if self.reader.output and not isinstance(answers, ContinuousPolicy):
            masks = np.tile(view.masks(states), (len(answers) // count, 1))
        choices = self.reader.choices(
            answers, masks, lambda i: view.problem.game.describe(states[:, i % count].tolist())
        )
        return view.own_choices(states, choices)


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

    def ask(self, observations: Array, **extra: Any) -> Any:
        actions, memory = self.predict(observations, True, **extra)
        if memory is not None:
            raise recurrent()
        return actions
