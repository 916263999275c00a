"""The listing generator for the standard library's `random`."""

import operator
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from ..chance.paths import Chance, Listed
from ..chance.seeds import Seedable
from ..continuous.distributions import ContinuousRandom
from ..decks import decks
from ..decks.cards import Dealer
from . import counts
from .discrete import distinct, item_keys, list_range, note_placeholders, plain
from .makers import Random, refuse_use


def _list_items(chance: Chance, items: Sequence[Any], weights: Any = None) -> Listed:
    note_placeholders(chance, [items])
    return distinct(item_keys(items), weights)


class ListingRandom(ContinuousRandom, Seedable, Random):
    """A `random.Random` whose draws `chance` answers.

    The standard library builds all its other draws on `random` and `_randbelow`.
    """

    gauss_next = None

    def _randbelow(self, n: int) -> int:
        return self.chance.pick(list_range, self.chance, 0, operator.index(n))

    def getrandbits(self, k: int) -> int:
        if operator.index(k) < 0:
            raise ValueError("number of bits must be non-negative")
        return self._randbelow(2**k)

    def choice(self, seq: Any) -> Any:
        if not self._can_compare(seq):
            return Random.choice(self, seq)
        return seq[self.chance.pick(_list_items, self.chance, seq)]

    def _can_compare(self, items: Any) -> bool:
        """Return whether equal items may share a path. To compare cards would be to draw them."""
        dealer: Dealer | None = self.chance.dealer
        has_decks = dealer is not None and dealer.habits.most_orders > 0
        return type(items) in (list, tuple, str) and len(items) > 0 and not has_decks

    def choices(
        self, population: Any, weights: Any = None, *, cum_weights: Any = None, k: int = 1
    ) -> list[Any]:
        if cum_weights is not None or not self._can_compare(population):
            return Random.choices(self, population, weights, cum_weights=cum_weights, k=k)
        weights = None if weights is None else np.asarray(plain([*weights])).tolist()
        Random.choices(self, population, weights, k=0)  # for its errors
        if weights and min(weights) < 0:  # it has none for these
            return Random.choices(self, population, weights, k=k)
        drawn = []
        for _ in range(k):
            drawn.append(
                population[self.chance.pick(_list_items, self.chance, population, weights)]
            )
        return drawn

    def shuffle(self, x: Any) -> None:
        decks.shuffle(self.chance, x)

    def sample(self, population: Any, k: int, *, counts: Any = None) -> list[Any]:
        is_plain = counts is None and isinstance(population, Sequence) and 0 <= k <= len(population)
        if not is_plain:
            return Random.sample(self, population, k, counts=counts)
        return decks.sample(self.chance, population, operator.index(k))

    def getstate(self) -> NoReturn:
        refuse_use("state")

    def setstate(self, state: object) -> NoReturn:
        refuse_use("state")

    if hasattr(Random, "binomialvariate"):

        def binomialvariate(self, n: int = 1, p: float = 0.5) -> int:
            n, p = plain(n), plain(p)
            Random(0).binomialvariate(n, p)  # type: ignore[attr-defined,unused-ignore]
            return self.chance.pick(counts.binomial, self.chance.max_outcomes, n, p)
