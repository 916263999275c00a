"""`best.toml`: the study that was tuned, with each winner's settings in place of its search."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomli_w

from ...core.user_code import UserCode
from ..plan import Agent
from ..study import FILE_FORMAT, GameCase, Pairing, StudyFile, labelled
from ..task import stored_opponent

HEADING = "# Written by `exactgym tune`: the winning settings, on seeds that tuning did not use.\n"


def _path_from(folder: Path, path: Path | str) -> str:
    return Path(os.path.relpath(Path(path).resolve(), folder.resolve())).as_posix()


def _name(name: str, code: UserCode | None, home: Path, folder: Path) -> str:
    """What was found from the study's folder, `home`, as it is found from `folder`."""
    if code is None:
        return name
    is_beside = Path(code.path).resolve().parent == home.resolve() and "." not in str(code.module)
    if code.module is None or is_beside:
        return f"{_path_from(folder, code.path)}:{code.attribute}"
    return name


def _shared_keys(keys: Mapping[str, Any], case: Mapping[str, Any]) -> dict[str, Any]:
    """A case stays a sweep of one value, so that the report still draws the sweep."""
    kept = {name: keys[name] for name in ("steps", "seeds", "output", "episodes") if name in keys}
    return kept | ({"sweep": {name: [each] for name, each in case.items()}} if case else {})


def _game_family(game: GameCase, file: StudyFile) -> str:
    """Never a bare name that other games have too: an agent's `games` would mean them all."""
    task, section = game.task, game.section
    family = section.family(task.name, task.changed) or game.label
    is_shared = not game.case and family == task.name and file.count_of(task.name) > 1
    return f"{family} (default)" if is_shared else family


def _game(game: GameCase, file: StudyFile, folder: Path) -> dict[str, Any]:
    home, section = file.path.parent, game.section
    fixed, case, label = section.fixed, game.case, _game_family(game, file)
    if (opponent := stored_opponent(fixed | case, home)) is not None:
        if "opponent" in case:  # the label keeps the path as it was typed
            fixed, case, label = fixed | case, {}, labelled(label, case)
        fixed = fixed | {"opponent": f"./{_path_from(folder, opponent)}"}
    entry = {"name": _name(game.task.name, game.task.code, home, folder), "label": label}
    return entry | ({"settings": fixed} if fixed else {}) | _shared_keys(section.keys, case)


def _agent_family(pairing: Pairing, agent: Agent) -> str:
    section = pairing.section
    fixed = {k: v for k, v in agent.changed.items() if k in section.fixed and k != "steps"}
    mark = (
        " (tuned)" if "search" in section.keys else f" output={agent.output}" * bool(agent.output)
    )
    return section.label({}, labelled(agent.name, fixed) + mark)


def labels_of(file: StudyFile, pairing: Pairing, agent: Agent) -> tuple[str, str]:
    """Of its game and its agent, in the best file."""
    game = labelled(_game_family(pairing.game, file), pairing.game.case)
    return game, labelled(_agent_family(pairing, agent), pairing.case)


def _agent(pairing: Pairing, won: Mapping[str, Any], home: Path, folder: Path) -> dict[str, Any]:
    section, agent = pairing.section, pairing.agent(won)
    label = _agent_family(pairing, agent)
    entry: dict[str, Any] = {"name": _name(agent.name, agent.code, home, folder), "label": label}
    entry |= {"settings": section.fixed | dict(won)} if section.fixed or won else {}
    return entry | _shared_keys(section.keys, pairing.case)


def best_file(
    file: StudyFile, chosen: Sequence[tuple[Pairing, Mapping[str, Any]]], folder: Path
) -> str:
    """Each pairing comes with its searched settings, if it has any."""
    games: dict[str, dict[str, Any]] = {}
    agents = []
    for pairing, won in chosen:
        game = _game(pairing.game, file, folder)
        label = labelled(game["label"], {k: v[0] for k, v in game.get("sweep", {}).items()})
        games[label] = game
        agents.append(_agent(pairing, won, file.path.parent, folder) | {"games": [label]})
    kept = ("title", "seeds", "steps", "regret", "cumulative_regret")
    top = {"format": FILE_FORMAT} | {name: file.top[name] for name in kept if name in file.top}
    return HEADING + tomli_w.dumps(top | {"games": list(games.values()), "agents": agents})
