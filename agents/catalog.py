"""The agents, where each applies, and their settings, which `settings.toml` holds."""

import tomllib
from collections.abc import Mapping
from functools import cache
from importlib import resources
from typing import Any

import numpy as np
from gymnasium import spaces

from ..core.checks import InputError, flag, is_list, number, one_of, unknown, whole
from ..envs.registry import BUILT_IN
from ..exact.actions import BoxActions, DiscreteActions
from ..exact.problem import Problem, TabularProblem
from ..games.base import traits_of, tuning_case
from .memory import bytes_per_sample, reserve_for_network, reserve_for_table
from .network_settings import ACCEPTED, ACTIVATIONS
from .reward_scale import reward_size

TABULAR = ("q-learning", "double-q-learning", "expected-sarsa", "self-play", "model-based")
DEEP = ("ppo", "a2c", "dqn", "qr-dqn", "maskable-ppo", "sac", "td3")
AGENTS = (*DEEP, *TABULAR, *(f"{name}-default" for name in DEEP))

_SHARES = (
    *("gamma", "endless_gamma", "gae_lambda", "tau", "average"),
    *("random_starts", "epsilon", "exploration_", "exploring_starts"),
)
_FROM_ZERO = ("learning_starts", "episode_steps")
_SIGNED = ("reward_shift", "log_std_init", "initial_q", "target_entropy")


def algorithm_of(agent: str) -> str:
    return agent.removesuffix("-default")


def unfit(agent: str, problem: Problem) -> str:
    """Why `agent` cannot learn `problem`, or ""."""
    algorithm, space = algorithm_of(agent), problem.action_space
    if algorithm in ("sac", "td3") and isinstance(space, DiscreteActions):
        return "it needs a continuous action"
    if algorithm not in ("ppo", "a2c", "sac", "td3") and isinstance(space, BoxActions):
        return f"it needs discrete actions (set {space.discrete_setting})"
    if problem.captured and algorithm not in TABULAR:
        interface = problem.captured.numbering
        if np.any(interface.action_space.start):  # type: ignore[attr-defined]
            return "it needs actions that count from 0"
        if algorithm in ("dqn", "qr-dqn") and interface.action_space.shape:
            return "it needs an action that is one number"
    if algorithm in TABULAR and problem.tabular is None:
        return "it needs finitely many states"
    if algorithm == "self-play" and not (
        problem.game.players == 2 and traits_of(problem.game).takes_turns
    ):
        return "it needs two players who take turns"
    if algorithm == "self-play" and problem.unlimited.both_seats is None:
        return "it plays both seats, and wrappers of rewards or masks are for one"
    return ""


@cache
def _ready() -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath("settings.toml").read_text("utf-8"))


def _layer(table: Mapping[str, Any], game: str, case: str) -> dict[str, Any]:
    """An agent's general settings, then the game's, then those for the game's case."""
    found = _layer(_ready()[table["like"]], game, case) if "like" in table else {}
    own = table.get(game, {})
    for part in (table, own, own.get(case, {})):
        found |= {k: v for k, v in part.items() if k != "like" and not isinstance(v, dict)}
    return found


def _for_our_game(agent: str, game: str, problem: Problem) -> dict[str, Any]:
    return {"gamma": problem.objective.discount} | _layer(
        _ready()[agent], game, tuning_case(problem.game)
    )


