"""Telling whether two problems are one."""

from typing import Any

import numpy as np

from .opponents import Opponent
from .problem import Problem
from .tabular_problem import TabularProblem


def _who_plays(opponent: Opponent | None) -> Any:
    return opponent and (opponent.name or getattr(opponent.policy, "source", opponent.policy))


def have_same_outcomes(a: Problem, b: Problem) -> bool:
    """Whether they have the same rows, outcomes and legal actions."""
    if a is b:
        return True
    if not (isinstance(a, TabularProblem) and isinstance(b, TabularProblem)):
        return a.game == b.game and _who_plays(a.opponent) == _who_plays(b.opponent)
    mine, theirs = ((*t.graph.arrays, t.prob, t.reward, t.legal) for t in (a.table, b.table))
    return all(x is y or np.array_equal(x, y) for x, y in zip(mine, theirs, strict=True))


def is_same_problem(a: Problem, b: Problem) -> bool:
    """Whether they have the same outcomes, discount and time limit."""
    return (a.discount, a.horizon) == (b.discount, b.horizon) and have_same_outcomes(a, b)
