"""torch's functions that draw, each written with a NumPy generator.

Each takes the generator, a tensor like its result, and the call's own arguments with arrays for
tensors. An in-place or `_like` form is not given the tensor that it starts from.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch


def _each(result: Any, draw: Callable[..., Any], *parameters: Any) -> Any:
    """Return an array of objects, each a continuous draw of its own."""
    given = [np.broadcast_to(each, result.shape).ravel().tolist() for each in parameters]
    drawn = np.zeros(result.numel(), object)
    for i in range(drawn.size):
        drawn[i] = draw(*[each[i] for each in given])
    return drawn


def _randint_like(rng: Any, result: Any, *bounds: Any, **named: Any) -> Any:
    bounds += tuple(named[name] for name in ("low", "high") if name in named)
    return rng.integers(*bounds, size=result.numel())


def _randint(rng: Any, result: Any, *args: Any, **named: Any) -> Any:
    return _randint_like(rng, result, *(args if "size" in named else args[:-1]), **named)


def _random(rng: Any, result: Any, *bounds: Any, **named: Any) -> Any:
    bounds += tuple(named[name] for name in ("from", "to") if name in named)
    low, high = (0, None, *bounds)[-2:] if len(bounds) != 1 else (0, *bounds)
    if high is None and result.is_floating_point():
        high = int(2 / torch.finfo(result.dtype).eps) + 1
    elif high is None:
        high = 2 if result.dtype is torch.bool else torch.iinfo(result.dtype).max + 1
    return rng.integers(low, high, result.numel())


def _randperm(rng: Any, result: Any, n: int) -> Any:
    cards, drawn = rng.permutation(result.numel()).tolist(), np.zeros(result.numel(), object)
    for i in range(drawn.size):  # so that no card is drawn before it is read
        drawn[i] = cards[i]
    return drawn


def _multinomial(
    rng: Any, result: Any, input: Any, num_samples: int, replacement: bool = False
) -> Any:
    rows = np.atleast_2d(input)
    drawn = np.zeros((len(rows), num_samples), np.int64)
    for i in range(len(rows)):
        p = rows[i] / rows[i].sum()
        drawn[i] = rng.choice(len(p), num_samples, replacement or num_samples == 1, p)
    return drawn


def _bernoulli(rng: Any, result: Any, input: Any = None, p: Any = None) -> Any:
    return rng.binomial(1, input if p is None else p, result.shape)


def _uniform(rng: Any, result: Any, *bounds: float, **named: float) -> Any:
    low, high = (*bounds, *(named.get("from", 0.0), named.get("to", 1.0))[len(bounds) :])
    return _each(result, rng.uniform, low, high)


def _normal(rng: Any, result: Any, mean: Any = 0.0, std: Any = 1.0, size: Any = None) -> Any:
    return _each(result, rng.normal, mean, std)


# These work with whole numbers. The others are built on uniform draws of the tensor's own type.
WHOLE = frozenset({"randint", "randint_like", "random_", "randperm"})
LAWS: dict[str, Callable[..., Any]] = {
    "randint": _randint,
    "randint_like": _randint_like,
    "random_": _random,
    "randperm": _randperm,
    "multinomial": _multinomial,
    "bernoulli": _bernoulli,
    "bernoulli_": lambda rng, result, p=0.5: rng.binomial(1, p, result.shape),
    "binomial": lambda rng, result, count, prob: rng.binomial(count.astype(np.int64), prob),
    "poisson": lambda rng, result, input: rng.poisson(input),
    "geometric_": lambda rng, result, p: rng.geometric(p, result.shape),
    "rand": lambda rng, result, *_, **__: _uniform(rng, result),
    "rand_like": lambda rng, result, **_: _uniform(rng, result),
    "uniform_": _uniform,
    "randn": lambda rng, result, *_, **__: _normal(rng, result),
    "randn_like": lambda rng, result, **_: _normal(rng, result),
    "normal": _normal,
    "normal_": _normal,
    "exponential_": lambda rng, result, lambd=1.0: _each(result, rng.exponential, 1 / lambd),
    "log_normal_": lambda rng, result, mean=1.0, std=2.0: _each(result, rng.lognormal, mean, std),
}
