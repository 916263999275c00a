"""Policies that read the environment: refused by `evaluate`, and really played by `estimate`."""

import random
from contextlib import closing
from copy import deepcopy
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor, VecNormalize

import exactgym
from exactgym import InputError, collect, estimate, evaluate, exploitability, tournament
from exactgym.policies.base import NotExact
from helpers import make


class DuckTurns:
    """Three turns, kept on a board. The action that equals the turn's parity pays 1."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(2)

    def __init__(self):
        self.board = SimpleNamespace(turn=0)

    def reset(self, *, seed=None, options=None):
        self.board.turn = 0
        return 0, {}

    def step(self, action):
        reward = float(action == self.board.turn % 2)
        self.board.turn += 1
        return self.board.turn, reward, self.board.turn == 3, False, {}


class Turns(DuckTurns, gym.Env):
    pass


class Tally(gym.Wrapper):
    steps = 0

    def reset(self, **arguments):
        self.steps = 0
        return super().reset(**arguments)

    def step(self, action):
        self.steps += 1
        return super().step(action)


def reading(env, turns):
    return env, lambda obs: np.asarray(turns(env)) % 2 + 0 * obs


def members_turns(envs):
    return [each.board.turn for each in envs.unwrapped.envs]


def in_sync(mode):
    return reading(gym.vector.SyncVectorEnv([Turns] * 3, autoreset_mode=mode), members_turns)


READERS = {
    "an inner object": lambda: reading(Turns(), lambda env: env.board.turn),
    "a duck": lambda: reading(DuckTurns(), lambda env: env.board.turn),
    "a wrapper": lambda: reading(Tally(Turns()), lambda env: env.steps),
    "a time limit": lambda: reading(
        wrappers.TimeLimit(Turns(), 9), lambda e: e._elapsed_steps or 0
    ),
    "a monitor": lambda: reading(Monitor(Turns()), lambda env: len(env.rewards)),
    "next step": lambda: in_sync("NextStep"),
    "same step": lambda: in_sync("SameStep"),
    "disabled": lambda: in_sync("Disabled"),
    "a VecEnv": lambda: reading(VecMonitor(DummyVecEnv([Turns] * 2)), lambda e: e.episode_lengths),
    "scaled": lambda: reading(wrappers.NormalizeReward(Turns()), lambda e: e.env.board.turn),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", READERS)
def test_a_policy_that_reads_the_environment_is_refused_and_then_estimated(name):
    env, policy = READERS[name]()
    env.reset()
    with pytest.raises(NotExact, match="estimate"):
        evaluate(env, policy)
    with pytest.raises(NotExact):
        collect(env, policy, 5)
    found = estimate(env, policy, episodes=60, seed=0)
    assert found.value == pytest.approx(3) and "environment itself" in found.note


def test_the_refusal_names_the_step():
    env = Turns()
    said = (
        "on step 1 of episode 0, the policy answered the observation 1 with 1, but when listed it"
    )
    with pytest.raises(NotExact, match=f"{said} gave 0"):
        evaluate(env, lambda obs: env.board.turn % 2)


def test_the_environments_of_other_processes_cannot_be_read_unnoticed():
    with closing(gym.vector.AsyncVectorEnv([Turns], context="fork")) as envs:

        def policy(obs):
            return np.full(len(obs), envs.get_attr("board")[0].turn % 2)

        assert evaluate(envs, lambda obs: obs % 2).value == 3
        with pytest.raises(NotExact, match="other processes"):
            evaluate(envs, policy)
        assert estimate(envs, policy, episodes=5).value == 3


class Picking(gym.Env):
    """Each of three items pays 1, once. Taking one again costs 1 and ends it."""

    observation_space, action_space = spaces.MultiBinary(3), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.taken = np.zeros(3, np.int8)
        return self.taken.copy(), {}

    def action_masks(self):
        return self.taken == 0

    def step(self, item):
        again, self.taken[item] = bool(self.taken[item]), 1
        return self.taken.copy(), -1.0 if again else 1.0, again or bool(self.taken.all()), False, {}


def test_masks_must_be_taken_as_an_argument_or_worked_out():
    env, own = Picking(), Picking()
    env.reset()

    def asks_for_them(obs):
        return (env.action_masks() * np.ones(obs.shape)).argmax(1)

    def works_them_out(taken):
        own.taken = taken
        return own.action_masks().argmax()

    with pytest.raises(NotExact, match="argument named `action_masks`"):
        evaluate(env, asks_for_them)
    assert estimate(env, asks_for_them, episodes=9).value == 3
    for policy in (works_them_out, lambda obs, action_masks: action_masks.argmax(1)):
        assert evaluate(env, policy).value == estimate(env, policy, episodes=9).value == 3


def test_two_player_questions_play_the_policy_too():
    pig = make("Pig", target=10)
    pig.reset(seed=0)

    def policy(obs):
        return np.full(len(obs), int(pig.unwrapped.action_masks()[1]))

    for ask in (exploitability, lambda env, policy: tournament(env, ["random", policy])):
        with pytest.raises(NotExact, match="In play, on step"):
            ask(pig, policy)


class Coin(gym.Env):
    """Naming a hidden coin pays 1. Once in 100,000 episodes the observation is 1."""

    observation_space = action_space = spaces.Discrete(2)
    side = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return int(self.np_random.random() < 1e-5), {}

    def step(self, action):
        return 0, float(action == self.side), True, False, {}


def test_reading_in_a_state_that_play_hardly_meets_is_noticed():
    env = Coin()
    with pytest.raises(NotExact, match="observation 1"):
        evaluate(env, lambda obs: obs * env.side)


def test_an_agent_that_reads_hidden_state_may_beat_the_optimum():
    env = Coin()
    found = estimate(env, lambda obs: env.side, episodes=100, seed=0)
    assert (found.value, found.optimal) == (1, pytest.approx(0.5)) and found.low > 0.9


def looks_ahead(game, place=lambda copy, obs: None):
    """A planner that tries each action in a copy of `game`, which `place` may move first."""

    def worth(obs, action):
        copy = deepcopy(game)
        place(copy, obs)
        shown, reward, over, _, _ = copy.step(action)
        return reward * 100 if over else np.sum(shown)

    return lambda obs: max(range(game.action_space.n), key=lambda a: worth(obs, a))


class Toss(Coin):
    """The coin is tossed only after it is named."""

    def step(self, action):
        return 0, float(action == self.np_random.integers(2)), True, False, {}


def test_a_planner_that_copies_the_generator_too_knows_its_luck():
    env = Toss()
    env.reset(seed=0)
    with pytest.raises(NotExact):
        evaluate(env, looks_ahead(env))
    assert estimate(env, looks_ahead(env), episodes=20, seed=0).value == 1


def test_a_planner_that_places_its_copy_is_exact_and_one_that_moves_the_game_is_refused():
    env = Turns()

    def place(copy, obs):
        copy.board.turn = int(obs)

    def tries_it_out(obs):
        return max((0, 1), key=lambda action: place(env, obs) or env.step(action)[1])

    assert evaluate(env, looks_ahead(env, place)).value == 2  # a tie misleads it on turn 1
    for score in (evaluate, estimate):
        with pytest.raises(InputError, match="a game of its own"):
            score(env, tries_it_out)


def test_a_planner_may_use_one_of_our_games_if_it_puts_it_back():
    env = make("DiceRace", target=4)
    game = env.unwrapped

    def rollout(root, action):
        over = False
        while not over:
            _, reward, over, _, _ = game.step(action)
            action = random.randrange(3)
        game.set_state(root)
        return reward

    def planner(obs):
        return max(range(3), key=lambda action: rollout(game.get_state(), action))

    assert 0.5 < estimate(env, planner, episodes=40, seed=0).value <= 1


def test_using_an_environment_for_its_rules_or_a_coin_that_never_lands_is_no_reading():
    lake = gym.make("FrozenLake-v1")
    lake.reset(seed=0)
    base, down = lake.unwrapped, evaluate(lake, np.ones(16, int)).value
    for policy in (lambda s: list(base.P[s])[1], lambda s: 1 + (base.np_random.random() < 0)):
        assert evaluate(lake, policy).value == down
    own = make("DiceRace", target=4).unwrapped
    own.reset(seed=0)
    planner = looks_ahead(own, lambda copy, obs: copy.set_state(own.state_of(obs)))
    for env, agent in (
        (lake, lambda s: random.randrange(4)),
        (make("DiceRace", target=4), planner),
    ):
        assert "environment itself" not in estimate(env, agent, episodes=9, seed=0).note


@pytest.mark.slow
def test_a_wrapper_of_box_actions_counts_in_real_play():
    env = wrappers.RescaleAction(make("TimeTrial", teams=2), 0, 1)
    env.reset(seed=0)
    before = env.unwrapped.get_state()

    def policy(obs):
        return np.full((len(obs), 1), 0.1 if env.np_random.random() < 0.5 else 0.9)

    # At either pace q it wins with q (1 - q) = 0.09.
    found = estimate(env, policy, episodes=400)
    assert found.value == pytest.approx(0.09, abs=0.08) and env.unwrapped.get_state() == before
    assert found.to_frame().regret.to_numpy() == pytest.approx(0.25 - 0.09, abs=1e-6)


def race():
    return make("DiceRace", target=9, observation="scores", random_starts=0.5)


def races(maker, **options):
    return maker("exactgym/DiceRace-v0", 3, target=9, observation="scores", **options)


IN_USE = {
    "lake": lambda file: Monitor(exactgym.RecordRegret(gym.make("FrozenLake-v1")), file),
    "scaled": lambda _: wrappers.NormalizeObservation(wrappers.RecordEpisodeStatistics(race())),
    "sync": lambda _: exactgym.RecordRegret(gym.vector.SyncVectorEnv([race] * 3)),
    "native": lambda _: races(gym.make_vec, max_episode_steps=4),
    "sb3": lambda file: VecNormalize(
        VecMonitor(exactgym.RecordRegret(races(exactgym.make_vec_env)), file)
    ),
    "dummy": lambda file: DummyVecEnv([lambda: Monitor(race(), file)]),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", IN_USE)
def test_an_environment_in_mid_episode_goes_on_as_if_nothing_had_happened(name, tmp_path):
    def history(interrupt, file):
        env, obs = IN_USE[name](str(file)), []
        env.reset() if hasattr(env, "seed") and env.seed(0) else env.reset(seed=0)
        action = np.ones(env.num_envs, int) if hasattr(env, "num_envs") else 1
        for step in range(40):
            if step in (1, 20):
                interrupt(env)
            shown, *result, _ = env.step(action)
            obs.append(repr((shown, result)))
            if isinstance(env, gym.Env) and any(result[1:]):
                env.reset()
        env.close()
        inner = getattr(env, "env", None) if name == "lake" else env
        lines = len(file.read_text().splitlines()) if file.exists() else 0
        return obs, getattr(inner, "cumulative_regret", None), lines

    def score(env):
        calls, before = [], (random.getstate(), np.random.get_state()[1], torch.get_rng_state())  # noqa: NPY002
        evaluate(env, lambda obs: np.zeros(len(obs), int))
        estimate(env, lambda obs: calls.append(0) or [len(calls) // 200 % 2] * len(obs), episodes=9)
        assert before[0] == random.getstate() and torch.equal(before[2], torch.get_rng_state())
        assert np.array_equal(before[1], np.random.get_state()[1])  # noqa: NPY002

    files = tmp_path / "a.monitor.csv", tmp_path / "b.monitor.csv"
    assert history(score, files[0]) == history(lambda env: None, files[1])


def test_real_play_begins_at_the_real_start():
    env, firsts = race(), set()

    def policy(obs, episode_start):
        firsts.update(map(tuple, obs[episode_start].tolist()))
        return np.full(len(obs), env.np_random.integers(3))

    assert "environment itself" in estimate(env, policy, episodes=30, seed=0).note
    assert firsts == {(0, 0)}
