"""One policy after another: each is right, whatever came before it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse, special
from scipy.sparse import linalg

from exactgym import evaluate, from_arrays
from exactgym.exact.linear import relaxation
from exactgym.exact.solver.bellman import afresh

SIDE = 45
N = SIDE * SIDE


def problem(shape, discount):
    """Three actions of four branches. State 0 ends play, and action 2 never pays."""
    rng, s, P = np.random.default_rng(0), np.arange(N), []
    for _ in range(3):
        near = (s + np.array([[-SIDE], [-1], [1], [SIDE]])).clip(0, N - 1)
        after = near if shape == "grid" else rng.integers(N, size=(4, N))
        odds = rng.dirichlet(np.full(4, 5), N).T
        P.append(sparse.csr_array((odds.ravel(), (np.tile(s, 4), after.ravel())), (N, N)))
    R = -rng.random((N, 3)) * [1, 1e6, 0]
    return from_arrays(P, R, discount, start=N - 1, terminal=[0]), P, R


def by_superlu(P, R, discount, policy):
    moves = sum(sparse.diags(policy[:, a]) @ P[a] for a in range(3))[1:, 1:]
    factors = linalg.splu(sparse.csc_array(sparse.identity(N - 1) - discount * moves))
    visits = factors.solve(np.eye(1, N - 1, N - 2)[0], "T")
    return factors.solve((policy * R).sum(axis=1)[1:]), visits


def policies():
    rng = np.random.default_rng(1)
    logits = rng.normal(size=(N, 3))
    nearby = logits + (rng.random((N, 1)) < 0.01) * rng.normal(0, 0.001, (N, 3))
    constant = [np.tile(row, (N, 1)) for row in np.eye(3)]
    return [*(special.softmax(x, axis=1) for x in (logits, nearby)), *constant[::-1], *constant]


@pytest.mark.parametrize("discount", [0.99, 1.0])
@pytest.mark.parametrize("shape", ["grid", "random"])
def test_values_and_visits_are_right_in_any_order(shape, discount):
    env, P, R = problem(shape, discount)
    with ThreadPoolExecutor(3) as threads:
        at_once = list(threads.map(lambda policy: evaluate(env, policy), policies()))
    in_turn = [evaluate(env, policy) for policy in policies()]
    for policy, *results in zip(policies(), at_once, in_turn, strict=True):
        values, visits = by_superlu(P, R, discount, policy)
        for result in results:  # a policy that earns nothing is worth exactly that
            assert np.abs(result.values[1:] - values).max() <= 1e-10 * np.abs(values).max()
            assert np.abs(result.visits[1:] - visits).max() <= 1e-10 * visits.max()


def test_the_next_checkpoint_takes_fewer_sweeps(monkeypatch):
    env, sweeps, values = problem("random", 0.99)[0], [], relaxation.Relaxation.values

    def counting(*given):
        sweeps.append((found := values(*given))[1])
        return found

    first, second = policies()[:2]
    evaluate(env, first)
    monkeypatch.setattr(relaxation.Relaxation, "values", counting)
    evaluate(env, second)
    after_first = sum(sweeps)
    with afresh():
        evaluate(env, second)
    assert 0 < after_first < sum(sweeps) - after_first


def test_afresh_not_even_rounding_depends_on_earlier_policies():
    env, found = problem("grid", 0.99)[0], []
    for earlier in policies()[1:3]:
        evaluate(env, earlier)
        with afresh():
            found.append(evaluate(env, policies()[0]).values)
    assert np.array_equal(*found)
