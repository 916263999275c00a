"""Fingerprints that hold from one process to the next.

In one process, code, classes and modules are known by identity. Here code is known by its content,
and the rest by name. A name is enough only where the heap has looked inside the thing, or where it
is a library's own, whose files `ModuleVersions` watches. For anything else there is no fingerprint.
"""

import enum
import inspect
import io
import pickle
import sys
import types
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import EXTENSION_SUFFIXES
from typing import Any

import gymnasium as gym
import numpy as np

from ...core.cache_files import digest
from ...core.heap import Heap, is_library, is_singleton, is_users_cache, names_in, package_of
from ..chance.proxy import Proxy
from .fingerprint import ByIdentity, Fingerprint, Opaque, exact_text, natives_of
from .hash_order import may_show_hashes
from .named import library_field, library_fields

_IMMUTABLE = 1 << 8  # the flag of a class that is written in C
_COMPILED = (types.MethodDescriptorType, types.WrapperDescriptorType)
# Objects of these packages only take output, or never change.
_INERT = {"_csv", "_thread", "builtins", "logging", "loguru"}
_INERT |= {"matplotlib", "rich", "tqdm", "typing"}
# A function that was imported from one of these by name reads unnoticed.
_UNWATCHED = {"posix", "nt", "io", "_io", "_socket", "_sqlite3"}
# Code that uses one of these may stay constant in a process, and be otherwise in the next.
_OF_THE_PROCESS = {"getpid", "getuid", "getuser", "getlogin", "gethostname", "uname", "cpu_count"}
_OF_THE_PROCESS |= {"current_process", "get_rank", "getcontext", "get_default_dtype", "geterr"}
_OF_THE_PROCESS |= {"__subclasses__", "isEnabledFor", "getEffectiveLevel"}
_OF_THE_PROCESS |= {"today", "utcnow", "localtime", "gmtime"}
# Code that uses one of these can run more code, which the heap does not reach.
_LOADS_CODE = {"import_module", "__import__", "exec", "eval", "exec_module", "run_path"}
_READS_UNWATCHED = {"pkgutil", "bz2", "tarfile", "linecache"}  # even if a function imports them
# Of the standard library, these hold no settings or data, and read files only where we watch.
_SELF_CONTAINED = {
    "abc",
    "array",
    "ast",
    "bisect",
    "builtins",
    "cmath",
    "collections",
    "configparser",
}
_SELF_CONTAINED |= {"contextlib", "copy", "csv", "dataclasses", "enum", "fractions", "functools"}
_SELF_CONTAINED |= {
    "glob",
    "gzip",
    "hashlib",
    "heapq",
    "io",
    "itertools",
    "json",
    "logging",
    "math",
}
_SELF_CONTAINED |= {"numbers", "operator", "os", "pathlib", "pickle", "queue", "random", "re"}
_SELF_CONTAINED |= {"statistics", "string", "struct", "sys", "textwrap", "time", "tomllib", "types"}
_SELF_CONTAINED |= {"typing", "warnings", "zipfile", "zlib", "posixpath", "ntpath", "genericpath"}
_NOT_PLAYED = ("__init__", "render", "close")


def _code(constant: Any) -> object:
    """Return all of a code object, or of a constant in one, but for its place in a file."""
    if type(constant) is types.CodeType:
        c = constant
        counts = c.co_argcount, c.co_posonlyargcount, c.co_kwonlyargcount, c.co_flags
        names = c.co_name, c.co_names, c.co_varnames, c.co_freevars, c.co_cellvars
        return [counts, names, c.co_code, c.co_exceptiontable, _code(c.co_consts)]
    if type(constant) is frozenset:
        return ["set", *sorted(map(_code, constant), key=repr)]
    return tuple(map(_code, constant)) if type(constant) is tuple else constant


def _class(kind: type) -> object:
    if not is_library(str(kind.__module__)):
        own = (each for each in vars(kind).values() if type(each) in _COMPILED)
        if any(each.__objclass__ is kind for each in own):  # it may have settings that C keeps
            raise Opaque
    elif not kind.__flags__ & _IMMUTABLE:
        found: Any = sys.modules.get(kind.__module__)
        for name in kind.__qualname__.split("."):
            found = getattr(found, name, None)
        if found is not kind:  # it was made for the user, as by `make_dataclass`
            raise Opaque
    return kind.__module__, kind.__qualname__


def _module(module: types.ModuleType) -> object:
    is_compiled = str(vars(module).get("__file__")).endswith(tuple(EXTENSION_SUFFIXES))
    is_hidden = is_compiled or "__getattr__" in vars(module)  # from the heap
    if module.__name__ in _UNWATCHED - {"io"} or (is_hidden and not is_library(module.__name__)):
        raise Opaque
    return module.__name__


def _library_callable(thing: Any) -> object:
    """Return the name of what can be called, if no part of it is the user's."""
    home: str | None
    if isinstance(thing, type):
        home = thing.__module__
    elif type(thing) is types.FunctionType:
        home = thing.__globals__.get("__name__")
    elif type(thing) is types.BuiltinFunctionType:
        home = thing.__module__ or type(thing.__self__).__module__
    elif type(thing) is types.MethodType:
        return _library_callable(thing.__func__)
    elif "cython" in type(thing).__name__:
        home = thing.__module__
    else:
        home = type(thing).__module__
    inner = getattr(thing, "__wrapped__", None)
    name = getattr(thing, "__qualname__", None) or getattr(thing, "__name__", None)
    is_made = package_of(type(thing)) in ("unittest", "numba") or "(vectorized)" in str(name)
    if not is_library(home) or is_made or hasattr(thing, "pyfunc") or hasattr(thing, "keywords"):
        raise Opaque
    return home, str(name), callable(inner) and _library_callable(inner)


