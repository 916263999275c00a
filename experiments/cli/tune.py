"""The command `tune`."""

from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...core.checks import InputError
from ...core.progress import notice
from ..summaries.text_table import TextTable
from .common import AsJson, Output, reporting
from .train import Scheduler, StudyPath, Tensorboard, Workers, show_outcome

if TYPE_CHECKING:
    from ..search.tune import Tuning, Winner


def tune(
    study_file: StudyPath,
    out_folder: Annotated[
        Path | None,
        typer.Option("--out", help="The search's folder. It goes on from what is there."),
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the file and list its searches.")
    ] = False,
    tensorboard: Tensorboard = False,
    as_json: AsJson = False,
) -> None:
    """Search agents' settings with Optuna, then rerun each winner on the study's own seeds."""
    if not (find_spec("optuna") and find_spec("tomli_w")):
        raise InputError("tune needs Optuna. In the project's folder, run: pip install '.[tune]'")
    from ..search.tune import tune_study_file

    with reporting(as_json) as out:
        if dry_run:
            _show_planned(out, study_file)
        elif out_folder is None:
            raise InputError("A search needs a folder for its trials. Add --out DIR, or --dry-run.")
        else:
            tuning = tune_study_file(study_file, out_folder, workers, scheduler, tensorboard)
            _show_tuning(out, tuning, out_folder)


def _show_planned(out: Output, study_file: Path) -> None:
    from ..search.tune import planned_searches

    budget, searches = planned_searches(study_file)
    rows = [
        [game, agent, name, str(each)]
        for game, agent, space in searches
        for name, each in space.items()
    ]
    title = f"{budget.trials:,} trials for each game and agent"
    listed = TextTable(title, ["game", "agent", "setting", "values"], rows)
    out.document = {"searched": listed.records(), "tuning_seeds": budget.seeds}
    out.say(listed)


def _best(winner: "Winner") -> dict[str, Any]:
    regret, low, high, is_estimated = winner.regret or (None, None, None, False)
    return {
        "game": winner.game,
        "agent": winner.agent,
        "settings": winner.settings,
        "regret": regret,
        "regret_low": low,
        "regret_high": high,
        "is_estimated": is_estimated,
        "is_upper_bound": any(each.run.is_upper_bound for each in winner.runs),
        "game_label": winner.search.game,
        "agent_label": winner.search.agent,
        "seeds": [each.run.seed for each in winner.runs],
        "tuning_seeds": winner.search.seeds,
    }


def _show_tuning(out: Output, tuning: "Tuning", folder: Path) -> None:
    if tuning.outcome is not None:
        out.say(f"The winning settings are in {folder / 'best.toml'}. On the study's own seeds:")
        show_outcome(out, tuning.outcome)
    out.document["best"] = list(map(_best, tuning.winners))
    out.document["trials"] = [
        {"game_label": search.game, "agent_label": search.agent} | asdict(trial)
        for search in tuning.searches
        for trial in search.trials
    ]
    for search in tuning.searches:
        if search.best is None:
            out.status = 1
            notice(
                f"No trial of {search.agent} on {search.game} was completed, so it has no winner."
            )
