"""Backward induction, where play has no cycle or a time limit counts the steps.

Each node carries a bound on the rounding in its value. Where that grows too wide, a *precise* pass
also carries what each sum has lost, found in differences as an advantage is.
"""

from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array, allocate, spans
from ...core.jit import SIGNED, U, fetch_edges, kernel, lean, prefetch
from ...core.limits import EXACT, ROUNDING, TIE
from .equations import Equations, Solved, Terms
from .graph_kernels import run_sums

VALUE, ERROR, LOST, STEPS, LOSS = range(5)  # the columns of what is `known` about each node
UNMIXED = np.empty(0)
NOTHING = 1e-300  # less probability is dropped, since sums of such numbers are slow


@lean
def _q(terms: Terms, c: int, known: Array, precise: bool) -> tuple[float, float, float]:
    """Return a choice's VALUE, ERROR and LOST."""
    _, first_edge, successor, coef, discount, leak, base, base_error, merged = terms
    first, stop = U(first_edge[c]), U(first_edge[c + U(1)])
    total = size = error = 0.0
    for e in range(first, stop):
        term = coef[e] * known[successor[e], VALUE]
        total, size = total + term, size + abs(term)
        error += abs(coef[e]) * known[successor[e], ERROR]
    q, error = base[c] + discount * total, base_error[c] + discount * error
    width = float(stop - first) + (merged[c] if len(merged) else 0.0)
    rounding = (2 * width + 12) * ROUNDING
    if not precise:
        return q, error + rounding * discount * size + ROUNDING * abs(q), 0.0
    total = size = 0.0
    for e in range(first, stop):
        apart = known[successor[e], VALUE] - (q if coef[e] > 0 else -q)
        total += coef[e] * (apart + known[successor[e], LOST])
        size += abs(coef[e]) * (abs(apart) + abs(known[successor[e], LOST]))
    error += rounding * (discount * size + abs(base[c]) + leak[c] * abs(q))
    return q, error, base[c] + discount * total - leak[c] * q


@lean
def _best(terms: Terms, node: int, known: Array, out: Array, precise: bool) -> int:
    """Write the greatest q of a node into `out`, and return its choice."""
    value = error = lost = 0.0
    first_choice, base, pick = terms[0], terms[6], SIGNED(-1)
    for c in range(U(first_choice[node]), U(first_choice[node + U(1)])):
        if base[c] > -np.inf:
            q, q_error, q_lost = _q(terms, c, known, precise)
            ahead = (q - value) + (q_lost - lost) if pick >= 0 else np.inf
            error = max(error - max(ahead, 0.0), q_error + min(ahead, 0.0))
            if ahead > 0:
                value, lost, pick = q, q_lost, SIGNED(c)
    out[node, VALUE], out[node, ERROR], out[node, LOST] = value, error, lost
    return pick


@lean
def _mix(terms: Terms, weight: Array, node: int, known: Array, out: Array, precise: bool) -> None:
    """Write the mean q of a node, under `weight`, into `out`."""
    first, stop = U(terms[0][node]), U(terms[0][node + U(1)])
    centre = 0.0
    for _ in range(1 + precise):  # the second time, about the first one's sum
        value, total, size, error = centre, 0.0, 0.0, 0.0
        for c in range(first, stop):
            if weight[c]:
                q, q_error, q_lost = _q(terms, c, known, precise)
                total += weight[c] * (q - value + q_lost)
                size += weight[c] * (abs(q - value) + abs(q_lost))
                error += weight[c] * q_error
        centre = total
    out[node, VALUE], out[node, LOST] = (value, total) if precise else (total, 0.0)
    out[node, ERROR] = error + (2 * float(stop - first) + 4) * ROUNDING * size


def _choices_at(terms: Terms, weight: Array, nodes: Array) -> tuple[Array, Array, Array, Array]:
    """Return the choices that `nodes` use, their places in `nodes`, their widths and edges."""
    first_choice, first_edge = terms[:2]
    choices = spans(first_choice, nodes)
    at = np.arange(len(nodes)).repeat(first_choice[nodes + 1] - first_choice[nodes])
    used = weight[choices] != 0 if len(weight) else terms[6][choices] > -np.inf
    choices, at = choices[used], at[used]
    return choices, at, first_edge[choices + 1] - first_edge[choices], spans(first_edge, choices)


