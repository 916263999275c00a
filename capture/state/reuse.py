"""Using a decoded value again, where a step has left it as it was, as it does most of a grid."""

from itertools import chain
from operator import is_
from typing import Any

import numpy as np

from .encoder import Encoder

MIN_OBJECTS = 6  # with fewer, decoding them costs no more than checking them


def _values_in(dicts: list[Any]) -> list[Any]:
    return list(chain.from_iterable(map(dict.values, dicts)))


class Reusable:
    """A decoded value of plain instances, lists, dicts, sets and arrays, and what each then held.

    Args:
        value: the value.
        encoded: its encoding, which refers to no mutable object outside it.
        objects: its mutable objects, in the order of their numbers in a snapshot.
        first: the first of those numbers.
    """

    def __init__(self, value: object, encoded: Any, objects: list[Any], first: int) -> None:
        self.value, self.encoded, self.objects, self.first = value, encoded, objects, first
        self._numbers = dict(zip(map(id, objects), range(first, first + len(objects)), strict=True))
        self._arrays = [each for each in objects if type(each) is np.ndarray]
        self._containers = [each for each in objects if type(each) in (list, dict, set)]
        self._instances = [x for x in objects if type(x) not in (list, dict, set, np.ndarray)]
        self._kinds = list(map(type, self._instances))
        self._fields: list[Any] = list(map(vars, self._instances))
        self._copies = [each.copy() for each in self._fields]
        self._views = [*self._containers, *(x.values() for x in objects if type(x) is dict)]
        self._lengths, self._items = list(map(len, self._views)), [*chain(*self._views)]
        self._values, self._data = _values_in(self._fields), self._array_data()

    def _array_data(self) -> list[Any]:
        return [(each.shape, each.dtype, each.tobytes()) for each in self._arrays]

    def is_intact(self) -> bool:
        """Return whether each object holds the very things that it did. Each pass runs in C."""
        fields = list(map(vars, self._instances))
        values = _values_in(fields)
        return (
            len(values) == len(self._values)
            and all(map(is_, values, self._values))
            and fields == self._copies  # the values are identical, so this compares the names
            and list(map(type, self._instances)) == self._kinds
            and list(map(len, self._views)) == self._lengths
            and all(map(is_, chain.from_iterable(self._views), self._items))
            and (not self._arrays or self._array_data() == self._data)
        )

    def encode(self, encoder: Encoder) -> Any:
        """Encode the value as it is now."""
        met, arrays = encoder.new_objects, list(map(id, self._arrays))
        is_apart = self._numbers.keys().isdisjoint(met) and encoder.bases.isdisjoint(arrays)
        if len(met) != self.first or not is_apart or not self.is_intact():
            return encoder.encode(self.value)
        met.update(self._numbers)
        encoder.bases.update(arrays)
        return self.encoded
