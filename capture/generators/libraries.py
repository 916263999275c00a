"""The draws of Gymnasium's spaces and of SciPy that a listing generator alone cannot follow."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from ...core.hooks import replaced
from ...core.undo import undoing
from ..chance.paths import Chance, Listed
from ..chance.seeds import Seed
from .counts import from_pmf
from .discrete import Entries, distinct, like, note_placeholders, plain
from .numpy_random import chance_for

_REHEARSALS = np.random.default_rng(0)


def _overriding(kind: type, name: str, method: Callable[..., Any]) -> Any:
    """Return a context in which `method` serves for a class's own, which it is given first."""
    original = getattr(kind, name)
    return replaced(kind, name, lambda *args, **options: method(original, *args, **options))


def _sample_box(original: Any, box: Any, *args: Any, **options: Any) -> Any:
    """Sample a box. It would put its uniforms in an array that holds only true floats."""
    has_options = any(each is not None for each in (*args, *options.values()))
    if has_options or not (box.is_bounded() and chance_for(box.np_random)):
        return original(box, *args, **options)
    if box.dtype.kind == "f":
        return box.np_random.uniform(box.low, box.high, box.shape).astype(box.dtype)
    drawn = box.np_random.integers(box.low, box.high, box.shape, box.dtype, endpoint=True)
    return drawn if drawn.ndim else drawn[()]


def _seed_parts(original: Any, space: Any, seed: Any = None) -> Any:
    """Seed a space of spaces. It would draw their seeds, and make Python's integers of them."""
    if type(seed) is not Seed:
        return original(space, seed)
    if isinstance(space, spaces.Dict):
        return original(space, {key: seed.child(i) for i, key in enumerate(space.spaces)})
    count = 1 if isinstance(space, spaces.Sequence) else len(space.spaces)
    own = [] if isinstance(space, spaces.Tuple) else [seed]
    return original(space, (*own, *map(seed.child, range(count))))


@contextmanager
def listing_spaces() -> Iterator[None]:
    """Let Gymnasium's spaces be seeded and sampled with listing generators meanwhile."""
    with ExitStack() as stack:
        stack.enter_context(_overriding(spaces.Box, "sample", _sample_box))
        for kind in (spaces.Dict, spaces.Tuple, spaces.OneOf, spaces.Sequence):
            stack.enter_context(_overriding(kind, "seed", _seed_parts))
        yield


def _list_rvs(chance: Chance, rvs: Any, law: Any, args: Any, options: dict[str, Any]) -> Listed:
    note_placeholders(chance, (*args, *options.values()))
    args, options = list(map(plain, args)), {name: plain(x) for name, x in options.items()}
    example = rvs(law, *args, **options, random_state=_REHEARSALS)
    shapes, loc, _, _ = law._parse_args_rvs(*args, **options)

    def one(loc: float, *shapes: float) -> Listed:
        if hasattr(law, "xk"):  # it was given as a table
            at, probs, lost = distinct(range(len(law.xk)), law.pk.tolist())
            return (law.xk[at] + loc).tolist(), probs, lost
        given = [np.asarray([each]) for each in shapes]
        low, high = (np.ravel(each)[0] for each in law._get_support(*given))
        near = np.ravel(law._ppf(np.array([0.5]), *given))[0] if high - low > 10**4 else low

        def pmf(k: Any) -> Any:
            return law._pmf(*np.broadcast_arrays(k, *given))

        values, probs, lost = from_pmf(pmf, low, high, near, chance.max_outcomes)
        return [int(each + loc) for each in values], probs, lost

    return like(example, one, (loc, *shapes))


def _discrete_rvs(original: Any, law: Any, *args: Any, **options: Any) -> Any:
    """Draw from a discrete distribution by its mass function, unless a user's code samples it."""
    given = options.pop("random_state", None)
    if type(given) is Seed:
        given = np.random.RandomState(given)  # as SciPy would
    chance = chance_for(law._random_state if given is None else given)
    if chance is None or not law._rvs.__module__.startswith("scipy."):
        return original(law, *args, random_state=given, **options)
    drawn = chance.pick(_list_rvs, chance, original, law, args, options)
    return drawn.draw(chance) if type(drawn) is Entries else drawn


def _set_random_state(default_for: Callable[[Any], Any], law: Any, generator: Any) -> None:
    """Set a distribution's generator, unless it is only putting back what it was shown."""
    if generator is not default_for(vars(law).get("_random_state")):
        vars(law)["_random_state"] = generator


def _remove_random_state(kind: Any) -> None:
    if "_random_state" in vars(kind):
        del kind._random_state


@contextmanager
def listing_discrete_scipy(default_for: Callable[[Any], Any]) -> Iterator[None]:
    """List the discrete distributions of `scipy.stats` meanwhile, if it has been imported.

    Every distribution, continuous ones too, draws from `default_for` the generator that it holds.
    """
    with ExitStack() as stack:
        if stats := sys.modules.get("scipy.stats"):
            stack.enter_context(_overriding(stats.rv_discrete, "rvs", _discrete_rvs))
            held = property(
                lambda law: default_for(vars(law)["_random_state"]),
                partial(_set_random_state, default_for),
            )
            for kind in (stats.rv_discrete.__base__, stats._multivariate.multi_rv_generic):
                stack.enter_context(undoing(partial(_remove_random_state, kind)))
                kind._random_state = held
        yield
