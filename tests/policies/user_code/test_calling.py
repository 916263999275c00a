"""Code that is written for one observation, and answers that depend on the size of a batch."""

from collections import defaultdict

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy import special
from torch import nn

from exactgym import InputError, collect, estimate, evaluate, exploitability
from exactgym.policies.base import NotExact
from helpers import case, make

RACE = make("DiceRace", target=8, observation="scores")
LAKE = gym.make("FrozenLake-v1", max_episode_steps=20)
Q = np.random.default_rng(0).normal(size=(16, 4))
W = np.random.default_rng(0).normal(size=(2, 3))
TABLE = dict(enumerate(Q.argmax(axis=1).tolist()))


class OneByOne:
    def predict(self, obs, state=None, episode_start=None, deterministic=True):
        return TABLE[obs], None


class Agent(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Linear(2, 3, bias=False, dtype=torch.float64)
        self.net.weight.data = torch.tensor(W.T)

    def forward(self, obs):
        return self.net(obs).softmax(dim=0)

    def act(self, obs):
        return self.net(torch.from_numpy(obs).double().unsqueeze(0)).argmax(1).item()


class Normalising(Agent):
    def forward(self, obs):
        return self.net(obs / (1 + obs.norm()))


class Drawing(Agent):
    def forward(self, obs):
        return torch.distributions.Categorical(super().forward(obs))


def centred(obs):
    return (obs - obs.mean(axis=-1, keepdims=True)) @ W


SAMPLED = {"deterministic": False}
LOGITS = SAMPLED | {"output": "logits"}
# An environment, a policy for one observation, the same for a batch, and options for both.
TWINS = {
    "if": (RACE, lambda o: 1 if o[0] < 0.5 else 0, lambda o: 1 * (o[:, 0] < 0.5), {}),
    "constant": (RACE, lambda o: 2, "safe", {}),
    "two rows of two": (RACE, lambda o: o[0] < o[1], lambda o: o[:, 0] < o[:, 1], {}),
    "reversed": (RACE, lambda o: o[::-1] @ W, lambda o: o[:, ::-1] @ W, LOGITS),
    "centred": (RACE, lambda o: (o - o.mean(0)) @ W, centred, LOGITS),
    "argmax": (LAKE, lambda s: Q[s].argmax(), Q.argmax(axis=1), {}),
    "in a list": (LAKE, lambda s: [Q[s].argmax()], Q.argmax(axis=1), {}),
    "dict": (LAKE, lambda s: TABLE[s], Q.argmax(axis=1), {}),
    "predict": (LAKE, OneByOne(), Q.argmax(axis=1), {}),
    "softmax": (LAKE, lambda s: special.softmax(Q[s]), special.softmax(Q, axis=1), {}),
    "step": (
        LAKE,
        lambda s, step: TABLE[(s + step) % 16],
        lambda s, step: Q[(s + step) % 16].argmax(1),
        {},
    ),
    "masks": (
        case("relay"),
        lambda o, action_masks: action_masks / action_masks.sum(),
        "random",
        {},
    ),
    "method": (RACE, Agent().act, lambda o: (o @ W).argmax(1), {}),
    "module": (RACE, Agent(), lambda o: special.softmax(o @ W, axis=1), {}),
    "log-softmax": (RACE, nn.Sequential(Agent().net, nn.LogSoftmax(0)), lambda o: o @ W, LOGITS),
    "its categorical": (RACE, Drawing(), lambda o: special.softmax(o @ W, axis=1), SAMPLED),
    "a norm": (
        RACE,
        Normalising(),
        lambda o: o / (1 + np.linalg.norm(o, axis=1, keepdims=True)) @ W,
        LOGITS,
    ),
    "categorical": (
        LAKE,
        lambda s: torch.distributions.Categorical(logits=torch.tensor(Q[int(s)])),
        special.softmax(Q, axis=1),
        SAMPLED,
    ),
    "pace": (case("trial"), lambda o: float(o.sum()) / 9, lambda o: o.sum(1)[:, None] / 9.0, {}),
    "normal": (
        case("trial"),
        lambda o: torch.distributions.Normal(float(o.sum()) / -4, 0.3),
        lambda o: torch.distributions.Normal(torch.tensor(o).sum(1) / -4, 0.3),
        SAMPLED,
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", TWINS)
def test_code_for_one_observation_has_the_value_of_its_twin_for_a_batch(name):
    env, single, batched, options = TWINS[name]
    right = evaluate(env, batched, **options).value
    assert evaluate(env, single, **options).value == pytest.approx(right, abs=1e-7)
    found, twin = (
        estimate(env, each, episodes=90, seed=0, **options) for each in (single, batched)
    )
    assert found.low <= right <= found.high and "environment itself" not in found.note
    assert abs(found.value - twin.value) <= twin.high - twin.low
    one, other = (collect(env, each, 20, seed=0, **options) for each in (single, batched))
    assert one.probability.to_numpy() == pytest.approx(other.probability, abs=1e-6, nan_ok=True)


def test_a_vector_as_wide_as_an_observation_is_long_does_not_pass_for_one():
    envs = gym.make_vec("exactgym/DiceRace-v0", 2, target=8, observation="scores")
    _, single, batched, _ = TWINS["two rows of two"]
    right = evaluate(RACE, batched).value
    assert evaluate(envs, single).value == right
    assert (
        estimate(envs, single, episodes=60, seed=0)
        .to_frame()
        .equals(estimate(envs, batched, episodes=60, seed=0).to_frame())
    )


def test_an_opponent_and_a_critic_may_take_one_observation():
    _, single, batched, _ = TWINS["if"]
    assert exploitability(RACE, single) == exploitability(RACE, batched)
    one, other = (
        make("DiceRace", target=8, observation="scores", opponent=p) for p in (single, batched)
    )
    result = evaluate(one, "safe")
    assert result.value == evaluate(other, "safe").value
    assert result.critic_error(lambda o: float(o[0])) == result.critic_error(lambda o: o[:, 0])


def test_real_valued_states_are_asked_one_by_one_too():
    env = make("ContinuousDiceRace", target=3)
    _, single, batched, _ = TWINS["if"]
    assert (
        estimate(env, single, episodes=60, seed=0).value
        == estimate(env, batched, episodes=60, seed=0).value
    )


class Doors(gym.Env):
    """The observation, which `show` makes, says which of two doors hides 1."""

    action_space = spaces.Discrete(2)

    def __init__(self, space, show):
        self.observation_space, self.show = space, show

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.door = int(self.np_random.integers(2))
        return self.show(self.door), {}

    def step(self, action):
        return self.show(self.door), float(action == self.door), True, False, {}


TWO = spaces.Discrete(2)
SHOWN = {
    "tuple": (spaces.Tuple([TWO, TWO]), lambda door: (np.int64(door), True)),
    "tuple for an array": (spaces.MultiDiscrete([2, 2]), lambda door: (door, 0)),
    "dict": (spaces.Dict(a=TWO, b=TWO), lambda door: {"b": door, "a": 1}),
    "wider floats": (spaces.Box(0, 1, (1,)), lambda door: np.array([door / 2])),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SHOWN)
def test_an_observation_comes_in_the_types_that_the_environment_gives(name):
    space, show = SHOWN[name]
    table = defaultdict(int, {repr(show(1)): 1})
    assert evaluate(Doors(space, show), lambda obs: table[repr(obs)]).value == 1
    assert estimate(Doors(space, show), lambda obs: table[repr(obs)], episodes=9).value == 1


@pytest.mark.slow
def test_a_table_may_leave_out_what_it_never_reaches():
    lake = gym.make("FrozenLake-v1", is_slippery=False)
    route = {0: 1, 4: 1, 8: 2, 9: 1, 13: 2, 14: 2}
    assert evaluate(lake, lambda s: route[s]).value == 1
    with pytest.raises(KeyError):
        evaluate(gym.make("FrozenLake-v1"), lambda s: route[s])
    rarely = gym.make("FrozenLake-v1", success_rate=1 - 1e-9)
    with pytest.raises(InputError, match="where play can come, the policy raised KeyError"):
        evaluate(rarely, lambda s: route[s])


def opener():
    calls = []
    return lambda obs: calls.append(0) or int(len(calls) == 1)


def counter():
    """It begins again whenever it sees the start, as it would if it were listed in order."""
    steps = [0]

    def policy(obs):
        steps[0] = steps[0] + 1 if obs else 0
        return 1 + steps[0] % 2

    return policy


@pytest.mark.parametrize("make_policy", [opener, counter])
def test_code_for_one_observation_may_not_remember_either(make_policy):
    with pytest.raises(NotExact, match="In play, on step"):
        evaluate(LAKE, make_policy())


def test_a_memory_that_clears_itself_is_estimated_one_episode_after_another():
    env = make("DiceRace", target=12, observation="index", max_episode_steps=5)
    truth = evaluate(env, lambda obs, step: 1 + step % 2).value
    found = estimate(env, counter(), episodes=600, seed=1)
    assert found.low <= truth <= found.high < found.low + 0.05


@pytest.mark.parametrize("output", [None, "q"])
def test_a_near_tie_that_rounds_by_the_batch_is_scored_as_it_is_played(output):
    def q(obs, nudge):
        values = np.tile([0.5, 0.0, 0.0], (len(obs), 1))
        values[~obs.any(axis=1), 1] = 0.5 + nudge
        return values if output else values.argmax(axis=1)

    result = evaluate(RACE, lambda o: q(o, 1e-8 if len(o) == 1 else -1e-8), output=output)
    alone, together = (evaluate(RACE, lambda o, x=x: q(o, x), output=output) for x in (1, -1))
    assert result.value == alone.value != together.value
