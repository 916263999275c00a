"""The built-in agents. One entry in `CATALOG` is all that an agent needs."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..core.checks import InputError
from ..core.spaces import Space
from ..exact.problem import Problem
from ..games.base import traits_of
from .memory import reserve_for_network, reserve_for_table
from .model_based import learn_model
from .settings import complete_settings
from .spec import NetworkAgent, Requirement, Settings, Sizes, TableAgent, typed
from .tabular import learn_table

# What agents need of a problem


def _actions(problem: Problem) -> Space:
    return (problem.captured.numbering if problem.captured else problem.interface).action_space


CONTINUOUS = Requirement(lambda problem: problem.box, "it needs a continuous action")
DISCRETE = Requirement(
    lambda problem: not problem.box,
    "it needs discrete actions (set {0.action_space.discrete_setting})",
)
FROM_ZERO = Requirement(
    lambda problem: not np.any(getattr(_actions(problem), "start", 0)),
    "it needs actions that count from 0",
)
ONE_NUMBER = Requirement(
    lambda problem: not _actions(problem).shape, "it needs an action that is one number"
)
FINITE = Requirement(lambda problem: problem.tabular, "it needs finitely many states")
TURNS = Requirement(
    lambda problem: problem.game.players == 2 and traits_of(problem.game).takes_turns,
    "it needs two players who take turns",
)
BOTH_SEATS = Requirement(
    lambda problem: problem.unlimited.both_seats,
    "it plays both seats, and wrappers of rewards or masks are for one",
)

# The sizes of the families of networks

ON_POLICY = Sizes([64, 64], n_critics=1, batch_size=64, n_steps=2048)
VALUE_BASED = Sizes([64, 64], n_critics=0, batch_size=32, train_freq=4)
ACTOR_CRITIC = Sizes([400, 300], n_critics=2, batch_size=256, train_freq=1)

# Settings that several agents take. A test holds them to SB3's signatures.

_ON_POLICY = typed(
    "learning_rate gamma gae_lambda ent_coef ent_coef_decay vf_coef max_grad_norm",
    "n_steps",
    "normalize_advantage ortho_init",
)
_OFF_POLICY = typed(
    "learning_rate gamma tau",
    "n_steps buffer_size learning_starts batch_size train_freq gradient_steps",
    "optimize_memory_usage",
)
_PPO = _ON_POLICY | typed("clip_range clip_range_vf target_kl", "batch_size n_epochs")
_GAUSSIAN = typed("log_std_init", "sde_sample_freq", "use_sde")
_DQN = _OFF_POLICY | typed(
    "exploration_fraction exploration_initial_eps exploration_final_eps max_grad_norm",
    "target_update_interval",
)
_SAC = _OFF_POLICY | typed(
    "noise ent_coef_decay",
    "target_update_interval n_critics",
    "use_sde_at_warmup",
    "ent_coef target_entropy",
)
_TD = typed("epsilon epsilon_decay exploring_starts initial_q memory memory_decay average")


def _check_ppo(settings: Settings) -> None:
    rollout = settings.get("n_steps", 2) * settings.get("n_envs", 1)
    if min(settings.get("batch_size", 2), rollout) < 2:
        raise InputError("PPO needs batch_size, and n_steps times n_envs, to be at least 2.")


def by_name(*agents: NetworkAgent | TableAgent) -> dict[str, NetworkAgent | TableAgent]:
    """Return these agents, and after them the variant of each network that is not tuned."""
    untuned = (replace(each, is_tuned=False) for each in agents if not each.is_tabular)
    return {each.name: each for each in (*agents, *untuned)}


CATALOG = by_name(
    NetworkAgent(
        "ppo",
        "stable_baselines3:PPO",
        ON_POLICY,
        _PPO | _GAUSSIAN | typed("log_std_fall"),
        needs=(FROM_ZERO,),
        fast_loop="on-policy",
        check=_check_ppo,
    ),
    NetworkAgent(
        "a2c",
        "stable_baselines3:A2C",
        ON_POLICY._replace(n_steps=5, batch_size=None),
        _ON_POLICY | _GAUSSIAN | typed("log_std_fall rms_prop_eps", flags="use_rms_prop"),
        needs=(FROM_ZERO,),
        fast_loop="on-policy",
    ),
    NetworkAgent(
        "dqn",
        "stable_baselines3:DQN",
        VALUE_BASED,
        _DQN,
        needs=(DISCRETE, FROM_ZERO, ONE_NUMBER),
        fast_loop="dqn",
    ),
    NetworkAgent(
        "qr-dqn",
        "sb3_contrib:QRDQN",
        VALUE_BASED._replace(n_quantiles=200),
        _DQN | typed(whole="n_quantiles"),
        needs=(DISCRETE, FROM_ZERO, ONE_NUMBER),
        defaults={"steps": 10_000},
        fast_loop="dqn",
    ),
    NetworkAgent(
        "maskable-ppo",
        "sb3_contrib:MaskablePPO",
        ON_POLICY,
        _PPO,
        needs=(DISCRETE, FROM_ZERO),
        fast_loop="on-policy",
        takes_masks=True,
        check=_check_ppo,
    ),
    NetworkAgent(
        "sac",
        "stable_baselines3:SAC",
        ACTOR_CRITIC,
        _SAC | _GAUSSIAN | {"critic_arch": list},
        needs=(CONTINUOUS,),
        defaults={"steps": 2_000},
        fast_loop="sac",
    ),
    NetworkAgent(
        "td3",
        "stable_baselines3:TD3",
        ACTOR_CRITIC,
        _OFF_POLICY
        | typed("noise target_policy_noise target_noise_clip", "policy_delay n_critics"),
        needs=(CONTINUOUS,),
        defaults={"steps": 2_000},
    ),
    TableAgent("q-learning", learn_table, _TD, needs=(DISCRETE, FINITE)),
    TableAgent("double-q-learning", partial(learn_table, tables=2), _TD, needs=(DISCRETE, FINITE)),
    TableAgent(
        "expected-sarsa", partial(learn_table, expected=True), _TD, needs=(DISCRETE, FINITE)
    ),
    TableAgent(
        "self-play",
        partial(learn_table, self_play=True),
        _TD,
        needs=(DISCRETE, FINITE, TURNS, BOTH_SEATS),
        plays_both_seats=True,
    ),
    TableAgent(
        "model-based",
        learn_model,
        typed("caution initial_q endless_gamma", "rounds"),
        needs=(DISCRETE, FINITE),
    ),
)


def settings_for(name: str, game: str, problem: Problem, overrides: Settings) -> dict[str, Any]:
    """Return all the settings of an agent on a game, checked and within the memory limit."""
    agent = CATALOG[name]
    if reason := agent.unfit(problem):
        able = (each.name for each in CATALOG.values() if each.is_tuned and not each.unfit(problem))
        raise InputError(
            f"{name} cannot learn {game}: {reason}. Choose from: {', '.join(able)}. In a study, "
            "games = [...] keeps an agent to some games."
        )
    settings = complete_settings(agent, game, problem, overrides)
    if isinstance(agent, TableAgent):
        reserve_for_table(settings)
    else:
        reserve_for_network(agent.sizes, problem.unlimited, settings)
    return settings


# PENDING: deleted once experiments/ has moved to CATALOG.
AGENTS = tuple(CATALOG)
TABULAR = tuple(name for name, each in CATALOG.items() if each.is_tabular)
DEEP = tuple(name for name, each in CATALOG.items() if each.is_tuned and not each.is_tabular)


def algorithm_of(agent: str) -> str:
    return CATALOG[agent].algorithm


def unfit(agent: str, problem: Problem) -> str:
    return CATALOG[agent].unfit(problem)


def accepted_settings(algorithm: str) -> Settings:
    return CATALOG[algorithm].accepted


def check_settings(algorithm: str, settings: Settings) -> Settings:
    return settings
