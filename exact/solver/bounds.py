"""Solving with a bound on each value's error, however the values were found.

Let each choice's *miss* be the most that its advantage can be, or for the policy's own choice the
most that it can differ from 0. If E ≥ miss + discount · Σ |coef| · E for every choice, then the
equations map [v - E, v + E] into itself, so the solution lies there. Such an E is always checked.
Each of these ways is only tried where those before leave too much doubt:

1. The greatest miss, times the expected number of moves.
2. The values are given a second term, which solves the equations with the advantages as rewards.
   What is then missed is rounding in differences of values, and it is summed along play.
3. Where play can last almost for ever, no count of moves helps: see `optimistic_vi.py` and
   `elimination.py`.
"""

from dataclasses import replace

import numpy as np

from ...core.arrays import Array, spans
from ...core.limits import EXACT, ROUNDING
from .elimination import by_elimination
from .equations import Equations, Solved
from .induction import induct
from .iteration import Iteration
from .optimistic_vi import lower_bound, upper_bound
from .sweeps import sweep

FAINT = 1e-20  # a change by less than this share of the smallest reward is of no account
HOPELESS = 1e-3  # as a share of the greatest value, a bound that is only finished as a last resort
NO_CEILING = 1e250
FEW_ROUNDS, MANY_ROUNDS = 4, 100  # rounds of optimistic VI, to better a fair bound and a poor one


class _Bounds:
    """The ways of finding errors E from misses. Each returns None if its E fails the check."""

    def __init__(self, equations: Equations, iteration: Iteration) -> None:
        self._iteration, self._graph, self._steps = iteration, equations.graph, equations.steps
        coef = np.abs(equations.coef) if equations.has_two_players else equations.coef
        self._summing = replace(equations, coef=coef, has_two_players=False)

    def _sum(self, miss: Array, extra: Array | float, policy: Array, ceiling: float) -> Array:
        """Return roughly the most that `miss` and `extra` can add up to along play."""
        total, floor = np.zeros(self._graph.nodes), float(np.min(extra)) / 4
        summing = self._summing.with_rewards(np.where(miss < -2 * ceiling, -np.inf, miss + extra))
        self._iteration.converge(summing, total, floor, policy, ceiling)
        return total

    def _excess(self, miss: Array, errors: Array) -> float:
        """Return by how much `errors` may fail to be a bound."""
        if not np.isfinite(errors).all():
            return np.inf
        unchosen = np.full(len(errors), -1)
        return float(self._summing.with_rewards(miss).misses(errors, unchosen).max())

    def by_steps(self, miss: Array, policy: Array, ceiling: float) -> Array | None:
        """Bound the error by the greatest miss times the expected number of moves."""
        greatest = max(float(miss.max()), 0.0)
        if self._steps is not None or not greatest:
            return np.full(self._graph.nodes, greatest * (self._steps or 0) * (1 + 1e-9))
        errors = self._sum(miss, greatest, policy, ceiling)
        return errors if self._excess(miss, errors) <= 0 else None

    def by_costs(self, miss: Array, v: Array) -> Array | None:
        """Bound the error where moves only cost, so that the value limits their number."""
        summing, greatest = self._summing, max(float(miss.max()), 0.0)
        if summing.is_discounted or summing.base.max() > 0:
            return None
        errors = 3 * greatest / summing.unit * np.abs(v)
        free = np.flatnonzero(self._graph.has(summing.base == 0))
        sweep(
            summing.with_rewards(miss + greatest).terms,
            free.astype(np.uint32),
            errors,
            np.full(len(v), -1),
        )
        return errors if self._excess(miss, errors) <= 0 else None

    def along_play(self, miss: Array, slack: Array, policy: Array, ceiling: float) -> Array | None:
        """Bound the error by summing each choice's own miss along play."""
        extra = (np.where(miss > 0, miss, 0) + slack) / 8
        for attempt in range(4):
            errors = self._sum(miss, extra, policy, ceiling)
            excess = self._excess(miss, errors)
            if excess <= 0 or not errors.max() <= ceiling:
                break
            extra += 64 * ROUNDING * np.abs(errors)[self._graph.owner] + 2 * attempt * excess
        return errors if excess <= 0 else None


def _wanted(equations: Equations, v: Array) -> Array:
    """Return by node an error that is small enough."""
    return EXACT / 2 * np.maximum(np.abs(v), equations.unit)


def _narrower(one: Solved, other: Solved) -> Solved:
    """Return by node the value with the better bound, and the policy with the better worst."""
    is_better = other.errors < one.errors
    return Solved(
        np.where(is_better, other.values, one.values),
        np.where(is_better, other.errors, one.errors),
        other.policy if other.errors.max() <= one.errors.max() else one.policy,
    )


def _is_sound(equations: Equations, found: Solved, miss: Array, wanted: Array) -> bool:
    """Return whether errors are only wide beside values near 0, and not at the start.

    That is so if each node's own miss, made at every move, would be small beside its own terms.
    """
    errors, graph = found.errors, equations.graph
    if errors[equations.start] > wanted[equations.start] or errors.max() > wanted.max():
        return False
    wide, steps = np.flatnonzero(errors > wanted), errors.max() / miss.max()
    own = np.maximum(wanted, EXACT / 2 * np.abs(equations.base[found.policy]))
    choices = spans(graph.first_choice, wide)
    return bool(
        (miss[choices] * steps <= own[wide].repeat(np.diff(graph.first_choice)[wide])).all()
    )


