"""Agents with memory, held to recursion over histories and to real play."""

import copy
import random
from collections import deque
from dataclasses import dataclass
from functools import cache

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.wrappers import FrameStackObservation, TimeLimit, TransformObservation
from hypothesis import given, settings
from hypothesis import strategies as st
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import DummyVecEnv

import exactgym
from exactgym import InexactWarning, InputError, evaluate
from exactgym.policies.base import NotExact
from exactgym.policies.functions import FunctionAdapter
from helpers import assert_mean_is, case, exactly, make, random_mdp, seeds
from strangers import Scripted, Tiger

LISTEN = START = 2


def over_histories(P, R, start, shown, act, steps, discount):
    """The return of really calling `act(observation, state)`, summed over every history."""

    def value(mass, state, left):
        total = 0.0
        for seen in np.unique(shown[mass > 0]) if left else ():
            part = mass * (shown == seen)
            probs, after = act(seen, copy.deepcopy(state))
            later = np.einsum("a,s,ast->t", probs, part, P)
            total += part @ R @ probs + discount * value(later, after, left - 1)
        return total

    return value(start, None, steps)


def random_pomdp(seed, steps):
    P, R, rng = random_mdp(seed)
    shown, start = rng.integers(3, size=len(R)), rng.dirichlet(np.ones(len(R)))
    env = exactgym.from_arrays(list(P), R, 0.9, start=start)
    env = TimeLimit(TransformObservation(env, shown.__getitem__, spaces.Discrete(3)), steps)
    return env, lambda act: over_histories(P, R, start, shown, act, steps, 0.9), rng


@pytest.mark.slow
@settings(max_examples=25)
@given(seeds, st.integers(1, 4), st.booleans())
def test_a_random_controller_earns_what_its_histories_do(seed, steps, is_random):
    env, truth, rng = random_pomdp(seed, steps)
    after, actions = rng.integers(3, size=(3, 3)), env.action_space.n
    probs = rng.dirichlet(np.ones(actions), (3, 3))
    probs = probs if is_random else np.eye(actions)[probs.argmax(axis=2)]

    def act(seen, state):
        memory = 0 if state is None else state
        return probs[memory, seen], after[memory, seen]

    result = evaluate(env, act)
    assert abs(result.value - truth(act)) <= result.error + 1e-13 and result.error < 1e-10
    assert result.regret >= -1e-9


def by_lead(lead):
    """Open the other door once the tiger has been heard twice more on one side."""
    return np.where(lead >= 2, 1, np.where(lead <= -2, 0, LISTEN))


def heard(seen):
    return np.array([1, -1, 0])[seen]


# A walk from 0 to ±2: it ends rightly with p² / (p² + q²), after 2 / (p² + q²) steps on average.
ENDS = 0.85**2 + 0.15**2
COUNTING = (10 * 0.85**2 - 100 * 0.15**2 - 2) / ENDS


class Batched:
    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        lead = np.where(episode_start, 0, 0 if state is None else state) + heard(observation)
        return by_lead(lead), lead


class InPlace:
    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        state = {"leads": np.zeros((1, len(observation)))} if state is None else state
        state["leads"][0, episode_start] = 0
        state["leads"] += heard(observation)
        return by_lead(state["leads"][0]), state


class ForOne:
    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        lead = (0 if state is None or episode_start else state[0]) + {0: 1, 1: -1, 2: 0}[
            observation
        ]
        return int(by_lead(lead)), (lead, "heard")


class ForAVectorOfOne:
    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        lead = (0 if episode_start[0] else state) + int(heard(observation[0]))
        return np.array([by_lead(lead)]), lead


class InAnObject:
    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        state = self.Count() if state is None or episode_start else state
        state.lead += int(heard(observation).item())
        return int(by_lead(state.lead)), state

    @dataclass
    class Count:
        lead: int = 0


class Node:
    def __init__(self, lead):
        self.action = int(by_lead(lead))


class OnAGraph:
    """Its state is one of its own nodes, which it knows by identity."""

    def __init__(self):
        nodes = {lead: Node(lead) for lead in range(-2, 3)}
        self.first = nodes[0]
        self.edges = {nodes[i]: (nodes[i + 1], nodes[i - 1], nodes[i]) for i in (-1, 0, 1)}

    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        node = self.edges[self.first if episode_start else state][observation]
        return node.action, node


class Logging(Batched):
    def __init__(self):
        self.calls, self.log = 0, []

    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        self.calls += 1
        self.log.append(observation)
        return super().predict(observation, state, episode_start)


