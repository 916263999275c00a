"""A study's runs for other tools: tidy tables, CSV and TensorBoard logs."""

import re
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ...core.checks import InputError
from ..parsing import write_value
from ..statistics import regret_area
from ..store.results import StoredRun, StoredStudy, read_results

if TYPE_CHECKING:
    import pandas as pd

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


def run_row(stored: StoredRun) -> dict[str, Any]:
    """A run as one flat row."""
    run = stored.run
    row = {name: getattr(stored.entry, name) for name in KEYS}
    row |= {name: getattr(run, name) for name in (*SCORES, "steps", "seconds")}
    row["regret_area"] = regret_area([p.steps for p in run.curve], [p.regret for p in run.curve])
    row["optimal_share"] = run.diagnosis.optimal_share
    row["episode_length"] = run.diagnosis.episode_length
    row["is_upper_bound"] = run.is_upper_bound
    for prefix, settings in (("game", run.settings), ("agent", run.agent_settings)):
        for name, value in settings.items():
            row[f"{prefix}.{name}"] = (
                write_value(value) if isinstance(value, list | dict) else value
            )
    return row


class Results(NamedTuple):
    """Two pandas DataFrames that share the columns id, game, agent, seed and the two labels."""

    runs: "pd.DataFrame"  # a row for each finished run
    curves: "pd.DataFrame"  # a row for each point of each learning curve


def tables(study: StoredStudy) -> Results:
    import pandas as pd

    if not study.runs:
        return Results(
            pd.DataFrame(columns=[*KEYS, *SCORES]),
            pd.DataFrame(columns=[*KEYS, "steps", "value", "regret"]),
        )
    runs = pd.DataFrame(map(run_row, study.runs)).astype(dict.fromkeys(SCORES, float))
    points = [
        {name: getattr(each.entry, name) for name in KEYS} | point.scores()
        for each in study.runs
        for point in each.run.curve
    ]
    return Results(runs, pd.DataFrame(points))


def load_results(folder: str | PathLike[str]) -> Results:
    """The finished runs of a study's folder, or of one run's, as tidy tables."""
    return tables(read_results(Path(folder)))


def to_csv(table: "pd.DataFrame") -> bytes:
    """Text that a spreadsheet would take for a formula gets an apostrophe in front."""

    def harmless(cell: Any) -> Any:
        risky = isinstance(cell, str) and re.match(r"[\t\r\n]|\s*[=+\-@＝＋－＠]", cell)
        return f"'{cell}" if risky else cell

    text = table.select_dtypes(exclude="number").columns
    safe = table.assign(**{name: table[name].map(harmless) for name in text})
    return safe.to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig")


def write_tensorboard(study: StoredStudy, folder: Path) -> None:
    """Each run's exact curve as TensorBoard logs. Those already written are left alone."""
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        raise InputError("--tensorboard needs it installed: pip install '.[tensorboard]'") from None
    for stored in study.runs:
        entry = stored.entry
        parts = (entry.game_label, entry.agent_label, f"seed-{entry.seed}-{entry.id[:8]}")
        home = folder.joinpath(
            "tensorboard", *(re.sub(r"[^\w=-]+", "_", part)[:80] for part in parts)
        )
        if not home.exists():
            with SummaryWriter(home) as writer:
                for point in stored.run.curve:
                    for name, value in point.document().items():
                        if name != "steps":
                            writer.add_scalar(f"exact/{name}", value, point.steps)
