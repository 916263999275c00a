"""The examples that train with other libraries. `make companions` installs those and runs this."""

import re
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

import exactgym
from helpers import ROOT, assert_mean_is

pytestmark = pytest.mark.slow


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_torchrl_learns_with_three_lines_of_glue():
    example = ROOT / "examples/torchrl_ppo.py"
    first, *_, last = map(float, re.findall(r"regret (\S+)", run(sys.executable, example)))
    assert last < 0.7 * first and example.read_text().count("# glue") == 3


def test_torchrls_own_environment_is_refused_and_ours_can_be_recorded():
    from torchrl.envs import GymEnv, GymWrapper

    with pytest.raises(exactgym.InputError, match="TorchRL's environment"):
        exactgym.solve(GymEnv("exactgym/DiceRace-v0", target=8))
    recorded = exactgym.RecordRegret(gym.make("exactgym/DiceRace-v0", target=8))
    GymWrapper(recorded).rollout(50, break_when_any_done=False)
    assert recorded.cumulative_regret > 0


def test_a_zoo_run_scores_as_it_really_plays(tmp_path):
    printed = run("bash", ROOT / "examples/rl_zoo/run.sh", cwd=tmp_path)
    value, optimal = (
        float(re.search(rf"{name} +(\S+)", printed)[1]) for name in ("  value", "  optimal")
    )
    assert optimal == pytest.approx(exactgym.solve("dice-race", target=12).value)
    (statistics,), (model,) = (tmp_path.rglob(each) for each in ("*.pkl", "*.zip"))
    env = VecNormalize.load(statistics, exactgym.make_vec_env("dice-race", 1000, 0, target=12))
    env.training = env.norm_reward = False
    returns, _ = evaluate_policy(
        PPO.load(model), env, 100_000, return_episode_rewards=True, warn=False
    )
    assert_mean_is(np.array(returns), value)
    assert value > exactgym.evaluate("dice-race", "standard", target=12).value
