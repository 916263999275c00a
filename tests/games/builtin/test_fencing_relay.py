"""Fencers' names, and scores in the middle of a leg."""

import dataclasses
import json
import pickle
from fractions import Fraction
from functools import cache
from itertools import permutations, product

import pytest

import exactgym
from exactgym import InputError, exact, solve
from exactgym.envs.registry import find_game
from exactgym.experiments.task import make_task
from exactgym.games import FencingRelay
from helpers import cli

SQUAD = {"Ana": "60%", "Bo": 0.45, "Cy": "52%"}
ODDS = {
    "Ana": (Fraction(3, 5), Fraction(1, 5)),
    "Bo": (Fraction(0), Fraction(9, 10)),
    "Cy": (Fraction(1, 2), Fraction(2, 5)),
    "Di": (Fraction(7, 10), Fraction(1, 2)),
}
TARGETS, BOUTS = (2, 3, 5, 6), ((1, 1), (2, 2), (3, 1), (1, 2))


@cache
def point_by_point(mine, theirs, order, ordering):
    if max(mine, theirs) == TARGETS[-1]:
        return Fraction(mine > theirs)
    place, rival = BOUTS[sum(max(mine, theirs) >= target for target in TARGETS)]
    if len(order) < (3 if ordering == "fixed" else place):
        free = ODDS.keys() - set(order)
        return max(point_by_point(mine, theirs, (*order, each), ordering) for each in free)
    p = ODDS[order[place - 1]][rival - 1]
    won, lost = (
        point_by_point(*s, order, ordering) for s in ((mine + 1, theirs), (mine, theirs + 1))
    )
    return p * won + (1 - p) * lost


@pytest.mark.parametrize("ordering", ["adaptive", "fixed"])
def test_every_score_has_the_value_that_fencing_point_by_point_gives(ordering):
    settings = {"fencers": ODDS, "targets": TARGETS, "schedule": BOUTS, "ordering": ordering}
    best = solve("fencing-relay", **settings)
    orders = [order for count in range(4) for order in permutations(ODDS, count)][::4]
    for mine, theirs, order in product(range(6), range(6), orders):
        if len(order) < sum(max(mine, theirs) >= target for target in TARGETS):
            with pytest.raises(InputError, match="who has fenced"):
                best.at((mine, theirs, *order))
            continue
        found = best.at(f"{mine}-{theirs} with {', '.join(order) or 'nobody'} picked")
        assert found.value == pytest.approx(
            point_by_point(mine, theirs, order, ordering), abs=1e-13
        )
        assert found.action is None or found.q_values[found.action] == pytest.approx(found.value)
    game = FencingRelay(**settings)
    for state in best._problem.table.states[:, best._problem.table.states[2] > 0].T.tolist():
        if max(state[:2]) < TARGETS[-1]:
            assert game.read_state(game.describe(state)) == tuple(state)


def test_advice_in_the_middle_of_a_leg():
    ask = "advise", "fencing-relay", "--set", "fencers={Ana:60%,Bo:0.45,Cy:52%}", "--state"
    said = cli(*ask, "43-44 with Bo and Cy, then Ana picked").out
    assert said.startswith("There is nothing to choose now: you win 36.0% from here.")
    assert "Leg 3 is being fenced by Ana." in said
    early = cli(*ask, "20-22, bo, 52%", "--json").json
    assert [(c["name"], c["value"]) for c in early["choices"]] == [("Ana", early["value"])]
    with pytest.raises(InputError, match="under a discount"):
        solve("fencing-relay", targets=(2, 4, 6), discount=0.9).at("1-1 with 25% picked")


def test_line_ups_are_printed_by_name_or_by_chance():
    def best_order(*settings):
        said = cli("solve", "fencing-relay", "--set", "targets=2,4,6", *settings, "--json")
        return said.json["orders"][0]["order"]

    assert best_order() == "25%, 50%, 75%"
    assert best_order("--set", "fencers={O'Neil:75%,Mary Jo:25%,Cy:0.5}") == "Mary Jo, Cy, O'Neil"
    assert best_order("--set", "fencers=A:75%", "fencers=B:25%", "fencers=C:.5") == "B, C, A"
    typed = "25%\n25%\n50%\n50%\n"
    played = cli("play", "fencing-relay", "--set", "fencers=.5,.25,.5", typed=typed).out
    assert "cannot pick the 25% fencer" in played and "[0]" not in played
    assert "with 50% and 25%, then 50% #2 picked" in played
    by_name = exact.relay_order(["Bo", "52%", 0], fencers=SQUAD)
    assert by_name == exact.relay_order([1, 2, 0], fencers=[0.6, 0.45, 0.52])


def test_names_are_part_of_the_rules_and_their_order_of_a_runs_id(tmp_path):
    game = FencingRelay(SQUAD)
    assert game != FencingRelay((0.6, 0.45, 0.52))
    for same in (pickle.loads(pickle.dumps(game)), dataclasses.replace(game, ordering="fixed")):
        assert same.actions == ("Ana", "Bo", "Cy")

    def hashed(fencers):
        task = make_task(find_game("fencing-relay"), {"fencers": fencers})[0]
        return json.dumps(task.fingerprint, sort_keys=True)

    assert hashed(SQUAD) != hashed(dict(reversed(SQUAD.items())))
    assert json.loads(hashed([0.6, "45%", 0.52])) == {
        "code": None,
        "name": "fencing-relay",
        "settings": {
            "fencers": [0.6, 0.45, 0.52],
            "ordering": "adaptive",
            "schedule": None,
            "targets": [15, 30, 45],
        },
    }
    settings = "--set", "fencers={Cy:75%,Ana:25%,Bo:50%}", "--set", "targets=2,4,6"
    training = "--agent", "q-learning", "--steps", 2000, "--out", tmp_path
    run = cli("train", "fencing-relay", *settings, *training, "--json").json
    again = cli("evaluate", "fencing-relay", tmp_path, "--json").json
    assert again["value"] == pytest.approx(run["value"], abs=1e-12)
    assert list(again["settings"]["fencers"]) == ["Cy", "Ana", "Bo"]
    assert (
        exactgym.load_run(tmp_path) is not None and len(exactgym.load_results(tmp_path).runs) == 1
    )


@pytest.mark.parametrize(
    ("fencers", "state", "message"),
    [
        ({"Al": 0.5, "al": 0.6, "Bo": 0.1}, None, "typed alike"),
        ({"1": 0.5, "Al": 0.6, "Bo": 0.1}, None, "cannot be called '1'"),
        (["Al:60%", "Bo:50%"], None, "inside braces"),
        ({"Al": 0.5, "Bo": 0.5, "Cy": 0.1}, "3-15, 50%", "that of Al and Bo"),
        (SQUAD, "3-15 with Anna picked", "Did you mean 'Ana'"),
        (SQUAD, "3-30, Ana, Ana", "Ana twice"),
    ],
)
def test_what_could_be_misread_is_refused(fencers, state, message):
    with pytest.raises(InputError, match=message):
        FencingRelay(fencers).read_state(state)
