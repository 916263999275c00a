"""Stepping, evaluating and training. Stepping is timed for a million steps."""

from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

import exactgym
from exactgym.policies.tabular import TabularModel
from measure import Work, scaled, versus

ENVS = 4096
RACE, RELAY, TRIAL = (f"exactgym/{each}-v0" for each in ("DiceRace", "FencingRelay", "TimeTrial"))
EPISODES = 1.96**2 * 0.25 / 0.001**2  # for a 95% interval of 0.001 either way, near one half


def stepping(envs: Any, rounds: int) -> Work:
    """With random actions drawn beforehand. Steps that only reset an episode are not counted."""
    envs.reset(seed=0)
    space, rng = envs.single_action_space, np.random.default_rng(0)
    if isinstance(space, gym.spaces.Box):
        actions = rng.uniform(space.low, space.high, (31, ENVS, *space.shape)).astype(space.dtype)
    else:
        actions = rng.integers(space.n, size=(31, ENVS))
    ended = [envs.step(actions[k % 31])[2].mean() for k in range(rounds)]

    def work() -> None:
        for k in range(rounds):
            envs.step(actions[k % 31])

    return scaled(work, 1e6 / (rounds * ENVS * (1 - np.mean(ended))))


def race_steps(mode: str, observation: str, target: int) -> Work:
    envs = gym.make_vec(RACE, ENVS, mode, target=target, observation=observation)
    return stepping(envs, 1 if mode == "sync" else 300)


def default_steps(env_id: str, _: object) -> Work:
    """The actions ignore masks, so on the relay three steps in ten are forfeits."""
    return stepping(gym.make_vec(env_id, ENVS), 300)


def pig_steps(target: int) -> Work:
    """Both sides play at random among legal moves; a step is one of the first player's."""
    envs = gym.make_vec("exactgym/Pig-v0", ENVS, target=target, opponent="random")
    coins, masks = (
        np.random.default_rng(0).integers(2, size=(31, ENVS)),
        [envs.reset(seed=0)[1]["action_mask"]],
    )

    def work() -> None:
        steps = 0
        for k in range(200):
            *_, done, _, info = envs.step(coins[k % 31] & masks.pop()[:, 1])
            masks.append(info["action_mask"])
            steps += ENVS - np.count_nonzero(done)
        scaled(work, 1e6 / steps)

    return work


def open_spiel_steps(target: int) -> Work:
    """Through OpenSpiel's own interface for agents, which gives observations, masks and rewards."""
    from open_spiel.python import rl_environment

    env, coins = (
        rl_environment.Environment("pig", winscore=target),
        np.random.default_rng(0).integers(2, size=997),
    )
    env.seed(0)

    def work() -> None:
        now, steps = env.reset(), 0
        for k in range(3000):
            now = env.reset() if now.last() else now
            player = now.observations["current_player"]
            legal = now.observations["legal_actions"][player]
            now, steps = env.step([legal[coins[k % 997] % len(legal)]]), steps + (player == 0)
        scaled(work, 1e6 / steps)

    return work


def open_spiel_bare_steps(target: int) -> Work:
    """Its bare game state, with no observations: the least that Python can ask of it."""
    import pyspiel

    game, draws = (
        pyspiel.load_game("pig", {"winscore": target}),
        np.random.default_rng(0).integers(6, size=997).tolist(),
    )

    def work() -> None:
        state, steps = game.new_initial_state(), 0
        for k in range(50_000):
            state = game.new_initial_state() if state.is_terminal() else state
            legal, steps = state.legal_actions(), steps + (state.current_player() == 0)
            state.apply_action(legal[draws[k % 997] % len(legal)])
        scaled(work, 1e6 / steps)

    return work


