"""NumPy generators that list a draw's outcomes, with `Chance` to say which one happens."""

import copy
import math
import operator
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn

import numpy as np

from ...core.arrays import Array
from ..chance.paths import Chance, Listed
from ..chance.seeds import Seedable
from ..continuous.distributions import ContinuousGenerator, ContinuousRandomState
from ..decks import decks
from ..decks.deck_types import DeckArray
from . import counts
from .discrete import (
    Entries,
    Lister,
    Position,
    check_count,
    distinct,
    equal_probs,
    plain,
    population,
    row_keys,
)
from .makers import Generator, RandomState, refuse_use
from .python_random import ListingRandom

UNUSED_BITS = np.random.PCG64(0)  # under every listing generator, so any draw from it escaped
_REAL = {Generator: np.random.default_rng(0), RandomState: RandomState(0)}


def _blank(items: Any, axis: int = 0) -> Any:
    """Return something to rehearse on, in place of items that may be cards not yet drawn."""
    kind = type(items)
    if kind is np.ndarray or axis:
        return copy.copy(items)
    return [0] * len(items) if issubclass(kind, list | deque | DeckArray) else items


def _in_turn(chance: Chance, keys: Sequence[Hashable], weights: list[float], count: int) -> Any:
    """Return the positions of `count` items, each drawn by its weight from those that are left."""
    kinds, taken = list(zip(keys, weights, strict=True)), []
    for _ in range(count):
        taken.append(chance.pick(distinct, kinds, weights))
        weights[taken[-1]] = 0
    return taken


def _floyd(chance: Chance, n: int, count: int) -> list[int]:
    """Return a sample below `n` in the order of Floyd's algorithm, as `shuffle=False` leaves it."""
    check_count(chance, math.perm(n, count))
    taken: list[int] = []
    for last in range(n - count, n):
        drawn = chance.choose(equal_probs(last + 1))
        taken.append(last if drawn in taken else drawn)
    return taken


def _split(chance: Chance, law: Callable[..., Listed], total: int, parts: list[Any]) -> list[int]:
    """Return the shares of `total`. Each but the last is drawn by `law`, from what is left."""
    shares = []
    for i in range(len(parts)):
        shares.append(chance.pick(law, chance.max_outcomes, total, *parts[i]))
        total -= shares[-1]
    return [*shares, total]


def _good_ones(max_outcomes: int, drawn: int, good: int, bad: int) -> Listed:
    return counts.hypergeometric(max_outcomes, good, bad, drawn)


class _NumPyMethods(Seedable):
    """The discrete draws that NumPy's two kinds of generator share."""

    def __init__(self, chance: Chance, kind: Any) -> None:
        Seedable.__init__(self, chance)
        kind.__init__(self, UNUSED_BITS)
        lister = Lister(chance, _REAL[kind])
        self._list, self._real = lister.list, lister.real

    def _count(self, *arguments: Any) -> Any:
        drawn = self.chance.pick(self._list, Lister.counts, *arguments)
        return drawn.draw(self.chance) if type(drawn) is Entries else drawn

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return self._count("binomial", size, n, p)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        return self._count("poisson", size, lam)

    def geometric(self, p: Any, size: Any = None) -> Any:
        return self._count("geometric", size, p)

    def negative_binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return self._count("negative_binomial", size, n, p)

    def hypergeometric(self, ngood: Any, nbad: Any, nsample: Any, size: Any = None) -> Any:
        return self._count("hypergeometric", size, ngood, nbad, nsample)

    def logseries(self, p: Any, size: Any = None) -> Any:
        return self._count("logseries", size, p)

    def zipf(self, a: Any, size: Any = None) -> Any:
        return self._count("zipf", size, a)

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Array:
        n, pvals = plain(n), plain(pvals)
        drawn = np.zeros_like(self._real.multinomial(n, pvals, size))
        totals = np.broadcast_to(n, drawn.shape[:-1]).ravel().tolist()
        rows = drawn.reshape(len(totals), drawn.shape[-1])
        weights = np.broadcast_to(np.asarray(pvals, np.float64), drawn.shape).reshape(rows.shape)
        for i in range(len(rows)):
            left, parts = 1.0, []
            for p in weights[i, :-1].tolist():
                parts.append([1.0 if p >= left - 1e-15 else p / left])
                left -= p
            rows[i] = _split(self.chance, counts.binomial, int(totals[i]), parts)
        return drawn

    def _choice(self, a: Any, axis: int, drawn: Position | Entries) -> Any:
        """Return the items at the positions that were listed for a choice with replacement."""
        at = drawn.at if isinstance(drawn, Position) else drawn.draw(self.chance)
        return _take(population(a), at, axis)

    def _sample(self, a: Any, size: Any, p: Any, *options: Any) -> Any:
        """Return a choice of several items without replacement."""
        p, (axis, shuffle) = plain(p), options or (0, True)
        self._real.choice(_blank(a, axis), size, False, p, *options)
        at = np.zeros(size, np.int64)
        if p is None and shuffle and at.ndim and at.size:
            return decks.choice(self.chance, a, size, axis)
        items = population(a)
        n = items.shape[axis] if items.ndim else operator.index(items.item())
        if p is None:
            at.flat[:] = _floyd(self.chance, n, at.size)
        else:
            keys = row_keys(items, axis) if items.ndim else range(n)
            at.flat[:] = _in_turn(self.chance, keys, np.asarray(p, np.float64).tolist(), at.size)
        return _take(items, at, axis)

    def _permutation(self, x: Any, *axis: int) -> Any:
        self._real.permutation(_blank(x, *axis), *axis)
        return decks.permutation(self.chance, x, *axis)

    def _shuffle(self, x: Any, *axis: int) -> None:
        if type(x) in (list, np.ndarray, tuple, int):
            self._real.shuffle(_blank(x, *axis), *axis)
        decks.shuffle(self.chance, x, *axis)

    def bytes(self, length: Any) -> bytes:
        length = len(self._real.bytes(length))
        check_count(self.chance, 256 ** min(length, 64))
        return self.chance.choose(equal_probs(256**length)).to_bytes(length)

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        refuse_use("state, by copying it")


