"""Undiscounted one-player tables in which play can go on for ever.

A return is the sum of all rewards, so idling for ever is worth 0 from there on. An *end
component* is a set of nodes, with choices, that play need never leave. If its choices pay
nothing, all of its nodes share one value, the best of idling and of its exits, and it is merged
into one node. Every other end component must lose reward on average, or the optimum is infinite.
"""

from collections.abc import Callable

import numpy as np

from ...core.arrays import Array, offsets
from ...core.checks import InputError
from ...core.limits import TIE
from .bellman import BellmanEquations
from .graph import Graph


def end_components(graph: Graph, allowed: Array) -> tuple[Array, Array]:
    """The allowed choices that lie inside end components, and a component label for each node."""
    from scipy.sparse.csgraph import connected_components

    kept = allowed & graph.endless[graph.owner]
    edges, source = graph.matrix(np.ones(len(graph.successor))), graph.per_edge(graph.owner)
    choice = graph.per_edge(np.arange(graph.choices))
    while True:
        label = connected_components(graph.mixer(1.0 * kept) @ edges, connection="strong")[1]
        leaves = np.bincount(choice, label[source] != label[graph.successor], graph.choices) > 0
        if not (kept & leaves).any():
            return kept, label
        kept &= ~leaves
        while True:  # peel off what hangs on a dropped choice before looking for components again
            alive = np.bincount(graph.owner, kept, graph.nodes) > 0
            broken = kept & (edges @ (1.0 * ~alive) > 0)
            if not broken.any():
                break
            kept &= ~broken


def _merged(
    equations: BellmanEquations, idle: Array, label: Array
) -> tuple[BellmanEquations, Array]:
    """`equations` with each idle component's exits moved to one node, which may also stop for 0.

    Also gives, for each new choice, the old one that it came from.
    """
    from scipy import sparse

    graph, inner = equations.graph, np.flatnonzero(idle)
    members, first = np.unique(graph.owner[inner], return_index=True)
    leader = np.arange(graph.nodes)
    _, heads, group = np.unique(label[members], return_index=True, return_inverse=True)
    leader[members] = members[heads][group]
    follows = np.flatnonzero(leader[members] != members)
    links = sparse.csr_array(
        (np.ones(len(follows)), (follows, leader[members][follows])), (len(members), graph.nodes)
    )
    exits = np.flatnonzero(~idle)
    owner = np.concatenate([leader[graph.owner[exits]], members])
    order = np.argsort(owner, kind="stable")
    rows = sparse.vstack([graph.matrix(equations.coef)[exits], links], format="csr")[order]
    source = np.concatenate([exits, inner[first]])[order]
    first_choice = offsets(np.bincount(owner, minlength=graph.nodes))
    merged = Graph(first_choice, rows.indptr.astype(np.int64), rows.indices.astype(np.uint32))
    return BellmanEquations(
        merged, rows.data, np.where(idle[source], 0, equations.base[source])
    ), source


def _gainful_loop(equations: BellmanEquations, looping: Array) -> int | None:
    """A choice on a loop that does not lose reward on average, found by linear programming."""
    from scipy import sparse
    from scipy.optimize import linprog

    graph, choices = equations.graph, np.flatnonzero(looping)
    base = equations.base[choices]
    if not (base > 0).any():
        return None
    balance = graph.mixer(1.0 * looping)[:, choices] - graph.matrix(equations.coef)[choices].T
    shares = linprog(
        -base / np.abs(base).max(),
        A_eq=sparse.vstack([balance, np.ones((1, len(choices)))]),
        b_eq=np.append(np.zeros(graph.nodes), 1),
    )
    return int(choices[(shares.x * base).argmax()]) if -shares.fun > -1e-9 else None


def solve_endless(
    equations: BellmanEquations, name: Callable[[int], str]
) -> tuple[Array, float, Array]:
    """Optimal values, their error bound, and by node a best choice that does not dither."""
    graph, usable = equations.graph, np.isfinite(equations.base)
    unit = np.abs(equations.base[usable]).max(initial=0)
    idle, label = end_components(graph, usable & (np.abs(equations.base) <= 1e-15 * unit))
    merged, source = _merged(equations, idle, label)

    fix = "Add a discount below 1 or a horizon, or let the game end."
    loop = _gainful_loop(merged, end_components(merged.graph, np.isfinite(merged.base))[0])
    if loop is not None:
        raise InputError(
            f"The undiscounted value is infinite or undefined: {name(source[loop])} pays, and can "
            f"be repeated for ever without a loss on average. {fix}"
        )
    idling = np.bincount(graph.owner, idle, graph.nodes) > 0
    for node in np.flatnonzero(~graph.reaching(graph.final | idling, usable)[0]):
        first, stop = graph.first_choice[node : node + 2]
        paying = usable[first:stop] & (equations.base[first:stop] < 0)
        if paying.any():
            raise InputError(
                f"The undiscounted value is minus infinite: after {name(first + paying.argmax())} "
                f"play never ends and keeps losing reward. {fix}"
            )

    v, error = merged.solve()
    tie = TIE * max(1, np.abs(v).max())
    resting = idling & (v <= tie)
    best = equations.q(v) >= v[graph.owner] - tie - 2 * error
    route = graph.reaching(graph.final | resting, best)[1]
    rest = np.flatnonzero(idle & resting[graph.owner])[::-1]
    route[graph.owner[rest]] = rest
    return v, error, route


def trapped(equations: BellmanEquations, weight: Array) -> tuple[Array, Array]:
    """Under a policy: the nodes that recur for ever, and those whose return is minus infinite.

    Only for equations that `solve_endless` accepts, where a loop that pays anything loses.
    """
    graph, used = equations.graph, weight > 0
    stuck = ~graph.reaching(graph.final, used)[0]
    if not stuck.any():
        return stuck, stuck
    from scipy.sparse.csgraph import connected_components

    moves = (graph.mixer(1.0 * used) @ graph.matrix(equations.coef)).tocoo()
    label = connected_components(moves, connection="strong")[1]
    recurring = stuck & ~np.isin(label, label[moves.row[label[moves.row] != label[moves.col]]])
    unit = np.abs(equations.base).max()
    paying = (
        np.bincount(graph.owner, used & (np.abs(equations.base) > 1e-15 * unit), graph.nodes) > 0
    )
    return recurring, graph.reaching(recurring & paying, used)[0]
