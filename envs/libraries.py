"""Other libraries' games of several seats, by names such as `openspiel:kuhn_poker`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from typing import Any, ClassVar

from ..core.checks import InputError, one_of, plain_name, unknown
from .foreign import Foreign


def _library(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError:
        raise InputError(
            f"This needs {module}. In the project's folder, run: pip install '.[{extra}]'"
        ) from None


def _pyspiel() -> Any:
    return _library("pyspiel", "openspiel")


@lru_cache(maxsize=4)
def _loaded(name: str, parameters: tuple[tuple[str, Any], ...]) -> Any:
    """Return the same object for the same game, so that its tree is read once."""
    return _pyspiel().load_game(name, dict(parameters))


@dataclass(frozen=True)
class LibraryGame(Foreign):
    """A game that another library has registered, before it is made."""

    maker: str
    prefix: ClassVar[str]

    @property
    def name(self) -> str:
        return f"{self.prefix}:{self.maker}"

    def takes(self, name: str) -> bool:
        return name in self.defaults()


class OpenSpielGame(LibraryGame):
    """One of OpenSpiel's games. Its parameters are its settings."""

    prefix = "openspiel"

    def defaults(self) -> dict[str, Any]:
        kinds = _pyspiel().registered_games()
        return dict(next(k for k in kinds if k.short_name == self.maker).parameter_specification)

    def make(self, settings: Mapping[str, Any]) -> tuple[Any, None]:
        known, given = self.defaults(), dict(settings)
        for name, value in settings.items():
            if name not in known:
                raise unknown("setting", name, known)
            if type(value) is int and type(known[name]) in (float, str):  # it takes only its type
                given[name] = type(known[name])(value)
        try:
            return _loaded(self.maker, tuple(sorted(given.items()))), None
        except (RuntimeError, TypeError, ValueError) as error:
            why = str(error).strip().splitlines()[0]
            raise InputError(
                f"{self.name} cannot be made with the settings {given} ({why})."
            ) from None


class PettingZooGame(LibraryGame):
    """One of PettingZoo's environments. Its settings are handed on, whatever their names."""

    prefix = "pettingzoo"

    def defaults(self) -> dict[str, Any]:
        return {}

    def make(self, settings: Mapping[str, Any]) -> tuple[Any, None]:
        zoo = _library("pettingzoo", "pettingzoo")
        kind = "aec" if self.maker in zoo.aec_registry else "parallel"
        try:
            return zoo.make(kind, self.maker, **settings), None
        except Exception as error:
            raise InputError(
                f"{self.name} cannot be made with the settings {dict(settings)} "
                f"({type(error).__name__}: {error})."
            ) from error


def library_game(name: str) -> LibraryGame | None:
    """Return the game of a name such as `openspiel:kuhn_poker`; None for any other kind of name."""
    library, _, short = (each.strip() for each in name.partition(":"))
    if library.lower() == OpenSpielGame.prefix and "(" in short:
        raise InputError(
            f"{name} has parameters in its name. Give them as settings, as in --set players=3."
        )
    if library.lower() == OpenSpielGame.prefix:
        return OpenSpielGame(one_of("OpenSpiel game", short, _pyspiel().registered_names()))
    if library.lower() != PettingZooGame.prefix:
        return None
    zoo = _library("pettingzoo", "pettingzoo")
    ids = sorted({*zoo.aec_registry, *zoo.parallel_registry})
    spelled = (each for each in ids if plain_name(each.rpartition("/")[2]) == plain_name(short))
    return PettingZooGame(next(spelled, None) or one_of("PettingZoo game", short, ids))
