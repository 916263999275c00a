"""The occupancy of a policy: d = source + γ · d · P.

Probability is pushed along, block after block. A block in which that does not settle is solved as a
linear system.
"""

import warnings

import numpy as np

from ...core.arrays import Array
from ...core.jit import U, lean
from ...core.limits import EXACT, ROUNDING, InexactWarning, endless_play
from ..linear.chain import Chain
from ..linear.solver import LinearSolver
from .equations import Equations, Terms
from .groups import SWEEPS, edges_to_sweep, group_from, indexer, key_of
from .induction import NOTHING
from .policy_chain import chain_of
from .sweeps import WORK

MAX_SWEEPS = 1000  # of one block; more would let rounding add up


@lean
def _pass_on(terms: Terms, node: int, amount: float, pending: Array) -> None:
    first_choice, first_edge, successor, coef, discount = terms[:5]
    for e in range(U(first_edge[first_choice[node]]), U(first_edge[first_choice[node + U(1)]])):
        pending[successor[e]] += discount * amount * coef[e]


@lean
def _pass_all_on(terms: Terms, nodes: Array, amounts: Array, pending: Array) -> None:
    for i in range(len(nodes)):
        _pass_on(terms, U(nodes[i]), amounts[i], pending)


@lean(work=lambda terms, *_: SWEEPS * len(terms[2]))
def _push(
    terms: Terms,
    blocks: tuple[Array, Array, Array],
    pending: Array,
    visits: Array,
    cursor: Array,
    patience: int,
) -> bool:
    """Move what is `pending` into `visits`, and on to successors, from the last block down.

    `cursor` holds the block. Return whether that one is stuck: four more sweeps of it would pass
    `patience` edges.
    """
    (first_choice, first_edge), (order, bounds, cyclic), work = terms[:2], blocks, 0
    while cursor[0] >= 0 and work < WORK:
        begin, stop, sweeps, edges = bounds[cursor[0]], bounds[cursor[0] + 1], 0, 0
        moving = False
        for node in order[begin:stop]:
            edges += 2 + first_edge[first_choice[node + U(1)]] - first_edge[first_choice[node]]
            moving |= pending[node] > NOTHING
        while moving:
            if cyclic[cursor[0]] and (sweeps >= MAX_SWEEPS or (sweeps + 4) * edges > patience):
                return True
            moving, sweeps, work = False, sweeps + 1, work + edges
            for k in range(stop - 1, begin - 1, -1):
                node = order[U(k)]
                amount = pending[node]
                if amount > max(ROUNDING / 64 * visits[node], NOTHING):
                    moving, pending[node], visits[node] = True, 0.0, visits[node] + amount
                    _pass_on(terms, U(node), amount, pending)
            moving &= cyclic[cursor[0]]
        cursor[0] -= 1
    return False


def _unaccounted(chain: Chain, entering: Array, z: Array, played: Equations) -> tuple[float, bool]:
    """Return the share of `entering` that z's residual loses, and whether it is spread evenly.

    Each bit that is missed goes on as if it had entered. A node that play seldom comes to may hold
    it far longer than most, unless a discount sets a limit, so each must also be right.
    """
    missed = np.abs(chain.residual(entering, z, transposed=True)) + 2 * ROUNDING * z
    longest = played.steps or (0.0 if played.is_discounted else np.inf)
    is_short = missed.sum() * longest <= EXACT * (z * chain.stay).sum()
    is_even = is_short or (missed <= EXACT / 100 * z + 1e-290).all()
    return float(missed.sum() / entering.sum()), bool(is_even)


def _refined(linear: LinearSolver, chain: Chain, entering: Array, z: Array) -> Array:
    """Correct z by those residuals that are more than their own node's rounding."""
    residual = chain.residual(entering, z, transposed=True)
    for sign in (1, -1):
        if (part := np.where(sign * residual > 64 * ROUNDING * z, sign * residual, 0)).any():
            z = z + sign * linear.visits(chain, part)
    return z.clip(0)


def _arrivals(linear: LinearSolver, chain: Chain, entering: Array, played: Equations) -> Array:
    """Solve z = entering + z · P. An iterated z is only taken if its residual vouches for it."""
    z = linear.visits(chain, entering)
    if linear.was_direct:
        return z
    share, is_even = _unaccounted(chain, entering, z, played)
    if not (is_even and share <= EXACT / 10) and (factors := linear.affordable_factors(chain)):
        return factors.solve(entering, transposed=True)
    if not is_even:
        z = _refined(linear, chain, entering, z)
        share, is_even = _unaccounted(chain, entering, z, played)
    if is_even and share <= EXACT:
        return z
    warnings.warn(
        "Play lasts so long that visits and the episode's length could not be checked: they "
        f"leave {share:.0e} of the episodes unaccounted for.",
        InexactWarning,
        stacklevel=2,
    )
    return z


def _system(played: Equations, nodes: Array, place: Array) -> tuple[LinearSolver, Chain]:
    """Return a group's solver and its chain: those that found its values, if they are at hand."""
    warm, key = played.warm, key_of(nodes)
    if warm and key in warm.chains and np.array_equal(warm.chains[key][0], nodes):
        return warm.solvers[key], warm.chains[key][1]
    place[nodes] = np.arange(len(nodes), dtype=np.int32)
    chain = chain_of(played, nodes, place, played.graph.first_choice, np.zeros(len(place)))
    place[nodes] = -1
    return LinearSolver(), chain


def count_visits(played: Equations, source: Array) -> Array:
    """Return the discounted visits from `source`, given one choice in each node.

    Play must end, or be discounted.
    """
    graph, blocks, reached = played.graph, played.graph.blocks, None
    pending, visits = source.copy(), np.zeros(graph.nodes)
    cursor, place = np.array([len(blocks.cyclic) - 1]), np.full(graph.nodes, -1, np.int32)
    while cursor[0] >= 0:
        if not _push(played.terms, blocks[:], pending, visits, cursor, edges_to_sweep(graph)):
            continue
        block = int(cursor[0])
        nodes, cursor[0] = group_from(graph, block, -1)
        if cursor[0] < block - 1:  # play may never come to some of these blocks, nor leave them
            reached = graph.reached(source > 0) if reached is None else reached
            nodes = nodes[reached[nodes]]
        (linear, chain), at = _system(played, nodes, place), indexer(nodes)
        with np.errstate(over="ignore"):
            amounts = chain.stay * _arrivals(linear, chain, pending[at], played)
        if not amounts.max() < 1e290:
            raise endless_play()
        amounts[amounts < NOTHING] = 0
        if cursor[0] >= 0:
            _pass_all_on(played.terms, nodes, amounts, pending)
        pending[at], visits[at] = 0.0, visits[at] + amounts
    return visits
