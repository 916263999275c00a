import json
import pickle
import shutil
import zipfile

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3

import exactgym
from exactgym.agents.catalog import AGENTS
from exactgym.experiments.parsing import read_value
from helpers import ROOT, case, cli, make

SMALL = {
    "dice-race": ["target=12"],
    "fencing-relay": ["targets=2,4,6"],
    "time-trial": ["teams=5", "position=2"],
    "pig": ["target=12"],
    "goalie-pull": ["ticks=8", "lead=-1"],
    "dice-duel": ["dice=efron"],
    "continuous-dice-race": ["target=6"],
}
GAMBLER = f"{ROOT / 'examples/gambler.py'}:Gambler"


def small(game):
    return [
        game,
        *(word for pair in SMALL.get(game, ["goal=8", "start=3"]) for word in ("--set", pair)),
    ]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("50", 50),
        (" 1e6 ", 1e6),
        ("1_000", 1000),
        ("False", False),
        ("equal-mean", "equal-mean"),
        ("0.25, .5,3/4", [0.25, 0.5, 0.75]),
        ("(94,99)", [94, 99]),
        ("[[1,2,3],[0,0,-6]]", [[1, 2, 3], [0, 0, -6]]),
        ("[1,2],[3]", [[1, 2], [3]]),
        ('{"a b": [1,2], c=[3]}', {"a b": [1, 2], "c": [3]}),
        ("uniform(0, 7),expon(scale=3.5)", ["uniform(0, 7)", "expon(scale=3.5)"]),
        ("[]", []),
    ],
)
def test_values_are_read_as_people_type_them(text, value):
    assert read_value(text) == value


def test_list_names_every_game_and_each_of_its_policies_works():
    games = cli("list", "--json").json["games"]
    assert [game["name"] for game in games][:7] == list(SMALL)
    assert games[0]["settings"]["dice"] == "elgee"
    for game in games[:5]:
        for policy in game["policies"]:
            assert cli("evaluate", *small(game["name"]), policy, "--json").json["regret"] >= -1e-12


@pytest.mark.parametrize("game", [*SMALL, GAMBLER])
def test_every_command_works_on_every_game(game, tmp_path):
    best = cli("solve", *small(game), "--json", "--figure", tmp_path / "best.png").json["value"]
    said = cli(
        "evaluate", *small(game), "random", "--json", "--heat-map", tmp_path / "map.pdf"
    ).json
    assert said["optimal"] == pytest.approx(best, abs=1e-12)
    assert said["regret"] == said["optimal"] - said["value"]
    assert (tmp_path / "best.png").stat().st_size and (tmp_path / "map.pdf").stat().st_size

    values = [choice["value"] for choice in cli("advise", *small(game), "--json").json["choices"]]
    assert values == pytest.approx(sorted(values, reverse=True), abs=1e-12)
    assert game == "time-trial" or values[0] == pytest.approx(best, abs=1e-12)

    (rule,) = cli("distill", *small(game), "--leaves", "3", "--json").json["rules"]
    assert said["value"] - 1e-9 <= rule["value"] <= best + said["error"] + 1e-9

    typed = "nonsense\n" + ("0.1\n" if game == "time-trial" else "1\n2\n0\n" * 99)
    played = cli("play", *small(game), "--seed", 1, "--json", typed=typed).json
    assert played["finished"] and played["cost"] == sum(move["cost"] for move in played["moves"])
    for command in ("solve", "advise"):
        assert cli(command, *small(game)).out.strip()


def test_advise_ranks_the_dice():
    choices = cli("advise", "dice-race", "--set", "start=94,99", "--json").json["choices"]
    assert [(c["name"], c["value"]) for c in choices] == [
        ("risky", pytest.approx(1 / 3)),
        ("standard", pytest.approx(1 / 6)),
        ("safe", 0),
    ]
    assert (
        cli("advise", "time-trial", "--set", "position=20", "--state", "1/8", "--json").json[
            "value"
        ]
        == 0.125
    )
    assert [
        c["action"]
        for c in cli("advise", "fencing-relay", "--state", "5,15,1", "--json").json["choices"]
    ] == [2, 0]


