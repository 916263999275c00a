"""Observations of any Gymnasium space as arrays, and numbering a space's actions.

A *part* is a space that is no `Dict` or `Tuple`. A batch is *packed* into one array: as it is for
a single part, and otherwise as records with one field for each part. The *coordinates* of a finite
action are the whole numbers in it, part after part. Actions are numbered from 0, with the last
coordinate changing fastest.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from .arrays import Array, Lookup, as_records
from .checks import InputError

Space = spaces.Space[Any]
Env = gym.Env[Any, Any]
VectorEnv = gym.vector.VectorEnv[Any, Any, Any]


def is_compound(space: Space) -> bool:
    """Return whether a space is a `Dict` or a `Tuple` of others."""
    return space.dtype is None and isinstance(space, spaces.Dict | spaces.Tuple)


def children(space: Space) -> list[tuple[Any, Space]]:
    """Return the spaces in a `Dict` or a `Tuple`, each with its key or index."""
    assert isinstance(space, spaces.Dict | spaces.Tuple)
    return list(space.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces))


def parts(space: Space, name: str = "observation") -> list[tuple[str, Space]]:
    """Return each part of a space, with a name for it."""
    if not is_compound(space):
        return [(name, space)]
    top = name == "observation" and isinstance(space, spaces.Dict)
    named = ((str(key) if top else f"{name}[{key!r}]", each) for key, each in children(space))
    return [part for inner, each in named for part in parts(each, inner)]


def split(space: Space, value: Any) -> list[Any]:
    """Return the parts of one observation, or of a batch."""
    if not is_compound(space):
        return [value]
    return [part for key, each in children(space) for part in split(each, value[key])]


def join(space: Space, values: Iterator[Any]) -> Any:
    """Return the observation, or the batch, that has these parts. It reverses `split`."""
    if not is_compound(space):
        return next(values)
    joined = {key: join(each, values) for key, each in children(space)}
    return joined if isinstance(space, spaces.Dict) else tuple(joined.values())


def pack(space: Space, columns: Sequence[Any]) -> Array:
    """Return the packed batch, given a batch of each part."""
    arrays = [np.asarray(column) for column in columns]
    return as_records(arrays) if is_compound(space) else arrays[0]


def columns(packed: Array) -> list[Array]:
    """Return a batch of each part. It reverses `pack`."""
    return [packed[name] for name in packed.dtype.names] if packed.dtype.names else [packed]


def unpack(space: Space, packed: Array) -> Any:
    """Return a fresh batch as vector environments give one: an array, a dict or a tuple."""
    return join(space, (column.copy() for column in columns(packed)))


def one_by_one(space: Space, packed: Array) -> list[Any]:
    """Return fresh observations as single environments give them."""
    listed = [each.tolist() if each.ndim == 1 else list(each.copy()) for each in columns(packed)]
    return [join(space, iter(values)) for values in zip(*listed, strict=True)]


def read_batch(space: Space, given: Any) -> tuple[Array, bool]:
    """Return a user's observation or batch, packed, and whether it was a single one."""
    if is_compound(space):
        if isinstance(given, np.ndarray) and given.dtype.names:
            return given.reshape(-1), given.ndim == 0
        if isinstance(given, list) and given and isinstance(given[0], tuple | Mapping):
            rows = [split(space, each) for each in given]
            return pack(space, list(zip(*rows, strict=True))), False
    try:
        arrays = [np.asarray(each) for each in split(space, given)]
    except (LookupError, TypeError):
        raise InputError(f"The observation {given!r} lacks a part of {space}.") from None
    shapes = [part.shape or () for _, part in parts(space)]
    single = arrays[0].shape == shapes[0]
    for array, shape, (_, part) in zip(arrays, shapes, parts(space), strict=True):
        kinds = "U" if part.dtype is not None and part.dtype.kind == "U" else "iufb"
        if array.dtype.kind not in kinds or array.shape != arrays[0].shape[: not single] + shape:
            raise InputError(
                f"The observations are {array.dtype} of shape {array.shape}. Give one of shape "
                f"{shape}, or a batch of them."
            )
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise InputError("The observations hold NaN or infinity. Pass them unchanged.")
    return pack(space, [array[None] if single else array for array in arrays]), single


def unknown_observation(observation: Any) -> InputError:
    """Return the error for an observation that the environment never gives."""
    return InputError(
        f"The observation {observation.tolist()} is not one that this environment gives. "
        "Pass observations unchanged, from an environment with the same settings and wrappers."
    )


def is_finite(space: Space) -> bool:
    """Return whether a space's elements are made of whole numbers, each between two bounds."""
    if is_compound(space):
        return all(is_finite(each) for _, each in children(space))
    if isinstance(space, spaces.Box):
        return np.dtype(space.dtype).kind in "iub" and space.is_bounded()
    return isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary)


