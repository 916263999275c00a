"""Random generators that list a draw's outcomes, with `Chance` to say which one happens."""

import math
import operator
import random
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NoReturn

import numpy as np

from ...core.arrays import Array
from .paths import NEGLIGIBLE, Chance, Listed
from .signals import Refusal, continuous, too_many_outcomes
from .uniform import uniform

_NUMBERS = frozenset({int, float, np.int64, np.float64})
Counts = tuple[Sequence[int], tuple[float, ...], float]  # values, their chances, and the tail's


@lru_cache(256)
def _equal_probs(n: int) -> tuple[float, ...]:
    return (1 / n,) * n


@lru_cache(4096)
def _count_distribution(name: str, max_outcomes: int, *parameters: float) -> Counts:
    """Return a distribution of `scipy.stats`, by its name, without its negligible tails."""
    from scipy import stats

    distribution = getattr(stats, name)
    mean, variance = map(float, distribution.stats(*parameters))
    if not variance >= 0:
        raise ValueError(f"{name}{parameters} is not a distribution")
    reach = 45 * (math.sqrt(variance) + 1)
    if reach > 4 * max_outcomes:
        raise too_many_outcomes(f"over {max_outcomes:,}")
    values = np.arange(max(0, math.floor(mean - reach)), math.ceil(mean + reach))
    probs = distribution.pmf(values, *parameters)
    kept = probs > (0 if distribution.support(*parameters)[1] <= 64 else NEGLIGIBLE)
    values, probs = values[kept], probs[kept]
    lost = distribution.cdf(values[0] - 1, *parameters) + distribution.sf(values[-1], *parameters)
    return values.tolist(), tuple((probs / probs.sum()).tolist()), float(lost)


@lru_cache(256)
def _distinct_items(items: tuple[Any, ...], _: tuple[type, ...]) -> Listed:
    """Return the distinct items and their shares. The types are only for the cache's key."""
    counts = Counter(np.array(items).tolist())
    return np.array(list(counts)), tuple(n / len(items) for n in counts.values()), 0.0


def _weighted_indices(n: int, p: Any, taken: Sequence[int] = ()) -> Listed:
    """Return the distribution of an index below `n`, given that it is none of those `taken`."""
    weights = np.array(p, dtype=np.float64)
    if weights.shape != (n,) or weights.min() < 0 or abs(weights.sum() - 1) > 1e-3:
        raise ValueError(f"p must be {n} probabilities that sum to 1, not {p}")
    weights[list(taken)] = 0
    possible = np.flatnonzero(weights)
    return possible.tolist(), tuple((weights[possible] / weights.sum()).tolist()), 0.0


