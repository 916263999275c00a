"""A game whose returns can be worked out by hand, and agents that wrap it in every way."""

import builtins
import copy
import io

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces, wrappers
from stable_baselines3 import PPO
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnvWrapper, VecNormalize

KEPT = vars(builtins).setdefault("KEPT", {})  # this file is loaded under another name


class Stairs(gym.Env):
    """Four steps. On stair s, which is the observation, action 1 pays 2**s and action 0 nothing."""

    observation_space = spaces.Box(-9, 9, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stair = 0
        return np.float32([0]), {}

    def step(self, action):
        reward, self.stair = float(action * 2**self.stair), self.stair + 1
        return np.float32([self.stair]), reward, self.stair == 4, False, {}


class ToldStairs(Stairs):
    def step(self, action):
        return *super().step(action)[:4], {"stair": self.stair}


def flipped(env):
    return wrappers.TransformAction(env, lambda action: 1 - action, None)


def flipped_stairs():
    return flipped(Stairs())


def climber(env):
    """It takes action 1 where it is shown more than 1.5, so on the bare stairs it earns 4 + 8."""
    model = PPO("MlpPolicy", env, n_steps=2, batch_size=2, policy_kwargs={"net_arch": []})
    with torch.no_grad():
        model.policy.action_net.weight[:] = torch.tensor([[0.0], [100]])
        model.policy.action_net.bias[:] = torch.tensor([0.0, -150])
    return model


class Shaped(gym.Wrapper):
    def step(self, action):
        seen, reward, *rest = self.env.step(action)
        return seen, reward + 100, *rest


class ShapedByStair(gym.Wrapper):
    def step(self, action):
        seen, reward, *rest = self.env.step(action)
        return seen, reward + self.unwrapped.stair, *rest


class ShapedAndRaised(gym.Wrapper):
    def step(self, action):
        seen, reward, *rest = self.env.step(action)
        return seen + 1, reward + 100, *rest


class ShowsReward(gym.Wrapper):
    def step(self, action):
        _, reward, *rest = self.env.step(action)
        return np.float32([min(reward, 9)]), reward, *rest


class FlippedInStep(gym.Wrapper):
    def step(self, action):
        return self.env.step(1 - action)


class Slips(gym.ActionWrapper):
    def action(self, action):
        return 0 if self.np_random.random() < 0.25 else action


class StartsAtTheTop(Slips):
    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=seed, options={"state": np.float32([3])})


class Repeats(gym.Wrapper):
    def step(self, action):
        first, second = self.env.step(action), self.env.step(action)
        return second[0], first[1] + second[1], *second[2:]


class StopsTheTop(gym.Wrapper):
    """Only the last action of an episode that has taken 0, 0 and 1 is changed."""

    def reset(self, **arguments):
        self.taken = []
        return self.env.reset(**arguments)

    def step(self, action):
        self.taken.append(int(action))
        return self.env.step(0 if self.taken == [0, 0, 1, 1] else action)


class EndsEarly(gym.Wrapper):
    def step(self, action):
        seen, reward, terminated, _, info = self.env.step(action)
        return seen, reward, terminated, bool(seen[0] >= 2), info


class RaisedAndEndsEarly(EndsEarly):
    def step(self, action):
        seen, *rest = super().step(action)
        return seen + 1, *rest


class RaisedByInfo(gym.Wrapper):
    def step(self, action):
        seen, *rest, info = self.env.step(action)
        return seen + info.get("stair", 0), *rest, info


class ShapedByInfo(gym.Wrapper):
    def step(self, action):
        seen, reward, *rest, info = self.env.step(action)
        return seen, reward + info.get("stair", 0), *rest, info


class VecShaped(VecEnvWrapper):
    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        seen, rewards, *rest = self.venv.step_wait()
        return seen, rewards + 100, *rest


class VecFlipped(VecShaped):
    def step_async(self, actions):
        actions[:] = 1 - actions
        self.venv.step_async(actions)


class VecRaisedByInfo(VecShaped):
    def step_wait(self):
        seen, *rest, infos = self.venv.step_wait()
        return seen + ("stair" in infos[0]), *rest, infos


def patched(env):
    step = env.step
    env.step = lambda action: step(1 - action)
    return env


def raised(env):
    return wrappers.TransformObservation(env, lambda seen: seen + 1, None)


def vector(*envs):
    return DummyVecEnv([lambda env=env: env for env in envs])


def scaled(env):
    """It shows the stair plus 1."""
    envs = VecNormalize(vector(env), epsilon=0.0)
    envs.obs_rms.mean[:] = -1
    return envs


def workers(make):
    KEPT["open"] = SubprocVecEnv([make], "fork")
    return KEPT["open"]


def closed(envs):
    envs.close()
    return envs