def _back_up_level(
    terms: Terms, weight: Array, nodes: Array, known: Array, policy: Array, precise: bool
) -> object:
    """Do `_induct` as one Bellman backup, for nodes that do not lead to each other."""
    first_choice, _, successor, coef, discount, _, base, base_error, merged = terms
    (choices, at, widths, edges), n = _choices_at(terms, weight, nodes), len(nodes)
    parts = coef[edges] * known.take(successor[edges], axis=0).T[:LOST]
    total, size, carried = (run_sums(widths, x) for x in (parts[VALUE], *np.abs(parts)))
    q = base[choices] + discount * total
    error = base_error[choices] + discount * (carried + (2 * widths + 12) * ROUNDING * size)
    error += ROUNDING * np.abs(q)
    if precise or len(merged) or not np.isfinite(error).all():
        return NotImplemented
    v: Array
    if len(weight):
        v, size, carried = (np.bincount(at, weight[choices] * x, n) for x in (q, np.abs(q), error))
        v_error = (
            carried + (2 * (first_choice[nodes + 1] - first_choice[nodes]) + 4) * ROUNDING * size
        )
    else:
        v, v_error, policy[nodes] = np.zeros(n), np.zeros(n), -1
        by_q = np.lexsort((-choices, q))  # of repeated writes the last stays: the first best choice
        v[at[by_q]], policy[nodes[at[by_q]]] = q[by_q], choices[by_q]
        np.maximum.at(v_error, at, error + (q - v[at]))
    known[nodes, VALUE], known[nodes, ERROR], known[nodes, LOST] = v, v_error, 0.0
    return None


def _edges_at(terms: Terms, _: Array, nodes: Array, *__: object) -> float:
    """Return about how many edges the nodes have."""
    return len(nodes) * len(terms[2]) / len(terms[0])


@lean(numpy=_back_up_level, work=_edges_at)
def _induct(
    terms: Terms, weight: Array, nodes: Array, known: Array, policy: Array, precise: bool
) -> None:
    first_choice, first_edge, successor, coef = terms[:4]
    for k, node in enumerate(nodes):
        soon, later = nodes[min(k + 12, len(nodes) - 1)], nodes[min(k + 32, len(nodes) - 1)]
        prefetch(first_edge, first_choice[later])
        prefetch(terms[6], first_choice[later])
        prefetch(terms[7], first_choice[later])
        fetch_edges(
            successor, coef, first_edge[first_choice[soon]], first_edge[first_choice[soon + 1]]
        )
        if len(weight):
            _mix(terms, weight, node, known, known, precise)
        else:
            policy[node] = _best(terms, node, known, known, precise)


def _read_in_numpy(known: Array, unit: float, values: Array, errors: Array) -> bool:
    values[:] = known[:, VALUE] + known[:, LOST]
    errors[:] = known[:, ERROR] + ROUNDING * np.abs(values)
    return bool((errors <= EXACT / 10 * np.maximum(np.abs(values), unit)).all())


@kernel(numpy=_read_in_numpy)
def read(known: Array, unit: float, values: Array, errors: Array) -> bool:
    """Write the values and errors that are `known`. Return whether the errors are small enough."""
    tight = True
    for node in range(len(values)):
        values[node] = value = known[node, VALUE] + known[node, LOST]
        errors[node] = error = known[node, ERROR] + ROUNDING * abs(value)
        tight &= error <= EXACT / 10 * max(abs(value), unit)
    return tight


def induct(equations: Equations, weight: Array = UNMIXED) -> Solved:
    """Solve a graph without cycles: for the optimum, or for mixing choices by `weight`."""
    graph, terms, n = equations.graph, equations.terms, equations.graph.nodes
    known, found = (
        allocate((3 * n, float))[0].reshape(n, 3),
        Solved(*allocate((n, float), (n, float), (n, np.int64))),
    )
    for precise in (False, True):
        for nodes in graph.batches(_induct):
            _induct(terms, weight, nodes, known, found.policy, precise)
        if read(known, equations.unit, found.values, found.errors):
            break
    return found


def _carry_level(terms: Terms, weight: Array, nodes: Array, visits: Array) -> None:
    """Do `_carry` for nodes that do not lead to each other."""
    successor, coef, discount = terms[2:5]
    choices, at, widths, edges = _choices_at(terms, weight, nodes)
    visits[nodes] = amounts = visits[nodes] * (visits[nodes] > NOTHING)
    shares = discount * amounts[at] * weight[choices]
    np.add.at(visits, successor[edges], shares.repeat(widths) * coef[edges])


@kernel(numpy=_carry_level, work=_edges_at)
def _carry(terms: Terms, weight: Array, nodes: Array, visits: Array) -> None:
    """Add each node's visits to its successors', from the last of `nodes` to the first."""
    first_choice, first_edge, successor, coef, discount = terms[:5]
    for k in range(len(nodes) - 1, -1, -1):
        node = nodes[U(k)]
        amount = visits[node]
        if amount <= NOTHING:
            visits[node] = 0.0
            continue
        for c in range(U(first_choice[node]), U(first_choice[node + U(1)])):
            if weight[c]:
                share = discount * amount * weight[c]
                for e in range(U(first_edge[c]), U(first_edge[c + U(1)])):
                    visits[successor[e]] += share * coef[e]


def carry_forward(equations: Equations, weight: Array, source: Array) -> Array:
    """Return the discounted visits from `source`, on a graph without cycles."""
    visits, terms = source.copy(), equations.terms
    for nodes in reversed(equations.graph.batches(_carry)):
        _carry(terms, weight, nodes, visits)
    return visits


class Stage(NamedTuple):
    """The nodes of one time step.

    Play goes from a `deciding` node, through `passing` ones that have one choice each, to a
    `deciding` node of the next step.
    """

    deciding: Array  # uint32, by row; each has the same number of choices
    passing: Array  # uint32, successors first


