"""Self-play where equilibria may be mixed: in Python, on the command line and in studies."""

import gymnasium as gym
import pytest
from stable_baselines3 import PPO

import exactgym
from exactgym import ExactCallback, InputError, as_player, exploitability, train
from helpers import ROOT, cli, exactly

pytestmark = pytest.mark.slow
KUHN = "openspiel:kuhn_poker"
CIRCLE = {"fencers": [[0.5, 0.7, 0.4], [0.35, 0.5, 0.6], [0.55, 0.4, 0.45]], "targets": [2, 4, 6]}
SHORT = {"steps": 10_000_000, "rounds": 2_500}


@pytest.mark.parametrize(
    ("game", "span"),
    [
        (lambda: KUHN, 4),
        (lambda: exactgym.make_parallel_env("fencing-relay", **CIRCLE), 1),
        (lambda: "time-trial", 1),
        (lambda: gym.make("exactgym/DiceDuel-v0", dice="efron"), 1),
    ],
    ids=["kuhn", "relay", "trial", "duel"],
)
def test_it_ends_within_a_hundredth_of_the_range_and_its_curve_is_exploitability(game, span):
    game, watch = game(), ExactCallback(every=5_000_000)
    policies = train(game, "self-play", callback=watch, **SHORT)
    first, *_, last = (point["exploitability"] for point in watch.curve)
    assert first == exactly(exploitability(game, "random")) and first > span / 100
    assert last == exactly(exploitability(game, policies)) and last < span / 100


def test_without_the_magnet_it_circles():
    plain = train(KUHN, "self-play", magnet=0, magnet_rate=1, average=0, **SHORT)
    assert exploitability(KUHN, plain) > 0.08


def test_each_method_refuses_the_others_settings():
    with pytest.raises(InputError, match="Unknown self-play setting 'memory'"):
        train(KUHN, "self-play", memory=3)
    with pytest.raises(InputError, match="Unknown self-play setting 'magnet'"):
        train("pig", "self-play", magnet=1)


def test_the_callback_scores_a_seat_and_the_model_in_both():
    env, watch = as_player(KUHN, 1, "equilibrium"), ExactCallback(every=64, exploitability=True)
    model = PPO("MlpPolicy", env, n_steps=64, seed=0).learn(128, callback=watch)
    assert watch.curve[-1]["optimal"] == exactly(1 / 18)
    assert watch.curve[-1]["exploitability"] == exactly(exploitability(KUHN, model))


def test_a_run_holds_both_seats_and_can_be_the_others(tmp_path):
    run = tmp_path / "run"
    trained = cli(
        "train", "time-trial", "--agent", "self-play", "--steps", "1e6", "--out", run, "--json"
    ).json
    policies = exactgym.load_run(run)
    assert exploitability("time-trial", policies) == exactly(trained["exploitability"])
    said = cli("exploitability", "time-trial", run, "--json").json
    assert said["exploitability"] == exactly(trained["curve"][-1]["exploitability"])
    facing = cli("solve", "time-trial", "--set", "seat=1", "--set", f"others={run}", "--json").json
    assert facing["value"] == exactly(exactgym.solve(as_player("time-trial", 1, policies)).value)
    assert "another game" in cli("exploitability", "time-trial", run, "--set", "paces=5").err


def test_a_stored_run_of_both_seats_still_opens():
    folder = ROOT / "tests/fixtures/run-7-self-play"
    stored = exactgym.load_results(folder).runs.exploitability.item()
    assert exploitability("time-trial", exactgym.load_run(folder), paces=5) == exactly(stored)


def test_a_study_takes_each_seat(tmp_path):
    (tmp_path / "study.toml").write_text(
        f'steps = 50_000\n[[games]]\nname = "{KUHN}"\nsettings = {{ others = "equilibrium" }}\n'
        'sweep = { seat = [0, 1] }\n[[agents]]\nname = "q-learning"\n'
        '[[agents]]\nname = "self-play"\n'
    )
    assert not cli(
        "run", tmp_path / "study.toml", "--out", tmp_path / "out", "--workers", "1"
    ).status
    runs = exactgym.load_results(tmp_path / "out").runs
    assert runs.groupby("game.seat").optimal.first().tolist() == exactly([-1 / 18, 1 / 18])
    assert runs.exploitability.notna().tolist() == (runs.agent == "self-play").tolist()


def test_the_commands_about_all_seats():
    said = cli("equilibrium", KUHN, "--json").json
    assert said["value"] == exactly(-1 / 18) and len(said["policies"]) == 2
    three = cli("exploitability", KUHN, "random", "--set", "players=3", "--json").json
    assert (three["nash_conv"], three["exploitability"]) == (exactly(2.0625), None)
    table = cli("tournament", KUHN, "random", "optimal", "--json").json
    assert (table["values"][1][1], table["both_seats"][1][1]) == exactly((-1 / 18, 0))
    assert "--set seat=0" in cli("solve", KUHN).err
    assert "Did you mean 'kuhn_poker'" in cli("equilibrium", "openspiel:khun_poker").err
