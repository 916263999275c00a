"""The forms that a policy's answer may come in: arrays, tensors, distributions, or part by part."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from ...core.actions import coordinates_of, coordinates_of_each, is_whole, parts_given
from ...core.arrays import Array
from ...core.checks import InputError
from ...core.spaces import Space, is_compound, join, parts


def as_array(given: Any) -> Array:
    """Return an array, a list or a tensor as an array. Anything else gets the dtype `object`."""
    if hasattr(given, "detach") and hasattr(given, "is_floating_point"):
        given = (given.double() if given.is_floating_point() else given).detach().cpu()
    try:
        return np.asarray(given)
    except (ValueError, TypeError, RuntimeError):
        return np.array(None)


def is_distribution(given: object) -> bool:
    """Return whether it is one of torch's distributions, without importing torch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(given, torch.distributions.Distribution)


def holds_distributions(given: object) -> bool:
    """Return whether it is a distribution, or a tuple or dict of them."""
    if isinstance(given, tuple | Mapping):
        inside = given.values() if isinstance(given, Mapping) else given
        return bool(inside) and all(map(holds_distributions, inside))
    return is_distribution(given)


def _is_list_of_actions(given: object) -> bool:
    return isinstance(given, list) and all(isinstance(each, tuple | Mapping) for each in given)


def coordinates_by_part(space: Space, given: Any, n: int) -> Array | None:
    """Return the coordinates of n actions of a `Tuple` or `Dict`; None if they are no such.

    They may be a batch or a list of single actions. For one observation they may also be a single
    action, and then its coordinates lack the axis of the batch too.
    """
    with suppress(ValueError):
        if _is_list_of_actions(given) and len(given) == n:
            return coordinates_of_each(space, given)
    with suppress(ValueError):
        if isinstance(given, tuple | Mapping) or (isinstance(given, list) and n == 1):
            arrays = list(map(as_array, parts_given(space, given)))
            shapes = [part.shape or () for _, part in parts(space)]
            found = [each.shape for each in arrays]
            is_single = n == 1 and found == shapes
            if is_single or found == [(n, *shape) for shape in shapes]:
                coordinates = coordinates_of(space, join(space, iter(arrays)), n)
                return coordinates[0] if is_single else coordinates
    return None


def for_switches(space: Space, answer: Array, n: int, are_logits: bool) -> Array:
    """Return floats in a `MultiBinary`'s own shape as the logits or the actions that they are.

    A logit for each switch is that of turning it on, against 0 for leaving it off.
    """
    is_single = n == 1 and answer.shape == space.shape
    if answer.dtype.kind != "f" or not (is_single or answer.shape == (n, *(space.shape or ()))):
        return answer
    if are_logits:
        pairs = np.stack([np.zeros_like(answer), answer], axis=-1)
        return pairs.reshape(-1) if is_single else pairs.reshape(n, -1)
    return answer.astype(np.int64) if is_whole(space, answer) else answer


def check_types(space: Space, given: Any, misread_kinds: frozenset[str]) -> None:
    """Refuse actions in a kind of dtype that the environment takes otherwise than its own."""
    by_part = [given] * len(parts(space))
    if is_compound(space):
        with suppress(ValueError):  # it is one array
            is_listed = _is_list_of_actions(given)
            by_part = parts_given(space, given[0] if is_listed else given)
    for (_, part), array in zip(parts(space), map(as_array, by_part), strict=True):
        if array.dtype != part.dtype and array.dtype.kind in misread_kinds:
            raise InputError(
                f"The policy gives actions as {array.dtype}, and the environment plays those "
                f"otherwise than the {part.dtype} of {part}, for which it is solved. Small "
                "integers overflow, and bools do not add up. In step(), convert the action "
                "first, as with np.asarray(action, int)."
            )
