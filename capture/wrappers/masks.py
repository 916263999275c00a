"""Finding the action masks that an environment gives."""

from collections.abc import Callable, Mapping

import numpy as np

from ...core.arrays import Bools
from .roles import loaded, runs

KEY = "action_mask"


def masks_given(
    method: Callable[[], object] | None, observation: object, info: object
) -> Bools | None:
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


def is_taxi(bare: object) -> bool:
    """Return whether its masks are those of Gymnasium's Taxi.

    They only say which actions change the state, so they bind nothing.
    """
    taxi = loaded("gymnasium.envs.toy_text.taxi", "TaxiEnv")
    return runs(getattr(bare, KEY, None), getattr(taxi, KEY, None))


def own_mask_method(wrapper: object) -> object:
    """Return a wrapper's `action_masks`, but not one that it would find inside; else None."""
    return vars(wrapper).get("action_masks", getattr(type(wrapper), "action_masks", None))
