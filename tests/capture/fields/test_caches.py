"""A cache that play fills is no part of the state, and what only looks like one is."""

import functools
from collections import OrderedDict, defaultdict

import gymnasium as gym
import numpy as np
import pytest
from walks import RARE, Walk, assert_is_refused, assert_is_the_walk, cases, play

from exactgym import evaluate, solve
from exactgym.capture.search import real_play, remembering
from strangers import Scripted

CACHES, MEMORIES = [], []
cache, memory = cases(CACHES), cases(MEMORIES)
COSTS = {}


@pytest.fixture(autouse=True)
def _brief_play(monkeypatch):
    monkeypatch.setattr(real_play, "STEPS", 100)


class WithDict(Walk):
    def __init__(self):
        self.known, self.hits = {}, 0


@cache
class NotIn(WithDict):
    def pay(self):
        if self.x not in self.known:
            self.known[self.x] = -1.0
        return self.known[self.x]


@cache
class Get(WithDict):
    def pay(self):
        cost = self.known.get((self.x, "cost"))
        if cost is None:
            cost = self.known[self.x, "cost"] = np.array([-1.0, self.x])
        else:
            self.hits += 1
        return cost[0]


@cache
class SetDefault(WithDict):
    def pay(self):
        return self.known.setdefault(self.x, [-1.0, {"x": self.x}])[0]


@cache
class Caught(WithDict):
    def pay(self):
        try:
            return self.known[self.x]
        except KeyError:
            self.known[self.x] = -1.0
            return -1.0


@cache
class Recursive(Walk):
    def __init__(self):
        self.known = {0: 0, 1: 1}

    def fibonacci(self, n):
        if n not in self.known:
            self.known[n] = self.fibonacci(n - 1) + self.fibonacci(n - 2)
        return self.known[n]

    def pay(self):
        return self.fibonacci(9 + self.x) - [35, 56, 90, 145][self.x]


@cache
class ManyKeysInOneCall(WithDict):
    def pay(self):
        return sum(self.known.setdefault((self.x, i), -1 / 16) for i in range(16))


