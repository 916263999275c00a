"""What a reader is told of the one state that each cell of a policy's picture shows."""

import json
import math
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array, Floats, Ints
from ..exact.problem import Problem
from ..exact.values.optimum import tied
from ..figures.maps import MAX_LISTED, Displayed, roughly

FEWEST_LISTED = 4  # actions in a cell, where there are more
MAX_VALUES = 60_000  # over all cells, beyond which fewer actions are listed
DIGITS = 5  # of the largest optimal value; the others have as many decimals
GRID_DECIMALS = 3  # where states are real-valued
LONGEST_NAME = 200


class PolicyByRow(NamedTuple):
    """A policy by state. Where its action is unknown, `choices` is all zero, or NaN for a `Box`."""

    choices: Array
    visits: Floats  # over all steps
    costs: Floats
    is_sampled: bool


def _decimals(problem: Problem, rows: Ints) -> int:
    """Return how many decimals of Q* to give: no more than the solver's error leaves true."""
    values, error = problem.optimum.values[rows], problem.optimum.error
    largest = np.abs(values[np.isfinite(values)]).max(initial=0)
    wanted = DIGITS - math.ceil(math.log10(largest) - 1e-9) if largest > 1e-12 else DIGITS
    known = math.floor(-math.log10(2 * error)) if 0 < error < math.inf else wanted
    return max(0, min(wanted, known, wanted if problem.grid is None else GRID_DECIMALS))


def _in_units(q: Floats, decimals: int) -> list[list[int | str | None]]:
    """Return `q` in whole units of the last decimal. Infinities become text, and NaN None."""
    units = np.rint(q * 10.0**decimals)
    is_exact = np.abs(units) < 2**53
    found = np.where(is_exact, units, 0).astype(np.int64).astype(object)
    found[~is_exact] = [None if math.isnan(x) else f"{x:.{DIGITS}g}" for x in q[~is_exact]]
    return found.tolist()


def _listed(q: Floats, optimal: Ints, choices: Array, count: int) -> Ints:
    """Return (cells, count) actions: an optimal one, the policy's likeliest, the best others."""
    cell = np.arange(len(q))[:, None]
    if choices.ndim == 1:
        likeliest = choices[:, None]
    else:
        likeliest = np.argsort(-choices, axis=1, kind="stable")[:, : count // 2]
        likeliest = np.where(choices[cell, likeliest] > 0, likeliest, optimal[:, None])
    rank = np.where(np.isnan(q), np.inf, np.nan_to_num(-q))
    rank[cell, likeliest] = rank[cell, optimal[:, None]] = -np.inf
    return np.sort(np.argpartition(rank, count - 1, axis=1)[:, :count], axis=1)


def _discrete(
    problem: Problem, played: PolicyByRow, rows: Ints, decimals: int
) -> dict[str, object]:
    """Return each cell's listed actions, with Q* and the policy's probability of each."""
    best, legal, choices = problem.optimum, problem.index.legal[rows], played.choices[rows]
    q, actions = np.where(legal, best.q[rows], np.nan), legal.shape[1]
    count = min(max(MAX_VALUES // max(len(rows), 1), FEWEST_LISTED), MAX_LISTED)
    if actions <= max(count, 2 * FEWEST_LISTED) or len(problem.index) == 1:
        listed: Ints = np.broadcast_to(np.arange(actions), q.shape)
    else:
        listed = _listed(q, best.actions[rows], choices, count)
    picked = np.arange(len(rows))[:, None], listed
    found = {
        "listed": listed.tolist(),
        "q": _in_units(q[picked], decimals),
        "is_best": tied(best.q[rows], legal)[picked].astype(int).tolist(),
        "masked": (~legal).sum(axis=1).tolist(),
    }
    if choices.ndim == 2 and ((choices > 0) & (choices < 1)).any():
        found["per_mille"] = np.rint(1000 * choices[picked]).astype(int).tolist()
    return found


def _box(problem: Problem, played: PolicyByRow, rows: Ints, decimals: int) -> dict[str, object]:
    """Return each cell's Q* of the optimal action and of the policy's."""
    best = problem.optimum.values[rows]
    return {"q": _in_units(np.column_stack([best, best - played.costs[rows]]), decimals)}


def _shortened(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else name[: LONGEST_NAME - 1] + "…"


def cell_details(
    problem: Problem, played: PolicyByRow, displayed: Displayed, is_upper_bound: bool
) -> Array:
    """Return the bytes of a JSON object, whose lists are by cell."""
    rows, decimals = displayed.rows, _decimals(problem, displayed.rows)
    by_action = _box if problem.box else _discrete
    states = problem.states[:, rows].T.tolist()
    q_words = (
        "at step 0" * (problem.objective.stages > 1),
        "averaged over a grid cell" * (problem.grid is not None),
        "if hidden state were seen" * is_upper_bound,
    )
    visit_words = (
        "discounted" * (problem.objective.stated_discount < 1),
        "sampled" * played.is_sampled,
    )
    details = {
        "gaps": np.diff(
            displayed.cells, prepend=0
        ).tolist(),  # they compress, as the cells would not
        "states": [_shortened(str(problem.game.describe(state))) for state in states],
        "counts": displayed.counts.tolist(),
        "visits": roughly(played.visits[rows]),
        "visit_words": [words for words in visit_words if words],
        "q_words": [words for words in q_words if words],
        "decimals": decimals,
        **by_action(problem, played, rows, decimals),
    }
    return np.frombuffer(json.dumps(details, separators=(",", ":")).encode(), np.uint8)
