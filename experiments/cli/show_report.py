"""A study's report, for the terminal and for `--json`."""

from dataclasses import asdict
from operator import itemgetter
from typing import TYPE_CHECKING

from ..reports.text_table import TextTable
from .common import Output

if TYPE_CHECKING:
    from ..reports.study_report import Report


def show_report(out: Output, report: "Report") -> None:
    from ..reports.comparison import main_table, verdict
    from ..reports.export import run_row

    out.document = {
        "runs": [run_row(stored) for stored in report.study.runs],
        "failed": [asdict(each.entry) | {"error": each.error} for each in report.study.failed],
        "report": str(report.page),
    }
    for game, groups in report.games.items():  # one narrow table each, to fit 80 columns
        wide, kept = main_table({game: groups}), itemgetter(1, 3, 4, 5, 6, 7, 8)
        out.say(TextTable(game, kept(wide.columns), list(map(kept, wide.rows)), verdict(groups)))
    out.say(f"\nThe report is {report.page}")
