"""Building and training Stable-Baselines3 models from plain settings."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import numpy as np
import sb3_contrib
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn
from torch.distributions import Distribution

from ..core.arrays import Array
from ..core.randomness import replaced
from ..envs.sb3_vector import GameVecEnv
from ..envs.simulators.captured import CapturedSimulator
from ..exact.problem import Problem
from ..policies.sb3_files import reshaped, take_shapes
from .callback import ExactCallback, as_callbacks
from .fast_loops import loop
from .memory import reserve_for_network
from .network_settings import ACCEPTED, ACTIVATIONS, NETWORK, OWN

ALGORITHMS: dict[str, Any] = {
    "ppo": sb3.PPO,
    "a2c": sb3.A2C,
    "dqn": sb3.DQN,
    "qr-dqn": sb3_contrib.QRDQN,
    "maskable-ppo": sb3_contrib.MaskablePPO,
    "sac": sb3.SAC,
    "td3": sb3.TD3,
}


class _TrainingEnv(GameVecEnv):
    """Shows the agent scale · reward, plus `shift` when an episode ends by the game's rules.

    SB3's algorithms read infos only where a time limit cut an episode short, so without a limit
    every step shares one list of empty ones.
    """

    def __init__(self, problem: Problem, own: Mapping[str, Any]) -> None:
        super().__init__(
            problem, own["n_envs"], own["episode_steps"] or None, None, own["random_starts"]
        )
        if isinstance(simulator := self._batch.simulator, CapturedSimulator):
            simulator.interface = simulator.interface.flattened
            self.observation_space = simulator.interface.observation_space
            self.action_space = reshaped(self.action_space, [-1])
        self._scale, self._shift = np.float32(own["reward_scale"]), np.float32(own["reward_shift"])
        self.scored_on: Any = problem  # for an `ExactCallback` that names no environment
        self._blank: list[dict[str, Any]] = [{}] * self.num_envs

    def step_wait(self) -> VecEnvStepReturn:
        simulator = self._batch.simulator
        if self._batch.truncates:
            observations, rewards, dones, infos = super().step_wait()
            ended = dones.copy()
            ended[dones] = [not infos[i]["TimeLimit.truncated"] for i in np.flatnonzero(dones)]
        else:
            rewards, ended = simulator.step(self._actions)
            simulator.reset(ended)
            observations, dones, infos = simulator.observe(), ended, self._blank
        return (
            observations,
            rewards.astype(np.float32) * self._scale + self._shift * ended,
            dones,
            infos,
        )


@cache
def _batched(algorithm: Any) -> Any:
    """`algorithm` without its Python loops over environments. The zips it saves are ordinary."""

    class Batched(algorithm):  # type: ignore[misc]
        def _update_info_buffer(self, infos: Any, dones: Any = None) -> None:
            """SB3 would search every info for episode statistics, which ours do not hold."""
            if not isinstance(self.env, _TrainingEnv):
                super()._update_info_buffer(infos, dones)

        def _store_transition(
            self, buffer: Any, action: Any, seen: Any, reward: Any, dones: Any, infos: Any
        ) -> None:
            if not isinstance(self.env, _TrainingEnv) or self.env._batch.truncates:
                super()._store_transition(buffer, action, seen, reward, dones, infos)
                return
            with replaced(buffer, "handle_timeout_termination", False):
                buffer.timeouts[buffer.pos] = 0
                buffer.add(self._last_obs, seen, action, reward, dones, infos)
            self._last_obs: Any = seen

        def _sample_action(self, learning_starts: int, *others: Any) -> Any:
            """SB3's DQN flips one coin for the whole batch; this flips one for each environment."""
            if not hasattr(self, "exploration_rate"):
                return super()._sample_action(learning_starts, *others)
            rng = self.action_space.np_random
            actions = rng.integers(self.action_space.n, size=self.n_envs)
            if self.num_timesteps >= learning_starts:
                greedy = np.flatnonzero(rng.random(self.n_envs) >= self.exploration_rate)
                if len(greedy):
                    actions[greedy] = self.policy.predict(
                        self._last_obs[greedy], deterministic=True
                    )[0]
            return actions, actions

    return Batched


@cache
def _saving_flat(algorithm: Any) -> Any:
    """`algorithm` for a model that has had `take_shapes`, so that SB3 can load its zips."""

    class SavingFlat(algorithm):  # type: ignore[misc]
        def save(self, *arguments: Any, **named: Any) -> None:
            with (
                replaced(self, "observation_space", reshaped(self.observation_space, [-1])),
                replaced(self, "action_space", reshaped(self.action_space, [-1])),
            ):
                super().save(*arguments, **named)

    return SavingFlat


def _add_as_columns(buffer: Any, before: Array, after: Array, *others: Any) -> None:
    type(buffer).add(buffer, before[:, None], after[:, None], *others)


def _keep_as_columns(buffer: Any) -> None:
    """SB3's replay buffer can only sample observations that have an axis."""
    for name in vars(buffer).keys() & {"observations", "next_observations"}:
        setattr(buffer, name, getattr(buffer, name)[..., None])
    buffer.add = partial(_add_as_columns, buffer)


@contextmanager
def lean_torch() -> Iterator[None]:
    """One thread, so that results do not depend on the machine's size; and no argument checks."""
    threads, checking = torch.get_num_threads(), Distribution._validate_args
    torch.set_num_threads(1)
    Distribution.set_default_validate_args(False)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        Distribution.set_default_validate_args(checking)


@contextmanager
def _fused(model: Any) -> Iterator[None]:
    """Adam's step as one call for all weights. The optimisers are saved without it."""
    kept = (getattr(each, "optimizer", None) for each in model.policy.modules())
    groups = [each.param_groups[0] for each in kept if isinstance(each, torch.optim.Adam)]
    for group in groups:
        group["fused"] = True
    try:
        yield
    finally:
        for group in groups:
            group["fused"] = None


