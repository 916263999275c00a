"""Gymnasium, vector and PettingZoo environments. Importing this registers the games' ids."""

from typing import TYPE_CHECKING

from .registry import Rules, register

if TYPE_CHECKING:
    from .aec import GameAECEnv

__all__ = ["make_aec_env", "register"]


def make_aec_env(
    game: str | Rules, render_mode: str | None = None, **settings: object
) -> "GameAECEnv":
    """Make a PettingZoo AEC environment of a game in which two players take turns.

    The agents are `"player_0"` and `"player_1"`. Each sees what it would in the Gymnasium
    environment, from its own side, and its `info` has an `"action_mask"`.

    Args:
        game: a finite game of two players, as its class or any name that the command line takes.
        render_mode: `"ansi"`, `"rgb_array"` or None.
        **settings: the game's settings, but not `opponent`.

    Returns:
        The environment.

    Raises:
        InputError: if the game is of another kind, a setting is wrong, or PettingZoo is not
            installed.
    """
    from .aec import GameAECEnv

    return GameAECEnv(game, render_mode, **settings)
