"""One offline HTML page for a study, with its figures and tables saved beside it."""

from dataclasses import dataclass, replace
from pathlib import Path

from ...core.checks import number
from ...core.progress import Scope, notice, show_progress
from ..store.old_reports import keep_unrecorded_report
from ..store.results import StoredStudy, by_error, read_results
from ..store.written import OwnFiles
from ..summaries.latex import to_latex
from .comparison import by_game, grouped
from .export import Row, rows_of, to_csv, write_tensorboard
from .figure_jobs import Share
from .page import ReportPage
from .sweeps import Sweep, find_sweeps
from .tables import main_table
from .verdict import Contest

REPORT_FILES = ("report.html", "runs.csv", "curves.csv", "table.md", "table.tex", "figures")


@dataclass(frozen=True)
class Report:
    """What a written report is made of, and where its page is."""

    study: StoredStudy
    rows: list[Row]  # one for each run
    contests: list[Contest]
    sweeps: list[Sweep]
    page: Path


def write_report(
    folder: Path, regret: float | None = None, tensorboard: bool = False, share: Share | None = None
) -> Report:
    """Write the report of what a study's folder, or a run's, holds.

    Args:
        folder: where the runs are, and where the report goes.
        regret: the regret to count steps to, in place of the study's own.
        tensorboard: whether to write the curves as TensorBoard logs too.
        share: calls picklable jobs, each of which draws a figure, and gives their results in
            order. The longest come first. By default they are called here.
    """
    goal = None if regret is None else number("regret", regret, 0)
    study = read_results(folder)
    study = study if goal is None else replace(study, regret=goal)
    for failure in by_error(study.failed):  # first, since a full disk would stop the rest
        notice(f"Failed: {failure}")
    rows, runs = rows_of(study.runs), {stored.entry.id: stored.run for stored in study.runs}
    groups = grouped(rows)
    contests = [Contest(each, runs[each[0].median_run["id"]]) for each in by_game(groups).values()]
    sweeps, main = find_sweeps(groups), main_table(contests)
    page = ReportPage(study, contests, sweeps)
    drawn = page.jobs.draw(share)
    keep_unrecorded_report(folder)
    writer = OwnFiles(folder, "report")
    for name, table, columns in zip(("runs", "curves"), rows, rows.columns(), strict=True):
        writer.add(f"{name}.csv", to_csv(table, columns))
    writer.add("table.md", main.markdown())
    writer.add("table.tex", to_latex(main))
    for name, figure in drawn.items():
        writer.add(f"figures/{name}.png", figure.png)
        writer.add(f"figures/{name}.pdf", figure.pdf)
    path = folder / writer.add("report.html", page.render(main, drawn))
    writer.finish()
    show_progress("Writing the report", 1, 1, Scope.JOB)
    if tensorboard:
        write_tensorboard(study, folder)
    return Report(study, rows.runs, contests, sweeps, path)
