"""A memory is refused however late it shows. Caches and logs are not, and play as they score."""

import array
import csv
import functools
import io
import itertools
import logging
import random
from collections import Counter, OrderedDict, defaultdict, deque
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

from exactgym import InputError, evaluate
from helpers import make

LATE = 10**6  # calls, far more than the check makes
RARE = 4  # the observation that play all but never meets


class Walk(gym.Env):
    """Three steps, each of which pays the action times one more than the observation."""

    observation_space, action_space = gym.spaces.Discrete(5), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at = RARE if self.np_random.random() < 1e-9 else 0
        return self.at, {}

    def step(self, action):
        reward = float(action) * (1 + self.at)
        self.at = self.at % RARE + 1
        return self.at, reward, self.at == 3, False, {}


def played(policy, episodes=400):
    """Return the set of returns in a user's own loop."""
    env, returns = Walk(), set()
    for seed in range(episodes):
        (obs, _), total, over = env.reset(seed=seed), 0.0, False
        while not over:
            obs, reward, over, _, _ = env.step(policy(obs))
            total += reward
        returns.add(total)
    return returns


def agent(act, **fields):
    """Return a maker of agents for one observation. Each field is given by its maker."""

    class Agent:
        def __init__(self):
            vars(self).update({name: maker() for name, maker in fields.items()})

        def __call__(self, obs):
            return int(act(self, int(obs)))

    return Agent


def odd(obs):
    return obs % 2


def late():
    return itertools.chain(itertools.repeat(0, LATE), itertools.repeat(1))


def seldom(seed=0):
    rng = random.Random(seed)
    while True:
        yield rng.random() < 1 / LATE


def counts(self, obs):
    self.calls += 1
    return self.calls % LATE == 0


def counts_in_a_rare_state(self, obs):
    self.calls += obs == RARE
    return self.calls > LATE


def counts_in_an_item(self, obs):
    self.calls[0] += 1
    return self.calls[0] > LATE


def counts_visits(self, obs):
    self.visits[obs] += 1
    return self.visits[obs] > LATE


def changes_phase(self, obs):
    action = self.phase > 0
    self.calls += 1
    self.phase = self.calls // LATE
    return action


def swallows_errors(self, obs):
    self.calls += 1
    try:
        return bool(self.calls > LATE)
    except BaseException:
        return 0


def seeds_by_text(self, obs):
    self.calls += 1
    return random.Random(f"run-{self.calls}").random() < 1 / LATE


def recalls_the_last(self, obs):
    action, self.last = obs == 2 and self.last == RARE, obs
    return action


def is_startled(self, obs):
    action, self.is_startled = obs == 2 and self.is_startled, obs == 1
    return action


def gets_stuck(self, obs):
    self.frames.append(obs)
    return list(self.frames) == [1] * 50


def starts_lazily(self, obs):
    self.turns = self.turns or late()
    return next(self.turns)


def counts_in_a_closure():
    calls = 0

    def policy(obs):
        nonlocal calls
        calls += 1
        return np.full(len(obs), int(calls > LATE))

    return policy


def counts_on_itself():
    def policy(obs):
        policy.calls = getattr(policy, "calls", 0) + 1
        return np.full(len(obs), int(policy.calls > LATE))

    return policy


def counts_episodes():
    episodes = [0]

    def policy(obs, episode_start):
        episodes[0] += episode_start.sum()
        return np.full(len(obs), int(episodes[0] > LATE))

    return policy


def by_default(turns):
    return lambda obs, turns=turns: np.full(len(obs), next(turns))


def by_keyword(turns):
    return lambda obs, *, turns=turns: np.full(len(obs), next(turns))


def by_partial(turns):
    return functools.partial(lambda turns, obs: np.full(len(obs), next(turns)), turns)


def by_method(turns):
    turn = turns.__next__
    return lambda obs: np.full(len(obs), turn())


def by_tuple(turns):
    held = ("name", (turns.__next__,))
    return lambda obs, held=held: np.full(len(obs), held[1][0]())


def by_cached_function(turns):
    cached = functools.cache(lambda: turns)
    return lambda obs: np.full(len(obs), next(cached()))


def loads_an_agent_once():
    load = functools.cache(lambda: agent(counts, calls=int)())
    return lambda obs: load()(obs)


class Annealed(nn.Embedding):
    def __init__(self):
        super().__init__(5, 2)
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, obs):
        self.calls += 1
        return (super().forward(obs) * (1 - 2 * (self.calls > LATE))).argmax(-1)


