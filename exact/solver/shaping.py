"""Undiscounted equations whose loops break even, as under potential-based shaping.

Going round such a loop for ever has no return, and going round it a while earns nothing. So the
optimum is the best of the policies that end or idle. For any potential h, the rewards

    r′ = r + P·h - h        give the values        V′ = V - h

and the same optimal actions (Ng, Harada and Russell, 1999). An h is found under which the choices
that break even pay only rounding. They are then made to pay exactly nothing, so that rounding
cannot add up however long play dawdles, and the loops are merged as idle ones are.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, spans
from ...core.limits import ROUNDING
from .bellman import BellmanEquations
from .end_components import end_components, staying_in_block
from .equations import Equations, Solved
from .graph import Graph
from .potentials import Rewards, fit_potential
from .undiscounted import EVEN, Idling, gaining, pays_nothing, solve_any, stop_or_go_on

SAMPLE_NODES, SAMPLE_EDGES = 128, 4000  # are fitted first, so that other problems lose no time


class Unshaped(NamedTuple):
    """Equations from whose rewards a potential has been taken out."""

    equations: Equations
    idling: Idling
    even: Array  # by choice, whether the potential is all that it paid
    potential: Array
    error: Array  # of the potential
    blur: Array  # by node, the greatest `Fit.blur`, if play can meet any

    def restored(self, found: Solved) -> Solved:
        """Return a solution of these equations as one of those that they were made from."""
        values = found.values + self.potential
        of_idling = self.error[self.equations.graph.has(self.idling.choices)].max(initial=0)
        rounding = ROUNDING * np.abs(np.nan_to_num(values, posinf=0, neginf=0))
        errors = found.errors + self.error + self.blur + of_idling + rounding
        return found._replace(values=values, errors=errors)


def _unshaped(equations: Equations, rewards: Rewards, even: Array) -> Unshaped | None:
    """Take out the potential of each connected part of the `even` choices that has one."""
    graph, choices = equations.graph, np.flatnonzero(even)
    if not equations.base[choices].any():
        return None
    fit = fit_potential(equations, rewards, choices)
    (h, error), part = np.zeros((2, graph.nodes)), np.zeros(graph.nodes, np.int64)
    h[fit.nodes], part[fit.nodes] = np.where(fit.fails[fit.part], 0, fit.potential), fit.part
    even = even & ~fit.fails[part[graph.owner]]

    # Rounding adds up over a large part, where it could hide a short loop that really gains.
    left, slack = equations.advantages(h)
    left[choices] -= slack[choices] + rewards.leeway(equations, choices, float(np.ptp(h)))
    left -= EVEN * left.max(where=even, initial=0)
    gains = gaining(equations.with_rewards(left), end_components(graph, even), -EVEN)
    fit.fails[part[graph.owner[gains]]] = True
    even &= ~fit.fails[part[graph.owner]]
    if not equations.base[even].any():
        return None

    h[fit.nodes], error[fit.nodes] = np.where(fit.fails[fit.part], 0, [fit.potential, fit.error])
    error += 2 * ROUNDING * np.abs(h)
    base, slack = equations.advantages(h)
    slack += error[graph.owner] + equations.with_rewards(np.zeros(len(base))).q(error)
    reshaped = equations.with_rewards(np.where(even, 0, base), np.where(even, 0, slack))
    idling = Idling(end_components(graph, pays_nothing(equations)).inner, -h)
    blur = np.zeros(graph.nodes)
    blur[fit.nodes] = np.where(fit.fails, 0, fit.blur)[fit.part]
    blur = blur.max() * graph.reaching(blur > 0, equations.usable)
    return Unshaped(reshaped, idling, even, h, error, blur)


def _sample(equations: Equations, choices: Array) -> Array:
    """Return a few of the masked choices, from around the one that pays most."""
    graph = equations.graph
    nodes = new = graph.owner[[np.where(choices, equations.base, -np.inf).argmax()]]
    while len(new) and len(nodes) < SAMPLE_NODES:
        out = spans(graph.first_edge, spans(graph.first_choice, new[:SAMPLE_NODES]))
        new = np.setdiff1d(graph.successor[out[:SAMPLE_EDGES]], nodes).astype(np.int64)
        nodes = np.append(nodes, new)
    near = spans(graph.first_choice, nodes[:SAMPLE_NODES])
    near = near[choices[near]]
    edges = (graph.first_edge[near + 1] - graph.first_edge[near]).cumsum()
    return near[: edges.searchsorted(SAMPLE_EDGES) + 1]


def _all_cycles_unshaped(equations: Equations, paid: Array) -> Unshaped | None:
    """Take out a potential that is all that any choice pays until play leaves a block.

    That is so where a sparse reward has been shaped. There need be no end component: on a large
    slippery lake there is none, and yet play can last long enough to add rounding up to anything.
    """
    if not paid.min() < 0 < paid.max():
        return None
    staying = staying_in_block(equations.graph, equations.usable)
    base = equations.base
    if not base.min(where=staying, initial=0) < 0 < base.max(where=staying, initial=0):
        return None
    graph, sample = equations.graph, _sample(equations, staying)
    rewards, edges = Rewards.of(equations, paid, staying), spans(graph.first_edge, sample)
    unknowns = np.union1d(graph.owner[sample], graph.successor[edges])
    if len(edges if rewards.by_edge else sample) <= len(unknowns):  # any rewards would fit
        return None
    if fit_potential(equations, rewards, sample).fails.any():
        return None
    return _unshaped(equations, rewards, staying)


def _some_loops_unshaped(equations: Equations, paid: Array, known: Array) -> Iterator[Unshaped]:
    """Yield ever wider guesses at the loops that break even, beside the `known` choices.

    Where no loop gains, take the values h of playing on in an end component or stopping for
    nothing. No advantage over h is positive, so those on a loop that breaks even are all 0.
    """
    graph = equations.graph
    loops = end_components(graph, equations.usable & (equations.leak == 0) & ~known)
    choices, rewards = np.flatnonzero(loops.inner), Rewards.of(equations, paid, loops.inner | known)
    if not len(choices):
        return
    inside, leader = equations.only(choices), loops.leader[graph.owner[choices]]

    def greatest(amounts: Array) -> Array:
        by_leader = np.zeros(graph.nodes)
        np.maximum.at(by_leader, leader, amounts)
        return by_leader[leader]

    cost = rewards.leeway(equations, choices)
    cost += greatest(EVEN * inside.base)
    gains, _, policy = stop_or_go_on(inside.with_rewards(inside.base - cost), loops.leader)
    h = solve_any(inside.only(policy[policy >= 0]), bounded=False).values
    advantage, slack = inside.advantages(h)
    noise = greatest(4 * advantage + 16 * ROUNDING * np.abs(h)[inside.graph.owner]) + slack
    tried = idle = end_components(graph, pays_nothing(equations)).inner
    for width in (1, 64, 4096):
        near = np.zeros(graph.choices, dtype=bool)
        near[choices] = (advantage >= -width * noise) & (greatest(1.0 * gains) == 0)
        near = end_components(graph, near | idle).inner
        if (near != tried).any() and (unshaped := _unshaped(equations, rewards, near | known)):
            yield unshaped
        tried = near


def solve_unshaped(
    equations: BellmanEquations, paid: Array, guess: Array | None = None
) -> tuple[Solved, Unshaped | None]:
    """Return one player's optimum, and the equations that it is of if they had to be unshaped.

    A loop that breaks even and has no potential makes NaN of every node that can reach it. It is a
    fair bet, on which play that stops when it is ahead wins without limit.

    Args:
        equations: those of a table.
        paid: its rewards, by edge or by choice.
        guess: by node, values to start from.
    """
    if equations.is_discounted or not equations.graph.cyclic:
        return equations.solve(guess), None
    best = _all_cycles_unshaped(equations, paid)
    found = solve_any(best.equations, idling=best.idling) if best else equations.solve(guess)
    if (found.values < np.inf).all():
        return found, best
    known = best.even if best else np.zeros(equations.graph.choices, dtype=bool)
    for unshaped in _some_loops_unshaped(equations, paid, known):
        other = solve_any(unshaped.equations, idling=unshaped.idling)
        if np.isfinite(other.values).sum() >= np.isfinite(found.values).sum():
            found, best = other, unshaped
        if (found.values < np.inf).all():
            break
    return found, best


def without_return(graph: Graph, even: Array, weight: Array, v: Array) -> Array:
    """Return a policy's values `v`, with NaN where it may go round `even` choices for ever.

    Rounding alone can make such a loop gain or lose.
    """
    used = weight > 0
    if np.isfinite(v).all():
        return v
    wanders = ~np.isfinite(v) & ~graph.reaching(graph.has(used & ~even), used)
    return np.where(graph.reaching(wanders, used), np.nan, v)
