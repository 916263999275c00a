"""Reinforcement-learning environments that come with their exact answers.

`__init__.pyi` lists the public names. Each is imported on first use, since some need Numba, torch
or pandas.
"""

from importlib import metadata as _metadata

import lazy_loader as _lazy_loader

from . import envs as envs  # registers the games' ids with Gymnasium

__getattr__, __dir__, _names = _lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in ("exact", "games", "plot", "testing")]
__version__ = _metadata.version("exactgym")
