"""The built-in agents. One entry in `CATALOG` is all that an agent needs."""

from dataclasses import replace
from functools import partial
from typing import Any

from gymnasium.spaces import Box, Discrete, MultiDiscrete

from ..core.checks import InputError
from ..exact.problem import Problem
from .memory import reserve_for_network, reserve_for_table
from .model_based import MODEL_SETTINGS, learn_model
from .psrl import PSRL, SamplingAgent
from .self_play import BY_MIRROR_DESCENT, BY_Q_LEARNING, SELF_PLAY, is_mixed
from .settings import check_settings, complete_settings, general_settings
from .spec import NetworkAgent, Settings, Sizes, TableAgent, typed
from .tabular import TD_SETTINGS, learn_table

# Families of networks: the action spaces that they take, and their sizes.

on_policy = partial(
    NetworkAgent,
    actions=(Discrete, MultiDiscrete, Box),
    sizes=Sizes([64, 64], n_critics=1, batch_size=64, n_steps=2048),
)
_DQN_SIZES = Sizes([64, 64], n_critics=0, batch_size=32, train_freq=4)
value_based = partial(NetworkAgent, actions=(Discrete,), sizes=_DQN_SIZES)
actor_critic = partial(
    NetworkAgent,
    actions=(Box,),
    sizes=Sizes([400, 300], n_critics=2, batch_size=256, train_freq=1),
    defaults={"steps": 2_000},
)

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
_SAC = {**_GAUSSIAN, "critic_arch": list} | typed(
    "noise ent_coef_decay",
    "target_update_interval n_critics",
    "use_sde_at_warmup",
    "ent_coef target_entropy",
)
_LSTM = typed(whole="lstm_hidden_size n_lstm_layers", flags="shared_lstm enable_critic_lstm")
_TD3 = typed("noise target_policy_noise target_noise_clip", "policy_delay n_critics")


def _check_ppo(settings: Settings) -> None:
    rollout = settings.get("n_steps", 2) * settings.get("n_envs", 1)
    if min(settings.get("batch_size", 2), rollout) < 2:
        raise InputError("PPO needs batch_size, and n_steps times n_envs, to be at least 2.")


def _check_recurrent_ppo(settings: Settings) -> None:
    _check_ppo(settings)
    if settings.get("shared_lstm") and settings.get("enable_critic_lstm", True):
        raise InputError("shared_lstm and enable_critic_lstm are both true. Set one to false.")


def by_name(*agents: NetworkAgent | TableAgent) -> dict[str, NetworkAgent | TableAgent]:
    """Return these agents, and after them the variant of each network that is not tuned."""
    untuned = (replace(each, is_tuned=False) for each in agents if not each.is_tabular)
    return {each.name: each for each in (*agents, *untuned)}


CATALOG = by_name(
    on_policy(
        "ppo",
        "stable_baselines3:PPO",
        _PPO | _GAUSSIAN | typed("log_std_fall"),
        fast_loop="on-policy",
        check=_check_ppo,
    ),
    on_policy(
        "a2c",
        "stable_baselines3:A2C",
        _ON_POLICY | _GAUSSIAN | typed("log_std_fall rms_prop_eps", flags="use_rms_prop"),
        sizes=Sizes([64, 64], n_critics=1, batch_size=None, n_steps=5),
        fast_loop="on-policy",
    ),
    value_based("dqn", "stable_baselines3:DQN", _DQN, fast_loop="dqn"),
    value_based(
        "qr-dqn",
        "sb3_contrib:QRDQN",
        _DQN | typed(whole="n_quantiles"),
        sizes=_DQN_SIZES._replace(n_quantiles=200),
        defaults={"steps": 10_000},
        fast_loop="dqn",
    ),
    on_policy(
        "maskable-ppo",
        "sb3_contrib:MaskablePPO",
        _PPO,
        actions=(Discrete, MultiDiscrete),
        fast_loop="on-policy",
        takes_masks=True,
        check=_check_ppo,
    ),
    on_policy(
        "recurrent-ppo",
        "sb3_contrib:RecurrentPPO",
        _PPO | _GAUSSIAN | _LSTM | typed("log_std_fall"),
        policy="MlpLstmPolicy",
        sizes=Sizes([64, 64], 1, 128, n_steps=128, lstm_hidden_size=256, n_lstm_layers=1),
        defaults={"steps": 5_000},
        check=_check_recurrent_ppo,
    ),
    actor_critic("sac", "stable_baselines3:SAC", _OFF_POLICY | _SAC, fast_loop="sac"),
    actor_critic("td3", "stable_baselines3:TD3", _OFF_POLICY | _TD3, fast_loop="td3"),
    TableAgent("q-learning", learn_table, TD_SETTINGS),
    TableAgent("double-q-learning", partial(learn_table, tables=2), TD_SETTINGS),
    TableAgent("expected-sarsa", partial(learn_table, expected=True), TD_SETTINGS),
    SELF_PLAY,
    TableAgent("model-based", learn_model, MODEL_SETTINGS),
    PSRL,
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
    if agent is SELF_PLAY and is_mixed(problem):
        given = general_settings("mirror-descent") | dict(overrides)
        reserve_for_table(settings := check_settings(BY_MIRROR_DESCENT, given))
        return settings
    if agent is SELF_PLAY:
        agent = BY_Q_LEARNING
    if isinstance(agent, SamplingAgent):
        overrides = check_settings(agent, overrides)
        overrides = agent.fitted(problem, overrides.get("steps")) | overrides
    settings = complete_settings(agent, game, problem, overrides)
    if isinstance(agent, TableAgent):
        reserve_for_table(settings)
    else:
        reserve_for_network(agent.sizes, problem.unlimited, settings)
    return settings
