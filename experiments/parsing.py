"""Settings as people type them after `--set name=`, and as labels show them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from ..core.checks import InputError, read_float, read_percent

Settings: TypeAlias = dict[str, Any]  # of a game or an agent, by name

_WORDS = {"true": True, "yes": True, "false": False, "no": False, "none": None, "null": None}
MAX_DEPTH = 20  # lists and tables inside each other


def too_deep(what: str) -> InputError:
    return InputError(
        f"{what} nests lists or tables more than {MAX_DEPTH} deep. No setting needs that: look for "
        "stray brackets."
    )


def _split(text: str, separator: str) -> list[str]:
    """Split text at each separator that is outside brackets and quotes."""
    parts, depth, quote = [""], 0, ""
    for letter in text:
        if quote:
            quote = "" if letter == quote else quote
        elif letter in "'\"" and not parts[-1][-1:].isalpha():  # as it is in O'Neil
            quote = letter
        else:
            depth += (letter in "([{") - (letter in ")]}")
        if depth < 0:
            break
        if depth > MAX_DEPTH:
            raise too_deep(f"The value {text:.30}...")
        if letter == separator and not depth and not quote:
            parts.append("")
        else:
            parts[-1] += letter
    if depth or quote:
        raise InputError(f"The brackets or quotes in {text!r} do not match. Close each one.")
    return parts


def _items(text: str) -> list[str]:
    parts = _split(text, ",")
    return parts if parts[-1].strip() else parts[:-1]


def _pair(text: str) -> tuple[str, Any]:
    for separator in ":=":
        name, *rest = _split(text, separator)
        if rest:
            return name.strip().strip("'\""), read_value(separator.join(rest))
    raise InputError(f"{text.strip()!r} has no name. Inside braces write name: value.")


def _pairs(text: str) -> Settings:
    found: Settings = {}
    for name, value in map(_pair, _items(text)):
        if name in found:
            raise InputError(f"{{{text}}} gives {name!r} twice. Keep one, or rename the other.")
        found[name] = value
    return found


def read_value(text: str) -> Any:
    """Read text like `1e6`, `60%`, `false`, `coin`, `0.25,0.5`, `[[1],[0,6]]` or `{a: [6]}`."""
    text = text.strip()
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", text) and ",0" in text:
        raise InputError(
            f"{text} could be one number or a list. Write {text.replace(',', '')}, or [{text}]."
        )
    if len(_split(text, ",")) > 1:
        return [read_value(part) for part in _items(text)]
    ends, inside = text[:1] + text[-1:], text[1:-1]
    if ends in ("[]", "()"):
        return [read_value(part) for part in _items(inside)]
    if ends == "{}":
        return _pairs(inside)
    if ends in ("''", '""'):
        return inside
    for kind in (int, read_float):
        with suppress(ValueError):
            return kind(text)
    if (share := read_percent(text)) is not None:
        return share
    if (fraction := re.fullmatch(r"(-?\d{1,100})/([1-9]\d{0,99})", text)) is not None:
        return int(fraction[1]) / int(fraction[2])
    return _WORDS.get(text.lower(), text)


def setting_name(name: str) -> str:
    return name.strip().replace("-", "_")


def read_settings(pairs: Iterable[str] | None) -> Settings:
    """Return the settings that the `--set name=value` options give."""
    settings: Settings = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not (equals and name.strip() and value.strip()):
            raise InputError(f"--set {pair!r} needs a name and a value, as in --set target=50.")
        if setting_name(name) in settings:
            raise InputError(f"--set gives {name} twice. Keep one of them.")
        settings[setting_name(name)] = read_value(value)
    return settings


def with_braces(words: Sequence[str]) -> list[str]:
    """Return a command line with each `--set name={a:1,b:2}` whole again.

    Unless it is quoted, a shell passes that as `--set name=a:1 name=b:2`.
    """
    mended, i = list(words), 1
    while i < len(mended):
        name, end = mended[i].partition("=")[0] + "=", i
        while mended[i - 1] == "--set" and end < len(mended) and mended[end].startswith(name):
            end += 1
        if end > i + 1:
            inside = ",".join(word.removeprefix(name) for word in mended[i:end])
            mended[i:end] = [f"{name}{{{inside}}}"]
        i += 1
    return mended


def write_value(value: object, nested: bool = False) -> str:
    """Return the text that `read_value` turns back into `value`."""
    if isinstance(value, list | tuple):
        items = ",".join(write_value(each, True) for each in value)
        return f"[{items}]" if nested or len(value) < 2 or items.startswith("[") else items
    if isinstance(value, dict):
        return "{" + ",".join(f"{k}:{write_value(v, True)}" for k, v in value.items()) + "}"
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def labelled(name: str, settings: Mapping[str, object]) -> str:
    """Return a name followed by settings as they are typed, such as "ppo gamma=0.9"."""
    return " ".join([name, *(f"{key}={write_value(each)}" for key, each in settings.items())])
