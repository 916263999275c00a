"""What was released keeps working, and what was stored keeps opening.

These expectations may grow, but no line of them may change. The fixtures are never regenerated.
"""

import inspect
import json
import shutil

import gymnasium as gym
import pytest
import typer

import exactgym
from exactgym.experiments import statistics
from exactgym.experiments.cli import app
from helpers import ROOT, cli

FIXTURES = ROOT / "tests/fixtures"


def signature(thing):
    found = inspect.signature(thing)
    bare = [p.replace(annotation=p.empty) for p in found.parameters.values()]
    return str(found.replace(parameters=bare, return_annotation=found.empty))


def surface():
    """Every public name, signature, environment and flag, one to a line."""
    for module in (exactgym, exactgym.exact, exactgym.testing, statistics):
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            made_by_users = inspect.isfunction(thing) or name in ("Outcome", "ExactCallback")
            yield path + (signature(thing) if made_by_users else "")
    env = gym.make("exactgym/DiceRace-v0", target=3)
    for thing in (
        exactgym.solve(env),
        exactgym.evaluate(env, "safe"),
        exactgym.Game(),
        exactgym.VectorGame(),
    ):
        for name in dir(thing):
            method = getattr(type(thing), name, None)
            if not name.startswith("_"):
                yield f"{type(thing).__name__}.{name}" + (
                    signature(method) if inspect.isfunction(method) else ""
                )
    for game in cli("list", "--json").json["games"][:7]:
        env = gym.make(game["id"])
        yield f"{game['id']} {game['name']} {env.observation_space.shape} {env.action_space}"
        yield from (
            f"{game['id']} {name}={json.dumps(value)}" for name, value in game["settings"].items()
        )
        yield from (f"{game['id']} policy {name}" for name in game["policies"][:8])
        yield from (f"{game['id']} agent {name}" for name in game["agents"])
    for name, command in typer.main.get_command(app).commands.items():
        yield from (f"exactgym {name} {parameter.opts[0]}" for parameter in command.params)


def test_the_public_surface_is_the_pinned_one():
    assert sorted(surface()) == (FIXTURES / "public.txt").read_text().splitlines()


@pytest.mark.parametrize("name", ["run-1-ppo", "run-1-q-learning"])
def test_a_stored_run_opens_with_its_value(name):
    record = json.loads((FIXTURES / name / "run.json").read_text())
    said = cli("evaluate", record["game"], FIXTURES / name, "--json").json
    assert [said["value"], said["optimal"]] == pytest.approx(
        [record["value"], record["optimal"]], abs=1e-10
    )


def test_a_stored_study_opens_whole(tmp_path):
    folder = shutil.copytree(FIXTURES / "study-1", tmp_path / "study")
    said = cli("report", folder, "--json").json
    assert (len(said["runs"]), said["failed"]) == (4, [])
    assert len(exactgym.load_results(folder).curves) == sum(
        len(json.loads(p.read_text())["curve"]) for p in folder.glob("runs/*/run.json")
    )
    again = cli("run", FIXTURES / "study-1.toml", "--dry-run", "--json").json["runs"]
    assert [(r["game_label"], r["agent_label"], r["seed"]) for r in again] == [
        (r["game_label"], r["agent_label"], r["seed"]) for r in said["runs"]
    ]
