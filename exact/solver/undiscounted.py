"""Undiscounted one-player equations in which play can go on for ever.

A return is the sum of all rewards, so idling for ever is worth 0 from there on. The nodes of an
end component that pays nothing share one value, the best of idling and of its exits, so they are
merged. Any other end component either can gain on average, which is worth infinity; or can break
even, so that the sum has no limit and the value is NaN; or loses, and is worth minus infinity if
it cannot be left. What is finite is then solved with the ways into those barred.

Loops that break even because of a potential come here without it, from `shaping.py`. They then pay
nothing and are merged too, but staying in one is no way to end play.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeAlias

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


class Idling(NamedTuple):
    """Where play may stay for ever, among the loops that pay nothing."""

    choices: Array  # the mask of those that keep it there
    value: Array  # by node, what staying is worth


def pays_nothing(equations: Equations) -> Array:
    """Return the mask of choices whose every reward is 0. A mean of others has some rounding."""
    return (equations.base == 0) & (equations.base_error == 0)


def _may_pay(equations: Equations) -> Array:
    return equations.base > -equations.base_error


def stop_or_go_on(inside: Equations, leader: Array) -> tuple[Array, Array, Array]:
    """Return the choices on loops that gain, the values and the policy, by policy iteration.

    Each node of the end components may also stop for nothing, as it does at first; its policy is
    then -1. The iteration only comes to a policy that never stops if that gains.
    """
    graph, nodes = inside.graph, np.flatnonzero(~inside.graph.final)
    stopping, source = inside.with_stops(nodes)
    v, policy = np.zeros(graph.nodes), stopping.graph.first_choice[:-1].copy()
    place, found = np.full(graph.nodes, -1, np.int32), np.zeros(graph.choices, dtype=bool)
    linear, margin, switched, safe = LinearSolver(), MARGIN, 0, np.zeros(graph.nodes)
    for _ in range(MAX_ROUNDS):
        for order in (nodes.astype(np.uint32), nodes[::-1].astype(np.uint32)):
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
    chosen = np.full(graph.nodes, -1)
    chosen[nodes] = source[policy[nodes]]
    return found, v, chosen


def gaining(equations: Equations, loops: EndComponents, bonus: float) -> Array:
    """Return the mask of choices on loops that gain on average, with rewards changed by `bonus`.

    At least one such loop is found in each end component that has any.
    """
    graph, leader = equations.graph, loops.leader
    pays = np.bincount(leader[graph.owner], loops.inner & _may_pay(equations), graph.nodes) > 0
    choices = np.flatnonzero(loops.inner & pays[leader[graph.owner]])
    found = np.zeros(graph.choices, dtype=bool)
    if not len(choices):
        return found
    inside = equations.only(choices)
    inside = inside.with_rewards(
        inside.base + bonus * np.abs(inside.base) + np.sign(bonus) * inside.base_error
    )
    for _ in range(2):  # advantages have the same gains, and no large values to hide small ones
        gains, v, _ = stop_or_go_on(inside, leader)
        found[choices[gains]], (gain, slack) = True, inside.advantages(v)
        inside = inside.with_rewards(gain - slack)
    return end_components(graph, found).inner


def _doomed(equations: Equations, loops: EndComponents, havens: Array) -> Array:
    """Return the mask of nodes from which every policy may stay for ever outside `havens`."""
    graph, usable = equations.graph, equations.usable
    ends = graph.final | havens | graph.has(usable & (equations.leak > 0))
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
    may_pay = _may_pay(equations)
    if not (graph.has(may_pay) & graph.endless).any() and equations.to_the_end.min() >= 0:
        return solve(equations)

    loops = end_components(graph, usable & (equations.leak == 0))
    even = gaining(equations, loops, EVEN)
    gains = gaining(equations, loops, -EVEN) if even.any() else even
    havens = graph.has(even | gains)
    doomed, unbounded = _doomed(equations, loops, havens), graph.reaching(havens, usable)
    safe = usable & ~graph.enters(doomed)
    beyond = np.where(unbounded, np.nan, np.where(doomed, -np.inf, 0.0))
    undefined = _doomed(equations, loops, graph.has(gains)) if gains.any() else doomed
    beyond[graph.reaching(graph.has(gains), usable & ~graph.enters(undefined))] = np.inf

    kept = np.flatnonzero(safe & (beyond == 0)[graph.owner])
    v, errors, policy, _ = solve(equations.only(kept))
    policy = np.where(policy >= 0, np.append(kept, -1)[policy], graph.first_of(usable))
    blamed = ((even | gains) & may_pay) | (loops.inner & doomed[graph.owner] & (base < 0))
    return Solved(v + beyond, errors, policy, np.flatnonzero(blamed))


def _solve_merged(
    equations: Equations, free: EndComponents, idling: Idling, solve: Method
) -> Solved:
    """Solve with each `free` component as one node, which must have an exit or a way to idle."""
    graph, members = equations.graph, free.members(equations.graph)
    idle = np.flatnonzero(members & graph.has(idling.choices))
    staying = np.full(graph.nodes, -np.inf)
    np.maximum.at(staying, free.leader[idle], idling.value[idle])
    whole, exits = merged(equations, free)
    stops = np.flatnonzero((staying > -np.inf) & ~(whole.graph.final & (staying == 0)))
    whole, source = whole.with_stops(stops)
    whole.base[source < 0] = staying[stops]
    v, errors, policy, blamed = _solve_without_idling(whole, solve)

    # Inside a component play makes for the exit that its leader chose, or for the best idling.
    old = np.append(np.append(exits, -1)[source], -1)
    chosen = np.zeros(graph.choices + 1, dtype=bool)
    chosen[old[policy]] = True
    settles = np.zeros(graph.nodes, dtype=bool)
    settles[idle] = ((old[policy] < 0)[free.leader] & (idling.value == staying[free.leader]))[idle]
    settles = graph.reached(settles, idling.choices)
    policy = graph.first_of(chosen[:-1] | (idling.choices & settles[graph.owner]))
    distance = graph.distances((policy >= 0) & members, free.inner)
    policy = np.where(policy >= 0, policy, equations.allowing(free.inner).nearing(1.0 + distance))
    return Solved(v[free.leader], errors[free.leader], policy, old[blamed])


def solve_any(equations: Equations, bounded: bool = True, idling: Idling | None = None) -> Solved:
    """Solve one player's equations, whether or not play must end; with errors if `bounded`.

    Without `idling`, play may stay for ever on any loop that pays nothing, and that is worth 0.
    """
    graph, solve = equations.graph, solve_bounded if bounded else solve_unbounded
    if equations.is_discounted or not graph.endless.any():
        return solve(equations)
    free = end_components(graph, pays_nothing(equations))
    if not free.inner.any():
        return _solve_without_idling(equations, solve)
    if idling is None:
        return _solve_merged(equations, free, Idling(free.inner, np.zeros(graph.nodes)), solve)

    # Play that can neither leave nor idle has no return. It is shunned as a loss without limit is.
    ways_out = (equations.usable & ~free.inner) | idling.choices
    is_shut = (np.bincount(free.leader[graph.owner], ways_out, graph.nodes) == 0)[free.leader]
    shut = free.inner & is_shut[graph.owner]
    shunning = replace(equations, base=np.where(shut, -1.0, equations.base))
    others = EndComponents(
        free.inner & ~shut, np.where(is_shut, np.arange(graph.nodes), free.leader)
    )
    v, errors, policy, blamed = _solve_merged(shunning, others, idling, solve)
    lost = free.inner & np.isneginf(v)[graph.owner]
    v[np.isneginf(v) & graph.reaching(graph.has(lost), equations.usable)] = np.nan
    return Solved(v, errors, policy, np.union1d(blamed, np.flatnonzero(lost)))
