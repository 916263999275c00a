"""The `exactgym` command.

A command is a function under `common.command`, in any module of this folder. All those modules are
imported at start-up, so a command imports what it needs only when it runs.
"""

import codecs
import io
import pkgutil
import sys
from importlib import import_module
from typing import Annotated, NoReturn

import typer

from ...core.checks import InputError
from ...core.user_code import blame
from ..parsing import with_braces
from .common import COMMANDS

__all__ = ["main"]

_WRONG_PATH = PermissionError | FileExistsError | NotADirectoryError | FileNotFoundError
_PLAIN_SIGNS = str.maketrans({"≈": "~", "±": "+/-", "−": "-", "─": "-", "≤": "<=", "≥": ">="})

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _module in pkgutil.iter_modules(__path__):
    import_module(f".{_module.name}", __name__)
for _, _name, _run in sorted(COMMANDS, key=lambda each: each[:2]):
    app.command(_name)(_run)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("exactgym"))
        raise typer.Exit


_VERSION = typer.Option(
    "--version", callback=_show_version, is_eager=True, help="Show the version."
)


@app.callback()
def _about(version: Annotated[bool, _VERSION] = False) -> None:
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
    """Run the command line on `sys.argv`, and exit.

    Raises:
        SystemExit: always. Its status is 0 when the command is done, 1 for a failed run or write,
            2 for a mistake in the input, and 130 after Ctrl-C.
    """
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
        if not isinstance(error, OSError):
            raise
        why = f"{error.strerror or error}" + (f" ({error.filename})" if error.filename else "")
        if isinstance(error, _WRONG_PATH):
            _fail(f"{why}. Choose another path.", 2)
        _fail(f"{why}. Finished runs are safe; the same command resumes a study.", 1)
