"""Networks and learners in every finite action space are scored at what they really earn."""

import numpy as np
import pytest
import torch
from action_cases import SPACES, Levers, actions_of, numbers_in, pay, value_of, worth
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.vec_env import DummyVecEnv
from torch import nn
from torch.distributions import Bernoulli, Categorical, Independent

import exactgym
from exactgym import InputError
from helpers import cli


def exactly(value):
    return pytest.approx(value, abs=1e-6)


def by_chances(name, chances):
    """The value of turning each switch on by its own chance, of which step t has `chances[t]`."""

    def mean(t):
        on = np.ravel(chances[t])
        return sum(np.where(numbers_in(a), on, 1 - on).prod() * pay(a, t) for a in actions_of(name))

    return worth(mean)


def shaken(model):
    torch.manual_seed(0)
    nn.init.normal_(model.policy.action_net.weight)
    return model


def greedy(model):
    return lambda t: model.predict(t, deterministic=True)[0]


@pytest.mark.parametrize("name", ["switches", "one switch"])
def test_sb3s_bernoulli_head_is_scored_greedy_and_sampled(name):
    env = Levers(name)
    model = shaken(PPO("MlpPolicy", env, seed=0))
    assert exactgym.evaluate(env, model).value == exactly(value_of(greedy(model)))
    chances = model.policy.get_distribution(torch.arange(3)).distribution.probs.detach().numpy()
    sampled = exactgym.evaluate(env, model, deterministic=False)
    assert sampled.value == exactly(by_chances(name, chances))


@pytest.mark.slow
def test_sb3_trains_on_a_fast_copy_and_keeps_to_the_masks_of_switches():
    env = Levers("switches")
    env.action_masks = lambda: np.array([2, 0, 2], np.int8)
    envs = exactgym.RecordRegret(exactgym.make_vec_env(env, 4, seed=0))
    PPO("MlpPolicy", envs, n_steps=8, batch_size=32, n_epochs=1).learn(32)
    assert len(envs.episode_regrets) >= 8
    model = shaken(MaskablePPO("MlpPolicy", exactgym.make_vec_env(env), seed=0))
    masks = np.array([1, 1, 1, 0, 1, 1], bool)
    drawn = [
        model.predict(np.full(20_000, t), action_masks=np.tile(masks, (20_000, 1)))[0]
        for t in range(3)
    ]
    sampled = exactgym.evaluate(env, model, deterministic=False)
    chances = [each.mean(axis=0) for each in drawn]
    assert sampled.value == pytest.approx(by_chances("switches", chances), abs=0.03)
    assert sampled.forfeits == 0


@pytest.mark.parametrize("algorithm", [PPO, SAC])
def test_sb3s_floats_for_a_box_of_whole_numbers_are_refused(algorithm):
    env = Levers("box")
    model = algorithm("MlpPolicy", env, **{"buffer_size": 1} if algorithm is SAC else {})
    for score in (exactgym.evaluate, lambda *given: exactgym.estimate(*given, episodes=10)):
        with pytest.raises(InputError, match="floats that are not in it"):
            score(env, model)

    def rounded(t):
        return np.rint(greedy(model)(t)).astype(np.int32)

    assert exactgym.evaluate(env, rounded).value == exactly(value_of(rounded))


class Head(nn.Module):
    def __init__(self, shape, finish):
        super().__init__()
        torch.manual_seed(0)
        self.table, self.finish = nn.Parameter(torch.randn(4, *shape).double()), finish

    def forward(self, t):
        return self.finish(self.table[t])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["switches", "panel"])
@pytest.mark.parametrize(
    ("finish", "output"),
    [
        (lambda x: Bernoulli(logits=x), None),
        (lambda x: Independent(Bernoulli(logits=x), 1), None),
        (lambda x: x, "logits"),
    ],
)
def test_a_module_gives_each_switch_a_chance(name, finish, output):
    env, module = Levers(name), Head(SPACES[name].shape, finish)
    logits = module.table.detach().numpy()
    result = exactgym.evaluate(env, module, output=output)
    assert result.value == exactly(value_of(lambda t: logits[t] > 0))
    result = exactgym.evaluate(env, module, deterministic=False, output=output)

    def value(logits):
        return by_chances(name, 1 / (1 + np.exp(-logits)))

    assert result.value == exactly(value(logits))
    nudge = 1e-6 * np.random.default_rng(0).normal(size=logits.shape)
    rise = (value(logits + nudge) - value(logits - nudge)) / 2
    assert result.policy_gradient() @ nudge.ravel() == pytest.approx(rise, rel=1e-5)


