"""Modules, logits, Q-values and distributions, held to plain NumPy and to real play."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy import special, stats
from torch import distributions as laws
from torch import nn

from exactgym import InputError, estimate, evaluate, exploitability, solve
from exactgym.evaluation.rollout.policy_check import SURVEY
from helpers import assert_mean_is, batch, case, first_episodes, make
from strangers import Scripted


class Head(nn.Module):
    """`finish` of a small network's output."""

    def __init__(self, inputs, outputs, finish=lambda x: x, before=lambda x: x):
        super().__init__()
        torch.manual_seed(0)
        self.net = nn.Sequential(nn.Linear(inputs, 8), nn.Tanh(), nn.Linear(8, outputs))
        self.finish, self.before = finish, before
        for weights in self.net.parameters():
            nn.init.normal_(weights)

    def forward(self, obs):
        return self.finish(self.net(self.before(obs)))


def head(env, finish=lambda x: x, outputs=None):
    return Head(env.observation_space.shape[0], outputs or int(env.action_space.n), finish)


def numbers(module, obs):
    return module.net(torch.as_tensor(obs, dtype=torch.float32)).detach().double().numpy()


@pytest.mark.slow
def test_every_way_to_write_one_policy_has_one_value():
    env = case("race")
    net = head(env)
    greedy = evaluate(env, lambda obs: numbers(net, obs).argmax(axis=1)).value
    soft = evaluate(env, lambda obs: special.softmax(numbers(net, obs), axis=1)).value
    assert abs(greedy - soft) > 1e-3
    categorical = head(env, lambda x: laws.Categorical(logits=x))
    ways = [
        (net, {"output": "q"}, greedy, "greedy"),
        (net.net, {"output": "logits"}, greedy, "greedy"),
        (net, {"output": "q", "deterministic": False}, greedy, "greedy"),
        (net, {"output": "logits", "deterministic": False}, soft, "sampled"),
        (lambda obs: numbers(net, obs), {"output": "logits"}, greedy, "greedy"),
        (categorical, {}, greedy, "greedy"),
        (categorical, {"deterministic": False}, soft, "sampled"),
        (lambda o: categorical(torch.tensor(o)), {"deterministic": False}, soft, "sampled"),
        (head(env, lambda x: x.softmax(1)), {}, soft, "as given"),
        (head(env, lambda x: x.argmax(1)), {}, greedy, "as given"),
        (head(env).double(), {"output": "logits", "deterministic": False}, soft, "sampled"),
        (net.forward, {"output": "logits"}, greedy, "greedy"),
        (head(env, lambda x: x - x.mean()), {"output": "q"}, greedy, "greedy"),
        (head(env, lambda x: x.argmax(1, keepdim=True)), {}, greedy, "as given"),
        (
            head(env, lambda x: laws.OneHotCategorical(logits=x)),
            {"deterministic": False},
            soft,
            "sampled",
        ),
        (torch.jit.script(net.net), {"output": "logits"}, greedy, "greedy"),
    ]
    for policy, options, value, scored in ways:
        result = evaluate(env, policy, **options)
        assert (result.value, result.scored) == (pytest.approx(value, abs=1e-6), scored)
    assert exploitability(env, net, output="q") == exploitability(env, categorical)
    halved = head(env, lambda x: x.softmax(1)).bfloat16()
    assert evaluate(env, halved).value == pytest.approx(soft, abs=0.01)


def test_floats_that_are_not_probabilities_ask_what_they_are():
    env = case("race")
    with pytest.raises(InputError, match='output="logits"'):
        evaluate(env, head(env))
    with pytest.raises(InputError, match="Did you mean 'logits'"):
        evaluate(env, head(env), output="logit")
    with pytest.raises(InputError, match="NaN"):
        evaluate(env, head(env, lambda x: x * np.nan), output="q")
    with pytest.raises(InputError, match="returns that alone"):
        evaluate(env, head(env, lambda x: (x, x[:, :1])), output="logits")
    with pytest.raises(InputError, match=r"cannot take a batch.*agent\.actor"):
        evaluate(env, Head(3, 3), output="q")
    with pytest.raises(InputError, match="needs discrete actions"):
        evaluate(case("trial"), Head(3, 1), output="q")


