"""What a trained agent is held against: named policies and the best constant action."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ..exact.box_problem import PaceProblem
from ..exact.builtin.time_trial import leaders
from ..exact.problem import Problem
from ..games.base import always

MOST_CONSTANTS = 12


class Yardsticks(NamedTuple):
    named: dict[str, float]
    constant: dict[str, Any]  # action, value, and whether every action was tried


def _constants(problem: Problem) -> tuple[dict[str, float], bool]:
    if isinstance(problem, PaceProblem):
        game = problem.game
        paces = np.concatenate([problem.best_pace, np.geomspace(0.1 / game.teams, 1, 2000)])
        actions, rows = game.action_for(paces), np.arange(problem.states.shape[1])[:, None]
        values = leaders(game)[1] @ problem.worth(rows, actions)
        return {game.name_action(actions[values.argmax()]): float(values.max())}, True
    best, tried = problem.optimum, np.arange(len(problem.actions))
    if len(tried) > MOST_CONSTANTS:  # those that look best where perfect play goes
        visits = problem.play(problem.policy("optimal")).capped_visits
        tried = np.argsort(-visits @ best.q, kind="stable")[:MOST_CONSTANTS]
    scores = {problem.actions[a]: problem.play(always(a)).value for a in tried.tolist()}
    return scores, len(tried) == len(problem.actions) or len(best.q) == 1


_known: WeakKeyDictionary[Problem, Yardsticks] = WeakKeyDictionary()


def yardsticks(problem: Problem) -> Yardsticks:
    if problem not in _known:
        constants, complete = _constants(problem)
        skipped = {"optimal", "equilibrium", *(problem.actions if len(problem.actions) > 4 else ())}
        named = {
            name: constants[name] if name in constants else problem.play(rule).value
            for name, rule in problem.policies().items()
            if name not in skipped or name == problem.game.baseline
        }
        action = max(constants, key=constants.__getitem__)
        _known[problem] = Yardsticks(
            named, {"action": action, "value": constants[action], "complete": complete}
        )
    return _known[problem]


def gain(value: float, baseline: float, optimal: float) -> float | None:
    """The share of the way from `baseline` to `optimal`; None if there is no way to go."""
    return (value - baseline) / (optimal - baseline) if 1e-9 < optimal - baseline < np.inf else None
