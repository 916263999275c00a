"""Writing files so that each is whole or absent."""

import json
import math
import os
import shutil
import uuid
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import jsonable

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


def to_npz(arrays: Mapping[str, Any]) -> bytes:
    buffer = BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()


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
