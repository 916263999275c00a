"""Policies on disk: in our run folders, RL Zoo's and bare SB3 zips. No code is run from any."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ...agents.catalog import CATALOG
from ...agents.self_play import is_mixed
from ...capture.door import named_problem, view_of
from ...core.arrays import Array, Lookup
from ...core.checks import InputError, number, whole
from ...core.spaces import all_actions, read_batch, unpack
from ...envs.problems import problem_for
from ...envs.registry import GAMES
from ...envs.seated import whole_game
from ...evaluation.seats.door import with_a_seat
from ...exact.problem import Problem
from ...exact.states import first_alike
from ...policies.base import PolicyAdapter
from ...policies.files.pickles import NeedsCode
from ...policies.files.weights import weights_of
from ...policies.mixed import MixedPolicy, SeatPolicies
from ...policies.tabular import ClockedModel, TabularModel
from ...policies.view import View, describe_actions, describe_space
from .files import to_npz
from .run import Run, is_toy_text, read_run
from .seats import names_a_seat, problem_of_seat
from .zoo import is_zoo_run, read_zoo_run


def _one_for_each(observations: Array, choices: Array) -> Array | None:
    """Return a row for each observation; None if choices also depend on the step or the masks."""
    twin = np.resize(first_alike(observations), len(choices))
    return np.unique(twin) if np.array_equal(choices, choices[twin]) else None


def _statistics(scaling: Any) -> dict[str, Any]:
    """Return a `VecNormalize`'s statistics of observations. A dict's have its keys in front."""
    if scaling is None or not scaling.norm_obs:
        return {}
    kept = scaling.obs_rms
    parts = {f"{key}.": rms for key, rms in kept.items()} if isinstance(kept, dict) else {"": kept}
    found: dict[str, object] = {}
    for prefix, rms in parts.items():
        found |= {f"{prefix}mean": rms.mean, f"{prefix}var": rms.var}
    return found | {"epsilon": scaling.epsilon, "clip_obs": scaling.clip_obs}


def model_files(policy: PolicyAdapter) -> dict[str, bytes]:
    """Return the files that hold a policy's networks."""
    files, model = {}, policy.source
    if (zipped := policy.zipped()) is not None:
        files["model.zip"] = zipped
        if statistics := _statistics(model.get_vec_normalize_env()):
            files["vecnormalize.npz"] = to_npz(statistics)
    elif not isinstance(model, TabularModel) and (weights := weights_of(model)):
        files["weights.npz"] = to_npz(weights)
    return files


def table_files(policy: PolicyAdapter, choices: Array | None) -> dict[str, bytes]:
    """Return the file of a policy's table, if any. `choices`, by row, stand in for users' code."""
    if isinstance(model := policy.source, SeatPolicies) and not any(p.remembers for p in model):
        listed = ((s, pair) for s, each in enumerate(model) for pair in each.as_arrays().items())
        return {"model.npz": to_npz({f"{name}_{seat}": each for seat, (name, each) in listed})}
    if isinstance(model, TabularModel):
        arrays = {"q": model.q.astype(np.float32), "actions": model.actions}
    elif choices is not None:
        arrays = {"actions": choices}
    else:
        return {}
    problem = policy.view.problem
    every = problem.interface.observations(problem.states)
    kept: Array | slice | None = slice(None)
    if not problem.interface.shows_state or problem.objective.stages > 1:
        kept = _one_for_each(every, arrays["actions"])
    if kept is None:
        return {}
    arrays = {k: each[kept] for k, each in arrays.items()}
    if isinstance(model, ClockedModel):
        if _one_for_each(every, model.columns) is None:  # its masks tell it more
            return {}
        arrays["by_stage"] = model.by_stage[:, model.columns[kept]]
        arrays["horizon"] = np.array(model.horizon)
    return {"model.npz": to_npz({"observations": every[kept], **arrays})}


def describe_spaces(view: View) -> tuple[str, str]:
    """Return the observation space and the action space in words, as a run stores them."""
    return describe_space(view.observation_space), describe_actions(view.action_space)