def _for_another_game(agent: str, problem: TabularProblem) -> dict[str, Any]:
    """General settings, fitted to the observation space, the time limit and the rewards' size."""
    is_numbered = isinstance(problem.interface.observation_space, spaces.Discrete)
    case = "one-hot" if is_numbered else ""
    found = {"gamma": problem.objective.discount} | _layer(_ready()[agent], "other", case)
    if problem.objective.horizon is None and problem.mdp.endless:
        found["episode_steps"] = 200  # or an agent that never finishes would never start again
    if agent in DEEP:
        unlimited = problem.unlimited.tabular
        assert unlimited
        found["reward_scale"] = 1 / reward_size(unlimited)
        if "buffer_size" in found:  # large observations get a buffer of a gigabyte
            found["buffer_size"] = min(found["buffer_size"], 10**9 // bytes_per_sample(unlimited))
        # Values are carried through a cut, so without a discount those of endless play drift.
        if (
            limit := problem.objective.horizon or found.get("episode_steps")
        ) and problem.objective.discount == 1:
            found["gamma"] = 1 - 1 / max(limit, 100)
    return found


@cache
def accepted_settings(algorithm: str) -> dict[str, Any]:
    """Every setting that the algorithm takes, with a value of the right kind."""
    if algorithm in TABULAR:
        general = _ready()[_ready()[algorithm].get("like", algorithm)]
        own = {k: v for k, v in general.items() if not isinstance(v, dict)}
        return own | {"gamma": 1.0, "episode_steps": 0}
    return ACCEPTED[algorithm]


def _checked(name: str, value: Any, example: Any) -> Any:
    if name in ("net_arch", "critic_arch"):
        return [
            whole(f"A layer in {name}", x, 1, 2**14) for x in (value if is_list(value) else [value])
        ]
    if name == "activation":
        return one_of("activation", value, ACTIVATIONS)
    if isinstance(example, bool):
        return flag(name, value)
    if isinstance(example, str) and value == "auto":
        return value
    if isinstance(example, int):
        signed = name in ("gradient_steps", "sde_sample_freq")
        return whole(name, value, -1 if signed else 0 if name in _FROM_ZERO else 1)
    if name in _SIGNED:
        return number(name, value)
    return number(
        name, value, 1 if name == "memory" else 0, 1 if name.startswith(_SHARES) else 1e300
    )


def check_settings(algorithm: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    accepted = accepted_settings(algorithm)
    for name in settings:
        if name not in accepted:
            raise unknown(f"{algorithm} setting", name, sorted(accepted))
    checked = {name: _checked(name, settings[name], accepted[name]) for name in sorted(settings)}
    if algorithm in ("ppo", "maskable-ppo"):
        rollout = checked.get("n_steps", 2) * checked.get("n_envs", 1)
        if min(checked.get("batch_size", 2), rollout) < 2:
            raise InputError("PPO needs batch_size, and n_steps times n_envs, to be at least 2.")
    return checked


def settings_for(
    agent: str, game: str, problem: Problem, overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """The complete settings of a built-in agent on a game, checked and within the memory limit."""
    if reason := unfit(agent, problem):
        able = ", ".join(name for name in (*DEEP, *TABULAR) if not unfit(name, problem))
        raise InputError(
            f"{agent} cannot learn {game}: {reason}. Choose from: {able}. In a study, games = [...]"
            " keeps an agent to some games."
        )
    settings = _complete(agent, game, problem, overrides)
    if agent in TABULAR:
        reserve_for_table(settings)
    else:
        reserve_for_network(algorithm_of(agent), problem.unlimited, settings)
    return settings


def _complete(
    agent: str, game: str, problem: Problem, overrides: Mapping[str, Any]
) -> dict[str, Any]:
    algorithm = algorithm_of(agent)
    if agent != algorithm:
        limit = (
            {}
            if problem.objective.horizon is None
            else {"episode_steps": problem.objective.horizon}
        )
        usual = {"steps": _ready()["default"][algorithm], **limit}
        return check_settings(algorithm, {**usual, **overrides})
    is_another = game not in BUILT_IN
    if problem.tabular and is_another:
        ready = _for_another_game(agent, problem.tabular)
    else:
        ready = _for_our_game(agent, game, problem)
    # A `like` may bring names that are not the agent's own.
    found = {k: v for k, v in ready.items() if k in accepted_settings(agent)}
    if isinstance(problem.action_space, DiscreteActions):
        found.pop("log_std_init", None)
    if problem.objective.horizon is not None:
        found["episode_steps"] = problem.objective.horizon
    elif algorithm in TABULAR:
        found.setdefault("episode_steps", 0)
    found = check_settings(algorithm, found | dict(overrides))
    if algorithm in DEEP and "n_envs" not in overrides:
        # A short budget gets fewer environments, so that it is kept and still holds some updates.
        stretches = found["steps"] // found.get("n_steps", found.get("train_freq", 1))
        most = max(2, stretches // 16)
        if is_another and found.get("net_arch") == []:
            # Each weight is an entry of a table, and an update moves it by only the learning rate.
            most = min(most, max(64, stretches // 1024))
        if most < found["n_envs"]:
            found["n_envs"] = 1 << most.bit_length() - 1
    if "n_steps" in found and "batch_size" in found and "batch_size" not in overrides:
        found["batch_size"] = min(found["batch_size"], found["n_steps"] * found["n_envs"])
    if "buffer_size" in found:
        found["buffer_size"] = min(found["buffer_size"], found["steps"] + found["n_envs"])
    return found
