"""One environment of a native vector, as `get_attr`, `set_attr` and `call` reach it."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from ..core.arrays import Array
from ..core.checks import InputError
from ..exact.actions import BoxActions
from ..games.explicit import ExplicitMDP
from . import render
from .batch import Batch
from .problems import defaults
from .registry import find_game, is_game

_SHARED = ("random_starts", "render_mode")  # these can be set, for all the environments at once
_METHODS = ("action_masks", "render", "get_wrapper_attr", "has_wrapper_attr", "set_wrapper_attr")


class Members:
    """The attributes and methods of each environment in a batch, which has no object for each."""

    def __init__(self, vector: Any, batch: Batch, source: Any) -> None:
        """`vector` holds the render mode. `source` is the game, as it was given."""
        self._vector, self._batch, self._source = vector, batch, source
        self._stored: dict[str, list[Any]] = {}  # the user's own, by environment
        self._spaces = batch.spaces()

    def _attributes(self) -> dict[str, Any]:
        """Those that all the environments have alike."""
        limit = self._batch.limit
        return {
            "observation_space": self._spaces[0],
            "action_space": self._spaces[1],
            "metadata": render.METADATA,
            "render_mode": self._vector.render_mode,
            "random_starts": self._batch.simulator.random_starts,
            "spec": None,
        } | ({"_max_episode_steps": limit} if limit else {})

    def _has_method(self, name: str) -> bool:
        has_masks = not isinstance(self._batch.problem.action_space, BoxActions)
        return name in _METHODS and (name != "action_masks" or has_masks)

    def has(self, name: str) -> bool:
        return name in self._stored or name in self._attributes() or self._has_method(name)

    def get(self, name: str, indices: Iterable[int]) -> list[Any]:
        """A method comes bound to its one environment."""
        if name in self._stored:
            return [self._stored[name][i] for i in indices]
        if self._has_method(name):
            return [partial(self._call_one, name, i) for i in indices]
        if name not in (attributes := self._attributes()):
            offered = ", ".join(filter(self.has, [*attributes, *_METHODS, *self._stored]))
            raise AttributeError(f"{name}: these environments offer {offered}.")
        return [attributes[name] for _ in indices]

    def _call_one(self, name: str, i: int, *args: Any, **options: Any) -> Any:
        return self.call(name, [i], *args, **options)[0]

    def call(self, name: str, indices: Iterable[int], /, *args: Any, **options: Any) -> list[Any]:
        """Each one's result; or its attribute, if that cannot be called."""
        if not self._has_method(name):
            found = self.get(name, indices)
            return [each(*args, **options) if callable(each) else each for each in found]
        return getattr(self, f"_{name}")(list(indices), *args, **options)

    def _action_masks(self, indices: list[int]) -> list[Array]:
        return list(self._batch.simulator.masks()[indices])

    def _render(self, indices: list[int]) -> list[Any]:
        frames = self._batch.frames(self._vector.render_mode)
        return [frames[i] for i in indices]

    def _get_wrapper_attr(self, indices: list[int], name: str) -> list[Any]:
        return self.get(name, indices)

    def _has_wrapper_attr(self, indices: list[int], name: str) -> list[bool]:
        return [self.has(name)] * len(indices)

    def _set_wrapper_attr(self, indices: list[int], name: str, value: Any) -> list[bool]:
        self.set(name, dict.fromkeys(indices, value))
        return [True] * len(indices)

    def _is_fixed(self, name: str) -> bool:
        """Whether setting it would seem to change the rules, which are listed already."""
        game = self._batch.problem.game
        if (
            isinstance(game, ExplicitMDP) and game.is_foreign
        ):  # someone's environment may read anything
            return True
        source = find_game(self._source).game if isinstance(self._source, str) else self._source
        names = {*game.settings(), *(defaults(source) if is_game(source) else ()), *_METHODS}
        names |= {*self._attributes(), "max_episode_steps", "_max_episode_steps"}
        return name in names or any(hasattr(each, name) for each in (game, source, self._vector))

    def set(self, name: str, values: dict[int, Any]) -> None:
        """`random_starts` and `render_mode` take effect, and a name of the user's own is kept.

        Args:
            values: by the number of the environment.
        """
        if name in _SHARED:
            value: Any = next(iter(values.values()), None)
            if len(values) < self._batch.count or any(each != value for each in values.values()):
                raise InputError(
                    f"These environments share one {name}. Give one value, and leave out indices."
                )
            if name == "render_mode":
                self._vector.render_mode = render.checked_mode(value)
            else:
                self._batch.simulator.set_random_starts(value)
        elif self._is_fixed(name):
            raise InputError(f"{name} is fixed once an environment is made. Make a new one.")
        else:
            stored = self._stored.setdefault(name, [None] * self._batch.count)
            for i, value in values.items():
                stored[i] = value
