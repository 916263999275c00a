"""Values, opponents and gains in words that need no background."""

from collections.abc import Sequence

from ...core.limits import ROUNDING, TIE
from ...evaluation.bounds import Bounds
from ...evaluation.brackets import Bracket
from ...exact.problem import Problem
from ...exact.seats.game import SeatMDP
from ...games.base import Always, BaseGame, traits_of
from ...games.wording import Wording
from ..task import Task, opponent_setting

MAX_DIGITS = 4  # after the point of a percentage


def _chance(value: float, digits: int = 1) -> str:
    """Return a chance as a percentage, which is 0 or 100 only if it is, but for rounding."""
    if value <= 0 or value >= 1 - 16 * ROUNDING:
        return f"{value:z.0%}"
    for more in range(digits, MAX_DIGITS + 1):
        if round(100 * value, more) not in (0, 100):
            return f"{value:.{more}%}"
    edge = 10.0 ** -(MAX_DIGITS + 2)
    return f"under {edge:.{MAX_DIGITS}%}" if value < 0.5 else f"over {1 - edge:.{MAX_DIGITS}%}"


def told_apart(game: BaseGame, values: Sequence[float]) -> list[str]:
    """Return values as text, with the fewest digits that show them to differ, if a few do."""

    def as_text(value: float, more: int) -> str:
        if Wording(game).is_win_probability:
            return _chance(value, 1 + more)
        digits = max(3 + more, len(f"{abs(value):.0f}"))
        return f"{value + 0.0:{'#' * bool(more)},.{digits}g}".rstrip(".")  # 2.000, against 1.999

    tries = ([as_text(value, more) for value in values] for more in range(MAX_DIGITS))
    plainest = [as_text(value, 0) for value in values]
    return next((texts for texts in tries if len(set(texts)) == len(texts)), plainest)


def optimum_in_words(game: BaseGame, optimum: Bounds) -> str:
    """Return an optimum as text, with enough digits to show that a range is one."""
    ends = list(dict.fromkeys(optimum))
    return optimum.text(dict(zip(ends, told_apart(game, ends), strict=True)).__getitem__)


def is_informed(problem: Problem, bracket: Bracket) -> bool:
    """Return whether values and actions by state are those of a player who sees hidden state.

    That may be so in some state even where seeing it adds nothing from the start.
    """
    return bracket.rows_know_more or problem.is_upper_bound


def values_by_state(game: BaseGame, values: Sequence[float], informed: bool) -> list[str]:
    """Return `told_apart`, as upper bounds if the values are those of an `informed` player."""
    return ["at most " * informed + text for text in told_apart(game, values)]


def difference(game: BaseGame, gap: float) -> str:
    """Return the gap between two values as text."""
    is_chance = Wording(game).is_win_probability
    return f"{100 * gap:.2g} percentage points" if is_chance else f"{gap:.2g}"


def earns(game: BaseGame, amount: str, who: str = "it") -> str:
    """Return such as "it wins 14.0%", or "its expected return is 0.74", for it, each or you."""
    if Wording(game).is_win_probability:
        verb = "win" if traits_of(game).wins_or_loses else "score"
        return f"{who} {verb}{'s' * (who != 'you')} {amount}"
    payoff = str(game.payoff) if "expected" in str(game.payoff) else f"expected {game.payoff}"
    whose = {"it": f"its {payoff}", "each": f"the {payoff} of each", "you": f"your {payoff}"}
    return f"{whose[who]} is {amount}"


def best_play_earns(problem: Problem, optimum: Bounds, against: str = "") -> str:
    """Return a sentence on the optimum from the start."""
    amount = optimum_in_words(problem.game, optimum)
    if problem.criterion == "average":
        return f"With your best choices you earn {amount} for each step in the long run{against}."
    return f"With your best choices {earns(problem.game, amount, 'you')}{against}."


def about_ties(game: BaseGame) -> str:
    """Return a sentence for a win probability that is not known to be of wins alone."""
    may_tie = Wording(game).is_win_probability and not traits_of(game).wins_or_loses
    return "Any tie counts as part of a win." * may_tie


def opponent_in_words(task: Task, problem: Problem) -> str:
    """Return words that can follow "against"; none where there is nobody to play against."""
    game = problem.game
    if isinstance(game, SeatMDP):
        name = "equilibrium" if game.others == "optimal" else game.others or None
    elif problem.opponent is None:
        return Wording(game).rivals
    else:
        name = problem.opponent.name
    if name is None:
        stored = task.settings.get(opponent_setting(task.settings))
        return f"the opponent stored in {stored}" if stored else "the environment's own opponent"
    if name == "equilibrium":
        return "a perfect opponent"
    if name == "random":
        return "an opponent who chooses at random"
    policy = game.policies().get(name)
    if isinstance(policy, Always):
        return f"an opponent who always {game.verb(policy.action)}"
    return f"an opponent who always plays {name}"


def alternatives(names: Sequence[str], limit: int = 4) -> str:
    """Return names as "a, b or c"."""
    comma = "; " if any("," in name for name in names) else ", "
    if len(names) > limit:
        return f"{comma.join(names[: limit - 1])} or any of {len(names) - limit + 1:,} others"
    return " or ".join(filter(None, [comma.join(names[:-1]), names[-1]]))


def is_worse(value: float, baseline: float) -> bool:
    """Return whether a value is below a baseline by more than rounding."""
    return value < baseline - 1000 * TIE * max(1, abs(baseline))
