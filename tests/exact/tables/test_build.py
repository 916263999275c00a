from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest

import exactgym
from exactgym import InputError, Outcome, solve
from helpers import Gambler


def test_a_vectorised_game_is_the_same_game():
    @dataclass(frozen=True)
    class FastGambler(exactgym.VectorGame):
        masked = True
        actions = tuple(map(str, range(1, 51)))

        def openings(self):
            yield Outcome(1.0, (37,))

        def legal(self, state):
            return np.arange(1, 51) <= np.minimum(state[0], 100 - state[0])[:, None]

        def outcomes(self, state, action):
            up, down = state[0] + action + 1, state[0] - action - 1
            yield Outcome(0.4, (up,), up == 100, up == 100)
            yield Outcome(0.6, (down,), ends=down == 0)

    assert solve(gym.make(exactgym.register(FastGambler))).value == pytest.approx(
        solve(Gambler(start=37)).value, abs=1e-10
    )


@pytest.mark.slow
def test_a_vectorised_game_whose_states_never_end_is_refused():
    class Onward(exactgym.VectorGame):
        actions = ("on",)

        def openings(self):
            yield Outcome(1.0, (0,))

        def outcomes(self, state, action):
            yield Outcome(1.0, (state[0] + 1,))

    with pytest.raises(InputError, match="may never end"):
        solve(Onward)
    with pytest.raises(InputError, match="two-player VectorGame"):
        solve(type("Pair", (Onward,), {"players": 2, "discount": 0.9}))


def test_a_seed_lookup_stays_in_its_box_whatever_marks_an_ending():
    from exactgym.exact.tables.build import _among_seeds, _boxed

    after, known = np.array([[[1, 1, 1, 9, -9], [0, 1, -(2**40), 0, 0]]]), np.empty((1, 5), int)
    _among_seeds(after, *_boxed(np.array([[0, 1, 2]]), 1), known)
    assert known.tolist() == [[1, -1, -1, -1, -1]]


@pytest.mark.parametrize("shape", [lambda p, n: p, lambda p, n: np.full(n, p)])
def test_a_vectorised_probability_that_rounding_made_negative_is_zero(shape):
    def stairs(rest):
        class Stairs(exactgym.VectorGame):
            actions = ("climb",)

            def openings(self):
                yield Outcome(1.0, (0,))
                yield Outcome(rest, (-5,))

            def outcomes(self, state, action):
                yield Outcome(0.8, (state[0] + 1,), 1, state[0] == 3)
                yield Outcome(0.2, state, ends=True)
                yield Outcome(shape(rest, state.shape[1]), (state[0] - 1,))

        return solve(Stairs)

    assert stairs(1 - 0.8 - 0.2).values.tolist() == stairs(0.0).values.tolist()


@pytest.mark.parametrize("listed", [0, 100, 6000])
def test_states_are_numbered_as_they_are_met_whatever_the_seeds_cover(listed):
    class Tree(exactgym.VectorGame):
        """Node n has the children 2n + 1 and 2n + 2, so breadth first they come in order."""

        actions, masked = ("down", "rest"), True

        def openings(self):
            yield Outcome(1.0, (0,))

        def seeds(self):
            return np.arange(listed)[None] if listed else None

        def legal(self, state):
            return np.column_stack([state[0] >= 0, state[0] % 3 == 0])

        def outcomes(self, state, action):
            for child in (2 * state[0] + 1, 2 * state[0] + 2):
                ends = (action == 1) | (child >= 2**14 - 1)
                yield Outcome(0.5, (child,), 1 - action, ends, passes=None)

    best = solve(Tree)
    assert best.value == 14
    assert best.observations[:, 0].tolist() == list(range(2**14 - 1))
