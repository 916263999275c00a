"""Small environments, wrappers and policies as strangers write them, and their brute-force values.

The brute force runs the user's own loop on pickled copies, once for each way that the draws can go.
"""

import pickle
from collections import defaultdict

import gymnasium as gym
import numpy as np
from gymnasium import spaces, wrappers
from sb3_contrib.common.wrappers import ActionMasker

from brute_force import Scripted, outcomes

STATES, ACTIONS, HORIZON = 4, 3, 3


class Maze(gym.Env):
    """Each action leads one of two ways. `masks_in` says where it gives its masks, if it does."""

    observation_space, action_space = spaces.Discrete(STATES), spaces.Discrete(ACTIONS)

    def __init__(self, rng, masks_in=None, is_strict=False):
        self.ways = {
            s: {
                a: [
                    (p, rng.randrange(STATES), rng.choice([-1, 0, 0, 1, 3]), rng.random() < 0.15)
                    for p in (0.25, 0.75)
                ]
                for a in range(ACTIONS)
            }
            for s in range(STATES)
        }
        self.masks = [rng.sample([1, 1, rng.randrange(2)], ACTIONS) for _ in range(STATES)]
        self.masks_in, self.is_strict = masks_in, is_strict

    def info(self):
        return {"action_mask": np.int8(self.masks[self.s])} if self.masks_in == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.s = int(self.np_random.integers(2))
        return self.s, self.info()

    def step(self, action):
        if self.is_strict and not self.masks[self.s][action]:
            raise ValueError("That action is not allowed.")
        way = self.np_random.choice([0, 1], p=[0.25, 0.75])
        _, self.s, reward, done = self.ways[self.s][int(action)][way]
        return self.s, reward, done, False, self.info()


class MaskedMaze(Maze):
    def action_masks(self):
        return np.array(self.masks[self.s], bool)


def with_table(env):
    env.P, env.initial_state_distrib = env.ways, np.array([0.5, 0.5, 0, 0])
    return env


ENVIRONMENTS = {
    "plain": Maze,
    "table": lambda rng: with_table(Maze(rng)),
    "masks by method": MaskedMaze,
    "masks in info": lambda rng: Maze(rng, "info"),
    "table, masks by method": lambda rng: with_table(MaskedMaze(rng)),
    "table, masks in info": lambda rng: with_table(Maze(rng, "info")),
    "raises if masked": lambda rng: MaskedMaze(rng, is_strict=True),
    "table, raises if masked": lambda rng: with_table(Maze(rng, "info", is_strict=True)),
}


def squared(reward):
    return reward * reward - 2


def clipped(reward):
    return np.clip(reward, 0, 1)


def parity(observation):
    return observation % 2


def mirrored(observation):
    return STATES - 1 - observation


def not_the_state(env):
    return np.arange(ACTIONS) != env.unwrapped.s % ACTIONS


class Toll(gym.RewardWrapper):
    def reward(self, reward):
        return reward - self.unwrapped.s


class Tally(gym.Wrapper):
    """Pays a bonus on the second step."""

    def reset(self, **arguments):
        self.steps = 0
        return super().reset(**arguments)

    def step(self, action):
        seen, reward, *rest = super().step(action)
        self.steps += 1
        return seen, reward + 2 * action * (self.steps == 2), *rest


class Rotated(gym.ActionWrapper):
    def action(self, action):
        return (action + 1) % ACTIONS


class Slips(gym.ActionWrapper):
    def action(self, action):
        return self.np_random.choice([action, 0], p=[0.75, 0.25])


