import gymnasium as gym
import numpy as np
import pytest

from exactgym import InputError, evaluate, solve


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


def test_environments_without_a_true_table_are_refused():
    with pytest.raises(InputError, match="no transition table"):
        solve(gym.make("CartPole-v1"))
    with pytest.raises(InputError, match="fickle_passenger"):
        solve(gym.make("Taxi", fickle_passenger=True))
