"""Tensors that hold placeholders for draws. It is imported only once torch has been.

Such a tensor is a real one of the right shape and type, with its entries in an array of objects
beside it. Moving, comparing, rounding and simple arithmetic act on that array. Any other use asks
each placeholder for its value.

In a concrete replay torch does all the work. The array then only holds the same numbers in float64,
so that float32's rounding is not taken for a part of the reward.
"""

import bisect
import math
import operator
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch

from ...core.arrays import Array
from ..chance.seeds import Seed
from ..chance.signals import Refusal
from ..continuous.real_arrays import array_of
from ..decks.cards import value_of

_ENTRIES = "_listed_entries"  # the tensor's attribute
_PLAIN = (int, float, np.generic)
_ABOUT = {"device", "dim", "dtype", "len", "ndim", "numel", "requires_grad", "shape", "size"}
_MOVES = {"clone", "contiguous", "cpu", "detach", "expand", "flatten", "getitem", "reshape"}
_MOVES |= {"squeeze", "t", "transpose", "unbind", "unsqueeze", "view"}
_CASTS = {"double", "float", "int", "long", "short", "to", "type"}


def _whole(x: Any) -> Any:
    return x if type(x) is Seed else int(x)


def _clamp(x: Any, min: Any = None, max: Any = None) -> Any:
    x = min if min is not None and x < min else x
    return max if max is not None and x > max else x


_ENTRYWISE: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")},
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs", "floordiv")},
    **{name: getattr(math, name) for name in ("floor", "ceil", "trunc")},
    **dict.fromkeys(("div", "true_divide"), operator.truediv),
    **dict.fromkeys(("clamp", "clip"), _clamp),
    "rsub": lambda x, other: other - x,
    "round": round,
    "exp": np.exp,
    "log": np.log,
}


def _entries(value: object) -> Array | None:
    return vars(value).get(_ENTRIES) if issubclass(type(value), torch.Tensor) else None


def _has_placeholders(entries: Array) -> bool:
    return not all(issubclass(type(each), _PLAIN) for each in entries.flat)


def _holders(values: Any) -> Iterator[Any]:
    """Yield the tensors with entries among these arguments, and in their lists."""
    for each in values:
        if type(each) in (list, tuple):
            yield from _holders(each)
        elif _entries(each) is not None:
            yield each


def _write(tensor: Any, numbers: list[Any]) -> None:
    kind = torch.float64 if tensor.is_floating_point() else tensor.dtype
    tensor.detach().copy_(torch.tensor(numbers, dtype=kind).reshape(tensor.shape))


def _settle(tensor: Any) -> None:
    """Make an ordinary tensor of one that has entries."""
    entries = _entries(tensor)
    if entries is not None and _has_placeholders(entries):
        number, numbers = float if tensor.is_floating_point() else int, []
        for i in range(entries.size):
            numbers.append(number(entries.flat[i]))
        _write(tensor, numbers)
    vars(tensor).pop(_ENTRIES, None)


def as_numbers(value: Any) -> Any:
    """Return a tensor as a new array of float64 or int64, and anything else as it is."""
    if not issubclass(type(value), torch.Tensor):
        return value
    _settle(value)
    return (
        value.detach().to(torch.float64 if value.is_floating_point() else torch.int64).numpy() + 0
    )


def is_shared(tensor: Any, constants: Container[int]) -> bool:
    """Return whether a tensor is a view, or has one of these ids, so that it must stay ordinary."""
    return id(tensor) in constants or tensor._base is not None


def fill(tensor: Any, entries: Array, stays_ordinary: bool) -> None:
    """Give a tensor these entries."""
    entries = vars(tensor)[_ENTRIES] = entries.reshape(tensor.shape)
    if not _has_placeholders(entries):
        _write(tensor, entries.ravel().tolist())
        stays_ordinary |= not (entries.dtype.hasobject and tensor.is_floating_point())
    elif tensor.is_floating_point() and tensor.element_size() < 4:
        raise Refusal(f"draws in {tensor.dtype}, whose rounding is not followed. Use float32.")
    elif tensor._base is None:
        tensor.detach().fill_(math.nan if tensor.is_floating_point() else 0)
    if stays_ordinary or tensor.dtype is torch.bool:
        _settle(tensor)


def _objects(value: Any) -> Array:
    if (entries := _entries(value)) is not None:
        return entries
    is_tensor = issubclass(type(value), torch.Tensor)
    return np.array(value.tolist() if is_tensor else value, object)