def _take(items: Array, at: Any, axis: int) -> Any:
    if not items.ndim:
        return at
    taken = items.take(at, axis)
    return (
        items[..., at[()]] if type(at) is np.ndarray and not at.ndim and items.ndim == 1 else taken
    )


class ListingGenerator(ContinuousGenerator, _NumPyMethods, Generator):
    """A `Generator` whose draws `chance` answers."""

    def __init__(self, chance: Chance) -> None:
        _NumPyMethods.__init__(self, chance, Generator)

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Any:
        chance = self.chance
        drawn = chance.pick(self._list, Lister.integers, low, high, size, dtype, endpoint or False)
        return drawn.draw(chance) if type(drawn) is Entries else drawn

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        if size is not None and not replace:
            return self._sample(a, size, p, axis, shuffle)
        drawn = self.chance.pick(self._list, Lister.choice, a, size, p, axis)
        return self._choice(a, axis, drawn) if type(drawn) in _NOT_PLAIN else drawn

    def permutation(self, x: Any, axis: int = 0) -> Array:
        return self._permutation(x, axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        self._shuffle(x, axis)

    def permuted(self, x: Any, *, axis: int | None = None, out: Any = None) -> Array:
        if out is None and axis in (None, 0, -1) and np.ndim(x) == 1:
            return self._permutation(x)
        items = np.array(x)
        result = self._real.permuted(x, axis=axis, out=out)
        if axis is None:
            result[...] = np.asarray(self._permutation(items.ravel())).reshape(items.shape)
            return result
        lines, into = np.moveaxis(items, axis, -1), np.moveaxis(result, axis, -1)
        result[...] = items
        for at in list(np.ndindex(lines.shape[:-1])):
            into[at] = np.asarray(self._permutation(lines[at]))
        return result

    def multivariate_hypergeometric(
        self, colors: Any, nsample: Any, size: Any = None, method: str = "marginals"
    ) -> Array:
        colors, nsample = plain(colors), plain(nsample)
        drawn = np.zeros_like(self._real.multivariate_hypergeometric(colors, nsample, size, method))
        colors = np.asarray(colors).tolist()
        parts = [(colors[i], sum(colors[i + 1 :])) for i in range(len(colors) - 1)]
        rows = drawn.reshape(-1, len(colors)) if drawn.size else drawn[:0]
        for i in range(len(rows)):
            rows[i] = _split(self.chance, _good_ones, int(nsample), parts)
        return drawn

    def spawn(self, n_children: int) -> list[Generator]:
        return [self] * n_children

    @property
    def bit_generator(self) -> NoReturn:
        refuse_use("bit_generator")


class ListingRandomState(ContinuousRandomState, _NumPyMethods, RandomState):
    """A `RandomState` whose draws `chance` answers."""

    def __init__(self, chance: Chance) -> None:
        _NumPyMethods.__init__(self, chance, RandomState)

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
        drawn = self.chance.pick(self._list, Lister.integers, low, high, size, dtype, None)
        return drawn.draw(self.chance) if type(drawn) is Entries else drawn

    def random_integers(self, low: Any, high: Any = None, size: Any = None) -> Any:
        low, high = (1, low) if high is None else (low, high)
        return self.randint(low, int(high) + 1, size, "l")

    def tomaxint(self, size: Any = None) -> Any:
        return self.randint(2**63, size=size)

    def choice(self, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
        if size is not None and not replace:
            return self._sample(a, size, p)
        drawn = self.chance.pick(self._list, Lister.choice, a, size, p, 0)
        return self._choice(a, 0, drawn) if type(drawn) in _NOT_PLAIN else drawn

    def permutation(self, x: Any) -> Array:
        return self._permutation(x)

    def shuffle(self, x: Any) -> None:
        self._shuffle(x)


_NOT_PLAIN = (Position, Entries)
LISTING_GENERATORS = (ListingGenerator, ListingRandomState, ListingRandom)


def chance_for(generator: Any) -> Chance | None:
    """Return what answers a generator's draws; None if they are real, as after a seed."""
    is_listing = type(generator) in LISTING_GENERATORS and "random" not in vars(generator)
    return generator.chance if is_listing else None


def _refusing(name: str) -> Callable[..., NoReturn]:
    def method(*_: object, **__: object) -> NoReturn:
        if name.endswith("_state"):
            refuse_use("state")
        refuse_use(name)

    return method


for _kind, _real in ((ListingGenerator, Generator), (ListingRandomState, RandomState)):
    for _name in vars(_real).keys() - {"seed"}:
        if _name[0] != "_" and getattr(_kind, _name) is getattr(_real, _name):
            setattr(_kind, _name, _refusing(_name))
