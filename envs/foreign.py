"""Someone's environment as a name stands for it: a Gymnasium id, a class or a function."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import find_highest_version, load_env_creator, parse_env_id

from ..core.checks import InputError, typed_chances, unknown, whole
from ..core.user_code import blame


def registered_id(name: str) -> str | None:
    """Return the Gymnasium id that `name` spells, with the latest version if it has none."""
    try:
        namespace, title, version = parse_env_id(name)
    except gym.error.Error:
        return None
    if version is None and (latest := find_highest_version(namespace, title)) is not None:
        name = f"{name}-v{latest}"
    return name if name in gym.registry else None


def parameters_of(function: Callable[..., object]) -> tuple[dict[str, Any], bool]:
    """Return the default of each named parameter, and whether any other keyword is taken too."""
    taken = inspect.signature(function).parameters.values()
    named = {p.name: p.default for p in taken if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    return named, any(p.kind is p.VAR_KEYWORD for p in taken)


@dataclass(frozen=True)
class Foreign:
    """Someone's environment before it is made.

    Attributes:
        maker: its Gymnasium id, its class, or a function that makes it.
    """

    maker: str | Callable[..., Any]

    @property
    def name(self) -> str:
        return self.maker if isinstance(self.maker, str) else self.maker.__name__

    def _creator(self) -> Any:
        creator = gym.spec(self.maker).entry_point if isinstance(self.maker, str) else self.maker
        try:
            return load_env_creator(creator) if isinstance(creator, str) else creator
        except (ImportError, gym.error.Error) as error:
            raise InputError(f"{self.name} cannot be made: {error}") from None

    def _parameters(self) -> tuple[dict[str, Any], bool]:
        """Return `parameters_of` the creator, following `**kwargs` to a class's bases."""
        creator = self._creator()
        bases = creator.__mro__[:-1] if isinstance(creator, type) else ()
        inits = [
            partial(vars(base)["__init__"], None) for base in bases if "__init__" in vars(base)
        ]
        found: dict[str, Any] = {}
        for function in inits or [creator]:
            named, takes_any = parameters_of(function)
            found = named | found
            if not takes_any:
                break
        return found, takes_any

    def takes(self, name: str) -> bool:
        """Return whether it has a setting of that name itself."""
        return name in self._parameters()[0]

    def defaults(self) -> dict[str, Any]:
        """Return the defaults of its own settings, and of two that any environment takes."""
        spec = gym.spec(self.maker) if isinstance(self.maker, str) else None
        ours = {"max_episode_steps": spec and spec.max_episode_steps, "discount": 1.0}
        return ours | self._parameters()[0] | (spec.kwargs if spec else {})

    def make(self, settings: Mapping[str, Any]) -> tuple[Any, float | None]:
        """Return the environment, and the discount that `settings` ask for."""
        own, takes_any = self._parameters()
        given = typed_chances(settings, own)
        known = self.defaults()
        if not takes_any and (wrong := [name for name in given if name not in known]):
            raise unknown("setting", wrong[0], known)
        discount = None if "discount" in own else given.pop("discount", None)
        is_id, limit = isinstance(self.maker, str), None
        if "max_episode_steps" in given and (is_id or "max_episode_steps" not in own):
            limit = given.pop("max_episode_steps")
            limit = -1 if limit in (None, -1) else whole("max_episode_steps", limit, 1)
        try:
            if isinstance(self.maker, str):
                return gym.make(self.maker, max_episode_steps=limit, **given), discount
            env = self.maker(**given)
            return env if limit in (None, -1) else gym.wrappers.TimeLimit(env, limit), discount
        except InputError:
            raise
        except Exception as error:
            why = blame(error) or f"{type(error).__name__}: {error}"
            raise InputError(
                f"{self.name} cannot be made with the settings {given} ({why})."
            ) from error
