"""`best.toml`: the study that was tuned, with each winner's settings in place of its search."""

import os
from collections.abc import Sequence
from pathlib import Path

import tomli_w

from ...core.user_code import UserCode
from ..parsing import Settings, labelled
from ..plan import Agent
from ..study import FILE_FORMAT, Condition, GameCase, StudyFile
from ..task import opponent_setting, stored_opponent

HEADING = "# Written by `exactgym tune`: the winning settings, on seeds that tuning did not use.\n"


def _path_from(folder: Path, path: Path | str) -> str:
    return Path(os.path.relpath(Path(path).resolve(), folder.resolve())).as_posix()


def _name(name: str, code: UserCode | None, home: Path, folder: Path) -> str:
    """Return a name that was given in the folder `home`, as it must be given in `folder`."""
    if code is None:
        return name
    is_beside = Path(code.path).resolve().parent == home.resolve() and "." not in str(code.module)
    if code.module is None or is_beside:
        return f"{_path_from(folder, code.path)}:{code.attribute}"
    return name


def _shared_keys(keys: Settings, case: Settings) -> Settings:
    """Return a section's other keys. Its case stays a sweep, so that the report draws one."""
    kept = {name: keys[name] for name in ("steps", "seeds", "output", "episodes") if name in keys}
    return kept | ({"sweep": {name: [each] for name, each in case.items()}} if case else {})


def _game_family(game: GameCase, file: StudyFile) -> str:
    """Return a game's label. It is no name that others have: an agent's `games` would mean all."""
    task, section = game.task, game.section
    family = section.family(task.name, task.changed) or game.label
    namesakes = (each for each in file.games.values() if each.name == task.name)
    is_shared = not game.case and family == task.name and len(list(namesakes)) > 1
    return f"{family} (default)" if is_shared else family


def _game(game: GameCase, file: StudyFile, folder: Path) -> Settings:
    home, section = file.path.parent, game.section
    fixed, case, label = section.fixed, game.case, _game_family(game, file)
    if (opponent := stored_opponent(fixed | case, home)) is not None:
        if (
            name := opponent_setting(fixed | case)
        ) in case:  # the label keeps the path as it was typed
            fixed, case, label = fixed | case, {}, labelled(label, case)
        fixed = fixed | {name: f"./{_path_from(folder, opponent)}"}
    entry = {"name": _name(game.task.name, game.task.code, home, folder), "label": label}
    if game.task.game_file:
        entry["name"] = _path_from(folder, game.task.game_file.file.path)
    return entry | ({"settings": fixed} if fixed else {}) | _shared_keys(section.keys, case)


def _agent_family(condition: Condition, agent: Agent) -> str:
    section = condition.section
    fixed = {k: v for k, v in agent.changed.items() if k in section.fixed and k != "steps"}
    output = f" output={agent.output}" if agent.output else ""
    mark = " (tuned)" if "search" in section.keys else output
    return section.label({}, labelled(agent.name, fixed) + mark)


def labels_of(file: StudyFile, condition: Condition, agent: Agent) -> tuple[str, str]:
    """Return the labels that a condition's game and agent have in `best.toml`."""
    game = labelled(_game_family(condition.game, file), condition.game.case)
    return game, labelled(_agent_family(condition, agent), condition.case)


def _agent(condition: Condition, won: Settings, home: Path, folder: Path) -> Settings:
    section, agent = condition.section, condition.agent(won)
    label = _agent_family(condition, agent)
    entry: Settings = {"name": _name(agent.name, agent.code, home, folder), "label": label}
    entry |= {"settings": section.fixed | won} if section.fixed or won else {}
    return entry | _shared_keys(section.keys, condition.case)


def best_file(file: StudyFile, chosen: Sequence[tuple[Condition, Settings]], folder: Path) -> str:
    """Return the text of `best.toml`, given each condition with its searched settings."""
    games: dict[str, Settings] = {}
    agents = []
    for condition, won in chosen:
        game = _game(condition.game, file, folder)
        label = labelled(game["label"], {k: v[0] for k, v in game.get("sweep", {}).items()})
        games[label] = game
        agents.append(_agent(condition, won, file.path.parent, folder) | {"games": [label]})
    kept = ("title", "seeds", "steps", "regret", "cumulative_regret", "rank_by")
    top = {"format": FILE_FORMAT} | {name: file.top[name] for name in kept if name in file.top}
    return HEADING + tomli_w.dumps(top | {"games": list(games.values()), "agents": agents})
