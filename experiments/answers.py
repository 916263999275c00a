"""The open questions of the puzzles that the built-in games come from, answered by the solvers."""

from os import PathLike
from pathlib import Path

from ..core.progress import Scope, show_progress
from .puzzles import dice, riddles
from .puzzles.page import Page

__all__ = ["write_answers"]


def write_answers(folder: str | PathLike[str]) -> Path:
    """Compute the answers and write them as a Markdown page, as `exactgym answers` does.

    A file is replaced only if it is as an earlier call wrote it. If one of yours has a name that is
    needed, it is kept, and the new one is written beside it, as `answers.exactgym-1.md`.

    Args:
        folder: where `answers.md` and `figures/` go.

    Returns:
        The path of the page.
    """
    page = Page(Path(folder))
    page.say(
        "# Answers",
        "The open questions of the puzzles that these games come from. `exactgym answers --out"
        " docs/explanation` computes every number and figure here and writes this page. A *point*"
        " is one percentage point of win probability. Dice races are to 100.",
    )
    sections = [*dice.SECTIONS, *riddles.SECTIONS]
    for done, section in enumerate(sections):
        show_progress("Writing the answers", done, len(sections), Scope.JOB)
        section(page)
    return page.save("answers.md")
