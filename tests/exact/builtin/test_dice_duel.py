import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

import exactgym
from exactgym import exact
from helpers import make


def score(mine, theirs):
    return np.mean([(a > b) + (a == b) / 2 for a in mine for b in theirs])


@given(st.lists(st.lists(st.integers(0, 6), min_size=1, max_size=4), min_size=1, max_size=6))
def test_the_duels_equilibrium_is_unbeaten_and_has_the_most_entropy(dice):
    table = np.array([[score(a, b) for b in dice] for a in dice])
    duel = exact.dice_duel(dice)
    assert duel.scores == pytest.approx(table, abs=1e-15)
    p = duel.equilibrium
    assert (table @ p).max() <= 0.5 + 1e-12
    assert p.sum() == pytest.approx(1)
    # Entropy is concave, so p is its maximum if no other equilibrium lies uphill.
    uphill = np.where(p > 0, -np.log(p + (p == 0)), 1e3)
    other = optimize.linprog(-uphill, table - 0.5, np.zeros(len(p)), [np.ones(len(p))], [1])
    assert uphill @ other.x <= uphill @ p + 1e-5


def test_efrons_dice_form_a_ring():
    duel = exact.dice_duel("efron")
    assert duel.cycles(4) == [duel.names]
    triples = [
        t
        for t in itertools.permutations(range(4), 3)
        if t[0] == min(t)
        and all(duel.scores[a, b] > 0.5 + 1e-9 for a, b in zip(t, t[1:] + t[:1], strict=True))
    ]
    assert duel.cycles(3) == [tuple(duel.names[i] for i in t) for t in triples]
    best = exactgym.solve(make("DiceDuel", dice="efron"))
    assert best.q_values(best.observations)[0] == pytest.approx([0.5] * 4, abs=1e-12)


def test_with_zero_faces_every_die_is_beaten():
    assert exact.dice_duel("equal-sum").beats.any(axis=0).all()
    env = make("DiceDuel", opponent="0,0,3,6,6,6")
    assert exactgym.evaluate(env, "standard").value == pytest.approx(17 / 36, abs=1e-14)
    assert exactgym.exploitability(env, "equilibrium") == pytest.approx(0, abs=1e-12)