def action_starts(space: Any) -> tuple[int, ...]:
    """Return the least value of each coordinate of a finite action."""
    if is_compound(space):
        return tuple(start for _, each in children(space) for start in action_starts(each))
    if isinstance(space, spaces.MultiBinary):
        return (0,) * math.prod(space.shape)
    least = space.low if isinstance(space, spaces.Box) else space.start
    return tuple(map(int, np.ravel(least).tolist()))


def action_sizes(space: Any) -> tuple[int, ...]:
    """Return how many values each coordinate of a finite action has."""
    if isinstance(space, spaces.Discrete):
        return (int(space.n),)
    if isinstance(space, spaces.MultiDiscrete):
        return tuple(space.nvec.ravel().tolist())
    if isinstance(space, spaces.MultiBinary):
        return (2,) * math.prod(space.shape)
    if isinstance(space, spaces.Box):
        bounds = zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True)
        return tuple(int(high) - int(low) + 1 for low, high in bounds)
    return tuple(size for _, each in children(space) for size in action_sizes(each))


def _place_values(sizes: tuple[int, ...]) -> Array:
    """Return what a step in each coordinate adds to an action's number."""
    return math.prod(sizes) // np.cumprod(sizes)


def all_coordinates(space: Space) -> Array:
    """Return (actions, coordinates) a finite space's actions by number."""
    sizes = action_sizes(space)
    digits = np.arange(math.prod(sizes))[:, None] // _place_values(sizes) % sizes
    return digits + action_starts(space)


def with_coordinates(space: Space, coordinates: Array) -> Array:
    """Return the actions that have these (n, coordinates), packed and in their space's types."""
    found, first = [], 0
    for _, part in parts(space):
        last = first + math.prod(shape := part.shape or ())
        found.append(
            coordinates[:, first:last].reshape(len(coordinates), *shape).astype(part.dtype)
        )
        first = last
    return pack(space, found)


def all_actions(space: Space) -> Array:
    """Return a finite space's actions by number, packed."""
    return with_coordinates(space, all_coordinates(space))


def action_numbers(space: Space, coordinates: Array) -> Array:
    """Return the number of each action, given its coordinates; -1 for one outside the space."""
    sizes = action_sizes(space)
    digits = coordinates.reshape(len(coordinates), -1).astype(np.int64) - action_starts(space)
    is_inside = ((digits >= 0) & (digits < sizes)).all(axis=1)
    return np.where(is_inside, digits @ _place_values(sizes), -1)


def allowed_actions(space: Space, masks: Array) -> Array:
    """Return `joint_mask`, where a coordinate with nothing allowed counts as unmasked."""
    by_part = np.split(masks, np.cumsum(action_sizes(space))[:-1], axis=1)
    return joint_mask(space, np.hstack([m | ~m.any(axis=1, keepdims=True) for m in by_part]))


def joint_mask(space: Space, masks: Array) -> Array:
    """Return masks by action number, from masks that list coordinate after coordinate."""
    sizes = action_sizes(space)
    joint = np.ones((len(masks), 1), dtype=bool)
    for part in np.split(masks, np.cumsum(sizes)[:-1], axis=1):
        joint = (joint[:, :, None] & part[:, None]).reshape(len(masks), -1)
    return joint


@dataclass(frozen=True, eq=False)
class Numbering:
    """The observations and actions of someone's environment, by the numbers that a game uses."""

    observation_space: Space
    action_space: Space
    observations: Array  # packed, by number

    @cached_property
    def actions(self) -> Array:
        """The actions by number, packed."""
        return all_actions(self.action_space)

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.observations)

    def numbers_of(self, observations: Array) -> Array:
        """Return the number of each packed observation, and refuse one that has none."""
        numbers = self._lookup.find(observations)
        if (numbers < 0).any():
            raise unknown_observation(observations[numbers.argmin()])
        return numbers

    @cached_property
    def flattened(self) -> "Numbering":
        """This numbering with observations that an MLP can take, as `FlattenObservation` gives.

        Text, which that wrapper cannot flatten, is one-hot if it varies and left out if not.
        """
        space = self.observation_space
        start = getattr(space, "start", 0)
        if not is_compound(space) and len(space.shape or ()) <= 1 and not np.any(start):
            return self
        blocks, low, high = [], [], []
        for (_, part), column in zip(parts(space), columns(self.observations), strict=True):
            if column.dtype.kind == "U":
                texts = np.unique(column)
                block, box = column[:, None] == texts[1:], spaces.Box(0, 1, (len(texts[1:]),))
            else:
                block = np.array([spaces.flatten(part, each) for each in column])
                box = spaces.flatten_space(part)  # type: ignore[assignment]
            blocks.append(block.astype(np.float32))
            low.append(box.low.astype(np.float32))
            high.append(box.high.astype(np.float32))
        flat = spaces.Box(np.concatenate(low), np.concatenate(high))
        return replace(self, observation_space=flat, observations=np.hstack(blocks))
