"""The continuous draws of NumPy's generators, of `random` and of `scipy.stats`.

Each method is written as a function of `x`, which draws: `x(law, shift, scale)`.
"""

import inspect
import math
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from ...core.hooks import replaced
from ..chance.paths import FLOAT32, Chance
from .laws import NORMAL, UNIFORM, law, laws_of
from .real import Real, cast, draw, uniform
from .real_arrays import RealArray, array_of, as_array

# Real generators check each call's arguments, and show the shape and the type of its result.
_GENERATOR = np.random.Generator(np.random.PCG64(0))
_RANDOM_STATE = np.random.RandomState(np.random.MT19937(0))
_RANDOM = random.Random(0)


def _gamma(x: Any, shape: Any, scale: Any = 1.0) -> Any:
    return x(law("gamma", shape), 0, scale) if shape else 0.0


def _lognormal(x: Any, mean: Any = 0.0, sigma: Any = 1.0) -> Any:
    return x(law("lognorm", abs(sigma)), 0, np.exp(mean)) if sigma else np.exp(mean)


def _triangular(x: Any, left: Any, mode: Any, right: Any) -> Any:
    return x(law("triang", (mode - left) / (right - left)), left, right - left)


def _angle(x: Any, mu: Any, kappa: Any, start: float) -> Any:
    around = x(law("vonmises_line", kappa)) if kappa else x(UNIFORM, -math.pi, math.tau)
    return (mu + around - start) % math.tau + start


_NUMPY: dict[str, Callable[..., Any]] = {
    "beta": lambda x, a, b: x(law("beta", a, b)),
    "chisquare": lambda x, df: x(law("chi2", df)),
    "exponential": lambda x, scale=1.0: x(law("expon"), 0, scale),
    "f": lambda x, dfnum, dfden: x(law("f", dfnum, dfden)),
    "gamma": _gamma,
    "gumbel": lambda x, loc=0.0, scale=1.0: x(law("gumbel_r"), loc, scale),
    "laplace": lambda x, loc=0.0, scale=1.0: x(law("laplace"), loc, scale),
    "logistic": lambda x, loc=0.0, scale=1.0: x(law("logistic"), loc, scale),
    "lognormal": _lognormal,
    "noncentral_chisquare": lambda x, df, nonc: x(law("ncx2", df, nonc)),
    "noncentral_f": lambda x, dfnum, dfden, nonc: x(
        law("ncf", dfnum, dfden, nonc) if nonc else law("f", dfnum, dfden)
    ),
    "normal": lambda x, loc=0.0, scale=1.0: x(NORMAL, loc, scale),
    "pareto": lambda x, a: x(law("lomax", a)),
    "power": lambda x, a: x(law("powerlaw", a)),
    "random": lambda x: x(UNIFORM),
    "rayleigh": lambda x, scale=1.0: x(law("rayleigh"), 0, scale),
    "standard_cauchy": lambda x: x(law("cauchy")),
    "standard_exponential": lambda x: x(law("expon")),
    "standard_gamma": lambda x, shape: _gamma(x, shape),
    "standard_normal": lambda x: x(NORMAL),
    "standard_t": lambda x, df: x(law("t", df)),
    "triangular": _triangular,
    "uniform": lambda x, low=0.0, high=1.0: x(UNIFORM, low, high - low),
    "vonmises": lambda x, mu, kappa: _angle(x, mu, kappa, -math.pi),
    "wald": lambda x, mean, scale: x(law("invgauss", mean / scale), 0, scale),
    "weibull": lambda x, a: x(law("weibull_min", a)) if a else 0.0,
}
_PYTHON: dict[str, Callable[..., Any]] = {
    "betavariate": lambda x, alpha, beta: x(law("beta", alpha, beta)),
    "expovariate": lambda x, lambd=1.0: x(law("expon"), 0, 1 / lambd),
    "gammavariate": lambda x, alpha, beta: _gamma(x, alpha, beta),
    "gauss": lambda x, mu=0.0, sigma=1.0: x(NORMAL, mu, sigma),
    "lognormvariate": lambda x, mu, sigma: _lognormal(x, mu, sigma),
    "normalvariate": lambda x, mu=0.0, sigma=1.0: x(NORMAL, mu, sigma),
    "paretovariate": lambda x, alpha: x(law("pareto", alpha)),
    "triangular": lambda x, low=0.0, high=1.0, mode=None: (
        low
        if low == high
        else _triangular(x, low, (low + high) / 2 if mode is None else mode, high)
    ),
    "vonmisesvariate": lambda x, mu, kappa: _angle(x, mu, kappa, 0.0),
    "weibullvariate": lambda x, alpha, beta: x(law("weibull_min", beta), 0, alpha),
}


