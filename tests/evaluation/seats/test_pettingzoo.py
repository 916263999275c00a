"""PettingZoo's games, held to a walk of every history, to closed forms and to real play."""

import pickle
import time

import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces
from pettingzoo.test import api_test, parallel_api_test
from pettingzoo.utils import conversions, wrappers

import exactgym
from exactgym import InputError, as_player, equilibrium, exploitability, nash_conv, seat_values
from exactgym.exact.seats import stages
from helpers import assert_mean_is, exactly
from zoo import END, FromRules, Kuhn, Pennies, Repeated, Rules, Turns, expected, play, random_rules

slow = pytest.mark.slow
SEEDS = [0, *(pytest.param(seed, marks=slow) for seed in range(1, 12))]


def by_observation(seed, seat):
    shares = np.random.default_rng([seed, seat]).random((9, 3)) ** 3

    def policy(observation, action_masks):
        weights = shares[observation] * action_masks
        return weights / weights.sum(axis=-1, keepdims=True)

    return policy


def gains(rules, act):
    seats = range(rules.seats)
    return sum(expected(rules, act, s, responds=True) - expected(rules, act, s) for s in seats)


@pytest.mark.parametrize("seed", SEEDS)
def test_values_and_best_responses_are_those_of_every_history(seed):
    rules = random_rules(seed, 2 + seed % 2, constant_sum=False, observations=1 + seed % 4)
    env, policies = FromRules(rules), [by_observation(seed, s) for s in range(rules.seats)]

    def act(seat, seen, mask):
        return policies[seat](seen[-1], mask)

    values = [expected(rules, act, seat) for seat in range(rules.seats)]
    assert seat_values(env, policies) == exactly(values)
    assert nash_conv(env, policies) == exactly(gains(rules, act))
    for seat in {rules.mover[rules.start[0][1]], rules.mover[rules.start[-1][1]]}:
        value = values[seat]
        assert exactgym.evaluate(as_player(env, seat, policies), policies[seat]).value == exactly(
            value
        )


@pytest.mark.parametrize("seed", SEEDS[:6])
def test_policies_with_memory_are_seated_too(seed):
    rules, plain = random_rules(seed, constant_sum=False), by_observation(seed, 0)

    def summing(observation, action_masks, state=None):
        total = (observation + (0 if state is None else state)) % 3
        return plain(total, action_masks), total

    def act(seat, seen, mask):
        return plain(sum(seen) % 3 if seat or seed % 2 else seen[-1], mask)

    policies = [summing if seed % 2 else plain, summing]
    assert seat_values(FromRules(rules), policies) == exactly(
        [expected(rules, act, s) for s in (0, 1)]
    )
    assert nash_conv(FromRules(rules), policies) == exactly(gains(rules, act))


@pytest.mark.parametrize("seed", SEEDS[:6])
def test_an_equilibrium_earns_its_value_in_real_play(seed):
    env = FromRules(random_rules(seed, observations=1))
    found = equilibrium(env)
    assert found.error < 1e-12 and abs(exploitability(env, found.policies)) < 1e-12
    assert_mean_is(play(env, found.policies, 1500)[:, 0], found.value)


@slow
def test_where_stages_are_too_large_the_bracket_gives_the_same_best_response(monkeypatch):
    class Long(Kuhn):
        """A class of its own, so that no other test's capture is shared."""

    monkeypatch.setattr(stages, "MOVES_BETWEEN_ROOTS", 1)
    assert exploitability(Long(), "random") == pytest.approx(11 / 24, abs=1e-5)
    with pytest.raises(InputError, match="stays hidden for too many histories"):
        equilibrium(Long())


@slow
def test_kuhn_poker_as_a_stranger_writes_it():
    env = Kuhn()
    found = equilibrium(env)
    assert exploitability(env, "random") == exactly(11 / 24)
    assert (found.value, found.error) == exactly((-1 / 18, 0))
    assert found.policies[1](np.array([0, 1])) == exactly([2 / 3, 1 / 3])  # it bluffs with a jack
    assert_mean_is(play(env, found.policies, 4000)[:, 0], -1 / 18)
    assert not hasattr(Kuhn(), "cards") and exactgym.solve(as_player(env, "p0")).value == exactly(
        0.5
    )


@slow
def test_a_policy_that_peeks_at_the_environment_is_refused():
    env = Kuhn()
    env.reset(seed=0)
    with pytest.raises(InputError, match="estimate"):
        exploitability(env, lambda observation: int(observation[0] > env.cards[1]))


def test_a_matrix_game_has_its_closed_form():
    (a, b), (c, d) = payoffs = [[3, -1], [-2, 1]]
    found, scale = equilibrium(Repeated(payoffs, rounds=4)), a - b - c + d
    assert found.value == exactly(4 * (a * d - b * c) / scale)
    assert found.policies[0](0) == exactly([(d - c) / scale, (a - b) / scale])
    assert found.policies[1](1) == exactly([(d - b) / scale, (a - c) / scale])


