"""Finite actions and their masks, in the forms in which other people's code gives and takes them.

`spaces.py` says what parts, coordinates and numbers are. Gymnasium's vectors take a *batch*:
an array, or a dict or tuple of them. Stable-Baselines3's vectors take one action after another.
"""

import copy
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import spaces

from .arrays import Array, Bools
from .checks import InputError
from .spaces import (
    Space,
    action_numbers,
    action_sizes,
    children,
    columns,
    is_compound,
    is_finite,
    join,
    parts,
    unpack,
)

MAX_ACTIONS = 100_000


def why_not_listed(space: Space) -> str:
    """Return why a space's actions cannot be tried one by one, and what to do; "" if they can."""
    for name, part in parts(space, "action"):
        if is_finite(part):
            continue
        subject = f"{name} is" if is_compound(space) else "its actions are"
        if not isinstance(part, spaces.Box):
            return (
                f"{subject} {part}, and only Discrete, MultiDiscrete, MultiBinary, a Box of whole "
                "numbers, and a Tuple or Dict of those can be listed. Offer one of them."
            )
        if np.dtype(part.dtype).kind == "f":
            return (
                f"{subject} continuous, {part}, which cannot be listed. Offer a finite choice, as "
                "DiscretizeAction does. If only whole numbers are meant, give the Box an integer "
                "dtype."
            )
        return f"{subject} {part}, which has no bound. Give it a finite low and high."
    if not (sizes := action_sizes(space)):
        return f"its actions are {space}, which holds no number. For no choice, use Discrete(1)."
    if (count := math.prod(sizes)) > MAX_ACTIONS:
        many = f"{count:,}" if count < 10**15 else f"about 1e{math.log10(count):.0f}"
        return f"it has {many} actions, over the limit of {MAX_ACTIONS:,}. Offer fewer."
    return ""


def as_action(space: Space, packed: Array, i: int = 0) -> Any:
    """Return one of these packed actions, fresh, in the types that the space's `sample` gives."""
    return join(space, (column[i].copy() for column in columns(packed)))


def as_predicted(space: Space, packed: Array, is_single: bool) -> Any:
    """Return what a model's `predict` gives for these packed actions: the first, or a batch."""
    return as_action(space, packed) if is_single else unpack(space, packed)


def each_action(space: Space, packed: Array) -> list[Any]:
    """Return these packed actions one by one, as `as_action` does."""
    by_part = (list(column.copy()) for column in columns(packed))
    return [join(space, iter(values)) for values in zip(*by_part, strict=True)]


def parts_given(space: Space, given: Any) -> list[Any]:
    """Return the parts of an action or a batch, as `split` does, but allow no others.

    Raises:
        ValueError: if it is not nested as its space is.
    """
    if not is_compound(space):
        return [given]
    inner = children(space)
    if isinstance(space, spaces.Dict):
        fits = isinstance(given, Mapping) and given.keys() == space.keys()
    else:
        is_sequence = isinstance(given, tuple | list) or getattr(given, "ndim", 0) > 0
        fits = is_sequence and len(given) == len(inner)
    if not fits:
        raise ValueError(f"{given!r:.80} does not have the parts of {space}")
    return [part for key, each in inner for part in parts_given(each, given[key])]


def is_whole(part: Space, values: Array) -> bool:
    """Return whether these are whole numbers, in a type that the part takes.

    A `MultiBinary` contains the floats 0 and 1, which are what SB3's models give.
    """
    if values.dtype.kind == "f" and isinstance(part, spaces.MultiBinary):
        return bool(((values == 0) | (values == 1)).all())
    return values.dtype.kind in "iub"


def coordinates_of(space: Space, given: Any, count: int = 1) -> Array:
    """Return (count, coordinates) for a batch, packed or not, or for one action.

    Raises:
        ValueError: if it has other parts or sizes, or numbers that are not whole.
    """
    is_packed = isinstance(given, np.ndarray) and given.dtype.names
    listed, found = columns(given) if is_packed else parts_given(space, given), []
    for (_, part), values in zip(parts(space), map(np.asarray, listed), strict=True):
        if not is_whole(part, values):
            raise ValueError(f"{values!r:.80} are not whole numbers")
        found.append(values.reshape(count, math.prod(part.shape or ())))
    return np.hstack(found, dtype=np.int64, casting="unsafe")


def coordinates_of_each(space: Space, actions: Any) -> Array:
    """Return `coordinates_of` one action after another. An array may hold just those already."""
    if not is_compound(space):
        return coordinates_of(space, actions, len(actions))
    if isinstance(actions, np.ndarray) and actions.dtype.kind in "iub":
        return actions.reshape(len(actions), len(action_sizes(space))).astype(np.int64)
    return np.vstack([coordinates_of(space, each) for each in actions])


