"""Commands that train: train, compare, run and report."""

import atexit
import gc
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...core.checks import whole
from ...core.progress import notice
from ..parsing import read_settings, read_value
from ..summaries.text_table import TextTable
from .common import AsJson, GameName, Output, PolicyOutput, reporting
from .show_report import show_report
from .show_trial import show_trial

if TYPE_CHECKING:
    from ..runner import PlannedRun, StudyOutcome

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
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
]
StudyPath = Annotated[
    Path, typer.Argument(metavar="STUDY.toml", help="The study file.", show_default=False)
]
CORE_GAMES = ("dice-race", "fencing-relay", "time-trial")


def _budget(steps: str | None) -> dict[str, int]:
    return {} if steps is None else {"steps": whole("steps", read_value(steps), 1)}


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
    output: PolicyOutput = None,
) -> None:
    """Train one agent, with an exact learning curve, and store it as a run."""
    from ..trial import train_run

    with reporting(as_json) as out:
        given, budget = read_settings(settings), _budget(steps)
        trial = train_run(game, agent, given, budget, seed, out_folder, overwrite, output)
        show_trial(out, trial, out_folder)


def show_outcome(out: Output, outcome: "StudyOutcome") -> None:
    atexit.register(gc.freeze)  # nothing was trained here, and torch takes a second to collect
    show_report(out, outcome.report)
    out.document |= {"trained": outcome.trained, "reused": outcome.reused}
    out.say(f"Runs trained: {outcome.trained:,}. Already there: {outcome.reused:,}.")
    if failed := outcome.report.study.failed:
        out.status = 1
        notice(f"Runs missing: {len(failed):,}. The same command tries them again.")


def _show_planned(out: Output, runs: "list[PlannedRun]") -> None:
    listed, rows = [], []
    for each in runs:
        entry, settings = each.plan.entry(), each.plan.agent.settings
        labels, steps = (entry.game_label, entry.agent_label), settings["steps"]
        rows.append([entry.id, *labels, entry.seed, f"{steps:,}", each.finished])
        listed.append(
            asdict(entry)
            | {"steps": steps, "settings": each.plan.task.settings, "agent_settings": settings}
            | {"finished": each.finished}
        )
    out.document = {"runs": listed}
    out.say(
        TextTable(f"{len(runs)} runs", ["id", "game", "agent", "seed", "steps", "finished"], rows)
    )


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
    from ..runner import compare_agents

    options = [("--agents", agents), ("--seeds", seeds), ("--steps", steps)]
    options += [("--set", each) for each in settings or ()]
    words = [str(word) for option in options if option[1] is not None for word in option]
    with reporting(as_json) as out:
        outcome = compare_agents(
            games or CORE_GAMES,
            None if agents is None else [name.strip() for name in agents.split(",")],
            read_settings(settings),
            _budget(steps),
            seeds,
            command=shlex.join(["exactgym", "compare", *(games or ()), *words]),
            folder=out_folder,
            workers=workers,
        )
        show_outcome(out, outcome)


def run(
    study_file: StudyPath,
    out_folder: Annotated[
        Path | None,
        typer.Option("--out", help="The study's folder. Runs already there are reused."),
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the file and list its runs, without training.")
    ] = False,
    tensorboard: Tensorboard = False,
    as_json: AsJson = False,
) -> None:
    """Run a study. The same command resumes it; the exit status is 1 if a run failed."""
    from ..runner import planned_runs, run_study_file

    with reporting(as_json) as out:
        if dry_run:
            _show_planned(out, planned_runs(study_file, out_folder))
        else:
            show_outcome(
                out, run_study_file(study_file, out_folder, workers, scheduler, tensorboard)
            )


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
    from ..reports.study_report import write_report

    with reporting(as_json) as out:
        show_report(out, write_report(folder, regret, tensorboard))
