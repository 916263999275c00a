"""One environment of a native vector, as `get_attr`, `set_attr` and `call` reach it."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Protocol

from ..core.checks import InputError
from ..games.explicit import ExplicitMDP
from . import render
from .batch import Batch
from .problems import defaults
from .registry import as_game, is_game


class Vector(Protocol):
    """What the members read from their vector environment."""

    render_mode: str | None


class Members:
    """The attributes and methods of each environment in a batch, which has no object for each.

    `source` is the game as it was given, whose settings cannot be set.
    """

    def __init__(self, vector: Vector, batch: Batch, source: object) -> None:
        self._vector, self._batch, self._source = vector, batch, source
        self._stored: dict[str, list[Any]] = {}  # the user's own, by environment
        self._spaces = batch.spaces()

    def _attributes(self) -> dict[str, object]:
        """Return the attributes that all the environments have alike."""
        limit = self._batch.limit
        return {
            "observation_space": self._spaces[0],
            "action_space": self._spaces[1],
            "metadata": render.METADATA,
            "render_mode": self._vector.render_mode,
            "random_starts": self._batch.simulator.random_starts,
            "spec": None,
        } | ({"_max_episode_steps": limit} if limit else {})

    def _methods(self) -> dict[str, Callable[..., list[Any]]]:
        """Return their methods. Each takes a list of environments, and gives a result for each."""
        simulator, mode = self._batch.simulator, self._vector.render_mode
        masks = {"action_masks": lambda envs: list(simulator.masks()[envs])}
        return ({} if simulator.problem.box else masks) | {
            "render": partial(render.frames, simulator, mode),
            "get_wrapper_attr": lambda envs, name: self.get(name, envs),
            "has_wrapper_attr": lambda envs, name: [self.has(name)] * len(envs),
            "set_wrapper_attr": self._set_each,
        }

    def _offered(self) -> list[str]:
        return [*self._attributes(), *self._methods(), *self._stored]

    def has(self, name: str) -> bool:
        return name in self._offered()

    def get(self, name: str, envs: Iterable[int]) -> list[Any]:
        """Return each one's attribute. A method comes bound to its one environment."""
        if name in self._stored:
            return [self._stored[name][i] for i in envs]
        if name in self._methods():
            return [partial(self._call_one, name, i) for i in envs]
        if name not in (attributes := self._attributes()):
            raise AttributeError(f"{name}: these environments offer {', '.join(self._offered())}.")
        return [attributes[name] for _ in envs]

    def _call_one(self, name: str, i: int, /, *args: object, **options: object) -> Any:
        return self.call(name, [i], *args, **options)[0]

    def call(
        self, name: str, envs: Iterable[int], /, *args: object, **options: object
    ) -> list[Any]:
        """Return each one's result of a method; or its attribute, if that cannot be called."""
        if method := self._methods().get(name):
            return method(list(envs), *args, **options)
        return [each(*args, **options) if callable(each) else each for each in self.get(name, envs)]

    def _set_each(self, envs: list[int], name: str, value: object) -> list[bool]:
        self.set(name, dict.fromkeys(envs, value))
        return [True] * len(envs)

    def _is_fixed(self, name: str) -> bool:
        """Return whether setting it would seem to change the rules, which are listed already."""
        game = self._batch.problem.game
        if isinstance(game, ExplicitMDP) and game.is_foreign:  # its code may read anything
            return True
        source = as_game(self._source)
        names = {*game.settings(), *(defaults(source) if is_game(source) else ())}
        names |= {*self._attributes(), *self._methods(), "max_episode_steps", "_max_episode_steps"}
        return name in names or any(hasattr(each, name) for each in (game, source, self._vector))

    def set(self, name: str, values: dict[int, Any]) -> None:
        """Apply `random_starts` or `render_mode`, or keep an attribute of the user's own.

        `values` are by the number of the environment.
        """
        if name in ("random_starts", "render_mode"):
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
