"""What `advise`, `solve`, `play` and `distill` say, and typing back what they print."""

import numpy as np
import pytest

from exactgym import InputError, evaluate, solve
from exactgym.experiments.summaries.plain_words import told_apart
from exactgym.games import GoaliePull
from helpers import GAMBLER, SMALL, Gambler, case, cli, every_case, game, make, small


def advice(*words):
    said = cli("advise", *words)
    assert said.status == 0, said.err
    return said.out


def test_advice_opens_with_a_sentence_and_names_the_opponent():
    usual = advice("dice-race", "--state", "88-95")
    assert usual.startswith("Roll risky: it wins 14.0%, against 11.4% for standard.\n")
    assert "an opponent who always rolls standard" in usual and "perfect" not in usual
    perfect = advice("dice-race", "--state", "88-95", "--set", "opponent=optimal")
    assert perfect.startswith("Roll risky: it wins 8.6%") and "a perfect opponent" in perfect


@pytest.mark.parametrize(
    ("rewards", "sentence"),
    [
        ((2, 1), "Pick a: its expected return is 2, against 1 for b."),
        ((1.0001, 1.0002), "Pick b: its expected return is 1.0002, against 1.0001 for a."),
        ((1, 1 + 1e-9), "Pick b: its expected return is 1, only 1e-09 more than a."),
        ((3, 1, 3), "Pick a or c: the expected return of each is 3, against 1 for b."),
        ((-3, -3), "Any choice will do: the expected return of each is -3."),
        ((1, 1 + 1e-13), "Any choice will do: the expected return of each is 1, to within 1e-12."),
        ((12345.6,), "Pick a, the only choice: its expected return is 12,346."),
    ],
)
def test_ties_and_near_ties_are_told_as_they_are(rewards, sentence, tmp_path):
    (tmp_path / "one.py").write_text(
        f"import exactgym\nPAID = dict(zip('abc', {rewards}))\nclass One(exactgym.Game):\n"
        "    start = 0\n    def actions(self, s): return PAID\n"
        "    def outcomes(self, s, a): yield 1, 1, PAID[a], True\n"
    )
    assert advice(f"{tmp_path / 'one.py'}:One").splitlines()[0] == sentence


def test_a_chance_is_only_0_or_100_percent_if_it_is():
    assert "each wins 0%" in advice("dice-race", "--state", "0-99")
    assert "each wins 100%" in advice("dice-race", "--state", "99-0")
    assert "it wins under 0.0001%, only" in advice("dice-race", "--state", "0-60")
    assert "over 99.9999%" in advice("dice-race", "--state", "50-5")
    assert "it scores" in advice("dice-duel", "--set", "dice=efron", "--set", "opponent=standard")


@every_case
def test_every_state_can_be_typed_as_it_is_printed(name):
    env = case(name, render_mode="ansi").unwrapped
    best, problem = solve(env), env._problem
    for row in range(0, len(best.values), 1 + len(best.values) // 3):
        printed = problem.index.describe(row)
        env.reset(options={"state": printed})
        assert env.render().splitlines()[0] == printed
        if problem.grid is None:
            assert best.at(printed).row == row
        elif row == 0:
            assert best.at("1.25-2").value == pytest.approx(best.at((1.25, 2)).value)


@pytest.mark.parametrize("name", [*SMALL, GAMBLER])
def test_advise_takes_back_the_state_that_it_printed(name):
    first = cli("advise", *small(name), "--json").json
    assert cli("advise", *small(name), "--state", first["state"], "--json").json == first


def test_states_of_a_users_game_and_on_a_later_step():
    rules = game({("a", 1): {"go": [(1, "b c", 1)]}, "b c": {"go": [(1, 0, 2, True)]}}, horizon=3)
    assert solve(rules).at("state 'b c' after 1 moves").value == 2
    assert solve(Gambler(goal=8, start=2)).at("state 4").value == pytest.approx(0.4)
    with pytest.raises(InputError, match="such as"):
        solve(rules).at("state 'z'")
    lake = "FrozenLake-v1", "--set", "max_episode_steps=7"
    last = cli("advise", *lake, "--state", "state 14 on step 6", "--json").json
    assert (last["state"], last["value"]) == ("state 14 on step 6", pytest.approx(1 / 3))
    assert "after step 6" in cli("advise", *lake, "--state", "state 14 on step 7").err


@pytest.mark.parametrize(
    ("name", "text", "state"),
    [
        *(("race-backwards", text, (2, 5)) for text in ("2–5", " 2 - 5 ", "2 5", "2:5", "(2, 5)")),
        *(("race-backwards", text, (-2, -1)) for text in ("-2 to -1", "−2 to −1", "-2--1")),
        ("pig", "3-4", (3, 4, 0)),
        ("pig", "3-4, 12", (3, 4, 12)),
        ("goalie", "1:10 left, 2 up", (7, 2)),
        ("goalie", "0:30, -1", (3, -1)),
        ("relay", "1-3 with 25% picked", (1, 3, 1)),
    ],
)
def test_other_ways_to_type_a_state(name, text, state):
    env = case(name)
    assert np.array_equal(*(env.reset(options={"state": x})[0] for x in (text, state)))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("dice-race", "--state", "88 -95"), "a dash or a minus sign"),
        (("dice-race", "--state", "1.000-5"), "could mean 1 or 1000"),
        (("dice-race", "--state", "88-95-3"), "Write it like 88-95"),
        (("goalie-pull", "--state", "6:05 left, level"), "ticks of ten seconds"),
        (("dice-race", "--set", "target=100%"), "it is no chance"),
        (("goalie-pull", "--set", "even=120%"), "120%, but a probability"),
    ],
)
def test_what_is_ambiguous_is_named(words, message):
    said = cli("advise", *words)
    assert (said.status, message in said.err) == (2, True), said.err


