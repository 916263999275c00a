"""The belief update, held to the tiger problem worked by hand."""

import numpy as np
import pytest

from exactgym.exact.tables.beliefs import PointUpdate, joint_outcomes, posterior


def test_two_growls_from_the_left_multiply_the_odds():
    # State 2 · side + growl. Listening costs 1, and names the tiger's side 85 times in 100.
    def listen(state):
        side = state // 2
        return [(0.85, 3 * side, -1.0), (0.15, 1 + side, -1.0)]

    belief = {0: 0.5, 2: 0.5}
    for _ in range(2):
        joint = joint_outcomes(listen, ["left", "right"] * 2, belief.items())
        assert sum(sum(each.values()) for each in joint.values()) == pytest.approx(1)
        belief = posterior(joint["left", -1.0])
    assert belief[0] / belief[2] == pytest.approx((0.85 / 0.15) ** 2)


def test_a_sure_belief_stays_sure_unless_two_states_share_a_signal():
    update = PointUpdate(np.array([0, 0, 1, 1]), np.array([7, 8, 7, 7]), np.array([3, 4, 3, 5]))
    assert update(np.array([0, 0, 0]), np.array([8, 7, 9])).tolist() == [4, 3, -1]
    assert update.ambiguous.tolist() == [1]