def _entrywise(function: Callable[..., Any], args: Any, options: dict[str, Any]) -> Array:
    given = np.broadcast_arrays(*map(_objects, (*args, *options.values())))
    results = np.zeros(given[0].size, object)
    for i in range(results.size):
        row = [each.flat[i] for each in given]
        results[i] = function(*row[: len(args)], **dict(zip(options, row[len(args) :])))  # noqa: B905
    return results


def _moved(func: Any, tensor: Any, rest: Any, options: Any) -> Any:
    """Return the result of a function that only moves entries, as it moves their positions."""
    entries = vars(tensor)[_ENTRIES].ravel()
    positions = func(torch.arange(entries.size).reshape(tensor.shape), *rest, **options)
    result = func(tensor, *rest, **options)
    pairs = zip(result, positions, strict=True) if type(result) is tuple else [(result, positions)]
    for part, at in pairs:
        vars(part)[_ENTRIES] = entries[at.flatten().numpy()].reshape(part.shape)
    return result


def _read(tensor: Any) -> Array:
    """Return the entries for Python. A float64 serves only where torch has nearly the same."""
    entries: Array = vars(tensor)[_ENTRIES]
    if _has_placeholders(entries):
        return entries
    found, exact = tensor.detach().double().numpy(), entries.astype(np.float64)
    return np.where(np.isclose(found, exact, 1e-6, 1e-6), exact, found)


def _item(tensor: Any) -> Any:
    entry = value_of(_read(tensor).item())
    return entry.item() if type(entry) is Seed else entry


def _function(name: str, args: Any, options: dict[str, Any], result: Any) -> Any:
    """Return what a call does to each entry, with the arguments for that."""
    if name in _CASTS:
        return (lambda x: x * 1.0) if result.is_floating_point() else _whole, args[:1], {}
    if name in ("bucketize", "searchsorted"):
        x, cuts = args[:2] if name == "bucketize" else args[1::-1]
        is_right = options.get("right") or options.get("side") == "right"
        return partial(bisect.bisect if is_right else bisect.bisect_left, cuts.tolist()), [x], {}
    return _ENTRYWISE[name], args, options


def _is_followed(name: str, args: Any, options: dict[str, Any]) -> bool:
    if name in ("bucketize", "searchsorted"):
        cuts = args[name == "bucketize"] if len(args) == 2 else None
        is_plain = cuts is not None and cuts.ndim == 1 and _entries(cuts) is None
        return is_plain and {"right", "side"}.issuperset(options)
    if name in _CASTS:
        is_bool = torch.bool in (
            getattr(each, "dtype", each) for each in (*args, *options.values())
        )
        return _entries(args[0]) is not None and not is_bool and (name != "type" or len(args) == 2)
    return name in _ENTRYWISE and {"min", "max"}.issuperset(options)


def call(func: Any, args: Any, options: dict[str, Any], constants: Container[int]) -> Any:
    """Return the result of one of torch's functions, whose arguments may hold placeholders."""
    holders = list(_holders((*args, *options.values())))
    if not holders:
        return func(*args, **options)
    whole = getattr(func, "__name__", "")
    name = (func.__self__.__name__ if whole == "__get__" else whole).strip("_")
    is_first = bool(args) and holders[0] is args[0]
    if name in _ABOUT:
        return func(*args, **options)
    if whole in ("item", "__float__", "__int__") and holders[0].numel() == 1:
        return {"int": int, "float": float}.get(name, lambda x: x)(_item(holders[0]))
    if whole == "tolist":
        return _read(holders[0]).tolist()
    if whole == "numpy" and args[0].is_floating_point() and _has_placeholders(_read(args[0])):
        return array_of(_read(args[0]).copy(), func(*args, **options).dtype.type)
    in_place = whole.endswith("_") and not whole.endswith("__")
    changes_type = torch.dtype in map(type, (*args, *options.values()))
    if name in _MOVES and is_first and len(holders) == 1 and not (in_place or changes_type):
        return _moved(func, args[0], args[1:], options)
    if _is_followed(name, args, options):
        is_lazy = any(_has_placeholders(vars(each)[_ENTRIES]) for each in holders)
        before = [_objects(each) for each in args] if in_place else args
        result = func(*args, **options)
        stays_ordinary = in_place and is_shared(result, constants)
        if is_lazy:
            fill(result, _entrywise(*_function(name, before, options, result)), stays_ordinary)
        elif result.is_floating_point() and not stays_ordinary:
            with suppress(ArithmeticError, ValueError), np.errstate(all="ignore"):
                entries = _entrywise(*_function(name, before, options, result))
                vars(result)[_ENTRIES] = entries.reshape(result.shape)
        return result
    for each in holders:
        _settle(each)
    return func(*args, **options)
