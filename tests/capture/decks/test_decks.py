"""Decks that are followed card by card, against every order of their cards."""

import enum
import functools
import itertools
import math
import random
from collections import deque, namedtuple
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Discrete

import exactgym
from strangers import Scripted, one_shot

Named = namedtuple("Named", "suit rank")
Face = enum.Enum("Face", [f"F{i}" for i in range(52)])


@dataclass(frozen=True)
class Frozen:
    rank: int


class Plain:
    def __init__(self, rank):
        self.rank = rank


def exactly(value):
    return pytest.approx(value, abs=1e-10)


def slow(case):
    return pytest.param(case, marks=pytest.mark.slow)


def in_place(shuffle, cards):
    shuffle(cards)
    return cards


# By name, how a card is made from its rank and how that is read back.
CARDS = {
    "int": (int, lambda card: card),
    "str": (lambda rank: f"{rank}s", lambda card: int(card[:-1])),
    "tuple": (lambda rank: (rank, 7), lambda card: card[0]),
    "named": (lambda rank: Named("s", rank), lambda card: card.rank),
    "enum": (lambda rank: Face(rank + 1), lambda card: card.value - 1),
    "frozen": (Frozen, lambda card: card.rank),
    "plain": (Plain, lambda card: card.rank),
}
LISTS = {
    "shuffle": lambda rng, cards: in_place(rng.shuffle, list(cards)),
    "np.random.shuffle": lambda _, cards: in_place(np.random.shuffle, list(cards)),
    "random.shuffle": lambda _, cards: in_place(random.shuffle, list(cards)),
    "sample": lambda _, cards: random.sample(cards, len(cards)),
    "deque": lambda _, cards: in_place(random.shuffle, deque(cards)),
}
ARRAYS = {
    "array": lambda rng, cards: in_place(rng.shuffle, np.array(cards)),
    "permutation": lambda rng, cards: rng.permutation(cards),
    "permuted": lambda rng, cards: rng.permuted(cards),
    "choice": lambda rng, cards: rng.choice(cards, len(cards), replace=False),
    "tolist": lambda _, cards: np.random.permutation(cards).tolist(),  # noqa: NPY002
    "list": lambda rng, cards: list(rng.permutation(cards)),
    "copy": lambda rng, cards: rng.permutation(cards).copy()[::-1],
}


def by_index(env):
    env.at += 1
    return env.deck[env.at - 1]


def by_slices(env):
    (card,), env.deck = env.deck[:1], env.deck[1:]
    return card


def by_deleting(env):
    card, env.deck = env.deck[0], np.delete(env.deck, 0)
    return card


DEALS = {
    "pop": lambda env: env.deck.pop(),
    "pop(0)": lambda env: env.deck.pop(0),
    "popleft": lambda env: env.deck.popleft(),
    "index": by_index,
    "slices": by_slices,
    "next": lambda env: next(env.dealer),
    "delete": by_deleting,
}


class Guessing(gym.Env):
    """Say whether the next card is higher than the last. Only a card's parity may show."""

    observation_space, action_space = Discrete(64), Discrete(2)

    def __init__(self, ranks, shuffle, deal, kind="int", steps=2, shows=64, burns=False):
        self.cards, self.rank = [CARDS[kind][0](each) for each in ranks], CARDS[kind][1]
        self.shuffle, self.deal, self.steps = shuffle, deal, steps
        self.shows, self.burns = shows, burns

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.deck, self.at, self.left = self.shuffle(self.np_random, self.cards), 0, self.steps
        self.dealer = iter(self.deck)
        self.last = self.deal(self)
        return self.rank(self.last) % self.shows, {}

    def step(self, call):
        if self.burns and call:
            self.deal(self)
        before, self.last, self.left = self.last, self.deal(self), self.left - 1
        is_right = (self.rank(self.last) > self.rank(before)) == call
        return self.rank(self.last) % self.shows, float(is_right), not self.left, False, {}


def guessing_values(ranks, steps, shows, burns):
    """The optimum and the value of random play, by splitting the orders by what they show."""

    def value(orders, at, left, over):
        def after(call):
            to, seen = at + 1 + (burns and call), {}
            for each in orders:
                signal = each[to] % shows, (each[to] > each[at]) == call
                seen.setdefault(signal, []).append(each)
            return sum(
                paid * len(alike) + value(alike, to, left - 1, over)
                for (_, paid), alike in seen.items()
            )

        return over([after(0), after(1)]) if left else 0

    orders, starts = list(itertools.permutations(ranks, 1 + steps * (1 + burns))), {}
    for each in orders:
        starts.setdefault(each[0] % shows, []).append(each)
    return [
        sum(value(alike, 0, steps, over) for alike in starts.values()) / len(orders)
        for over in (max, np.mean)
    ]