class MaskInObservation(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        parts = {"seen": env.observation_space, "action_mask": spaces.MultiBinary(ACTIONS)}
        self.observation_space = spaces.Dict(parts)

    def observation(self, seen):
        return {"seen": seen, "action_mask": np.int8(np.arange(ACTIONS) != seen % ACTIONS)}


WRAPPERS = {
    "squared rewards": lambda env: wrappers.TransformReward(env, squared),
    "clipped rewards": lambda env: wrappers.TransformReward(env, clipped),
    "toll": Toll,
    "tally": Tally,
    "parity": lambda env: wrappers.TransformObservation(env, parity, env.observation_space),
    "parity again": lambda env: wrappers.TransformObservation(env, parity, env.observation_space),
    "mirrored": lambda env: wrappers.TransformObservation(env, mirrored, env.observation_space),
    "rotated": Rotated,
    "slips": Slips,
    "masker": lambda env: ActionMasker(env, not_the_state),
    "statistics": wrappers.RecordEpisodeStatistics,
}


def random_environment(rng):
    """With the names of its parts."""
    names = [rng.choice(list(ENVIRONMENTS)), *rng.sample(list(WRAPPERS), rng.randrange(3))]
    env = ENVIRONMENTS[names[0]](rng)
    for name in names[1:]:
        env = WRAPPERS[name](env)
    if rng.random() < 0.15:
        env, names = MaskInObservation(env), [*names, "mask in observation"]
    return wrappers.TimeLimit(env, HORIZON), names


def number(observation):
    return observation["seen"] if isinstance(observation, dict) else observation


def policies(rng):
    """By name: what to give `evaluate`, made from an environment; and how the user's loop asks it.

    That loop has the environment, the observation, the masks, the step and the agent's memory, and
    gives each action's probability and the next memory.
    """
    table = np.array([rng.randrange(ACTIONS) for _ in range(STATES)])
    scores = np.array([rng.sample(range(ACTIONS), ACTIONS) for _ in range(STATES)], float)
    sure = np.eye(ACTIONS)

    def by_table(env, seen, masks, step, memory):
        return sure[table[number(seen)]], None

    def best_legal(seen, action_masks):
        return np.where(action_masks, scores[number(seen)], -1).argmax(axis=-1)

    def caching(env):
        known, log = {}, []

        def policy(seen):
            log.append(len(known))
            return [known.setdefault(int(each), table[each]) for each in number(seen)]

        return policy

    class Repeats:
        """Acts by the observation before this one."""

        def predict(self, observation, state=None, episode_start=None, deterministic=True):
            now = np.atleast_1d(number(observation))
            before = now if state is None else np.where(episode_start, now, state)
            return table[before], now

    return {
        "random": (lambda env: "random", lambda e, s, masks, *_: (masks / masks.sum(), None)),
        "a batch": (lambda env: lambda seen: table[number(seen)], by_table),
        "one observation": (lambda env: lambda seen: table.tolist()[number(seen)], by_table),
        "caching": (caching, by_table),
        "masks": (
            lambda env: best_legal,
            lambda env, seen, masks, *_: (sure[best_legal(seen, masks)], None),
        ),
        "probabilities": (
            lambda env: lambda seen, action_masks: action_masks / action_masks.sum(1)[:, None],
            lambda env, seen, masks, *_: (masks / masks.sum(), None),
        ),
        "the step": (
            lambda env: lambda seen, step: (table[number(seen)] + step) % ACTIONS,
            lambda env, seen, masks, step, _: (sure[(table[number(seen)] + step) % ACTIONS], None),
        ),
        "reads the state": (
            lambda env: lambda seen: np.full(np.shape(number(seen)), table[env.unwrapped.s]),
            lambda env, *_: (sure[table[env.unwrapped.s]], None),
        ),
        "reads the time limit": (
            lambda env: lambda seen: np.full(np.shape(number(seen)), table[env._elapsed_steps]),
            lambda env, *_: (sure[table[env._elapsed_steps]], None),
        ),
        "remembers": (
            lambda env: Repeats(),
            lambda e, seen, m, s, last: (
                sure[table[number(seen) if last is None else last]],
                number(seen),
            ),
        ),
    }


def masks_of(env, observation, info):
    if env.has_wrapper_attr("action_masks"):
        return np.array(env.get_wrapper_attr("action_masks")(), bool)
    holder = observation if isinstance(observation, dict) else info
    return np.array(holder.get("action_mask", np.ones(ACTIONS)), bool)


def _listed(saved, call):
    for p, after, result in outcomes(saved, call):
        yield p, after, result, masks_of(pickle.loads(after), result[0], result[-1])


def _starts(env):
    env = pickle.loads(pickle.dumps(env))
    env.unwrapped.np_random = Scripted()
    return _listed(pickle.dumps(env), lambda e: e.reset())


def played(env, act):
    """The expected return of the user's loop, and the chance that it takes a masked action."""

    def onward(saved, seen, masks, step, memory):
        probabilities, memory = act(pickle.loads(saved), seen, masks, step, memory)
        total = np.zeros(2)
        for action in np.flatnonzero(probabilities).tolist():
            for p, after, result, next_masks in _listed(saved, lambda e, a=action: e.step(a)):
                is_over = result[2] or result[3]
                rest = (0, 0) if is_over else onward(after, result[0], next_masks, step + 1, memory)
                found = result[1] + rest[0], rest[1] if masks[action] else 1
                total += probabilities[action] * p * np.array(found)
        return total

    return sum(p * onward(saved, r[0], masks, 0, None) for p, saved, r, masks in _starts(env))


def optimum(env):
    """That of an agent that keeps to the masks, and remembers observations, masks and rewards."""

    def onward(found):
        groups = defaultdict(lambda: defaultdict(float))
        for p, saved, signal, masks in found:
            groups[repr(signal), tuple(masks)][saved] += p
        return sum(
            max(worth(envs, action) for action in np.flatnonzero(masks).tolist())
            for (_, masks), envs in groups.items()
        )

    def worth(envs, action):
        total, found = 0.0, []
        for saved, weight in envs.items():
            for p, after, result, masks in _listed(saved, lambda e: e.step(action)):
                total += weight * p * result[1]
                if not (result[2] or result[3]):
                    found.append((weight * p, after, (number(result[0]), float(result[1])), masks))
        return total + onward(found)

    return onward((p, saved, number(r[0]), masks) for p, saved, r, masks in _starts(env))