def numbers_taken(space: Space, actions: Any) -> Array:
    """Return the numbers of the actions that an environment has taken, one after another.

    Raises:
        InputError: if one is outside the space, though the environment has accepted it.
    """
    with suppress(ValueError, TypeError):
        if not is_compound(space):
            actions = np.asarray(actions)
            actions = actions if (actions % 1).any() else actions.astype(np.int64)
        if ((numbers := action_numbers(space, coordinates_of_each(space, actions))) >= 0).all():
            return numbers
    raise InputError(
        f"The environment was given the actions {actions!r:.80}, which are not all in {space}, so "
        "its table does not say what follows. Give it actions of that space."
    )


def one_after_another(space: Space, actions: Any, is_batch: bool) -> Any:
    """Return a copy of the actions that a vector was given, with an entry for each environment."""
    if not is_compound(space):
        return np.array(actions)
    if not is_batch:
        return copy.deepcopy(actions)
    by_part = map(np.array, parts_given(space, actions))
    return [join(space, iter(values)) for values in zip(*by_part, strict=True)]


def mask_width(space: Space) -> int:
    """Return the number of flags in one environment's flat masks; 0 if it can have none."""
    return sum(action_sizes(space)) if is_finite(space) else 0


def _raveled(given: Any) -> Array:
    if isinstance(given, tuple | list) and given and not np.isscalar(given[0]):
        return np.concatenate([_raveled(each) for each in given])
    return np.asarray(given).ravel()


def _is_by_child(space: Space, given: Any) -> bool:
    """Return whether masks come apart for each space in a `Dict` or a `Tuple`."""
    if isinstance(given, Mapping):
        return isinstance(space, spaces.Dict)
    is_listed = isinstance(given, tuple | list) and isinstance(space, spaces.Tuple)
    return is_listed and len(given) == len(children(space)) and not any(map(np.isscalar, given))


def flat_masks(space: Space, given: Any) -> Bools:
    """Return one environment's masks with a flag for each value of each coordinate.

    That is sb3-contrib's layout. They may also come as Gymnasium's `sample(mask=...)` takes them:
    nested as the space is, with None for a part that is not masked, and for a `MultiBinary` an
    integer for each coordinate, which forces it to be 0 or 1, or with 2 leaves it free.

    Raises:
        ValueError: if they come part by part, and those of one part do not fit it.
    """
    if is_compound(space) and _is_by_child(space, given):
        found = []
        for key, child in children(space):
            width = mask_width(child)
            found.append(
                np.ones(width, bool) if given[key] is None else flat_masks(child, given[key])
            )
            if len(found[-1]) != width:
                raise ValueError(f"the mask {given[key]!r:.80} does not fit {child}")
        return np.concatenate(found)
    flags = _raveled(given)
    if flags.dtype.hasobject and any(each is None or isinstance(each, Mapping) for each in flags):
        raise ValueError(f"the masks {given!r:.80} do not have the parts of {space}")
    is_forcing = isinstance(space, spaces.MultiBinary) and flags.dtype.kind in "iu"
    if is_forcing and len(flags) == len(action_sizes(space)):
        return np.column_stack([flags != 1, flags != 0]).ravel()
    return flags.astype(bool)


def row_of(batch: Any, i: int) -> Any:
    """Return one environment's entry of what a Gymnasium vector has in its `info` under one key."""
    if isinstance(batch, Mapping):
        return {key: row_of(each, i) for key, each in batch.items()}
    return batch[i]


def flat_masks_of_each(space: Space, given: Any, count: int) -> Bools:
    """Return (count, flags) `flat_masks` of one environment after another.

    Raises:
        ValueError: if they do not fit the space.
    """
    width = mask_width(space)
    if isinstance(given, np.ndarray) and not given.dtype.hasobject and given.size == count * width:
        return given.reshape(count, width).astype(bool)
    if not isinstance(given, Mapping) and len(given) != count:
        raise ValueError(f"there are {len(given)} masks for {count} environments")
    found = np.array([flat_masks(space, row_of(given, i)) for i in range(count)])
    return found.reshape(count, width)


def masks_for_predict(space: Space, given: Any, count: int) -> Bools:
    """Return (count, flags) the `action_masks` of a model's `predict`: one env's, or each one's."""
    width = mask_width(space)
    with suppress(ValueError, LookupError, TypeError):
        if count == 1 and len(flags := flat_masks(space, given)) == width:
            return flags[None]
    try:
        return flat_masks_of_each(space, given, count)
    except (ValueError, LookupError, TypeError):
        raise InputError(
            f"action_masks is {given!r:.80}, which does not fit {count} observation(s) and the "
            f"actions {space}. Pass the masks of each, as the environment gives them."
        ) from None
