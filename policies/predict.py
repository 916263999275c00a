"""Policies that are objects with Stable-Baselines3's `predict`."""

import inspect
from collections.abc import Callable

from ..core.user_code import takes
from .answers import Output
from .base import not_exact
from .functions import PredictAdapter as PredictAdapter  # PENDING
from .view import View


def _takes_any_keyword(function: Callable[..., object]) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(function).parameters.values())


def has_predict(source: object) -> bool:
    """Return whether it acts by SB3's `predict`. A network may have another method of that name."""
    predict = getattr(source, "predict", None)
    if predict is None:
        return False
    return not callable(source) or takes(predict, "deterministic") or _takes_any_keyword(predict)


def adapt(source: object, view: View, deterministic: bool, output: Output) -> PredictAdapter | None:
    """Return the adapter of an object with `predict`."""
    if not has_predict(source):
        return None
    if not (deterministic or output):
        raise not_exact(
            f"deterministic=False needs the action distribution of {type(source).__name__}, which "
            "predict() only samples from. Pass a function that returns its probabilities."
        )
    return PredictAdapter(source, view, deterministic, output)