HOLDERS = [by_default, by_keyword, by_partial, by_method, by_tuple]
MEMORIES = {
    "a long cycle": agent(
        lambda self, _: next(self.turns), turns=lambda: itertools.cycle([0] * 9999 + [1])
    ),
    "a generator": agent(lambda self, _: next(self.turns), turns=seldom),
    "a generator that is sent to": agent(lambda self, _: self.turns.send(None), turns=seldom),
    "a mapped generator": agent(lambda self, _: next(self.t), t=lambda: map(int, seldom())),
    "a count": agent(lambda self, _: next(self.turns) > LATE, turns=itertools.count),
    "an iterator in a rare state": agent(lambda self, obs: obs == RARE and next(self.t), t=late),
    "an iterator that is made later": agent(starts_lazily, turns=lambda: None),
    **{each.__name__: lambda hold=each: hold(late()) for each in [*HOLDERS, by_cached_function]},
    "a stack": agent(lambda self, _: self.script.pop(), script=lambda: [1] + [0] * 9999),
    "a counter": agent(counts, calls=int),
    "a counter in a rare state": agent(counts_in_a_rare_state, calls=int),
    "a counter in a list": agent(counts_in_an_item, calls=lambda: [0]),
    "a counter in an array": agent(counts_in_an_item, calls=lambda: np.zeros(1)),
    "a counter in a native": agent(counts_in_an_item, calls=lambda: array.array("d", [0])),
    "a counter in a closure": counts_in_a_closure,
    "a counter on a function": counts_on_itself,
    "a counter in a buffer": Annealed,
    "a counter in a cached agent": loads_an_agent_once,
    "a counter of episodes": counts_episodes,
    "a counter by way of a field": agent(changes_phase, calls=int, phase=int),
    "a counter under an except": agent(swallows_errors, calls=int),
    "a counter as a seed": agent(seeds_by_text, calls=int),
    "visits in a dict": agent(counts_visits, visits=Counter),
    "visits in an array": agent(counts_visits, visits=lambda: np.zeros(5)),
    "the length of a log": agent(lambda s, obs: s.log.append(obs) or len(s.log) > LATE, log=list),
    "the last observation": agent(recalls_the_last, last=int),
    "a flag that the next call clears": agent(is_startled, is_startled=bool),
    "many frames": agent(gets_stuck, frames=lambda: deque(maxlen=50)),
}


@pytest.mark.parametrize("name", MEMORIES)
def test_a_memory_is_refused_before_it_shows(name):
    with pytest.raises(InputError, match=r"(memory|remembers).*estimate"):
        evaluate(Walk(), MEMORIES[name]())


@pytest.mark.parametrize("hold", HOLDERS)
def test_it_is_refused_as_an_opponent_too(hold):
    with pytest.raises(InputError, match=r"has a memory.*estimate"):
        make("DiceRace", target=4, opponent=hold(late()))


def test_the_refusal_names_the_memory_and_leaves_it_as_it_was():
    policy = agent(lambda s, obs: s.log.append(obs) or counts(s, obs), log=list, calls=int)()
    with pytest.raises(InputError, match="reads `calls`, which"):
        evaluate(Walk(), policy)
    assert vars(policy) == {"log": [], "calls": 0}


@pytest.mark.parametrize("hold", HOLDERS)
def test_an_iterator_is_put_back_however_it_is_held(hold):
    turns = [0] * 9999 + [1]
    policy = hold(itertools.cycle(turns))
    with pytest.raises(InputError, match="memory"):
        evaluate(Walk(), policy)
    assert [policy([0])[0] for _ in turns] == turns


def memoizes(self, obs):
    if obs in self.memo:
        self.stats["hits"] += 1
    else:
        self.stats["misses"] += 1
        self.memo[obs] = np.eye(2)[odd(obs)]
    return self.memo[obs].argmax()


def evicts(self, obs):
    if obs not in self.memo:
        self.memo[obs] = np.eye(2)[odd(obs)]
    self.memo.move_to_end(obs)
    if len(self.memo) > 3:
        self.memo.popitem(last=False)
    return self.memo[obs].argmax()


def empties_when_full(self, obs):
    if len(self.memo) >= 3:
        self.memo.clear()
    return self.memo.setdefault(obs, odd(obs))


def loads_lazily(self, obs):
    if self.table is None:
        self.table = np.arange(5) % 2
    self.table = self.table.astype(int)
    return self.table[obs]


def uses_scratch_space(self, obs):
    self.row[:] = np.arange(5) == obs
    self.path.clear()
    self.path.extend(range(obs))
    self.latest = self.row @ np.arange(5)
    return odd(self.latest) * odd(len(self.path))