def test_play_prices_each_choice_and_stops_when_the_input_does():
    said = cli("play", "dice-race", "--set", "start=94,99", typed="safe\n")
    assert "That cost 0.333; risky was best." in said.out and "you scored 0" in said.out
    cut = cli("play", "dice-race", typed="safe\n")
    assert (cut.status, "input ended" in cut.err) == (2, True)
    assert cli("play", "dice-race", "--json", typed="q\n").json["finished"] is False


def test_reproduce_disagrees_only_with_the_two_simulated_figures():
    claims = cli("reproduce", "--json").json["claims"]
    assert len({claim["name"] for claim in claims}) == len(claims) == 78
    wrong = [claim for claim in claims if not claim["agrees"]]
    assert [(c["published"], round(c["computed"], 4)) for c in wrong] == [
        (0.029, 0.027),
        (0.037, 0.0376),
    ]
    assert all("simulation" in claim["why"] for claim in wrong)


def test_tournament_gives_both_tables():
    said = cli("tournament", "dice-race", "standard", "optimal", "--json").json
    assert said["values"][0] == pytest.approx([0.5538984134523, 0.5112396857], abs=1e-10)
    assert np.add(said["both_seats"], np.transpose(said["both_seats"])) == pytest.approx(
        np.ones((2, 2))
    )


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("solve dice-rase", "Did you mean 'dice-race'"),
        ("solve dice-race --set targt=5", "Did you mean 'target'"),
        ("solve dice-race --set target", "needs a name and a value"),
        ("solve dice-race --set dice=[[1,2]", "do not match"),
        ("solve dice-race --set target=9 --set target=8", "twice"),
        ("solve dice-race --set target=1000000", "GB of memory"),
        ("solve circles --set circles=4", "at most 3"),
        ("solve nowhere.py:Game", "does not exist"),
        ("solve no_such_module:Game", "Cannot import"),
        ("solve json:loads", "is not a game"),
        ("evaluate dice-race riskey", "Did you mean 'risky'"),
        ("evaluate dice-race nowhere/model.zip", "no run folder or model file"),
        ("evaluate dice-race safe --gradient 100", "Only PPO"),
        ("advise dice-race --set start=100,3", "already over"),
        ("advise fencing-relay --state 45,3,0,1", "already over"),
        ("tournament fencing-relay random", "one player"),
        ("train dice-race --agent pop --out x", "Did you mean 'ppo'"),
        ("train dice-race --agent sac --out x", "continuous action"),
        (
            "train dice-race --agent ppo --set learning_rat=1 --out x",
            "Did you mean 'learning_rate'",
        ),
        ("train dice-race --agent ppo --set gamma=2 --out x", "from 0 to 1"),
        ("train dice-race --agent ppo --steps 0 --out x", "at least 1"),
        ("train dice-race --agent ppo --seed -1 --out x", "at least 0"),
        ("compare time-trial --agents q-learning", "discrete actions"),
        ("report nowhere", "not a study"),
    ],
)
def test_a_mistake_exits_with_2_and_one_message(args, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    said = cli(*args.split(), "--json")
    assert (said.status, said.out) == (2, "")
    assert message in said.err and said.err.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_an_error_in_a_users_file_is_shown_with_its_line(tmp_path):
    (tmp_path / "g.py").write_text(
        "import exactgym\nprint('hello')\nclass G(exactgym.Game):\n    start = 0\n    def"
        " actions(self, s): return 1 / s\n"
    )
    said = cli("solve", f"{tmp_path}/g.py:G", "--json")
    assert (said.status, said.out) == (2, "")
    assert "g.py, line 5: ZeroDivisionError" in said.err


@pytest.mark.parametrize("agent", AGENTS)
def test_every_agent_trains_and_its_run_restores_without_unpickling(agent, tmp_path, monkeypatch):
    game = small("time-trial" if agent.startswith(("sac", "td3")) else "pig")
    steps = ["--steps", 150 if "default" in agent else 3000]
    steps += ["--set", "n_steps=64"] * agent.endswith("ppo-default")
    run = cli("train", *game, "--agent", agent, *steps, "--out", tmp_path / "run", "--json").json
    assert run["curve"][0]["steps"] == 0 and run["curve"][-1]["value"] == run["value"]
    assert run["steps"] >= steps[1] and run["versions"]["torch"]
    if (zipped := tmp_path / "run/model.zip").exists():  # its algorithm is found from the zip alone
        assert cli("evaluate", *game, zipped, "--json").json["value"] == run["value"]
    monkeypatch.setattr("cloudpickle.loads", None)
    assert cli("evaluate", game[0], tmp_path / "run", "--json").json["value"] == run["value"]
    if run["sampled_value"] is not None:
        sampled = cli("evaluate", game[0], tmp_path / "run", "--sampled", "--json").json
        assert sampled["value"] == pytest.approx(run["sampled_value"], abs=1e-7)


@pytest.mark.parametrize(
    ("agent", "game", "steps", "least"),
    [
        ("q-learning", "dice-race", 2e6, 0.97),
        ("double-q-learning", "dice-race", 2e6, 0.97),
        ("expected-sarsa", "dice-race", 2e6, 0.9),
        ("q-learning", GAMBLER, 1e6, 0.9),
        ("maskable-ppo", "fencing-relay", 5e4, 0.9),
        ("dqn", "dice-race", 3e5, 0.7),
    ],
)
def test_agents_learn_small_games(agent, game, steps, least, tmp_path):
    assert (
        cli(
            "train", *small(game), "--agent", agent, "--steps", steps, "--out", tmp_path, "--json"
        ).json["gain"]
        > least
    )


def test_self_play_ends_far_less_exploitable_than_the_standard_die(tmp_path):
    run = cli(
        "train",
        "dice-race",
        "--set",
        "target=30",
        "--agent",
        "self-play",
        "--steps",
        1e7,
        "--out",
        tmp_path,
        "--json",
    ).json
    env = make("DiceRace", target=30)
    assert run["curve"][-1]["exploitability"] == exactgym.exploitability(
        env, exactgym.load_run(tmp_path)
    )
    assert run["exploitability"] < exactgym.exploitability(env, "standard") / 4


@pytest.mark.parametrize("agent", ["q-learning", "ppo", "dqn"])
def test_a_learner_never_touches_the_solver(agent, monkeypatch):
    monkeypatch.setattr("exactgym.exact.mdp.bellman.System.solve", None)
    env = make("DiceRace", target=17)
    model = exactgym.train(env, agent, steps=2000)
    assert env.action_space.contains(model.predict(env.reset()[0], deterministic=True)[0])


@pytest.mark.parametrize("agent", ["q-learning", "dqn"])
def test_agents_learn_a_gymnasium_game_with_its_time_limit(agent):
    env = gym.make("FrozenLake-v1", is_slippery=False)
    model = exactgym.train(env, agent, steps=100_000, gamma=0.9, random_starts=0.5)
    assert exactgym.evaluate(env, model).value == 1


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored") / "run"
    return (
        folder,
        cli(
            "train",
            *small("dice-race"),
            "--agent",
            "ppo",
            "--steps",
            2000,
            "--set",
            "net_arch=8",
            "--out",
            folder,
            "--json",
        ).json,
    )


def test_a_runs_zip_is_an_ordinary_one(stored):
    model = sb3.PPO.load(stored[0] / "model.zip")
    assert model.policy.net_arch == [8]
    assert exactgym.evaluate(make("DiceRace", target=12), model).value == stored[1]["value"]
    with zipfile.ZipFile(stored[0] / "model.zip") as archive:
        data = json.loads(archive.read("data"))
    assert not any("exactgym" in str(value) for value in data.values())


def test_a_run_is_never_overwritten_silently(stored, tmp_path):
    folder = shutil.copytree(stored[0], tmp_path / "run")
    (folder / "notes.txt").write_text("mine")
    again = ["train", *small("dice-race"), "--agent", "q-learning", "--steps", 500, "--out"]
    assert "--overwrite" in cli(*again, folder).err
    assert (folder / "model.zip").read_bytes() == (stored[0] / "model.zip").read_bytes()
    assert "not a run" in cli(*again, tmp_path, "--overwrite").err
    assert cli(*again, folder, "--overwrite").status == 0
    assert {path.name for path in tmp_path.rglob("*")} == {
        "run",
        "run.json",
        "model.npz",
        "picture.npz",
        "notes.txt",
    }


def test_a_run_can_be_the_opponent_or_be_scored_with_other_settings(stored):
    model = exactgym.load_run(stored[0])
    said = cli("solve", *small("dice-race"), "--set", f"opponent={stored[0]}", "--json").json
    assert said["value"] == exactgym.solve(make("DiceRace", target=12, opponent=model)).value
    said = cli(
        "evaluate", "dice-race", stored[0], "--set", "target=20", "--gradient", 500, "--json"
    ).json
    assert said["value"] == exactgym.evaluate(case("race"), model).value
    assert -1 <= said["gradient"]["cosine"] <= 1 and said["critic"]["own"] > 0
    assert "was trained on dice-race" in cli("evaluate", "pig", stored[0]).err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: (f / "model.zip").write_bytes(b"cut"), "damaged"),
        (
            lambda f: (f / "model.zip").write_bytes(bytes((f / "model.zip").stat().st_size)),
            "not a model",
        ),
        (lambda f: (f / "run.json").write_text("{"), "damaged"),
        (lambda f: (f / "run.json").write_text('{"format": 1}'), "damaged"),
        (lambda f: (f / "run.json").write_text('{"format": 99}'), "Upgrade"),
    ],
)
def test_a_broken_run_is_explained(change, message, stored, tmp_path):
    change(folder := shutil.copytree(stored[0], tmp_path / "run"))
    said = cli("evaluate", "dice-race", folder)
    assert (said.status, message in said.err) == (2, True)


