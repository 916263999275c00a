"""Arrays of placeholders for continuous draws, and what NumPy's functions make of them."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from .arithmetic import ORDERINGS
from .forms import not_finite
from .narrowing import narrow
from .real import NUMBERS, Real, cast, compute, kind_of, precision_of, value_of

# Functions that move, add, multiply or compare items, and so work on an array of objects.
_NAMES = """
amax amin append argmax argmin argsort atleast_1d atleast_2d broadcast_to column_stack concatenate
copy cumprod cumsum diff dot expand_dims flip hstack inner max min outer prod ptp ravel repeat
reshape roll select sort squeeze stack sum take tile transpose vstack where
"""
_ON_OBJECTS = {getattr(np, name) for name in _NAMES.split()}
_ON_SHAPES = "empty_like iscomplexobj isrealobj ndim ones_like result_type shape size zeros_like"
_FOLDS = (np.add, np.multiply, np.maximum, np.minimum)


class RealArray(np.ndarray):
    """An array of objects, some of them placeholders, that stands for an array of numbers."""

    stands_for: Any

    def __array_finalize__(self, source: Any) -> None:
        self.stands_for = getattr(source, "stands_for", np.float64)

    @property
    def dtype(self) -> Any:
        stored = np.asarray(self).dtype
        return np.dtype(self.stands_for) if stored.hasobject else stored

    def __getitem__(self, key: Any) -> Any:
        item = super().__getitem__(key)
        return item if type(item) is RealArray else cast(item, self.dtype.type)

    def astype(self, dtype: Any, *_: Any, **__: Any) -> Any:
        """Return an array of another type, with placeholders only where they must stay."""
        return array_of(np.asarray(self), np.dtype(dtype).type)

    def _in_python(self) -> Any:
        kind = type(self.dtype.type(0).item())
        return _each(lambda item: cast(item, kind), np.asarray(self))

    def tolist(self) -> Any:
        """Return nested lists of what stand for Python's numbers."""
        return self._in_python().tolist()

    def item(self, *index: Any) -> Any:
        """Return one item, as what stands for one of Python's numbers."""
        return self._in_python().item(*index)

    def as_reward(self) -> float:
        """Return its one item as the reward that `step` gave."""
        item = np.asarray(self).item()
        return item.as_reward() if type(item) is Real else float(item)

    def as_float(self) -> Any:
        """Return what `float` would make of it."""
        return cast(self.item(), float)

    def in_state(self, field: object) -> Any:
        """Return the array of whole numbers that it is, for a field of the state; or refuse it."""
        items = _each(lambda x: x.in_state(field) if type(x) is Real else x, np.asarray(self))
        return items.astype(self.dtype)

    def __reduce_ex__(self, _: object) -> NoReturn:
        raise not_finite("which it keeps in an array")

    def __repr__(self) -> str:
        return "?"  # for people to read

    __str__ = __repr__


def _each(function: Callable[..., Any], *arrays: Any) -> Any:
    """Return an array of objects: `function` of the items at each place in these arrays."""
    places = np.broadcast(*arrays)
    result = np.empty(places.shape, object)
    flat = result.reshape(-1)
    for i, items in enumerate(places):
        flat[i] = function(*items)
    return result


def array_of(items: Any, kind: Any) -> Any:
    """Return an array of objects as one of numbers of this type, or as what stands for one."""
    if kind is np.object_:
        return items.copy()
    items = _each(lambda item: cast(item, kind), items)
    if not any(type(item) is Real for item in items.flat):
        return items.astype(kind)
    made = items.view(RealArray)
    made.stands_for = kind
    return made


def _holds_reals(value: Any) -> bool:
    if type(value) in (list, tuple):
        return any(map(_holds_reals, value))
    if type(value) is np.ndarray:
        return value.dtype.hasobject and any(type(item) is Real for item in value.flat)
    return type(value) in (Real, RealArray)


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """Return `value` with `function` of each of our placeholders and arrays, in lists too."""
    if type(value) in (list, tuple):
        return type(value)(_mapped(function, each) for each in value)
    return function(value) if type(value) in (Real, RealArray) else value


def _objects(value: Any) -> Any:
    return np.asarray(value) if type(value) is RealArray else np.array(value, object)


def _example(value: Any) -> Any:
    return value.stands_for(1) if type(value) is Real else np.ones(value.shape, value.dtype)


def _values(value: Any) -> Any:
    return value_of(value) if type(value) is Real else _each(value_of, value).astype(value.dtype)


