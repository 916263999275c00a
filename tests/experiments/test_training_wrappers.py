"""A study's agent is scored under the wrappers that it trained in, on the game's own rewards."""

import builtins
import json
from pathlib import Path

import pytest

from exactgym.experiments.executors.attempt import attempt
from exactgym.experiments.study import read_study

THEIRS = Path(__file__).with_name("their_wrappers.py")
KEPT = vars(builtins).setdefault("KEPT", {})


@pytest.fixture
def run(tmp_path):
    """The run's record, or what it failed with."""

    def one(agent, by, game="Stairs", episodes=30):
        entry = f'{{ name = "{THEIRS}:{agent}", episodes = {episodes}, settings.by = "{by}" }}'
        study = f'games = ["{THEIRS}:{game}"]\nagents = [{entry}]'
        (tmp_path / "study.toml").write_text(study)
        result = attempt(*read_study(tmp_path / "study.toml").plans)
        return json.loads(result["run.json"]) if isinstance(result, dict) else str(result)

    yield one
    if "open" in KEPT:
        KEPT.pop("open").close()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("by", "earned", "is_exact"),
    [
        ("shaped", 4 + 8, True),
        ("reward wrapper", 2 + 4 + 8, True),
        ("hides", 1 + 2 + 4 + 8, True),
        ("ends early", 2 + 4 + 8, True),
        ("vector shaped", 2 + 4 + 8, True),
        ("worker", 1 + 2, True),
        ("anew", 2 + 4 + 8, True),
        ("anew and shaped", 2 + 4 + 8, True),
        ("shaped and raised", 2 + 4 + 8, False),
        ("shows shaped reward", 2 + 4 + 8, False),
        ("flipped in step", 1 + 2, False),
        ("repeats", 1 + 2 + 4 + 8, False),
        ("rarely", 4, False),
        ("vector flipped", 1 + 2, False),
    ],
)
def test_a_model_earns_what_the_game_pays_under_its_wrappers(run, by, earned, is_exact):
    found = run("wrapping", by)
    assert (found["value"], found["sampled_value"]) == pytest.approx((earned, earned))
    assert (found["optimal"], found["is_upper_bound"]) == (15, False)
    assert ("value" not in found["intervals"]) == is_exact


@pytest.mark.slow
@pytest.mark.parametrize("by", ["slips", "other start"])
def test_actions_that_are_changed_at_random_count_from_the_real_start(run, by):
    interval = run("wrapping", by, episodes=400)["intervals"]["value"]
    assert 8 < interval["low"] <= 0.75 * (4 + 8) <= interval["high"] < 10


@pytest.mark.slow
def test_the_games_own_wrappers_are_not_applied_twice(run):
    assert run("wrapping", "anew with the game's wrapper", "flipped_stairs")["value"] == 1
    assert "no layer of" in run("wrapping", "anew", "flipped_stairs")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("by", "words"),
    [
        ("raised and ends early", "ends episodes before the game does"),
        ("unlike", "have different wrappers"),
        ("closed worker", "leave the vector open"),
        ("patched", "step or reset was replaced"),
        ("closure", "reads the state of the agent's own"),
    ],
)
def test_a_run_fails_if_its_wrappers_cannot_be_played_again(run, by, words):
    assert words in run("wrapping", by)


@pytest.mark.slow
@pytest.mark.parametrize(
    "by", ["raised by info", "anew and raised by info", "shaped by info", "vector raised by info"]
)
def test_a_wrapper_that_reads_the_info_which_a_fast_copy_lacks_fails_its_run(run, by):
    assert "reads info['stair']" in run("wrapping", by, "ToldStairs")


@pytest.mark.slow
def test_info_is_no_obstacle_where_the_original_gives_it_or_nothing_reads_it(run):
    assert run("wrapping", "anew and shaped by info", "ToldStairs")["value"] == 2 + 4 + 8
    assert run("wrapping", "shaped and raised", "ToldStairs")["value"] == 2 + 4 + 8
    assert run("wrapping", "raised by info")["value"] == 4 + 8  # these stairs give none


@pytest.mark.slow
@pytest.mark.parametrize("by", ["info", "attribute"])
def test_an_agent_that_needs_the_original_is_told_that_it_has_a_copy(run, by):
    assert "given a fast copy" in run("needing", by, "ToldStairs")


@pytest.mark.slow
@pytest.mark.parametrize("by", ["load", "set_env"])
def test_a_model_that_is_given_the_bare_game_keeps_the_wrappers_that_it_learned_in(run, by):
    assert run("reloading", by)["value"] == 1


@pytest.mark.slow
def test_a_reloaded_model_fails_if_the_wrappers_that_it_learned_in_are_gone(run):
    assert "leave the vector open" in run("reloading", "closed worker")


@pytest.mark.slow
def test_a_model_that_has_forgotten_its_wrappers_is_scored_under_them(run):
    assert [run("forgetting", by)["value"] for by in ("policy", "loaded")] == [1, 1]
    assert "which of several environments" in run("forgetting", "two")


@pytest.mark.slow
@pytest.mark.parametrize("by", ["state", "copy", "wrapper", "own game"])
def test_a_policy_that_reads_its_training_episode_fails(run, by):
    assert "of the agent's own" in run("reading", by)


@pytest.mark.slow
@pytest.mark.parametrize("by", ["constants", "statistics", "planner"])
def test_a_policy_may_read_all_else_and_training_is_not_disturbed(run, by):
    assert run("reading", by)["value"] == 2 + 4 + 8
    assert KEPT["before"] == KEPT["after"]


@pytest.mark.slow
def test_a_policy_that_does_not_play_as_it_is_listed_is_estimated(run):
    found = run("lagging", "")
    assert found["value"] == pytest.approx(8) and "value" in found["intervals"]