def test_a_broken_or_unfit_zip_is_explained(tmp_path):
    (tmp_path / "junk.zip").write_bytes(pickle.dumps([1]))
    assert "not a model" in cli("evaluate", "dice-race", tmp_path / "junk.zip").err
    sb3_contrib.RecurrentPPO("MlpLstmPolicy", case("race")).save(tmp_path / "lstm")
    assert "recurrent" in cli("evaluate", "dice-race", tmp_path / "lstm").err


def test_a_stored_run_never_triggers_an_import(tmp_path):
    game = tmp_path / "own.py"
    game.write_text(
        (ROOT / "examples/gambler.py").read_text()
        + "\ndef timid(env, stake=0):\n    return lambda o: o * 0 + stake\n"
    )
    run = cli(
        "train",
        *small(f"{game}:Gambler"),
        "--agent",
        f"{game}:timid",
        "--set",
        "stake=0",
        "--out",
        tmp_path / "run",
        "--json",
    ).json
    assert run["value"] == pytest.approx((1 - 1.5**3) / (1 - 1.5**8), abs=1e-10)
    assert (
        cli("evaluate", f"{game}:Gambler", tmp_path / "run", "--json").json["value"] == run["value"]
    )
    game.unlink()
    assert cli("report", tmp_path / "run").status == 0
    with pytest.raises(exactgym.InputError, match="not imported for you"):
        exactgym.load_run(tmp_path / "run")
