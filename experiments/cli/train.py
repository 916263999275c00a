"""Commands that train: train, compare, run and report."""

import shlex
import sys
import tomllib
from importlib import resources
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...core.checks import InputError, number, unknown, whole
from ...envs.registry import defaults
from ..parsing import read_settings, read_value
from ..reports.text_table import Sheet, percent
from .common import AsJson, GameName, Output, reporting

if TYPE_CHECKING:
    from ..store.results import Stored
    from ..study import Study

AnySettings = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="NAME=VALUE",
        help=(
            "A setting of the game (target=50) or the agent (learning_rate=1e-3). Repeat it for "
            "more. If both have the name, the agent's is agent.NAME."
        ),
        show_default=False,
    ),
]
Steps = Annotated[
    str | None,
    typer.Option(
        metavar="N",
        help="Training steps, such as 200000 or 1e6. By default, the agent's own budget.",
    ),
]
Workers = Annotated[
    int | None,
    typer.Option(min=1, help="Local worker processes. By default, one for each core, up to 8."),
]
Tensorboard = Annotated[
    bool, typer.Option("--tensorboard", help="Also write the curves as TensorBoard logs.")
]
CORE_GAMES = ("dice-race", "fencing-relay", "time-trial")


def _budget(steps: str | None) -> dict[str, int]:
    return {} if steps is None else {"steps": whole("steps", read_value(steps), 1)}


