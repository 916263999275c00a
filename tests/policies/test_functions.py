import numpy as np
import pytest

from exactgym import InputError, evaluate
from helpers import case


@pytest.mark.parametrize(
    ("name", "policy", "message"),
    [
        ("race", "rule-of-tumb", "Did you mean 'rule-of-thumb'"),
        ("race", 3, "Give a policy's name"),
        ("race", lambda o: np.full((len(o), 3), np.nan), "At 0-0 .*NaN"),
        ("race", lambda o: np.full((len(o), 3), 0.5), "sum to 1"),
        ("race", lambda o: np.tile([1.5, -0.5, 0], (len(o), 1)), "from 0 to 1"),
        ("race", lambda o: np.full(len(o), 3), "from 0 to 2"),
        ("race", lambda o: np.zeros(len(o)), "float64 of shape"),
        ("race", lambda o: 0, r"shape \(\)"),
        ("trial", lambda o: np.zeros(len(o)), r"shape \(3, 1\)"),
        ("trial", lambda o: np.full((len(o), 1), np.nan), "NaN"),
        ("trial", lambda o: np.full((len(o), 1), 2.0), "from -1 to 1"),
    ],
)
def test_a_bad_policy_is_explained(name, policy, message):
    with pytest.raises(InputError, match=message):
        evaluate(case(name), policy)
