"""Users' own networks, saved statistics, Zoo folders and estimates, on the command line."""

import json
from collections import OrderedDict

import pytest
import yaml
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

import exactgym
from exactgym.testing import assert_learns
from helpers import case, cli, sb3_batch, shaken

RACE = "exactgym/DiceRace-v0"
AGENT = """
import torch

def train(env, seed):
    torch.manual_seed(seed)
    return torch.nn.Linear(env.observation_space.shape[0], env.action_space.n)

def coin(env):
    return lambda seen: torch.full((len(seen), 3), 1 / 3)
"""


def zoo_run(folder, frames=1, **config):
    """Laid out as RL Zoo does it. `tests/companions` has a real one."""
    inside = folder / "exactgym-DiceRace-v0"
    inside.mkdir()
    scaled = VecNormalize(sb3_batch("race", 16, seed=0))
    env = VecFrameStack(scaled, frames) if frames > 1 else scaled
    model = shaken(PPO, env, n_steps=16, n_epochs=1).learn(256)
    model.save(folder / "exactgym-DiceRace-v0.zip")
    scaled.save(inside / "vecnormalize.pkl")
    config = {"normalize": True, "frame_stack": frames, **config}
    for name, fields in (("args", {"env": RACE, "env_kwargs": {"target": 20}}), ("config", config)):
        (inside / f"{name}.yml").write_text(yaml.dump(OrderedDict(fields)))
    return env, model, inside


def test_a_zoo_folder_brings_its_settings_and_statistics(tmp_path):
    env, model, inside = zoo_run(tmp_path)
    right, zipped = exactgym.evaluate(env, model).value, f"{inside}.zip"
    assert cli("evaluate", "dice-race", tmp_path, "--json").json["value"] == right
    bare = "evaluate", RACE, zipped, "--set", "target=20"
    assert (
        cli(*bare, "--vecnormalize", inside / "vecnormalize.pkl", "--json").json["value"] == right
    )
    assert "--vecnormalize FILE" in cli(*bare).err
    for wrong in (zipped, tmp_path / "none.pkl", inside / "args.yml"):
        said = cli(*bare, "--vecnormalize", wrong)
        assert said.status == 2 and "does not hold statistics" in said.err
    (inside / "vecnormalize.pkl").unlink()
    assert "lacks vecnormalize.pkl" in cli("evaluate", RACE, tmp_path).err
    assert " ".join(cli("evaluate", "--help").out.replace("│", " ").split()).count("unpickled") == 2


def test_a_zoo_run_with_wrappers_is_refused(tmp_path):
    zoo_run(tmp_path, env_wrapper=["gymnasium.wrappers.TimeAwareObservation"])
    assert "not rebuilt" in cli("evaluate", RACE, tmp_path).err


def test_agents_with_memory_are_estimated(tmp_path):
    env, model, _ = zoo_run(tmp_path, frames=2)
    recurrent = RecurrentPPO("MlpLstmPolicy", case("race"), policy_kwargs={"lstm_hidden_size": 4})
    recurrent.save(tmp_path / "lstm.zip")
    for path, right in (
        (tmp_path, exactgym.estimate(env, model, seed=1)),
        (tmp_path / "lstm.zip", exactgym.estimate(case("race"), recurrent, seed=1)),
    ):
        command = "evaluate", RACE, path, "--set", "target=20"
        assert "--episodes" in cli(*command).err
        said = cli(*command, "--episodes", "2e3", "--json").json
        assert said["episodes"] == 2000 and said["low"] < right.high and right.low < said["high"]
    assert "95% interval" in cli(*command, "--episodes", 50).out
    assert "need an exact score" in cli(*command, "--episodes", 50, "--exploitability").err


def test_a_users_agent_names_its_output(tmp_path):
    (tmp_path / "mine.py").write_text(AGENT)
    study = """seeds = 1
        games = [{ name = "dice-race", settings = { target = 8 } }]
        agents = [{ name = "mine.py:train", output = "%s" }, { name = "mine.py:coin" }]"""
    (tmp_path / "study.toml").write_text(study % "Logits")
    assert not cli("run", tmp_path / "study.toml", "--out", tmp_path / "out", "--json").json[
        "failed"
    ]
    runs = {
        run["agent"]: run
        for run in map(
            json.loads, map(type(tmp_path).read_text, tmp_path.glob("out/runs/*/run.json"))
        )
    }
    run, train = runs["mine.py:train"], {}
    exec(AGENT, train)
    (result,) = assert_learns(
        train["train"], "dice-race", seeds=[0], max_regret=1, output="logits", target=8
    )
    assert (run["value"], run["output"], run["forfeits"]) == (result.value, "logits", 0)
    assert run["sampled_value"] not in (None, run["value"])
    alone = "train", "dice-race", "--set", "target=8", "--agent", f"{tmp_path / 'mine.py'}:train"
    assert (
        cli(*alone, "--output", "q", "--out", tmp_path / "one", "--json").json["value"]
        == result.value
    )
    (tmp_path / "study.toml").write_text(study % "probs")
    assert "Unknown output 'probs'" in cli("run", tmp_path / "study.toml", "--dry-run").err
    assert (
        "ppo is built in"
        in cli("train", "pig", "--agent", "ppo", "--output", "q", "--out", tmp_path / "x").err
    )


def test_forfeits_are_reported(tmp_path):
    (tmp_path / "mine.py").write_text("def first(seen): return [0] * len(seen)")
    command = "evaluate", "fencing-relay", f"{tmp_path / 'mine.py'}:first", "--set", "targets=2,4,6"
    assert cli(*command, "--json").json["forfeits"] == pytest.approx(1)
    assert "forfeits 100% of episodes" in cli(*command).out
