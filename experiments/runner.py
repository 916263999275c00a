"""The one runner: train whatever a study's folder still lacks."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ..core.checks import InputError
from ..core.limits import progress
from .executors.local import run_locally
from .plan import Plan
from .store.files import UNFINISHED, NewerFormatError, read_json, to_json, write_file, write_folder
from .store.results import FORMAT, OUTPUTS
from .store.run import read_run
from .study import Study


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Hold a study's folder. The system lets go of the lock however this process ends."""
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give a folder for the study.")
    if (folder / "study.json").exists():
        read_json(folder / "study.json", "study", FORMAT)
    elif clashes := [name for name in (*OUTPUTS, "run.json") if (folder / name).exists()]:
        raise InputError(f"{folder} is not a study but has a {clashes[0]}. Choose another --out.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"Another process is using {folder}. Wait for it, or choose another --out."
        ) from None
    with lock:
        yield


def is_finished(folder: Path, plan: Plan) -> bool:
    try:
        return bool(read_run(folder / "runs" / plan.id)["id"] == plan.id)
    except NewerFormatError:
        raise
    except InputError:
        return False


def run_study(study: Study, folder: Path, workers: int, scheduler: str | None) -> int:
    """Train and store the missing runs, in a `claimed` folder. Returns how many finished."""
    for litter in (*folder.glob(f"{UNFINISHED}*"), *folder.glob(f"*/{UNFINISHED}*")):
        shutil.rmtree(litter) if litter.is_dir() else litter.unlink()
    failures: dict[str, str] = {}
    listing = {
        "format": FORMAT,
        "title": study.title,
        "regret": study.regret,
        "source": study.source,
    }
    listing |= {"runs": [plan.entry() for plan in study.plans], "failures": failures}
    write_file(folder / "study.json", to_json(listing))

    missing = [plan for plan in study.plans if not is_finished(folder, plan)]
    done = 0

    def show(underway: float = 0.0) -> None:
        progress.get()(
            f"Training {len(missing)} runs", int(100 * (done + underway)), 100 * len(missing)
        )

    if not missing:
        return 0
    if scheduler is None:
        results = run_locally(missing, workers, show)
    else:
        from .executors.dask_cluster import run_on_cluster

        results = run_on_cluster(missing, scheduler)
    show()
    try:
        with closing(results):  # type: ignore[type-var]
            for plan, result in results:
                home = folder / "runs" / plan.id
                if isinstance(result, str):
                    failures[plan.id] = result
                else:
                    try:
                        write_folder(
                            home,
                            result,
                            home.with_name(f"{plan.id}.damaged-{uuid.uuid4().hex[:8]}"),
                        )
                    except OSError as error:
                        failures[plan.id] = f"It could not be saved: {error.strerror}."
                done += 1
                show()
    finally:
        if failures:
            write_file(folder / "study.json", to_json(listing))
    return done - len(failures)
