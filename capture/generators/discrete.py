"""The outcomes of NumPy's discrete draws, as lists for `Chance.pick`.

A call is first *rehearsed* on a real generator. That raises what the real call would, and shows the
type and shape of its result.
"""

import math
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.heap import ATOMS, contents, package_of
from ..chance.paths import Chance, Listed
from ..chance.proxy import Proxy, unproxied
from ..chance.seeds import HUGE, FreshSeeds
from ..chance.signals import too_many_outcomes
from ..continuous.real import value_of
from . import counts

REMEMBERED = 300_000  # outcomes, in all the lists that one generator keeps
_CERTAIN = (1.0,)
_BY_VALUE = {int, str, bool, np.int64, np.str_}


class Entries(NamedTuple):
    """An array whose entries are drawn apart, each from its own list."""

    shape: tuple[int, ...]
    dtype: Any
    lists: list[Listed]

    def draw(self, chance: Chance) -> Array:
        """Return one such array."""
        drawn, lists = np.zeros(len(self.lists), self.dtype), self.lists
        for i in range(len(lists)):
            drawn[i] = lists[i][0][chance.choose(lists[i][1], lists[i][2])]
        return drawn if len(self.shape) == 1 else drawn.reshape(self.shape).copy()


class Position(NamedTuple):
    """The index of a chosen item that is not plain data."""

    at: int


@lru_cache(256)
def equal_probs(n: int) -> tuple[float, ...]:
    """Return the chances of `n` outcomes that are equally likely."""
    return (1 / n,) * n


def check_count(chance: Chance, count: float) -> None:
    """Refuse a draw with too many outcomes."""
    if count > chance.max_outcomes:
        raise too_many_outcomes(f"{float(min(count, 1e300)):,.3g}")


def list_range(chance: Chance, low: int, high: int) -> Listed:
    """Return the even distribution from `low` to below `high`; or, if that is huge, a `Seed`."""
    if high - low >= HUGE:
        return FreshSeeds(chance, int, low, high), _CERTAIN, 0.0
    check_count(chance, high - low)
    return range(low, high), equal_probs(high - low), 0.0


def _is_placeholder(kind: type) -> bool:
    return package_of(kind) == "exactgym" and kind is not Proxy


def note_placeholders(chance: Chance, arguments: Iterable[Any]) -> None:
    """Keep `Chance.pick` from passing over a listing that reads placeholders, which it settles."""
    for each in arguments:
        kind = type(each)
        holds_objects = kind in (list, tuple) or (kind is np.ndarray and each.dtype.hasobject)
        if any(map(_is_placeholder, set(map(type, contents(each))) if holds_objects else [kind])):
            chance.choose(_CERTAIN)


def plain(value: Any) -> Any:
    """Return a draw's parameter with real numbers in the place of any placeholders."""
    if type(value) in ATOMS or not (array := np.asarray(value)).dtype.hasobject:
        return value
    if not any(_is_placeholder(type(each)) for each in array.flat):
        return value
    items: list[Any] = []
    for each in array.flat:
        items.append(operator.index(each) if isinstance(each, Integral) else float(value_of(each)))
    return np.reshape(items, array.shape) if array.ndim else items[0]


def _typed(listed: Listed, kind: Any) -> Listed:
    values = listed[0]
    if type(values) is FreshSeeds:
        values = replace(values, kind=kind)
    elif issubclass(kind, np.generic):
        values = np.array(values, kind)
    elif kind is not int:
        values = [kind(each) for each in values]
    return values, listed[1], listed[2]


def like(example: Any, law: Callable[..., Listed], parameters: Sequence[Any]) -> Listed:
    """Return the list for a draw that gave `example`: of its values, or else of its `Entries`.

    `law` lists one entry's values, from that entry's parameters.
    """
    if type(example) is not np.ndarray:
        return _typed(law(*(np.asarray(each).item() for each in parameters)), type(example))
    shape, kind, lists = example.shape, example.dtype.type, []
    if example.size:
        given = [np.broadcast_to(each, shape).ravel().tolist() for each in parameters]
        rows = list(zip(*given, strict=True)) or [()] * example.size
        known = {row: _typed(law(*row), kind) for row in set(rows)}
        lists = [known[row] for row in rows]
    has_seeds = any(type(each[0]) is FreshSeeds for each in lists)
    return [Entries(shape, object if has_seeds else kind, lists)], _CERTAIN, 0.0


def item_keys(items: Sequence[Any]) -> list[Hashable]:
    """Return keys that are equal for two items only if nothing could tell them apart.

    They are equal in the same places in a concrete replay, so floats go by their identity.
    """
    keys: list[Hashable] = []
    for item in items:
        if _is_placeholder(type(item)) and not isinstance(item, float | np.floating):
            hash(item)  # which asks for its value
            item = (
                item.__class__(operator.index(item))
                if issubclass(item.__class__, int | np.integer)
                else item
            )
        kind: Any = type(item)
        keys.append((kind, item) if kind in _BY_VALUE else id(item))
    return keys


def row_keys(items: Array, axis: int = 0) -> list[bytes]:
    """Return such a key for each slice of an array."""
    rows = np.moveaxis(items, axis, 0) if axis else items
    return [rows[i : i + 1].tobytes() for i in range(len(rows))]


