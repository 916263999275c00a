"""Reading a study's folder, and its runs as tidy tables."""

import re
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ...core.checks import InputError
from ..parsing import write_value
from ..statistics import regret_area
from .files import NewerFormatError, read_json
from .run import read_run

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
OUTPUTS = ("report.html", "runs.csv", "curves.csv", "table.md", "table.tex", "figures")
KEYS = ("id", "game", "agent", "seed", "game_label", "agent_label")
SCORES = (
    "value",
    "optimal",
    "regret",
    "gain",
    "sampled_value",
    "untrained",
    "exploitability",
    "error",
)


@dataclass(frozen=True)
class Stored:
    """A study as its folder has it. Each run is its record, with its labels and `folder`."""

    title: str
    source: str
    regret: float | None
    runs: list[dict[str, Any]]
    failed: list[dict[str, Any]]  # each with its `error`; runs not yet tried are among them


def read_stored(folder: Path) -> Stored:
    if (folder / "run.json").exists():
        run = read_run(folder)
        run |= {"game_label": run["game"], "agent_label": run["agent"], "folder": folder}
        return Stored("exactgym run", "", None, [run], [])
    listing = read_json(folder / "study.json", "study", FORMAT)
    runs, failed = [], []
    try:
        for entry in listing["runs"]:
            if not re.fullmatch(r"[0-9a-f]+", entry["id"]):
                raise ValueError(f"{entry['id']!r} is not a run's id")
            home, names = folder / "runs" / entry["id"], {key: entry[key] for key in KEYS}
            try:
                runs.append(read_run(home) | names | {"folder": home})
            except NewerFormatError:
                raise
            except InputError as error:
                why = str(error) if home.exists() else "It has not been run yet."
                failed.append(names | {"error": listing["failures"].get(entry["id"], why)})
        return Stored(listing["title"], listing["source"], listing["regret"], runs, failed)
    except NewerFormatError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{folder / 'study.json'} is damaged ({error!r}). Delete it and the report, and run the"
            " study again."
        ) from None


def run_row(run: dict[str, Any]) -> dict[str, Any]:
    """A run as one flat record."""
    row = {key: run.get(key) for key in (*KEYS, *SCORES, "steps", "seconds")}
    row["regret_area"] = regret_area(
        *zip(*((p["steps"], p["regret"]) for p in run["curve"]), strict=True)
    )
    row |= {key: run["diagnosis"][key] for key in ("optimal_share", "episode_length")}
    for prefix, settings in (("game", run["settings"]), ("agent", run["agent_settings"])):
        for name, value in settings.items():
            row[f"{prefix}.{name}"] = (
                write_value(value) if isinstance(value, list | dict) else value
            )
    return row


class Results(NamedTuple):
    """Two pandas DataFrames that share the columns id, game, agent, seed and the two labels."""

    runs: "pd.DataFrame"  # a row for each finished run
    curves: "pd.DataFrame"  # a row for each point of each learning curve


def tables(stored: Stored) -> Results:
    import pandas as pd

    points = [
        {key: run[key] for key in KEYS} | point for run in stored.runs for point in run["curve"]
    ]
    if not stored.runs:
        return Results(
            pd.DataFrame(columns=[*KEYS, *SCORES]),
            pd.DataFrame(columns=[*KEYS, "steps", "value", "regret"]),
        )
    runs = pd.DataFrame(map(run_row, stored.runs)).astype(dict.fromkeys(SCORES, float))
    return Results(runs, pd.DataFrame(points))


def load_results(folder: str | PathLike[str]) -> Results:
    """The finished runs of a study's folder, or of one run's, as tidy tables."""
    return tables(read_stored(Path(folder)))


def to_csv(table: "pd.DataFrame") -> bytes:
    """Text that a spreadsheet would take for a formula gets an apostrophe in front."""

    def harmless(cell: Any) -> Any:
        risky = isinstance(cell, str) and re.match(r"[\t\r\n]|\s*[=+\-@＝＋－＠]", cell)
        return f"'{cell}" if risky else cell

    text = table.select_dtypes(exclude="number").columns
    safe = table.assign(**{name: table[name].map(harmless) for name in text})
    return safe.to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig")


def write_tensorboard(stored: Stored, folder: Path) -> None:
    """Each run's exact curve as TensorBoard logs. Those already written are left alone."""
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        raise InputError("--tensorboard needs it installed: pip install '.[tensorboard]'") from None
    for run in stored.runs:
        parts = (run["game_label"], run["agent_label"], f"seed-{run['seed']}-{run['id'][:8]}")
        home = folder.joinpath(
            "tensorboard", *(re.sub(r"[^\w=-]+", "_", part)[:80] for part in parts)
        )
        if not home.exists():
            with SummaryWriter(home) as writer:
                for point in run["curve"]:
                    for name in point.keys() - {"steps"}:
                        writer.add_scalar(f"exact/{name}", point[name], point["steps"])
