"""PyTorch's distributions as policies, and finding the distribution of code that samples one."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from scipy import special
from torch import distributions
from torch.overrides import TorchFunctionMode

from ...core.actions import parts_given
from ...core.arrays import Array, as_probabilities
from ...core.checks import InputError
from ...core.spaces import Space, action_sizes, action_starts, is_finite, parts
from ...exact.values.quadrature import ContinuousPolicy
from ..base import not_exact

DRAWS = np.linspace(-5, 5, 21)  # standard normal ones, at which sampling code is tried
_OWN_WAY = "This policy samples in a way of its own, which cannot be followed."
_CATEGORICAL = distributions.Categorical, distributions.OneHotCategorical


def floats(values: torch.Tensor) -> Array:
    """Return a tensor as a NumPy array of float64."""
    return values.detach().double().cpu().numpy()


class _ForcedDraws(TorchFunctionMode):
    """A mode in which each categorical draw, and each standard normal one, comes out as `value`."""

    def __init__(self, value: float) -> None:
        super().__init__()
        self.value = value
        self.weights: list[torch.Tensor] = []  # those that each categorical draw was made by

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (torch.multinomial, torch.Tensor.multinomial) and args[1:2] == (1,):
            self.weights.append(args[0])
            return torch.full_like(args[0][..., :1], self.value, dtype=torch.long)
        if func in (torch.bernoulli, torch.Tensor.bernoulli, torch.Tensor.bernoulli_):
            raise not_exact(_OWN_WAY)
        if func is torch.Tensor.normal_ and len(args) == 1 and not kwargs:
            return args[0].fill_(self.value)
        if func is torch.normal and len(args) == 2 and not kwargs:
            return args[0] + args[1] * self.value
        return func(*args, **(kwargs or {}))


def distribution_of(sample: Callable[[], Array], actions: int) -> Array:
    """Return the (n, actions) probabilities of code that acts by at most one categorical draw."""
    with _ForcedDraws(0) as forced:
        drawn = sample()
    if not forced.weights:
        return as_probabilities(drawn, actions)
    if len(forced.weights) > 1 or forced.weights[0].shape[:-1] != drawn.shape:
        raise not_exact(_OWN_WAY)
    weights, total = floats(forced.weights[0]), np.zeros((len(drawn), actions))
    for outcome, chance in enumerate((weights / weights.sum(axis=1, keepdims=True)).T):
        with _ForcedDraws(outcome):
            total += chance[:, None] * as_probabilities(sample() if outcome else drawn, actions)
    return total


def check_gaussian(
    sample: Callable[[], Array], policy: ContinuousPolicy, draws: Array = DRAWS
) -> None:
    """Refuse code whose n `Box` actions are not those of `policy`, for the same normal draw."""
    for z in draws.tolist():
        with _ForcedDraws(z):
            drawn = sample().reshape(-1, 1)
        if not np.allclose(drawn, policy.action(np.array([[z]])), rtol=1e-5, atol=1e-5):
            raise not_exact(_OWN_WAY)


def _inner(dist: Any) -> Any:
    while isinstance(dist, distributions.Independent):
        dist = dist.base_dist
    return dist


def _samples_as_written(dist: Any) -> bool:
    """Return whether `sample` is torch's own, all the way down."""
    functions = (getattr(dist.sample, "__func__", None), getattr(dist.rsample, "__func__", None))
    own = all(getattr(f, "__module__", "").startswith("torch.distributions.") for f in functions)
    return own and (not hasattr(dist, "base_dist") or _samples_as_written(dist.base_dist))


class Gaussian(NamedTuple):
    """A normal draw, (n, 1), and what is done to it."""

    mean: torch.Tensor
    std: torch.Tensor
    transforms: tuple[distributions.Transform, ...] = ()
    is_folded: bool = False  # whether the draw is a HalfNormal's, which is never negative

    @classmethod
    def of(cls, dist: Any, n: int) -> "Gaussian":
        """Take apart the distribution that a policy returned for n observations."""
        dist, transforms = _inner(dist), list[Any]()
        while isinstance(dist, distributions.TransformedDistribution):
            if isinstance(dist, distributions.HalfNormal):
                return cls.of(dist.base_dist, n)._replace(transforms=(*transforms,), is_folded=True)
            dist, transforms = _inner(dist.base_dist), [*dist.transforms, *transforms]
        shapes = ((n,), (n, 1), *[()] * (n == 1))
        if isinstance(dist, distributions.MultivariateNormal) and dist.loc.numel() == n:
            if dist.event_shape == (1,):
                return cls(dist.loc, dist.scale_tril[..., 0], tuple(transforms))
        elif isinstance(dist, distributions.Normal) and dist.loc.shape in shapes:
            shape = dist.loc.shape or (1,)
            return cls(dist.loc.reshape(shape), dist.scale.reshape(shape), tuple(transforms))
        raise not_exact(
            f"For {n} observations the policy returned {dist}. For a Box action it must "
            f"return a Normal of shape ({n}, 1), or a transformed one such as a tanh of it."
        )

    def transformed(self, z: Array) -> torch.Tensor:
        """Return the (n, k) actions in float64 that k standard normal draws lead to."""
        if self.is_folded:  # the same quantile of |z| as of z, so that the order is kept
            z = -special.ndtri(special.ndtr(-z) / 2)
        mean, std = self.mean.detach().double(), self.std.detach().double()
        noise = torch.tensor(np.broadcast_to(z, (len(mean), z.shape[1])).T, device=mean.device)
        drawn = mean + std * noise.reshape(-1, *mean.shape)  # draws come first, as in `sample`
        for transform in self.transforms:
            drawn = transform(drawn)
        return drawn.reshape(-1, len(mean)).T


