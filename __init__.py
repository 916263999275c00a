"""Reinforcement-learning environments that come with their exact answers."""

from importlib import import_module as _import_module
from importlib.metadata import version as _version
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from exactgym.envs import make_aec_env, register
from exactgym.games import Game, InputError, Outcome, VectorGame

if _TYPE_CHECKING:
    from exactgym.agents.callback import ExactCallback
    from exactgym.agents.training import train
    from exactgym.capture.fast_copies import from_env, make_vec_env
    from exactgym.core.limits import InexactWarning
    from exactgym.envs.single import from_arrays
    from exactgym.evaluation.api import evaluate, exploitability, solve, to_arrays, tournament
    from exactgym.evaluation.result import Evaluation
    from exactgym.evaluation.rollout.collect import collect
    from exactgym.evaluation.rollout.estimate import Estimate, estimate
    from exactgym.evaluation.rollout.record import RecordRegret
    from exactgym.evaluation.solution import Solution
    from exactgym.experiments.reports.export import load_results
    from exactgym.experiments.store.checkpoints import load_run

__all__ = [
    "Estimate",
    "Evaluation",
    "ExactCallback",
    "Game",
    "InexactWarning",
    "InputError",
    "Outcome",
    "RecordRegret",
    "Solution",
    "VectorGame",
    "collect",
    "estimate",
    "evaluate",
    "exploitability",
    "from_arrays",
    "from_env",
    "load_results",
    "load_run",
    "make_aec_env",
    "make_vec_env",
    "register",
    "solve",
    "to_arrays",
    "tournament",
    "train",
]
__version__ = _version("exactgym")

# These need Numba, torch or pandas, so they are imported on first use.
_HOMES = {
    "agents.callback": ["ExactCallback"],
    "agents.training": ["train"],
    "core.limits": ["InexactWarning"],
    "envs.api": ["from_env", "make_vec_env"],
    "envs.single": ["from_arrays"],
    "evaluation.api": ["evaluate", "exploitability", "solve", "to_arrays", "tournament"],
    "evaluation.play.collect": ["collect"],
    "evaluation.play.estimate": ["Estimate", "estimate"],
    "evaluation.play.record": ["RecordRegret"],
    "evaluation.result": ["Evaluation"],
    "evaluation.solution": ["Solution"],
    "experiments.reports.export": ["load_results"],
    "experiments.store.checkpoints": ["load_run"],
}


def __getattr__(name: str) -> _Any:
    if name in ("exact", "plot", "testing"):
        return _import_module(f"exactgym.{name}")
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(_import_module(f"exactgym.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module 'exactgym' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
