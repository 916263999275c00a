"""OpenSpiel's games and policies, held to OpenSpiel's own algorithms and to real play."""

from itertools import permutations

import gymnasium as gym
import numpy as np
import pyspiel
import pytest
import torch
from open_spiel.python import policy as policies
from open_spiel.python.algorithms import expected_game_score
from open_spiel.python.algorithms import exploitability as theirs

import exactgym
from exactgym import InputError, as_player, equilibrium, exploitability, nash_conv, seat_values
from helpers import assert_mean_is, exactly

slow = pytest.mark.slow
KUHN, LEDUC = map(pyspiel.load_game, ("kuhn_poker", "leduc_poker"))


def random_table(game, seed=0):
    table = policies.TabularPolicy(game)
    shares = np.random.default_rng(seed).random(table.legal_actions_mask.shape) ** 3
    shares *= table.legal_actions_mask
    table.action_probability_array = shares / shares.sum(axis=1, keepdims=True)
    return table


def as_table(game, by_seat):
    """OpenSpiel's table of functions of its tensors."""
    table = policies.TabularPolicy(game)
    for row, state in enumerate(table.states):
        seen, masks = np.float32(table.state_in[row]), table.legal_actions_mask[row]
        table.action_probability_array[row] = by_seat[state.current_player()](seen, masks)
    return table


@pytest.mark.parametrize(
    ("name", "uniform", "value"),
    [
        ("kuhn_poker", 0.458333333333, -1 / 18),
        ("leduc_poker", 2.373611111111, -0.085606),
        pytest.param("liars_dice", 0.780744323192, None, marks=slow),
        pytest.param("tic_tac_toe", 0.959829695767, 0, marks=slow),
    ],
)
def test_the_reference_values(name, uniform, value):
    found = equilibrium(game := pyspiel.load_game(name))
    assert exploitability(game, "random") == pytest.approx(uniform, abs=1e-12)
    assert found.error < 1e-12 and value in (None, pytest.approx(found.value, abs=5e-7))


@pytest.mark.parametrize(
    "name",
    [
        "kuhn_poker(players=3)",
        "tiny_hanabi",
        "first_sealed_auction(max_value=4)",
        pytest.param("leduc_poker", marks=slow),
        pytest.param("sheriff(num_rounds=1)", marks=slow),
        pytest.param("dark_hex(num_rows=2,num_cols=2)", marks=slow),
        pytest.param("turn_based_simultaneous_game(game=goofspiel(num_cards=3))", marks=slow),
    ],
)
def test_values_and_nash_conv_are_openspiels_own(name):
    table = random_table(game := pyspiel.load_game(name))
    values = expected_game_score.policy_value(
        game.new_initial_state(), [table] * game.num_players()
    )
    assert seat_values(game, table) == exactly(values)
    assert nash_conv(game, table) == exactly(theirs.nash_conv(game, table))


@pytest.mark.parametrize(
    "name",
    ["goofspiel(num_cards=3,imp_info=True)", "matrix_pd", "oshi_zumo(coins=4,size=1,min_bid=1)"],
)
def test_a_simultaneous_game_is_its_turn_based_form(name):
    game, turns = pyspiel.load_game(name), pyspiel.load_game_as_turn_based(name)
    uniform = policies.UniformRandomPolicy
    assert nash_conv(game, uniform(game)) == exactly(theirs.nash_conv(turns, uniform(turns)))


def test_every_kind_of_policy_object_is_read():
    solver = pyspiel.CFRPlusSolver(LEDUC)
    for _ in range(3):
        solver.evaluate_and_update_policy()
    for policy in (solver.average_policy(), solver.tabular_average_policy()):
        assert exploitability(LEDUC, policy) == exactly(pyspiel.exploitability(LEDUC, policy))
    table = random_table(KUHN)
    before = exploitability(KUHN, table)
    table.action_probability_array[:] = 0.5
    assert before != exploitability(KUHN, table) == exactly(11 / 24)
    with pytest.raises(InputError, match="has no answer for seat 0 of leduc_poker"):
        exploitability(LEDUC, table)


@slow
def test_a_network_is_given_tensors_and_kept_to_the_masks():
    torch.manual_seed(0)
    network = torch.nn.Linear(LEDUC.information_state_tensor_size(), 3)

    def by_hand(seen, masks):
        weights = np.exp(network(torch.tensor(seen)).detach().double().numpy()) * masks
        return weights / weights.sum()

    wanted = theirs.exploitability(LEDUC, as_table(LEDUC, [by_hand] * 2))
    assert exploitability(LEDUC, network, False, output="logits") == pytest.approx(wanted, abs=1e-6)
    with pytest.raises(InputError, match=r"takes Fold .* not legal"):
        exploitability(LEDUC, lambda seen: np.full((len(seen), 3), 1 / 3))


@slow
@pytest.mark.parametrize("tolerance", [None, 0.001])
def test_the_error_is_the_exploitability_of_the_policies(tolerance):
    found = equilibrium(LEDUC, tolerance=tolerance)
    assert theirs.exploitability(LEDUC, as_table(LEDUC, found.policies)) == exactly(found.error)
    assert found.error < 1e-12 if tolerance is None else 1e-5 < found.error <= tolerance


class Asked(policies.Policy):
    def __init__(self, answer):
        self.answer = answer

    def action_probabilities(self, state, player_id=None):
        return self.answer(state)