@contextmanager
def _loading(path: Path) -> Iterator[None]:
    """Turn any error in loading a model into one that says what to do."""
    try:
        yield
    except NeedsCode as error:
        raise InputError(
            f"{path} is not loaded: {error}. If you trust it, load it in Python, as with "
            f"PPO.load({str(path)!r}), and pass the model to exactgym.evaluate."
        ) from None
    except Exception as error:
        why = str(error).partition("\n")[0]
        raise InputError(
            f"{path} is not a model that can be loaded ({why}). Give a zip written by "
            "model.save(), or a run folder."
        ) from None


def _restore_network(path: Path, run: Run, problem: Problem) -> object:
    from ...agents.sb3 import build_for_weights
    from ...policies.files.sb3 import load_weights

    model = build_for_weights(problem, str(run.algorithm), run.agent_settings)
    with _loading(path):
        load_weights(model, path, run.exploration_rate)
    return model


def _looked_up(view: View, lookup: Lookup, choices: Array, observations: object) -> object:
    chosen = choices[lookup.find(read_batch(view.observation_space, observations)[0])]
    space = view.action_space
    return unpack(space, all_actions(space)[chosen]) if chosen.dtype.kind == "i" else chosen


def _restore_table(path: Path, run: Run, problem: Problem) -> object:
    with _loading(path), np.load(path, allow_pickle=False) as stored:
        lookup, actions, q = Lookup(stored["observations"]), stored["actions"], stored.get("q")
        by_stage = stored.get("by_stage")
        if by_stage is not None:
            horizon = whole("horizon", stored["horizon"].item(), 1)
            if by_stage.shape[1:] != actions.shape or not 1 <= len(by_stage) <= horizon:
                raise ValueError(f"by_stage has the shape {by_stage.shape}")
    rows = lookup.find(problem.interface.observations(problem.states))
    if (rows < 0).any():
        where = problem.index.describe(int(rows.argmin()))
        raise InputError(
            f"This run's table has no entry for {where}. Use the settings that it was trained with."
        )
    if q is None or "gamma" not in run.agent_settings:
        return partial(_looked_up, View.of(problem), lookup, actions)
    gamma = number("This run's agent_settings.gamma", run.agent_settings["gamma"])
    q = q[rows].astype(np.float64)
    if by_stage is None:
        return TabularModel(problem, q, gamma, actions[rows])
    return ClockedModel(problem, q, gamma, horizon, by_stage, rows, actions[rows].copy)


def _restore_seats(path: Path, problem: Problem) -> SeatPolicies | None:
    """Return the policies of all the seats, if that is what a table's file holds."""
    with _loading(path), np.load(path, allow_pickle=False) as stored:
        count, names = len(stored.files) // 3, ("observations", "legal", "probabilities")
        if "probabilities_0" not in stored:
            return None
        tables = [[stored[f"{name}_{seat}"] for name in names] for seat in range(count)]
    seated = whole_game(problem.game) if is_mixed(problem) else None
    if seated is not None and len((game := seated.game).seats) == count:
        with suppress(InputError, ValueError):
            policies = []
            for seat, (observations, legal, probabilities) in enumerate(tables):
                numbering, is_own = game.seats[seat].numbering, game.mover == seat
                numbers = numbering.numbers_of(observations)
                shape = len(numbers), len(game.seats[seat].actions)
                is_whole = np.isin(game.observed[is_own], numbers).all()
                is_sound = (probabilities >= 0).all() and np.allclose(
                    probabilities.sum(-1), 1, 0, 1e-9
                )
                if is_whole and is_sound and legal.shape == probabilities.shape == shape:
                    policies.append(MixedPolicy(numbering, numbers, legal, probabilities))
            if len(policies) == count:
                return SeatPolicies(policies)
    raise InputError(
        f"The policies in {path} are for the seats of another game. Use the game and settings that "
        "they were trained with, and name a seat."
    )


def _restore(folder: Path, run: Run, problem: Problem) -> object:
    """Return a run's policy, for a problem that has the spaces that it was trained for."""
    if "model.npz" in run.files and (seats := _restore_seats(folder / "model.npz", problem)):
        return seats
    found, problem = describe_spaces(View.of(problem)), problem.unlimited
    if found != run.spaces:
        raise InputError(
            f"The run in {folder} was trained on {run.game} for the spaces "
            f"{' and '.join(run.spaces)}, but this game's are {' and '.join(found)}. Use the game "
            "and settings that it was trained with."
        )
    if (agent := CATALOG.get(run.algorithm or "")) and not agent.is_tabular:
        return _restore_network(folder / "model.zip", run, problem)
    if "model.npz" in run.files:
        return _restore_table(folder / "model.npz", run, problem)
    raise InputError(
        f"The run in {folder} holds the scores of {run.agent} but no policy that can be "
        "restored without its code. Train it again, or use its model.zip or weights.npz if it has "
        "one."
    )


