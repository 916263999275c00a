"""What there is to play, for `exactgym list`."""

from dataclasses import dataclass
from typing import Any

from ...agents.catalog import AGENTS, unfit
from ...envs.problems import defaults
from ...envs.registry import GAMES, Entry
from ..task import make_task


@dataclass(frozen=True)
class ListedGame:
    name: str
    id: str | None
    about: str
    settings: dict[str, Any]
    policies: list[str]
    agents: list[str]


@dataclass(frozen=True)
class GameList:
    games: list[ListedGame]
    agents: tuple[str, ...]


def _listed(entry: Entry) -> ListedGame:
    task, problem = make_task(entry, {})
    opponent = {k: v for k, v in defaults(entry.game).items() if k == "opponent"}
    about = (entry.game.__doc__ or "").partition("\n")[0]
    agents = [name for name in AGENTS if not unfit(name, problem)]
    return ListedGame(
        entry.name, entry.id, about, task.settings | opponent, list(problem.policies()), agents
    )


def list_games() -> GameList:
    return GameList([_listed(entry) for entry in GAMES.values()], AGENTS)