def _described(identity: types.CodeType | ByIdentity) -> object:
    """Return what tells a thing from others in any process."""
    thing = identity.thing if isinstance(identity, ByIdentity) else identity
    kind = type(thing)
    if kind is types.CodeType:
        return _code(thing)
    if isinstance(thing, type):
        return _class(thing)
    if isinstance(thing, types.ModuleType):
        return _module(thing)
    if isinstance(thing, enum.Enum):
        return _class(kind), thing.name
    if isinstance(thing, np.dtype):
        return thing.descr
    if is_users_cache(thing):
        return thing.cache_parameters()  # type: ignore[attr-defined]
    if is_singleton(thing) or kind in (types.FunctionType, types.BuiltinFunctionType):
        return _library_callable(thing)
    if package_of(kind) not in _INERT and not isinstance(thing, io.IOBase):
        raise Opaque
    return _class(kind)


class _Inspector(pickle.Pickler):
    """A pickler that objects to code which a pickle would only name, and the heap has not seen."""

    def __init__(self, heap: Heap) -> None:
        super().__init__(io.BytesIO(), pickle.HIGHEST_PROTOCOL, buffer_callback=lambda _: None)
        self._heap = heap

    def reducer_override(self, thing: object) -> Any:
        if callable(thing) and id(thing) not in self._heap.numbers:
            _library_callable(thing)
        return NotImplemented


def _played_functions(heap: Heap) -> Iterator[types.FunctionType]:
    """Yield the user's functions, but for those of environments that play does not call."""
    kinds = (each for each in heap.objects if issubclass(type(each), type))
    layers = (vars(kind) for kind in kinds if issubclass(kind, gym.Env | gym.Space))
    called = {name for name in _NOT_PLAYED[1:] if name in heap.names}
    idle = {id(own.get(name)) for own in layers for name in _NOT_PLAYED if name not in called}
    for each in heap.objects:
        is_function = type(each) is types.FunctionType and id(each) not in idle
        if is_function and not is_library(each.__globals__.get("__name__")):
            yield each


def _package(thing: Any) -> str:
    """Return the top-level package of a module, or of the module that defines something."""
    module = thing.__name__ if inspect.ismodule(thing) else getattr(thing, "__module__", "")
    return str(module).partition(".")[0]


def _reaches_further(function: types.FunctionType) -> bool:
    names = names_in(function.__code__)
    makes = "make" in names and not names.isdisjoint(("gym", "gymnasium"))
    is_dated = "now" in names and not names.isdisjoint(("datetime", "dt", "Timestamp"))
    if makes or is_dated or not names.isdisjoint(_OF_THE_PROCESS | _LOADS_CODE | _READS_UNWATCHED):
        return True
    named = (function.__globals__.get(name) for name in names)
    packages = {
        _package(each).lstrip("_") for each in named if callable(each) or inspect.ismodule(each)
    }
    return not packages & sys.stdlib_module_names <= _SELF_CONTAINED


def portable_digest(heap: Heap, found: Fingerprint) -> str:
    """Return a name for a heap with this fingerprint, which only a heap that is alike has.

    Raises:
        Opaque: if something in it could be otherwise in another process, without our seeing it.
    """
    functions = list(_played_functions(heap))
    if any(map(_reaches_further, functions)):
        raise Opaque
    for thing in heap.objects:
        if type(thing) is types.BuiltinFunctionType and thing.__module__ in _UNWATCHED:
            raise Opaque
    for native in natives_of(heap):
        if type(native) is not Proxy:
            with suppress(TypeError, pickle.PicklingError, AttributeError, ValueError):
                _Inspector(heap).dump(native)  # one that has no pickle is among the identities
    hashes = (hash("exactgym"), found.orders) if may_show_hashes(heap, functions) else None
    return digest(found.digest, exact_text([*map(_described, found.identities), hashes]))


def _library_value(owner: object, name: str) -> object:
    value: Any = library_field((owner, name))
    if type(vars(owner)[name]) is set and value is not None:
        return sorted(value, key=repr)
    return _library_callable(value) if callable(value) else value


def library_digests(heap: Heap) -> dict[tuple[str, str], str | None]:
    """Return a name for the fields that a heap uses of each library's module and class, or None.

    Each is known by its module's name, and by the class's or else an empty one.

    Raises:
        Opaque: if the user's code has been put in one of them.
    """
    found = {}
    for owner, names in library_fields(heap):
        is_class = isinstance(owner, type)
        for method in vars(owner).values() if is_class else ():  # it may call its other methods
            if type(method) is types.FunctionType and method.__code__.co_filename != "<string>":
                _library_callable(method)
        values = [(n, value) for n in names if (value := _library_value(owner, n)) is not None]
        place = (owner.__module__, owner.__qualname__) if is_class else (owner.__name__, "")
        found[place] = digest(exact_text(values)) if values else None
    return found
