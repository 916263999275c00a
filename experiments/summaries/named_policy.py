"""A policy as the command line names one: by name, run folder, SB3 zip or `module:function`."""

from contextlib import suppress
from pathlib import Path

from ...core.checks import InputError, plain_name, unknown
from ...core.progress import notice
from ...core.user_code import is_reference, locate
from ...envs.registry import find_game
from ...exact.problem import Problem
from ...games.base import traits_of
from ..parsing import Settings
from ..store.zoo import is_zoo_run, read_zoo_run
from ..task import Task, make_task, opponent_setting, stored_opponent


def find_policy(name: str, problem: Problem) -> object:
    """Return the policy that a name stands for, as `evaluate` takes it."""
    names, path = [*problem.policies(), *traits_of(problem.game).guests], Path(name)
    if name in names or (plain_name(name) in map(plain_name, names) and not path.exists()):
        return name
    if not path.exists() and Path(f"{name}.zip").is_file():
        path = Path(f"{name}.zip")
    if not path.exists() and is_reference(name):
        return locate(name).load()
    if not path.exists() and len(path.parts) == 1 and not path.suffix:
        raise unknown("policy, run folder or model file", name, problem.policies())
    from ..store.models import load_policy

    return load_policy(path, problem)


def _title(game: str) -> str:
    """Return what all names of one game share: `game.py:Pick`, `game:Pick` and `pick`."""
    return plain_name(game.rpartition(":")[2].removeprefix("exactgym/")).replace("-", "")


def task_for_policy(game: str, settings: Settings, policy: str) -> tuple[Task, Problem]:
    """Return the game to score a policy in: a run folder's settings, changed by `settings`."""
    entry, stored = find_game(game), {}
    if (Path(policy) / "run.json").exists():
        from ..store.run import read_run

        run = read_run(Path(policy))
        if _title(run.game) == _title(entry.name):
            stored = run.settings
        elif run.settings:
            notice(f"{policy} is a run of {run.game}, so its settings are not given to {game}.")
    elif is_zoo_run(Path(policy)):
        zoo = read_zoo_run(Path(policy))
        with suppress(InputError):  # its own environment may be registered nowhere here
            trained_on = find_game(zoo.env.rpartition(":")[2]).name
            stored = zoo.settings if _title(trained_on) == _title(entry.name) else {}
    if (name := opponent_setting(stored)) not in settings and stored_opponent(stored) is not None:
        raise InputError(
            f"This run was trained against the model at {stored[name]}, which is not "
            f"loaded unasked. Name it, or another opponent, with --set {name}=..."
        )
    return make_task(entry, {**stored, **settings})


def env_for_policy(problem: Problem, policy: str, statistics: Path | None) -> object:
    """Return `problem` under the `VecNormalize` saved at `statistics`, or a run's own wrappers."""
    frames = 1
    if statistics is None and (Path(policy) / "run.json").exists():
        from ..store.models import under_frame_stack_of

        return under_frame_stack_of(Path(policy), problem)
    if is_zoo_run(Path(policy)):
        zoo = read_zoo_run(Path(policy))
        statistics, frames = statistics or zoo.statistics, zoo.frames
    if statistics is None and frames == 1:
        return problem
    from ..store.models import under_wrappers

    return under_wrappers(problem, statistics, frames)
