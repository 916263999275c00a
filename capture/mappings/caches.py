"""Proving that a wrapper's dict only saves it work, and so is no memory.

That holds if each call asks about one key at most, answers the same whether or not the key is
there, and every call that fills in a key gives it the same value.
"""

from collections.abc import Callable, Collection, Hashable
from typing import Any, NoReturn, TypeVar

from gymnasium.utils.env_checker import data_equivalence

Result = TypeVar("Result")


class Impure(Exception):
    """A wrapper is no function of what it is asked. The message follows the wrapper's name."""


class Cache(dict[Hashable, Any]):
    """A stand-in for the dict `original`, which the field `name` holds."""

    def __init__(self, name: str, original: dict[Hashable, Any]) -> None:
        self.name, self.filled = name, dict(original)
        self.asked: set[Hashable] = set()

    def __contains__(self, key: Hashable) -> bool:
        self.asked.add(key)
        return super().__contains__(key)

    def __getitem__(self, key: Hashable) -> object:
        self.asked.add(key)
        return super().__getitem__(key)

    def get(self, key: Hashable, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def __setitem__(self, key: Hashable, value: object) -> None:
        self.asked.add(key)
        if not _same(self.filled.setdefault(key, value), value):
            self.refuse()
        super().__setitem__(key, value)

    def setdefault(self, key: Hashable, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def refuse(self, *_: object, **__: object) -> NoReturn:
        raise Impure(f"has a memory, in {self.name}")

    __len__ = __iter__ = __delitem__ = keys = values = items = refuse
    pop = popitem = update = clear = copy = refuse


def _same(a: object, b: object) -> bool:
    return a is b or data_equivalence(a, b, exact=True)


def through_caches(caches: Collection[Cache], call: Callable[[], Result]) -> Result:
    """Return the result of `call`, which must be the same with empty caches and filled ones."""
    for cache in caches:
        dict.clear(cache)
        cache.asked.clear()
    missed, hit = call(), call()
    for cache in caches:
        if len(cache.asked) > 1 or cache.asked - dict.keys(cache) or not _same(missed, hit):
            cache.refuse()
    return hit