def _divided(
    settings: list[str] | None, games: list[Any], agents: list[str]
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """The settings of each game, and those left for the agents."""
    from ...agents.catalog import AGENTS, accepted_settings, algorithm_of

    given, known = read_settings(settings), [defaults(game) for game in games]
    rest = {
        k.removeprefix("agent."): v
        for k, v in given.items()
        if not any(k in each for each in known)
    }
    if rest and set(agents) <= set(AGENTS):
        names = {name for agent in agents for name in accepted_settings(algorithm_of(agent))}
        for name in rest.keys() - names:
            raise unknown("setting", name, [*(k for each in known for k in each), *sorted(names)])
    return [{k: v for k, v in given.items() if k in each} for each in known], rest


def train(
    game: GameName,
    agent: Annotated[
        str,
        typer.Option(
            help="An agent from `exactgym list`, or your own as module:function.",
            show_default=False,
        ),
    ],
    out_folder: Annotated[
        Path,
        typer.Option(
            "--out", help="The run's folder, which must be new or empty.", show_default=False
        ),
    ],
    seed: Annotated[int, typer.Option(help="The same seed gives the same run.")] = 0,
    steps: Steps = None,
    settings: AnySettings = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a run that is there.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Train one agent, with an exact learning curve, and store it as a run."""
    from ...agents.training import read_seed
    from .. import trial as training
    from ..plan import Plan, agent_name, make_agent
    from ..reports.comparison import Group
    from ..store.run import check_free, read_run, save_run
    from ..task import game_class, make_task

    with reporting(as_json) as out:
        (own,), overrides = _divided(settings, [game_class(game)[1]], [agent_name(agent)])
        task = make_task(game, own)
        task.problem.check_size()
        check_free(out_folder, overwrite)
        plan = Plan(task, make_agent(agent, task, overrides | _budget(steps)), read_seed(seed))
        save_run(out_folder, training.train(plan, task.problem), overwrite)
        run = read_run(out_folder)
        out.document = {key: run[key] for key in run if key not in ("picture", "files")}
        points = run["curve"][:-1][:: max(1, len(run["curve"]) // 10)] + run["curve"][-1:]
        columns = list(points[0])
        out.say(
            Sheet(
                f"{plan.agent.label()} on {task.label}, seed {seed}",
                columns,
                [[f"{p['steps']:,}", *(float(p[c]) for c in columns[1:])] for p in points],
            ),
            f"\nIts {run['payoff']} is {run['value']:.6f} ({run['scored']}); the optimum is"
            f" {run['optimal']:.6f}.",
        )
        if run["sampled_value"] is not None:
            out.say(f"Sampling from its own distribution, it scores {run['sampled_value']:.6f}.")
        if run["gain"] is not None:
            out.say(
                f"It covers {percent(run['gain'])} of the way from {run['baseline']} to the"
                " optimum."
            )
        if remark := Group("", "", [run]).remark:
            out.say(f"It is {remark}.")
        out.say(f"Trained in {run['seconds']:.0f} s and saved in {out_folder}.")


def _publish(out: Output, folder: Path, tensorboard: bool, regret: float | None = None) -> "Stored":
    from ..reports import comparison as findings
    from ..reports.study_report import write_report
    from ..store import results

    stored = results.read_stored(folder)
    games = findings.by_game(stored.runs)
    out.document = {"runs": list(map(results.run_row, stored.runs)), "failed": stored.failed}
    try:
        out.document["report"] = str(write_report(stored, folder, regret))
        if tensorboard:
            results.write_tensorboard(stored, folder)
        for game, groups in games.items():  # one narrow table each, to fit 80 columns
            wide, kept = findings.main_sheet({game: groups}), itemgetter(1, 3, 4, 5, 6, 7, 8)
            rows = list(map(kept, wide.rows))
            out.say(Sheet(game, kept(wide.columns), rows, findings.verdict(groups)))
        out.say(f"\nThe report is {out.document['report']}")
    finally:
        out.rest()
        for run in stored.failed:
            print(
                f"Failed: {run['game_label']}, {run['agent_label']}, seed {run['seed']}:"
                f" {run['error']}",
                file=sys.stderr,
            )
    return stored


def _carry_out(
    out: Output,
    study: "Study",
    folder: Path,
    workers: int | None,
    scheduler: str | None = None,
    tensorboard: bool = False,
) -> bool:
    """Whether every run finished."""
    from ..executors.local import usable_cores
    from ..runner import claimed, run_study

    with claimed(folder):
        trained = run_study(study, folder, workers or min(usable_cores(), 8), scheduler)
        stored = _publish(out, folder, tensorboard)
    out.document |= {"trained": trained, "reused": len(stored.runs) - trained}
    out.say(f"{trained} runs were trained and {len(stored.runs) - trained} were already there.")
    if stored.failed:
        print(
            f"{len(stored.failed)} runs failed. The same command tries them again.", file=sys.stderr
        )
    return not stored.failed


def _line_up(
    games: list[str], agents: list[str] | None, settings: list[str] | None, budget: dict[str, int]
) -> dict[str, Any]:
    """The study that `compare` stands for."""
    from ...agents.catalog import unfit
    from ..plan import agent_name
    from ..task import game_class, make_task

    short = tomllib.loads(
        resources.files("exactgym.experiments").joinpath("compare.toml").read_text("utf-8")
    )
    found = [game_class(game) for game in games]
    usual = [short.get(name, short["other"]) for name, _, _ in found]
    agents = None if agents is None else list(map(agent_name, agents))
    own, overrides = _divided(
        settings, [game for _, game, _ in found], agents or [a for each in usual for a in each]
    )
    study: dict[str, Any] = {"title": "exactgym comparison", "games": [], "agents": []}
    for game, (name, _, _), given, budgets in zip(games, found, own, usual, strict=True):
        problem = make_task(game, given).problem
        able = [agent for agent in agents or budgets if ":" in agent or not unfit(agent, problem)]
        if not able:
            raise InputError(
                f"No agent is left for {name}: "
                + "; ".join(f"{a}, as {unfit(a, problem)}" for a in agents or budgets)
                + "."
            )
        for agent in set(agents or ()) - set(able):
            print(f"Leaving out {agent} on {name}: {unfit(agent, problem)}.", file=sys.stderr)
        study["games"].append({"name": game, "settings": given})
        for agent in able:
            steps = {"steps": budgets[agent]} if budgets.get(agent) else {}
            study["agents"].append(
                {"name": agent, "games": [name], "settings": steps | overrides | budget}
            )
    return study


def compare(
    games: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[GAME]...", help=f"By default: {', '.join(CORE_GAMES)}.", show_default=False
        ),
    ] = None,
    agents: Annotated[
        str | None, typer.Option(metavar="A,B", help="By default, two that suit each game.")
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, help="How many seeds, from 0.")] = 1,
    steps: Steps = None,
    out_folder: Annotated[
        Path, typer.Option("--out", help="The study's folder. Runs already there are reused.")
    ] = Path("runs/compare"),
    settings: AnySettings = None,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Train agents, compare them with the optimum, and write report.html."""
    from ..study import plan_study

    with reporting(as_json) as out:
        chosen = None if agents is None else [name.strip() for name in agents.split(",")]
        document = _line_up(games or list(CORE_GAMES), chosen, settings, _budget(steps))
        options = [
            ("--agents", agents),
            ("--seeds", seeds),
            ("--steps", steps),
            *(("--set", s) for s in settings or ()),
        ]
        words = [str(word) for option in options if option[1] is not None for word in option]
        command = shlex.join(["exactgym", "compare", *(games or ()), *words])
        finished = _carry_out(
            out, plan_study(document | {"seeds": seeds}, command, places=False), out_folder, workers
        )
    raise typer.Exit(0 if finished else 1)


def run(
    study_file: Annotated[
        Path, typer.Argument(metavar="STUDY.toml", help="The study file.", show_default=False)
    ],
    out_folder: Annotated[
        Path | None,
        typer.Option("--out", help="The study's folder. Runs already there are reused."),
    ] = None,
    workers: Workers = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the file and list its runs, without training.")
    ] = False,
    tensorboard: Tensorboard = False,
    as_json: AsJson = False,
) -> None:
    """Run a study. The same command resumes it; the exit status is 1 if a run failed."""
    from ..runner import is_finished
    from ..study import read_study

    with reporting(as_json) as out:
        study, finished = read_study(study_file), True
        if dry_run:
            runs = [
                plan.entry()
                | {
                    "steps": plan.agent.settings["steps"],
                    "settings": plan.task.settings,
                    "agent_settings": plan.agent.settings,
                }
                | {"finished": out_folder is not None and is_finished(out_folder, plan)}
                for plan in study.plans
            ]
            rows = [
                [
                    r["id"],
                    r["game_label"],
                    r["agent_label"],
                    r["seed"],
                    f"{r['steps']:,}",
                    r["finished"],
                ]
                for r in runs
            ]
            out.document = {"runs": runs}
            out.say(
                Sheet(
                    f"{len(runs)} runs", ["id", "game", "agent", "seed", "steps", "finished"], rows
                )
            )
        elif out_folder is None:
            raise InputError("A study needs a folder for its runs. Add --out DIR, or --dry-run.")
        elif workers and scheduler is not None:
            raise InputError(
                "--workers counts local processes, and --scheduler uses a cluster's. Give one."
            )
        else:
            finished = _carry_out(out, study, out_folder, workers, scheduler, tensorboard)
    raise typer.Exit(0 if finished else 1)


def report(
    folder: Annotated[
        Path,
        typer.Argument(metavar="DIR", help="A study's folder, or a run's.", show_default=False),
    ],
    regret: Annotated[
        float | None, typer.Option(help="Give the steps taken to reach this regret.")
    ] = None,
    tensorboard: Tensorboard = False,
    as_json: AsJson = False,
) -> None:
    """Write the report again from stored results. Nothing is trained or imported."""
    with reporting(as_json) as out:
        _publish(out, folder, tensorboard, None if regret is None else number("regret", regret, 0))
