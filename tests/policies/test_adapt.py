"""One adapter for everything that can act."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import wrappers
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN, PPO, SAC

import exactgym
from exactgym import InputError
from exactgym.capture.door import view_of
from exactgym.policies import adapt
from exactgym.policies.adapt import as_policy
from exactgym.policies.functions import FunctionAdapter
from helpers import CASES, case, make, shaken


def some(states):
    """Out of order, and with a repeat."""
    return np.random.default_rng(0).integers(states.shape[1], size=7).repeat(2)


def permuted(env):
    n = env.action_space.n
    return wrappers.TransformAction(env, lambda a: (a + 1) % n, env.action_space)


@pytest.mark.parametrize("name", CASES)
def test_a_named_policy_answers_for_the_states_that_it_is_asked_about(name):
    envs = [case(name)]
    if "continuous" not in name and isinstance(envs[0].action_space, gym.spaces.Discrete):
        envs.append(wrappers.TimeLimit(permuted(case(name)), 3))
    for view in map(view_of, envs):
        states, box = view.problem.states, isinstance(view.action_space, gym.spaces.Box)
        rows = some(states)
        for policy in view.problem.policies().keys() - ({"random"} if box else set()):
            adapter = as_policy(policy, view)
            ask = adapter if box else adapter.probabilities
            assert np.array_equal(ask(states[:, rows]), ask(states)[rows]), policy


def test_optimal_is_the_best_action_in_the_states_given():
    optimal = as_policy("optimal", view_of("dice-race"))
    # Only a six wins from 94, and risky has two. From 98 only safe never rolls a 1.
    assert optimal.probabilities(np.array([[94, 98], [99, 99]])).tolist() == [[0, 1, 0], [0, 0, 1]]
    with pytest.raises(InputError, match="never asks for an action at 100-3"):
        optimal(np.array([[100], [3]]))


def test_under_a_time_limit_optimal_depends_on_the_step():
    view = view_of(make("DiceRace", target=6, max_episode_steps=2))
    optimal, start = as_policy("optimal", view), np.array([[0], [0]])
    # With two rolls left safe always gets there; with one, only a six does.
    assert [optimal.probabilities(start, step).argmax() for step in (0, 1)] == [2, 1]


@pytest.mark.parametrize("deterministic", [True, False])
@pytest.mark.parametrize(("kind", "name"), [(PPO, "race"), (DQN, "race"), (MaskablePPO, "relay")])
def test_a_models_probabilities_are_its_own(kind, name, deterministic):
    model, view = shaken(kind, case(name)), view_of(case(name))
    states = view.problem.states[:, some(view.problem.states)]
    obs, masks = view.observe(states), {"action_masks": view.masks(states)}
    masks = masks if kind is MaskablePPO else {}
    expected = np.eye(3)[model.predict(obs, deterministic=True, **masks)[0]]
    if not deterministic and kind is DQN:
        expected = 0.7 * expected + 0.1
    elif not deterministic:
        dist = model.policy.get_distribution(torch.tensor(obs), **masks)
        expected = dist.distribution.probs.detach().numpy()
    found = as_policy(model, view, deterministic).probabilities(states)
    assert found == pytest.approx(expected, abs=1e-6)


def test_an_action_wrapper_is_run_in_the_states_given():
    class Halving(gym.ActionWrapper):
        def action(self, action):
            return action / 2 if "no leader" in self.unwrapped.render() else action

    view = view_of(Halving(case("trial", render_mode="ansi")))
    policy = as_policy(lambda obs: np.full((len(obs), 1), -0.5), view)
    assert policy(view.problem.states[:, [2, 0]]).tolist() == [[-0.5], [-0.25]]
    with pytest.raises(InputError, match="no probabilities"):
        policy.probabilities(view.problem.states)


def test_a_critic_and_parameters_are_offered_where_there_are_some():
    race, trial = case("race"), case("trial")
    things = {
        "name": (race, "safe"),
        "function": (race, lambda obs: np.zeros(len(obs), int)),
        "solution": (race, exactgym.solve(race)),
        "table": (race, exactgym.train(race, "q-learning", steps=500)),
        "ppo": (race, shaken(PPO, race)),
        "bare actor": (race, shaken(PPO, race).policy),
        "dqn": (race, shaken(DQN, race)),
        "sac": (trial, shaken(SAC, trial)),
    }
    policies = {name: as_policy(thing, view_of(env)) for name, (env, thing) in things.items()}
    critics = {name: policy.critic.kind for name, policy in policies.items() if policy.critic}
    assert critics == {"table": "Q", "ppo": "V", "dqn": "Q", "sac": "Q"}
    assert [name for name, policy in policies.items() if policy.parameters] == ["ppo", "bare actor"]


def test_a_tables_critic_is_read_by_observation_and_not_by_row():
    model = exactgym.train(gym.make("FrozenLake-v1").unwrapped, "q-learning", steps=500)
    model.q = np.arange(64.0).reshape(16, 4)
    critic = as_policy(model, view_of(gym.make("FrozenLake-v1"))).critic
    assert critic.estimate(np.array([9, 2]))[:, 0].tolist() == [36, 8]


class Classifier:
    """A policy in scikit-learn's manner, which takes the risky die when it is behind."""

    def predict_proba(self, observations):
        return np.eye(3)[1 * (observations[:, 0] < observations[:, 1])]


class ClassifierAdapter(FunctionAdapter):
    def ask(self, observations, **extra):
        return self.source.predict_proba(self.as_argument(observations))


def adapt_classifier(source, view, deterministic, output):
    is_one = isinstance(source, Classifier)
    return ClassifierAdapter(source, view, deterministic, output) if is_one else None


def test_one_entry_gives_a_kind_of_policy_that_is_evaluated_played_and_checked(monkeypatch):
    env, model = make("DiceRace", target=8, observation="scores"), Classifier()
    with pytest.raises(InputError, match="Give a policy's name"):
        exactgym.evaluate(env, model)
    monkeypatch.setattr(adapt, "KINDS", [adapt_classifier, *adapt.KINDS])
    right = exactgym.evaluate(env, model.predict_proba).value
    assert exactgym.evaluate(env, model).value == right
    found = exactgym.estimate(env, model, episodes=60, seed=0)
    assert found.low <= right <= found.high
    model.predict_proba = lambda observations: np.eye(3)[np.arange(len(observations)) % 3]
    with pytest.raises(InputError, match=r"rest of (its|the) batch"):
        exactgym.evaluate(env, model)


def test_a_subclass_of_our_own_model_is_checked_like_anyones_code():
    env = make("DiceRace", target=6)
    model = exactgym.train(env, "q-learning", steps=500)
    assert as_policy(model, view_of(env)).checks is None
    assert as_policy(exactgym.solve(env), view_of(env)).checks is None
    model.__class__ = type("Own", (type(model),), {"__module__": "exactgym.own"})
    assert as_policy(model, view_of(env)).checks is not None