def as_array(value: Any) -> Any:
    """Return a list or an array of objects as a `RealArray`, if it has placeholders in it."""
    if type(value) not in (list, tuple, np.ndarray) or not _holds_reals(value):
        return value
    items = np.array(
        _mapped(
            lambda x: np.asarray(x) if np.ndim(x) else x[()] if type(x) is RealArray else x, value
        ),
        object,
    )
    return array_of(items, np.result_type(*set(map(kind_of, items.flat))).type)


def _through(plain: Callable[[Any], Any], function: Any, args: Any, options: Any) -> Any:
    """Return the result of `function`, with `plain` of each placeholder in its arguments."""
    return function(*_mapped(plain, args), **{k: _mapped(plain, v) for k, v in options.items()})


def _on_objects(function: Any, args: Any, options: Any) -> Any:
    example = _through(_example, function, args, options)
    result = _through(_objects, function, args, options)
    if type(example) is np.ndarray:
        return array_of(np.asarray(result, object), example.dtype.type)
    return cast(result, type(example)) if isinstance(example, np.generic) else result


def _placed(values: Any, thresholds: Any, test: Any) -> Any:
    """Return ordinary numbers that `test` places among the thresholds just as it would these."""
    given = np.asarray(thresholds, np.float64)
    cuts = np.unique(given).tolist() if given.size > 32 else sorted({*given.ravel().tolist()})
    if type(values) is Real and given is thresholds:  # as a categorical sample does, on each step
        return np.float64(narrow(values.form, cuts, test))
    working = np.result_type(_mapped(_example, values), np.asarray(thresholds)).type

    def placed(item: Any) -> float:
        if type(item) is not Real:
            return float(item)
        return narrow(item.form, cuts, test, precision_of(working))

    return _each(placed, _objects(values)).astype(np.float64)


def _elementwise(ufunc: Any, inputs: Any) -> Any:
    if all(type(each) is Real or issubclass(type(each), NUMBERS) for each in inputs):
        return compute(ufunc, ufunc, *inputs)
    first, last = inputs[0], inputs[-1]
    if ufunc in ORDERINGS and type(first) is Real and type(last) is np.ndarray:
        return ufunc(_placed(first, last, ufunc), last)
    if ufunc in ORDERINGS and type(last) is Real and type(first) is np.ndarray:
        is_strict = ufunc in (np.less, np.greater_equal)
        return ufunc(first, _placed(last, first, np.greater if is_strict else np.less))
    with np.errstate(all="ignore"):
        example = _through(_example, ufunc, inputs, {})
    arrays = [each if isinstance(each, np.ndarray) else _objects(each) for each in inputs]
    kinds = [each.stands_for if type(each) is RealArray else None for each in inputs]

    def one(*items: Any) -> Any:
        typed = (cast(x, kind) if kind else x for x, kind in zip(items, kinds, strict=True))
        return compute(ufunc, ufunc, *typed)

    result = array_of(_each(one, *map(np.asarray, arrays)), example.dtype.type)
    return result if result.ndim else result[()]


def _written(result: Any, out: Any) -> Any:
    """Return the result, or write it to `out`. An ordinary array needs the very values."""
    if out is None:
        return result
    (out,) = out if type(out) is tuple else [out]
    out[...] = _mapped(_objects, result)
    return out


def _is_foreign(value: Any) -> bool:
    """Return whether it is some other placeholder, which will say what becomes of the call."""
    kind = type(value)
    return kind not in (Real, RealArray) and kind.__module__.startswith("exactgym.")


def _holds_objects(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype.hasobject


def _ufunc(_: Any, ufunc: Any, method: str, *inputs: Any, out: Any = None, **options: Any) -> Any:
    if out is None and not options and method == "__call__" and ufunc in ORDERINGS:
        kinds = {*map(type, inputs)}
        if kinds == {Real, np.ndarray} and not any(map(_holds_objects, inputs)):
            return _elementwise(ufunc, inputs)
    if any(map(_is_foreign, (*inputs, *(out or ())))):
        return NotImplemented
    inputs = tuple([as_array(np.array(x) if type(x) in (list, tuple) else x) for x in inputs])
    options = {k: v for k, v in options.items() if not (v is None and k == "dtype")}
    function = getattr(ufunc, method)
    if method == "at":
        return function(*_mapped(_objects, inputs))
    if ufunc is np.divmod and not options:
        return np.floor_divide(*inputs), np.remainder(*inputs)
    if ufunc is np.matmul or (ufunc in _FOLDS and method != "__call__"):
        if "dtype" not in options:
            return _written(_on_objects(function, inputs, options), out)
    elif method == "__call__" and ufunc.nout == 1 and not options and not ufunc.signature:
        return _written(_elementwise(ufunc, inputs), out)
    if out is not None:
        options["out"] = tuple([np.asarray(each) for each in out])
    return _through(_values, function, inputs, options)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, **ends: Any) -> Any:
    for limit, ufunc in (ends.get("min", a_min), np.maximum), (ends.get("max", a_max), np.minimum):
        a = a if limit is None else ufunc(a, limit)
    return _written(a, out)


