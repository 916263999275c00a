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
from .files import digest_of, map_leaves, to_json

Record = TypeVar("Record")
_INFINITIES = {"Infinity": math.inf, "-Infinity": -math.inf}  # as `to_json` spells them


class UnreadableError(InputError):
    """A stored file is missing or damaged, so it may be made again.

    A file of a later format raises a plain `InputError`: it is sound, and not ours to replace.

    Attributes:
        fault: the message without its advice.
    """

    def __init__(self, fault: str, advice: str = "") -> None:
        super().__init__(f"{fault} {advice}" if advice else fault)
        self.fault = fault


def _with_infinities(settings: object) -> object:
    return map_leaves(lambda x: _INFINITIES.get(x, x) if isinstance(x, str) else x, settings)


SettingValues: TypeAlias = Annotated[dict[str, Any], AfterValidator(_with_infinities)]


@dataclass(frozen=True)
class _Versioned:
    format: PositiveInt


def damaged(path: Path, why: object) -> UnreadableError:
    """Return the error for a file that does not hold what was written."""
    advice = "Restore it, or run it again (`train` needs --overwrite)."
    return UnreadableError(f"{path} is damaged: {why}.", advice)


def _checksum(document: Mapping[str, object]) -> str:
    """Return a digest of the values, less a run's names, which may follow a renamed file."""
    covered = {k: v for k, v in document.items() if k not in ("checksum", "game", "agent")}
    return digest_of(json.dumps(covered, sort_keys=True).encode())


def with_checksum(document: Mapping[str, object]) -> str:
    """Return a record as JSON, with the checksum by which damage to it is noticed."""
    plain = json.loads(to_json(document))
    return to_json(plain | {"checksum": _checksum(plain)})


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def _validated(kind: type[Record], text: str) -> Record:
    """Parse JSON strictly, except that "Infinity" is a number wherever the field is one."""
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
    """Return which field is wrong, and how."""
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
    added: Mapping[int, dict[str, object]] | None = None,
    checked_since: float = math.inf,
) -> Record:
    """Return the record in a JSON file of any known format.

    Args:
        path: the file.
        kind: a dataclass with the newest format's fields.
        what: the kind of folder that has this file, in words.
        newest: the last format that we know.
        added: by format, the fields that came with it and what they are in older records.
        checked_since: the first format that has a checksum.

    Raises:
        UnreadableError: if the file is missing or damaged.
        InputError: if its format is newer.
    """
    try:
        text = written = path.read_text("utf-8-sig")
        version = _validated(_Versioned, text).format
        for since, fields in (added or {}).items():
            text = json.dumps(json.loads(text) | fields) if version < since else text
        if version <= newest:
            record, document = _validated(kind, text), json.loads(written)
            is_checked = version >= checked_since or "checksum" in document
            if is_checked and document.get("checksum") != _checksum(document):
                raise ValueError("its checksum is not that of its contents")
            return record
    except FileNotFoundError:
        fault = f"{path.parent} is not a {what} folder: it has no {path.name}."
        raise UnreadableError(fault) from None
    except ValidationError as error:
        raise damaged(path, _first_fault(error)) from None
    except (OSError, ValueError) as error:
        raise damaged(path, error) from None
    raise InputError(
        f"{path} has format {version}, but this exactgym reads up to {newest}. Upgrade exactgym."
    )