def build(problem: Problem, algorithm: str, settings: Mapping[str, Any], seed: int | None) -> Any:
    """An untrained model. `settings` are checked ones, from `settings_for`."""
    own = {name: settings.get(name, default) for name, default in OWN.items()}
    network = {name: settings[name] for name in NETWORK if name in settings}
    if "activation" in network:
        network["activation_fn"] = getattr(torch.nn, ACTIVATIONS[network.pop("activation")])
    if "critic_arch" in network:
        actor = network.get("net_arch", [256, 256])  # SB3's default
        network["net_arch"] = {"pi": actor, "qf": network.pop("critic_arch")}
    arguments = {
        name: value for name, value in settings.items() if name not in OWN and name not in NETWORK
    }
    if own["learning_rate_decay"] != 1:
        rate = arguments["learning_rate"]
        arguments["learning_rate"] = LinearSchedule(rate, rate * own["learning_rate_decay"], 1.0)
    if own["noise"]:
        arguments["action_noise"] = NormalActionNoise(np.zeros(1), np.full(1, own["noise"]))
    kind = _batched(ALGORITHMS[algorithm]) if own["n_envs"] > 1 else ALGORITHMS[algorithm]
    env, acted = _TrainingEnv(problem, own), problem.interface.action_space.shape or ()
    is_scalar = isinstance(env.observation_space, spaces.Box) and not env.observation_space.shape
    is_reshaped = is_scalar or len(acted) > 1
    model = (_saving_flat(kind) if is_reshaped else kind)(
        "MlpPolicy",
        env,
        policy_kwargs=network or None,
        seed=seed,
        device="cpu",
        **arguments,
    )
    if is_reshaped:
        take_shapes(model, env.observation_space.shape or (), acted)
    if is_scalar and hasattr(model, "replay_buffer"):
        _keep_as_columns(model.replay_buffer)
    model.set_logger(Logger(None, []))
    # For `critic_error`. It is saved in the zip as plain JSON.
    model.exactgym_rewards = [own["reward_scale"], own["reward_shift"]]
    if problem.captured:
        model.exactgym_flattens = True
    return model


def build_for_weights(problem: Problem, algorithm: str, settings: Mapping[str, Any]) -> Any:
    """A model to load weights into: no replay buffer to speak of, and no random numbers spent."""
    buffer = {"buffer_size": 1} if "buffer_size" in ACCEPTED[algorithm] else {}
    reserve_for_network(algorithm, problem, settings)
    with torch.random.fork_rng(devices=[]):
        return build(problem, algorithm, {**settings, **buffer}, None)


class _ScheduleAndAverage(BaseCallback):
    """Lowers the exploration, averages the late weights, and shows the model to `watch`."""

    def __init__(
        self, settings: Mapping[str, Any], points: int, watch: Callable[[int, Any], None]
    ) -> None:
        super().__init__()
        self.own = {name: settings.get(name, default) for name, default in OWN.items()}
        self.ent_coef, self.points, self.watch = settings.get("ent_coef"), points, watch
        self.shown, self.averaged = 0, 0
        self.sums: list[torch.Tensor] = []

    def _add_weights(self) -> None:
        weights = [each.detach().double() for each in self.model.policy.parameters()]
        self.sums = (
            [a + b for a, b in zip(self.sums, weights, strict=True)] if self.sums else weights
        )
        self.averaged += 1

    def _on_rollout_start(self) -> None:
        done = self.model.num_timesteps / self.own["steps"]
        if self.own["ent_coef_decay"] != 1 and isinstance(self.ent_coef, float):
            bonus = self.ent_coef * (1 + (self.own["ent_coef_decay"] - 1) * done)
            self.model.ent_coef = bonus  # type: ignore[attr-defined]
            if hasattr(self.model, "ent_coef_tensor"):  # where SAC reads it
                self.model.ent_coef_tensor.fill_(bonus)
        if self.own["log_std_fall"] and hasattr(self.model.policy, "log_std"):
            log_std, start = self.model.policy.log_std, self.model.policy.log_std_init
            log_std.data.fill_(start - self.own["log_std_fall"] * done)  # type: ignore[operator]
        if done > 1 - self.own["average"]:
            self._add_weights()
        if int(done * self.points) > self.shown:
            self.shown = int(done * self.points)
            self.watch(self.model.num_timesteps, self.model)

    def _on_step(self) -> bool:
        return True

    def _on_training_end(self) -> None:
        if self.averaged:
            self._add_weights()
            with torch.no_grad():
                for weights, total in zip(self.model.policy.parameters(), self.sums, strict=True):
                    weights.copy_(total / self.averaged)


def learn_network(
    problem: Problem,
    algorithm: str,
    settings: Mapping[str, Any],
    seed: int,
    points: int,
    watch: Callable[[int, Any], None],
    callback: Any = None,
) -> Any:
    """`watch` sees the model before, about `points` times during, and after."""
    with lean_torch():
        model = build(problem.unlimited, algorithm, settings, seed)  # `settings` hold its limit
        watch(0, model)
        model.env.scored_on = problem
        callbacks = [_ScheduleAndAverage(settings, points, watch), *as_callbacks(callback)]
        only_watch = all(type(each) is ExactCallback for each in callbacks[1:])
        with _fused(model):
            if only_watch and loop.can_train(algorithm, model):
                loop.learn(algorithm, model, OWN | dict(settings), callbacks, seed)
            else:
                reserve_for_network(algorithm, problem.unlimited, settings, one_hot=True)
                model.learn(settings["steps"], callbacks, log_interval=None)
        watch(model.num_timesteps, model)
    return model
