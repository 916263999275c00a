import numpy as np
import pytest

from exactgym import evaluate
from helpers import cli, make


@pytest.mark.slow
def test_the_best_two_leaf_rule_is_the_best_of_all():
    env = make("DiceRace", target=12, observation="index")
    mine, theirs = np.divmod(np.arange(144), 12)
    every = [
        evaluate(env, np.where(x <= cut, yes, no)).value
        for x in (mine, theirs, mine - theirs)
        for cut in np.unique(x)
        for yes in range(3)
        for no in range(3)
    ]
    rules = cli("distill", "dice-race", "--set", "target=12", "--json").json["rules"]
    assert rules[0]["value"] == pytest.approx(max(every), abs=1e-12)
    assert [rule["value"] for rule in rules] == sorted(rule["value"] for rule in rules)
    assert all(len(rule["rule"]) <= rule["leaves"] for rule in rules)


def test_a_simple_policy_is_recovered_exactly():
    (rule,) = cli(
        "distill", "pig", "hold-at-20", "--set", "target=30", "--leaves", "2", "--json"
    ).json["rules"]
    assert rule["rule"] == [
        "if the turn total is at most 19: it rolls",
        "if the turn total is over 19: it holds",
    ]
    assert rule["agreement"] == pytest.approx(1)
