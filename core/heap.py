"""Everything that someone's objects hold and that their code can name, found by one walk.

That is their attributes and containers, to any depth, and their classes, closures and globals.
"""

import enum
import functools
import gc
import inspect
import random
import sys
import types
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, Sequence, Set
from contextlib import suppress
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Generator: TypeAlias = np.random.Generator | np.random.RandomState | random.Random
ABSENT: Any = enum.Enum("Absent", "ABSENT").ABSENT  # type: ignore[attr-defined]
ATOMS = frozenset(
    {int, float, bool, str, bytes, complex, range, type(None)}
    | {np.int64, np.float64, np.bool_, np.str_, np.bytes_}
)
_CACHE = type(functools.cache(len))
_BOUND = (types.MethodType, types.BuiltinMethodType, types.MethodWrapperType)
_CODE = (type, types.FunctionType)
_METHODS = (types.FunctionType, property, staticmethod, classmethod)
# Built-in objects that are nothing but what they refer to.
_VIEWS = (*map(type, ({}.keys(), {}.values(), {}.items())), type(functools.cmp_to_key(min)))
# Code that uses these can reach a variable without naming it: another module's, or its own.
_LOOKS_UP = frozenset({"getattr", "vars", "__dict__", "attrgetter"})
_LOOKS_UP_GLOBALS = frozenset({"globals"})
_IMPORTS = frozenset({"import_module", "__import__", "modules"})
# Objects of these packages are not looked into, and neither is the code of any library.
_SEALED = {"exactgym", "logging", "matplotlib", "numba", "pandas", "pathlib", "pygame", "threading"}
_SEALED |= {"_io", "_thread", "tqdm", "typing", "unittest"}
_SEALED |= {"IPython", "_pytest", "hypothesis", "loguru", "pytest", "rich", "tensorboard", "wandb"}
_LIBRARIES = _SEALED | sys.stdlib_module_names
_LIBRARIES |= {"gymnasium", "numpy", "PIL", "sb3_contrib", "scipy", "stable_baselines3", "torch"}
_LIBRARIES |= {"equinox", "flax", "haiku", "jax", "jaxlib"}


def is_library(module: str | None) -> bool:
    """Return whether a module is a known library's. Gymnasium's toy-text games are not."""
    name = module or ""
    return name.partition(".")[0] in _LIBRARIES and not name.startswith("gymnasium.envs.toy")


def package_of(kind: type) -> str:
    """Return the top-level package that defines a class."""
    return str(kind.__module__).partition(".")[0]


def is_sealed(kind: type) -> bool:
    """Return whether the walk leaves instances of this class unopened."""
    return package_of(kind) in _SEALED


def is_tensor(value: object) -> bool:
    """Return whether `value` is one of torch's tensors, without importing torch."""
    return "torch" in sys.modules and issubclass(type(value), sys.modules["torch"].Tensor)


def is_torch_generator(value: object) -> bool:
    """Return whether `value` is one of torch's generators, without importing torch."""
    return "torch" in sys.modules and issubclass(type(value), sys.modules["torch"]._C.Generator)


def is_singleton(value: object) -> bool:
    """Return whether `value` is known by its identity, and holds nothing that changes."""
    return issubclass(type(value), enum.Enum | type | types.ModuleType | np.dtype | np.ufunc)


def is_users_cache(thing: object) -> bool:
    """Return whether `thing` is a user's function under a `functools` cache."""
    return type(thing) is _CACHE and not is_library(getattr(thing, "__module__", None))


def cache_entries(cache: Any) -> list[tuple[Any, Any]]:
    """Return the keys and results in a `functools` cache, as the garbage collector sees them."""
    held = gc.get_referents(cache)
    table = [each for each in held if type(each) is dict and each is not vars(cache)][-1]
    if cache.cache_info().maxsize is None:
        return list(table.items())
    keys = set(map(id, table))
    return [(key, result) for key, result in pairwise(held) if id(key) in keys]


def contents(container: Any) -> list[Any]:
    """Return a container's items. Those of a dict are its keys and then its values."""
    if type(container) is list:
        return container[:]
    if isinstance(container, dict):
        return [*container, *container.values()]
    return list(container.flat if isinstance(container, np.ndarray) else container)