def test_a_module_rests_for_the_call_and_is_left_as_it_was():
    env = case("race")
    layers = nn.Linear(env.observation_space.shape[0], 8), nn.BatchNorm1d(8), nn.Dropout(0.5)
    net = nn.Sequential(*layers, nn.Linear(8, 3))
    net[3].eval()
    before = torch.get_rng_state()
    value = evaluate(env, net, output="q").value
    assert [each.training for each in (net, *net)] == [True, True, True, True, False]
    assert not net[1].running_mean.any() and torch.equal(before, torch.get_rng_state())
    net.eval()
    assert value == evaluate(env, lambda o: net(torch.tensor(o)).argmax(1)).value


def test_discrete_observations_come_as_the_first_layer_wants_them():
    env, table = gym.make("FrozenLake-v1"), torch.rand(16, 4, generator=torch.manual_seed(1))
    right = evaluate(env, table.numpy(), False, output="logits").value
    linear = nn.Linear(16, 4, bias=False)
    linear.weight.data = table.T

    class OwnOneHot(nn.Module):
        def forward(self, obs):
            return linear(nn.functional.one_hot(obs, 16).float())

    class FromNumpy(nn.Module):
        def forward(self, obs):
            return table[torch.from_numpy(obs)]

    for net in (linear, nn.Embedding.from_pretrained(table), OwnOneHot(), FromNumpy()):
        assert evaluate(env, net, False, output="logits").value == pytest.approx(right, abs=1e-9)
    scalar = Head(1, 4)
    by_hand = evaluate(env, lambda obs: numbers(scalar, obs[:, None]), output="q")
    assert np.array_equal(evaluate(env, scalar, output="q").probabilities, by_hand.probabilities)


def test_compound_observations_and_actions():
    def step(env, action):
        return env.obs, float(action[0] == env.obs[0]) + 2 * float(action[1] == 2), True

    def start(env):
        env.obs = int(env.np_random.integers(2)), int(env.np_random.integers(3))
        return env.obs

    env = Scripted(step, start)
    env.observation_space = spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)])
    env.action_space = spaces.MultiDiscrete([2, 3])
    obs = [(a, b) for a in range(2) for b in range(3)]
    one_hot = [spaces.flatten(env.observation_space, each) for each in obs]
    for net, inputs in ((Head(5, 5), one_hot), (Head(2, 5), obs)):
        logits = numbers(net, np.array(inputs))
        first, second = special.softmax(logits[:, :2], 1), special.softmax(logits[:, 2:], 1)
        right = np.mean(first[np.arange(6), [a for a, _ in obs]] + 2 * second[:, 2])
        assert evaluate(env, net, False, output="logits").value == pytest.approx(right, abs=1e-6)


@pytest.mark.slow
def test_masks_apply_to_logits_and_a_policy_without_them_says_that_it_forfeits():
    env = case("relay")

    def masked(obs, action_masks):
        return special.softmax(np.where(action_masks, numbers(head(env), obs), -np.inf), axis=1)

    class Masking(Head):
        def forward(self, obs, action_masks):
            return laws.Categorical(logits=self.net(obs).masked_fill(~action_masks, -1e9))

    result, right = evaluate(env, head(env), False, output="logits"), evaluate(env, masked).value
    assert (result.value, result.forfeits, result.note) == (pytest.approx(right, abs=1e-6), 0, "")
    own = Masking(env.observation_space.shape[0], 3)
    assert evaluate(env, own, False).value == pytest.approx(right, abs=1e-6)
    # Three picks out of three are all different with chance 2/9.
    careless = evaluate(env, lambda obs: np.full((len(obs), 3), 1 / 3), discount=0.5)
    assert careless.forfeits == pytest.approx(7 / 9) and "forfeits 77.8%" in repr(careless)


class Shifted(laws.Normal):
    def sample(self, shape=()):
        return super().sample(shape) + 0.3


def gaussian(x):
    return laws.Normal(x[:, :1] / 4 - 0.7, x[:, 1:].sigmoid())


