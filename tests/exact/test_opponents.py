from dataclasses import dataclass, replace

import gymnasium as gym
import numpy as np
import pytest
import torch

import exactgym
from exactgym import InputError, Outcome


@dataclass(frozen=True)
class Stones(exactgym.VectorGame):
    """Take one or two stones; whoever takes the last wins. The giant always takes three."""

    most: int = 2

    players, total = 2, 1.0

    @property
    def actions(self):
        return tuple(f"take {n + 1}" for n in range(self.most))

    def openings(self):
        yield Outcome(1.0, (7,))

    def seeds(self):
        return np.arange(1, 8)[None, :: 1 if self.most == 2 else -1]

    def outcomes(self, state, action):
        left = np.maximum(state[0] - action - 1, 0)
        yield Outcome(1.0, (left,), left == 0, ends=left == 0, passes=True)

    def policies(self):
        return {"giant": lambda state: np.full(state.shape[1], 2)} if self.most == 3 else {}

    def hosting(self, opponent):
        return replace(self, most=3) if opponent == "giant" else self


def test_a_users_game_hosts_an_opponent_of_any_name():
    env = gym.make(exactgym.register(Stones), opponent="Giant")
    # Taking two, the giant leaves me two. Taking one, I face three and cannot take the last.
    assert exactgym.solve(env).value == 1
    assert exactgym.evaluate(env, lambda seen: np.zeros(len(seen), int)).value == 0
    with pytest.raises(InputError, match="Unknown opponent 'dwarf'"):
        gym.make("exactgym/Stones-v0", opponent="dwarf")


def test_a_host_may_be_a_fresh_copy_and_a_guest_may_have_capitals():
    class Fresh(Stones):
        def policies(self):
            return {"Big_One": super().policies()["giant"]} if self.most == 3 else {}

        def hosting(self, opponent):
            return replace(self, most=3 if opponent == "Big_One" else 2)

    env_id = exactgym.register(Fresh)
    values = [exactgym.solve(gym.make(env_id, opponent=o)).value for o in ("Big_One", "optimal")]
    assert values == [1, 1]  # against a perfect player I take one, and leave six


def test_the_equilibrium_follows_the_state_where_a_host_numbers_states_otherwise():
    env = gym.make(exactgym.register(Stones), opponent="giant")
    stones = exactgym.solve(env).observations[:, 0]
    leave_a_multiple_of_three = exactgym.evaluate(env, lambda seen: 1 * (seen[:, 0] % 3 == 2))
    assert stones.tolist() == [7, 6, 5, 4, 3, 2, 1]
    assert np.array_equal(
        exactgym.evaluate(env, "equilibrium").values, leave_a_multiple_of_three.values
    )


def test_a_sequential_module_is_an_opponent_and_not_a_list_of_layers():
    net = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.Softmax(dim=1))
    net[0].weight.data.zero_()
    net[0].bias.data = torch.tensor([-200.0, 0.0, -200.0])
    against = (
        gym.make("exactgym/DiceRace-v0", target=8, observation="scores", opponent=each)
        for each in (net, "risky")
    )
    assert exactgym.solve(next(against)).value == pytest.approx(exactgym.solve(next(against)).value)