def _require_monotone(actions: Array, dist: Any) -> None:
    """Refuse transforms under which a quantile is not the image of the draw's same quantile."""
    rises = np.diff(actions, axis=1)
    if ((rises > 1e-12).any(axis=1) & (rises < -1e-12).any(axis=1)).any():
        raise InputError(
            f"The policy returned {dist}, whose transforms do not keep draws in order, so neither "
            "its median nor its value can be read. Return its samples, and use exactgym.estimate."
        )


def joint_probs(groups: Sequence[torch.Tensor]) -> torch.Tensor:
    """Return the probability of each whole action, from those of its independent pieces."""
    joint, *others = groups
    for probs in others:
        joint = (joint.double()[..., None] * probs.double()[..., None, :]).flatten(-2)
    return joint


def _by_part(given: Any, space: Space) -> list[Any]:
    """Return the one distribution that was given, or that of each part of the action."""
    try:
        return parts_given(space, given) if isinstance(given, tuple | Mapping) else [given]
    except ValueError as error:
        raise InputError(f"What the policy returned is no action: {error}.") from None


def _probs_of(dist: Any, space: Space) -> torch.Tensor:
    """Return the probability of each of a space's actions by number, on the last axis."""
    if isinstance(dist, _CATEGORICAL):
        return dist.probs
    dist, shape = _inner(dist), space.shape or ()
    is_binary = bool(shape) and set(action_sizes(space)) == {2} and not any(action_starts(space))
    is_bernoulli = is_binary and isinstance(dist, distributions.Bernoulli)
    if is_bernoulli and dist.probs.shape[-len(shape) :] == shape:
        on = dist.probs.flatten(-len(shape)).double()
        return joint_probs(torch.stack([1 - on, on], dim=-1).unbind(-2))
    raise InputError(
        f"The policy returned a {type(dist).__name__}, but the actions are {space}. Return a "
        f"Categorical, {'a Bernoulli of their shape, ' * is_binary}or the probabilities."
    )


def action_probs(given: Any, space: Space) -> torch.Tensor:
    """Return each action's probability, from a distribution or from one for each of its parts."""
    if not isinstance(given, tuple | Mapping):
        return _probs_of(given, space)
    listed = [part for _, part in parts(space)]
    groups = list(map(_probs_of, _by_part(given, space), listed))
    shapes = [(*groups[0].shape[:-1], math.prod(action_sizes(part))) for part in listed]
    if [each.shape for each in groups] != shapes:
        raise InputError(f"The policy returned {given!r:.200}, which does not fit {space}.")
    return joint_probs(groups)


def read_distribution(
    dist: Any, n: int, space: Space, deterministic: bool
) -> Array | ContinuousPolicy:
    """Return probabilities; or a `Box` action, clipped to its space. If greedy it is the median."""
    if isinstance(space, spaces.Box) and not is_finite(space):
        gaussian = Gaussian.of(dist, n)
        if gaussian.transforms:
            _require_monotone(floats(gaussian.transformed(np.linspace(-8, 8, 65)[None])), dist)
        if not (deterministic or _samples_as_written(dist)):
            unclipped = ContinuousPolicy(lambda z: floats(gaussian.transformed(z)))
            check_gaussian(lambda: floats(dist.sample()), unclipped)

        def action(z: Array) -> Array:
            return floats(gaussian.transformed(z)).clip(space.low[0], space.high[0])

        if not (torch.isfinite(gaussian.mean).all() and torch.isfinite(gaussian.std).all()):
            raise InputError("This policy's Normal holds NaN or infinity: its training diverged.")
        return action(np.zeros((1, 1))) if deterministic else ContinuousPolicy(action)
    probs = floats(action_probs(dist, space))
    if deterministic or all(map(_samples_as_written, _by_part(dist, space))):
        return probs
    if not (isinstance(space, spaces.Discrete) and isinstance(dist, _CATEGORICAL)):
        raise not_exact(_OWN_WAY)

    def sample() -> Array:
        drawn = dist.sample().cpu().numpy().reshape(n, -1)  # type: ignore[no-untyped-call]
        return drawn[:, 0] if drawn.shape[1] == 1 else drawn.argmax(axis=1)  # TorchRL's are one-hot

    return distribution_of(sample, int(space.n))