GAUSSIANS = {
    "normal": gaussian,
    "independent": lambda x: laws.Independent(gaussian(x), 1),
    "multivariate": lambda x: laws.MultivariateNormal(x[:, :1] / 4 - 0.7, torch.eye(1) / 9),
    "flat": lambda x: laws.Normal(x[:, 0] / 4 - 0.7, 0.3),
    "tanh": lambda x: laws.TransformedDistribution(gaussian(x), laws.TanhTransform(cache_size=1)),
    "scaled": lambda x: laws.TransformedDistribution(
        gaussian(x), [laws.TanhTransform(), laws.AffineTransform(-0.5, -0.5)]
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", GAUSSIANS)
def test_a_gaussian_has_the_value_of_its_samples(name):
    env = case("trial")
    net = head(env, GAUSSIANS[name], 2)

    def act(obs):
        return net(torch.tensor(obs)).sample().clip(-1, 1).reshape(-1, 1).numpy()

    result = evaluate(env, net, deterministic=False)
    assert_mean_is(first_episodes(batch("trial", 200_000), act)[0], result.value)
    assert result.scored == "sampled" and result.error < 1e-8


def test_a_greedy_squashed_gaussian_is_the_tanh_of_its_mean():
    env = case("trial")
    squashed, plain = (
        head(env, GAUSSIANS["tanh"], 2),
        head(env, lambda x: gaussian(x).mean.tanh(), 2),
    )
    assert evaluate(env, squashed).value == pytest.approx(evaluate(env, plain).value, abs=1e-6)


def test_a_distribution_is_not_trusted_for_its_class():
    class NeverRisky(laws.Categorical):
        def sample(self, shape=()):
            return super().sample(shape).clip(max=1) * 2

    race = case("race")
    mixed = evaluate(race, head(race, lambda x: NeverRisky(logits=0 * x)), False).value
    assert mixed == pytest.approx(
        evaluate(race, lambda o: np.tile([1, 0, 2], (len(o), 1)) / 3).value
    )
    for finish in (lambda x: Shifted(x[:, :1], 0.1), lambda x: laws.Beta(*x.exp().split(1, 1))):
        with pytest.raises(InputError, match="estimate"):
            evaluate(case("trial"), head(case("trial"), finish, 2), False)


def test_a_half_normal_is_scored_at_its_median_or_by_its_density():
    def policy(obs):
        return laws.HalfNormal(torch.full((len(obs), 1), 0.5))

    # The first of two teams wins with q (1 - q) = (1 - a * a) / 4 at the pace q = (a + 1) / 2.
    dist = stats.halfnorm(scale=0.5)
    greedy, sampled = (
        evaluate("time-trial", policy, each, teams=2).value for each in (True, False)
    )
    assert greedy == pytest.approx((1 - dist.median() ** 2) / 4, abs=1e-9)
    assert sampled == pytest.approx(dist.expect(lambda a: (1 - a * a) / 4, ub=1), abs=1e-9)

    def folded(obs):
        normal = laws.Normal(torch.full((len(obs), 1), 0.2), 0.5)
        return laws.TransformedDistribution(normal, laws.AbsTransform())

    with pytest.raises(InputError, match="keep draws in order"):
        evaluate("time-trial", folded, teams=2)


@pytest.mark.slow
@pytest.mark.parametrize("score", [evaluate, estimate])
def test_what_a_forward_pass_writes_is_undone(score):
    class Counting(nn.Embedding):
        def forward(self, obs):
            self.calls += 1
            return super().forward(obs)

    plain, own = nn.Embedding(16, 4, max_norm=1.0), Counting(16, 4, max_norm=1.0)
    own.register_buffer("calls", torch.zeros(1))
    for table in (plain, own):
        nn.init.constant_(table.weight, 5.0)
        result = score("FrozenLake-v1", table, output="q")
        assert (table.weight == 5).all()
    assert own.calls == 0
    if score is evaluate:  # nor does it count as training
        assert result.critic_error() == result.critic_error()


def test_a_network_is_run_once_on_the_states_and_on_few_besides():
    env, rows = make("DiceRace", target=30), []
    for net in (head(env), head(env).net):
        rows.clear()
        net.register_forward_hook(lambda _, given, __: rows.append(len(given[0])))
        evaluate(env, net, output="logits")
        assert sum(each for each in rows if each > SURVEY) == 900 and sum(rows) < 2000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "finish", "output"),
    [
        ("relay", lambda x: x, "logits"),
        ("race", lambda x: laws.Categorical(logits=x), None),
        ("race", lambda x: x.softmax(1), None),
        ("trial", GAUSSIANS["normal"], None),
        ("trial", GAUSSIANS["scaled"], None),
    ],
)
def test_a_modules_gradient_is_the_slope_of_its_value(name, finish, output):
    env = case(name)
    net = head(env, finish, 2 if name == "trial" else None).double()
    net.net[0].bias.requires_grad_(False)
    result = evaluate(env, net, output=output)
    gradient, start = result.policy_gradient(), nn.utils.parameters_to_vector(net.parameters())
    by_tensor = np.split(gradient, np.cumsum([each.numel() for each in net.parameters()])[:-1])
    assert not by_tensor[1].any() and all(each.grad is None for each in net.parameters())
    assert result.gradient_cosine([torch.tensor(-each) for each in by_tensor]) == pytest.approx(-1)
    direction = np.random.default_rng(0).normal(size=len(gradient)) * (gradient != 0)

    def value(step):
        nn.utils.vector_to_parameters(start + step * torch.tensor(direction), net.parameters())
        return evaluate(env, net, False, output=output).value

    assert gradient @ direction == pytest.approx((value(1e-5) - value(-1e-5)) / 2e-5, rel=1e-4)