@slow
def test_the_prisoners_dilemma_has_values_and_nash_conv_and_no_more():
    first = np.array([[3, 0], [5, 1]])
    env, tit_for_tat = Repeated(first, first.T, rounds=5), np.array([0, 0, 1])
    assert seat_values(env, {"row": tit_for_tat, "column": np.ones(3, int)}) == exactly([4, 9])
    assert nash_conv(env, tit_for_tat) == exactly(2 * (5 - 3))  # each would defect at the last
    assert exactgym.tournament(env, [tit_for_tat, lambda o: 1]) == exactly(
        np.array([[15, 4], [9, 5]])
    )
    for ask in (equilibrium, lambda game: exploitability(game, "random")):
        with pytest.raises(
            InputError, match="constant-sum game of two, but the sum of the rewards"
        ):
            ask(env)
    with pytest.raises(InputError, match=r"self-play cannot learn.*constant-sum"):
        exactgym.train(env, "self-play")


@slow
def test_a_changed_environment_is_captured_again_and_seats_may_differ():
    env = Repeated([[1, -1, 4], [-1, 1, 4]])
    assert equilibrium(env).value == exactly(0) and as_player(env, 1).action_space.n == 3
    env.payoffs = env.payoffs[0] + 1, env.payoffs[1] - 1
    assert equilibrium(env).value == exactly(1)


@slow
def test_simultaneous_moves_in_a_loop_have_shapleys_value():
    # v is the value of [[1, m], [m, 2]], where a miss is worth m = -1 + 0.8 v.
    value = 0.0
    for _ in range(200):
        miss = -1 + 0.8 * value
        value = (2 - miss**2) / (3 - 2 * miss)
    found = equilibrium(Pennies())
    assert (found.value, found.error) == pytest.approx((value, 0), abs=1e-11)
    assert seat_values(Pennies(), "random")[0] == exactly(0.25 / (1 - 0.4))
    assert_mean_is(play(Pennies(), found.policies, 3000)[:, 0], value)


class Guess(Turns):
    """The first hides a coin. The second guesses twice, and only its reward says how it did."""

    def __init__(self):
        super().__init__(2, spaces.Discrete(1), spaces.Discrete(2))

    def deal(self):
        self.coin, self.guesses = None, 0
        return 0, (0, 0)

    def observe(self, agent):
        return 0

    def move(self, action):
        if self.coin is None:
            self.coin = action
            return 1, (0, 0)
        self.guesses, won = self.guesses + 1, int(action == self.coin)
        return END if self.guesses == 2 else 1, (-won, won)


@slow
def test_a_seat_learns_from_its_rewards_and_from_nothing_hidden():
    found = equilibrium(Guess())
    assert found.value == exactly(-1.5) and found.policies[1].remembers
    assert exactgym.solve(as_player(Guess(), 1)).value == exactly(1.5)
    assert_mean_is(play(Guess(), found.policies, 1000)[:, 0], -1.5)
    with pytest.raises(InputError, match="predict"):
        found.policies[1](0)


class Tip(Guess):
    """The first pays the second 0 or 1, which that must then name for 10."""

    def move(self, action):
        if self.coin is None:
            self.coin = action
            return 1, (-action, action)
        return END, (-10 * (action == self.coin), 10 * (action == self.coin))


@slow
def test_a_reward_before_the_first_turn_is_seen_in_the_game_but_not_by_a_reset():
    found, seat = equilibrium(Tip()), as_player(Tip(), 1)
    assert found.value == exactly(-10) and nash_conv(Tip(), "random") == exactly(0.5 + 5)
    assert exactgym.solve(seat).value == pytest.approx(5.5)
    for policy in (found.policies, "equilibrium"):
        with pytest.raises(InputError, match="such as a reward before its first turn"):
            exactgym.evaluate(seat, policy)


class Gamble(Repeated):
    """Its generator is made by a seeded reset, and only one action draws from it."""

    rng = np.random.default_rng()

    def reset(self, seed=None, options=None):
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        return super().reset()

    def step(self, actions):
        seen, paid, *rest = super().step(actions)
        return seen, paid | {"row": float(actions["row"] and self.rng.random() < 0.5)}, *rest


@slow
def test_a_generator_that_a_seed_makes_is_not_blamed_on_the_policy():
    env = Gamble(np.zeros((2, 2)), rounds=2)
    for _ in range(8):
        assert seat_values(env, ["random", lambda _: 0]) == exactly([0.5, 0])


@slow
class Returning(Repeated):
    """The row is terminated after every round, and plays on."""

    def step(self, actions):
        seen, paid, ended, cut, infos = super().step(actions)
        return seen, paid, {**ended, "row": True}, cut, infos


