"""What a capture is asked to do."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from ..chance.paths import Draw


@dataclass(frozen=True)
class Options:
    """The arguments of `from_env`, and what we add for environments that we know.

    Attributes:
        key_covers: for a key of ours, the only fields that it is for. It holds in mid-step too.
        situation: for code that we have read, all of the bare environment that the rest of a call
            depends on at a draw, or None.
        survey: is given the driver before a search. It may refuse, or tell it what is state.
    """

    key: Callable[[Any], Hashable] | None = None
    seeds: tuple[int, ...] | None = None
    max_states: int = 500_000
    workers: int = 1
    key_covers: tuple[str, ...] | None = None
    situation: Callable[[Any, Draw], Hashable] | None = None
    survey: Callable[[Any], None] | None = None
