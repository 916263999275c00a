"""The occupancy of a policy: d = source + γ · d · P.

Probability is pushed along, block after block. A block in which that does not settle is solved as a
linear system.
"""

import warnings

import numpy as np

from ...core.arrays import Array
from ...core.jit import U, kernel
from ...core.limits import EXACT, ROUNDING, InexactWarning, endless_play
from ..linear.chain import Chain
from ..linear.solver import CALL_COST, LinearSolver
from .equations import Equations, Terms
from .iteration import GROUP
from .policy_chain import chain_of
from .sweeps import WORK

MAX_SWEEPS = 1000  # of one block; more would let rounding add up
NOTHING = 1e-300  # less is dropped, since sums of such numbers are slow


@kernel
def _push(
    terms: Terms,
    weight: Array,
    order: Array,
    bounds: Array,
    pending: Array,
    visits: Array,
    cursor: Array,
) -> bool:
    """Move what is `pending` into `visits`, and on to successors, from the last block down.

    `cursor` holds the block. Return whether that one is stuck.
    """
    first_choice, first_edge, successor, coef, discount = terms[:5]
    work = 0
    while cursor[0] >= 0 and work < WORK:
        begin, stop, sweeps, edges = bounds[cursor[0]], bounds[cursor[0] + 1], 0, 0
        moving = True
        while moving:
            if sweeps >= MAX_SWEEPS or (sweeps >= 2 and edges >= 2 * CALL_COST):
                return True
            moving, sweeps, edges = False, sweeps + 1, edges + stop - begin
            for k in range(stop - 1, begin - 1, -1):
                node = order[U(k)]
                amount = pending[node]
                if amount > max(ROUNDING / 64 * visits[node], NOTHING):
                    moving, pending[node], visits[node] = True, 0.0, visits[node] + amount
                    for c in range(U(first_choice[node]), U(first_choice[node + U(1)])):
                        if weight[c]:
                            share = discount * amount * weight[c]
                            for e in range(U(first_edge[c]), U(first_edge[c + U(1)])):
                                pending[successor[e]] += share * coef[e]
                            edges += first_edge[c + U(1)] - first_edge[c]
        cursor[0], work = cursor[0] - 1, work + edges
    return False


@kernel
def _pass_on(terms: Terms, nodes: Array, amounts: Array, pending: Array) -> None:
    first_choice, first_edge, successor, coef, discount = terms[:5]
    for i, node in enumerate(nodes):
        for e in range(first_edge[first_choice[node]], first_edge[first_choice[node + 1]]):
            pending[successor[e]] += discount * amounts[i] * coef[e]
    for node in nodes:
        pending[node] = 0.0


def _arrivals(chain: Chain, entering: Array, is_discounted: bool) -> Array:
    """Solve z = entering + z · P. An iterated z is only taken if its residual vouches for it."""
    linear = LinearSolver()
    if linear.is_direct(chain) and (factors := linear.factors(chain)):
        return factors.solve(entering, transposed=True)
    turned = chain.moves.transposed()
    z = linear.iterate(chain, turned, entering, entering, 0.0, 0.0)[0]
    z = turned.relax(entering, turned.relax(entering, z.clip(0)))
    missed = np.abs(entering + turned.matrix() @ z - z) + 2 * ROUNDING * z
    # Each bit that is missed goes on as if it had entered. A node that play seldom comes to may
    # hold it far longer than most, unless a discount sets a limit, so each must also be right.
    share = missed.sum() / entering.sum()
    is_even = is_discounted or (missed <= EXACT / 100 * z + 1e-290).all()
    if not (is_even and share <= EXACT / 10) and (factors := linear.affordable_factors(chain)):
        return factors.solve(entering, transposed=True)
    if is_even and share <= EXACT:
        return z
    warnings.warn(
        "Play lasts so long that visits and the episode's length could not be checked: they "
        f"leave {share:.0e} of the episodes unaccounted for.",
        InexactWarning,
        stacklevel=2,
    )
    return z


def count_visits(equations: Equations, weight: Array, source: Array) -> Array:
    """Return the discounted visits from `source`. Play must end, or be discounted."""
    graph, blocks = equations.graph, equations.graph.blocks
    pending, visits = source.copy(), np.zeros(graph.nodes)
    cursor, played = np.array([len(blocks.cyclic) - 1]), None
    while cursor[0] >= 0:
        if not _push(equations.terms, weight, blocks.order, blocks.bounds, pending, visits, cursor):
            continue
        if played is None:
            played, place = equations.under(weight), np.full(graph.nodes, -1, np.int32)
            moving = played.graph.reached(source > 0) & ~played.graph.final
        stop = blocks.bounds[cursor[0] + 1]
        first = min(int(blocks.bounds.searchsorted(stop - GROUP)), int(cursor[0]))
        nodes = blocks.order[blocks.bounds[first] : stop]
        nodes = np.sort(nodes[moving[nodes]]).astype(np.int64)
        place[nodes] = np.arange(len(nodes))
        chain = chain_of(played, nodes, place, played.graph.first_choice, visits)
        with np.errstate(over="ignore"):
            amounts = chain.stay * _arrivals(chain, pending[nodes], equations.is_discounted)
        if not amounts.max() < 1e290:
            raise endless_play()
        amounts[amounts < NOTHING] = 0
        _pass_on(played.terms, nodes, amounts, pending)
        place[nodes], visits[nodes] = -1, visits[nodes] + amounts
    return visits
