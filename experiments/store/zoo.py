"""The run folders that RL Baselines3 Zoo writes, such as `logs/ppo/FrozenLake-v1_1`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...core.checks import InputError, whole


@dataclass(frozen=True)
class ZooRun:
    env: str  # its id
    settings: dict[str, Any]
    model: Path
    statistics: Path | None  # VecNormalize's
    frames: int


def is_zoo_run(folder: Path) -> bool:
    return folder.is_dir() and not (folder / "run.json").exists() and any(folder.glob("*/args.yml"))


def _read(path: Path) -> dict[str, Any]:
    """These files name Python classes, so like the zip beside them they have to be trusted."""
    import yaml

    try:
        return dict(yaml.unsafe_load(path.read_bytes()))
    except (OSError, TypeError, ValueError, yaml.YAMLError) as error:
        why = " ".join(str(error).split())
        raise InputError(f"{path} cannot be read ({why}). Name the run's zip instead.") from None


def read_zoo_run(folder: Path) -> ZooRun:
    inside = min(folder.glob("*/args.yml")).parent
    arguments, config = _read(inside / "args.yml"), _read(inside / "config.yml")
    for key in ("env_wrapper", "vec_env_wrapper"):
        if config.get(key):
            raise InputError(
                f"The run in {folder} was trained with {key}: {config[key]}, which is not rebuilt "
                "here. In Python, make that environment and pass it to exactgym.evaluate."
            )
    model, statistics = folder / f"{inside.name}.zip", inside / "vecnormalize.pkl"
    for needed in (model, *[statistics] * bool(config.get("normalize"))):
        if not needed.is_file():
            raise InputError(
                f"The run in {folder} lacks {needed.name}, so it may not have finished. Name one "
                "of its zips instead, with --vecnormalize FILE if it normalises."
            )
    given = arguments.get("env_kwargs") or config.get("env_kwargs") or {}
    return ZooRun(
        str(arguments.get("env")),
        {
            name: each
            for name, each in given.items()
            if name not in ("render_mode", "random_starts")
        },
        model,
        statistics if config.get("normalize") else None,
        whole("frame_stack", config.get("frame_stack") or 1, 1),
    )
