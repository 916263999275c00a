"""Encoding what is stored, and writing files so that each is whole or absent."""

import hashlib
import json
import math
import os
import re
import shutil
import uuid
from collections.abc import Callable, Mapping
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import jsonable

_UNFINISHED = ".unfinished-"  # the prefix of whatever is still being written


def map_leaves(change: Callable[[object], object], value: object) -> object:
    """Return nested lists and dicts with `change` applied to everything else in them."""
    if isinstance(value, dict):
        return {key: map_leaves(change, each) for key, each in value.items()}
    if isinstance(value, list):
        return [map_leaves(change, each) for each in value]
    return change(value)


def _finite(value: object) -> object:
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return value


def to_json(document: object) -> str:
    """Return strict JSON at full precision: NaN becomes null, and infinities become text."""
    return json.dumps(map_leaves(_finite, jsonable(document)), indent=1, default=repr) + "\n"


def to_npz(arrays: Mapping[str, Any]) -> bytes:
    """Return the contents of a compressed `.npz` file of these arrays."""
    buffer = BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _temporary(path: Path) -> Path:
    return path.with_name(f"{_UNFINISHED}{uuid.uuid4().hex}")


def clear_unfinished(folder: Path) -> None:
    """Delete what a killed process was writing there. No other process may be using the folder."""
    for path in folder.glob(f"{_UNFINISHED}*"):
        if re.fullmatch("[0-9a-f]{32}", path.name.removeprefix(_UNFINISHED)):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def back_up(path: Path, why: str) -> Path:
    """Move a file or a folder to a new name that has `why` in it, and return that."""
    return path.rename(path.with_stem(f"{path.stem}.{why}-{uuid.uuid4().hex[:8]}"))


def _write(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def write_file(path: Path, content: str | bytes) -> None:
    """Create or replace a file in one step."""
    path.parent.mkdir(parents=True, exist_ok=True)
    spare = _temporary(path)
    try:
        _write(spare, content.encode() if isinstance(content, str) else content)
        spare.replace(path)
    finally:
        spare.unlink(missing_ok=True)


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """Create `folder` in one step."""
    folder = folder.resolve()
    spare = _temporary(folder)
    try:
        spare.mkdir(parents=True)
        for name, content in files.items():
            _write(spare / name, content)
        if folder.exists():
            folder.rmdir()  # fails unless it is empty
        spare.rename(folder)
    finally:
        shutil.rmtree(spare, ignore_errors=True)
