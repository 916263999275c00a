"""Copies of the environments that a vector keeps in other processes, with all their wrappers.

Each worker pickles its environment, and also plays a copy of it for a moment. The copy that arrives
here must play alike, or else something that it depends on stayed behind, such as a module's global.
The workers' own environments are never stepped.
"""

import copyreg
import pickle
import sys
from copy import deepcopy
from io import BytesIO
from typing import Any

import cloudpickle
import gymnasium as gym
from gymnasium.utils import EzPickle
from gymnasium.utils.env_checker import data_equivalence

from ..core.checks import InputError
from ..core.randomness import seeded_globally
from ..core.spaces import Env
from ..envs.simulators.base import watched_by
from .calls.driver import explaining
from .random_play import random_play
from .state.sandbox import Sandbox
from .wrappers.masks import own_mask_method
from .wrappers.roles import Role, role_of
from .wrappers.stack import Stack

COMPARED_STEPS = 100
_LOANED = "_exactgym_send_copy"  # the attribute that a worker's environment has for one call


def _set_fields(layer: object, fields: dict[str, object]) -> None:
    vars(layer).update(fields)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, thing: Any) -> Any:
        is_recorder = isinstance(thing, gym.Wrapper) and role_of(thing) is Role.RECORDS
        if is_recorder and own_mask_method(thing) is None:  # it may hold an open file
            return gym.Wrapper, (thing.env,)
        if isinstance(thing, EzPickle):  # which would forget all that was set since it was made
            new = copyreg.__newobj__  # type: ignore[attr-defined]
            return new, (type(thing),), vars(thing), None, None, _set_fields
        reduced = super().reducer_override(thing)
        if isinstance(thing, type) and reduced is not NotImplemented and len(reduced) > 2:
            # A class is sent whole. Without its id, it does not overwrite the receiver's own.
            make, (*arguments, _, extra), *rest = reduced
            return make, (*arguments, None, extra), *rest
        return reduced


def pickled_whole(env: Env) -> bytes:
    """Pickle `env` with its wrappers and their functions, but without those that only record."""
    file = BytesIO()
    _Pickler(file).dump(env)
    return file.getvalue()


@watched_by(None)
def _trace(pickled: bytes) -> list[object]:
    """Return the observations, rewards, endings and errors of a fresh copy in random play."""
    env = pickle.loads(pickled)
    env.unwrapped.render_mode = None
    stack = Stack(env)
    with explaining(stack.name), Sandbox(stack.layers).borrowed(), seeded_globally(0):
        return [
            type(result).__name__ if isinstance(result, Exception) else deepcopy(result[:-1])
            for result in random_play(env, COMPARED_STEPS)
        ]


def _send_copy() -> tuple[bytes, list[object]] | str:
    """Run in a worker: return its environment and `_trace` of that, or else why not.

    Neither library hands a worker's environment to a function, so it is read from the loop that
    calls this one. An error must not escape, since it would end the worker.
    """
    loop = sys._getframe(1)
    if not loop.f_globals["__name__"].startswith(("gymnasium.", "stable_baselines3.")):
        return "its workers run a loop of their own"
    try:
        env = loop.f_locals["env"]
        for layer in Stack(env).layers:
            vars(layer).pop(_LOANED, None)
        pickled = pickled_whole(env)
        return pickled, _trace(pickled)
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def _out_of_reach(why: str) -> InputError:
    return InputError(
        "The environments of this vector are in other processes, and cannot be copied here "
        f"({why}). Make them in this process, as DummyVecEnv and SyncVectorEnv do."
    )


def worker_copies(vector: Any) -> list[Env]:
    """Return a copy of each environment of an `AsyncVectorEnv` or a `SubprocVecEnv`."""
    if vector.closed:
        raise _out_of_reach("it is closed")
    if getattr(vector, "waiting", False):
        raise _out_of_reach("it is in the middle of a step")
    vector.set_attr(_LOANED, _send_copy)
    call = vector.call if isinstance(vector, gym.vector.AsyncVectorEnv) else vector.env_method
    copies = []
    for answer in call(_LOANED):
        if isinstance(answer, str):
            raise _out_of_reach(answer)
        pickled, played_there = answer
        try:
            copies.append(pickle.loads(pickled))
        except Exception as error:
            raise _out_of_reach(f"{type(error).__name__}: {error}") from None
        if not data_equivalence(_trace(pickled), played_there, exact=True):
            raise _out_of_reach("a copy plays otherwise in this process")
    return copies
