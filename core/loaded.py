"""Naming another library's class without importing it: whoever has an instance has done that."""

import sys
from typing import Any


class _NotLoaded:
    """The class of no object."""


def loaded(module: str, name: str) -> Any:
    """Return a module's class if the module has been imported, or else a class with no instance."""
    return getattr(sys.modules.get(module), name, _NotLoaded)
