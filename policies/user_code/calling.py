"""How a user's code is called: with a batch of observations, or with one at a time.

Nothing in a function says which it was written for, so each way is tried on the first observation.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from enum import Enum, IntEnum
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...core.arrays import Array
from ...core.checks import InputError
from ...exact.values.quadrature import ContinuousPolicy
from ..base import Answer

Reply: TypeAlias = tuple[Answer, Any]  # an answer, and the memory to pass back with the next query


class Form(Enum):
    """A form in which observations are passed. Its value is how a message words it."""

    ARRAYS = "as NumPy arrays"
    TENSORS = "as tensors"
    ONE_HOT = "one-hot"
    FLOAT_ROWS = "as rows of floats"


class MemoryRole(Enum):
    """What a parameter of a policy with memory takes. Its value is the name that SB3 gives it."""

    STATE = "state"
    STARTS = "episode_start"


class Query(NamedTuple):
    """The arguments of one call of a policy. Arrays have a row for each episode."""

    observations: Array  # packed
    masks: Array | None
    starts: Array  # whether the observation is its episode's first
    step: int = 0
    deterministic: bool | None = None  # for an agent that may remember and sample; else None
    example: object = None  # an observation just as a single environment gave it

    def rows(self, rows: Array | slice) -> "Query":
        masks = None if self.masks is None else self.masks[rows]
        return Query(self.observations[rows], masks, self.starts[rows], *self[3:])

    def resized(self, size: int) -> "Query":
        """Return its first rows, repeated if they are too few."""
        return self.rows(np.arange(size) % len(self.observations))


class Convention(NamedTuple):
    """One way to call a policy."""

    form: Form = Form.ARRAYS
    unbatched: bool = False  # whether an observation comes without a batch's axis
    alone: bool = False  # whether each observation gets a call of its own
    doubled: bool = False  # whether a batch of one is sent twice over, as after a `squeeze()`


class Grade(IntEnum):
    """How far an attempt to call a policy got."""

    RAISED = 0
    WRONG_SHAPE = 1
    WRONG_VALUES = 2
    SQUEEZED = 3  # a sound answer, but without the axis of its batch of one
    SOUND = 4


class Attempt(NamedTuple):
    """The result of calling a policy by one convention."""

    grade: Grade
    result: Any  # a `Reply`, or the error


TryCall: TypeAlias = Callable[[Convention, Query], Attempt]


def memory_arguments(
    names: Mapping[str, MemoryRole], memory: object, starts: Array
) -> dict[str, Any]:
    """Return the keywords that give a policy its state and say which episodes start."""
    return {name: memory if of is MemoryRole.STATE else starts.copy() for name, of in names.items()}


def unbatched(forms: Iterable[Form]) -> list[Convention]:
    """Return the conventions that pass one observation, in each of these forms."""
    return [Convention(form, unbatched=True, alone=True) for form in forms]


def find_convention(
    forms: Sequence[Form], try_call: TryCall, query: Query, odd_size: int
) -> tuple[Convention, Attempt | None, dict[Convention, Attempt]]:
    """Return the convention that suits a policy, its answer if it gave one, and all attempts.

    A batch comes first, and a policy that answers it soundly is called only once. Any other must
    answer a batch of `odd_size` to count as taking batches. That size is no length of an axis, so
    code for one observation does not pass by chance.
    """
    first: dict[Convention, Attempt] = {}
    attempts: dict[Convention, Attempt] = {}
    for each in map(Convention, forms):
        first[each] = try_call(each, query)
        if first[each].grade is Grade.SOUND:
            return each, first[each], attempts
        attempts[each] = try_call(each, query.resized(odd_size))
        if attempts[each].grade is Grade.SOUND:
            if first[each].grade is Grade.SQUEEZED:
                return each, first[each], attempts
            return each._replace(doubled=True), None, attempts
    for each in unbatched(forms):
        attempts[each] = try_call(each, query)
        if attempts[each].grade >= Grade.SQUEEZED:
            return each, _first_answer(first, attempts[each], try_call, query), attempts
    for each, attempt in first.items():
        if attempt.grade is Grade.SQUEEZED:  # it takes nothing but a batch of one
            return each, attempt, attempts
    return max(attempts, key=lambda each: attempts[each].grade), None, attempts


def _first_answer(
    first: Mapping[Convention, Attempt], latest: Attempt, try_call: TryCall, query: Query
) -> Attempt:
    """Return `latest`, or the very first answer if the policy does not repeat that.

    The attempts must not hide a policy that acts otherwise on its first call.
    """
    for each, attempt in first.items():
        if attempt.grade is Grade.SQUEEZED and query.deterministic is None:
            again = try_call(each, query)
            if again.grade is not Grade.SQUEEZED or not np.array_equal(
                comparable(attempt.result[0]), comparable(again.result[0])
            ):
                return attempt
    return latest


def comparable(answer: Answer) -> Array:
    """Return a row of numbers for each observation; three quantiles for a random `Box` action."""
    if isinstance(answer, ContinuousPolicy):
        return answer.action(np.array([[-1.0, 0.0, 1.0]]))
    return answer.reshape(len(answer), -1)


def slices(count: int, size: int) -> list[slice]:
    """Return the batches of at most `size` into which `count` rows fall."""
    return [slice(first, first + size) for first in range(0, count, size)]


def first_row(answer: Answer) -> Answer:
    if isinstance(answer, ContinuousPolicy):
        return ContinuousPolicy(lambda z: answer.action(z)[:1])
    return answer[:1]


def joined(parts: Sequence[Any]) -> Answer:
    """Return one answer from those for several batches."""
    if len(parts) == 1:
        return parts[0]
    forms = {(x.dtype.kind, x.shape[1:]) if isinstance(x, np.ndarray) else None for x in parts}
    if len(forms) > 1:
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


def in_types_of(example: Any, value: Any) -> Any:
    """Return the observation `value` in the types of `example`, wherever that loses nothing.

    Code for one observation may use it as a key, so a tuple must not become an array.
    """
    if type(example) is np.ndarray is type(value):  # the usual case, which must be quick
        if example.dtype == value.dtype and example.shape == value.shape:
            return value
    elif isinstance(example, Mapping):
        return {key: in_types_of(each, value.get(key, each)) for key, each in example.items()}
    with suppress(TypeError, ValueError, OverflowError):
        if isinstance(example, tuple | list):
            items = [in_types_of(*pair) for pair in zip(example, value, strict=True)]
            return getattr(type(example), "_make", type(example))(items)
        if isinstance(example, np.ndarray):
            given = np.asarray(value).reshape(example.shape)
            if given.dtype == example.dtype or (given.astype(example.dtype) == given).all():
                return given.astype(example.dtype, copy=False)
        elif type(example) is not type(value):
            plain = np.asarray(value).item()
            return cast if (cast := type(example)(plain)) == plain else plain
    return value