def _round(a: Any, decimals: int = 0, out: Any = None) -> Any:
    kind = np.dtype(a.stands_for).type
    items = _each(lambda item: round(cast(item, kind), decimals), _objects(a))
    result = array_of(items, kind)
    return _written(result if result.ndim else result[()], out)


def _digitize(x: Any, bins: Any, right: bool = False) -> Any:
    if _holds_reals(bins):
        return NotImplemented
    return np.digitize(_placed(x, bins, np.less_equal if right else np.less), bins, right)


def _searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Any:
    if _holds_reals(a):
        return _through(_objects, np.searchsorted, (a, v, side, sorter), {})
    test = np.less_equal if side == "left" else np.less
    return np.searchsorted(a, _placed(v, a, test), side, sorter)


def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, **period: Any) -> Any:
    if period or _holds_reals([xp, fp, left, right]):
        return NotImplemented
    xp, fp, near = np.asarray(xp, float), np.asarray(fp, float), _placed(x, xp, np.less)
    after = xp.searchsorted(near, "right")
    with np.errstate(all="ignore"):
        slopes = np.r_[0, np.diff(fp) / np.diff(xp), 0][after]
    starts = np.r_[fp[0] if left is None else left, fp[:-1], fp[-1] if right is None else right]
    return starts[after] + slopes * (x - np.r_[0, xp][after])


def _mean(a: Any, axis: Any = None, **options: Any) -> Any:
    total = np.sum(a, axis, **options)
    return total / (np.size(a) // np.size(total)) if "where" not in options else NotImplemented


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord is not None and (ord not in (1, 2) or np.ndim(x) > 1):
        return NotImplemented
    if ord == 1:
        return np.sum(np.abs(x), axis, keepdims=keepdims)
    return np.sqrt(np.sum(np.square(x), axis, keepdims=keepdims))


def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return np.abs(np.subtract(a, b)) <= atol + rtol * np.abs(b)


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.clip: _clip,
    np.round: _round,
    np.around: _round,
    np.fix: np.trunc,
    np.digitize: _digitize,
    np.searchsorted: _searchsorted,
    np.interp: _interp,
    np.mean: _mean,
    np.linalg.norm: _norm,
    np.isclose: _isclose,
    np.allclose: lambda *args, **options: bool(np.all(_isclose(*args, **options))),
    np.any: lambda a, *args, **options: np.any(np.not_equal(a, 0), *args, **options),
    np.all: lambda a, *args, **options: np.all(np.not_equal(a, 0), *args, **options),
    np.astype: lambda x, dtype, **_: x.astype(dtype),
}


def _function(_: Any, function: Any, types: Any, args: Any, options: Any) -> Any:
    if any(kind not in (Real, RealArray, np.ndarray) for kind in types):
        return NotImplemented
    name = function.__name__
    if name in _ON_SHAPES.split():
        return _through(_example, function, args, options)
    if options.get("dtype") is None:
        if function in _FUNCTIONS:
            result = _FUNCTIONS[function](*map(as_array, args), **options)
            if result is not NotImplemented:
                return result
        elif function in _ON_OBJECTS and options.get("out") is None:
            return _on_objects(function, args, options)
    return _through(_values, function, args, options)


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda array, *args, **options: function(array, *args, **options)


for _kind in (Real, RealArray):
    setattr(_kind, "__array_ufunc__", _ufunc)  # noqa: B010
    setattr(_kind, "__array_function__", _function)  # noqa: B010
for _name in (
    "all",
    "any",
    "argsort",
    "clip",
    "dot",
    "mean",
    "round",
    "searchsorted",
    "std",
    "var",
):
    setattr(RealArray, _name, _method(getattr(np, _name)))
