"""Holding the wrappers that map a whole vector's batches to what they do in real play.

Each is asked about its inputs while everything around it stands still. So one that reads what
another wrapper or an environment writes, through a closure or a global, seems to be pure.
"""

from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector.utils import batch_space

from ...core.arrays import Array
from ...core.randomness import replaced
from ...core.spaces import Space
from ...policies.view import refusal
from ..borrowing import Loan, has_workers
from .vector_mappings import REWARDS, mapped, packed, parts_of, single_spaces, vector_stepper

TRANSITIONS, MIN_STEPS, MAX_STEPS = 512, 8, 64
METHODS = {
    "VectorObservationWrapper": "observations",
    "VectorizeTransformObservation": "observations",
    "VectorActionWrapper": "actions",
    "VectorRewardWrapper": "rewards",
}


class _Mapping(NamedTuple):
    """One wrapper's method, with the packed batches that it took and gave in play."""

    wrapper: Any
    method: str
    given: Space
    made: Space
    calls: list[tuple[Array, Array]]

    @classmethod
    def of(cls, wrapper: Any, method: str) -> "_Mapping":
        (sees, acts), (inner_sees, inner_acts) = map(single_spaces, (wrapper, wrapper.env))
        spaces = {"observations": (inner_sees, sees), "actions": (acts, inner_acts)}
        return cls(wrapper, method, *spaces.get(method, (REWARDS, REWARDS)), [])

    def noting(self, function: Callable[[Any], Any], batch: Any) -> Any:
        before, result = packed(self.given, batch), function(batch)
        self.calls.append((before, packed(self.made, result)))
        return result

    def probe(self, rng: np.random.Generator) -> None:
        """Also ask it about a batch that this step need not have given, such as a goal's reward."""
        count = self.wrapper.num_envs
        with suppress(Exception):  # it need not take what play never gives
            if self.given is REWARDS:
                batch = rng.choice([-1.0, 0.5, 1.0], count)
            else:
                (space := batch_space(self.given, count)).seed(int(rng.integers(2**31)))
                batch = space.sample()
            getattr(self.wrapper, self.method)(batch)

    def check(self) -> None:
        for dtype in {taken.dtype for taken, _ in self.calls}:  # each rounds in its own way
            alike = (call for call in self.calls if call[0].dtype == dtype)
            taken, gave = map(np.concatenate, zip(*alike, strict=True))
            alone = mapped(self.wrapper, self.method, self.given, self.made, taken)
            if alone.tobytes() != gave.tobytes():
                raise refusal(
                    type(self.wrapper).__name__,
                    f"gives other {self.method} in real play than when it is asked alone, as if it "
                    "reads something that play changes",
                    "Wrap each single environment instead.",
                )


def check_mappings(env: Any, methods: Collection[str] = METHODS.values()) -> None:
    """Play a few random steps in `env`, which is left as it was, if it has such wrappers."""
    around = ((each, METHODS.get(vector_stepper(each) or "")) for each in parts_of(env)[0][:-1])
    mappings = [
        _Mapping.of(each, method) for each, method in around if method and method in methods
    ]
    if not mappings or has_workers(env):
        return
    rng = np.random.default_rng(0)
    with Loan(env, 0).lent(), ExitStack() as stack:
        for each in mappings:
            noting = partial(each.noting, getattr(each.wrapper, each.method))
            stack.enter_context(replaced(each.wrapper, each.method, noting))
        with suppress(Exception):  # a masked action may raise one
            env.reset(seed=0)
            for _ in range(np.clip(TRANSITIONS // env.num_envs, MIN_STEPS, MAX_STEPS)):
                env.step(env.action_space.sample())
                for each in mappings:
                    each.probe(rng)
    for each in mappings:
        each.check()
