"""Optuna's storage: an SQLite file, which keeps each change whole and outlives a killed process."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import optuna
from sqlalchemy import URL

from ...core.checks import InputError

STORAGE = "optuna.db"
_CANNOT_WRITE = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN}
_CANNOT_WRITE |= {sqlite3.SQLITE_READONLY, sqlite3.SQLITE_BUSY}


def _unusable(path: Path, why: object) -> InputError:
    return InputError(
        f"{path} cannot be used ({str(why).splitlines()[0]:.200}). Move it away to start the "
        "search again; finished trials are reused where their settings come up."
    )


def _database_error(error: BaseException | None) -> sqlite3.Error | None:
    """Return the error of SQLite's that led to this one, through those of SQLAlchemy and Optuna."""
    while error is not None and not isinstance(error, sqlite3.Error):
        error = error.__cause__ or error.__context__
    return error


def _open(path: Path) -> optuna.storages.RDBStorage:
    with closing(sqlite3.connect(path)) as database:
        (finding,) = database.execute("PRAGMA integrity_check(1)").fetchone()
    if finding != "ok":
        raise _unusable(path, "it is damaged")
    url = URL.create("sqlite", database=str(path.resolve()))
    try:
        return optuna.storages.RDBStorage(url.render_as_string())
    except RuntimeError as error:  # it is from another version of Optuna
        raise _unusable(path, error) from None


@contextmanager
def opened_storage(folder: Path) -> Iterator[optuna.storages.RDBStorage]:
    """Open a folder's storage. Inside, a full disk raises `OSError`, and damage `InputError`."""
    path = folder / STORAGE
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield _open(path)
    except Exception as error:
        if (cause := _database_error(error)) is None:
            raise
        if getattr(cause, "sqlite_errorcode", 0) & 0xFF in _CANNOT_WRITE:  # its primary code
            raise OSError(f"{path} cannot be written ({cause}): the disk may be full") from None
        raise _unusable(path, cause) from None
