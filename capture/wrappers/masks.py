"""Finding the action masks that an environment gives."""

from collections.abc import Callable, Mapping

from ...core.actions import flat_masks
from ...core.arrays import Bools
from ...core.loaded import loaded
from ...core.spaces import Space
from .roles import runs

KEY = "action_mask"


def masks_given(
    method: Callable[[], object] | None, observation: object, info: object, space: Space
) -> Bools | None:
    """Return one environment's `flat_masks` for the actions of `space`, or None if it gives none.

    They come from its `action_masks` method, else from the observation, else from `info`.
    """
    holders = (each for each in (observation, info) if isinstance(each, Mapping))
    given = method() if method else next((each[KEY] for each in holders if KEY in each), None)
    return None if given is None else flat_masks(space, given)


def is_taxi(bare: object) -> bool:
    """Return whether its masks are those of Gymnasium's Taxi.

    They only say which actions change the state, so they bind nothing.
    """
    taxi = loaded("gymnasium.envs.toy_text.taxi", "TaxiEnv")
    return runs(getattr(bare, KEY, None), getattr(taxi, KEY, None))


def own_mask_method(wrapper: object) -> object:
    """Return a wrapper's `action_masks`, but not one that it would find inside; else None."""
    return vars(wrapper).get("action_masks", getattr(type(wrapper), "action_masks", None))
