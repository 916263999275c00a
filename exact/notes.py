"""What a reader of a problem's optimum must know."""

from ..core.arrays import Array
from ..games.captured import CapturedMDP
from ..games.explicit import ExplicitMDP
from .matrix_problem import MatrixProblem
from .problem import Problem

IGNORES_REWARDS = "Reward wrappers are ignored: values are in the environment's own rewards."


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


def note_on(problem: Problem, hides: bool = False, pays: bool = False) -> str:
    """`hides` and `pays` say whether wrappers make states look alike, and change rewards."""
    game, horizon, notes = problem.game, horizon_of(problem), []
    if hides or is_upper_bound(problem):
        notes.append("State is hidden: the optimum is at most this, that of an agent that sees it.")
    elif isinstance(game, CapturedMDP) and game.has_look_alikes:
        notes.append("The optimum is that of an agent that remembers all it has seen.")
    if horizon is not None and (horizon > 1 or problem.horizon):  # else it merely ends at once
        steps = "1 step" if horizon == 1 else f"{horizon} steps"
        notes.append(
            f"The time limit of {steps} counts: the optimum is that of an agent that knows the "
            "step."
        )
    if pays or problem.drops_rewards:
        notes.append(IGNORES_REWARDS)
    if isinstance(game, ExplicitMDP) and game.note:
        notes.append(game.note)
    if isinstance(problem.root, MatrixProblem) and problem.root.note:
        notes.append(problem.root.note)
    return " ".join(notes)
