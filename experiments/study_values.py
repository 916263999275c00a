"""The keys, tables and values of a study file, read as people type them."""

import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from ..agents.training import read_seed
from ..core.checks import (
    InputError,
    Thousands,
    plain_name,
    read_float,
    refuse_thousands,
    unknown,
    whole,
    with_percents,
)
from .parsing import MAX_DEPTH, Settings, read_value, setting_name, too_deep

Checked = TypeVar("Checked")

MAX_RUNS = 1_000_000
MAX_BYTES = 1_000_000  # in a study file
MAX_DIGITS = 100  # in a number
_NO_BREAK = "<a no-break space>"
# Strings and comments. One that is never closed matches too, so no text is scanned twice.
_QUOTED = re.compile(
    r'"""(?:\\.|[^\\])*?(?:"{3,5}|\\?\Z)'
    r"|'''.*?(?:'{3,5}|\Z)"
    r'|"(?:\\.|[^"\\\n])*+"?'
    r"|'[^'\n]*'?"
    r"|#[^\n]*",
    re.DOTALL,
)


@contextmanager
def at(place: str) -> Iterator[None]:
    """Have the errors that are raised inside say where in the file they are."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the study file {path}: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise InputError(
            f"{path} is over {MAX_BYTES:,} bytes, the most that a study file may have. Use a "
            "sweep and a count of seeds in place of long lists, or split the study."
        )
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it with the encoding UTF-8.") from None


def _check_words(path: Path, text: str) -> None:
    """Refuse long keys and numbers before parsing, whose cost is quadratic in their length."""
    bare = _QUOTED.sub("", text)
    for word in re.findall(r"[\w. \t-]+", bare):
        if word.count(".") > MAX_DEPTH:
            raise too_deep(str(path))
    if long := re.search(rf"[0-9a-fA-F_]{{{MAX_DIGITS + 1}}}", bare):
        raise InputError(
            f"{path} has a number of over {MAX_DIGITS} digits, which begins {long[0]:.12}. "
            "Write a smaller one, or use an exponent, as in 1e6."
        )


def _fix_for(error: str, line: str) -> str:
    """Return a hint on what to change in a line that is not valid TOML."""
    bare = _QUOTED.sub("", line)
    if re.match("Cannot (overwrite|declare)|Duplicate", error):
        return "A key is given twice. Keep one of the two."
    if line.startswith("```"):
        return "That is the edge of a Markdown code block. Remove both such lines."
    if _NO_BREAK in bare:
        return "Type an ordinary space in its place."
    if re.search(r",\s*}", bare):
        return "A table in braces takes no comma after its last value. Remove it."
    if bare.count("{") > bare.count("}"):
        return "A table in braces must open and close on one line."
    if re.search(r"\w\s*:|^\s*:|[{,]\s*:", bare):
        return "Write = between a key and its value, and put text in straight quotes."
    return 'Put text in straight quotes ("ppo"), and write numbers like 1_000, 1e6 or 0.5.'


def read_toml(path: Path) -> tuple[Settings, str]:
    """Return a TOML file's document and its text, or refuse one that is too large or deep."""
    _check_words(path, text := _read_text(path))
    try:
        document = tomllib.loads(text, parse_float=read_float)
    except RecursionError:
        raise too_deep(str(path)) from None
    except tomllib.TOMLDecodeError as error:
        text = text.replace("\N{NO-BREAK SPACE}", _NO_BREAK)
        where = re.search(r"line (\d+)", str(error))
        line = text.split("\n")[int(where[1]) - 1 if where else -1].strip()
        quoted = f" The line is: {line:.200}" if line else ""
        fix = _fix_for(str(error), line)
        raise InputError(f"{path} is not valid TOML: {error}.{quoted}\n{fix}") from None
    level: list[Any] = [document]
    for _ in range(MAX_DEPTH):
        inside = (each.values() if isinstance(each, dict) else each for each in level)
        level = [each for items in inside for each in items if isinstance(each, dict | list)]
    if level:
        raise too_deep(str(path))
    return document, text


def read_table(given: object, allowed: tuple[str, ...] | None = None) -> Settings:
    """Return a table with its keys in their plain spelling. Without `allowed`, any name goes."""
    if not isinstance(given, Mapping):
        raise InputError(f"{given!r} is not a table. Write it like {{ target = 30 }}.")
    found: Settings = {}
    for key, each in given.items():
        name = setting_name(key if allowed is None else plain_name(key))
        if allowed is not None and name not in allowed:
            hint = " A setting goes inside settings = { ... }." if "settings" in allowed else ""
            raise InputError(f"{unknown('key', key, allowed)}{hint}")
        if name in found:
            raise InputError(f"The key {key!r} is given twice, in two spellings. Keep one.")
        found[name] = each
    return found


def read_entry(name: str, given: object) -> Any:
    """Return a key's value. A number, a percentage or a flag may also be written as text."""
    given, spelled = with_percents(given), rf"(?i)[-+\d._e]{{1,{MAX_DIGITS}}}|true|false"
    if isinstance(given, str) and re.fullmatch(spelled, given.strip()):
        given = read_value(given)
    if isinstance(given, list):
        return [read_entry(name, each) for each in given]
    refuse_thousands(name, given)
    return float(given) if isinstance(given, Thousands) else given


def read_key(
    check: Callable[..., Checked], keys: Settings, name: str, *limits: int, default: object = None
) -> Checked:
    """Return the value of a table's key, once `check(name, value, *limits)` has accepted it."""
    return check(name, read_entry(name, keys.get(name, default)), *limits)


def read_seeds(given: object) -> range | list[int]:
    """Return the seeds that a count or a list stands for."""
    given = read_entry("seeds", given)
    if not isinstance(given, list):
        return range(whole("seeds", given, 1, MAX_RUNS))
    seeds = [read_seed(each) for each in given]
    if not seeds or len(set(seeds)) < len(seeds):
        raise InputError(f"seeds is {given}, but it must list one or more different seeds.")
    return seeds
