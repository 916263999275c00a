import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.envs.toy_text import FrozenLakeEnv, TaxiEnv

from exactgym import InputError, evaluate, solve


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:infinite horizon")
@pytest.mark.parametrize("name", ["FrozenLake-v1", "FrozenLake8x8-v1", "Taxi"])
def test_toy_text_games_are_solved_with_their_time_limit(name):
    env = gym.make(name)
    table, limit, v = env.unwrapped.P, env.spec.max_episode_steps, np.zeros(env.observation_space.n)
    for _ in range(limit):
        v = np.array(
            [
                max(
                    sum(p * (r + v[t] * (not done)) for p, t, r, done in each)
                    for each in table[s].values()
                )
                for s in range(len(v))
            ]
        )
    best = solve(env)
    assert best.value == pytest.approx(env.unwrapped.initial_state_distrib @ v, abs=1e-10)
    assert (
        best.horizon,
        "knows the step" in best.note,
        "knows the step" in repr(evaluate(env, best)),
    ) == (limit, True, True)
    assert evaluate(env, best).regret == pytest.approx(0, abs=1e-10)


class Holes(FrozenLakeEnv):
    def step(self, action):
        seen, reward, over, *rest = super().step(action)
        return seen, reward - (over and not reward), over, *rest


class RareToll(FrozenLakeEnv):
    def step(self, action):
        seen, reward, *rest = super().step(action)
        return seen, reward - 1e6 * (self.np_random.random() < 1e-8), *rest


@pytest.mark.slow
def test_a_step_that_departs_from_p_is_captured():
    charged = FrozenLakeEnv()
    for row in charged.P.values():
        for a in row:
            row[a] = [(p, t, r - (done and not r), done) for p, t, r, done in row[a]]
    result = evaluate(Holes(), "random")
    assert result.value == pytest.approx(evaluate(charged, "random").value, abs=1e-10)
    assert result.value < -0.9 and "captured" in result.note
    assert solve(RareToll(is_slippery=False)).value == pytest.approx(0.94, abs=1e-12)


def test_a_method_replaced_on_a_stock_environment_is_noticed():
    lake = FrozenLakeEnv(is_slippery=False)
    step = lake.step
    lake.step = lambda action: step(0)
    assert solve(lake).value == 0


@pytest.mark.slow
def test_a_subclass_that_plays_by_p_keeps_its_rows_and_has_its_masks_found():
    class Masked(TaxiEnv):
        def action_masks(self):
            return self.action_mask(self.s).astype(bool)

    class FirstLegal:
        def predict(self, observations, deterministic, action_masks):
            return action_masks.argmax(axis=1), None

    env = gym.wrappers.TimeLimit(Masked(), 20)
    table = np.array([env.unwrapped.action_mask(s).argmax() for s in range(500)])
    result = evaluate(env, FirstLegal())
    assert (len(result.values), "agrees with a capture" in result.note) == (500, True)
    assert result.value == evaluate(env, lambda seen: table[seen]).value


class Table(gym.Env):
    def __init__(self, P, states):
        self.P, self.initial_state_distrib = P, np.eye(states)[0]
        self.observation_space = gym.spaces.Discrete(states)
        self.action_space = gym.spaces.Discrete(1)


class ByTorch(Table):
    """Its step cannot be followed, so sampling is the only check."""

    heads = 0.5

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return (
            0,
            float(torch.nn.functional.dropout(torch.ones(1), self.heads) == 0),
            True,
            False,
            {},
        )


def test_a_table_whose_step_cannot_be_followed_is_held_to_its_frequencies():
    env = ByTorch([[[(0.5, 0, 0, True), (0.5, 0, 1, True)]]], 1)
    assert (solve(env).value, "That is all" in solve(env).note) == (0.5, True)
    env.heads = 0.7
    with pytest.raises(InputError, match="torch"):
        solve(env)


def test_a_table_whose_step_is_a_stub_is_taken_as_given():
    class Unwritten(ByTorch):
        def step(self, action):
            raise NotImplementedError

    assert "taken as given" in solve(Unwritten([[[(1.0, 0, 1, True)]]], 1)).note


def test_p_on_a_wrapper_is_read():
    class Tabled(gym.Wrapper):
        P = [[[(1.0, 1, 3, True)]]]  # noqa: RUF012

    best = solve(Tabled(Table(None, 2)))
    assert (best.value, "taken as given" in best.note) == (3, True)


LAST = [[(1.0, 1, -1, True)]]


@pytest.mark.parametrize(
    "P",
    [
        [LAST, [[(1.0, 1, 1, False)]]],
        [LAST, [[(1.0, 1, 0, True)]], [[(1.0, 2, -1, False)]]],
        [LAST, [[]]],
        [LAST, [[(0.5, 7, np.nan, True)]]],
        {0: LAST},
    ],
)
def test_rows_that_play_never_uses_do_no_harm(P):
    assert solve(Table(P, max(2, len(P)))).value == -1


def test_rows_that_play_never_uses_keep_their_values_where_they_have_any():
    assert solve(Table([LAST, [[(1.0, 1, 1)]]], 2), discount=0.5).values == pytest.approx([-1, 2])


@pytest.mark.parametrize(
    ("P", "reason"),
    [([[[(1.0, (0, 1), -1, True)]]], r"\(0, 1\)"), ([[[(1.0, 1, 0, False)]]], "state 1, action 0")],
)
def test_a_fault_in_a_row_that_play_uses_is_named(P, reason):
    with pytest.raises(InputError, match=reason):
        solve(Table(P, 2))


@pytest.mark.parametrize("odds", [np.float32([0.1, 0.2, 0.7]), [0.8, 0.2, 1 - 0.8 - 0.2]])
def test_rounding_in_a_table_is_made_good(odds):
    env = Table([[[(p, t, 1, False) for t, p in enumerate(odds)]]] * 3, 3)
    env.initial_state_distrib = odds
    assert solve(env, discount=0.99).value == pytest.approx(100, abs=1e-9)