@lean
def _weigh(first_choice: Array, stage: Stage, block: Array, weight: Array) -> None:
    """Write choices' weights from (rows, actions) of chances, or from (rows, 1) of actions."""
    for row, node in enumerate(stage.deciding):
        first, count = first_choice[node], first_choice[node + 1] - first_choice[node]
        for a in range(count):
            weight[first + a] = block[row, a] if block.shape[1] == count else block[row, 0] == a


@lean
def _soonest(terms: Terms, node: int, best: int, known: Array, out: Array, precise: bool) -> int:
    """Return the choice with the fewest STEPS, of those that lose no more than rounding hides.

    LOSS counts what later such choices lose too, so that it cannot add up.
    """
    first_choice, first_edge, successor, coef, discount, _, base = terms[:7]
    bearable = min(2 * out[node, ERROR], TIE * max(1.0, abs(out[node, VALUE])))
    pick, out[node, STEPS] = best, np.inf
    for c in range(first_choice[node], first_choice[node + 1]):
        q, _, q_lost = _q(terms, U(c), known, precise)
        steps, loss = 0.0, (out[node, VALUE] - q) + (out[node, LOST] - q_lost)
        for e in range(first_edge[c], first_edge[c + 1]):
            steps += coef[e] * known[successor[e], STEPS]
            loss += discount * coef[e] * known[successor[e], LOSS]
        is_tied = base[c] > -np.inf and (c == best or loss <= bearable)
        if is_tied and steps < (1 - 1e-9) * out[node, STEPS]:
            pick, out[node, STEPS], out[node, LOSS] = c, steps, loss
    return pick


class StageRecord(NamedTuple):
    """The arrays to fill, by step. Those that are not wanted have no steps."""

    values: Array  # (steps, rows)
    q: Array  # (steps, rows, actions)
    actions: Array  # (steps, rows)


def _steps_of_work(terms: Terms, *arguments: Any) -> float:
    """Return how many edges `step_back` reads."""
    (first, stop), *_, record, precise = arguments[3:]
    passes = (1 + bool(len(record.q)) + 2 * bool(len(record.actions))) * (1 + precise)
    return float((stop - first) * len(terms[2]) * passes)


@kernel(work=_steps_of_work)
def step_back(
    terms: Terms,
    every: Terms,
    stage: Stage,
    policy: Array,
    steps: tuple[int, int],
    known: Array,
    out: Array,
    weight: Array,
    record: StageRecord,
    precise: bool,
) -> None:
    """Work back through range(*steps). `every` is `terms` with no choice barred.

    `out`, shaped as `known`, and `weight`, by choice if there is a policy, are scratch.
    """
    first_choice = terms[0]
    for step in range(steps[1] - 1, steps[0] - 1, -1):
        for node in stage.passing:
            best = _best(terms, node, known, known, precise)
            if len(record.actions):
                _soonest(terms, node, best, known, known, precise)
        if len(policy) > 1 or (len(policy) and step == steps[1] - 1):
            _weigh(first_choice, stage, policy[min(step, len(policy) - 1)], weight)
        for row, node in enumerate(stage.deciding):
            if len(policy):
                _mix(every, weight, node, known, out, precise)
            else:
                best = _best(terms, node, known, out, precise)
                if len(record.actions):
                    pick = _soonest(terms, node, best, known, out, precise)
                    record.actions[step, row] = pick - first_choice[node]
                    out[node, STEPS] += 1
            if len(record.values):
                record.values[step, row] = out[node, VALUE] + out[node, LOST]
            for a in range(record.q.shape[2] if len(record.q) else 0):
                q, _, lost = _q(every, U(first_choice[node] + a), known, precise)
                record.q[step, row, a] = q + lost
        for node in stage.deciding:
            for column in range(known.shape[1]):
                known[node, column] = out[node, column]


@kernel(work=lambda terms, *arguments: len(terms[2]) * len(arguments[-1]) / 3)
def step_forward(
    terms: Terms, stage: Stage, policy: Array, weight: Array, mass: Array, visits: Array
) -> None:
    """Push the probability `mass` on through every step, into `visits`. `weight` starts as ones."""
    first_choice, first_edge, successor, coef = terms[:4]
    for step in range(len(visits)):
        if len(policy) > 1 or step == 0:
            _weigh(first_choice, stage, policy[step], weight)
        for row, node in enumerate(stage.deciding):
            visits[step, row], mass[node] = mass[node], 0.0
        for k in range(len(stage.deciding) + len(stage.passing)):
            if k < len(stage.deciding):
                node, amount = stage.deciding[k], visits[step, k]
            else:
                node = stage.passing[len(stage.deciding) - 1 - k]
                amount, mass[node] = mass[node], 0.0
            for c in range(first_choice[node], first_choice[node + 1] if amount > NOTHING else 0):
                for e in range(U(first_edge[c]), U(first_edge[c + (weight[c] > 0)])):
                    mass[successor[e]] += amount * weight[c] * coef[e]