def steps() -> None:
    native = partial(race_steps, "vector_entry_point")
    cart_pole = {"Gymnasium's native vector CartPole": partial(default_steps, "CartPole-v1")}
    work = "A million steps of the dice race"
    versus(work, partial(native, "features"), [cart_pole], [10, 100, 316])
    peers = [cart_pole, {"the race in `SyncVectorEnv`": partial(race_steps, "sync", "scores")}]
    versus('The same with `observation="scores"`', partial(native, "scores"), peers, [10, 100, 316])
    for name, env_id in ("fencing relay", RELAY), ("time trial", TRIAL):
        versus(
            f"A million steps of the {name}", partial(default_steps, env_id), [cart_pole], [0, 0]
        )
    peers = [
        {"OpenSpiel's `rl_environment`": open_spiel_steps},
        {"OpenSpiel's bare state": open_spiel_bare_steps},
    ]
    versus("A million steps of Pig", pig_steps, peers, [10, 100, 215])


def with_network(how: str, target: int) -> Work:
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.monitor import Monitor

    env = gym.make(RACE, target=target, observation="scores")
    model = PPO("MlpPolicy", env, seed=0, device="cpu")
    exactgym.evaluate(env, model)  # the table and the optimum are kept from one call to the next
    if how == "exact":
        return lambda: exactgym.evaluate(env, model).value
    if how == "module":
        actor = torch.nn.Sequential(*model.policy.mlp_extractor.policy_net, model.policy.action_net)
        return lambda: exactgym.evaluate(env, actor, output="logits").value
    if how == "evaluate_policy":
        return scaled(lambda: evaluate_policy(model, Monitor(env), 30) and None, EPISODES / 30)
    if how == "forward":
        states, policy = torch.tensor(exactgym.solve(env).observations), model.policy

        def forward() -> None:  # the actor's layers alone: no critic, no distribution
            with torch.no_grad():
                policy.action_net(policy.mlp_extractor.forward_actor(states))

        return forward
    envs = gym.make_vec(RACE, ENVS, target=target, observation="scores")

    def sample() -> None:
        observations, episodes = envs.reset(seed=0)[0], 0
        while episodes < 4 * ENVS:
            observations, _, done, _, _ = envs.step(
                model.predict(observations, deterministic=True)[0]
            )
            episodes += done.sum()
        scaled(sample, EPISODES / episodes)

    return sample


def evaluation() -> None:
    peers = [
        {"its forward pass alone": partial(with_network, "forward")},
        {"SB3's `evaluate_policy`, to ±0.001": partial(with_network, "evaluate_policy")},
        {"sampling our vector environment, to ±0.001": partial(with_network, "sample")},
    ]
    work = "Scoring a default PPO network on the dice race"
    versus(work, partial(with_network, "exact"), peers, [10, 100, 316])
    work = "Scoring its actor as a plain module"
    versus(work, partial(with_network, "module"), peers[:1], [10, 100, 316])


def learning(agent: str, count: int) -> Work:
    """The library's own loop gets a thousandth of the steps."""
    env = gym.make(RACE)
    count = max(1, count // 1000) if agent == "ppo-default" else count

    def work() -> None:
        model = exactgym.train(env, agent, steps=count)
        scaled(work, 1e6 / (count if isinstance(model, TabularModel) else model.num_timesteps))

    return work


def learning_in_sb3(count: int) -> Work:
    """A callback of the user's own takes the same settings through SB3's loop."""
    env = gym.make(RACE)

    def work() -> None:
        model = exactgym.train(env, "ppo", steps=count, callback=lambda *_: True)
        scaled(work, 1e6 / model.num_timesteps)

    return work


def training() -> None:
    peers = [
        {"the same settings in SB3's loop": learning_in_sb3},
        {"PPO with SB3's defaults, on one environment": partial(learning, "ppo-default")},
    ]
    work = "A million steps of our PPO's training on the dice race"
    versus(work, partial(learning, "ppo"), peers, [1000, 4_000_000])
    work = "A million steps of `model-based` there"
    peers = [{"`q-learning`": partial(learning, "q-learning")}]
    versus(work, partial(learning, "model-based"), peers, [1000, 100_000_000])
