"""A stand-in for SB3's `Monitor`, for wrappers around one that read its `info["episode"]`.

The real one adds up a list of rewards, which would make a state of each history.
"""

import time
from functools import partial
from typing import Any


def _reset(monitor: Any, **arguments: Any) -> Any:
    monitor.running_return, monitor.running_length = 0.0, 0
    return monitor.env.reset(**arguments)


def _step(monitor: Any, keywords: tuple[str, ...], started: float, action: Any) -> Any:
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


def keep_totals(monitor: Any, is_listed: bool) -> None:
    """Have it report episodes and write no file. In real play it runs its own code."""
    vars(monitor).update(results_writer=None, allow_early_resets=True)
    if is_listed:
        step = partial(_step, monitor, monitor.info_keywords, monitor.t_start)
        vars(monitor).update(step=step, reset=partial(_reset, monitor))