def _refined(
    equations: Equations, found: Solved, iteration: Iteration, wanted: Array, ceiling: float
) -> Solved:
    """Add a second term to the values, which solves the equations with advantages as rewards."""
    v, bounds = found.values, _Bounds(equations, iteration)
    gain, slack = equations.advantages(v)
    gain[gain + slack < -2 * found.errors.max()] = -np.inf  # those cannot be optimal
    shifted, second = equations.with_rewards(gain, slack), np.zeros(len(v))
    policy = iteration.converge(shifted, second, FAINT * equations.unit, found.policy)
    if not np.isfinite(second).all():
        return found
    miss = shifted.misses(second, policy, slack := np.empty(len(gain)))
    errors = None if equations.steps is None else bounds.by_steps(miss, policy, np.inf)
    if errors is None or (errors > wanted).any():
        summed = bounds.along_play(miss, slack, policy, ceiling)
        errors = errors if summed is None else summed
    if errors is None:
        return found
    return _narrower(found, Solved(v + second, errors + ROUNDING * np.abs(v + second), policy))


def _bracketed(equations: Equations, found: Solved, wanted: Array) -> Solved:
    """Bound the optimum by the found policy's values, and by values that no choice improves."""
    (v, errors, policy, _), usable = found, equations.usable
    low, high, start = v - errors, v + errors, equations.start
    is_fair = errors[start] <= 100 * wanted[start] and errors.max() <= 100 * wanted.max()
    rounds = FEW_ROUNDS if is_fair else MANY_ROUNDS
    if played := by_elimination(equations, policy):
        v = np.where(errors <= played[1], v, played[0])
        low = np.maximum(low, played[0] - played[1])
        if np.count_nonzero(usable) == np.count_nonzero(policy >= 0):
            high = np.minimum(high, played[0] + played[1])
    if (equations.base + equations.base_error <= 0).all():
        high = np.minimum(high, 0)
    if (high - v > wanted).any():
        high = np.minimum(high, upper_bound(equations, v, rounds))
    if (v - low > wanted).any() and np.isfinite(high).all():
        low = np.maximum(low, lower_bound(equations, v, policy, rounds))
    v = v.clip(low, high)
    return Solved(v, np.maximum(high - v, v - low) + 2 * ROUNDING * np.abs(v), policy)


def _from_caution(equations: Equations, iteration: Iteration) -> Solved:
    """Solve by policy iteration alone, from a policy that ends soon and wins every tie."""
    v, start = np.zeros(equations.graph.nodes), equations.cautious_policy
    policy = iteration.converge(equations, v, FAINT * equations.unit, start, sweeps_first=False)
    return Solved(v, np.full(len(v), np.inf), policy)


def solve_unbounded(equations: Equations) -> Solved:
    """Return `solve_bounded`'s values, with no search for a bound on their errors."""
    if not equations.graph.cyclic:
        return induct(equations)
    v = np.zeros(equations.graph.nodes)
    policy = Iteration().converge(equations, v, FAINT * equations.unit)
    return Solved(v, np.full(len(v), np.inf), policy)


def solve_bounded(equations: Equations, guess: Array | None = None) -> Solved:
    """Return the optimal values, with a bound on each error that is infinite if none is found.

    Play must end under every policy, or be discounted; or else see `Equations.may_loop`.
    """
    graph, iteration, unit = equations.graph, Iteration(), equations.unit
    if not graph.cyclic:
        return induct(equations)
    v = np.zeros(graph.nodes) if guess is None else guess
    policy = iteration.converge(equations, v, FAINT * unit)
    found = Solved(v, np.full(graph.nodes, np.inf), policy)
    if not np.isfinite(v).all():
        return found
    bounds, wanted = _Bounds(equations, iteration), _wanted(equations, v)

    miss = equations.misses(v, policy)
    if (errors := bounds.by_costs(miss, v)) is not None and (errors <= wanted).all():
        return found._replace(errors=errors)
    if (errors := bounds.by_steps(miss, policy, wanted.max())) is not None:
        found = found._replace(errors=errors)
        if (errors <= wanted).all() or _is_sound(equations, found, miss, wanted):
            return found
    if equations.is_discounted:
        return _refined(equations, found, iteration, wanted, NO_CEILING)
    is_alone = not equations.has_two_players
    if errors is None and equations.may_hardly_end and is_alone:
        found = _from_caution(equations, iteration)  # sweeps can rest where a loss is only put off
        wanted = _wanted(equations, found.values)
    moving, ceiling = equations.without_staying(), HOPELESS / EXACT * wanted.max()
    found = _refined(moving, found, iteration, wanted, ceiling)
    if (found.errors > wanted).any() and is_alone:
        found = _bracketed(moving, found, wanted)
    if found.errors.max() > ceiling and is_alone and not equations.may_hardly_end:
        found = _narrower(found, _bracketed(moving, _from_caution(equations, iteration), wanted))
    return (
        _refined(moving, found, iteration, wanted, NO_CEILING)
        if found.errors.max() > ceiling
        else found
    )