def values(env):
    copy = exactgym.from_env(env)
    return [exactgym.solve(copy).value, exactgym.evaluate(copy, "random").value]


def random_case(seed):
    rng = random.Random(seed)
    name, shuffle = [*LISTS.items(), *ARRAYS.items()][seed % (len(LISTS) + len(ARRAYS))]
    kind = rng.choice([*CARDS] if name in LISTS else ["int", "str", "tuple", "frozen"])
    deals = ["index", "slices", "next"]
    if name == "deque":
        deals = ["pop", "popleft", "index"]
    elif name in (*LISTS, "tolist", "list"):
        deals += ["pop", "pop(0)"]
    elif kind != "tuple":
        deals += ["delete"]
    if kind == "tuple" and name == "permuted":
        kind = "int"
    deal, burns = DEALS[rng.choice(deals)], rng.random() < 0.3
    if kind == "tuple" and name in ARRAYS:  # a row that is kept must be a copy
        deal = lambda env, deal=deal: tuple(deal(env))  # noqa: E731
    ranks = [*range(3), *(rng.randrange(3) for _ in range(2 if burns else 4))]
    return ranks, shuffle, deal, kind, 2, rng.choice([2, 64]), burns


@pytest.mark.parametrize("seed", [0, 5, *map(slow, range(6, 30))])
def test_a_game_of_cards_is_worth_what_all_its_orders_give(seed, monkeypatch):
    monkeypatch.setattr("exactgym.capture.decks.decks._at_once", None)  # so none is listed whole
    ranks, shuffle, deal, kind, *rules = random_case(seed)
    found = values(Guessing(ranks, shuffle, deal, kind, *rules))
    assert found == exactly(guessing_values(ranks, *rules))


class SecondCard(gym.Env):
    """See the colour of a shuffled deck's top card, and call that of the next."""

    observation_space, action_space = Discrete(2), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cards = np.arange(14)
        self.np_random.shuffle(self.cards)
        return int(self.cards[0] % 2), {}

    def step(self, call):
        colour = int(self.cards[1] % 2)
        return colour, float(call == colour), True, False, {}


def test_a_deck_of_which_little_is_dealt():
    assert values(SecondCard()) == exactly([7 / 13, 1 / 2])


class Shoe:
    def __init__(self, cards):
        self.cards, self.dealt = cards, 0

    def shuffle(self, rng):
        rng.shuffle(self.cards)
        self.dealt = 0

    def deal(self):
        self.dealt += 1
        return self.cards[self.dealt - 1]


class Colours(gym.Env):
    """Call the colour of each card of one deck, which is shuffled in place by each reset."""

    observation_space, action_space = Discrete(3), Discrete(2)

    def __init__(self, cards):
        self.shoe = Shoe(cards)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shoe.shuffle(self.np_random)
        return 2, {}

    def step(self, call):
        colour, is_last = self.shoe.deal(), self.shoe.dealt == len(self.shoe.cards)
        return colour, float(call == colour), is_last, False, {}


def right_calls(half):
    """Diaconis and Graham's (1981) count for calling the colour of which more are left."""
    return half - 1 / 2 + 2 ** (2 * half - 1) / math.comb(2 * half, half)


@pytest.mark.parametrize("make", [np.array, *map(slow, [list, deque])])
def test_the_cards_that_an_index_has_passed_make_no_states_and_no_memory(make):
    env = Colours(make([0, 1] * 12))  # 2.7 million orders
    copy = exactgym.from_env(env, max_states=2_000)
    assert exactgym.solve(copy).value == exactly(right_calls(12))
    assert type(env.shoe.cards) is type(make([])) and list(env.shoe.cards) == [0, 1] * 12


def test_a_tiny_deck_that_is_shuffled_in_place_is_no_memory():
    assert exactgym.solve(Colours([0, 1, 0, 1])).value == exactly(right_calls(2))


def dealt_by_index(cards, steps, pay, **options):
    def start(env):
        env.deck, env.at = env.np_random.permutation(cards), 0

    def step(env, _):
        env.at += 1
        return 0, float(pay(env.deck, env.at)), env.at == steps

    return exactgym.evaluate(exactgym.from_env(Scripted(step, start), **options), "random").value


