"""Gymnasium, vector and PettingZoo environments. Importing this registers the games' ids."""

from typing import TYPE_CHECKING

from .registry import Rules, register

if TYPE_CHECKING:
    from .zoo import GameAECEnv, GameParallelEnv

__all__ = ["make_aec_env", "make_parallel_env", "register"]


def make_aec_env(
    game: str | Rules, render_mode: str | None = None, **settings: object
) -> "GameAECEnv":
    """Make a PettingZoo AEC environment of one of our games, with a player in each of two seats.

    The agents are `"player_0"` and `"player_1"`. Each sees the game from its own side, and its
    `info` has an `"action_mask"`. Where both move at the same time, `"player_1"` is not shown what
    `"player_0"` has just chosen.

    Args:
        game: the relay, the time trial or a finite game of two players, as its class or any name
            that the command line takes.
        render_mode: `"ansi"`, `"rgb_array"` or None.
        **settings: the game's settings, but not `opponent`.

    Returns:
        The environment.

    Raises:
        InputError: if the game is of another kind, a setting is wrong, or PettingZoo is not
            installed.
    """
    from .zoo import aec_env_for

    return aec_env_for(game, render_mode, settings)


def make_parallel_env(
    game: str | Rules, render_mode: str | None = None, **settings: object
) -> "GameParallelEnv":
    """Make a PettingZoo Parallel environment of the dice duel or the relay.

    Args:
        game: as for `make_aec_env`.
        render_mode: as for `make_aec_env`.
        **settings: as for `make_aec_env`.

    Returns:
        The environment, with the agents, spaces and masks of `make_aec_env`'s.

    Raises:
        InputError: if the players do not always move at the same time, or as `make_aec_env` does.
    """
    from .zoo import GameParallelEnv, aec_env_for

    return GameParallelEnv(aec_env_for(game, render_mode, settings))
