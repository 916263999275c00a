"""The run folders that RL Baselines3 Zoo writes, such as `logs/ppo/FrozenLake-v1_1`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...core.checks import InputError, whole

_BY_HAND = (
    "In Python, make the environment that it was trained in, load its zip, as with PPO.load, and "
    "pass both to exactgym.evaluate."
)


@dataclass(frozen=True)
class ZooRun:
    """What is needed to score the model in a Zoo folder."""

    env: str  # its id
    settings: dict[str, Any]
    model: Path
    statistics: Path | None  # VecNormalize's
    frames: int


def is_zoo_run(folder: Path) -> bool:
    return folder.is_dir() and not (folder / "run.json").exists() and any(folder.glob("*/args.yml"))


class _Code(str):
    """The name of a Python object in a YAML file. It is neither imported nor called."""


def _python_value(loader: Any, tag: str, node: Any) -> object:
    """Build what a `!!python/` tag stands for, without running any code."""
    if tag == "tuple":
        return tuple(loader.construct_sequence(node, deep=True))
    if tag == "object/apply:collections.OrderedDict":
        return dict(*loader.construct_sequence(node, deep=True))
    return _Code(tag.rpartition(":")[2])


def _code_in(value: object) -> list[str]:
    """Return the names of the Python objects anywhere in a value."""
    if isinstance(value, dict | list | tuple):
        inside = value.items() if isinstance(value, dict) else value
        return [name for each in inside for name in _code_in(each)]
    return [value] if isinstance(value, _Code) else []


def _read(path: Path) -> dict[str, Any]:
    import yaml

    loader: Any = type("Loader", (yaml.SafeLoader,), {})
    loader.add_multi_constructor("tag:yaml.org,2002:python/", _python_value)
    try:
        return dict(yaml.load(path.read_bytes(), loader))
    except (OSError, RecursionError, TypeError, ValueError, yaml.YAMLError) as error:
        why = " ".join(str(error).split())
        raise InputError(f"{path} cannot be read ({why}). {_BY_HAND}") from None


def read_zoo_run(folder: Path) -> ZooRun:
    """Read a Zoo folder, or refuse one whose environment cannot be rebuilt without code."""
    inside = min(folder.glob("*/args.yml")).parent
    arguments, config = _read(inside / "args.yml"), _read(inside / "config.yml")
    for key in ("env_wrapper", "vec_env_wrapper"):
        if config.get(key):
            raise InputError(
                f"The run in {folder} was trained with {key}: {config[key]}, which is not rebuilt "
                f"here. {_BY_HAND}"
            )
    model = folder / f"{inside.name}.zip"
    statistics = inside / "vecnormalize.pkl" if config.get("normalize") else None
    for needed in (model, statistics):
        if needed is not None and not needed.is_file():
            raise InputError(
                f"The run in {folder} lacks {needed.name}, so it may not have finished. Name one "
                "of its zips instead, with --vecnormalize FILE if it normalises."
            )
    given = arguments.get("env_kwargs") or config.get("env_kwargs") or {}
    if not isinstance(given, dict) or _code_in(given):
        raise InputError(
            f"The run in {folder} has env_kwargs that are not plain data ({given!r:.120}), and no "
            f"code is run from a file. {_BY_HAND}"
        )
    settings = {k: v for k, v in given.items() if k not in ("render_mode", "random_starts")}
    frames = whole("frame_stack", config.get("frame_stack") or 1, 1)
    return ZooRun(str(arguments.get("env")), settings, model, statistics, frames)