def test_a_card_that_is_read_again_on_the_next_step_is_kept_for_so_long():
    changes = dealt_by_index([0, 1] * 9, 17, lambda d, i: d[i] != d[i - 1], max_states=2_000)
    assert changes == exactly(9)  # each of 17 pairs differs with chance 9/17


def test_a_card_that_is_read_again_much_later_is_kept():
    def pay(deck, i):
        return deck[i] + (i == 5 and 10 * (deck[1] == deck[5]))

    assert dealt_by_index([0, 1] * 4, 5, pay) == exactly(5 / 2 + 10 * 3 / 7)


@pytest.mark.parametrize("make", [list, np.array])
def test_a_deck_is_shuffled_again_when_it_runs_low(make):
    def start(env):
        env.deck, env.left = [], 6

    def step(env, _):
        if len(env.deck) < 4:
            env.deck = make([0, 0, 0, 1, 1, 1])
            env.np_random.shuffle(env.deck)
        hand, env.deck, env.left = env.deck[:2], env.deck[2:], env.left - 1
        return len(env.deck), float(hand[0] == hand[1]), not env.left

    assert exactgym.solve(Scripted(step, start)).value == exactly(6 * 2 / 5)


def test_what_is_left_can_be_shuffled_while_a_card_lies_face_down():
    def start(env):
        env.deck = random.sample([0, 1, 2] * 4, 12)
        env.down, env.was_top, env.is_second = env.deck.pop(), env.deck[0], False
        env.deck.pop()

    def step(env, _):
        if not env.is_second:
            env.is_second = True
            random.shuffle(env.deck)
            return 0, 0.0, False
        return 0, (env.down == env.deck[0]) + 10.0 * (env.was_top == env.deck[0]), True

    same = 3 / 11  # the old top card is the new one too, one time in ten
    assert exactgym.solve(Scripted(step, start)).value == exactly(same + 1 + 9 * same)


def test_a_hand_that_is_a_view_of_the_deck_changes_with_it():
    def start(env):
        env.deck = env.np_random.permutation([0, 1] * 12)
        env.hand, env.top = env.deck[:2], None

    def step(env, _):
        if env.top is None:
            env.top = int(env.hand[0])
            return 0, 0.0, False
        env.np_random.shuffle(env.deck)
        return 0, (env.hand[0] == env.top) + 10.0 * (env.hand[0] == env.deck[0]), True

    assert exactgym.solve(Scripted(step, start)).value == exactly(10.5)


SHARED = np.arange(12)


def test_every_holder_of_an_array_sees_it_shuffled_and_has_it_back():
    def start(env):
        env.np_random.shuffle(env.deck)

    def step(env, _):
        return 0, float(SHARED[0] == env.piles["stock"][0][0] == env.deck[0]) + SHARED[0], True

    env = Scripted(step, start, deck=SHARED, piles={"stock": [SHARED]})
    assert exactgym.solve(env).value == exactly(1 + 5.5)
    assert env.deck is SHARED is env.piles["stock"][0] and SHARED.tolist() == [*range(12)]


def test_a_deck_object_with_a_history_and_a_total_is_followed():
    class Deck:
        def __init__(self, rng):
            self.cards = [Plain(Face(1 + i % 2)) for i in range(6)]
            rng.shuffle(self.cards)

    def start(env):
        env.deck, env.history, env.total = Deck(env.np_random), [], 0
        env.hand = [env.deck.cards.pop()]

    def step(env, _):
        card = env.deck.cards.pop()
        is_same, env.hand = card.rank is env.hand[-1].rank, [card]
        env.history.append(card)
        env.total += card.rank.value
        return 0, float(is_same), len(env.deck.cards) == 2

    assert exactgym.solve(Scripted(step, start)).value == exactly(3 * 2 / 5)


def test_discards_are_shuffled_back_in():
    def start(env):
        env.deck, env.discards, env.left = random.sample([0, 1] * 4, 8), [], 14

    def step(env, _):
        if len(env.deck) < 3:
            env.deck, env.discards = env.deck + env.discards, []
            random.shuffle(env.deck)
        env.discards.append(card := env.deck.pop())
        env.left -= 1
        return card, card, not env.left

    assert exactgym.solve(Scripted(step, start)).value == exactly(7)


