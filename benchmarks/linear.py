"""SciPy's linear solvers as peers of `evaluate`: the values and visits of the random policy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from ordinary import Arrays
from peers import Method
from scipy import sparse
from scipy.sparse import linalg

from measure import Work


def _random_policy(arrays: Arrays) -> tuple[sparse.csc_matrix, Any, Any]:
    """A, r and b such that A · values = r and Aᵀ · visits = b, starting from state 0."""
    P, R, discount = arrays
    moves = sum(P) / len(P) @ sparse.diags(np.where(arrays.ends, 0, discount))
    return sparse.csc_matrix(sparse.identity(len(R)) - moves), R.mean(axis=1), np.eye(1, len(R))[0]


def superlu(ordering: str, arrays: Arrays) -> Work:
    """What QuantEcon's `evaluate_policy` calls, with the factors used again for the visits."""
    A, r, b = _random_policy(arrays)

    def work() -> Any:
        factors = linalg.splu(A, ordering)
        return np.stack([factors.solve(r), factors.solve(b, "T")])

    return work


def krylov(method: Callable[..., Any], arrays: Arrays) -> Work:
    A, r, b = _random_policy(arrays)
    first = np.random.default_rng(0).random(len(r))  # from zeros, BiCGSTAB breaks down on `b`

    def solved(matrix: Any, known: Any) -> Any:
        x, _ = method(matrix, known, first, rtol=1e-12)
        converged = np.linalg.norm(matrix @ x - known) <= 1e-11 * np.linalg.norm(known)
        return x if converged else np.full_like(x, np.nan)

    return lambda: np.stack([solved(A, r), solved(A.T, b)])


EVALUATORS: dict[str, Method] = {
    "SciPy's BiCGSTAB": partial(krylov, partial(linalg.bicgstab, maxiter=2_000)),
    "SciPy's GMRES": partial(krylov, partial(linalg.gmres, restart=50, maxiter=10)),
    **{
        f"SciPy's SuperLU, {ordering}": partial(superlu, ordering)
        for ordering in ("COLAMD", "MMD_AT_PLUS_A", "NATURAL")
    },
}
