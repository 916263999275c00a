"""Other names for what is in `real`."""

from .real import Real as Uniform
from .real import uniform

__all__ = ["Uniform", "uniform"]
