"""What a trained agent is held against: named policies and the best constant action."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ..core.checks import InputError
from ..exact.problem import BoxProblem, Problem
from ..exact.solver.bellman import afresh
from ..games.base import Always

MAX_CONSTANTS = 12


@dataclass(frozen=True)
class BestConstant:
    """The best policy that takes one action everywhere."""

    action: Any  # its name, which a user's game may give as a number or a tuple
    value: float
    complete: bool  # whether every action was tried


class Baselines(NamedTuple):
    """The values of a problem's named policies, and its best constant action."""

    named: dict[str, float]
    constant: BestConstant


def _box_baselines(problem: BoxProblem) -> Baselines:
    actions = problem.constant_actions()
    values = problem.start_probs @ problem.q(actions)
    name = problem.game.name_action(actions[values.argmax()])
    return Baselines(_named(problem, {}), BestConstant(name, float(values.max()), True))


def _discrete_baselines(problem: Problem) -> Baselines:
    """Return the baselines, from up to `MAX_CONSTANTS` constant actions."""
    names, best = problem.game.actions, problem.optimum
    tried = np.arange(len(names))
    if len(names) > MAX_CONSTANTS:  # those that look best where perfect play goes
        visits = problem.evaluate("optimal").capped_visits
        costs = visits[visits > 0] @ best.gaps[visits > 0]
        tried = np.argsort(costs, kind="stable")[:MAX_CONSTANTS]
    values = {a: problem.evaluate(Always(a)).value for a in tried.tolist()}
    action = max(values, key=lambda a: np.fmax(values[a], -np.inf))  # NaN is for no return
    complete = len(tried) == len(names)
    constant = BestConstant(names[action], values[action], complete or len(best.q) == 1)
    return Baselines(_named(problem, values), constant)


def _named(problem: Problem, constants: Mapping[int, float]) -> dict[str, float]:
    """Return the named policies' values, given those of the constant actions that were tried.

    Where the constant policies are many, none is listed.
    """
    values = {}
    for name, policy in problem.policies().items():
        action = policy.action if isinstance(policy, Always) else -1
        listed = name not in ("optimal", "equilibrium") and (action < 0 or len(constants) <= 4)
        if listed or name == problem.game.baseline:
            known = constants.get(action)
            values[name] = problem.evaluate(policy).value if known is None else known
    return values


_known: WeakKeyDictionary[Problem, Baselines] = WeakKeyDictionary()


def baselines(problem: Problem) -> Baselines:
    """Return a problem's baselines, which are worked out once."""
    if problem not in _known:
        box = problem.box
        with afresh():  # since only the first to ask works them out
            _known[problem] = _box_baselines(box) if box else _discrete_baselines(problem)
    return _known[problem]


def baseline_name(problem: Problem, known: Mapping[str, float]) -> str:
    """Return the policy that gains are measured from: the game's choice, if it is `known`."""
    return problem.game.baseline if problem.game.baseline in known else "random"


def baseline_value(problem: Problem) -> float:
    """Return the value of the game's baseline, or of random play if that cannot be played."""
    with suppress(InputError):
        return problem.evaluate(problem.game.baseline).value
    return problem.evaluate("random").value


def gain(value: float, baseline: float, optimal: float) -> float | None:
    """Return the share of the way from `baseline` to `optimal`; None if there is no way to go."""
    return (value - baseline) / (optimal - baseline) if 1e-9 < optimal - baseline < np.inf else None
