"""The `exactgym` command.

Each command calls one library function, and prints the record that it returns. It imports that
function when it runs, so that the others start quickly.
"""

import codecs
import io
import sys
from typing import Annotated, NoReturn

import typer

from ...core.checks import InputError
from ...core.user_code import blame
from ..parsing import with_braces
from . import evaluate, play, solve, train, tune

__all__ = ["main"]

_PLAIN_SIGNS = str.maketrans({"≈": "~", "±": "+/-", "−": "-", "─": "-", "≤": "<=", "≥": ">="})

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("list")(solve.list_everything)
app.command()(solve.solve)
app.command()(evaluate.evaluate)
app.command()(train.train)
app.command()(train.compare)
app.command()(train.run)
app.command()(tune.tune)
app.command()(train.report)
app.command()(solve.advise)
app.command()(play.play)
app.command()(evaluate.distill)
app.command()(evaluate.tournament)
app.command()(solve.reproduce)
app.command()(solve.answers)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("exactgym"))
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Reinforcement-learning environments that come with their exact answers.

    Start with `exactgym list`, or `exactgym compare` to train agents against the optimum.
    """


def _fail(message: str, status: int) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(status)


def _spelled(error: UnicodeError) -> tuple[str, int]:
    """Stand in for the characters that standard output's encoding lacks."""
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end].translate(_PLAIN_SIGNS)
    return text.encode("ascii", "backslashreplace").decode(), error.end


def main() -> None:
    """Exit status: 2 for a user's mistake, 1 for a failed run or write, 130 after Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        codecs.register_error("exactgym", _spelled)
        sys.stdout.reconfigure(errors="exactgym")
    try:
        app(with_braces(sys.argv[1:]), prog_name="exactgym")
    except InputError as error:
        _fail(str(error), 2)
    except Exception as error:
        if (where := blame(error)) is not None:
            _fail(where, 2)
        if isinstance(error, OSError):
            place = f" ({error.filename})" if error.filename else ""
            chosen = isinstance(
                error, PermissionError | FileExistsError | NotADirectoryError | FileNotFoundError
            )
            fix = (
                "Choose another path."
                if chosen
                else "Finished runs are safe; the same command resumes a study."
            )
            _fail(f"{error.strerror or error}{place}. {fix}", 2 if chosen else 1)
        raise
