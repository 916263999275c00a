"""Picking the simulator for a problem."""

from ...exact.builtin.continuous_race import ContinuousRaceProblem
from ...exact.builtin.time_trial import PaceGridProblem, PaceProblem
from ...exact.problem import Problem
from .base import Simulator
from .captured import CapturedSimulator
from .continuous import DensitySimulator, PaceSimulator
from .pace_grid import PaceGridSimulator
from .table import TableSimulator


def simulator_for(problem: Problem, count: int, random_starts: float = 0.0) -> Simulator:
    if isinstance(problem, PaceProblem):
        return PaceSimulator(problem, count, random_starts)
    if isinstance(problem.root, PaceGridProblem) and problem.action_map is None:
        assert problem.tabular
        return PaceGridSimulator(problem.tabular, count, random_starts)
    if isinstance(problem, ContinuousRaceProblem):
        return DensitySimulator(problem, count, random_starts)
    assert problem.tabular
    return TableSimulator(problem.tabular, count, random_starts)


def simulator_for_env(problem: Problem, count: int, random_starts: float = 0.0) -> Simulator:
    """One that speaks in the environment's spaces, where the problem only numbers them."""
    if problem.captured:
        return CapturedSimulator(problem, count, random_starts)
    return simulator_for(problem, count, random_starts)
