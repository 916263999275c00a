"""Keeping wrappers from recording and from learning while we play in them.

Each function returns the attributes to give a wrapper meanwhile.
"""

import time
from functools import partial
from typing import Any

from .roles import stepping_methods
from .stack import inner_of

Fields = dict[str, Any]


def _forward(inner: object, method: str, *args: object, **named: object) -> object:
    return getattr(inner, method)(*args, **named)


def stepped_past(wrapper: object, inner: object = None) -> Fields:
    """Return methods that only step and reset what is inside the wrapper, or `inner` if given."""
    inner = inner_of(wrapper) if inner is None else inner
    return {name: partial(_forward, inner, name) for name in stepping_methods(wrapper)}


def frozen(layer: object) -> Fields:
    """Return the switches that stop the running statistics of a normaliser, if it is one."""
    if "ret_rms" in vars(layer):  # SB3's
        return {"training": False}
    return {"_update_running_mean": False} if "_update_running_mean" in vars(layer) else {}


def silenced(layer: object) -> Fields:
    """Return what keeps a layer from drawing, and a monitor from writing or refusing a reset."""
    own, quiet = vars(layer), {"results_writer": None, "allow_early_resets": True}
    fields: Fields = {name: value for name, value in quiet.items() if name in own}
    return fields | {"render_mode": None} if own.get("render_mode") == "human" else fields


def _reset(monitor: Any, **arguments: object) -> object:
    monitor.running_return, monitor.running_length = 0.0, 0
    return monitor.env.reset(**arguments)


def _step(monitor: Any, keywords: tuple[str, ...], started: float, action: object) -> object:
    result = _, reward, terminated, truncated, info = monitor.env.step(action)
    monitor.running_return += float(reward)
    monitor.running_length += 1
    if terminated or truncated:
        info["episode"] = {
            "r": round(monitor.running_return, 6),
            "l": monitor.running_length,
            "t": round(time.time() - started, 6),
            **{key: info[key] for key in keywords},
        }
    return result


def with_running_totals(monitor: Any) -> Fields:
    """Return methods by which SB3's `Monitor` gives `info["episode"]` during a capture.

    Its own add up a list of rewards, which would make a state of each history.
    """
    step = partial(_step, monitor, monitor.info_keywords, monitor.t_start)
    return {"step": step, "reset": partial(_reset, monitor)}
