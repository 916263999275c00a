"""What the commands share: options, output and progress bars."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...core.progress import progress_listener
from ..store.files import to_json
from ..summaries.text_table import TextTable

if TYPE_CHECKING:
    from rich.progress import Progress

GameName = Annotated[
    str,
    typer.Argument(
        metavar="GAME",
        help=(
            "A game from `exactgym list`, a Gymnasium id, or your own game or environment as "
            "module:Name or file.py:Name."
        ),
        show_default=False,
    ),
]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="NAME=VALUE",
        help="A setting, such as target=50 or fencers=0.25,0.5,0.75. Repeat it for more.",
        show_default=False,
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
PolicyOutput = Annotated[
    str | None,
    typer.Option("--output", metavar="logits|q", help="What the floats of your own policy are."),
]
INTEGRATED = "These values are integrated, to about 1e-4."
POLICY_HELP = (
    "A named policy, a run folder, an SB3 model zip, an RL Zoo run folder, or your own function or "
    "network as module:name. No code is run from a folder or a zip."
)


class Output:
    """Collects what a command says: lines and tables for people, `document` for --json."""

    def __init__(self, as_json: bool) -> None:
        self.document: dict[str, Any] = {}
        self.status = 0  # to exit with
        self._as_json, self._stream = as_json, sys.stdout
        self._bars: Progress | None = None
        self._doing, self._began, self._said = "", 0.0, (0, 0.0)

    def _write_line(self, what: str, done: int, total: int) -> None:
        """At each tenth of a long job, and each minute in which it has moved on."""
        if not what.startswith(("Training", "Tuning")):
            return
        now, share = time.monotonic(), min(100 * done // max(total, 1), 100)
        if what != self._doing:
            self._doing, self._began, self._said = what, now, (0, now)
            print(f"{what}...", file=sys.stderr, flush=True)
        said, when = self._said
        if share // 10 > said // 10 or (share > said and now > when + 60):
            self._said, elapsed = (share, now), timedelta(seconds=round(now - self._began))
            print(f"{what}: {share}% after {elapsed}", file=sys.stderr, flush=True)

    def _advance(self, what: str, done: int, total: int) -> None:
        if not sys.stderr.isatty():
            self._write_line(what, done, total)
            return
        if self._bars is None:
            from rich.console import Console
            from rich.progress import Progress, TimeElapsedColumn

            columns = *Progress.get_default_columns()[:3], TimeElapsedColumn()
            self._bars = Progress(*columns, console=Console(stderr=True), transient=True)
            self._bars.add_task(what)
            self._bars.start()
        if what.startswith(("Training", "Tuning", "Searching", "Writing")):
            self._doing = what
        if self._doing in ("", what):  # the solves inside a longer job stay out of its bar
            self._bars.update(self._bars.task_ids[0], description=what, completed=done, total=total)

    def rest(self) -> None:
        if self._bars is not None:
            self._bars.stop()
            self._bars, self._doing = None, ""

    def say(self, *parts: str | TextTable) -> None:
        if self._as_json:
            return
        self.rest()
        for part in parts:
            print(_for_terminal(part) if isinstance(part, TextTable) else part, file=self._stream)


def _for_terminal(text: TextTable) -> str:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    headers = (
        Column(Text(name), justify="right" if right else "left", overflow="fold", no_wrap=right)
        for name, right in zip(text.columns, text.numeric, strict=True)
    )
    table = Table(
        *headers, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
    )
    for row in text.cells:
        table.add_row(*map(Text, row))
    console = Console(file=sys.__stdout__, width=None if os.isatty(1) else 200)
    # Text wraps between words to fit the terminal, but no word or number is ever broken.
    least = sum(
        2 + max(len(word) for cell in cells for word in ([cell] if right else cell.split() or [""]))
        for *cells, right in zip(text.columns, *text.cells, text.numeric, strict=True)
    )
    console.width = max(console.width, least)
    with console.capture() as captured:
        console.print(table)
    lines = ["", text.title, *(line.rstrip() for line in captured.get().splitlines()), text.note]
    return "\n".join(line for i, line in enumerate(lines) if line or not i)


@contextmanager
def reporting(as_json: bool) -> Iterator[Output]:
    """Whatever else is printed meanwhile, by a user's game for one, goes to standard error."""
    out = Output(as_json)
    token = progress_listener.set(out._advance)
    try:
        with redirect_stdout(sys.stderr):
            yield out
    finally:
        progress_listener.reset(token)
        out.rest()
    if as_json:
        sys.stdout.write(to_json(out.document))
    if out.status:
        raise typer.Exit(out.status)
