"""A stand-in for what a policy has written, which may be added to but not read."""

import itertools
import sys
from collections import deque
from typing import Any, NoReturn

import numpy as np

_ADDING = frozenset({"add", "append", "appendleft", "extend", "insert", "update"})
_WRITING = (np.copyto, np.fill_diagonal, np.place, np.put, np.put_along_axis, np.putmask)
_STORING = ("torch.nn.modules.module", "torch.nn.parameter")
_OUTPUT = frozenset({"print", "write", "writerow", "debug", "info", "warning"})


class Read(BaseException):
    """The signal that stops a policy which has read a `WriteOnly`."""


class WriteOnly:
    """A stand-in for `value`. Whatever is computed from it is the same stand-in.

    An action can then depend on the value only by a branch, a conversion or an index. Each of those
    adds `name` to `reads`, in case the policy swallows the `Read` that is raised.
    """

    __slots__ = ("__name", "__reads", "__type")

    def __init__(self, value: object, name: str, reads: list[str]) -> None:
        self.__type, self.__name, self.__reads = type(value), name, reads

    def _read(self, *_: object, **__: object) -> NoReturn:
        self.__reads.append(self.__name)
        raise Read

    def _into(self, *targets: object) -> "WriteOnly":
        """Return the result of an operation that writes to `targets`. A real one is a reader."""
        if any(each is not None and type(each) is not WriteOnly for each in targets):
            self._read()
        return self

    def _derive(self, *_: object, out: object = None, **__: object) -> "WriteOnly":
        return self._into(out)

    def _as_text(self, *_: object) -> str:
        """Let code that prints or logs have a text. Any other may want it as a key or a seed."""
        return self._read() if _OUTPUT.isdisjoint(sys._getframe(1).f_code.co_names) else "0"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # libraries probe for these, and must find none
            raise AttributeError(name)
        if name in _ADDING and issubclass(self.__type, list | deque | set | dict):
            return lambda *_, **__: None
        return self

    def __next__(self) -> "WriteOnly":
        """Only count. Any other iterator may run code, or come to an end."""
        return self if self.__type is itertools.count else self._read()

    def __array_ufunc__(self, _: object, method: str, *inputs: Any, **options: Any) -> "WriteOnly":
        return self._into(*options.get("out", ()), *inputs[: method == "at"])

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> "WriteOnly":
        return self._into(options.get("out"), *args[: function in _WRITING])

    def _as_type(self) -> type:
        """Let a torch module store it. Compiled code that took it for a tensor would crash."""
        is_stored = sys._getframe(1).f_globals.get("__name__") in _STORING
        return self.__type if is_stored else self._read()

    __class__ = property(_as_type)
    __str__ = __repr__ = __format__ = _as_text


_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
_DERIVING = "neg pos abs invert round lt le gt ge eq ne copy deepcopy call getitem setitem delitem"
_READING = "bool int float complex index hash len iter reversed contains reduce_ex"
for _name in (*_ARITHMETIC.split(), *(f"r{n}" for n in _ARITHMETIC.split()), *_DERIVING.split()):
    setattr(WriteOnly, f"__{_name}__", WriteOnly._derive)
for _name in _READING.split():
    setattr(WriteOnly, f"__{_name}__", WriteOnly._read)
