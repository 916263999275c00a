"""Picking the simulator for a problem."""

from ...exact.builtin.continuous_race import ContinuousRaceProblem
from ...exact.builtin.time_trial import PaceProblem
from ...exact.problem import Problem
from ...exact.table_problem import TableProblem
from .base import Simulator
from .continuous import DensitySimulator, PaceSimulator
from .table import TableSimulator


def simulator_for(problem: Problem, count: int, random_starts: float = 0.0) -> Simulator:
    if isinstance(problem, PaceProblem):
        return PaceSimulator(problem, count, random_starts)
    if isinstance(problem, ContinuousRaceProblem):
        return DensitySimulator(problem, count, random_starts)
    assert isinstance(problem, TableProblem)
    return TableSimulator(problem, count, random_starts)
