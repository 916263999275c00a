"""Random environments under random wrappers, held to brute force over the same code."""

import random
import zlib

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import brute_force
from exactgym import InputError, evaluate, solve

SIZE, STEPS = 3, 3


class Chain(gym.Env):
    observation_space, action_space = spaces.Discrete(SIZE), spaces.Discrete(2)

    def __init__(self, start, noise, pay, clock):
        self.start, self.noise, self.pay, self.clock = start, noise, pay, clock
        self.log = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        rng, self.x, self.t, self.total = self.np_random, 0, 0, 0
        self.lucky = self.start == "hidden" and rng.random() < 0.25
        while self.start == "draw again" and self.x == 0:
            self.x = rng.choice([0, 1, 2], p=[0.01, 0.33, 0.66])
        if self.start == "shuffle":
            rng.shuffle(cells := [0, 1, 1])
            self.x = cells[0]
        return self.x, {}

    def step(self, action):
        rng = self.np_random
        move = {
            "none": lambda: 0,
            "threshold": lambda: int(rng.random() >= 0.75),
            "weights": lambda: rng.choice([0, 2], p=[0.9, 0.1]),
            "binomial": lambda: rng.binomial(1, 0.3),
            "global": lambda: np.random.randint(2),  # noqa: NPY002
            "stdlib": lambda: random.choice([0, 1]),
        }[self.noise]()
        self.x, self.t = (self.x + action + move) % SIZE, self.t + 1
        reward = {
            "place": lambda: self.x - 0.5 * action,
            "luck": lambda: (action == self.lucky) + self.x / 4,
            "early": lambda: self.x / self.t,
            "last step": lambda: self.x * (self.t == STEPS),
            "total": lambda: self.x - (self.total > 1),
        }[self.pay]()
        self.total += reward
        self.log.append(self.x)
        late = self.t >= STEPS
        ends = late if self.clock == "terminates" else self.x == 2 and action == 0
        return self.x, reward, ends, late and self.clock == "truncates", {"total": self.total}


class WithTable(Chain):
    """Its `P` is right only for the plainest settings."""

    def __init__(self, *parts):
        super().__init__(*parts)
        self.initial_state_distrib = np.eye(SIZE)[0]
        self.P = [
            [[(1.0, (x + a) % SIZE, (x + a) % SIZE - a / 2, x == 2 and a == 0)] for a in range(2)]
            for x in range(SIZE)
        ]


class Flip(gym.ActionWrapper):
    def action(self, action):
        return 1 - action


class FlipAtOne(gym.ActionWrapper):
    def action(self, action):
        return action ^ (self.unwrapped.x == 1)


class RareSlip(gym.ActionWrapper):
    def action(self, action):
        return action ^ self.np_random.choice([0, 1], p=[1 - 1e-6, 1e-6])


class Late(gym.ActionWrapper):
    def reset(self, **options):
        self.waiting = 0
        return super().reset(**options)

    def action(self, action):
        action, self.waiting = self.waiting, action
        return action


class Forgetful(gym.ActionWrapper):
    """Like `Late`, but one episode's last action is the next one's first."""

    waiting = 0
    action = Late.action


class Shown(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.observation_space = spaces.Box(
            -9, 9, np.shape(self.show(env.observation_space.sample()))
        )

    def observation(self, seen):
        return np.asarray(self.show(seen), np.float32)


class Blur(Shown):
    def show(self, seen):
        return [np.sum(seen) % 2]


class ShowClock(Shown):
    def show(self, seen):
        return np.append(seen, getattr(self.unwrapped, "t", 0))


class Flicker(gym.ObservationWrapper):
    def observation(self, seen):
        return seen * random.choice([0, 1, 1])


class Counting(gym.ObservationWrapper):
    calls = 0

    def observation(self, seen):
        self.calls += 1
        return seen


class RepeatCosts(gym.Wrapper):
    def reset(self, **options):
        self.last = None
        return self.env.reset(**options)

    def step(self, action):
        seen, reward, *rest = self.env.step(action)
        reward, self.last = reward - 0.3 * (action == self.last), action
        return seen, reward, *rest


def sticky(env):
    return wrappers.StickyAction(env, 0.25)


def stacked(env):
    return wrappers.FrameStackObservation(env, 2)


def repeated(env):
    return wrappers.RepeatAction(env, 2)


WRAPPERS = [Flip, FlipAtOne, RareSlip, Late, Forgetful, Blur, ShowClock, Flicker, Counting]
WRAPPERS += [RepeatCosts, sticky, stacked, repeated]


@pytest.mark.slow
@settings(max_examples=60, phases=[Phase.generate], deadline=None, derandomize=True)
@given(
    kind=st.sampled_from([Chain, WithTable]),
    start=st.sampled_from(["fixed", "hidden", "draw again", "shuffle"]),
    noise=st.sampled_from(["none", "threshold", "weights", "binomial", "global", "stdlib"]),
    pay=st.sampled_from(["place", "luck", "early", "last step", "total"]),
    clock=st.sampled_from(["wrapper", "truncates", "terminates"]),
    stack=st.lists(st.sampled_from(WRAPPERS), max_size=3, unique=True),
    salt=st.integers(0, 99),
)
def test_evaluate_and_solve_match_brute_force(kind, start, noise, pay, clock, stack, salt):
    env = kind(start, noise, pay, clock)
    env = wrappers.TimeLimit(env, STEPS) if clock == "wrapper" else env
    for wrap in stack:
        env = wrap(env)

    def policy(batch):
        rows = np.asarray(batch, dtype=np.float64).reshape(len(batch), -1)
        return np.array([zlib.crc32(row.tobytes(), salt) >> 7 & 1 for row in rows])

    if Forgetful in stack:  # the docs list memory between episodes among the refusals
        with pytest.raises(InputError, match="from one episode to the next"):
            evaluate(env, policy)
        return
    result, best = evaluate(env, policy), brute_force.best_value(env)
    assert result.value == pytest.approx(brute_force.policy_value(env, policy), abs=1e-11)
    assert result.optimal == solve(env).value >= best - 1e-11
    assert result.is_upper_bound or result.optimal == pytest.approx(best, abs=1e-11)
    assert result.regret_by_state.sum() == pytest.approx(result.regret, abs=1e-11)
