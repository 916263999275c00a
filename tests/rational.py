"""Small MDPs and games solved in fractions, by trying every policy. It shares no code with ours.

Rules are `rules[state][action] = [(probability, next state or None, reward[, passes]), ...]`.
"""

import itertools
from fractions import Fraction
from math import inf, isfinite, isnan, nan


def solved(matrix, right):
    """x = right + matrix @ x"""
    n = len(right)
    rows = [[(i == j) - Fraction(matrix[i][j]) for j in range(n)] + [right[i]] for i in range(n)]
    for k in range(n):
        pivot = next(i for i in range(k, n) if rows[i][k])
        rows[k], rows[pivot] = rows[pivot], rows[k]
        rows[k] = [each / rows[k][k] for each in rows[k]]
        for i in set(range(n)) - {k}:
            rows[i] = [a - rows[i][k] * b for a, b in zip(rows[i], rows[k], strict=True)]
    return [row[n] for row in rows]


def step(outcomes, states):
    """The chance of each next state, negative where the turn passes; and the mean reward."""
    total, row, mean = sum(Fraction(each[0]) for each in outcomes), [0] * states, 0
    for p, after, reward, *passes in outcomes:
        mean += Fraction(p) / total * Fraction(reward)
        if after is not None:
            row[after] += Fraction(p) / total * (-1 if any(passes) else 1)
    return row, mean


def chain(rules, policy):
    return zip(*(step(rules[s][a], len(rules)) for s, a in enumerate(policy)), strict=True)


def _among(matrix, states, scale=1):
    return [[scale * matrix[i][j] for j in states] for i in states]


def _reach(P):
    reach = [{i, *(j for j, p in enumerate(row) if p)} for i, row in enumerate(P)]
    for _ in P:
        reach = [set().union(*(reach[j] for j in each)) for each in reach]
    return reach


def _recurring(P):
    reach = _reach(P)
    return [i for i, met in enumerate(reach) if all(i in reach[j] and sum(P[j]) == 1 for j in met)]


def _for_ever(P, R, state, others):
    """What a closed class earns: the sign of one trip from `state` back to it."""
    back = solved(_among(P, others), [R[j] for j in others])
    trip = R[state] + sum(P[state][j] * x for j, x in zip(others, back, strict=True))
    size = solved(_among(P, others), [abs(R[j]) for j in others])
    size = abs(R[state]) + sum(P[state][j] * x for j, x in zip(others, size, strict=True))
    return nan if abs(trip) <= size / 10**12 else inf if trip > 0 else -inf


def _tails(rules, policy):
    """By recurring state, what play earns from there on. It idles if every reward is 0."""
    P, R = chain(rules, policy)
    reach = _reach(P)
    pays = [any(each[2] for each in rules[s][a]) for s, a in enumerate(policy)]
    return {
        i: _for_ever(P, R, i, sorted(reach[i] - {i})) if any(pays[j] for j in reach[i]) else 0
        for i in _recurring(P)
    }


def _is_a_bet(rules, policy, state):
    """Whether two ways from a recurring `state` to the same state earn different sums."""
    earned, waiting = {state: Fraction(0)}, [state]
    for s in waiting:
        for _, after, reward, *_ in rules[s][policy[s]]:
            waiting += [after] * (after not in earned)
            total = earned[s] + Fraction(reward)
            if abs(earned.setdefault(after, total) - total) > (abs(total) + abs(reward)) / 10**12:
                return True
    return False


def _may_win_without_limit(rules, policy, in_expectation):
    """By state, whether play may come to a loop that gains, or to a fair bet that it can repeat."""
    winning = {
        i
        for i, tail in _tails(rules, policy).items()
        if tail == inf or (isnan(tail) and not in_expectation and _is_a_bet(rules, policy, i))
    }
    return [bool(met & winning) for met in _reach(next(chain(rules, policy)))]


def values(rules, policy, discount=1):
    P, R = chain(rules, policy)
    reach, states = _reach(P), range(len(P))
    tails = _tails(rules, policy) if discount == 1 else {}
    passing = [i for i in states if i not in tails]
    found = solved(_among(P, passing, Fraction(discount)), [R[i] for i in passing])
    finite = dict(zip(passing, found, strict=True))
    return [sum(tails.get(j, 0) for j in reach[i]) or finite.get(i, 0) for i in states]


def policies(rules):
    return itertools.product(*(range(len(actions)) for actions in rules))


def optimum(rules, discount=1, in_expectation=False):
    """The best of the policies that have a return. Rewards `in_expectation` show no bets."""
    by_state = zip(*(values(rules, policy, discount) for policy in policies(rules)), strict=True)
    wins = [_may_win_without_limit(rules, each, in_expectation) for each in policies(rules)]

    def best(s, each):
        if inf in each or (discount == 1 and any(by_policy[s] for by_policy in wins)):
            return inf if inf in each else nan
        return max(filter(isfinite, each), default=nan if any(map(isnan, each)) else -inf)

    return [best(s, each) for s, each in enumerate(by_state)]


def visits(rules, policy):
    """From state 0; None if play may go on for ever."""
    P, _ = chain(rules, policy)
    met = sorted(_reach(P)[0])
    if set(met) & set(_recurring(P)):
        return None
    turned = list(zip(*_among(P, met), strict=True))
    found = dict(zip(met, solved(turned, [int(i == 0) for i in met]), strict=True))
    return [found.get(i, 0) for i in range(len(P))]


def backed_up(rules, v, discount=1):
    """q, by state and action."""
    steps = [[step(outcomes, len(rules)) for outcomes in actions] for actions in rules]
    return [
        [
            r + Fraction(discount) * sum(p * x for p, x in zip(row, v, strict=True))
            for row, r in each
        ]
        for each in steps
    ]


def minimax(rules):
    """To the mover, in a game that always ends: the values that no action improves on."""
    for policy in policies(rules):
        v = solved(*chain(rules, policy))
        if [max(q) for q in backed_up(rules, v)] == v:
            return v
    raise AssertionError("some policy is optimal")
