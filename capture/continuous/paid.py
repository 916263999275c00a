"""Holding the reward of a concrete replay to the one that was listed with placeholders."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ..chance.paths import Chance
from .forms import ledger_of


def reward_test(chance: Chance, listed: float) -> Callable[[float], bool]:
    """Return the test of a concrete replay's reward, given the one that the latest run has listed.

    For a noisy reward that is its formula's value, which leaves out rounding, even a float32's.
    """
    if not chance.uniforms:
        return partial(math.isclose, listed, rel_tol=1e-15)
    if (paid := (ledger := ledger_of(chance)).paid) is None:
        return partial(
            math.isclose, listed, rel_tol=1e-5 if ledger.pinned else 1e-14, abs_tol=1e-13
        )
    size = abs(paid.shift) + sum(map(abs, paid.terms.values()))
    slack = 1e-5 * size + 2 * getattr(listed, "error", 0.0)
    with np.errstate(all="ignore"):
        return partial(math.isclose, paid.typical(), rel_tol=1e-5, abs_tol=slack)