def test_a_chance_can_be_typed_as_a_percentage(tmp_path):
    assert make("GoaliePull", ticks=3, even="0.7 %").unwrapped._problem.game.even == 0.007
    settings = {"goal": 8, "start": 4}
    assert solve(Gambler, heads="45%", **settings).value == pytest.approx(0.45)
    assert evaluate(Gambler, {4: 4}, discount="50%", **settings).value == pytest.approx(0.4)
    said = cli("solve", *small("dice-race"), "--set", "start=8-9", "--json").json
    assert said["settings"]["start"] == [8, 9]
    (tmp_path / "study.toml").write_text(
        '[[agents]]\nname = "q-learning"\nsettings = { epsilon = "10%" }\n[[games]]\n'
        'name = "fencing-relay"\nsettings = { fencers = { B = "60%", A = 0.5 }, targets = [2,4] }\n'
    )
    run = cli("run", tmp_path / "study.toml", "--dry-run", "--json").json["runs"][0]
    assert "fencers={B:0.6,A:0.5}" in run["game_label"] and run["agent_settings"]["epsilon"] == 0.1


def test_solve_explains_any_where_it_is_used():
    assert '"any" means' in cli("solve", *small("dice-race")).out
    assert "any" not in cli("solve", "dice-race", "--set", "target=3", "--set", "dice=[[1]]").out


def test_a_big_squad_is_drawn_by_name(tmp_path):
    squad = "fencers={Al:.3,Bo:.4,Cy:.5,Di:.6,Ed:.7}", "--set", "targets=1,2,3,4"
    assert (
        cli("solve", "fencing-relay", "--set", *squad, "--figure", tmp_path / "a.svg").status == 0
    )
    assert "nobody" in (tmp_path / "a.svg").read_text()


@pytest.mark.parametrize("name", ["time-trial", "dice-duel", GAMBLER])
def test_a_figure_shows_the_optimal_policy_alone(name, tmp_path):
    assert cli("solve", *small(name), "--figure", tmp_path / "a.svg").status == 0
    drawn = (tmp_path / "a.svg").read_text()
    assert "the best choices" in drawn and "regret" not in drawn and "chosen" not in drawn


def test_playing_the_leaders_pace_as_printed_matches_it():
    trial = "time-trial", "--set", "position=9", "--seed", 1
    said = cli("play", *trial, typed="0.07143\n").out  # 1/14 is a hair faster
    assert "a leader at pace 0.07143" in said and "Best choice." in said


@pytest.mark.parametrize("paces", ["none", "61"])
def test_distill_finds_matching_the_leader(paces):
    trial = "time-trial", "--set", "teams=6", "--set", "position=4", "--set", f"paces={paces}"
    (rule,) = cli("distill", *trial, "--leaves", "2", "--json").json["rules"]
    leaders = [1 / 3] * 3 + [1 / 4, 1 / 5, 1 / 6]  # with none, I ride at 1/3
    assert rule["value"] == pytest.approx(np.mean([q * (1 - q) ** 2 for q in leaders]), abs=1e-7)
    assert rule["tree"][0] == "if the leader's pace (1 if none) is at most 0.3333:"  # not 1/4
    assert rule["tree"][1].startswith("  match the leader")
    assert rule["tree"][2:] == ["otherwise:", "  ride at pace 0.333333"]


def test_any_of_several_best_choices_agrees_with_optimal():
    duel = "dice-duel", "--set", "dice=efron", "--leaves", "2", "--json"
    assert cli("distill", *duel).json["rules"][0]["agreement"] == 1


def test_the_goalies_table_says_when_it_leaves_out_pulling_while_level():
    goalie = "solve", "goalie-pull", "--set", "ticks=20"
    assert "when not behind" in cli(*goalie, "--set", "points=1,0,0").out
    assert "when not behind" not in cli(*goalie).out


def test_close_values_keep_their_zeros():
    assert told_apart(GoaliePull(), [1.999689, 1.9991]) == ["2.000", "1.999"]


def test_distill_prints_a_tree_and_no_negative_share():
    said = cli("distill", *small("fencing-relay"), "--leaves", "2").out
    assert "  if the 25% fencer is free:\n    pick the 25% fencer\n  otherwise:\n" in said
    assert "worse than the baseline" in said and ", -" not in said