class Module(torch.nn.Module):
    def forward(self, observation, state=None):
        lead = torch.tensor([1, -1, 0])[observation] + (0 if state is None else state)
        return torch.as_tensor(by_lead(lead.numpy())), lead


def function(observation, state, episode_start):
    return Batched().predict(observation, state, episode_start)


def by_keywords():
    class Keywords:
        def predict(self, observation, **given):
            return function(observation, given.get("state"), given.get("episode_start", True))

    return Keywords()


WAYS = [Batched, InPlace, ForOne, ForAVectorOfOne, InAnObject, OnAGraph, Logging, Module]


@cache
def tiger():
    return exactgym.from_env(Tiger())


@pytest.mark.parametrize("way", [*WAYS, lambda: function, by_keywords])
def test_every_way_to_count_has_the_value_of_the_walk(way):
    result = evaluate(tiger(), way())
    assert result.value == pytest.approx(COUNTING, abs=1e-10) and result.error < 1e-9
    assert result.episode_length == pytest.approx(1 + 2 / ENDS, abs=1e-10)
    assert "episode_start" not in result.note


@pytest.mark.parametrize("way", [Batched, InPlace, ForOne])
def test_it_is_played_in_a_vector_too(way):
    envs = DummyVecEnv([lambda: gym.make(tiger().spec)] * 5)
    assert evaluate(envs, way()).value == pytest.approx(COUNTING, abs=1e-10)


@pytest.mark.slow
def test_a_table_of_true_states_gives_the_value_of_real_play():
    class Counting:
        def predict(self, observation, state=None, episode_start=None, deterministic=True):
            lead = np.where(episode_start, 0, 0 if state is None else state)
            lead = np.where(np.abs(lead) < 2, lead + heard(observation), 0)
            return (by_lead(lead) + 1) % 3, lead

    rules = {"moving": 0.05, "discount": 1.0, "max_episode_steps": 25}
    envs = exactgym.make_vec_env("tiger", 1000, seed=0, **rules)
    returns, _ = evaluate_policy(Counting(), envs, 20_000, return_episode_rewards=True)
    result = evaluate(make("Tiger", **rules), Counting())
    assert_mean_is(returns, result.value)
    assert result.return_std == pytest.approx(np.std(returns), rel=0.03)


@pytest.mark.slow
def test_the_result_reads_by_the_problems_own_rows():
    result = evaluate(tiger(), Batched())
    met = result.visits > 0
    assert result.visits.sum() == pytest.approx(result.episode_length)
    assert result.regret_by_state.sum() == pytest.approx(result.regret, abs=1e-9)
    assert np.isnan(result.values[~met]).all() and np.isfinite(result.values[met]).all()
    assert "listen" not in str(result.mistakes(1)[0]).split(";")[0] and result.forfeits == 0
    assert len(result.to_frame()) == len(met) and 0 < result.optimal_share < 1
    assert np.dot(*result.return_distribution()) == pytest.approx(COUNTING, abs=1e-9)
    assert result.heat_map().axes
    with pytest.raises(InputError, match="has a memory"):
        result.critic_error(np.zeros(len(met)))


def test_what_needs_one_answer_for_each_state_refuses_a_memory():
    with pytest.raises(NotExact, match="recurrent"):
        exactgym.collect(tiger(), Batched(), episodes=3)


@pytest.mark.slow
def test_masks_are_given_and_breaking_them_is_counted():
    def in_turn(observation, state, action_masks):
        order = (np.arange(6) + (state or 0)) % 6
        return order[action_masks[:, order].argmax(axis=1)], ((state or 0) + 1) % 6

    def by_step(observation, action_masks, step):
        return in_turn(observation, step, action_masks)[0]

    env = gym.make("Taxi-v4" if "Taxi-v4" in gym.registry else "Taxi-v3", max_episode_steps=30)
    mine, theirs = evaluate(env, in_turn), evaluate(env, by_step)
    assert mine.value == exactly(theirs.value) and mine.visits == exactly(theirs.visits)

    class Masked(Scripted):
        def action_masks(self):
            return np.array([True, False])

    def once_or_twice(observation, state):
        return ([[0.5, 0.5]] if state is None or state == 1 else [[1.0, 0.0]]), (state or 0) + 1

    env = TimeLimit(Masked(lambda e, a: (0, 0, False), observations=1, actions=2), 4)
    assert evaluate(env, once_or_twice).forfeits == exactly(0.75)


def test_memories_that_are_nearly_equal_are_kept_apart():
    def act(seen, state):
        state = 1.0 if state is None else np.nextafter(state, 2)
        return int(state > 1 + 5e-16), state

    env = TimeLimit(Scripted(lambda e, a: (0, a, False), observations=1, actions=2), 10)
    assert evaluate(env, act).value == 7