def _typical(value: Any) -> Any:
    """Return an argument with ordinary numbers for any placeholders."""
    value = as_array(value)
    if type(value) is RealArray:
        return np.reshape([_typical(each) for each in np.asarray(value).flat], value.shape)
    return value.form.typical() if type(value) is Real else value


def _plain(parameter: Any) -> Any:
    """Return a parameter as one of Python's floats, in which a generator works."""
    is_array = isinstance(parameter, np.ndarray)
    return None if parameter is None else cast(parameter[()] if is_array else parameter, float)


def _like(example: Any, make: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    """Return what `make` gives for each item's parameters, in the shape and type of `example`."""
    if type(example) is not np.ndarray:
        return cast(make(**{k: _plain(v) for k, v in parameters.items()}), type(example))
    spread = {k: np.broadcast_to(np.asarray(v), example.shape) for k, v in parameters.items()}
    items = np.empty(example.shape, object)
    for at in np.ndindex(example.shape):
        items[at] = make(**{name: _plain(each[at]) for name, each in spread.items()})
    return array_of(items, example.dtype.type)


def _is_float32(example: Any, args: Any, options: Any) -> bool:
    """Return whether a draw is made in float32. A single one comes back as Python's float."""
    if type(example) is np.ndarray:
        return bool(example.dtype == np.float32)
    given = (*args[-1:], options.get("dtype"))
    return any(isinstance(x, type | str | np.dtype) and np.dtype(x) == np.float32 for x in given)


def _method(real: Callable[..., Any], make: Callable[..., Any]) -> Callable[..., Any]:
    """Return the method that draws as `make` says, and takes the arguments that `real` does."""
    names = list(inspect.signature(make).parameters)[1:]

    def method(self: Any, *args: Any, **options: Any) -> Any:
        example = real(*map(_typical, args), **{k: _typical(v) for k, v in options.items()})
        if _is_float32(example, args, options):
            self.chance.blur(FLOAT32 * np.size(example))
        parameters = dict(zip(names, args, strict=False))
        parameters |= {name: options[name] for name in names if name in options}
        drawn = _like(example, partial(make, partial(draw, self.chance)), parameters)
        if (out := options.get("out")) is None:
            return drawn
        out[...] = np.asarray(drawn)
        return out

    return method


class _Vectors:
    """The draws of several numbers at once, which NumPy's two kinds of generator share."""

    chance: Chance
    standard_normal: Callable[..., Any]

    def multivariate_normal(self, mean: Any, cov: Any, size: Any = None, *_: Any, **__: Any) -> Any:
        shape = _GENERATOR.multivariate_normal(_typical(mean), cov, size).shape
        cov = np.asarray(cov, np.float64)
        if np.count_nonzero(cov - np.diag(np.diag(cov))) == 0:
            return mean + self.standard_normal(shape) * np.sqrt(np.diag(cov))
        variances, axes = np.linalg.svd(cov)[1:]
        return mean + self.standard_normal(shape) @ (np.sqrt(variances)[:, None] * axes)

    def dirichlet(self, alpha: Any, size: Any = None) -> Any:
        items = np.empty(_GENERATOR.dirichlet(alpha, size).shape, object)
        weights = np.asarray(alpha, np.float64).tolist()
        for row in items.reshape(-1, len(weights)):
            left = 1.0
            for i, weight in enumerate(weights):
                rest = sum(weights[i + 1 :])
                is_drawn = weight and rest
                share = draw(self.chance, law("beta", weight, rest)) if is_drawn else bool(weight)
                row[i], left = left * share, left * (1 - share)
        return array_of(items, np.float64)


class ContinuousGenerator(_Vectors):
    """The continuous draws of a `Generator`, which `chance` answers."""


class ContinuousRandomState(_Vectors):
    """The continuous draws of a `RandomState`, which `chance` answers."""

    random: Callable[..., Any]

    def random_sample(self, size: Any = None) -> Any:
        """Return `random`."""
        return self.random(size)

    sample = ranf = random_sample

    def rand(self, *shape: int) -> Any:
        """Return uniform draws in this shape."""
        return self.random(shape or None)

    def randn(self, *shape: int) -> Any:
        """Return standard normal draws in this shape."""
        return self.standard_normal(shape or None)


class ContinuousRandom:
    """The continuous draws of a `random.Random`, which `chance` answers."""

    chance: Chance

    def random(self) -> Any:
        """Return a uniform draw, on which the standard library builds `uniform` and `choices`."""
        return uniform(self.chance)


def _quick_random(general: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **options: Any) -> Any:
        return general(self, *args, **options) if args or options else uniform(self.chance)

    return method


for _kind, _real, _table in (
    (ContinuousGenerator, _GENERATOR, _NUMPY),
    (ContinuousRandomState, _RANDOM_STATE, _NUMPY),
    (ContinuousRandom, _RANDOM, _PYTHON),
):
    for _name, _make in _table.items():
        _made = _method(getattr(_real, _name), _make)
        setattr(_kind, _name, _quick_random(_made) if _name == "random" else _made)


def _rvs(chance: Chance, family: Any, args: Any, options: Any) -> Any:
    """Return what `rvs` gives for one of SciPy's continuous distributions."""
    typical = {name: _typical(each) for name, each in options.items()}
    *_, size = family._parse_args_rvs(*map(_typical, args), **typical)
    options = {name: each for name, each in options.items() if name != "size"}
    shapes, loc, scale = family._parse_args(*args[: family.numargs + 2], **options)
    if np.any(_typical(scale) < np.float64(0)):
        raise ValueError("The `scale` parameter must be positive.")
    law_with = laws_of(family)

    def make(loc: Any, scale: Any, **shapes: Any) -> Any:
        return draw(chance, law_with(*shapes.values()), loc, scale)

    parameters = {"loc": loc, "scale": scale} | {str(i): each for i, each in enumerate(shapes)}
    return _like(np.zeros(size)[()], make, parameters)


@contextmanager
def listing_scipy(chance_for: Callable[[Any], Chance | None]) -> Iterator[None]:
    """Draw SciPy's continuous distributions from their distribution functions meanwhile.

    `chance_for` gives what answers a generator's draws, or None if they are real. One with an
    `_rvs` of the user's own is left to that.
    """
    if "scipy.stats" not in sys.modules:
        yield
        return
    from scipy.stats import rv_continuous

    usual = rv_continuous.rvs

    def rvs(family: Any, *args: Any, random_state: Any = None, **options: Any) -> Any:
        chance = chance_for(family.random_state if random_state is None else random_state)
        is_scipys = type(family)._rvs.__module__.startswith("scipy.")
        if chance is None or not is_scipys or family.name == "levy_stable":
            return usual(family, *args, random_state=random_state, **options)
        options.pop("discrete", None)
        return _rvs(chance, family, args, options)

    with replaced(rv_continuous, "rvs", rvs):
        yield
