"""Picking the simulator for a problem. A game with a table needs none of its own."""

from ...exact.problem import Problem
from ...games import TimeTrial
from .base import Simulator
from .captured import CapturedSimulator
from .continuous import DensitySimulator, PaceSimulator
from .pace_grid import PaceGridSimulator
from .table import TableSimulator


def _kind(problem: Problem) -> type[Simulator]:
    if problem.tabular is None:
        return PaceSimulator if isinstance(problem.game, TimeTrial) else DensitySimulator
    has_own_outcomes = problem.action_map is None and problem.root is problem.bare
    is_time_trial = type(problem.game) is TimeTrial and has_own_outcomes
    return PaceGridSimulator if is_time_trial else TableSimulator


def simulator_for(problem: Problem, count: int, random_starts: float = 0.0) -> Simulator:
    """Return a simulator of `count` episodes, with the game's own observations and actions."""
    return _kind(problem)(problem, count, random_starts)


def simulator_for_env(problem: Problem, count: int, random_starts: float = 0.0) -> Simulator:
    """Return a simulator that works in the environment's spaces, even if the game numbers them."""
    kind = CapturedSimulator if problem.captured else _kind(problem)
    return kind(problem, count, random_starts)
