"""Writing files so that each is whole or absent, and reading versioned JSON."""

import json
import math
import os
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...core.checks import InputError
from ...games.base import jsonable

UNFINISHED = ".unfinished-"  # the prefix of whatever is still being written


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_finite(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return value


def to_json(document: Any) -> str:
    """Strict JSON at full precision: NaN becomes null, and infinities become text."""
    return json.dumps(_finite(jsonable(document)), indent=1, default=repr) + "\n"


def read_json(path: Path, what: str, newest: int) -> dict[str, Any]:
    infinite = {"Infinity": math.inf, "-Infinity": -math.inf}

    def restore(found: dict[str, Any]) -> dict[str, Any]:
        return {k: infinite.get(v, v) if isinstance(v, str) else v for k, v in found.items()}

    try:
        document = json.loads(path.read_text("utf-8-sig"), object_hook=restore)
        version = int(document["format"])
    except FileNotFoundError:
        raise InputError(f"{path.parent} is not a {what} folder: it has no {path.name}.") from None
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{path} is damaged ({error!r}). Restore it, or run the {what} again."
        ) from None
    if version > newest:
        raise NewerFormatError(
            f"{path} has format {version}, but this exactgym reads up to {newest}. Upgrade"
            " exactgym."
        )
    return document


class NewerFormatError(InputError):
    """Stored by a later exactgym: sound, and not ours to replace."""


def _spare(path: Path) -> Path:
    return path.with_name(f"{UNFINISHED}{uuid.uuid4().hex}")


def _write(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def write_file(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    spare = _spare(path)
    try:
        _write(spare, content.encode() if isinstance(content, str) else content)
        spare.replace(path)
    finally:
        spare.unlink(missing_ok=True)


def write_folder(folder: Path, files: Mapping[str, bytes], aside: Path | None = None) -> None:
    """Create `folder` in one step. What stands there is first moved to `aside`, if given."""
    folder = folder.resolve()
    spare = _spare(folder)
    try:
        spare.mkdir(parents=True)
        for name, content in files.items():
            _write(spare / name, content)
        if aside is not None and folder.exists():
            folder.rename(aside)
        elif folder.exists():
            folder.rmdir()  # fails unless it is empty
        spare.rename(folder)
    finally:
        shutil.rmtree(spare, ignore_errors=True)
