import numpy as np
import pytest
from scipy import sparse

from exactgym import from_arrays, solve
from helpers import random_mdp


def test_every_layout_of_arrays_means_the_same():
    P, R, _ = random_mdp(5)
    by_state, full = R[:, 0], np.broadcast_to(R[:, :1], P.shape)
    forms = [
        (P, by_state),
        (P.tolist(), np.tile(R[:, :1], len(P))),
        ([sparse.csr_matrix(p) for p in P], full),
        (P, [sparse.coo_array(r) for r in full]),
    ]
    values = [solve(from_arrays(*form, 0.9, start=1)).value for form in forms]
    assert values == pytest.approx([solve(from_arrays(P, by_state, 0.9)).values[1]] * 4, abs=1e-12)
