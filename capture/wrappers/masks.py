"""Finding the action masks that an environment gives."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ...core.arrays import Array
from .stack import library_owner

KEY = "action_mask"


def masks_given(method: Callable[[], Any] | None, observation: Any, info: Any) -> Array | None:
    """Return one environment's masks as a flat array of flags, or None if it gives none.

    They come from its `action_masks` method, else from the observation, else from `info`. Those of
    a `MultiDiscrete` action lie part after part, as in sb3-contrib.
    """
    holders = (each for each in (observation, info) if isinstance(each, Mapping))
    given = method() if method else next((each[KEY] for each in holders if KEY in each), None)
    if given is None:
        return None
    by_part = given if isinstance(given, tuple | list) else [given]
    return np.concatenate([np.asarray(each).ravel() for each in by_part]).astype(bool)


def is_taxi(bare: Any) -> bool:
    """Whether its masks are those of Gymnasium's Taxi.

    They only say which actions change the state, so they bind nothing.
    """
    return library_owner(getattr(bare, KEY, None)) == "TaxiEnv"