def distinct(keys: Sequence[Hashable], weights: Iterable[float] | None = None) -> Listed:
    """Return the distribution of a chosen item, as the first position of each that is distinct."""
    first: dict[Hashable, int] = {}
    totals: dict[int, float] = {}
    for i, weight in enumerate([1] * len(keys) if weights is None else weights):
        if weight:
            at = first.setdefault(keys[i], i)
            totals[at] = totals.get(at, 0) + weight
    whole = math.fsum(totals.values())
    return list(totals), tuple([each / whole for each in totals.values()]), 0.0


def list_positions(chance: Chance, a: Any, p: Any, axis: int) -> Listed:
    """Return the distribution of the position that `choice` takes, or of a number below `a`."""
    items, weights = population(a), None if p is None else np.asarray(p, dtype=np.float64)
    if items.ndim:
        by_item = type(a) in (list, tuple) and items.ndim == 1 and items.dtype.kind in "fO"
        keys = item_keys(a) if by_item else row_keys(items, axis)
        return distinct(keys, None if weights is None else weights.tolist())
    if weights is None:
        return list_range(chance, 0, operator.index(items.item()))
    possible = np.flatnonzero(weights)
    return possible.tolist(), tuple((weights[possible] / weights.sum()).tolist()), 0.0


def population(a: Any) -> Array:
    """Return the first argument of `choice` as an array, which has no axes for a number."""
    items = np.asarray(a)
    return items if items.ndim else np.asarray(plain(a))


_SIMPLE = ATOMS | {type}


def _frozen(value: Any) -> Hashable:
    """Return a small, plain argument as a key. Raise LookupError for any other."""
    kind: Any = type(value)
    if kind in ATOMS or issubclass(kind, type | np.dtype | np.generic):
        return kind, value
    if kind is np.ndarray and value.size <= 128 and not value.dtype.hasobject:
        return value.dtype, value.shape, value.tobytes()
    if (kind is list or kind is tuple) and len(value) <= 128:
        kinds: tuple[Any, ...] = tuple(map(type, value))
        if ATOMS.issuperset(kinds):
            return kind, kinds, tuple(value)
    raise LookupError


class Lister:
    """The lists of one kind of generator's draws, of which the small ones are remembered.

    Args:
        chance: the source of the draws.
        real: a generator to rehearse on.
    """

    def __init__(self, chance: Chance, real: Any) -> None:
        self._chance, self.real = chance, real
        self._known: dict[Hashable, Listed] = {}
        self._room = REMEMBERED

    def list(self, work: Callable[..., Listed], *arguments: Any) -> Listed:
        """Return `work(self, *arguments)`, where `work` is one of the methods below."""
        kinds = tuple(map(type, arguments))
        try:
            is_plain = _SIMPLE.issuperset(kinds)
            key: Hashable = (
                (work, kinds, arguments) if is_plain else (work, *map(_frozen, arguments))
            )
        except LookupError:
            key = None
        if key is None:
            note_placeholders(self._chance, arguments)
            return work(self, *arguments)
        if (listed := self._known.get(key)) is None:
            listed = work(self, *arguments)
            parts = listed[0][0].lists if type(listed[0][0]) is Entries else [listed]
            self._room -= 8 + sum(len(each[1]) for each in parts)
            if self._room > 0:
                self._known[key] = listed
        return listed

    def integers(self, low: Any, high: Any, size: Any, dtype: Any, endpoint: Any) -> Listed:
        """List `integers`; or, with None for `endpoint`, `randint`."""
        low, high = plain(low), plain(high)
        dtype = unproxied(dtype)  # `int` may be shadowed
        if endpoint is None:
            example = self.real.randint(low, high, size, dtype)
        else:
            example = self.real.integers(low, high, size, dtype, endpoint)

        def law(low: float, high: float) -> Listed:
            return list_range(self._chance, int(low), int(high) + bool(endpoint))

        return like(example, law, (0, low) if high is None else (low, high))

    def counts(self, name: str, size: Any, *parameters: Any) -> Listed:
        """List a method that has a distribution of the same name in `counts`."""
        given, law = [plain(each) for each in parameters], getattr(counts, name)
        example = getattr(self.real, name)(*given, size)
        return like(example, lambda *each: law(self._chance.max_outcomes, *each), given)

    def choice(self, a: Any, size: Any, p: Any, axis: int) -> Listed:
        """List `choice` with replacement: its values if they are plain, or else their positions."""
        items, p = population(a), plain(p)
        given = items if items.ndim else plain(a)
        example = self.real.choice(given, size, True, p, *((axis,) if axis else ()))
        if size is not None:
            shape = np.zeros(size, np.int64)
            return like(shape, lambda: list_positions(self._chance, a, p, axis), ())
        positions, probs, lost = listed = list_positions(self._chance, a, p, axis)
        if not items.ndim:
            return _typed(listed, type(example))
        if items.ndim == 1 and items.dtype.kind not in "OV":
            return items[positions], probs, lost
        return [Position(each) for each in positions], probs, lost
