"""Rules: frozen dataclasses in plain NumPy, with no randomness and no Gymnasium."""

from .base import Outcome, VectorGame
from .checks import InputError
from .continuous_race import ContinuousDiceRace
from .dice_race import DiceRace
from .duel import DiceDuel
from .goalie import GoaliePull
from .pig import Pig
from .plain import Game
from .relay import FencingRelay
from .time_trial import TimeTrial

__all__ = [
    "ContinuousDiceRace",
    "DiceDuel",
    "DiceRace",
    "FencingRelay",
    "Game",
    "GoaliePull",
    "InputError",
    "Outcome",
    "Pig",
    "TimeTrial",
    "VectorGame",
]
