"""Tables, value iteration and policy evaluation, and analytic optima that use none of those."""

from .builtin.circles import equal_area_circles
from .builtin.dice_duel import dice_duel
from .builtin.fencing_relay import relay_optimum, relay_order, relay_orders
from .builtin.time_trial import time_trial_optimum, time_trial_value

__all__ = [
    "dice_duel",
    "equal_area_circles",
    "relay_optimum",
    "relay_order",
    "relay_orders",
    "time_trial_optimum",
    "time_trial_value",
]