def is_plain_data(items: Sequence[Any]) -> bool:
    """Return whether the items are all atoms, or all tuples of atoms."""
    kinds = set(map(type, items))
    return (set(map(type, chain.from_iterable(items))) if kinds == {tuple} else kinds) <= ATOMS


class Field(NamedTuple):
    """An attribute of every instance of one class, or a variable outside any instance."""

    kind: Any  # the class, or the name of where the variable lives
    name: str

    def __str__(self) -> str:
        return f"{getattr(self.kind, '__name__', self.kind)}.{self.name}"


class _Attributes(MutableMapping[str, Any]):
    """The attributes of an object that has no `__dict__`: its slots, or a cell's contents."""

    def __init__(self, owner: object, names: dict[str, str]) -> None:
        self._owner, self._names = owner, names

    def __getitem__(self, name: str) -> Any:
        try:
            return object.__getattribute__(self._owner, self._names[name])
        except (AttributeError, ValueError):
            raise KeyError(name) from None

    def __setitem__(self, name: str, value: object) -> None:
        object.__setattr__(self._owner, self._names[name], value)

    def __delitem__(self, name: str) -> None:
        object.__delattr__(self._owner, self._names[name])

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._names if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


class Namespace:
    """The fields of one instance, class, module or closure."""

    def __init__(self, owner: Any, kind: Any, fields: Any, names: Iterable[str]) -> None:
        self.owner, self.kind, self.fields = owner, kind, fields
        self.names = sorted(names)
        self.ignored = set(fields).difference(self.names)  # names that the walk did not follow

    @property
    def is_instance(self) -> bool:
        """Whether the fields are an instance's `__dict__`."""
        return isinstance(self.kind, type) and type(self.fields) is dict

    def read(self) -> dict[str, Any]:
        """Return the followed fields, and any that have appeared since."""
        new = self.fields.keys() - self.ignored
        return {n: self.fields[n] for n in (*self.names, *sorted(new)) if n in new}

    def put(self, name: str, value: object) -> None:
        """Set a field, or delete it for `ABSENT`."""
        if type(self.fields) is not types.MappingProxyType:
            if value is ABSENT:
                self.fields.pop(name, None)
            else:
                self.fields[name] = value
        elif value is not ABSENT:
            setattr(self.owner, name, value)
        elif name in self.fields:
            delattr(self.owner, name)


Slot: TypeAlias = tuple[Namespace, str]


@functools.lru_cache(4096)
def names_in(code: types.CodeType) -> frozenset[str]:
    """Return the names of the globals and attributes that `code` uses, at any depth."""
    inner = (names_in(each) for each in code.co_consts if isinstance(each, types.CodeType))
    return frozenset(code.co_names).union(*inner)


@functools.lru_cache(4096)
def strings_in(code: types.CodeType) -> frozenset[str]:
    """Return the text constants in `code`, at any depth."""
    inner = (strings_in(each) for each in code.co_consts if isinstance(each, types.CodeType))
    return frozenset(each for each in code.co_consts if type(each) is str).union(*inner)


def _data_names(module: dict[str, Any]) -> set[str]:
    return {
        name
        for name, value in module.items()
        if not (name.startswith("__") or callable(value) or type(value) is types.ModuleType)
    }


def _slots(kind: type) -> list[str]:
    owners = (vars(each) for each in kind.__mro__ if "__slots__" in vars(each))
    names = dict.fromkeys(name for own in owners for name in own)
    found = {name: inspect.getattr_static(kind, name) for name in names}  # a subclass may hide one
    return [name for name, each in found.items() if type(each) is types.MemberDescriptorType]


