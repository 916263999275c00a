"""The states where a policy loses the most, in words."""

from dataclasses import dataclass

import numpy as np

from ..core.limits import TIE
from ..exact.actions import DiscreteActions
from ..exact.policy_values import PolicyValues
from ..exact.presentation import Presentation
from ..exact.problem import Problem


@dataclass(frozen=True)
class Mistake:
    """A state where the policy loses value. `str()` puts it in words."""

    row: int  # of `solve(env).observations`
    step: int  # under a time limit; otherwise 0
    visits: float
    cost: float  # of one visit
    regret: float
    text: str

    def __str__(self) -> str:
        return self.text


def costliest_mistakes(problem: Problem, values: PolicyValues, count: int) -> list[Mistake]:
    regrets = values.regrets
    costly = np.flatnonzero((regrets > 0) & ((values.costs > TIE) | np.isinf(values.visits)))
    worst = costly[np.argsort(-regrets[costly], kind="stable")[:count]]
    return [_mistake(problem, values, i) for i in worst.tolist()]


def _mistake(problem: Problem, values: PolicyValues, i: int) -> Mistake:
    step, row = divmod(i, len(problem.index))
    visits, cost, regret = (
        float(each[i]) for each in (values.visits, values.costs, values.regrets)
    )
    return Mistake(row, step, visits, cost, regret, _in_words(problem, values, i))


def _in_words(problem: Problem, values: PolicyValues, i: int) -> str:
    game, best, row = problem.game, problem.optimum, i % len(problem.index)
    where = Presentation(problem).describe_row(i)
    if isinstance(problem.action_space, DiscreteActions):
        gaps, probs = best.values[i] - best.q[i], values.probabilities[i]
        chosen = (probs * (gaps + TIE)).argmax()
        gap, often = (
            gaps[chosen],
            "" if probs[chosen] > 0.9995 else f" {probs[chosen]:.1%} of the time",
        )
        often += "" if problem.index.legal[row, chosen] else ", which is masked"
    else:
        chosen, gap = values.choices[i], values.costs[i]
        often = " (the median of its draws)" if values.error else ""
    ideal = best.actions[i]
    if problem.action_map is not None:
        chosen, ideal = problem.action_map[row, [chosen, ideal]]
    does, better = game.verb(chosen), game.name_action(ideal)
    if gap <= TIE:
        return f"at {where} it {does} and never finishes; {better} does"
    if game.payoff == "win probability":
        return f"at {where} it {does}{often}; {better} wins {_short(100 * gap)} points more"
    return f"at {where} it {does}{often}; {better} earns {_short(gap)} more"


def _short(number: float) -> str:
    return np.format_float_positional(
        number, precision=2 if number < 10 else 3, fractional=False, trim="-"
    )