@cache
class Nested(Walk):
    def __init__(self):
        self.known = defaultdict(dict)

    def pay(self):
        if self.x % 2 not in self.known[self.x // 2]:
            self.known[self.x // 2][self.x % 2] = -1.0
        return self.known[self.x // 2][self.x % 2]


@cache
class LeastRecentlyUsed(Walk):
    def __init__(self):
        self.known = OrderedDict()

    def pay(self):
        if self.x in self.known:
            self.known.move_to_end(self.x)
            return self.known[self.x]
        self.known[self.x] = -1.0
        if len(self.known) > 2:
            self.known.popitem(last=False)
        return self.known[self.x]


@cache
class FirstOut(WithDict):
    def pay(self):
        if self.x not in self.known:
            if len(self.known) >= 2:
                del self.known[next(iter(self.known))]
            self.known[self.x] = -1.0
        return self.known[self.x]


@cache
class ClearedByReset(NotIn):
    def start(self):
        self.known.clear()


@cache
class OnTheClass(Walk):
    known = {}  # noqa: RUF012
    pay = NotIn.pay


@cache
class InADefault(Walk):
    def pay(self, known={}):  # noqa: B006
        return known.setdefault(self.x, -1.0)


@cache
class InTheModule(Walk):
    def pay(self):
        return COSTS.setdefault(self.x, -1.0)


@cache
class NotANumber(Walk):
    def __init__(self):
        self.table = np.full((2, 2), np.nan)

    def pay(self):
        if np.isnan(self.table[self.x // 2][self.x % 2]):
            self.table[divmod(self.x, 2)] = -1
        return self.table[divmod(self.x, 2)]


@cache
class RowsAndAMask(Walk):
    def __init__(self):
        self.rows, self.done = np.zeros((4, 3)), np.zeros(4, bool)

    def pay(self):
        if not self.done[self.x]:
            self.rows[self.x], self.done[self.x] = [-1, self.x, -self.x], True
        return self.rows[self.x].sum()


@cache
class ListsOfNone(Walk):
    def __init__(self):
        self.table = [[None] * 2 for _ in range(2)]

    def pay(self):
        row = self.table[self.x // 2]
        if row[self.x % 2] is None:
            row[self.x % 2] = -1.0
        return row[self.x % 2]


@cache
class HeldByTheState(WithDict):
    def start(self):
        self.costs = self.known.setdefault("costs", [-1.0] * 4)

    def pay(self):
        return self.costs[self.x]


@cache
class MadeOnFirstUse(Walk):
    def pay(self):
        if not hasattr(self, "known"):
            self.known = {}
        return self.known.setdefault(self.x, -1.0)


@cache
class BuiltOnce(Walk):
    def __init__(self):
        self.is_built, self.costs = False, []

    def pay(self):
        if not self.is_built:
            self.costs.extend([-1.0] * 4)
            self.is_built = True
        return self.costs[self.x]


@cache
class TwoProperties(Walk):
    early = functools.cached_property(lambda _: -1.0)
    late = functools.cached_property(lambda _: np.array([-1.0]))

    def pay(self):
        return self.early if self.x < 2 else self.late[0]


@cache
class Scratch(Walk):
    def __init__(self):
        self.buffer = np.zeros(4)

    def pay(self):
        self.buffer[:] = 0
        self.buffer[self.x] = -1
        return self.buffer.sum()


@pytest.mark.parametrize("kind", CACHES)
def test_a_cache_makes_no_states(kind, monkeypatch):
    if kind is not Scratch:  # a real cache has too many contents to try each
        monkeypatch.setattr(remembering, "OUTCOMES", -(10**9))
    assert_is_the_walk(kind())
    assert COSTS == InADefault.pay.__defaults__[0] == {}


@pytest.mark.slow
@pytest.mark.parametrize("kind", [NotIn, Get, Nested, LeastRecentlyUsed, NotANumber, RowsAndAMask])
def test_nor_does_one_that_is_partly_filled(kind):
    env = kind()
    env.reset(seed=0), env.step(0)
    assert_is_the_walk(env)


def test_an_entry_that_was_changed_by_hand_counts():
    class Rare(NotIn):
        def pay(self):
            return self.rarely(1 + super().pay())

    env = Rare()
    assert solve(env).value == pytest.approx(-6)
    play(env, 3).known[3] = 4.0
    assert solve(env).value == pytest.approx(-1)


@memory
class AKeyThatLeavesSomethingOut(WithDict):
    def pay(self):
        return self.rarely(self.known.setdefault(self.x // 2, self.x))


@memory
class AKeyThatLeavesOutARareDraw(WithDict):
    def pay(self):
        return self.known.setdefault(self.x, self.rarely(1))


@memory
class AMemoOfDraws(WithDict):
    def pay(self):
        if self.x not in self.known:
            self.known[self.x] = self.rarely(1)
        return self.known[self.x]


@memory
class CountsPay(WithDict):
    def pay(self):
        self.known[self.x] = min(self.known.get(self.x, 0) + 1, 10**6)
        return self.rarely(1 / self.known[self.x])


@memory
class ADoorAfterAKey(WithDict):
    def pay(self):
        opens = self.x == 2 and 1 in self.known and 2 not in self.known
        return self.rarely(opens * self.known.setdefault(self.x, 1))


@memory
class ItsSizePays(NotIn):
    def pay(self):
        return self.rarely(super().pay() * (len(self.known) == 2))


@memory
class AValueIsChanged(WithDict):
    def pay(self):
        cost = self.known.setdefault(self.x, [0.0])
        if self.np_random.random() < RARE:
            cost[0] = 1.0
        return cost[0]


@memory
class AValueIsChangedAStepLater(HeldByTheState):
    def pay(self):
        if self.x == 2 and self.np_random.random() < RARE:
            self.costs[0] = 5.0
        return self.costs[self.x]


class Place:
    def __init__(self, x):
        self.x = x


@memory
class PlacesAreKnownByIdentity(WithDict):
    def start(self):
        self.goal = self.known.setdefault(2, Place(2))

    def pay(self):
        is_at_goal = self.known.setdefault(self.x, Place(self.x)) == self.goal
        return self.rarely(is_at_goal)


@memory
class AMaskWithoutItsRow(RowsAndAMask):
    def pay(self):
        if self.x == 1 and self.np_random.random() < RARE:
            self.done[2] = True
        return super().pay()


@memory
class TheFirstEpisodePaysMore(Walk):
    played = None

    def pay(self):
        bonus = self.played is None
        if self.x == 3:
            self.played = True
        return self.rarely(bonus)


@memory
class TheFirstEpisodeStartsOtherwise(Walk):
    played = None

    def start(self):
        self.x = int(self.np_random.random() < (2 * RARE if self.played else RARE))
        self.played = True


@memory
class SetOnceByARareDraw(Walk):
    cost = None

    def pay(self):
        if self.cost is None:
            self.cost = self.rarely(1)
        return self.cost


@pytest.mark.parametrize("kind", MEMORIES)
def test_what_only_looks_like_a_cache_is_refused(kind):
    assert_is_refused(kind())


def test_a_first_episode_that_differs_only_on_its_last_step_is_refused():
    def step(env, _):
        env.t += 1
        if env.t < 500:
            return 0, 0, False
        is_first, env.played = env.played is None, True
        return 0, is_first * (env.np_random.random() < RARE), True

    with pytest.raises(ValueError, match=r"remembers Scripted\.played"):
        solve(Scripted(step, lambda env: setattr(env, "t", 0), played=None))


def test_a_dict_that_reset_clears_is_state_if_it_matters():
    class Novelty(WithDict):
        def start(self):
            self.known.clear()

        def pay(self):
            is_new = self.x not in self.known
            return is_new * self.known.setdefault(self.x, 1.0)

    assert solve(Novelty()).value == pytest.approx(3.5)  # 1, 2 and 3, and 0 if it first stays


class Tidy(Walk):
    """It gives one dict as every `info`, and one array as every observation."""

    observation_space = gym.spaces.Box(0, 3, (1,), np.int64)

    def __init__(self):
        self.info, self.seen, self.episodes = {}, np.zeros(1, np.int64), 0

    def reset(self, *, seed=None, options=None):
        self.seen[:], self.t = super().reset(seed=seed)[0], 0
        self.episodes += 1
        return self.seen, self.info

    def step(self, action):
        self.seen[0], *result, _ = super().step(action)
        self.t += 1
        self.info.update(t=self.t, episodes=self.episodes, won=self.x == 3, seen=self.seen)
        self.info["x"] = self.x
        return self.seen, *result, self.info


class AddsToInfo(gym.Wrapper):
    def reset(self, **options):
        seen, info = self.env.reset(**options)
        return seen, dict(info)

    def step(self, action):
        seen, reward, *ends, info = self.env.step(action)
        info["raw"] = reward
        return seen, reward + 6 * info["won"], *ends, {**info, "shaped": True}


class PaysByTheLastEpisode(gym.Wrapper):
    def reset(self, **options):
        seen, info = self.env.reset(**options)
        self.bonus = info.get("won", False)
        return seen, info

    def step(self, action):
        seen, _, *rest = self.env.step(action)
        return seen, self.env.rarely(self.bonus), *rest


@pytest.mark.slow
def test_one_info_dict_and_one_array_may_serve_for_every_step():
    assert_is_the_walk(Tidy())
    assert solve(gym.wrappers.PassiveEnvChecker(Tidy())).value == pytest.approx(-6)
    assert solve(AddsToInfo(Tidy())).value == pytest.approx(0, abs=1e-9)
    with pytest.raises(ValueError, match="remembers"):
        solve(PaysByTheLastEpisode(Tidy()))


def test_masks_in_a_reused_info_dict_bind():
    class Masked(Walk):
        action_space = gym.spaces.Discrete(2)

        def __init__(self):
            self.info = {}

        def keep(self, *_):
            self.info["action_mask"] = np.array([1, self.x == 0], np.int8)
            return self.info

        start = keep

        def step(self, action):
            seen, reward, *rest = super().step(action)
            return seen, reward + action, *rest

    assert solve(Masked()).value == pytest.approx(-4)
    assert evaluate(Masked(), "random").value == pytest.approx(-5)
