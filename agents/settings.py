"""An agent's settings on a game: its defaults, then those of `settings.toml`, then the user's."""

import math
import tomllib
from functools import cache
from importlib import resources
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from gymnasium import spaces

from ..core.checks import flag, is_list, number, one_of, unknown, whole
from ..envs.simulators.table import TableSimulator
from ..exact.problem import Problem, TabularProblem
from ..games.base import tuning_case
from .episodes import stages_of, unseen_limit
from .memory import bytes_per_sample
from .spec import ACTIVATIONS, AgentSpec, NetworkAgent, Settings

STEPS = 20_000  # for an agent that states no budget
ROUNDING = 0.05
_AVERAGE_TABLE, _AVERAGE_NETWORK = {"relative": True, "memory": 50.0}, {"gamma": 0.98}
PROBE_EPISODES, PROBE_STEPS = 256, 64  # of the random play that finds the size of rewards

_SHARES = (  # the beginnings of names
    *(
        "gamma",
        "endless_gamma",
        "gae_lambda",
        "tau",
        "average",
        "rounding",
        "own_share",
        "magnet_rate",
        "target_fade",
    ),
    *("random_starts", "epsilon", "exploration_", "exploring_starts"),
)
_LEAST = {"gradient_steps": -1, "sde_sample_freq": -1}
_LEAST |= {"learning_starts": 0, "episode_steps": 0, "stagger": 0, "critic_memory": 0}
_SIGNED = ("reward_shift", "log_std_init", "initial_q", "target_entropy")
_reward_sizes: WeakKeyDictionary[Problem, tuple[float, float]] = WeakKeyDictionary()


def _checked(name: str, value: Any, kind: type) -> object:
    if kind is list:
        layers = value if is_list(value) else [value]
        return [whole(f"A layer in {name}", each, 1, 2**14) for each in layers]
    if name == "activation":
        return one_of("activation", value, ACTIVATIONS)
    if kind is bool:
        return flag(name, value)
    if kind is str and value == "auto":
        return value
    if kind is int:
        return whole(name, value, _LEAST.get(name, 1))
    if name in _SIGNED:
        return number(name, value)
    most = 1 if name.startswith(_SHARES) else 1e300
    return number(name, value, 1 if name == "memory" else 0, most)


def check_settings(agent: AgentSpec, settings: Settings) -> dict[str, Any]:
    """Return `settings` in their proper types, or refuse any that the agent cannot take."""
    accepted = agent.accepted
    for name in settings:
        if name not in accepted:
            raise unknown(f"{agent.algorithm} setting", name, sorted(accepted))
    checked = {name: _checked(name, settings[name], accepted[name]) for name in sorted(settings)}
    if isinstance(agent, NetworkAgent):
        agent.check(checked)
    return checked


@cache
def _settings_file() -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath("settings.toml").read_text("utf-8"))


def _has_tuned_settings(game: str) -> bool:
    return game != "other" and any(game in each for each in _settings_file().values())


def _tuned(algorithm: str, game: str, case: str) -> dict[str, Any]:
    """Return an agent's general settings, changed by the game's and then by those of its case."""
    general = _settings_file().get(algorithm, {})
    found = _tuned(general["like"], game, case) if "like" in general else {}
    for_game = general.get(game, {})
    for part in (general, for_game, for_game.get(case, {})):
        found |= {k: v for k, v in part.items() if k != "like" and not isinstance(v, dict)}
    return found


def general_settings(method: str) -> dict[str, Any]:
    """Return the settings of a method that has the same ones on every game."""
    return _tuned(method, "", "")


def reward_size(problem: TabularProblem, of_returns: bool) -> float:
    """Return the largest reward of a short random play, as the nearest power of two; or 1.

    With `of_returns` it is at least the size of the best episode's sum. The seed is fixed, since
    the result is part of a run's settings. Masked actions are not taken.
    """
    if problem not in _reward_sizes:
        simulator, rng = TableSimulator(problem, PROBE_EPISODES), np.random.default_rng(0)
        simulator.seed(0)
        simulator.reset()
        ended, most = np.zeros(PROBE_EPISODES, dtype=bool), 0.0
        sums, is_first = np.zeros(PROBE_EPISODES), ~ended
        for _ in range(PROBE_STEPS):
            masks = simulator.masks()
            rewards, ended = simulator.step((masks * rng.random(masks.shape)).argmax(1), ended)
            most = max(most, float(np.abs(rewards).max()))
            sums, is_first = sums + rewards * is_first, is_first & ~ended
        _reward_sizes[problem] = most, max(most, abs(sums.max()))
    size = _reward_sizes[problem][of_returns]
    return 2.0 ** round(math.log2(size)) if size else 1.0