def under_wrappers(problem: Problem, statistics: Path | None, frames: int = 1) -> Any:
    """Return a vector of `problem` under a saved `VecNormalize`, and then a frame stack."""
    from ...envs.sb3_vector import GameVecEnv
    from ...policies.files.sb3 import under_saved_wrappers

    return under_saved_wrappers(GameVecEnv(problem, 64), statistics, frames)


def under_frame_stack_of(folder: Path, problem: Problem) -> object:
    """Return `problem` under the frame stack of a built-in agent's run, if it had one."""
    run = read_run(folder)
    frames = run.agent_settings.get("frame_stack", 1) if run.algorithm else 1
    if whole("This run's agent_settings.frame_stack", frames, 1) == 1:
        return problem
    from ...capture.training.as_trained import stacked_env

    return stacked_env(problem, frames)


def load_policy(path: Path, problem: Problem) -> Any:
    """Return the policy in a run folder, ours or RL Zoo's, or in a bare zip."""
    if is_zoo_run(path):
        zoo = read_zoo_run(path)
        model = load_policy(zoo.model, problem)
        if zoo.statistics is not None:  # so that it is refused wherever those are not applied
            model._vec_normalize_env = under_wrappers(problem, zoo.statistics)
        return model
    if path.is_dir():
        return _restore(path, read_run(path), problem)
    if not path.exists():
        raise InputError(f"There is no run folder or model file at {path}. Check the path.")
    from ...policies.files.sb3 import load_zip

    with _loading(path):
        return load_zip(path)


def _trained_problem(run: Run, env: object) -> Problem:
    """Return the problem that a run was trained on, given the environment that a user names again.

    A run of someone's environment was trained with its wrappers built into the problem, and a run
    of a game was trained without any. Where the game's name does not say which, the spaces do.
    """
    if "seat" in run.settings:
        env = with_a_seat(env, run.settings["seat"])
    view = view_of(env)
    if run.game in GAMES or not (view.wrappers or view.mask):
        return view.problem
    if describe_spaces(View.of(view.problem)) != run.spaces:
        return named_problem(env, {})
    with suppress(InputError):  # then no run was trained on it either
        if describe_spaces(View.of(wrapped := named_problem(env, {}))) == run.spaces:
            return wrapped
    return view.problem


def load_run(folder: str | PathLike[str], env: object = None) -> Any:
    """Return a stored run's trained policy.

    Nothing is unpickled or imported, so a stranger's run is safe.

    Args:
        folder: a run folder, as `exactgym train` or a study writes one.
        env: the environment that it was trained on, or its name. By default the game that the run
            names, if that is one of ours or of Gymnasium's toy-text environments.

    Returns:
        A policy that `evaluate` takes: an SB3 model, a tabular model, or a function that looks up
        what your own agent did in each state. A model that was trained with a `frame_stack` acts
        under `VecFrameStack`, as after `train`.

    Raises:
        InputError: if the run is damaged, was trained for other spaces, needs `env`, or holds no
            policy that can be restored without its code.
    """
    run = read_run(folder := Path(folder))
    if env is not None:
        return _restore(folder, run, _trained_problem(run, env))
    if is_toy_text(run.game):
        settings = {name: each for name, each in run.settings.items() if name != "render_mode"}
        return _restore(folder, run, named_problem(run.game, settings))
    if run.game not in GAMES:
        raise InputError(f"This run's game is {run.game}, which is not imported for you. Pass env.")
    if names_a_seat(GAMES[run.game].game, run.settings):
        return _restore(folder, run, problem_of_seat(run.game, run.settings))
    settings = run.settings | ({"opponent": "random"} if "opponent" in run.settings else {})
    return _restore(folder, run, problem_for(run.game, settings))
