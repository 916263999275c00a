"""A study's report, for the terminal and for `--json`."""

import os
import shutil
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

from ..summaries.text_table import TextTable
from .common import Output

if TYPE_CHECKING:
    from ..reports.study_report import Report


def _fitted(table: TextTable) -> TextTable:
    """Return a table with each interval below its number, if the terminal is too narrow."""
    columns = zip(table.columns, *table.cells, strict=True)
    width = sum(2 + max(map(len, column)) for column in columns)
    if not os.isatty(1) or width <= shutil.get_terminal_size().columns:
        return table
    rows, numeric = [], table.numeric
    for row in table.cells:
        pairs = zip(row, numeric, strict=True)
        below = ["".join(cell.partition(" [")[1:]).strip() * right for cell, right in pairs]
        rows.append([cell.removesuffix(end).rstrip() for cell, end in zip(row, below, strict=True)])
        rows += [below] * any(below)
    return replace(table, rows=rows)


def show_report(out: Output, report: "Report") -> None:
    """Say a report's main tables and verdicts, and where its page is."""
    from ..reports.page import MAX_ROWS, MAX_TOLD
    from ..reports.search_charts import search_summary
    from ..reports.tables import about_numbers, about_old_defaults, main_table
    from ..reports.verdict import sweep_verdict, verdict

    study = report.study
    out.document = {
        "runs": report.rows,
        "failed": [asdict(each.entry) | {"error": each.error} for each in study.failed],
        "report": str(report.page),
    }
    groups = [group for contest in report.contests for group in contest.groups]
    if old := about_old_defaults(groups):
        out.document["note"] = old
    for contest in report.contests[:MAX_TOLD]:
        table = main_table([contest], is_brief=True)
        rest = len(table.rows[MAX_ROWS:])
        note = f"The other {rest:,} rows are in the report. " * bool(rest) + table.note
        out.say(_fitted(replace(table, rows=table.rows[:MAX_ROWS], note=note)), verdict(contest))
    for sweep in report.sweeps[:MAX_TOLD]:
        out.say(f"\nThe sweep of {sweep}: {sweep_verdict(sweep)}")
    if max(len(report.contests), len(report.sweeps)) > MAX_TOLD:
        out.say(f"\nGames and sweeps after the first {MAX_TOLD} are in the report's main table.")
    notes = [*map(search_summary, study.searches), groups and about_numbers(groups), study.note]
    out.say(*(f"\n{note}" for note in (*notes, old) if note))
    out.say(f"\nThe report is {report.page}")