def test_a_state_that_outlives_its_episode_is_noted():
    def never_cleared(observation, state, episode_start):
        lead = np.clip((0 if state is None else state) + heard(observation), -2, 2)
        return by_lead(lead), lead

    result = evaluate(tiger(), never_cleared)
    assert result.value == pytest.approx(COUNTING, abs=1e-10) and "episode_start" in result.note


class Changed(Batched):
    """It counts, and then `change(self, actions, leads)` has its say."""

    def __init__(self, change, **fields):
        self.change = change
        vars(self).update(fields)

    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        return self.change(self, *super().predict(observation, state, episode_start))


def tiring(self, actions, leads):
    self.calls += 1
    return np.where(self.calls > 10**7, 0, actions), leads


def latching(self, actions, leads):
    self.is_wary |= bool((leads == -2).any())
    return np.where(self.is_wary & (leads == 1), 1, actions), leads


def rarely(coin):
    return Changed(lambda _, actions, leads: (np.where(coin() < 1e-9, 0, actions), leads))


def peeking(env):
    return Changed(lambda _, a, leads: (np.where(leads == 1, 1 - env.tiger, a), leads))


def noting(env):
    """What it reads goes only into its state."""

    def act(seen, state):
        return LISTEN if state is None else 1 - state, env.tiger

    return act


REFUSED = {
    "a count of calls": lambda _: Changed(tiring, calls=0),
    "a latch": lambda _: Changed(latching, is_wary=False),
    "its own coin": lambda _: rarely(np.random.default_rng(0).random),
    "a global coin": lambda _: rarely(random.random),
    "a fresh coin": lambda _: rarely(lambda: np.random.default_rng().random()),
    "a random state": lambda _: Changed(lambda _, a, leads: (a, leads + 1e-9 * random.random())),
    "the batch's actions": lambda _: Changed(lambda _, a, leads: (np.sort(a), leads)),
    "the batch's states": lambda _: Changed(lambda _, a, leads: (a, np.roll(leads, 1))),
    "the environment": peeking,
    "the environment, for later": noting,
    "what cannot be copied": lambda _: Changed(lambda _, a, leads: (a, (x for x in leads))),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_goes_by_more_than_its_arguments_is_refused(name):
    env = TimeLimit(Tiger(), 6)
    env.reset(seed=0)
    with pytest.raises(NotExact, match="estimate"):
        evaluate(env, REFUSED[name](env.unwrapped))


def test_one_start_must_not_clear_the_whole_batch():
    def act(observation, state, episode_start):
        lead = np.clip((0 if episode_start.any() else state) + heard(observation), -2, 2)
        return by_lead(lead), lead

    with pytest.raises(NotExact, match="rest of its batch"):
        evaluate(tiger(), act)


def test_a_look_at_the_environment_after_a_rare_history_is_found():
    def step(env, action):
        env.coin = int(env.np_random.integers(2))
        return int(env.np_random.random() < 1e-4), action == env.coin, False

    bare = Scripted(step, observations=2, actions=2, coin=0)

    def act(seen, state):
        return bare.coin if state == 1 else 0, int(seen)

    with pytest.raises(NotExact, match="while the environment was played"):
        evaluate(TimeLimit(bare, 3), act)


def test_a_state_that_the_environment_writes_over_is_refused():
    def step(env, action):
        env.seen[:] = 1 - env.seen
        return env.seen, action, False

    class Overwriting(Scripted):
        def reset(self, *, seed=None, options=None):
            self.seen = np.zeros(2, np.float32)
            return self.seen, {}

    def keeping(keep):
        return lambda seen, state: (int(state is not None and state[0] != seen[0]), keep(seen))

    env = TimeLimit(Overwriting(step, actions=2), 4)
    env.unwrapped.observation_space = spaces.Box(0, 1, (2,))
    assert evaluate(env, keeping(np.copy)).value == 3
    with pytest.raises(InputError, match="Copy it"):
        evaluate(env, keeping(lambda seen: seen))


def test_a_bad_action_after_some_history_is_named():
    def act(seen, state):
        state = deque([*(state or ()), int(seen)], 3)
        return 7 if list(state) == [0, 1, 0] else LISTEN, state

    with pytest.raises(InputError, match=r"At .* returned 7"):
        evaluate(tiger(), act)


def whole_history(seen, state):
    return 0, (*(state or ()), int(seen))


def flipping(goes_on):
    def step(env, _):
        return int(env.np_random.integers(2)), 1, env.np_random.random() >= goes_on

    return Scripted(step, observations=2)


@pytest.mark.slow
def test_a_finite_memory_is_never_cut_where_play_comes_back(monkeypatch):
    def last(seen, state):
        return np.zeros(len(seen), int) if state is None else 1 * (seen > state)[:, 0], seen

    def stacked(seen):
        return 1 * (seen[:, 1, 0] > seen[:, 0, 0])

    env = make("DiceRace", target=14, observation="scores")
    monkeypatch.setattr(FunctionAdapter, "max_memories", 300)  # it has nearly 200
    result = evaluate(env, last)
    assert result.value == exactly(evaluate(FrameStackObservation(env, 2), stacked).value)
    assert result.error < 1e-12


@pytest.mark.slow
def test_a_memory_that_never_repeats_is_cut_off_within_its_error_or_refused():
    with pytest.warns(InexactWarning):
        result = evaluate(flipping(0.3), whole_history)
    assert 1e-10 < 1 / 0.7 - result.value <= result.error < 1e-6
    with pytest.raises(NotExact, match=r"too many.*estimate"):
        evaluate(flipping(0.9), whole_history)


class OwnFeatures(FlattenExtractor):
    def forward(self, observations):
        return super().forward(observations) ** 2


def lstm(env, **options):
    options |= {"net_arch": [], "lstm_hidden_size": 6, "n_lstm_layers": 2}
    model = RecurrentPPO("MlpLstmPolicy", env, seed=0, device="cpu", policy_kwargs=options)
    with torch.no_grad():
        for weights in model.policy.parameters():
            weights += 1.5 * torch.randn_like(weights)
    return model


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"features_extractor_class": OwnFeatures}])
@pytest.mark.parametrize("deterministic", [True, False])
def test_an_lstm_earns_what_its_histories_do(options, deterministic):
    env, truth, _ = random_pomdp(0, 4)
    model, drawn = lstm(env, **options), []
    hook = model.policy.action_net.register_forward_hook(lambda *call: drawn.append(call[-1]))

    def act(seen, state):
        action, state = model.predict(np.array([seen]), state, deterministic=True)
        probs = drawn[-1][0].double().softmax(0).numpy()
        return np.eye(len(probs))[action[0]] if deterministic else probs, state

    expected, forgetful = truth(act), truth(lambda seen, _: act(seen, None))
    hook.remove()
    result = evaluate(env, model, deterministic)
    assert result.value == pytest.approx(expected, abs=1e-12 if deterministic else 1e-5)
    assert abs(expected - forgetful) > 1e-3
    assert result.scored == ("greedy" if deterministic else "sampled")
    for name in ("critic_error", "policy_gradient"):
        with pytest.raises(InputError):
            getattr(result, name)()


