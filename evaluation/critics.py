"""How far a critic or Q-function is from the truth, in the units that it was trained in."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..agents.tabular import TabularModel
from ..core.checks import InputError
from ..exact.box_problem import PaceProblem
from ..exact.problem import Play
from ..exact.table_problem import TableProblem
from ..games.base import Array
from ..policies.functions import Reader, is_network
from ..policies.view import View
from .api import rule_for


@dataclass(frozen=True)
class CriticError:
    """Root mean square errors, with states weighted by how often the model's own policy visits.

    A state-value critic's own policy is the sampled one. A Q-function's is the greedy one, and its
    error is averaged over the legal actions (for SAC and TD3, taken at the greedy action).
    """

    kind: str  # "V" or "Q"
    own: float  # against the true values of the model's own policy
    optimal: float  # against the optimal values
    gamma: float


def shown_rewards(view: View, model: Any) -> tuple[Callable[[Array], Array], float]:
    """What the model was shown for a step's reward, and what was added when an episode ended."""
    scale, shift = getattr(model, "exactgym_rewards", (1.0, 0.0))
    pay = view.pay or np.asarray
    return lambda rewards: scale * pay(rewards), shift


def _table_truths(
    problem: TableProblem, play: Play, gamma: float, pay: Any, shift: float
) -> tuple[Play, Array]:
    """The policy's values and the optimal q, under the model's discount and rewards."""
    table, graph = problem.table, problem.table.graph
    amounts, which = np.unique(np.append(table.reward, 0), return_inverse=True)
    paid = pay(amounts)
    idle, ends = paid[which[-1]], graph.final[graph.successor]
    if table.reward[~ends].any() and len(table.decisions) + len(table.finals) + 1 < graph.nodes:
        slope = np.polyfit(amounts, paid, 1)[0]  # a step's reward is then a sum over several edges
        if not np.allclose(paid, idle + slope * amounts, rtol=1e-6):
            raise InputError(
                "A reward wrapper is not linear, so the critic's true target is unknown."
            )
    decided = graph.per_edge(np.isin(graph.owner, table.decisions))
    scaled = problem.rewarded(paid[which[:-1]] - idle + idle * decided + shift * ends, gamma)
    return scaled.play_by_row(play.choices), scaled.optimum.q


def _estimates(view: View, model: Any) -> tuple[str, Array]:
    problem = view.problem
    if isinstance(model, TabularModel):
        return "Q", model.q
    if not is_network(model) or not hasattr(model, "gamma"):
        raise InputError("This policy has no critic or Q-function. Pass an SB3 or tabular model.")
    from ..policies.sb3 import floats, q_network, resting, tensor

    with resting(model) as network:
        if hasattr(network, "predict_values"):
            kind, estimate = "V", network.predict_values
        elif problem.actions:
            kind, estimate = "Q", q_network(network)
        else:
            kind, estimate = "Q", lambda x: network.critic(x, network.actor._predict(x, True))[0]
        batches = Reader(model, view).batches(problem.states)
        return kind, np.concatenate([floats(estimate(tensor(network, x))) for x, _ in batches])


def critic_error(view: View, model: Any) -> CriticError:
    problem = view.problem
    kind, estimates = _estimates(view, model)
    play = problem.play(rule_for(model, view, deterministic=kind == "Q")[0])
    gamma, (pay, shift) = float(model.gamma), shown_rewards(view, model)
    if isinstance(problem, TableProblem):
        scaled, best = _table_truths(problem, play, gamma, pay, shift)
        own = scaled.q if kind == "Q" else scaled.values[:, None]
    else:
        lost, won = pay(np.array([0.0, 1.0])) + shift
        if isinstance(problem, PaceProblem):
            own, best = play.values[:, None], problem.optimum.values[:, None]
            best = own if kind == "Q" else best  # nothing follows the only action
        elif gamma == 1 and lost == shift:
            own, best = play.q if kind == "Q" else play.values[:, None], problem.optimum.q
        else:
            raise InputError(
                "In the continuous dice race a critic can only be scored with gamma=1."
            )
        own, best = (lost + (won - lost) * each for each in (own, best))
    counted = np.ones(own.shape, dtype=bool)
    if problem.actions:
        legal = np.tile(problem.legal, (problem.layers, 1))
        counted = legal if kind == "Q" else counted
        best = best if kind == "Q" else np.where(legal, best, -np.inf).max(axis=1, keepdims=True)
    visits = play.emphasis
    seen, estimates = visits > 0, np.tile(estimates, (problem.layers, 1))

    def error(truth: Array) -> float:
        squares = np.mean((estimates - truth)[seen] ** 2, axis=1, where=counted[seen])
        return float(np.sqrt(np.average(squares, weights=visits[seen])))

    return CriticError(kind, error(own), error(best), gamma)
