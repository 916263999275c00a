"""A stand-in for SB3's `Monitor`, for wrappers around one that read its `info["episode"]`."""

from .recorders import silenced, with_running_totals


def keep_totals(monitor: object, is_listed: bool) -> None:
    """Have it report episodes and write no file. In real play it runs its own code."""
    vars(monitor).update(silenced(monitor) | (with_running_totals(monitor) if is_listed else {}))
