"""Reports from version 0.2, which kept no record of the files that it wrote.

Such a file is known by what it holds. It may still have been edited, so it is never replaced: it is
moved to a folder of its own, to make way for the new one.
"""

import base64
from itertools import count
from pathlib import Path

from ...core.progress import notice
from .index import EARLIER
from .written import RECORD, move_files

_MARKS = {
    "report.html": b'<section class="verdict" id="verdict">',
    "runs.csv": b"id,game,agent,seed,game_label,agent_label,",
    "curves.csv": b"id,game,agent,seed,game_label,agent_label,",
    "table.md": b" regret",
    "table.tex": b"% Needs \\usepackage{booktabs}",
}


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() and not path.is_symlink() else b""


def _report_files(folder: Path) -> list[str]:
    """Return the names of the report's files. A figure is one if the page has the same image."""
    names = [name for name, mark in _MARKS.items() if mark in _content(folder / name)]
    if "runs.csv" not in names and "report.html" not in names:
        return []
    page = _content(folder / "report.html")
    for image in folder.glob("figures/*.png"):
        pdf, content = image.with_suffix(".pdf"), _content(image)
        if pdf.is_file() and content and base64.b64encode(content) in page:
            names += [f"figures/{image.name}", f"figures/{pdf.name}"]
    return names


def keep_unrecorded_report(folder: Path) -> None:
    """Move such a report to `earlier/report-N`, if the folder has one."""
    if not (folder / RECORD).exists() and (names := _report_files(folder)):
        homes = (folder / EARLIER / f"report-{n}" for n in count(1))
        move_files(folder, names, home := next(each for each in homes if not each.exists()))
        notice(f"The report that was in {folder} is kept in {home}.")
