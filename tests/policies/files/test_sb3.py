"""A zip gives the very actions of SB3's own `load`, or is refused; and no code is run from it."""

import json
import zipfile

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from sb3_contrib import ARS, QRDQN, TQC, TRPO, CrossQ, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from torch import nn

from exactgym import InputError
from exactgym.experiments.store.models import load_policy
from exactgym.policies.files.sb3 import load_zip, under_saved_wrappers

SEEN = spaces.Box(np.array([-2.0, 0, 1]), np.array([2.0, 5, 3]), dtype=np.float64)
PARTS = spaces.Dict([("z", spaces.Discrete(3)), ("a", SEEN), ("m", spaces.MultiBinary(2))])
IMAGE = spaces.Box(0, 255, (36, 36, 1), np.uint8)
FEW, REAL = spaces.Discrete(4), spaces.Box(-0.3, 1.7, (1,))


class Noise(gym.Env):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}


def saved(path, kind, seen=SEEN, actions=FEW, network=None, policy="MlpPolicy", **options):
    small = {"buffer_size": 10} if kind in (DQN, QRDQN, SAC, TD3, DDPG, TQC, CrossQ) else {}
    network = {"net_arch": [6], **(network or {})}
    model = kind(policy, Noise(seen, actions), policy_kwargs=network, seed=0, **small, **options)
    with torch.no_grad():
        for weights in model.policy.parameters():
            weights += 0.3 * torch.randn_like(weights)
    if kind in (DQN, QRDQN):
        model.exploration_rate = 0.25
    model.save(path)
    return model


CASES = {
    "ppo": (PPO, {"network": {"activation_fn": nn.ReLU, "net_arch": {"pi": [5, 4], "vf": [3]}}}),
    "schedule": (PPO, {"learning_rate": lambda left: left, "clip_range": lambda left: left}),
    "sde": (PPO, {"actions": REAL, "use_sde": True, "network": {"squash_output": True}}),
    "parts": (PPO, {"seen": PARTS, "policy": "MultiInputPolicy"}),
    "image": (A2C, {"seen": IMAGE, "policy": "CnnPolicy"}),
    "digits": (
        A2C,
        {"seen": spaces.MultiDiscrete([3, 4]), "actions": spaces.MultiDiscrete([2, 3])},
    ),
    "trpo": (TRPO, {"actions": REAL, "network": {"log_std_init": np.float32(-1)}}),
    "maskable": (MaskablePPO, {"seen": spaces.Discrete(9)}),
    "lstm": (RecurrentPPO, {"policy": "MlpLstmPolicy", "network": {"lstm_hidden_size": 3}}),
    "n-step": (DQN, {"n_steps": 3}),
    "dqn": (DQN, {"network": {"activation_fn": nn.GELU, "optimizer_class": torch.optim.SGD}}),
    "lean": (
        DQN,
        {
            "optimize_memory_usage": True,
            "replay_buffer_kwargs": {"handle_timeout_termination": False},
        },
    ),
    "quantiles": (QRDQN, {"network": {"n_quantiles": 3}}),
    "sac": (SAC, {"actions": REAL, "use_sde": True, "network": {"clip_mean": 0.5}}),
    "td3": (TD3, {"actions": REAL, "network": {"features_extractor_class": FlattenExtractor}}),
    "ddpg": (DDPG, {"actions": REAL}),
    "tqc": (TQC, {"actions": REAL}),
    "crossq": (CrossQ, {"actions": REAL}),
    "ars": (ARS, {"actions": REAL, "network": {"squash_output": False}}),
}


@pytest.mark.parametrize("name", CASES)
def test_a_zip_acts_as_the_librarys_own_loader_has_it(tmp_path, name):
    (kind, options), path = CASES[name], tmp_path / "model.zip"
    saved(path, kind, **options)
    theirs, ours = kind.load(path), load_zip(path)
    assert type(ours) is (TD3 if kind is DDPG else kind)
    assert repr(ours.policy) == repr(theirs.policy)
    for field in ("observation_space", "action_space", "exploration_rate"):
        assert getattr(ours, field, None) == getattr(theirs, field, None)
    batch = batch_space(theirs.observation_space, 50)
    batch.seed(0)
    seen = batch.sample()
    for deterministic in (True, False):
        answers = []
        for model in (ours, theirs):
            torch.manual_seed(0)
            if model.use_sde:
                model.policy.reset_noise()
            answers.append(model.policy.predict(seen, deterministic=deterministic)[0])
        assert np.array_equal(*answers)


class Doubled(FlattenExtractor):
    def forward(self, observations):
        return 2 * super().forward(observations)


class OwnPolicy(ActorCriticPolicy):
    pass


@pytest.mark.parametrize(
    "options",
    [
        {"network": {"features_extractor_class": Doubled}},
        {"network": {"activation_fn": lambda: nn.LeakyReLU(0.5)}},
        {"policy": OwnPolicy},
        {},
    ],
    ids=["extractor", "activation", "policy", "method"],
)
def test_a_zip_that_needs_code_is_refused_with_the_way_to_load_it(tmp_path, options):
    model = saved(tmp_path / "model.zip", PPO, **options)
    if not options:
        model.predict = lambda *_, **__: (0, None)
        model.save(tmp_path / "model.zip")
    with pytest.raises(InputError, match=r"no code is run.*PPO\.load"):
        load_policy(tmp_path / "model.zip", None)


def test_an_environment_that_a_zip_names_is_not_imported(tmp_path, monkeypatch):
    (tmp_path / "named_by_a_zip.py").write_text("raise SystemError('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    saved(tmp_path / "model.zip", PPO)
    with zipfile.ZipFile(tmp_path / "model.zip") as old:
        data, weights = json.loads(old.read("data")), old.read("policy.pth")
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as new:
        new.writestr("data", json.dumps(data | {"env": "named_by_a_zip:Env-v0"}))
        new.writestr("policy.pth", weights)
    assert load_zip(tmp_path / "model.zip").env is None


def test_loading_leaves_the_global_generators_alone(tmp_path):
    saved(tmp_path / "model.zip", PPO)
    before = torch.get_rng_state()
    load_zip(tmp_path / "model.zip")
    assert torch.equal(before, torch.get_rng_state())


class Shifted(VecNormalize):
    def normalize_obs(self, obs):
        return super().normalize_obs(obs) + 1


@pytest.mark.parametrize(("seen", "keys"), [(SEEN, None), (PARTS, ["a"])])
def test_saved_statistics_scale_as_they_did(tmp_path, seen, keys):
    def vector(space=seen):
        return DummyVecEnv([lambda: Noise(space, FEW)] * 8)

    scaled = VecNormalize(vector(), clip_obs=0.9, epsilon=0.1, norm_obs_keys=keys)
    scaled.reset()
    scaled.save(tmp_path / "kept.pkl")
    restored, batch = under_saved_wrappers(vector(), tmp_path / "kept.pkl", 1), vector().reset()
    np.testing.assert_equal(restored.normalize_obs(batch), scaled.normalize_obs(batch))
    with pytest.raises(InputError, match="does not hold statistics"):
        under_saved_wrappers(vector(REAL), tmp_path / "kept.pkl", 1)
    Shifted(vector(SEEN)).save(tmp_path / "kept.pkl")
    with pytest.raises(InputError, match="Shifted, and no code is run"):
        under_saved_wrappers(vector(SEEN), tmp_path / "kept.pkl", 1)
