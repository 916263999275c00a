"""Reading a versioned JSON file as a typed record. All that is stored as JSON is checked here."""

import json
import math
import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, reduce
from operator import getitem
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypeVar

from pydantic import AfterValidator, PositiveInt, TypeAdapter, ValidationError

from ...core.checks import InputError
from .files import digest_of, to_json

Record = TypeVar("Record")
ADVICE = "Restore it, or run it again (`train` needs --overwrite)."
_INFINITIES = {"Infinity": math.inf, "-Infinity": -math.inf}  # as `to_json` spells them


class NewerFormatError(InputError):
    """Stored by a later exactgym: sound, and not ours to replace."""


def _with_infinities(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_infinities(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_infinities(each) for each in value]
    return _INFINITIES.get(value, value) if isinstance(value, str) else value


SettingValues: TypeAlias = Annotated[dict[str, Any], AfterValidator(_with_infinities)]


@dataclass(frozen=True)
class Versioned:
    format: PositiveInt


def damaged(path: Path, why: object) -> InputError:
    return InputError(f"{path} is damaged: {why}. {ADVICE}")


def _checksum(document: Mapping[str, Any]) -> str:
    """Of the values, however they are laid out. A run's names may follow a file that is renamed."""
    covered = {k: v for k, v in document.items() if k not in ("checksum", "game", "agent")}
    return digest_of(json.dumps(covered, sort_keys=True).encode())


def with_checksum(document: Mapping[str, Any]) -> str:
    """Return a record as JSON, with the checksum by which damage to it is noticed."""
    plain = json.loads(to_json(document))
    return to_json(plain | {"checksum": _checksum(plain)})


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def _validated(kind: type[Record], text: str) -> Record:
    """Nothing is coerced, but "Infinity" is read as a number wherever the field is one."""
    try:
        return _adapter(kind).validate_json(text, strict=True)
    except ValidationError as error:
        spelled = [
            fault
            for fault in error.errors()
            if fault["type"] == "float_type" and fault["input"] in list(_INFINITIES)
        ]
        if not spelled:
            raise
    document = json.loads(text)
    for fault in spelled:
        *parents, name = fault["loc"]
        reduce(getitem, parents, document)[name] = _INFINITIES[fault["input"]]
    return _validated(kind, json.dumps(document))


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in fault["loc"])
    where = f"its field {''.join(steps)[1:]!r}"
    if not fault["loc"]:
        return f"it is no JSON object ({fault['msg']})"
    if fault["type"] == "missing":
        return f"{where} is missing"
    return f"{where} is {reprlib.repr(fault['input'])} ({fault['msg'].replace('Input', 'it')})"


def read_record(
    path: Path,
    kind: type[Record],
    what: str,
    newest: int,
    added: Mapping[int, dict[str, Any]] | None = None,
    checked_since: float = math.inf,
) -> Record:
    """`what` is the folder's kind, in words, and `newest` the last format that we know.

    `added` has, by format, the fields that came with it and what they are in older records.
    `checked_since` is the first format that has a checksum.
    """
    try:
        text = written = path.read_text("utf-8-sig")
        version = _validated(Versioned, text).format
        for since, fields in (added or {}).items():
            text = json.dumps(json.loads(text) | fields) if version < since else text
        if version <= newest:
            record, document = _validated(kind, text), json.loads(written)
            is_checked = version >= checked_since or "checksum" in document
            if is_checked and document.get("checksum") != _checksum(document):
                raise ValueError("its checksum is not that of its contents")
            return record
    except FileNotFoundError:
        raise InputError(f"{path.parent} is not a {what} folder: it has no {path.name}.") from None
    except ValidationError as error:
        raise damaged(path, _first_fault(error)) from None
    except (OSError, ValueError) as error:
        raise damaged(path, error) from None
    raise NewerFormatError(
        f"{path} has format {version}, but this exactgym reads up to {newest}. Upgrade exactgym."
    )
