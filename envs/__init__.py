"""Gymnasium, vector and PettingZoo environments. Importing this registers the games' ids."""

from typing import Any

from .registry import register

__all__ = ["make_aec_env", "register"]


def make_aec_env(game: Any, render_mode: str | None = None, **settings: Any) -> Any:
    """A two-player game as a PettingZoo AEC environment, by name, id or class."""
    from .aec import GameAECEnv

    return GameAECEnv(game, render_mode, **settings)