def test_a_module_gives_each_part_a_distribution():
    def finish(x):
        return {"move": Categorical(logits=x[..., :3]), "fire": Bernoulli(logits=x[..., 3:])}

    module = Head((5,), finish)

    def mean(t):
        parts = finish(module.table[t].detach())

        def chance(action):
            fires = parts["fire"].log_prob(torch.tensor(action["fire"]).double()).sum().exp()
            return float(fires * parts["move"].probs[action["move"] - 1])

        return sum(chance(action) * pay(action, t) for action in actions_of("dict"))

    result = exactgym.evaluate(Levers("dict"), module, deterministic=False)
    assert result.value == exactly(worth(mean))


def test_a_bernoulli_that_samples_in_its_own_way_is_refused():
    class Rarely(Bernoulli):
        def sample(self):
            return super().sample() * (torch.rand(()) < 0.999)

    module = Head((3,), lambda x: Rarely(logits=x))
    with pytest.raises(InputError, match="way of its own"):
        exactgym.evaluate(Levers("switches"), module, deterministic=False)


def test_an_sb3_vector_takes_one_action_after_another():
    def act(t):
        return actions_of("pair")[int(t) + 1]

    real = Levers("pair", is_strict=True)
    for envs in (DummyVecEnv([lambda: Levers("pair", True)] * 2), exactgym.make_vec_env(real, 2)):
        assert exactgym.evaluate(envs, act).value == exactly(value_of(act))
        envs = exactgym.RecordRegret(envs)
        envs.reset()
        paid = [pay(act(0), 0), pay(act(1), 0)]
        assert envs.step([act(0), act(1)])[1] == exactly(paid)
        assert np.subtract(*envs.running_regrets) == exactly(paid[1] - paid[0])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["switches", "panel", "scalar box", "offsets", "nested"])
def test_every_kind_of_agent_earns_its_score(name):
    env = Levers(name)
    for agent, count in (("ppo", 4), ("maskable-ppo", 1)):
        model = shaken(exactgym.train(env, agent, steps=32, n_envs=count))
        assert greedy(model)(0) in env.action_space
        assert exactgym.evaluate(env, model).value == exactly(value_of(greedy(model)))
        sampled = exactgym.evaluate(env, model, deterministic=False)
        drawn = [pay(model.predict(2)[0], 2) for _ in range(150)]
        assert sampled.at(2).value == pytest.approx(np.mean(drawn), abs=0.25)
    table = exactgym.train(env, "q-learning", steps=2000)
    assert exactgym.evaluate(env, table).value == exactly(value_of(greedy(table)))
    with pytest.raises(InputError, match="needs a Discrete action"):
        exactgym.train(env, "dqn")


@pytest.mark.slow
def test_a_zip_that_sb3_loads_counts_from_zero_and_is_not_taken_for_the_model(tmp_path):
    env = Levers("offsets")
    exactgym.train(env, "a2c", steps=16).save(tmp_path / "model.zip")
    with pytest.raises(InputError, match="trained for the action space"):
        exactgym.evaluate(env, PPO.load(tmp_path / "model.zip"))


class Heaters(Levers):
    """Its reward overflows in the int8 of its space, and would add up to 1 in bools."""

    def step(self, action):
        with np.errstate(over="ignore"):
            return 3, float(100 * (action[0] + action[1])), True, False, {}


def test_actions_in_a_type_that_step_takes_otherwise_are_refused():
    env = Heaters("switches")
    assert exactgym.evaluate(env, lambda _: np.int8([1, 1, 0])).value == -56
    model = PPO("MlpPolicy", env, seed=0)
    for policy in (lambda _: [1, 1, 0], lambda _: np.ones(3, bool), model):
        for deterministic in (True, False):
            with pytest.raises(InputError, match="convert the action first"):
                exactgym.evaluate(env, policy, deterministic)
    with pytest.raises(InputError, match="convert the action first"):
        exactgym.estimate(env, model, episodes=4)


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["a2c", "q-learning"])
def test_a_stored_run_gives_the_environments_own_actions(agent, tmp_path):
    said = cli("train", "action_cases:Levers", "--agent", agent, "--steps", 32, "--out", tmp_path)
    assert said.status == 0, said.err
    env = Levers()
    model = exactgym.load_run(tmp_path, env)
    assert greedy(model)(0) in env.action_space
    assert f"{value_of(greedy(model)):.6f}" in said.out
