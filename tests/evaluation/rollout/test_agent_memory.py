"""What an agent keeps between calls is noticed, and is put back after our checks."""

import io
import itertools
from contextlib import suppress

import gymnasium as gym
import numpy as np
import pytest

from exactgym import InputError, estimate, evaluate, solve


class PaysTheAction(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, float(action), True, False, {}


class RoundRobin:
    def __init__(self, turns, used):
        self.turns = turns()
        for _ in range(used):
            next(self.turns)

    def __call__(self, observations):
        return np.array([next(self.turns) % 3 for _ in observations])


@pytest.mark.parametrize("used", [0, 1, 4])
@pytest.mark.parametrize(
    "turns",
    [
        lambda: itertools.cycle([0, 1, 2]),
        lambda: itertools.cycle([0]),  # it is always at the start of a round
        itertools.count,
        lambda: iter(range(10**6)),
    ],
)
def test_an_iterator_goes_on_as_if_it_had_never_been_checked(turns, used):
    agent = RoundRobin(turns, used)
    with suppress(InputError):  # it is refused, unless all its turns are alike
        evaluate(PaysTheAction(), agent)
    played = estimate(PaysTheAction(), agent, episodes=30, seed=0).to_frame()["return"]
    assert played.tolist() == RoundRobin(turns, used)(range(30)).tolist()


def test_solving_leaves_an_environments_iterators_where_they_were():
    class Labels(PaysTheAction):
        def __init__(self):
            self.colours, self.names = itertools.cycle("rgb"), map(str, itertools.count())
            self.log = io.StringIO()

        def step(self, action):
            return 0, float(action), True, False, {"label": next(self.names) + next(self.colours)}

    env = Labels()
    assert solve(env).value == 2
    assert [env.step(0)[4], env.step(0)[4]] == [{"label": "0r"}, {"label": "1g"}]


def test_a_policy_may_answer_in_a_buffer_that_it_reuses():
    buffer = np.zeros(10_000, int)

    def policy(scores):
        buffer[: len(scores)] = scores[:, 0] < scores[:, 1]
        return buffer[: len(scores)]

    race = gym.make("exactgym/DiceRace-v0", target=8, observation="scores")
    assert evaluate(race, policy).value == evaluate(race, lambda s: 1 * (s[:, 0] < s[:, 1])).value


@pytest.mark.slow
def test_a_jax_policy_that_keeps_a_key_is_refused_however_seldom_it_explores():
    import jax

    explore = jax.jit(lambda key, seen: jax.random.bernoulli(key, 1e-9, seen.shape).astype(int))

    class Splits:
        key = jax.random.key(0)

        def __call__(self, observations):
            self.key, draw = jax.random.split(self.key)
            return explore(draw, observations)

    class Folds:
        key, calls = jax.random.PRNGKey(0), 0

        def __call__(self, observations):
            self.calls += 1
            return explore(jax.random.fold_in(self.key, self.calls), observations)

    class Logs:
        calls = 0

        def __call__(self, observations):
            self.calls, self.last = self.calls + 1, jax.numpy.asarray(observations)
            return jax.numpy.full(len(observations), 2)

    for agent in (Splits(), Folds()):
        with pytest.raises(InputError, match="random key"):
            evaluate(PaysTheAction(), agent)
        assert vars(agent) == {}
    assert evaluate(PaysTheAction(), Logs()).value == 2
