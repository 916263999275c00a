"""Holding a study's folder, and changing what it lists without losing anything."""

import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ..core.checks import InputError
from ..core.progress import notice
from .plan import Plan, library_versions
from .store.files import UNFINISHED, write_folder
from .store.index import StudyIndex, keep_earlier, read_index, whole_runs
from .store.records import NewerFormatError
from .store.results import finished_run, run_folder


def listed_before(folder: Path) -> StudyIndex | None:
    """None if there is no `study.json`, or it cannot be read."""
    try:
        return read_index(folder)
    except NewerFormatError:
        raise
    except InputError:
        return None


def _check_is_ours(folder: Path, written: Sequence[str]) -> None:
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give a folder for the study.")
    if listed_before(folder) is not None or next(whole_runs(folder), None) is not None:
        return
    if (folder / ".lock").exists() and (folder / "study.json").exists():  # damaged before any run
        return
    if clashes := [
        name for name in (*written, "study.json", "run.json") if (folder / name).exists()
    ]:
        raise InputError(f"{folder} is not a study but has a {clashes[0]}. Choose another --out.")


@contextmanager
def claimed(folder: Path, written: Sequence[str]) -> Iterator[None]:
    """`written` are the names that will be. The system frees the lock however this process ends."""
    _check_is_ours(folder, written)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"Another process is using {folder}. Wait for it, or choose another --out."
        ) from None
    with lock:
        for inside in ("", "runs/", "figures/", "trials/", "trials/runs/"):
            for litter in folder.glob(f"{inside}{UNFINISHED}*"):
                shutil.rmtree(litter) if litter.is_dir() else litter.unlink()
        yield


def retraining(folder: Path, before: StudyIndex | None, plans: Sequence[Plan]) -> str:
    """In words, the finished runs that `plans` would replace, and why; or "" if there are none."""
    successors = {(e.game_label, e.agent_label, e.seed): e.id for e in map(Plan.entry, plans)}
    ids = set(successors.values())
    replaced = [
        (run, successor)
        for entry in (before.runs if before else ())
        if entry.id not in ids
        if (successor := successors.get((entry.game_label, entry.agent_label, entry.seed)))
        if (run := finished_run(folder, entry.id)) is not None
    ]
    if not replaced:
        return ""
    upgrades = {
        f"{name} {run.versions.get(name)} is now {version}"
        for run, _ in replaced
        for name, version in library_versions().items()
        if run.versions.get(name) != version
    }
    why = (
        f"of an upgrade: {', '.join(sorted(upgrades))}"
        if upgrades
        else "their settings or code changed"
    )
    count = f"{len(replaced):,} finished run{'s' * (len(replaced) > 1)}"
    is_ready = all(finished_run(folder, successor) for _, successor in replaced)
    return (
        f"{count} will be {'replaced by stored ones' if is_ready else 'retrained'} because {why}."
    )


def set_aside(folder: Path, before: StudyIndex | None, plans: Sequence[Plan]) -> None:
    """Keep the present `study.json`, if it is damaged or `plans` replace finished runs of it."""
    path = folder / "study.json"
    if before is None and path.exists():
        kept = path.rename(folder / f"study.damaged-{uuid.uuid4().hex[:8]}.json")
        notice(f"{path} is damaged, so it is rebuilt. The old one is now {kept.name}.")
    elif before is not None and (words := retraining(folder, before, plans)):
        home = keep_earlier(folder, before)
        notice(f"{words} The old runs are kept. To report them: exactgym report {home}")


def store(folder: Path, plan: Plan, files: dict[str, bytes]) -> str | None:
    """Why it could not be saved, if it could not."""
    home = run_folder(folder, plan.id)
    try:
        write_folder(home, files, home.with_name(f"{plan.id}.damaged-{uuid.uuid4().hex[:8]}"))
    except OSError as error:
        return f"It could not be saved: {error.strerror}."
    return None