WRAP = {
    "reward wrapper": lambda env: raised(wrappers.TransformReward(env, lambda r: -r)),
    "shaped": Shaped,
    "shaped and raised": ShapedAndRaised,
    "shows shaped reward": lambda env: ShowsReward(wrappers.TransformReward(env, lambda r: r + 2)),
    "hides": lambda env: wrappers.TransformObservation(env, lambda seen: 0 * seen + 2, None),
    "flipped in step": FlippedInStep,
    "slips": Slips,
    "other start": StartsAtTheTop,
    "repeats": lambda env: Repeats(raised(raised(env))),
    "rarely": StopsTheTop,
    "ends early": lambda env: raised(EndsEarly(env)),
    "raised and ends early": RaisedAndEndsEarly,
    "vector shaped": lambda env: VecShaped(scaled(env)),
    "vector flipped": lambda env: VecFlipped(vector(env, gym.make(env.spec))),
    "unlike": lambda env: vector(env, flipped(gym.make(env.spec))),
    "worker": lambda env: workers(lambda: flipped(Monitor(gym.make(env.spec)))),
    "closed worker": lambda env: closed(workers(lambda: flipped(gym.make(env.spec)))),
    "anew": lambda env: raised(Stairs()),
    "anew and shaped": lambda env: raised(ShapedByStair(Stairs())),
    "anew with the game's wrapper": lambda env: raised(flipped_stairs()),
    "raised by info": RaisedByInfo,
    "anew and raised by info": lambda env: RaisedByInfo(ToldStairs()),
    "shaped by info": ShapedByInfo,
    "anew and shaped by info": lambda env: raised(ShapedByInfo(ToldStairs())),
    "vector raised by info": lambda env: VecRaisedByInfo(vector(env)),
    "patched": patched,
    "closure": lambda env: wrappers.TransformObservation(
        env, lambda seen: np.float32([env.unwrapped.get_state().row]), None
    ),
}


def wrapping(env, by):
    return climber(WRAP[by](env))


def forgetting(env, by):
    """What it returns does not know the environment that it was trained in."""
    model, file = climber(scaled(flipped(env))), io.BytesIO()
    if by == "policy":
        return model.policy
    if by == "two":
        climber(gym.make(env.spec))
    model.save(file)
    return PPO.load(io.BytesIO(file.getvalue()))


def reloading(env, by):
    """It learns under wrappers, with weights that stay put, and is then given the bare game."""
    trained_in = WRAP["worker"](env) if by == "closed worker" else raised(flipped(env))
    model, file = climber(trained_in), io.BytesIO()
    model.lr_schedule = lambda _: 0.0
    model.learn(2).save(file)
    trained_in.close()
    if by == "set_env":
        model.set_env(gym.make(env.spec))
        return model
    return PPO.load(io.BytesIO(file.getvalue()), env=gym.make(env.spec))


def needing(env, by):
    env.reset()
    return env.step(0)[4]["stair"] if by == "info" else env.unwrapped.stair


class Counted(gym.Wrapper):
    threshold, total = 1.5, 0

    def reset(self, **arguments):
        self.steps = 0
        return self.env.reset(**arguments)

    def step(self, action):
        self.steps, self.total = self.steps + 1, self.total + 1
        return self.env.step(action)


def reading(env, by):
    counted, own = Counted(env), Stairs()
    counted.threshold = 0.5
    for each in (counted, own):
        each.reset(seed=0)
        each.step(0)

    def planned(seen):
        env.unwrapped.set_state(env.unwrapped.state_of(seen))
        return int(env.unwrapped.step(1)[1] > 1)

    act = {
        "state": lambda seen: int(env.unwrapped.get_state().row > 1),
        "copy": lambda seen: int(copy.deepcopy(own).step(1)[1] > 2),
        "wrapper": lambda seen: int(counted.steps > 1),
        "own game": lambda seen: int(own.stair > 1),
        "constants": lambda seen: int(seen[0] > counted.threshold) % counted.action_space.n,
        "statistics": lambda seen: int(seen[0] >= counted.total),
        "planner": planned,
    }[by]
    KEPT["before"] = type(counted), counted.steps, np.random.get_state()[1].tolist()  # noqa: NPY002
    yield 1, lambda observations: np.array([act(each) for each in observations])
    KEPT["after"] = type(counted), counted.steps, np.random.get_state()[1].tolist()  # noqa: NPY002


def lagging(env, by):
    """It acts on the observation before this one, so it takes action 1 on the last stair alone."""
    before = np.zeros((1, 1))

    def policy(observations):
        nonlocal before
        seen, before = np.resize(before, observations.shape), observations.copy()
        return ((seen[:, 0] == 2) & (observations[:, 0] > 0)).astype(int)

    return policy
