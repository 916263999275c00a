"""Policies from disk: our own run folders, safely, and bare SB3 zips, which must be trusted."""

import json
import zipfile
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from ...agents.catalog import DEEP, NETWORK, check_settings
from ...agents.tabular import TabularModel
from ...core.arrays import Lookup
from ...core.checks import InputError
from ...exact.problem import Problem
from ...policies.functions import describe_space
from ...policies.view import View
from .run import read_run

# By the package that holds the policy's class; the zip does not name its algorithm.
_FAMILIES = {
    "dqn": "DQN",
    "qrdqn": "QRDQN",
    "sac": "SAC",
    "tqc": "TQC",
    "td3": "TD3",
    "maskable": "MaskablePPO",
}


def _broken(path: Path, error: object) -> InputError:
    return InputError(
        f"{path} is not a model that can be loaded ({error}). Give a zip written by model.save(), "
        "or a run folder."
    )


def _algorithm(data: Mapping[str, Any]) -> str:
    parts = data["policy_class"]["__module__"].split(".")
    if "recurrent" in parts:
        return "RecurrentPPO"
    for part in parts:
        if part in _FAMILIES:
            return _FAMILIES[part]
    hints = {
        "clip_range": "PPO",
        "cg_damping": "TRPO",
        "n_quantiles": "QRDQN",
        "exploration_rate": "DQN",
    }
    hints |= {"target_entropy": "SAC", "policy_delay": "TD3"}
    return next((name for key, name in hints.items() if key in data), "A2C")


def load_zip(path: Path) -> Any:
    try:
        with zipfile.ZipFile(path) as archive:
            name = _algorithm(json.loads(archive.read("data")))
    except Exception as error:
        raise _broken(path, error) from None
    import sb3_contrib
    import stable_baselines3

    kind = getattr(stable_baselines3, name, None) or getattr(sb3_contrib, name)
    try:
        with path.open("rb") as file:
            return kind.load(file, device="cpu", custom_objects={"buffer_size": 1, "n_envs": 1})
    except Exception as error:
        raise _broken(path, str(error).partition("\n")[0]) from None


def _restore_network(path: Path, record: Mapping[str, Any], problem: Problem) -> Any:
    import torch

    from ...agents.sb3 import build

    kept = (*NETWORK, "gamma", "gae_lambda", "use_sde", "reward_scale", "reward_shift")
    settings = {name: value for name, value in record["agent_settings"].items() if name in kept}
    if record["algorithm"] in ("dqn", "qr-dqn", "sac", "td3"):
        settings["buffer_size"] = 1
    with torch.random.fork_rng(devices=[]):
        model = build(
            problem, record["algorithm"], check_settings(record["algorithm"], settings), None
        )
    try:
        with zipfile.ZipFile(path) as archive:
            weights = BytesIO(archive.read("policy.pth"))
        model.policy.load_state_dict(torch.load(weights, map_location="cpu", weights_only=True))
    except Exception as error:
        raise _broken(path, str(error).partition("\n")[0]) from None
    if record.get("exploration_rate") is not None:
        model.exploration_rate = float(record["exploration_rate"])
    return model


def _restore_table(path: Path, record: Mapping[str, Any], problem: Problem) -> Any:
    try:
        with np.load(path, allow_pickle=False) as stored:
            lookup, actions, q = Lookup(stored["observations"]), stored["actions"], stored.get("q")
    except Exception as error:
        raise _broken(path, error) from None
    rows = lookup.find(problem.observations)
    if (rows < 0).any():
        where = problem.game.describe(problem.states[:, rows.argmin()].tolist())
        raise InputError(
            f"This run's table has no entry for {where}. Use the settings that it was trained with."
        )
    if q is not None:
        return TabularModel(
            problem, q[rows].astype(np.float64), record["agent_settings"]["gamma"], actions[rows]
        )
    return lambda observations: actions[lookup.find(np.asarray(observations))]


def restore(folder: Path, record: Mapping[str, Any], problem: Problem) -> Any:
    view = View.of(problem)
    spaces = [describe_space(view.observation_space), describe_space(view.action_space)]
    if spaces != record["spaces"]:
        raise InputError(
            f"The run in {folder} was trained on {record['game']} for the spaces"
            f" {' and '.join(map(str, record['spaces']))}, but this game's are"
            f" {' and '.join(spaces)}. Use the game and settings that it was trained with."
        )
    if record.get("algorithm") in DEEP:
        return _restore_network(folder / "model.zip", record, problem)
    if "model.npz" in record["files"]:
        return _restore_table(folder / "model.npz", record, problem)
    raise InputError(
        f"The run in {folder} holds the scores of {record['agent']} but no policy that can be "
        "restored without its code. Train it again, or name its model.zip if it has one."
    )


def load_policy(path: Path, problem: Problem) -> Any:
    if path.is_dir():
        return restore(path, read_run(path), problem)
    if not path.exists():
        raise InputError(f"There is no run folder or model file at {path}. Check the path.")
    return load_zip(path)
