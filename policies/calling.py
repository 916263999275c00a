"""How a user's code is called: with a batch of observations, or with one at a time.

Nothing in a function says which it was written for, so each way is tried on the first observation.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.checks import InputError
from ..exact.quadrature import ContinuousPolicy
from .base import Answer

ARRAYS = "as NumPy arrays"


class Question(NamedTuple):
    """One call of a policy. Arrays have a row for each episode."""

    observations: Array  # packed
    masks: Array | None
    starts: Array  # whether the observation is its episode's first
    step: int = 0
    deterministic: bool | None = None  # for an agent that may remember and sample; else None
    example: Any = None  # an observation just as a single environment gave it

    def rows(self, rows: Array | slice) -> "Question":
        masks = None if self.masks is None else self.masks[rows]
        return Question(self.observations[rows], masks, self.starts[rows], *self[3:])

    def resized(self, size: int) -> "Question":
        """Its first rows, repeated if they are too few."""
        return self.rows(np.arange(size) % len(self.observations))


class Convention(NamedTuple):
    """One way to call a policy."""

    form: str = ARRAYS  # a torch module may want tensors, or one-hot rows
    unbatched: bool = False  # whether an observation comes without a batch's axis
    alone: bool = False  # whether each observation gets a call of its own
    doubled: bool = False  # whether a batch of one is sent twice over, as after a `squeeze()`


class Fit(IntEnum):
    """How far a trial call got."""

    RAISED = 0
    WRONG_SHAPE = 1
    WRONG_VALUES = 2
    SQUEEZED = 3  # a sound answer, but without the axis of its batch of one
    SOUND = 4


class Trial(NamedTuple):
    fit: Fit
    result: Any  # the answer and the policy's memory; or the error


Attempt = Callable[[Convention, Question], Trial]


def unbatched(forms: Iterable[str]) -> list[Convention]:
    return [Convention(form, unbatched=True, alone=True) for form in forms]


def find_convention(
    forms: Sequence[str], attempt: Attempt, question: Question, odd_size: int
) -> tuple[Convention, Trial | None, dict[Convention, Trial]]:
    """Return the convention that suits a policy, its answer if it gave one, and all the trials.

    A batch comes first, and a policy that answers it soundly is called only once. Any other must
    answer a batch of `odd_size` to count as taking batches. That size is no length of an axis, so
    code for one observation does not pass by chance.
    """
    first: dict[Convention, Trial] = {}
    trials: dict[Convention, Trial] = {}
    for each in map(Convention, forms):
        first[each] = attempt(each, question)
        if first[each].fit is Fit.SOUND:
            return each, first[each], trials
        trials[each] = attempt(each, question.resized(odd_size))
        if trials[each].fit is Fit.SOUND:
            if first[each].fit is Fit.SQUEEZED:
                return each, first[each], trials
            return each._replace(doubled=True), None, trials
    for each in unbatched(forms):
        trials[each] = attempt(each, question)
        if trials[each].fit >= Fit.SQUEEZED:
            return each, _first_said(first, trials[each], attempt, question), trials
    for each, trial in first.items():
        if trial.fit is Fit.SQUEEZED:  # it takes nothing but a batch of one
            return each, trial, trials
    return max(trials, key=lambda each: trials[each].fit), None, trials


def _first_said(
    first: Mapping[Convention, Trial], latest: Trial, attempt: Attempt, question: Question
) -> Trial:
    """Return `latest`, or the very first answer if the policy does not repeat that.

    The trials must not hide a policy that acts otherwise on its first call.
    """
    for each, trial in first.items():
        if trial.fit is Fit.SQUEEZED and question.deterministic is None:
            again = attempt(each, question)
            if again.fit is not Fit.SQUEEZED or not np.array_equal(
                comparable(trial.result[0]), comparable(again.result[0])
            ):
                return trial
    return latest


def comparable(answer: Answer) -> Array:
    """A row of numbers for each observation. A random `Box` action gives three quantiles."""
    if isinstance(answer, ContinuousPolicy):
        return answer.action(np.array([[-1.0, 0.0, 1.0]]))
    return answer.reshape(len(answer), -1)


def first_row(answer: Answer) -> Answer:
    if isinstance(answer, ContinuousPolicy):
        return ContinuousPolicy(lambda z: answer.action(z)[:1])
    return answer[:1]


def joined(parts: Sequence[Any]) -> Answer:
    """One answer from those for several batches."""
    if len(parts) == 1:
        return parts[0]
    if len({getattr(each, "shape", ())[1:] or type(each) for each in parts}) > 1:
        raise InputError(
            "The policy returned actions for some observations, and probabilities or a "
            "distribution for others. Return the same kind of answer for all."
        )
    if not isinstance(parts[0], ContinuousPolicy):
        return np.concatenate(parts)
    ends = np.cumsum([len(comparable(each)) for each in parts])

    def action(z: Array) -> Array:
        draws = np.split(np.broadcast_to(z, (ends[-1], z.shape[1])), ends[:-1])
        return np.concatenate([each.action(own) for each, own in zip(parts, draws, strict=True)])

    return ContinuousPolicy(action)


def like(example: Any, value: Any) -> Any:
    """Return the observation `value` in the types of `example`, wherever that loses nothing.

    Code for one observation may use it as a key, so a tuple must not become an array.
    """
    if type(example) is np.ndarray is type(value):  # the usual case, which must be quick
        if example.dtype == value.dtype and example.shape == value.shape:
            return value
    elif isinstance(example, Mapping):
        return {key: like(each, value.get(key, each)) for key, each in example.items()}
    with suppress(TypeError, ValueError, OverflowError):
        if isinstance(example, tuple | list):
            items = [like(*pair) for pair in zip(example, value, strict=True)]
            return getattr(type(example), "_make", type(example))(items)
        if isinstance(example, np.ndarray):
            given = np.asarray(value).reshape(example.shape)
            if given.dtype == example.dtype or (given.astype(example.dtype) == given).all():
                return given.astype(example.dtype, copy=False)
        elif type(example) is not type(value):
            plain = np.asarray(value).item()
            return cast if (cast := type(example)(plain)) == plain else plain
    return value
