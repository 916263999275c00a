"""Dice that are probability densities on the non-negative reals."""

import ast
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from ...core.arrays import Array
from ...core.checks import InputError, is_list, number, unknown
from .dice import check_die_name

Distribution: TypeAlias = Any  # of SciPy, in its classic or its newer interface


def _parse(text: str) -> Distribution:
    """Return the SciPy distribution that `gamma(2, scale=1.75)` names. Nothing is evaluated."""
    from scipy import stats

    families = [
        name for name in dir(stats) if isinstance(getattr(stats, name), stats.rv_continuous)
    ]
    family, _, rest = text.partition("(")
    if family.strip() not in families:
        raise unknown("SciPy density", family.strip(), families)
    try:
        call: Any = ast.parse(f"f({rest or ')'}", mode="eval").body
        args = [number("A parameter", ast.literal_eval(x)) for x in call.args]
        kwds = {x.arg: number(x.arg, ast.literal_eval(x.value)) for x in call.keywords}
        return getattr(stats, family.strip())(*args, **kwds)
    except (SyntaxError, ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"Cannot read the density {text!r} ({error}). Write a SciPy name with its parameters, "
            "such as uniform(0, 7) or gamma(2, scale=1.75)."
        ) from None


def _spell(given: Distribution) -> str | Distribution:
    """Return the normal text for one of SciPy's named distributions, and any other as it is."""
    from scipy import stats

    family: Distribution = getattr(given, "dist", None)
    is_named = type(family) is type(getattr(stats, getattr(family, "name", ""), None))
    if not (is_named and isinstance(family, stats.rv_continuous)):
        return given
    keys = [*(family.shapes or "").replace(",", " ").split(), "loc", "scale"]
    values = {"loc": 0, "scale": 1} | dict(zip(keys, given.args, strict=False)) | given.kwds
    return f"{family.name}({', '.join(f'{key}={number(key, values[key])!r}' for key in keys)})"


@dataclass(frozen=True)
class Density:
    """A die that rolls real numbers.

    Attributes:
        source: text that names a SciPy distribution, or one that has no such name.
    """

    name: str
    source: str | Distribution

    @cached_property
    def distribution(self) -> Distribution:
        return _parse(self.source) if isinstance(self.source, str) else self.source

    def cdf(self, x: Array) -> Array:
        return np.asarray(self.distribution.cdf(x))

    def quantile(self, u: Array) -> Array:
        given = self.distribution
        return np.asarray(given.ppf(u) if hasattr(given, "ppf") else given.icdf(u))


DEFAULT = (
    Density("standard", "uniform(loc=0.0, scale=7.0)"),
    Density("risky", "expon(loc=0.0, scale=3.5)"),
    Density("safe", "uniform(loc=2.5, scale=2.0)"),
)


def _checked(name: str | None, value: object) -> Density:
    """Return a die from text or a distribution, if a race can be run with it."""
    if isinstance(value, Density):
        return value
    from scipy import stats

    given: Distribution = _parse(value) if isinstance(value, str) else value
    if isinstance(given, stats.rv_continuous) and not given.shapes:
        given = given()
    newer = sys.modules.get("scipy.stats._distribution_infrastructure")  # it exports no base class
    discrete = stats.rv_discrete, getattr(newer, "DiscreteDistribution", ())
    is_discrete = isinstance(getattr(given, "dist", given), discrete)
    if is_discrete or isinstance(given, stats.rv_continuous) or not hasattr(given, "pdf"):
        raise InputError(
            f"The die {value!r} is not a density with its parameters. Give a continuous SciPy "
            "distribution, such as scipy.stats.uniform(0, 7), or that as text: 'uniform(0, 7)'."
        )
    source = _spell(given)
    label = source if isinstance(source, str) else name or "given"
    with np.errstate(all="ignore"):
        low, mean = float(given.support()[0]), float(given.mean())
    if np.isnan(low):
        raise InputError(f"The density {label} has parameters that SciPy rejects. Correct them.")
    if low < 0:
        raise InputError(
            f"The density {label} has negative support, from {low:g}, but scores never fall. "
            "Shift or truncate it to start at 0 or later."
        )
    if not np.isfinite(mean):
        raise InputError(f"The density {label} has no finite mean. Choose a lighter tail.")
    return Density(name or "", source)


def read_densities(value: Any) -> tuple[Density, ...]:
    """Return the dice from None (the defaults), a density, a list, or a mapping from names."""
    if value is None:
        return DEFAULT
    if isinstance(value, Mapping):
        dice = [_checked(check_die_name(name), each) for name, each in value.items()]
    else:
        items = list(value) if is_list(value) else [value]
        dice = [_checked(None, each) for each in items]
        if not all(isinstance(each, Density) for each in items):
            families = [
                d.source.partition("(")[0] if isinstance(d.source, str) else "die" for d in dice
            ]
            names = [f if families.count(f) == 1 else f"{f}#{i}" for i, f in enumerate(families)]
            dice = [Density(name, die.source) for name, die in zip(names, dice, strict=True)]
    if not dice:
        raise InputError(f"dice is {value!r}, which holds no die. Try ['uniform(0, 7)'].")
    return tuple(dice)