def keeps_books(self, obs):
    self.calls += 1
    self.total += 0.5 * obs
    self.mean = self.total / self.calls
    self.log.append((self.calls, next(self.ids), obs))
    self.recent.append(obs)
    self.by_call[self.calls] = obs
    self.by_state[obs].append(self.calls)
    self.seen[obs] = self.seen.get(obs, 0) + 1
    np.add.at(self.visits, obs, 1)
    self.ring[self.calls % 7] = obs
    self.state["calls"] += 1
    return self.state["table"][obs]


def writes_a_log(self, obs):
    self.calls += 1
    print("call", self.calls, f"{self.calls:5d}")
    logging.getLogger(__name__).warning("call %d", self.calls)
    if self.file:
        csv.writer(self.file).writerow([self.calls, obs])
    return odd(obs)


def logs_by_arguments():
    note = [].append

    def policy(log, obs, more=[]):  # noqa: B006
        log.append(obs), more.append(obs), note(obs)
        return odd(obs)

    return functools.partial(policy, [])


def caches_by_batch():
    memo, kept = {}, SimpleNamespace(ones=[])

    def policy(obs):
        obs = np.atleast_1d(obs)
        if len(kept.ones) != len(obs):
            kept.ones = np.ones(len(obs), int)
        return memo.setdefault(obs.tobytes(), obs & kept.ones).squeeze()

    return policy


def under_lru_cache(size):
    scores = functools.lru_cache(size)(lambda obs: np.eye(2)[odd(obs)])
    return lambda obs: scores(int(obs)).argmax()


class Lazy:
    @functools.cached_property
    def table(self):
        return np.arange(5) % 2

    def __call__(self, obs):
        return self.table[obs]


HARMLESS = {
    "a memo": agent(memoizes, memo=dict, stats=Counter),
    "a memo that evicts": agent(evicts, memo=OrderedDict),
    "a memo that is emptied": agent(empties_when_full, memo=dict),
    "a memo by batch": caches_by_batch,
    "lru_cache": lambda: under_lru_cache(None),
    "a small lru_cache": lambda: under_lru_cache(2),
    "lazy loading": agent(loads_lazily, table=lambda: None),
    "cached_property": Lazy,
    "scratch space": agent(uses_scratch_space, row=lambda: np.zeros(5), path=list),
    "book-keeping": agent(
        keeps_books,
        **dict.fromkeys(["calls", "total"], int),
        **dict.fromkeys(["by_call", "seen"], dict),
        **dict.fromkeys(["visits", "ring"], lambda: np.zeros(7)),
        log=list,
        ids=itertools.count,
        recent=lambda: deque(maxlen=4),
        by_state=lambda: defaultdict(list),
        state=lambda: {"calls": 0, "table": [0, 1, 0, 1, 0]},
    ),
    "a written log": agent(writes_a_log, calls=int, file=io.StringIO),
    "logs in arguments": logs_by_arguments,
    "an iterator that it does not advance": agent(lambda _, obs: odd(obs), batches=seldom),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_caches_and_logs_are_scored_as_they_play(name):
    policy = HARMLESS[name]()
    assert evaluate(Walk(), policy).value == pytest.approx(2)
    assert played(policy) == {2}


def test_a_log_holds_no_stand_in_afterwards():
    policy = HARMLESS["book-keeping"]()
    ids = policy.ids
    evaluate(Walk(), policy)
    assert [each[0] for each in policy.log] == list(range(1, policy.calls + 1))
    assert policy.visits.sum() == policy.state["calls"] == policy.calls and policy.ids is ids


@pytest.mark.slow
def test_a_function_around_a_stock_model_keeps_no_memory():
    from stable_baselines3 import DQN, PPO

    for model in (PPO("MlpPolicy", Walk(), seed=0), DQN("MlpPolicy", Walk(), seed=0)):

        def policy(obs, model=model):
            return model.predict(obs, deterministic=True)[0]

        (real,) = played(policy, 3)
        assert evaluate(Walk(), policy).value == pytest.approx(real)


@pytest.mark.slow
def test_jax_keys_are_refused_wherever_they_come_from():
    import jax

    explore = jax.jit(lambda key: jax.random.bernoulli(key, 1 / LATE).astype(int))

    def split(key):
        while True:
            key, new = jax.random.split(key)
            yield new

    def exploring(keys):
        return lambda obs: np.full(len(obs), explore(next(keys)))

    with pytest.raises(InputError, match="reads `keys`"):
        evaluate(Walk(), exploring(split(jax.random.key(0))))
    with pytest.raises(InputError, match="reads `keys`"):
        make("DiceRace", target=4, opponent=exploring(map(jax.random.key, itertools.count())))
