"""`docs/answers.md`: the source puzzles' open questions, answered by the solvers when asked."""

from pathlib import Path

from ..core.progress import show_progress
from .puzzles import dice, riddles
from .puzzles.page import Page


def write_answers(folder: Path) -> Path:
    page = Page(folder)
    page.say(
        "# Answers",
        "The open questions of the puzzles that these games come from. `exactgym answers --out"
        " docs` computes every number and figure here and writes this page. A *point* is one"
        " percentage point of win probability. Dice races are to 100.",
    )
    sections = [
        *(dice.switching, dice.opponents, dice.end_games, dice.simple_rules, dice.all_dice),
        *(
            riddles.star_fencer,
            riddles.adapting,
            riddles.weakest_first,
            riddles.positions,
            riddles.circles,
        ),
    ]
    for done, section in enumerate(sections):
        show_progress("Writing the answers", done, len(sections))
        section(page)
    return page.save("answers.md")
