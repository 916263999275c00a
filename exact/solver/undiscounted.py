"""Undiscounted one-player equations in which play can go on for ever.

A return is the sum of all rewards, so idling for ever is worth 0 from there on. The nodes of an
end component that pays nothing share one value, the best of idling and of its exits, so they are
merged. Any other end component either can gain on average, which is worth infinity; or can break
even, so that the sum has no limit and the value is NaN; or loses, and is worth minus infinity if
it cannot be left. What is finite is then solved with the ways into those barred.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from ...core.arrays import Array
from ..linear.solver import LinearSolver
from .bounds import solve_bounded, solve_unbounded
from .end_components import EndComponents, end_components, merged
from .equations import Equations, Solved
from .policy_chain import chain_of, trapped
from .policy_iteration import MARGIN, MAX_ROUNDS
from .sweeps import improve

Method: TypeAlias = Callable[[Equations], Solved]
EVEN = 1e-12  # a loop whose mean reward is a smaller share of its rewards' size breaks even


def _stop_or_go_on(inside: Equations, leader: Array) -> tuple[Array, Array]:
    """Return the choices on loops that gain, and the values, by policy iteration.

    Each node of the end components may also stop for nothing, as it does at first. The iteration
    only comes to a policy that never stops if that gains.
    """
    graph, nodes = inside.graph, np.flatnonzero(~inside.graph.final)
    stopping, source = inside.with_stops(nodes)
    v, policy = np.zeros(graph.nodes), stopping.graph.first_choice[:-1].copy()
    place, found = np.full(graph.nodes, -1, np.int32), np.zeros(graph.choices, dtype=bool)
    linear, margin, switched, safe = LinearSolver(), MARGIN, 0, np.zeros(graph.nodes)
    for _ in range(MAX_ROUNDS):
        for order in (nodes, nodes[::-1].copy()):
            switched += improve(stopping.terms, order, v, policy, margin, 0.0, safe, np.inf)[0]
        if not (switched and len(nodes)):
            break
        place[nodes] = np.arange(len(nodes))
        chain = chain_of(stopping, nodes, place, policy, v)
        if len(stuck := nodes[trapped(chain)]):
            found[source[policy[stuck]]], done = True, np.isin(leader, leader[stuck])
            nodes, linear, v[done] = nodes[~done[nodes]], LinearSolver(), 0
        else:
            v[nodes], switched = linear.solve(chain, chain.right, v[nodes])[0], 0
            margin = min(1.2 * margin, EVEN / 10)
    return found, v


def _gaining(equations: Equations, loops: EndComponents, bonus: float) -> Array:
    """Return the mask of choices on loops that gain on average, with rewards changed by `bonus`.

    At least one such loop is found in each end component that has any.
    """
    graph, leader = equations.graph, loops.leader
    pays = np.bincount(leader[graph.owner], loops.inner & (equations.base > 0), graph.nodes) > 0
    choices = np.flatnonzero(loops.inner & pays[leader[graph.owner]])
    inside, found = equations.only(choices), np.zeros(graph.choices, dtype=bool)
    inside = inside.with_rewards(
        inside.base + bonus * np.abs(inside.base) + np.sign(bonus) * inside.base_error
    )
    for _ in range(2):  # advantages have the same gains, and no large values to hide small ones
        gaining, v = _stop_or_go_on(inside, leader)
        found[choices[gaining]], (gain, slack) = True, inside.advantages(v)
        inside = inside.with_rewards(gain - slack)
    return end_components(graph, found).inner


def _doomed(equations: Equations, loops: EndComponents, havens: Array) -> Array:
    """Return the mask of nodes from which every policy may stay for ever outside `havens`."""
    graph, usable = equations.graph, equations.usable
    ends = graph.final | havens | (graph.count(usable & (equations.leak > 0)) > 0)
    if graph.reaching(ends, usable).all():
        return np.zeros(graph.nodes, dtype=bool)
    whole = merged(equations, loops)[0].graph
    needed = np.diff(whole.first_choice)
    needed[loops.leader[havens]] = whole.choices + 1
    pits = loops.members(graph) & (needed == 0) & (loops.leader == np.arange(graph.nodes))
    return (whole.distances(pits, needed=needed) >= 0)[loops.leader]


def _solve_without_idling(equations: Equations, solve: Method) -> Solved:
    """Solve equations in which no end component pays nothing."""
    graph, usable, base = equations.graph, equations.usable, equations.base
    if not graph.endless.any():
        return solve(equations)
    equations = replace(equations, may_loop=True)
    ends = graph.final | (graph.count(usable & (equations.leak > 0)) > 0)
    can_gain = (base[graph.endless[graph.owner]] > 0).any()
    if not can_gain and graph.reaching(ends, usable).all():
        return solve(equations)

    loops = end_components(graph, usable & (equations.leak == 0))
    even = gaining = np.zeros(graph.choices, dtype=bool)
    if (base[loops.inner] > 0).any() and (even := _gaining(equations, loops, EVEN)).any():
        gaining = _gaining(equations, loops, -EVEN)
    havens = graph.count(even | gaining) > 0
    doomed, unbounded = _doomed(equations, loops, havens), graph.reaching(havens, usable)
    safe = usable & ~graph.enters(doomed)
    beyond = np.where(unbounded, np.nan, np.where(doomed, -np.inf, 0.0))
    undefined = _doomed(equations, loops, graph.count(gaining) > 0) if gaining.any() else doomed
    beyond[graph.reaching(graph.count(gaining) > 0, usable & ~graph.enters(undefined))] = np.inf

    kept = np.flatnonzero(safe & (beyond == 0)[graph.owner])
    v, errors, policy, _ = solve(equations.only(kept))
    policy = np.where(policy >= 0, np.append(kept, -1)[policy], graph.first_of(usable))
    blamed = ((even | gaining) & (base > 0)) | (loops.inner & doomed[graph.owner] & (base < 0))
    return Solved(v + beyond, errors, policy, np.flatnonzero(blamed))


def solve_any(equations: Equations, bounded: bool = True) -> Solved:
    """Solve one player's equations, whether or not play must end; with errors if `bounded`."""
    graph, solve = equations.graph, solve_bounded if bounded else solve_unbounded
    if equations.is_discounted or not graph.endless.any():
        return solve(equations)
    idle = end_components(graph, np.abs(equations.base) <= equations.base_error)
    if not idle.inner.any():
        return _solve_without_idling(equations, solve)
    whole, exits = merged(equations, idle)
    members = idle.members(graph)
    whole, source = whole.with_stops(np.flatnonzero(members & ~whole.graph.final))
    v, errors, policy, blamed = _solve_without_idling(whole, solve)

    # Inside a component play makes for the exit that its leader chose, or else idles.
    old = np.append(np.append(exits, -1)[source], -1)
    chosen = np.zeros(graph.choices + 1, dtype=bool)
    chosen[old[policy]] = True
    policy = graph.first_of(chosen[:-1])
    distance = graph.distances((policy >= 0) & members, idle.inner)
    nearing = equations.allowing(idle.inner).nearing(1.0 + distance)
    policy = np.where(
        policy >= 0, policy, np.where(distance > 0, nearing, graph.first_of(idle.inner))
    )
    return Solved(v[idle.leader], errors[idle.leader], policy, old[blamed])
