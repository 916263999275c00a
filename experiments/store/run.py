"""Run folders: `run.json`, the model, and the arrays of its picture."""

import shutil
import uuid
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from ...core.checks import InputError
from ...core.user_code import is_reference
from .files import read_json, write_folder

FORMAT = 1
_NEEDED = {
    **dict.fromkeys(("id", "game", "agent", "payoff", "baseline"), str),
    **dict.fromkeys(
        ("settings", "agent_settings", "files", "baselines", "diagnosis", "picture"), dict
    ),
    **dict.fromkeys(("value", "optimal", "regret", "steps", "seed", "seconds"), int | float),
    **dict.fromkeys(("curve", "spaces"), list),
}


def read_run(folder: Path) -> dict[str, Any]:
    """The record of a run, once it is known to be whole."""
    record = read_json(folder / "run.json", "run", FORMAT)
    for key, kind in _NEEDED.items():
        if not isinstance(record.get(key), kind):
            raise InputError(f"{folder / 'run.json'} is damaged: its {key!r} is missing or wrong.")
    for name, size in record["files"].items():
        file = folder / Path(name).name
        if not file.is_file() or file.stat().st_size != size:
            raise InputError(
                f"{file} is damaged: it should hold {size} bytes. Restore it or train again."
            )
    return record


def check_free(folder: Path, overwrite: bool) -> None:
    """Refuse, before any training, a folder that a run could not be saved to."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        if not (folder / "run.json").is_file():
            raise InputError(f"{folder} exists and is not a run. Choose another --out.")
        if not overwrite:
            raise InputError(
                f"{folder} already holds a run. Choose another --out, or add --overwrite."
            )
    probe = folder.resolve().with_name(f".{uuid.uuid4().hex}")
    probe.mkdir(parents=True)
    probe.rmdir()


def save_run(folder: Path, files: Mapping[str, bytes], overwrite: bool = False) -> None:
    """Files of the user's own in a replaced run's folder are kept."""
    check_free(folder, overwrite)
    folder = folder.resolve()
    old = folder.with_name(f"{folder.name}.replaced-{uuid.uuid4().hex[:8]}")
    write_folder(folder, files, old if overwrite else None)
    if old.exists():
        for extra in old.iterdir():
            if extra.name not in ("run.json", "model.zip", "model.npz", "picture.npz"):
                extra.rename(folder / extra.name)
        shutil.rmtree(old)


def load_run(folder: str | PathLike[str], env: Any = None) -> Any:
    """A run's trained policy. Nothing is unpickled or imported, so a stranger's run is safe.

    Args:
        env: needed if the run's game is a user's own; by default the game that the run names.
    """
    from ...envs.registry import problem_for
    from ...envs.unwrap.resolve import view_of
    from .checkpoints import restore

    record = read_run(Path(folder))
    if env is not None:
        return restore(Path(folder), record, view_of(env).problem)
    if is_reference(record["game"]):
        raise InputError(
            f"This run's game is {record['game']}, which is not imported for you. Pass env."
        )
    settings = record["settings"] | (
        {"opponent": "random"} if "opponent" in record["settings"] else {}
    )
    return restore(Path(folder), record, problem_for(record["game"], settings))
