"""The placeholder for a continuous draw, and for any number that is worked out from such draws.

The draw is never made. Comparing or rounding it narrows the interval in which it lies, and paying
it gives a noisy reward. `real_arrays` adds what NumPy's functions make of it.
"""

import math
import operator
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from ...core.heap import is_library
from ..chance.paths import DRAWING, FLOAT32, Chance
from ..chance.signals import Restart
from .arithmetic import COMPARING, HALF, rule_for
from .forms import Form, Variable, not_finite
from .laws import UNIFORM, Law
from .means import reward_of
from .narrowing import FEW, floor, is_stepwise, pinned, settled

NUMBERS = (int, float, np.integer, np.floating, np.bool_)
_FLOAT64 = 2.0**-52


def draw(chance: Chance, law: Law, shift: Any = 0.0, scale: Any = 1.0, kind: Any = float) -> Any:
    """Return shift + scale · x as a `kind`, for a new draw x: a `Real`, unless play is concrete."""
    if type(shift) is Real or type(scale) is Real:
        return cast(cast(shift, float) + cast(scale, float) * draw(chance, law), kind)
    if not scale:
        return kind(shift)
    if chance.is_concrete:
        return kind(float(shift) + float(scale) * chance.next_float())
    form = Form(float(shift), {Variable(chance, law): float(scale)})
    if chance.eager and not chance.eager.isdisjoint([law, (law, len(chance.uniforms) - 1)]):
        return kind(pinned(form))
    return _number(form, kind)


def uniform(chance: Chance, shift: float = 0.0, scale: float = 1.0, kind: Any = float) -> Any:
    """Return `draw` for a number from 0 to 1."""
    return draw(chance, UNIFORM, shift, scale, kind)


def kind_of(number: Any) -> Any:
    """Return the type of a number, or the one for which it stands."""
    return number.stands_for if type(number) is Real else type(number)


def precision_of(kind: Any) -> float:
    """Return the gap between 1 and the next number, in arithmetic of this type."""
    return FLOAT32 if kind is np.float32 else _FLOAT64


def _number(form: Form, kind: Any) -> Any:
    if kind is np.float16:  # its rounding is too coarse to leave out
        return kind(pinned(form))
    return Real(form, kind) if form.terms and math.isfinite(form.shift) else kind(form.shift)


def cast(number: Any, kind: Any) -> Any:
    """Return `kind(number)`, for any number. A placeholder stays one if it can."""
    if type(number) is not Real:
        return kind(number)
    if number.stands_for is np.float32 and kind is not np.float32:
        for variable in number.form.variables():
            variable.chance.is_coarse = True
    if issubclass(kind, float | np.floating):
        return _number(number.form, kind)
    if issubclass(kind, int | np.integer) and kind is not bool:
        whole = compute(np.trunc, np.trunc, cast(number, np.float64))
        if type(whole) is Real and kind in (int, np.int64):
            return Real(whole.form, kind)
        return kind(value_of(whole))
    return kind(bool(number) if kind in (bool, np.bool_) else value_of(number))


def value_of(number: Any) -> Any:
    """Return the ordinary number that it is, for which any draws are pinned."""
    return number.stands_for(pinned(number.form)) if type(number) is Real else number


@lru_cache(1024)
def _kinds(function: Callable[..., Any], *kinds: Any) -> tuple[Any, Any]:
    """Return the type that `function` gives for numbers of these types, and that it works in."""
    ones = [kind(1) for kind in kinds]
    with np.errstate(all="ignore"):
        return type(function(*ones)), type(sum(ones[1:], ones[0]))


def compute(function: Callable[..., Any], ufunc: Any, *numbers: Any) -> Any:
    """Return `function` of some numbers and placeholders, by the rule for `ufunc`."""
    kind, working = _kinds(function, *map(kind_of, numbers))
    eps, forms, is_finite = precision_of(working), [], True
    for each in numbers:
        if type(each) is Real:
            forms.append(each.form)
        else:
            forms.append(Form(float(working(each) if eps > _FLOAT64 else each)))
            is_finite &= math.isfinite(each) or (ufunc in COMPARING and not math.isnan(each))
    rule = rule_for(ufunc) if is_finite and any(each.terms for each in forms) else None
    result = rule(eps, *forms) if rule else None
    if result is None:
        return function(*map(value_of, numbers))
    return _number(result.current(), kind) if isinstance(result, Form) else kind(result)


def users_frame(frame: FrameType | None) -> FrameType | None:
    """Return the nearest frame of the environment's code; None if it is we who are running."""
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if module.startswith("exactgym.") and not module.startswith(DRAWING):
            return None
        if module.startswith("gymnasium.") or not is_library(module):
            return frame
        frame = frame.f_back
    return None


def _can_be_shadowed(value: object) -> bool:
    if value is math or value is np or type(value) is np.ufunc:
        return True
    return callable(value) and getattr(value, "__module__", None) in ("math", "numpy")


def shadow(chance: Chance, frame: FrameType, builtin: str | None = None) -> None:
    """Restart with shadows for NumPy, `math` and `builtin` in the frame's module, if any are new.

    Their functions would make a plain number of a placeholder, and those of `casts` do not.
    """
    if chance.shadowed is None:
        return
    module, names = frame.f_globals, frame.f_code.co_names
    wanted = [name for name in names if _can_be_shadowed(module.get(name))]
    wanted += [builtin] if builtin in names and builtin not in module else []
    keys = [(id(module), name, False) for name in wanted]
    if new := {key: module for key in keys if key not in chance.shadowed}:
        chance.shadowed.update(new)
        raise Restart


