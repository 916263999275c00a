"""Environments as users write them."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

MOVES = [(-1, 0), (0, 1), (1, 0), (0, -1)]


class GridWorld(gym.Env):
    def __init__(self, size=4, slip=0.2, max_steps=30):
        self.size, self.slip, self.max_steps = size, slip, max_steps
        self.observation_space = spaces.Box(0, size - 1, (2,), np.int64)
        self.action_space = spaces.Discrete(4)
        self.goal, self.pit = np.array([size - 1, size - 1]), np.array([1, 2])
        self.episodes, self.visits = 0, np.zeros((size, size))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.goal
        while np.array_equal(self.position, self.goal) or np.array_equal(self.position, self.pit):
            self.position = self.np_random.integers(0, self.size, size=2)
        self.steps, self.total, self.path = 0, 0.0, [self.position]
        self.episodes += 1
        return self.position.copy(), {}

    def step(self, action):
        if self.np_random.random() < self.slip:
            action = self.action_space.sample()
        self.position = np.clip(self.position + MOVES[action], 0, self.size - 1)
        won, fell = (np.array_equal(self.position, end) for end in (self.goal, self.pit))
        reward = 1.0 if won else -1.0 if fell else -0.04
        self.steps += 1
        self.total += reward
        self.visits[tuple(self.position)] += 1
        self.path.append(self.position)
        info = {"total": float(self.total), "path": list(self.path), "episodes": self.episodes}
        return self.position.copy(), reward, won or fell, self.steps >= self.max_steps, info


def grid_optimum(size=4, slip=0.2, max_steps=30):
    ends = {(size - 1, size - 1): 1.0, (1, 2): -1.0}
    v = {(r, c): 0.0 for r in range(size) for c in range(size) if (r, c) not in ends}

    def after(cell, move):
        cell = tuple(min(max(x + d, 0), size - 1) for x, d in zip(cell, move, strict=True))
        return ends[cell] if cell in ends else v[cell] - 0.04

    for _ in range(max_steps):
        moved = {cell: [after(cell, move) for move in MOVES] for cell in v}
        v = {cell: (1 - slip) * max(q) + slip * sum(q) / 4 for cell, q in moved.items()}
    return sum(v.values()) / len(v)


class Inventory(gym.Env):
    def __init__(self, capacity=10, mean_demand=3.0, days=12):
        self.capacity, self.mean_demand, self.days = capacity, mean_demand, days
        self.observation_space = spaces.MultiDiscrete([capacity + 1, days + 1])
        self.action_space = spaces.Discrete(capacity + 1)

    def reset(self, seed=None, options=None):
        self.rng = np.random.default_rng(seed)
        self.stock, self.day, self.demands, self.best_day = 0, 0, [], 0
        return np.array([self.stock, self.day]), {}

    def step(self, order):
        order = min(order, self.capacity - self.stock)
        demand = self.rng.poisson(self.mean_demand)
        sold = min(self.stock + order, demand)
        self.stock += order - sold
        self.day += 1
        profit = 5 * sold - 2 * order - 3 * (order > 0) - 0.25 * self.stock
        self.demands.append(demand)
        self.best_day = max(self.best_day, profit)
        info = {"mean demand": np.mean(self.demands), "best": self.best_day}
        return np.array([self.stock, self.day]), profit, self.day == self.days, False, info


def inventory_optimum(capacity=10, mean_demand=3.0, days=12):
    chances = np.exp(-mean_demand) * np.cumprod(np.append(1, mean_demand / np.arange(1, 80)))
    v = np.zeros(capacity + 1)

    def worth(stock, order):
        sold = np.minimum(stock + order, np.arange(80))
        left = stock + order - sold
        return chances @ (5 * sold - 0.25 * left + v[left]) - 2 * order - 3 * (order > 0)

    for _ in range(days):
        v = np.array([max(worth(s, a) for a in range(len(v) - s)) for s in range(len(v))])
    return v[0]


class Scripted(gym.Env):
    """`step(env, action)` gives (observation, reward, over). `start(env)` sets the state."""

    def __init__(self, step, start=None, observations=1000, actions=1, **fields):
        self.observation_space = spaces.Discrete(observations)
        self.action_space = spaces.Discrete(actions)
        self._step, self._start = step, start
        vars(self).update(fields)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return (self._start and self._start(self)) or 0, {}

    def step(self, action):
        return *self._step(self, action), False, {}


def one_shot(pay, **fields):
    """An episode of one step, which pays `pay(env)`."""
    return Scripted(lambda env, _: (0, pay(env), True), **fields)


def begin(**fields):
    """A `start` that sets these, each called if it is a function."""

    def start(env):
        for name, value in fields.items():
            setattr(env, name, value() if callable(value) else value)

    return start


class Tiger(gym.Env):
    """Kaelbling, Littman and Cassandra's: listen for 1, or open a door for 10 or -100."""

    observation_space = spaces.Discrete(3)
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.tiger = int(self.np_random.integers(2))
        return 2, {}

    def step(self, action):
        if action == 2:
            heard = self.tiger if self.np_random.random() < 0.85 else 1 - self.tiger
            return heard, -1, False, False, {}
        return 2, -100 if action == self.tiger else 10, True, False, {}


def without_p(env):
    """The same environment as one whose table is under another name."""

    class Hidden(gym.Env):
        observation_space, action_space = env.observation_space, env.action_space

        def reset(self, *, seed=None, options=None):
            return env.unwrapped.reset(seed=seed)

        def step(self, action):
            return env.unwrapped.step(action)

    limit = env.spec.max_episode_steps
    return gym.wrappers.TimeLimit(Hidden(), limit) if limit else Hidden()


class Stepped(gym.Wrapper):
    """It changes nothing, but has all that it wraps captured."""

    def step(self, action):
        return self.env.step(action)
