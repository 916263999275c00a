"""Proving that a wrapper's dict only saves it work, and so is no memory.

That holds if each call asks about one key at most, answers the same whether or not the key is
there, and every call that fills in a key gives it the same value.
"""

from collections.abc import Callable, Collection
from typing import Any, NoReturn

from gymnasium.utils.env_checker import data_equivalence


class Impure(Exception):
    """Its text follows a wrapper's name."""


class Cache(dict[Any, Any]):
    """Stands for the dict `original`, which the field `name` holds."""

    def __init__(self, name: str, original: dict[Any, Any]) -> None:
        self.name, self.filled = name, dict(original)
        self.asked: set[Any] = set()

    def __contains__(self, key: Any) -> bool:
        self.asked.add(key)
        return super().__contains__(key)

    def __getitem__(self, key: Any) -> Any:
        self.asked.add(key)
        return super().__getitem__(key)

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def __setitem__(self, key: Any, value: Any) -> None:
        self.asked.add(key)
        if not _same(self.filled.setdefault(key, value), value):
            self.refuse()
        super().__setitem__(key, value)

    def setdefault(self, key: Any, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise Impure(f"has a memory, in {self.name}")

    __len__ = __iter__ = __delitem__ = keys = values = items = refuse
    pop = popitem = update = clear = copy = refuse


def _same(a: Any, b: Any) -> bool:
    return a is b or data_equivalence(a, b, exact=True)


def through_caches(caches: Collection[Cache], call: Callable[[], Any]) -> Any:
    """What `call` gives, whatever the caches hold."""
    for cache in caches:
        dict.clear(cache)
        cache.asked.clear()
    missed, hit = call(), call()
    for cache in caches:
        if len(cache.asked) > 1 or cache.asked - dict.keys(cache) or not _same(missed, hit):
            cache.refuse()
    return hit
