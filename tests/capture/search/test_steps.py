"""Time limits and step counters cost no more runs than they must, and change no value."""

from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit

import brute_force
from exactgym import evaluate, from_env, solve
from exactgym.capture.search.expansions import Expansions


def free(steps):
    return 0


class Hall(gym.Env):
    """Walk to the end of a slippery hall, which pays `pay(steps)`. With `is_dark` it is unseen."""

    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2)

    def __init__(self, pay, limit, is_dark=False, toll=free):
        self.pay, self.limit, self.is_dark, self.toll = pay, limit, is_dark, toll

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.steps = int(self.np_random.integers(2)), 0
        return 0 if self.is_dark else self.x, {}

    def step(self, action):
        self.steps += 1
        if action and (self.is_dark or self.np_random.choice([0, 1], p=[0.25, 0.75])):
            self.x += 1
        reward = self.pay(self.steps) if self.x == 3 else self.toll(self.steps)
        return 0 if self.is_dark else self.x, reward, self.x == 3, self.steps >= self.limit, {}


@pytest.fixture
def listed(monkeypatch):
    """How many times an action's outcomes were listed, by search."""
    counts, outcomes = Counter(), Expansions.outcomes

    def counted(expansions, *arguments):
        counts[expansions] += 1
        return outcomes(expansions, *arguments)

    monkeypatch.setattr(Expansions, "outcomes", counted)
    return counts


PAYS = {
    "as MiniGrid": lambda steps: 1 - 0.9 * (steps / 200),
    "cast": lambda steps: float(10 - steps / 7),
    "a power": lambda steps: 0.9**steps,
    "an inverse": lambda steps: 1 / steps,
    "NumPy": lambda steps: np.float32(2) * np.exp(-0.1 * steps),
    "the count": lambda steps: 50 - steps,
}


@pytest.mark.parametrize("pay", PAYS.values(), ids=PAYS)
def test_a_count_that_only_the_last_reward_reads_does_not_multiply_the_runs(pay, listed):
    # The kth of the moves that are needed comes on step n with a negative binomial chance.
    def from_start(needed):
        ways = {2: lambda n: n - 1, 3: lambda n: (n - 1) * (n - 2) / 2}[needed]
        chances = {n: ways(n) * 0.75**needed * 0.25 ** (n - needed) for n in range(needed, 201)}
        return sum(p * float(pay(n)) for n, p in chances.items())

    value = evaluate(Hall(pay, 200), lambda observations: np.ones(len(observations), int)).value
    assert value == pytest.approx((from_start(2) + from_start(3)) / 2, abs=1e-12)
    assert max(listed.values()) <= 2 * 3 * 2  # each state and action, and again on the last step


def half(steps):
    return steps / 2


def floored(steps):
    return max(0, 3 - steps / 2)


def probed(steps):
    try:
        _ = 1 / (steps - 4), 1 / (0.5 * steps - 2.5)
    except ZeroDivisionError:
        return 7
    return 1


def guarded(steps):
    try:
        return 1 / (steps - 4)
    except ZeroDivisionError:
        return 7


@pytest.mark.slow
@pytest.mark.parametrize("is_dark", [False, True])
@pytest.mark.parametrize("outer_limit", [None, 3, 5, 9])
@pytest.mark.parametrize(
    ("pay", "toll"), [(half, free), (free, half), (floored, free), (guarded, free), (probed, half)]
)
def test_rewards_by_the_step_match_brute_force(pay, toll, outer_limit, is_dark):
    env = Hall(pay, 5, is_dark, toll)
    env = env if outer_limit is None else TimeLimit(env, outer_limit)
    assert solve(env).high == pytest.approx(brute_force.best_value(env), abs=1e-12)


class Climb(gym.Env):
    """A height with no top, whose masks cannot be asked for after the third step."""

    observation_space, action_space = gym.spaces.Discrete(9), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.height = 0
        return 0, {}

    def step(self, action):
        self.height += 1 + action
        return self.height, self.height % 3, False, False, {}

    def action_masks(self):
        return np.ones((5, 2), bool)[self.height]


def test_no_state_past_a_time_limit_is_asked_about():
    assert solve(TimeLimit(Climb(), 3)).value == 2 + 1 + 2


def test_a_time_limit_costs_no_second_pass(listed):
    env = Hall(free, float("inf"))
    copy = from_env(RecordEpisodeStatistics(TimeLimit(env, 50)))
    assert copy.spec.max_episode_steps == 50
    assert max(listed.values()) == 3 * 2


class Impatient(gym.RewardWrapper):
    def reward(self, reward):
        return 20 * reward - self.env._elapsed_steps


def test_a_wrapper_may_read_the_time_limits_count():
    env = Impatient(TimeLimit(Hall(half, 1000), 4))
    assert solve(env).value == pytest.approx(brute_force.best_value(env), abs=1e-12)
