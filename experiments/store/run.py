"""Run folders: `run.json`, the model, and the arrays of its policy map."""

import shutil
import uuid
import zipfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, ValidationInfo

from ...core.checks import InputError
from ...evaluation.baselines import BestConstant
from ...evaluation.diagnosis import Diagnosis
from ...evaluation.policy_maps import MapLabels, PolicyMap
from ...policies.answers import Output
from ...policies.base import Behaviour
from .files import write_folder
from .records import SettingValues, damaged, read_record

RUN_FORMAT = 3
_ADDED: dict[int, dict[str, Any]] = {
    2: {"is_upper_bound": False, "note": ""},
    3: {"output": None, "forfeits": None},
}


@dataclass(frozen=True)
class CurvePoint:
    steps: int
    value: float
    regret: float
    exploitability: float | None = None  # for self-play alone

    def document(self) -> dict[str, float]:
        return {name: each for name, each in vars(self).items() if each is not None}


def _rate_of_ours(value: Any, fields: ValidationInfo) -> Any:
    """The run of a user's own agent may hold whatever their policy had under that name."""
    users_own = (fields.data or {}).get("algorithm") is None
    return None if users_own and type(value) not in (int, float) else value


@dataclass(frozen=True)
class Run:
    """`run.json`, field for field. `docs/training.md` says what each means."""

    format: int
    id: str
    game: str
    settings: SettingValues
    agent: str
    algorithm: str | None
    agent_settings: SettingValues
    seed: int
    versions: dict[str, str]
    spaces: tuple[str, str]
    exploration_rate: Annotated[float | None, BeforeValidator(_rate_of_ours)]
    steps: int
    payoff: str
    value: float
    optimal: float
    regret: float
    error: float
    is_upper_bound: bool
    note: str
    output: Output
    forfeits: float | None
    scored: Behaviour
    sampled_value: float | None
    exploitability: float | None
    untrained: float | None
    baseline: str
    gain: float | None
    baselines: dict[str, float]
    constant: BestConstant
    curve: Annotated[tuple[CurvePoint, ...], Field(min_length=1)]
    diagnosis: Diagnosis
    picture: MapLabels
    files: dict[str, int]
    seconds: float

    def document(self) -> dict[str, Any]:
        return vars(self) | {
            "constant": asdict(self.constant),
            "curve": [point.document() for point in self.curve],
            "diagnosis": asdict(self.diagnosis),
            "picture": asdict(self.picture),
        }


def read_run(folder: Path) -> Run:
    """The record of a run, once it is known to be whole."""
    run = read_record(folder / "run.json", Run, "run", RUN_FORMAT, _ADDED)
    for name, size in run.files.items():
        file = folder / Path(name).name
        if not file.is_file() or file.stat().st_size != size:
            raise damaged(file, f"it should hold {size} bytes")
    return run


def read_policy_map(folder: Path, run: Run) -> PolicyMap:
    path = folder / "picture.npz"
    try:
        with np.load(path, allow_pickle=False) as stored:
            return PolicyMap(run.picture, **stored)
    except (OSError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise damaged(path, error) from None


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
