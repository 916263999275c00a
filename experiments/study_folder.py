"""Holding a study's folder, and changing what it lists without losing anything."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ..core.checks import InputError
from ..core.progress import notice
from .plan import Plan, library_versions
from .store.files import clear_unfinished, put_aside, write_folder
from .store.index import (
    STUDY_FORMAT,
    StudyIndex,
    copy_to_earlier_lists,
    keep_earlier,
    read_index,
    whole_runs,
    write_index,
)
from .store.records import NewerFormatError
from .store.results import finished_run, run_folder
from .store.searches import read_searches, write_searches
from .store.written import Writer

LOCK = ".lock"


def listed_before(folder: Path) -> StudyIndex | None:
    """None if there is no `study.json`, or it cannot be read."""
    try:
        return read_index(folder)
    except NewerFormatError:
        raise
    except InputError:
        return None


def check_is_ours(folder: Path, written: Sequence[str]) -> None:
    """Refuse a folder that is no study's, if it has one of the names that will be `written`."""
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give a folder for the study.")
    if (folder / LOCK).exists() and (folder / LOCK).stat().st_size:  # locking would empty it
        raise InputError(f"{folder / LOCK} is another tool's. Move it, or choose another --out.")
    if listed_before(folder) is not None or next(whole_runs(folder), None) is not None:
        return
    if (folder / LOCK).exists() and (folder / "study.json").exists():  # damaged before any run
        return
    if clashes := [
        name for name in (*written, "study.json", "run.json") if (folder / name).exists()
    ]:
        raise InputError(f"{folder} is not a study but has a {clashes[0]}. Choose another --out.")


@contextmanager
def claimed(folder: Path, written: Sequence[str]) -> Iterator[None]:
    """`written` are the names that will be. The system frees the lock however this process ends."""
    check_is_ours(folder, written)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / LOCK).acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"Another process is using {folder}. Wait for it, or choose another --out."
        ) from None
    with lock:
        for inside in ("", "runs/", "figures/", "trials/", "trials/runs/"):
            clear_unfinished(folder / inside)
        yield


def _runs(count: int) -> str:
    return f"{count:,} finished run{'s' * (count > 1)}"


def _retraining(folder: Path, replaced: Sequence[tuple[str, str]]) -> str:
    """`replaced` has the ids of finished runs, each with that of the run that takes its place."""
    upgrades = {
        f"{name} {run.versions.get(name)} is now {version}"
        for run in filter(None, (finished_run(folder, old) for old, _ in replaced))
        for name, version in library_versions().items()
        if run.versions.get(name) != version
    }
    why = (
        f"of an upgrade: {', '.join(sorted(upgrades))}"
        if upgrades
        else "their settings or code changed"
    )
    is_ready = all(finished_run(folder, successor) for _, successor in replaced)
    fate = "replaced by stored ones" if is_ready else "retrained"
    return f"{_runs(len(replaced))} will be {fate} because {why}."


def unlisted_runs(folder: Path, before: StudyIndex | None, plans: Sequence[Plan]) -> str:
    """Say which finished runs `plans` would take off the folder's list, and why; "" if none."""
    successors = {(e.game_label, e.agent_label, e.seed): e.id for e in map(Plan.entry, plans)}
    ids = {plan.id for plan in plans}
    gone = [
        (entry.id, successors.get((entry.game_label, entry.agent_label, entry.seed)))
        for entry in (before.runs if before else ())
        if entry.id not in ids and run_folder(folder, entry.id).exists()
    ]
    replaced = [(old, new) for old, new in gone if new is not None]
    words = [_retraining(folder, replaced)] if replaced else []
    if dropped := len(gone) - len(replaced):
        words += [f"{folder} lists {_runs(dropped)} that this study does not have."]
    return " ".join(words)


def list_runs(
    folder: Path, plans: Sequence[Plan], title: str, regret: float | None, source: str
) -> StudyIndex:
    """Write `study.json`, and return it.

    The one before is kept if it is damaged. If it has finished runs that `plans` lack, it is kept
    with its searches and its report.
    """
    path, before = folder / "study.json", listed_before(folder)
    if before is None and path.exists():
        kept = put_aside(path, "damaged")
        notice(f"{path} is damaged, so it is rebuilt. The old one is now {kept.name}.")
    elif before is not None and (words := unlisted_runs(folder, before, plans)):
        home = keep_earlier(folder, before)
        if searches := read_searches(folder):
            write_searches(home, searches)
        Writer(folder, "report").move_old(home)
        notice(
            f"{words} The old runs are kept, with their list and report. To report them: "
            f"exactgym report {home}"
        )
    entries = tuple(plan.entry() for plan in plans)
    write_index(folder, index := StudyIndex(STUDY_FORMAT, title, regret, source, entries, {}))
    return index


def is_finished(folder: Path, plan: Plan) -> bool:
    """Whether the plan's run is stored whole, and all that it imported is as it was."""
    run = finished_run(folder, plan.id)
    return run is not None and plan.import_digests(run.imports) == run.imports


def put_aside_outdated(folder: Path, plans: Sequence[Plan]) -> None:
    """Of plans that are not finished, those with a whole run have had an import edited."""
    outdated = [run for plan in plans if (run := finished_run(folder, plan.id))]
    for run in outdated:
        copy_to_earlier_lists(folder, run)
        put_aside(run_folder(folder, run.id), "outdated")
    if outdated:
        notice(
            f"{_runs(len(outdated))} will be retrained because an imported file has changed. The "
            f"old runs are kept as {run_folder(folder, 'ID.outdated-*')}."
        )


def store(folder: Path, plan: Plan, files: dict[str, bytes]) -> str | None:
    """Why it could not be saved, if it could not."""
    home = run_folder(folder, plan.id)
    try:
        if home.exists():
            put_aside(home, "damaged")
        write_folder(home, files)
    except OSError as error:
        return f"It could not be saved: {error.strerror}."
    return None
