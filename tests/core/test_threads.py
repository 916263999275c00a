import multiprocessing
import threading

import numpy as np
import pytest

from exactgym.core import threads
from exactgym.experiments.executors.local import LocalWorkers
from helpers import python

SOLVE = """
import hashlib, numpy as np, exactgym
from scipy import sparse

rng, found = np.random.default_rng(0), hashlib.sha256()
for n, width, discount in (90_000, 10, 0.99), (260 * 260, 4, 0.99999):
    s, P = np.arange(n), []
    for _ in range(3):
        near = (s + np.array([[-260], [-1], [1], [260]])).clip(0, n - 1)
        after = near if width == 4 else rng.integers(n, size=(width, n))
        odds = rng.dirichlet(np.full(width, 50), n).T
        P.append(sparse.csr_array((odds.ravel(), (np.tile(s, width), after.ravel())), (n, n)))
    R = rng.random((n, 3))
    env = exactgym.from_arrays(P, R, discount)
    best, score = exactgym.solve(env), exactgym.evaluate(env, "random")
    q = R + discount * np.stack([p @ best.values for p in P], axis=1)
    assert np.allclose(q.max(axis=1), best.values, rtol=1e-13)
    figures = best.value, best.error, score.value, score.error, score.optimal_share
    for each in best.values, score.values, score.visits, np.array(figures):
        found.update(each.tobytes())
print(found.hexdigest(), len(__import__("threading").enumerate()) > 1)
"""


@pytest.mark.slow
def test_no_bit_of_a_result_depends_on_the_threads(monkeypatch):
    answers = []
    for count in "13":
        for name in (*threads.THREAD_VARIABLES, "OPENBLAS_NUM_THREADS"):
            monkeypatch.setenv(name, count)
        answers.append(python(SOLVE).split())
    (one, one_has_threads), (three, three_has_threads) = answers
    assert one == three and (one_has_threads, three_has_threads) == ("False", "True")


@pytest.mark.parametrize(
    ("numba", "openmp", "expected"), [("2", "1", 2), ("", " 3,2", 3), ("0", "", 1), ("64", "", 4)]
)
def test_the_limit_is_read_from_the_usual_variables(numba, openmp, expected, monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", numba)
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    assert threads.thread_limit() == expected


def meet():
    """Return only if two jobs really run at once."""
    barrier = threading.Barrier(2, timeout=20)
    return sorted(threads.together([barrier.wait, barrier.wait]))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_threads_of_its_own(monkeypatch):
    monkeypatch.setattr(threads, "thread_limit", lambda: 2)
    assert meet() == [0, 1]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(meet) == [0, 1]


def test_parts_cover_every_row_once_and_pass_errors_on(monkeypatch):
    monkeypatch.setattr(threads, "thread_limit", lambda: 3)
    assert np.concatenate(threads.in_parts(np.arange, 10, 10**7)).tolist() == list(range(10))
    assert threads.in_parts(range, 10, 1000) == [range(10)]
    with pytest.raises(ZeroDivisionError):
        threads.in_parts(lambda _, stop: 1 / (stop - 10), 10, 10**7)


@pytest.mark.slow
def test_a_studys_worker_keeps_to_one_thread(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "4")
    workers = LocalWorkers(1)
    try:
        workers._assign(threads.thread_limit, 0)
        while not (answers := list(workers._answers())):
            pass
    finally:
        workers.close()
    assert answers == [(0, 1, None)]
