"""An agent is declared by one entry in the catalog."""

import numpy as np
import pytest

import exactgym
from exactgym.agents import catalog
from exactgym.agents.catalog import CATALOG, by_name
from exactgym.agents.episodes import Episodes
from exactgym.agents.spec import OwnSettings, TableAgent
from helpers import cli, make, python, small

NETWORKS = [name for name, each in CATALOG.items() if each.is_tuned and not each.is_tabular]


def first_action_only(problem, settings, seed, points):
    episodes = Episodes(problem, problem, settings, seed)
    yield settings["steps"], episodes.model(np.zeros(episodes.legal.shape), settings["gamma"])


NEW = (
    catalog.on_policy("trpo", "sb3_contrib:TRPO"),
    catalog.actor_critic("tqc", "sb3_contrib:TQC"),
    TableAgent("first", first_action_only, {}),
)


@pytest.fixture
def declared(monkeypatch):
    for name, agent in by_name(*NEW).items():
        monkeypatch.setitem(CATALOG, name, agent)


@pytest.mark.parametrize("name", NETWORKS)
def test_the_listed_settings_are_the_numbers_and_flags_that_sb3_takes(name):
    agent, ours = CATALOG[name], {*OwnSettings._fields, "critic_arch"}
    listed = {key: kind for key, kind in agent.settings.items() if key not in ours}
    assert listed == agent.settings_in_signatures()


@pytest.mark.usefixtures("declared")
@pytest.mark.parametrize(
    ("agent", "game", "settings"),
    [
        ("trpo", "dice-race", {"n_steps": 32, "batch_size": 32, "cg_damping": 0.2}),
        ("tqc", "time-trial", {"learning_starts": 60, "n_quantiles": 5}),
        ("first", "dice-race", {}),
    ],
)
def test_one_entry_gives_an_agent_that_is_listed_trains_and_loads(agent, game, settings, tmp_path):
    (listed,) = (each for each in cli("list", "--json").json["games"] if each["name"] == game)
    assert agent in listed["agents"]
    words = [word for name, each in settings.items() for word in ("--set", f"{name}={each}")]
    words += ["--agent", agent, "--steps", 64, "--out", tmp_path, "--json"]
    run = cli("train", *small(game), *words).json
    assert run["algorithm"] == agent and settings.items() <= run["agent_settings"].items()
    assert hasattr(exactgym.load_run(tmp_path), "predict")
    assert cli("evaluate", game, tmp_path, "--json").json["value"] == run["value"]


@pytest.mark.usefixtures("declared")
def test_a_new_agent_serves_train_and_studies_and_its_settings_are_checked(tmp_path):
    env = make("DiceRace", target=5)
    model = exactgym.train(env, "trpo-default", steps=32, n_steps=32, batch_size=32)
    assert type(model).__name__ == "TRPO" and model.num_timesteps == 32
    with pytest.raises(exactgym.InputError, match="Did you mean 'cg_damping'"):
        exactgym.train(env, "trpo", cg_dampin=1)
    with pytest.raises(exactgym.InputError, match="it needs a continuous action"):
        exactgym.train(env, "tqc")
    study = tmp_path / "study.toml"
    study.write_text(
        '[[games]]\nname = "pig"\n[[agents]]\nname = "trpo"\nsweep.n_steps = [8, 16]\n'
    )
    planned = cli("run", study, "--dry-run")  # its workers would not know of this test's entry
    assert planned.status == 0 and "trpo" in planned.out


def test_an_untuned_agents_own_learning_rate_can_decay():
    model = exactgym.train(
        make("DiceRace", target=5), "a2c-default", steps=5, learning_rate_decay=0.5
    )
    assert [model.lr_schedule(left) for left in (1, 0)] == pytest.approx([7e-4, 3.5e-4])


def test_settings_are_checked_without_torch():
    code = (
        "import sys; from exactgym.agents.catalog import CATALOG; "
        "[each.accepted for each in CATALOG.values()]; assert 'torch' not in sys.modules"
    )
    python(code)