def test_a_policy_that_reads_hidden_cards_in_any_one_deal_is_refused():
    game = pyspiel.load_game("kuhn_poker(players=3)")
    for deal in permutations(range(4), 3):
        cheat = Asked(lambda state, deal=deal: {int(tuple(state.history()) == deal): 1.0})
        with pytest.raises(InputError, match="reads what its seat cannot see"):
            seat_values(game, cheat)


@pytest.mark.parametrize("name", ["leduc_poker", "nim(pile_sizes=1;0)", "matrix_rps"])
def test_a_policy_that_is_asked_about_states_scores_as_its_table(name):
    game = pyspiel.load_game(name)
    for asked in (policies.FirstActionPolicy(game), pyspiel.PreferredActionPolicy([0, 1, 2])):
        first = lambda observation, action_masks: action_masks.argmax(axis=-1)  # noqa: E731
        assert nash_conv(game, asked) == exactly(nash_conv(game, first))


@pytest.mark.parametrize("answer", [{}, {1: 0.7}, {1: 1.5, 2: -0.5}, {0: 1.0}, {7: 1.0}])
def test_probabilities_that_cannot_be_played_are_refused(answer):
    with pytest.raises(InputError, match=r"over the legal actions|is not legal|has no answer"):
        seat_values(LEDUC, Asked(lambda state: answer))


@slow
def test_a_seats_environment_and_its_best_response_play_as_the_game_does():
    table, rng = random_table(LEDUC), np.random.default_rng(0)
    best = exactgym.solve(env := as_player(LEDUC, 1, table))
    assert best.value == exactly(theirs.best_response(LEDUC, table, 1)["best_response_value"])
    assert seat_values(LEDUC, [table, best])[1] == exactly(best.value)
    real, ours = np.zeros((2, 3000))
    for i in range(len(real)):
        state = LEDUC.new_initial_state()
        while not state.is_terminal():
            if state.current_player() == 1:
                state.apply_action(best.predict(np.float32(state.information_state_tensor()))[0])
                continue
            odds = dict(state.chance_outcomes()) if state.is_chance_node() else table(state)
            state.apply_action(rng.choice(list(odds), p=list(odds.values())))
        real[i], (seen, _), is_over = state.returns()[1], env.reset(seed=i), False
        while not is_over:
            seen, reward, is_over, _, _ = env.step(best.predict(seen)[0])
            ours[i] += reward
    assert_mean_is(real, best.value)
    assert_mean_is(ours, best.value)


@slow
def test_a_seat_goes_wherever_an_environment_does():
    found = equilibrium(KUHN)
    env = as_player(KUHN, 0, found.policies)
    for policy in (found.policies[0], pyspiel.UniformRandomPolicy(KUHN)):
        sampled = exactgym.estimate(env, policy, episodes=2000, seed=0)
        assert sampled.low - 1e-9 <= exactgym.evaluate(env, policy).value <= sampled.high + 1e-9
    assert exactgym.make_vec_env(env, 4).reset().shape == (4, 11)
    assert len(exactgym.to_arrays(env).R) == 7 and exactgym.hardness(env).min_gap > 0


@slow
def test_a_seats_wrappers_of_observations_are_put_around_both():
    env = as_player(KUHN, 0)
    flipped = gym.wrappers.TransformObservation(env, lambda seen: 1 - seen, env.observation_space)
    wanted = exploitability(KUHN, lambda seen: int(seen[4] == 1))  # it bets with a king
    assert exploitability(flipped, lambda seen: int(seen[4] == 0)) == exactly(wanted) == 0.25
    assert exactgym.solve(env).value == exactly(0.5)


@slow
def test_a_tensor_may_tell_more_than_the_string_does():
    game = pyspiel.load_game("dark_hex_ir(board_size=2)")
    uniform = [policies.UniformRandomPolicy(game)] * 2
    values = expected_game_score.policy_value(game.new_initial_state(), uniform)
    assert seat_values(game, "random") == exactly(values)


def test_a_mistake_is_told_in_the_games_own_words():
    result = exactgym.evaluate(as_player(KUHN, 1, lambda _: 1), lambda _: 0)
    assert str(result.mistakes(1)[0]) == "at '2b' it picks Pass; Bet earns 3 more"


def test_a_tournament_and_arrays_by_row():
    rows = exactgym.solve(as_player(KUHN, 0)).observations
    bets = [np.ones(len(rows), int)] * 2
    values = exactgym.tournament(KUHN, [bets, lambda _: 0, pyspiel.UniformRandomPolicy(KUHN)])
    assert values[:2, :2] == exactly(np.array([[0, 1], [-1, 0]])) and values[2, 2] == exactly(1 / 8)


@pytest.mark.parametrize(
    "name",
    [
        "chess",
        "go",
        "hearts",
        "connect_four",
        "backgammon",
        "oshi_zumo(coins=4,size=1)",
        pyspiel.hunl_game_string("fullgame"),
    ],
)
def test_a_large_game_is_refused_with_its_size(name):
    with pytest.raises(InputError, match=r"too large .* about [\d,]+ histories"):
        exploitability(pyspiel.load_game(name), "random")


def test_the_walk_itself_stops_at_the_limit(monkeypatch):
    monkeypatch.setenv("EXACTGYM_MEMORY_GB", "0.006")
    with pytest.raises(InputError, match=r"its walk has reached [\d,]+ histories"):
        exploitability(pyspiel.load_game("leduc_poker"), "random")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("kuhn_poker(players=3)", "it has 3 seats"),
        ("matrix_pd", "the sum of the rewards differs"),
        ("negotiation", "samples its chance"),
    ],
)
def test_other_games_have_no_equilibrium(name, words):
    with pytest.raises(InputError, match=words):
        equilibrium(pyspiel.load_game(name))