def test_the_first_rows_of_shuffled_cells_can_be_kept_and_moved():
    def start(env):
        cells = np.argwhere(np.ones((3, 3)))
        env.np_random.shuffle(cells)
        (env.agent, env.goal), env.left = cells[:2], 2

    def step(env, _):
        env.agent[0], env.left = (env.agent[0] + 1) % 3, env.left - 1
        return 0, float((env.agent == env.goal).all()), not env.left

    assert exactgym.solve(Scripted(step, start)).value == exactly(2 / 8)


CELLS = [(row, column) for row in range(3) for column in range(4)]


def marked(cells):
    grid = np.zeros((3, 4))
    agent, goal, _ = cells[:3]
    grid[agent], grid[goal] = 1, 2
    return grid[0].sum()


def first_rows(rng):
    cells = np.argwhere(np.ones((3, 4)))
    rng.shuffle(cells)
    return cells[0][1] + cells[1, 1] * (cells[:2, 0].sum() == 0)


def until_an_ace(deck):
    for count, card in enumerate(deck, 1):
        if card == 1:
            return count


def in_closure(rng):
    cards = np.arange(30)
    top = lambda: cards[0]  # noqa: E731
    rng.shuffle(cards)
    return top()


def until_the_top_is_no_ace(rng):
    deck = [1] * 4 + [0, 2] * 10
    while True:
        rng.shuffle(deck)
        if deck[0] != 1:
            return deck[1] == 1


