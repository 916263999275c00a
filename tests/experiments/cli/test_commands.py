import numpy as np
import pytest

from helpers import GAMBLER, SMALL, cli, small


def test_list_names_every_game_and_each_of_its_policies_works():
    games = cli("list", "--json").json["games"]
    assert [game["name"] for game in games][: len(SMALL)] == list(SMALL)
    assert games[0]["settings"]["dice"] == "elgee"
    for game in games[:5]:
        for policy in game["policies"]:
            assert cli("evaluate", *small(game["name"]), policy, "--json").json["regret"] >= -1e-12


@pytest.mark.slow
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


@pytest.mark.slow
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
        ("tournament goalie-pull random", "one player"),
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
