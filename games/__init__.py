"""Rules: frozen dataclasses in plain NumPy, with no randomness and no Gymnasium."""

from ..core.checks import InputError
from .base import Gauge, Layout, Outcome, VectorGame
from .builtin.continuous_race import ContinuousDiceRace
from .builtin.dice_duel import DiceDuel
from .builtin.dice_race import DiceRace
from .builtin.fencing_relay import FencingRelay
from .builtin.goalie_pull import GoaliePull
from .builtin.pig import Pig
from .builtin.time_trial import TimeTrial
from .game import Game

__all__ = [
    "ContinuousDiceRace",
    "DiceDuel",
    "DiceRace",
    "FencingRelay",
    "Game",
    "Gauge",
    "GoaliePull",
    "InputError",
    "Layout",
    "Outcome",
    "Pig",
    "TimeTrial",
    "VectorGame",
]