class _ListingMethods:
    """The methods that NumPy's two kinds of listing generator share."""

    chance: Chance

    def _check_count(self, count: float) -> None:
        if count > self.chance.max_outcomes:
            raise too_many_outcomes(f"{float(min(count, 1e300)):,.3g}")

    def _below(self, n: int) -> int:
        if n <= 0:
            raise ValueError("low >= high")
        self._check_count(n)
        return self.chance.choose(_equal_probs(n))

    def _broadcast(self, draw: Callable[..., Any], size: Any, dtype: Any, *parameters: Any) -> Any:
        """Return one draw, or an array of them, as NumPy broadcasts parameters."""
        if size is None and _NUMBERS.issuperset(map(type, parameters)):
            return draw(*parameters)
        arrays = [np.asarray(each) for each in parameters]
        shape = np.broadcast_shapes(*(each.shape for each in arrays)) if size is None else size
        drawn = np.empty(shape, dtype)
        listed = [np.broadcast_to(each, drawn.shape).ravel().tolist() for each in arrays]
        for i, given in enumerate(zip(*listed, strict=True)):
            drawn.flat[i] = draw(*given)
        return drawn.item() if size is None and not drawn.ndim else drawn

    def _integers(self, low: Any, high: Any, size: Any, dtype: Any, endpoint: bool) -> Any:
        def draw(low: Any, high: Any) -> int:
            return int(low) + self._below(int(high) + endpoint - int(low))

        drawn = self._broadcast(draw, size, dtype, *((0, low) if high is None else (low, high)))
        if type(drawn) is np.ndarray:
            return drawn
        return dtype(drawn) if dtype in (int, bool) else np.dtype(dtype).type(drawn)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        is_array = size is not None or np.ndim(low) or np.ndim(high)
        return self._uniforms(low, high, size, np.float64 if is_array else float)

    def _uniforms(self, low: Any, high: Any, size: Any, kind: type) -> Any:
        def draw(low: float, high: float) -> Any:
            scale = float(high) - float(low)
            return uniform(self.chance, float(low), scale, kind) if scale else kind(low)

        return self._broadcast(draw, size, kind if self.chance.is_concrete else object, low, high)

    def _count(self, name: str, size: Any, *parameters: Any) -> Any:
        def draw(*given: float) -> int:
            values, probs, lost = _count_distribution(name, self.chance.max_outcomes, *given)
            return values[self.chance.choose(probs, lost)]

        return self._broadcast(draw, size, np.int64, *parameters)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return self._count("binom", size, n, p)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        return self._count("poisson", size, lam)

    def geometric(self, p: Any, size: Any = None) -> Any:
        return self._count("geom", size, p)

    def negative_binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return self._count("nbinom", size, n, p)

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Array:
        if size is not None:
            drawn = [self.multinomial(n, pvals) for _ in range(math.prod(np.atleast_1d(size)))]
            return np.reshape(drawn, (*np.atleast_1d(size), -1))
        counts: list[int] = []
        left = 1.0
        for p in np.asarray(pvals, dtype=np.float64)[:-1].tolist():
            share = 1.0 if p >= left - 1e-15 else p / left
            counts.append(self.binomial(int(n) - sum(counts), share))
            left -= p
        return np.array([*counts, int(n) - sum(counts)])

    def _shuffled(self, n: int, count: int) -> list[int]:
        """Return the first `count` of `n` indices, shuffled."""
        if count > n:
            raise ValueError("Cannot take a larger sample than the population without replacement")
        self._check_count(math.perm(n, count))
        left = list(range(n))
        return [left.pop(self._below(len(left))) for _ in range(count)]

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        if size is None and p is None and type(a) is list:
            kinds = tuple(set(map(type, a)))
            if kinds in ((int,), (str,)):
                return self.chance.pick(_distinct_items, tuple(a), kinds)
        elif size is None and p is not None and type(a) in (int, np.int64):
            return self.chance.pick(_weighted_indices, a, p)
        if not (shuffle or replace):
            self._refuse("choice(shuffle=False)")
        items = np.asarray(a)
        n = items.shape[axis] if items.ndim else operator.index(items.item())
        count = 1 if size is None else math.prod(np.atleast_1d(size).tolist())
        if p is None:
            picks = [self._below(n) for _ in range(count)] if replace else self._shuffled(n, count)
        else:
            picks = []
            for _ in range(count):
                picks.append(self.chance.pick(_weighted_indices, n, p, () if replace else picks))
        picked = picks[0] if size is None else np.reshape(np.array(picks, dtype=np.int64), size)
        return items.take(picked, axis) if items.ndim else picked

    def permutation(self, x: Any, axis: int = 0) -> Array:
        items = np.asarray(x) if np.ndim(x) else np.arange(x)
        return items.take(self._shuffled(items.shape[axis], items.shape[axis]), axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        if isinstance(x, np.ndarray):
            x[...] = self.permutation(x, axis)
        else:
            for i, item in enumerate([x[j] for j in self._shuffled(len(x), len(x))]):
                x[i] = item

    def _refuse(self, what: str) -> NoReturn:
        raise Refusal(
            f"uses a generator's {what}, whose outcomes cannot be listed. Use integers, choice, "
            "shuffle, binomial, poisson, geometric or thresholds on random()."
        )

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        self._refuse("state, by copying it")


class ListingGenerator(_ListingMethods, np.random.Generator):
    """A `Generator` whose draws `chance` answers."""

    def __init__(self, chance: Chance) -> None:
        np.random.Generator.__init__(self, np.random.PCG64(0))
        self.chance = chance

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Any:
        return self._integers(low, high, size, dtype, endpoint)

    def random(self, size: Any = None, dtype: Any = None) -> Any:  # type: ignore[override]
        if size is None:
            return uniform(self.chance)
        return self._uniforms(0.0, 1.0, size, np.dtype(dtype).type)

    def spawn(self, n_children: int) -> list[np.random.Generator]:
        return [self] * n_children

    @property
    def bit_generator(self) -> NoReturn:
        self._refuse("bit_generator")


class ListingRandomState(_ListingMethods, np.random.mtrand.RandomState):
    """A `RandomState` whose draws `chance` answers."""

    def __init__(self, chance: Chance) -> None:
        np.random.mtrand.RandomState.__init__(self, np.random.MT19937(0))
        self.chance = chance

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
        return self._integers(low, high, size, dtype, False)

    def random(self, size: Any = None) -> Any:
        return uniform(self.chance) if size is None else self.uniform(size=size)

    random_sample = sample = ranf = random

    def rand(self, *shape: int) -> Any:
        return self.random(shape or None)


class ListingRandom(random.Random):
    """A `random.Random` whose draws `chance` answers.

    The standard library builds all its other draws on `random` and `_randbelow`.
    """

    def __init__(self, chance: Chance) -> None:
        self._numpy = ListingGenerator(chance)
        self.gauss_next = None

    def random(self) -> Any:
        return self._numpy.random()

    def _randbelow(self, n: int) -> int:
        return self._numpy._below(operator.index(n))

    def getrandbits(self, k: int) -> int:
        return self._numpy._below(2**k)

    def shuffle(self, x: Any) -> None:
        self._numpy.shuffle(x)

    def binomialvariate(self, n: int = 1, p: float = 0.5) -> int:
        return self._numpy.binomial(n, p)

    def getstate(self) -> NoReturn:
        self._numpy._refuse("state")


LISTING_GENERATORS = (ListingGenerator, ListingRandomState, ListingRandom)


def _refusing(name: str) -> Callable[..., NoReturn]:
    def method(self: _ListingMethods, *_: object, **__: object) -> NoReturn:
        if name in _DISCRETE:
            self._refuse(name)
        raise continuous(f"with {name}")

    return method


_DISCRETE = {"bytes", "hypergeometric", "logseries", "multivariate_hypergeometric", "permuted"}
_DISCRETE |= {"get_state", "random_integers", "set_state", "tomaxint", "zipf"}
for _kind in (ListingGenerator, ListingRandomState):
    for _name in set(dir(_kind)) - {*vars(_kind), *vars(_ListingMethods), "seed"}:
        if not _name.startswith("_"):
            setattr(_kind, _name, _refusing(_name))
