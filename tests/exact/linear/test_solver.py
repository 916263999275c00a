"""Each way of solving one chain, against dense linear algebra and closed forms."""

import numpy as np
import pytest
from scipy import sparse

from exactgym import evaluate, from_arrays, solve
from exactgym.exact.linear import solver
from exactgym.exact.linear.banded import BandFactors
from exactgym.exact.linear.chain import Chain
from exactgym.exact.linear.dissection import nested_dissection
from exactgym.exact.linear.krylov import IncompleteFactors
from exactgym.exact.linear.multifrontal import FrontFactors, plan_fronts
from exactgym.exact.linear.relaxation import Relaxation, relaxed_visits


def successors(shape, n, rng):
    """(branches, n)"""
    s, side = np.arange(n), int(n**0.5)
    return {
        "band": lambda: (s + np.array([[-3], [-1], [1], [2]])).clip(0, n - 1),
        "ring": lambda: (s + np.array([[-1], [1]])) % n,
        "grid": lambda: (s + np.array([[-side], [-1], [1], [side]])).clip(0, n - 1),
        "tree": lambda: np.stack([s // 2, (2 * s).clip(max=n - 1), (2 * s + 1).clip(max=n - 1)]),
        "hub": lambda: np.stack([0 * s, (s + 1) % n, (s - side) % n]),
        "random": lambda: rng.integers(n, size=(6, n)),
        "islands": lambda: (s // 50 * 50 + rng.integers(50, size=(3, n))).clip(max=n - 1),
    }[shape]()


SHAPES = ["band", "ring", "grid", "tree", "hub", "random", "islands"]


def random_moves(shape, n, rng):
    after = successors(shape, n, rng)
    odds = rng.dirichlet(np.full(len(after), 3), n).T
    return sparse.csr_array(
        (odds.ravel(), (np.tile(np.arange(n), len(after)), after.ravel())), (n, n)
    )


def chain_with(moves):
    entries = moves.tocoo()
    apart = entries.col.astype(int) - entries.row
    rows = moves.indptr.astype(np.int64), moves.indices.astype(np.uint32), moves.data
    ones = np.ones(moves.shape[0])
    band = max(-apart.min(), 0), max(apart.max(), 0)
    return Chain(rows, ones, 1 - moves.sum(axis=1), ones, 0 * ones, *band, np.inf)


def by_fronts(chain):
    ordering = nested_dissection(chain.pattern())
    return FrontFactors(chain, ordering, plan_fronts(chain, ordering, 1e9))


@pytest.mark.parametrize("factorise", [BandFactors, by_fronts])
@pytest.mark.parametrize("n", [7, 400])
@pytest.mark.parametrize("shape", SHAPES)
def test_elimination_matches_a_dense_solve(shape, n, factorise):
    rng = np.random.default_rng(n)
    moves = 0.99 * random_moves(shape, n, rng)
    moves.setdiag(0)
    moves.eliminate_zeros()
    factors, right, dense = factorise(chain_with(moves)), rng.normal(size=n), np.eye(n) - moves
    assert factors.solve(right) == pytest.approx(np.linalg.solve(dense, right), abs=1e-11)
    turned = factors.solve(right, transposed=True)
    assert turned == pytest.approx(np.linalg.solve(dense.T, right), abs=1e-11)


@pytest.mark.slow
@pytest.mark.parametrize("discount", [0.9, 0.9999])
@pytest.mark.parametrize("shape", SHAPES)
def test_values_visits_and_the_optimum_match_dense_policy_iteration(shape, discount):
    n, rng = 1600, np.random.default_rng(1)
    P, R = [random_moves(shape, n, rng) for _ in range(3)], rng.normal(size=(n, 3))
    env, dense = from_arrays(P, R, discount), np.stack([each.toarray() for each in P])
    mixed, result = np.eye(n) - discount * dense.mean(axis=0), evaluate(env, "random")
    close = {"abs": 1e-10 / (1 - discount)}
    assert result.values == pytest.approx(np.linalg.solve(mixed, R.mean(axis=1)), **close)
    assert result.visits == pytest.approx(np.linalg.solve(mixed.T, np.eye(n)[0]), **close)

    best = solve(env)
    policy = best.predict(np.arange(n))[0]
    v = np.linalg.solve(np.eye(n) - discount * dense[policy, range(n)], R[range(n), policy])
    assert best.values == pytest.approx(v, **close)
    assert (R.T + discount * dense @ v).max(axis=0) == pytest.approx(v, **close)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [("band", {"BandFactors"}), ("ring", {"FrontFactors"}), ("random", set())],
)
def test_only_chains_that_mix_slowly_are_eliminated(shape, expected, monkeypatch):
    made, factorise = set(), solver.LinearSolver._factorise

    def noting(self, chain):
        made.add(type(factors := factorise(self, chain)).__name__)
        return factors

    monkeypatch.setattr(solver.LinearSolver, "_factorise", noting)
    rng = np.random.default_rng(0)
    solve(from_arrays([random_moves(shape, 20_000, rng)], rng.random(20_000), 1 - 1e-5))
    assert made == expected


def test_a_long_forest_is_solved_in_few_rounds(monkeypatch):
    """Let it grow, at the risk of fire, or cut it for 1. Only the oldest forest pays for itself."""
    n, fire, discount, s = 30_000, 1e-4, 0.99999, np.arange(30_000)
    older, felled = (
        sparse.csr_array((np.ones(n), (s, t)), (n, n)) for t in ((s + 1).clip(max=n - 1), 0 * s)
    )
    R = np.stack([40.0 * (s == n - 1), s > 0], axis=1)
    rounds, solve_chain = [], solver.LinearSolver.solve
    monkeypatch.setattr(
        solver.LinearSolver, "solve", lambda *given: rounds.append(1) or solve_chain(*given)
    )
    best = solve(from_arrays([(1 - fire) * older + fire * felled, felled], R, discount))
    assert best.value == pytest.approx(40 * (discount * (1 - fire)) ** (n - 1) / (1 - discount))
    assert len(rounds) < 100


def test_a_graph_without_small_cuts_is_not_whittled_down():
    moves = random_moves("random", 20_000, np.random.default_rng(0))
    moves.setdiag(0)
    moves.eliminate_zeros()
    assert np.diff(nested_dissection((moves + moves.T).astype(bool)).bounds).max() > 2000


@pytest.mark.filterwarnings("error::exactgym.InexactWarning")
def test_long_play_in_a_chain_too_dense_to_eliminate():
    moves = random_moves("random", 50_000, np.random.default_rng(0))
    result = evaluate(from_arrays([moves], np.ones(50_000), 1, start=1, terminal=[0]), "random")
    assert result.episode_length == pytest.approx(result.value, rel=1e-10) and result.value > 1e4


def test_a_chain_whose_factors_would_not_fit_is_iterated(monkeypatch):
    rng = np.random.default_rng(0)
    arrays = [random_moves("grid", 10_000, rng)], rng.random(10_000), 0.9999
    roomy = evaluate(from_arrays(*arrays), "random")
    monkeypatch.setenv("EXACTGYM_MEMORY_GB", "0.0072")  # the table takes nearly all
    monkeypatch.setattr(solver, "FrontFactors", None)
    tight = evaluate(from_arrays(*arrays), "random")
    assert tight.values == pytest.approx(roomy.values, rel=1e-10)
    assert tight.episode_length == np.inf


def leaky_chain(shape, n, discount):
    moves = discount * random_moves(shape, n, np.random.default_rng(n))
    moves.setdiag(0)
    moves.eliminate_zeros()
    return chain_with(moves), np.eye(n) - moves


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("n", [7, 401])
@pytest.mark.parametrize("shape", SHAPES)
def test_bicgstab_matches_a_dense_solve(shape, n, transposed):
    (chain, dense), right = leaky_chain(shape, n, 0.99), np.random.default_rng(0).normal(size=n)
    *_, (change, _, left) = IncompleteFactors(chain).corrections(right, 1e-13, transposed)
    expected = np.linalg.solve(dense.T if transposed else dense, right)
    assert left <= 1e-13 and change() == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("discount", [0.9, 1 - 1e-7])
def test_sweeps_of_a_chain_that_mixes_fast_are_few_at_any_discount(discount):
    n, rng = 1000, np.random.default_rng(0)
    after = (np.arange(n) + rng.integers(1, n, size=(8, n))) % n
    moves = sparse.csr_array((np.full(8 * n, discount / 8), (np.tile(range(n), 8), after.ravel())))
    chain, dense, right = chain_with(moves), np.eye(n) - moves, rng.random(n)
    values, sweeps = Relaxation(chain).values(chain, right, np.zeros(n), 0.0, 0.0)
    assert sweeps < 30 and values == pytest.approx(np.linalg.solve(dense, right), rel=1e-7)
    assert relaxed_visits(chain, right) == pytest.approx(np.linalg.solve(dense.T, right), rel=1e-7)


def test_sweeps_give_up_soon_on_a_grid():
    chain, right = leaky_chain("grid", 2500, 0.9999)[0], np.random.default_rng(0).random(2500)
    values, sweeps = Relaxation(chain).values(chain, right, np.zeros(2500), 0.0, 0.0)
    assert values is None and sweeps < 10


def test_a_chain_that_would_fill_in_is_not_eliminated_for_following_one_that_was(monkeypatch):
    n, rng = 20_000, np.random.default_rng(0)
    P, R = [random_moves(shape, n, rng) for shape in ("ring", "random")], rng.random((n, 2))
    env = from_arrays(P, R, 1 - 1e-6)
    evaluate(env, np.zeros(n, int))
    monkeypatch.setattr(solver, "FrontFactors", None)
    v = evaluate(env, np.ones(n, int)).values
    assert R[:, 1] + (1 - 1e-6) * P[1] @ v == pytest.approx(v, rel=1e-13)


@pytest.mark.filterwarnings("error::exactgym.InexactWarning")
def test_visits_to_parts_that_play_seldom_reaches_need_no_elimination(monkeypatch):
    n, rng = 2000, np.random.default_rng(0)
    s = np.arange(n)
    after = np.vstack([s // 400 * 400 + rng.integers(400, size=(4, n)), rng.integers(n, size=n)])
    odds = np.repeat([0.99 / 4] * 4 + [1e-7], n)
    moves = sparse.csr_array((odds, (np.tile(s, 5), after.ravel())), (n, n))
    P = sparse.block_array([[moves, 1 - moves.sum(axis=1)[:, None]], [None, np.ones((1, 1))]])
    monkeypatch.setattr(solver.LinearSolver, "affordable_factors", lambda *_: None)
    visits = evaluate(from_arrays([P], np.append(np.ones(n), 0), 1), "random").visits
    expected = np.linalg.solve((np.eye(n) - moves).T, np.eye(1, n)[0])
    assert visits[:n] == pytest.approx(expected, rel=1e-7, abs=1e-18)