class Real:
    """A placeholder for a number of the type `stands_for`.

    Each result has the type that such a number would give. That matters: `~` and `+` are logical
    for NumPy's bool, and arithmetic for Python's.
    """

    __slots__ = ("_form", "stands_for")

    def __init__(self, form: Form, kind: Any) -> None:
        self._form, self.stands_for = form, kind

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self.stands_for

    @property
    def form(self) -> Form:
        """Its formula in the draws, as they are now known."""
        self._form = settled(self._form, FEW)
        return self._form

    def as_reward(self) -> float:
        """Return it as the reward that `step` gave."""
        return reward_of(self.form, precision_of(self.stands_for))

    def as_float(self) -> Any:
        """Return what `float` would make of it."""
        return cast(self, float)

    def in_state(self, field: object) -> Any:
        """Return the whole number that it is, for a field of the state; or refuse it."""
        if not is_stepwise(self.form.given_pins()):
            raise not_finite(f"which it keeps in {field}")
        return value_of(self)

    def _shadow(self, frame: FrameType | None, builtin: str | None = None) -> None:
        if frame is not None and (variables := self.form.variables()):
            shadow(variables[0].chance, frame, builtin)

    def __float__(self) -> float:
        form, frame = self.form, users_frame(sys._getframe(1))
        if variables := form.variables():
            if frame is None and not is_stepwise(form.given_pins()):
                raise not_finite("which it shows in an observation")
            if frame is not None:
                chance, is_ours = variables[0].chance, not is_library(frame.f_globals["__name__"])
                chance.shadow(frame, ("float",))
                shadow(chance, frame, None if is_ours else "float")
        return float(value_of(self))

    def __int__(self) -> int:
        if type(whole := cast(self, int)) is Real:
            whole._shadow(users_frame(sys._getframe(1)), "int")
        return int(value_of(whole))

    def __index__(self) -> int:
        operator.index(self.stands_for(0))
        return int(value_of(self))

    def __bool__(self) -> bool:
        return bool(operator.ne(self, 0))

    def __hash__(self) -> int:
        return hash(value_of(self))

    def __str__(self) -> str:
        return str(value_of(self))

    def __format__(self, spec: str) -> str:
        return "?" if "." in spec else format(value_of(self), spec)  # a figure for people to read

    def __round__(self, digits: int | None = None) -> Any:
        if digits is None:
            return compute(round, np.rint, self)
        form, eps = self.form, precision_of(self.stands_for)
        if is_stepwise(form):
            return (
                compute(lambda x: x, np.rint, self)
                if digits == 0
                else round(value_of(self), digits)
            )
        per_unit = 10.0**digits
        rounded = floor(form.times(per_unit).plus(HALF), eps, per_unit)
        return _number(
            rounded if rounded.terms else Form(round(rounded.shift, digits)), self.stands_for
        )

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return operator.floordiv(self, other), operator.mod(self, other)

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return operator.floordiv(other, self), operator.mod(other, self)

    def __copy__(self, *_: object) -> "Real":
        return self

    __deepcopy__ = __copy__

    def __reduce_ex__(self, _: object) -> NoReturn:
        raise not_finite("which it saves")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if type(ufunc := getattr(np, name, None)) is np.ufunc:  # as arrays of objects ask
            self._shadow(users_frame(sys._getframe(1)))
            return partial(ufunc, self)
        example = getattr(self.stands_for(1), name)
        if name in ("dtype", "shape", "ndim", "size", "itemsize", "imag"):
            return example
        if name in ("real", "T"):
            return self
        if name == "astype":
            return lambda dtype, **_: cast(self, np.dtype(dtype).type)
        if name in ("item", "tolist"):
            return lambda: cast(self, type(example()))
        if name == "is_integer":
            return lambda: is_stepwise(self.form.given_pins()) and value_of(self) % 1 == 0
        if callable(example) and hasattr(np, name):
            return partial(getattr(np, name), self)
        return getattr(value_of(self), name)


def _unary(function: Callable[..., Any], ufunc: Any) -> Callable[..., Any]:
    return lambda real: compute(function, ufunc, real)


def _binary(function: Callable[..., Any], ufunc: Any, is_reflected: bool) -> Callable[..., Any]:
    def method(real: Real, other: Any) -> Any:
        kind, apply = type(other), partial(compute, function, ufunc)
        if kind is not Real and kind not in (int, float):
            if (kind in (list, tuple) and issubclass(real.stands_for, np.generic)) or issubclass(
                kind, np.ndarray
            ):
                apply = ufunc
            elif not issubclass(kind, np.generic):
                is_ours = kind.__module__.startswith("exactgym.")  # another placeholder
                if is_ours or not hasattr(kind, "__float__") or np.ndim(other):
                    return NotImplemented
                other = float(other)
        return apply(other, real) if is_reflected else apply(real, other)

    return method


_ARITHMETIC = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.true_divide}
_ARITHMETIC |= {"floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power}
_TESTS = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
_TESTS |= {"eq": np.equal, "ne": np.not_equal}
for _name, _ufunc in (_ARITHMETIC | _TESTS).items():
    setattr(Real, f"__{_name}__", _binary(getattr(operator, _name), _ufunc, False))
    if _name in _ARITHMETIC:
        setattr(Real, f"__r{_name}__", _binary(getattr(operator, _name), _ufunc, True))
for _name, _in_numpy in ("neg", "negative"), ("pos", "positive"), ("abs", "absolute"):
    setattr(Real, f"__{_name}__", _unary(getattr(operator, _name), getattr(np, _in_numpy)))
for _name in ("floor", "ceil", "trunc"):
    setattr(Real, f"__{_name}__", _unary(getattr(math, _name), getattr(np, _name)))
