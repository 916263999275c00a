import pytest

from exactgym.experiments.parsing import read_value
from helpers import cli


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


TRAIN = ("train", "dice-race", "--set", "target=5", "--agent", "q-learning")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--steps", "200.000"), "steps is 200.000, which could mean 200 or 200000"),
        (("--steps", "200,000"), "Write 200000, or"),
        (("--set", "n_envs=1.000"), "could mean 1 or 1000"),
        (("--set", "start=1.000,2"), "could mean 1 or 1000"),
        (("--set", "dice={a:[1,2],'a':[6]}"), "gives 'a' twice"),
        (("--set", "dice=" + "[" * 600 + "1" + "]" * 600), "more than 20 deep"),
        (("--set", "dice=" + "{a:" * 600 + "1" + "}" * 600), "more than 20 deep"),
        (("--set", "n_timesteps=1e5"), "called 'steps' here"),
    ],
)
def test_what_is_ambiguous_or_absurd_is_named(words, message, tmp_path):
    said = cli(*TRAIN, *words, "--out", tmp_path / "run")
    assert (said.status, message in said.err, len(said.err) < 600) == (2, True, True), said.err


def test_three_zeros_are_no_thousands_in_a_real_number(tmp_path):
    run = cli(*TRAIN, "--steps", 10, "--set", "gamma=1.000", "--out", tmp_path / "run", "--json")
    assert run.json["agent_settings"]["gamma"] == 1
