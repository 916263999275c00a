"""What a reader of a problem's optimum must know."""

from ..core.arrays import Array
from ..games.captured import CapturedMDP
from ..games.explicit import ExplicitMDP
from .matrix_problem import MatrixProblem
from .problem import Problem

UNSCALED = "Values are in the rewards that the running normaliser is given, before its scaling."


def is_upper_bound(problem: Problem) -> bool:
    """Whether its states hold more than an agent can know."""
    return isinstance(problem.game, CapturedMDP) and problem.game.is_upper_bound


def counted_steps(problem: Problem) -> Array | None:
    """By state number, the steps taken, where only the rules themselves count them."""
    game = problem.game
    return game.steps if isinstance(game, CapturedMDP) and problem.stages == 1 else None


def horizon_of(problem: Problem) -> int | None:
    steps = counted_steps(problem)
    return problem.horizon if steps is None else int(steps.max()) + 1


def note_on(problem: Problem, is_bound: bool = False, is_normalised: bool = False) -> str:
    """`is_bound` says that the optimum is only bounded, and `is_normalised` that rewards are."""
    game, horizon, notes = problem.game, horizon_of(problem), []
    if is_bound:
        notes.append("State is hidden, so the optimum is only known to be at most this.")
    elif isinstance(game, CapturedMDP) and game.has_look_alikes:
        notes.append("The optimum is that of an agent that remembers all it has seen.")
    if horizon is not None and (horizon > 1 or problem.horizon):  # else it merely ends at once
        steps = "1 step" if horizon == 1 else f"{horizon} steps"
        notes.append(
            f"The time limit of {steps} counts: the optimum is that of an agent that knows the "
            "step."
        )
    if is_normalised:
        notes.append(UNSCALED)
    if isinstance(game, ExplicitMDP) and game.note:
        notes.append(game.note)
    if isinstance(problem.bare, MatrixProblem) and problem.bare.note:
        notes.append(problem.bare.note)
    return " ".join(notes)