def _for_another_game(agent: AgentSpec, problem: TabularProblem) -> dict[str, Any]:
    """Return general settings, fitted to the observations, the time limit and the rewards' size."""
    objective, unlimited, limit = (
        problem.objective,
        problem.unlimited.tabular,
        unseen_limit(problem),
    )
    assert unlimited
    is_numbered = isinstance(problem.interface.observation_space, spaces.Discrete)
    found = _tuned(agent.algorithm, "other", "one-hot" if is_numbered else "")
    if objective.horizon is None and problem.mdp.endless:
        found["episode_steps"] = 200  # or an agent that never finishes would never start again
    longest = limit or found.get("episode_steps", 0)
    if not agent.is_tabular:
        # Q-values must reach their true size to rank actions. An actor needs only differences.
        found["reward_scale"] = 1 / reward_size(unlimited, of_returns="buffer_size" in found)
        found["stagger"] = longest
        if "buffer_size" in found:  # large observations get a buffer of a gigabyte
            found["buffer_size"] = min(found["buffer_size"], 10**9 // bytes_per_sample(unlimited))
        # Values are carried through a cut, so without a discount those of endless play drift.
        # So do Q-values under a time limit, since their maximum gathers noise round every loop.
        if longest and objective.discount == 1 and (limit is None or "buffer_size" in found):
            found["gamma"] = 1 - 1 / max(longest, 100)
    elif "memory" in found and problem.time_limit:
        found["steps"] //= max(1, stages_of(problem) // 32)  # a sample updates every stage
        found["memory"] = max(found["memory"], min(problem.time_limit, 500))
    if problem.criterion == "average":
        found |= _AVERAGE_TABLE if agent.is_tabular else _AVERAGE_NETWORK
    return found


def _fewer_envs(settings: Settings, ready_steps: int, is_another_game: bool) -> int:
    """Return `n_envs`, lowered so that a short budget is kept and still holds some updates."""
    stretches = settings["steps"] // settings.get("n_steps", settings.get("train_freq", 1))
    most = max(2, stretches // 16)
    if is_another_game and settings.get("net_arch") == []:
        # Each weight is an entry of a table, and an update moves it by only the learning rate.
        most = min(most, max(64, stretches // 1024))
    elif not is_another_game:
        # The size of a rollout and the number of rollouts share the cut.
        most = min(
            most, max(512, int(settings["n_envs"] * (settings["steps"] / ready_steps) ** 0.5))
        )
    return 1 << most.bit_length() - 1 if most < settings["n_envs"] else settings["n_envs"]


def complete_settings(
    agent: AgentSpec, game: str, problem: Problem, overrides: Settings
) -> dict[str, Any]:
    """Return the settings that a run of `agent` is trained with, and is known by."""
    horizon = problem.objective.horizon
    is_another_game = not _has_tuned_settings(game) or problem.captured is not None
    found = {"steps": STEPS, **agent.defaults}
    last = {**({} if horizon is None else {"episode_steps": horizon}), **overrides}
    if not agent.is_tuned:
        return check_settings(agent, found | last)
    found = {"gamma": problem.objective.discount, "n_envs": 1} | found
    if agent.is_tabular:
        found = {"random_starts": 0.0, "episode_steps": 0} | found
    elif unseen_limit(problem):
        found["rounding"] = ROUNDING
    if problem.tabular and is_another_game:
        found |= _for_another_game(agent, problem.tabular)
    else:
        found |= _tuned(agent.algorithm, game, tuning_case(problem.game))
    if not problem.box:
        found.pop("log_std_init", None)
    ready_steps = found["steps"]
    # A `like` may bring names that are not the agent's own.
    found = check_settings(agent, {k: v for k, v in found.items() if k in agent.accepted} | last)
    if not agent.is_tabular and "n_envs" not in overrides:
        found["n_envs"] = _fewer_envs(found, ready_steps, is_another_game)
    if "target_update_interval" in found.keys() - overrides.keys() and not is_another_game:
        share = min(found["steps"] / ready_steps, 1)  # so that a short run has as many renewals
        found["target_update_interval"] = max(
            math.ceil(found["target_update_interval"] * share), found["n_envs"]
        )
    if "n_steps" in found and "batch_size" in found and "batch_size" not in overrides:
        found["batch_size"] = min(found["batch_size"], found["n_steps"] * found["n_envs"])
    if "buffer_size" in found:
        found["buffer_size"] = min(found["buffer_size"], found["steps"] + found["n_envs"])
    return found
