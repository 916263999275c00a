import numpy as np
import pytest
from scipy import sparse

import exactgym
from helpers import make


@pytest.mark.slow
def test_pig_to_100_matches_the_published_and_reference_values():
    assert exactgym.solve(make("Pig", opponent="optimal")).value == pytest.approx(
        0.5305927252737, abs=1e-10
    )
    result = exactgym.evaluate(make("Pig"), "equilibrium")
    assert [result.value, result.optimal] == pytest.approx([0.571498430, 0.587367621], abs=1e-9)


def test_pig_matches_open_spiels_rules():
    import pyspiel

    states = [pyspiel.load_game("pig", {"winscore": 10}).new_initial_state()]
    number, moves = {str(states[0]): 0}, []
    for i, state in enumerate(states):
        options = (
            state.chance_outcomes()
            if state.is_chance_node()
            else [(a, 1) for a in state.legal_actions()]
        )
        for k, (action, p) in enumerate(options):
            child = state.child(action)
            if number.setdefault(str(child), len(states)) == len(states):
                states.append(child)
            for slot in (0, 1) if state.is_chance_node() or len(options) == 1 else (k,):
                moves.append((p, 2 * i + slot, number[str(child)]))
    p, rows, columns = zip(*moves, strict=True)
    step = sparse.csr_array((p, (rows, columns)), (2 * len(states), len(states)))
    paid = np.array([s.is_terminal() and s.returns()[0] > 0 for s in states])
    second, v = np.array([s.current_player() == 1 for s in states]), np.zeros(len(states))
    for _ in range(2000):
        q = (step @ v).reshape(-1, 2)
        v = paid + np.where(second, q.min(axis=1), q.max(axis=1))
    assert exactgym.solve(make("Pig", target=10, opponent="optimal")).value == pytest.approx(
        v[0], abs=1e-10
    )