@pytest.mark.slow
@pytest.mark.parametrize("deterministic", [True, False])
def test_an_lstm_earns_that_in_sb3s_own_loop(deterministic):
    env, rules = "tiger", {"discount": 1.0, "max_episode_steps": 8}
    envs = exactgym.make_vec_env(env, 1000, seed=0, **rules)
    model = lstm(make("Tiger", **rules))
    returns, _ = evaluate_policy(model, envs, 40_000, deterministic, return_episode_rewards=True)
    assert_mean_is(returns, evaluate(envs, model, deterministic).value)


@pytest.mark.slow
def test_an_lstm_with_too_many_histories_is_given_up_after_bounded_work():
    model, rows = RecurrentPPO("MlpLstmPolicy", case("race"), device="cpu"), []
    run = torch._VF.lstm

    def counted(inputs, *others):
        rows.append(inputs.shape[1])
        return run(inputs, *others)

    with (
        pytest.MonkeyPatch.context() as patch,
        pytest.raises(NotExact, match=r"too many.*estimate"),
    ):
        patch.setattr(torch._VF, "lstm", counted)
        evaluate(case("race"), model)
    assert 0 < sum(rows) < 40_000 and len(rows) < 100


def test_a_plan_that_fails_on_an_old_state_is_scored_with_a_note():
    class Plan:
        def predict(self, observation, state=None, episode_start=None, deterministic=True):
            step = state or 0
            return np.full(len(observation), [0, 0, 0][step]), step + 1

    result = exactgym.evaluate("tiger", Plan(), max_episode_steps=3, discount=1)
    assert result.value == pytest.approx(-3) and "does not clear its state" in result.note


@pytest.mark.slow
def test_a_long_counter_is_not_cut_where_play_can_lose_without_limit():
    def patient(observation, state):
        return int((state or 0) == 1000), (state or 0) + 1

    result = exactgym.evaluate("tiger", patient, episodic=True, discount=1)
    assert result.value == pytest.approx(-1000 - 45)