@pytest.mark.slow
def test_the_gradient_on_a_grid_is_close_to_the_slope():
    env = case("continuous")
    net = head(env).double()
    gradient = evaluate(env, net, output="logits").policy_gradient()[-3:]
    values = []
    for step in (0.01, -0.02):
        net.net[2].bias.data[0] += step
        values.append(evaluate(env, net, False, output="logits").value)
    assert gradient[0] == pytest.approx((values[0] - values[1]) / 0.02, rel=0.05)


def test_what_has_no_gradient_says_so():
    env = case("race")
    for net, output in ((head(env), "q"), (head(env, lambda x: x.argmax(1)), None)):
        with pytest.raises(InputError, match="gradient"):
            evaluate(env, net, output=output).policy_gradient()
    net = head(env)
    result = evaluate(env, net, output="logits")
    net.net[0].bias.data += 1
    with pytest.raises(InputError, match="Evaluate it again"):
        result.policy_gradient()


def test_a_users_critic_is_held_to_the_policy_as_evaluated():
    env = case("race")
    result, critic = evaluate(env, head(env), False, output="logits"), head(env, outputs=1)
    best = solve(env)
    estimates, weights = numbers(critic, best.observations)[:, 0], result.visits
    found = result.critic_error(critic)
    truths = result.values, best.values
    right = [np.sqrt(np.average((estimates - v) ** 2, weights=weights)) for v in truths]
    assert (found.kind, found.gamma) == ("V", 1) and [found.own, found.optimal] == pytest.approx(
        right
    )
    assert result.critic_error(result.q_values + 0.25).own == pytest.approx(0.25)
    assert result.critic_error(best.q_values).optimal == pytest.approx(0, abs=1e-12)
    discounted = evaluate(env, head(env), False, output="logits", discount=0.9).values
    assert result.critic_error(discounted, gamma=0.9).own == pytest.approx(0, abs=1e-12)
    own = evaluate(env, head(env), output="q")
    assert own.critic_error() == own.critic_error(head(env))
    with pytest.raises(InputError, match="one for each of the 3"):
        result.critic_error(head(env, outputs=2))


@pytest.mark.slow
def test_a_dict_with_an_image_and_text():
    class Looking(Head):
        def forward(self, obs):
            assert isinstance(obs["mission"][0], str) and obs["direction"].dtype == torch.long
            return self.net(obs["image"].flatten(1) / 10)

    env, net = gym.make("minigrid:MiniGrid-Empty-5x5-v0", max_steps=8), Looking(147, 7)
    right = evaluate(
        env, lambda obs: numbers(net, obs["image"].reshape(-1, 147) / 10), False, output="logits"
    )
    assert evaluate(env, net, False, output="logits").value == pytest.approx(right.value, rel=1e-4)