class Unlisted(Repeated):
    def reset(self, seed=None, options=None):
        begun = super().reset()
        self.agents.append("guest")
        return begun


def test_every_agent_in_play_is_counted_or_the_game_is_refused():
    thrice = wrappers.MultiEpisodeParallelEnv(Repeated([[1]]), 3)
    assert seat_values(thrice, "random") == exactly([3, -3])
    for game in (wrappers.MultiEpisodeEnv(Kuhn(), 3), Returning([[1]], rounds=3)):
        with pytest.raises(InputError, match="is in play after its episode has ended"):
            seat_values(game, "random")
    with pytest.raises(InputError, match="guest is in play, but possible_agents"):
        seat_values(Unlisted([[1]]), "random")


def test_what_follows_only_a_masked_action_counts_for_nothing():
    won, odd = [(1.0, END, (1, -1))], [(1.0, END, (5, 5))]
    masks, moves = [(1, 1, 0), (1, 1, 1)], [[won, won, [(1.0, 1, (0, 0))]], [won, odd, odd]]
    env = FromRules(Rules(2, [(1.0, 0, (0, 0))], [0, 1], [0, 1], masks, moves))
    assert (equilibrium(env).value, exploitability(env, lambda _: 0)) == (1, 0)


@slow
@pytest.mark.parametrize("kind", ["aec", "parallel"])
def test_rock_paper_scissors(kind):
    env = pettingzoo.make(kind, "classic/rps-v2")
    found = equilibrium(env)
    assert (exploitability(env, "random"), found.value, found.error) == exactly((0, 0, 0))
    assert exploitability(env, lambda _: 0) == exactly(15)
    assert found.policies[0](3) == exactly([1 / 3] * 3)
    seat, steps, is_cut = as_player(env, 1, lambda _: 0), 0, False
    seat.reset(seed=0)
    while not is_cut:
        observation, reward, terminated, is_cut, _ = seat.step(1)
        assert (observation, reward, terminated, steps < 15) == (0, 1, False, True)
        steps += 1


@slow
def test_tic_tac_toe():
    env = pettingzoo.make("aec", "classic/tictactoe-v3")
    assert exploitability(env, "random") == pytest.approx(0.959829695767, abs=1e-12)
    assert equilibrium(env).value == 0
    assert seat_values(env, lambda _: 4).tolist() == [0, -1]  # the second takes a filled square
    mistake = exactgym.evaluate(as_player(env, 1, "optimal"), "random").mistakes(1)[0]
    assert "as after the actions 0)" in mistake.text and "action 4 earns 1 more" in mistake.text


@slow
@pytest.mark.parametrize("name", ["go-v6", "connect_four-v3"])
def test_a_large_game_is_refused_with_the_size_reached(name):
    began = time.process_time()
    with pytest.raises(InputError, match=r"too large .* reached [\d,]+ different positions"):
        exploitability(f"pettingzoo:{name}", "random")
    assert time.process_time() - began < 60  # the search itself would take far longer


@slow
def test_a_fast_copy_is_a_pettingzoo_environment_and_the_same_game():
    api_test(copy := exactgym.from_env(Kuhn()))
    assert exploitability(pickle.loads(pickle.dumps(copy)), "random") == exactly(11 / 24)
    parallel_api_test(copy := exactgym.from_env(Repeated([[3, -1], [-2, 1]], rounds=2)))
    assert equilibrium(copy).value == exactly(2 / 7)


@slow
def test_wrappers_around_our_own_environments_are_captured():
    settings = {"targets": [2, 4], "rivals": [0.6, 0.4]}
    wanted = exploitability("fencing-relay", "random", **settings)
    turned = conversions.parallel_to_aec(exactgym.make_parallel_env("fencing-relay", **settings))
    assert exploitability(turned, "random") == exactly(wanted)
    wrapped = wrappers.OrderEnforcingWrapper(exactgym.make_aec_env("pig", target=4))
    assert equilibrium(wrapped).value == exactly(equilibrium("pig", target=4).value)


def test_bad_arguments_name_the_way_forward():
    env = exactgym.make_aec_env("time-trial")
    for ask, words in [
        (lambda: as_player(env, 2), "seat is 2"),
        (lambda: as_player(env, "player_2"), "one of player_0, player_1"),
        (lambda: nash_conv(env, ["random"] * 3), "3 policies, but the game has 2 seats"),
        (lambda: nash_conv(env, {"player_0": "random"}), "no policy for 'player_1'"),
        (lambda: nash_conv(env, "random", paces=3), "made already"),
        (lambda: exactgym.solve(env), "as_player"),
        (lambda: equilibrium("time-trial", teams=3), "Set teams=2"),
        (lambda: equilibrium("goalie-pull"), "one player"),
    ]:
        with pytest.raises(InputError, match=words):
            ask()