JOKER = Plain(0)
PACK = [JOKER, *map(Plain, range(1, 20))]
MEANS = {
    "cells that index a grid": (lambda g: marked(in_place(g.shuffle, CELLS[:])), 1),
    "rows": (first_rows, 3 / 2 + 3 / 2 / 11),
    "a loop": (lambda g: until_an_ace(g.permutation([1] * 4 + [0] * 48)), 53 / 5),
    "a closure": (in_closure, 14.5),
    "shuffling again": (until_the_top_is_no_ace, 4 / 23),
    "is": (lambda _: random.sample(PACK, 20).pop() is JOKER, 1 / 20),
    "is None": (lambda g: in_place(g.shuffle, [None, *range(19)])[7] is None, 1 / 20),
    "type": (lambda g: type(x := g.permutation(20).tolist()[0]) is int and x == 7, 1 / 20),
    "join": (lambda _: "".join(random.sample("abcdefghijkl", 12)[:2]) == "ab", 1 / 132),
    "a uniform": (lambda g: g.random() < g.permutation([0.1, 0.5] * 15).tolist()[0], 0.3),
    "a swap": (lambda g: np.roll(g.permutation(20), 1)[[0, 1]].max(), 13),
    "arithmetic": (lambda g: list(2 * (g.permutation(52) % 13 + 1).astype(float))[3], 14),
    "a few of many": (lambda g: g.choice(30, 20, replace=False)[-1], 14.5),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", MEANS)
def test_a_shuffle_inside_a_step_has_its_mean(name):
    pay, mean = MEANS[name]
    assert exactgym.solve(one_shot(lambda env: pay(env.np_random))).value == exactly(mean)


def through_a_view(rng, n):
    cards = np.arange(n)
    top = cards[:1]
    rng.shuffle(cards)
    return top[0] == n - 1


def through_a_tuple(rng, n):
    held = (np.arange(n),)
    rng.shuffle(held[0])
    return held[0][0] == n - 1


def through_a_memoryview(rng, n):
    cards = np.arange(n)
    view = memoryview(cards)
    rng.shuffle(cards)
    return view[0] == n - 1


def by_identity_in_a_copy(_, n):
    return [*random.sample(PACK[:n] * 2, 2 * n), None][0] is JOKER


UNFOLLOWED = [through_a_view, through_a_tuple, through_a_memoryview]


@pytest.mark.parametrize("pay", UNFOLLOWED)
def test_a_small_shuffle_that_cannot_be_put_off_is_listed(pay):
    assert exactgym.solve(one_shot(lambda env: pay(env.np_random, 5))).value == exactly(1 / 5)


@pytest.mark.parametrize("pay", [*UNFOLLOWED, by_identity_in_a_copy])
def test_a_large_shuffle_that_cannot_be_put_off_is_refused(pay):
    with pytest.raises(ValueError, match="cannot be followed card by card, since"):
        exactgym.solve(one_shot(lambda env: pay(env.np_random, 20)))


def test_a_test_of_identity_on_a_branch_too_rare_for_play_is_seen():
    def pay(env):
        deck = random.sample(PACK, 20)
        return 1e9 * (env.np_random.random() < 1e-9 and deck[3] is JOKER)

    assert exactgym.solve(one_shot(pay)).value == exactly(1 / 20)


def test_a_deck_with_too_many_states_is_refused_for_those():
    with pytest.raises(ValueError, match="more than max_states"):
        env = Guessing(range(30), ARRAYS["array"], by_index, steps=29)
        exactgym.from_env(env, max_states=300)


def test_equal_records_that_are_shuffled_in_place_are_no_memory():
    def start(env):
        random.shuffle(env.deck)
        env.top = env.deck[0]

    env = Scripted(lambda env, _: (0, env.top.rank + env.deck[1].rank, True), start)
    env.deck = [Frozen(i % 2) for i in range(30)]
    assert exactgym.solve(env).value == exactly(1)


def test_no_placeholder_is_left_in_a_cached_list():
    deck = functools.cache(lambda: list(range(20)))
    env = one_shot(lambda _: in_place(random.shuffle, deck())[0] + 0)
    with pytest.raises(exactgym.InputError):  # its order outlives the episode
        exactgym.solve(env)
    assert sorted(deck()) == list(range(20)) and set(map(type, deck())) == {int}


def test_cards_that_are_changed_in_play_are_followed():
    def start(env):
        env.all = [Plain(0) for _ in range(5)]
        env.deck, env.left = random.sample(env.all, 5), 2

    def step(env, _):
        env.all[0].rank += 1  # it may be undrawn
        env.left -= 1
        return 0, env.deck.pop().rank, not env.left

    assert exactgym.solve(Scripted(step, start)).value == exactly(1 / 5 + 2 / 5)


def test_a_row_that_is_kept_and_changed_changes_its_deck():
    def start(env):
        env.cells = np.arange(10).reshape(5, 2).copy()
        env.np_random.shuffle(env.cells)
        env.at, env.left = env.cells[0], 2

    def step(env, _):
        env.left -= 1
        if env.left:
            env.at += 10
        return 0, 0 if env.left else env.cells[0, 0], not env.left

    assert exactgym.solve(Scripted(step, start)).value == exactly(14)


@pytest.mark.slow
def test_a_small_deck_with_more_states_than_orders_is_listed_by_its_orders():
    def start(env):
        env.deck = random.sample(range(5), 5)

    def step(env, action):
        return 0, float(env.deck[action]), False

    env = gym.wrappers.TimeLimit(Scripted(step, start, actions=5), 6)
    copy = exactgym.from_env(env, max_states=150)  # partly drawn, it has 1,546 states
    assert exactgym.evaluate(copy, "random").value == exactly(12)


def test_a_masked_action_that_only_fails_with_placeholders_is_not_taken_to_fail():
    class Words(SecondCard):
        def action_masks(self):
            return np.array([True, False])

        def step(self, action):
            word = "".join(random.sample("abcde", 5)[:action])
            return 0, float(word == "a"), True, False, {}

    assert exactgym.evaluate(Words(), lambda _: 1).value == exactly(1 / 5)


@pytest.mark.slow
@pytest.mark.parametrize("pay", ["plain", "clipped"])
def test_noise_beside_cards_has_its_mean(pay):
    def start(env):
        env.deck = env.np_random.permutation([0, 1] * 10).tolist()

    def step(env, _):
        noisy = env.np_random.normal(env.deck.pop())
        return 0, noisy if pay == "plain" else np.clip(noisy, -1, 2), len(env.deck) == 18

    assert exactgym.solve(Scripted(step, start)).value == pytest.approx(1, abs=1e-8)


def test_equal_cards_are_one_outcome():
    def pay(env):
        return sum(card.rank for card in random.sample([Frozen(i % 2) for i in range(52)], 52)[:5])

    assert exactgym.solve(one_shot(pay)).value == exactly(2.5)


@pytest.mark.parametrize("make", [list, np.array])
def test_a_deck_in_a_dict_that_the_constructor_made_is_followed(make):
    def start(env):
        env.piles["stock"] = cards = make([0, 1] * 15)
        env.np_random.shuffle(cards)

    def step(env, _):
        return 0, float(env.piles["stock"][0] == env.piles["stock"][1]), True

    assert exactgym.solve(Scripted(step, start, piles={})).value == exactly(14 / 29)
