"""One of OpenSpiel's games, as a name such as `openspiel:kuhn_poker` stands for it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ..core.checks import InputError, one_of, unknown
from .foreign import Foreign

PREFIX = "openspiel:"


def _pyspiel() -> Any:
    try:
        import pyspiel
    except ModuleNotFoundError:
        raise InputError(
            "This needs OpenSpiel. In the project's folder, run: pip install '.[openspiel]'"
        ) from None
    return pyspiel


@lru_cache(maxsize=4)
def _loaded(name: str, parameters: tuple[tuple[str, Any], ...]) -> Any:
    """Return the same object for the same game, so that its tree is read once."""
    return _pyspiel().load_game(name, dict(parameters))


@dataclass(frozen=True)
class OpenSpielGame(Foreign):
    """A registered game of OpenSpiel's before it is loaded. Its parameters are its settings."""

    maker: str

    @classmethod
    def named(cls, name: str) -> "OpenSpielGame":
        """Return the game of a name that starts with `PREFIX`."""
        short = name[len(PREFIX) :].strip()
        if "(" in short:
            raise InputError(
                f"{name} has parameters in its name. Give them as settings, as in --set players=3."
            )
        return cls(one_of("OpenSpiel game", short, _pyspiel().registered_names()))

    @property
    def name(self) -> str:
        return PREFIX + self.maker

    def takes(self, name: str) -> bool:
        return name in self.defaults()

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