class Heap:
    """All the objects that can be reached from some roots, numbered in the order found.

    Fields that `skip` picks are not followed.
    """

    def __init__(self, roots: Sequence[Any], skip: Callable[[Field], bool] | None = None) -> None:
        self.objects: list[Any] = []
        self._by_number = self.objects  # whole, even in a copy that lists only some
        self.numbers: dict[int, int] = {}  # by id
        self.held: dict[int, Sequence[Any]] = {}  # by number: what it holds outside fields
        self.namespaces: list[Namespace] = []
        self.containers: list[Any] = []
        self.arrays: list[Any] = []
        self.generators: list[Generator] = []
        self.natives: list[Any] = []  # those whose insides cannot be seen
        self.names: set[str] = set()  # all that users' code mentions
        self._skip, self._roots = skip, {id(root) for root in roots}
        self._parents: dict[int, list[int | Slot]] = defaultdict(list)
        self._shared: dict[int, Namespace] = {}  # modules and cells, by id
        self._held_modules: list[types.ModuleType] = []
        self._data: deque[Any] = deque()
        self._code: deque[Any] = deque()
        for root in roots:
            self.add(root)
        self._data.append(roots[0])
        self._drain(self._data)
        self._inner = len(self.objects)
        self._data.extend(roots[1:])
        while self._data or self._code:
            self._drain(self._data)
            self._drain(self._code)
            for module in self._held_modules:  # by `getattr`, or by any code that it is passed to
                data = {name for name, value in vars(module).items() if is_plain_data([value])}
                is_passed = any(space.owner is not None for space, _ in self.holders(module))
                self._globals(vars(module), data | self.names if is_passed else data)

    def skips(self, field: Field) -> bool:
        """Return whether the walk does not follow this field."""
        return self._skip is not None and self._skip(field)

    def is_inner(self, thing: object) -> bool:
        """Return whether `thing` is the first root, or data that hangs from it."""
        number = self.numbers.get(id(thing), self._inner)
        return number == 0 or len(self._roots) <= number < self._inner

    def holders(self, thing: object) -> list[Slot]:
        """Return the fields that hold `thing`, directly or inside containers."""
        found, ids = [], [id(thing)]
        for each in ids:
            for parent in self._parents.get(each, ()):
                if not isinstance(parent, int):
                    found.append(parent)
                elif parent not in ids:
                    ids.append(parent)
        return found

    def siblings(self, thing: object) -> list[Any]:
        """Return `thing`, and all of its type that lie as deep within the same containers."""
        top, depth = id(thing), 0
        if top not in self.numbers:
            return [thing]
        while depth < 4 and type(parent := next(iter(self._parents.get(top, ())), None)) is int:
            top, depth = parent, depth + 1
        level = [self._by_number[self.numbers[top]]]
        for _ in range(depth):
            held = (self.held.get(self.numbers.get(id(each), -1), ()) for each in level)
            level = list(chain.from_iterable(held))
        return [*{id(each): each for each in level if type(each) is type(thing)}.values()]

    def held_only_by(self, things: Iterable[object]) -> set[int]:
        """Return the ids of these things, and of all that can be reached only through them."""
        found = set(map(id, things))
        for thing in self.objects if found else ():  # most come after all that hold them
            parents = self._parents.get(id(thing))
            owners = (each if type(each) is int else id(each[0].owner) for each in parents or ())  # type: ignore[index]
            if parents and id(thing) not in self._roots and found.issuperset(owners):
                found.add(id(thing))
        return found

    def replace(self, old: object, new: object) -> None:
        """Put `new` wherever `old` is a field, an item of a list or a value of a dict."""
        for parent in self._parents.get(id(old), ()):
            if not isinstance(parent, int):
                parent[0].put(parent[1], new)
            elif type(holder := self._by_number[self.numbers[parent]]) in (list, dict):
                for key in list(holder if type(holder) is dict else range(len(holder))):
                    if holder[key] is old:
                        holder[key] = new

    def replace_everywhere(
        self, new: Mapping[int, object], undos: list[Callable[[], object]] | None = None
    ) -> bool:
        """Replace objects, given by their ids, also as arguments that are filled in or as `self`.

        Tuples and bound methods are made anew. Return False if some holder could not be changed.
        What a `Backup` would not put back is added to `undos`.
        """
        undos = [] if undos is None else undos
        new, pending, is_complete = dict(new), list(new), True
        while pending:
            is_complete &= self._roots.isdisjoint(pending)
            holders = set()
            for old in pending:
                for parent in self._parents.get(old, ()):
                    if isinstance(parent, int):
                        holders.add(parent)
                    else:
                        parent[0].put(parent[1], new[old])
            pending = []
            for number in map(self.numbers.__getitem__, holders):
                holder = self._by_number[number]
                held: list[Any] = [new.get(id(each), each) for each in self.held[number]]
                if isinstance(holder, list | dict | deque):
                    items = holder.items() if isinstance(holder, dict) else enumerate(holder)
                    for key, item in [pair for pair in items if id(pair[1]) in new]:
                        holder[key] = new[id(item)]
                elif type(holder) is types.FunctionType:
                    undos.append(
                        functools.partial(setattr, holder, "__defaults__", holder.__defaults__)
                    )
                    holder.__defaults__ = held[0]
                elif type(holder) is functools.partial:
                    set_state = holder.__setstate__  # type: ignore[attr-defined]
                    undos.append(functools.partial(set_state, holder.__reduce__()[2]))
                    set_state((*held, vars(holder)))
                elif isinstance(holder, tuple):
                    new[id(holder)] = tuple.__new__(type(holder), held[: len(holder)])
                    pending.append(id(holder))
                elif type(holder) in _BOUND:
                    new[id(holder)] = getattr(held[0], holder.__name__)
                    pending.append(id(holder))
                else:
                    is_complete = False
        return is_complete

    def add(self, thing: object) -> None:
        """Give an object the next number, so that it is known by its identity."""
        self.numbers[id(thing)] = len(self.objects)
        self.objects.append(thing)

    def _reach(self, thing: Any, parent: int | Slot) -> None:
        kind = type(thing)
        if kind in ATOMS or (kind is tuple and ATOMS.issuperset(map(type, thing))):
            return
        self._parents[id(thing)].append(parent)
        if id(thing) not in self.numbers:
            self.add(thing)
            (self._code if issubclass(kind, _CODE) else self._data).append(thing)

    def _drain(self, queue: deque[Any]) -> None:
        while queue:
            thing = queue.popleft()
            if held := self._open(thing):
                self.held[self.numbers[id(thing)]] = held
                if not is_plain_data(held):
                    for each in held:
                        self._reach(each, id(thing))

    def _follow(self, space: Namespace, names: Iterable[str]) -> None:
        for name in names:
            if name in space.fields and not self.skips(Field(space.kind, name)):
                self._reach(space.fields[name], (space, name))

    def _add(self, owner: Any, kind: Any, fields: Any, names: Iterable[str]) -> Namespace:
        space = Namespace(owner, kind, fields, names)
        self.namespaces.append(space)
        self._follow(space, space.names)
        return space

    def _open(self, thing: Any) -> Sequence[Any]:
        """Note `thing` by its kind, and return what it holds outside its fields."""
        kind = type(thing)
        if kind is list or kind is dict:
            return self._container(thing)
        if issubclass(kind, type):
            return self._class(thing)
        if kind is types.FunctionType:
            return self._function(thing)
        if kind in _BOUND:
            return [thing.__self__, getattr(thing, "__func__", thing.__name__)]
        if kind is property:
            return [thing.fget, thing.fset]
        if kind in (staticmethod, classmethod):
            return [thing.__func__]
        if kind is functools.partial:
            return [thing.func, thing.args, thing.keywords]
        if kind is types.ModuleType and not is_library(thing.__name__):
            self._held_modules.append(thing)
        if kind in weakref.ProxyTypes:  # a method that it forwards is bound to the object itself
            with suppress(ReferenceError, AttributeError):
                return [thing.__repr__.__self__]
            return ()
        if kind is weakref.ref:
            return [thing()]
        if issubclass(kind, _VIEWS):
            return gc.get_referents(thing)
        if kind is types.MappingProxyType:
            return [*thing, *thing.values()]
        if issubclass(kind, Generator) or is_torch_generator(thing):
            self.generators.append(thing)
        elif issubclass(kind, np.ndarray) and thing.dtype.hasobject:
            return self._container(thing)
        elif issubclass(kind, np.ndarray) or is_tensor(thing):
            self.arrays.append(thing)
        elif issubclass(kind, enum.Enum) and not is_library(kind.__module__):
            own = (value for name, value in vars(thing).items() if not name.endswith("_"))
            return [thing._value_, *own, kind]
        elif not is_singleton(thing):
            return self._instance(thing)
        return ()

    def _container(self, thing: Any) -> list[Any]:
        self.containers.append(thing)
        return contents(thing)

    def _instance(self, thing: Any) -> list[Any]:
        kind, held = type(thing), None
        if isinstance(thing, list | dict | set | deque):
            held = self._container(thing)
        elif isinstance(thing, tuple | frozenset):
            held = list(thing)
        is_environment = hasattr(kind, "step") and hasattr(kind, "np_random")  # ours are opened
        if is_environment or not is_sealed(kind):
            if slots := _slots(kind):
                self._add(thing, kind, _Attributes(thing, {n: n for n in slots}), slots)
                held = held or []
            with suppress(AttributeError):
                fields = object.__getattribute__(thing, "__dict__")
                self._add(thing, kind, fields, fields)
                held = held or []
        if held is None:
            self.natives.append(thing)
        factory = [thing.default_factory] if issubclass(kind, defaultdict) else []
        room = [thing.maxlen] if issubclass(kind, deque) else []
        return [*(held or ()), *factory, *room, kind]

    def _class(self, kind: type) -> Sequence[Any]:
        if type(kind.__module__) is not str or is_library(kind.__module__):  # a metaclass in C
            return ()
        if issubclass(kind, enum.Enum):
            methods = (each for each in vars(kind).values() if type(each) in _METHODS)
            return [*kind.__members__.values(), *methods, *kind.__bases__]
        names = [
            name
            for name, value in vars(kind).items()
            if not name.startswith(("__", "_abc_")) or type(value) in _METHODS
            if type(value) is not types.MemberDescriptorType
        ]
        self._add(kind, kind.__qualname__, vars(kind), names).ignored.add("__slotnames__")
        return [*kind.__bases__, type(kind)]

    def _function(self, function: types.FunctionType) -> Sequence[Any]:
        code = function.__code__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if id(cell) not in self._shared:
                place = function.__qualname__.partition(".<locals>")[0]
                fields = _Attributes(cell, {name: "cell_contents"})
                self._shared[id(cell)] = self._add(cell, place, fields, [name])
        named = code.co_freevars + (code.co_names if "." not in function.__qualname__ else ())
        if vars(function) or function.__name__ in named:  # it may give itself attributes
            self._add(function, function.__qualname__, vars(function), vars(function))
        if not is_library(function.__globals__.get("__name__")):
            self.names |= names_in(code)
            self._looked_up(function)
        self._globals(function.__globals__, names_in(code))
        return [function.__defaults__, function.__kwdefaults__]

    def _looked_up(self, function: types.FunctionType) -> None:
        """Follow all the data of each module in which `function` may look up a name by its text."""
        code, own = function.__code__, function.__globals__
        names, named = names_in(code), []
        if names & _LOOKS_UP:
            named += [own.get(name) for name in sorted(names)]
        if names & _IMPORTS:
            named += [sys.modules.get(name) for name in sorted(strings_in(code))]
        modules = [vars(each) for each in named if type(each) is types.ModuleType]
        if names & _LOOKS_UP_GLOBALS or {"modules", "__name__"} <= names:
            modules.append(own)
        for module in modules:
            if not is_library(module.get("__name__")):
                self._globals(module, names.union(strings_in(code), _data_names(module)))

    def _globals(
        self, module: dict[str, Any], names: Set[str], visited: set[int] | None = None
    ) -> None:
        """Follow `names` in a module, and in the user's modules that they stand for."""
        visited = visited or set()
        if is_library(module.get("__name__")) or id(module) in visited:
            return
        visited.add(id(module))
        if id(module) not in self._shared:
            self._shared[id(module)] = self._add(None, module.get("__name__"), module, ())
            self._shared[id(module)].ignored.add("__warningregistry__")
        space = self._shared[id(module)]
        new = sorted(names & space.ignored)
        space.names += new
        space.ignored.difference_update(new)
        self._follow(space, new)
        packages = list(accumulate((module.get("__package__") or "").split("."), "{}.{}".format))
        for name in sorted(names):
            imported = [name, *(f"{each}.{name}".rstrip(".") for each in packages if each)]
            for value in [module[name]] if name in module else map(sys.modules.get, imported):
                if type(value) is types.ModuleType:  # a function may import it, even relatively
                    self._globals(vars(value), names, visited)
