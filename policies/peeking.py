"""Refusing a policy that reads an environment's state, since nobody is stepping that one."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from copy import deepcopy
from itertools import islice, pairwise
from typing import Any

import gymnasium as gym
import numpy as np

from ..core.arrays import Array
from ..core.checks import InputError
from ..core.entropy import GeneratorStates, reseed
from ..core.heap import Heap, is_sealed
from ..core.taps import Tap, tapping
from .audit import Checks, comparable, differing
from .base import Answer
from .holdings import Holdings
from .view import View

MASKS = 4  # states that are asked about, each with another mask
ENVS = 4  # of those that the policy uses, so many are moved
STEPS, EVERY = 128, 4  # of random play, and how often the policy is asked
REPEATS = 12  # so that a policy with fresh randomness is not blamed by chance
SPACES = ("observation_space", "action_space")
TABLE = 2**14  # bytes, from which an attribute is taken for rules and not for state


@contextmanager
def _holding(env: Any, fields: dict[str, Any]) -> Iterator[None]:
    """Meanwhile `env` has these attributes, and its own are out of harm's way."""
    own = vars(env)
    env.__dict__ = fields
    try:
        yield
    finally:
        env.__dict__ = own


def _is_table(value: Any) -> bool:
    return sys.getsizeof(value) >= TABLE


def _copy(env: Any) -> Any:
    """It shares the tables of `env`."""
    return deepcopy(env, {id(each): each for each in vars(env).values() if _is_table(each)})


def _fields_of_copy(env: Any, seed: int) -> dict[str, Any]:
    """With its generators seeded, so that two copies differ only in their state."""
    twin = _copy(env)
    if is_sealed(type(twin)):  # ours
        state = twin.get_state()
        twin.reset(seed=seed)
        twin.set_state(state)
    twin.np_random = twin.np_random  # it is made when first asked for
    twin.action_space.seed(seed)
    for generator in Heap(
        [[each for each in vars(twin).values() if not _is_table(each)]]
    ).generators:
        reseed(generator, seed)
    return vars(twin)


def _random_play(env: Any) -> list[Any]:
    """Copies of `env` at some moments of play; as many as could be made."""
    moments = []
    with suppress(Exception):
        twin = deepcopy(env)
        vars(twin)["render_mode"] = None
        twin.reset(seed=0)
        twin.action_space.seed(0)
        for step in range(STEPS):
            if step % EVERY == 0:
                moments.append(_copy(twin))
            if any(twin.step(twin.action_space.sample())[2:4]):
                twin.reset()
    return moments


class _Trial:
    """Each question is put to the policy as it was at first."""

    def __init__(self, heap: Heap, view: View, ask: Callable[[Array], Answer]) -> None:
        self._view, self._ask = view, ask
        self._generators, self._held = GeneratorStates.of(heap), Holdings(heap)
        self._remembers = True  # until it is seen not to; putting a large table back is slow

    def restore(self) -> None:
        self._held.restore()
        self._generators.restore()

    def _answer(self, row: int) -> Array | None:
        with suppress(Exception):  # scoring it will show any fault of its own
            return comparable(self._ask(self._view.problem.states[:, [row]]))
        return None

    def _masks_read(self, envs: list[Any], row: int) -> list[Any]:
        """Empty for a planner, which steps an environment itself."""
        masks, steps = list[Any](), list[Any]()
        taps: list[Tap] = []
        for env in envs:
            taps.append((env, "action_masks", lambda m, *_: masks.append(np.ravel(m).tolist())))
            taps.append((env, "step", lambda result, *_: steps.append(result)))
        with tapping(taps):
            self._answer(row)
        return [] if steps else masks

    def reads_stale_masks(self, envs: list[Any]) -> bool:
        """Whether it reads the same masks in states whose masks differ."""
        envs = [each for each in envs if hasattr(each, "action_masks")]
        if not envs:
            return False
        masks = self._view.masks(self._view.problem.states)
        rows = np.unique(masks, axis=0, return_index=True)[1][:MASKS]
        first, *others = (self._masks_read(envs, row) for row in rows)
        return bool(first and others) and all(each == first for each in others)

    def _answer_with(self, row: int, *swaps: tuple[Any, dict[str, Any]]) -> Array | None:
        if self._remembers:
            self._held.restore()
        self._generators.restore()
        with ExitStack() as stack:
            for env, fields in swaps:
                stack.enter_context(_holding(env, fields))
            return self._answer(row)

    def uses(self, *envs: Any) -> bool:
        """Whether it fails when they keep only their spaces, which is all that most need."""
        emptied = [(env, {k: v for k, v in vars(env).items() if k in SPACES}) for env in envs]
        return self._answer_with(0, *emptied) is None

    def _tells_apart(self, env: Any, seed: int, moments: tuple[Any, Any]) -> bool:
        """Whether it gives one answer at one moment and another at the other, every time."""
        row = int(np.random.default_rng(seed).integers(self._view.problem.states.shape[1]))
        first: list[Any] = []
        for _ in range(REPEATS):
            pair = [self._answer_with(row, (env, _fields_of_copy(each, seed))) for each in moments]
            first = first or pair
            if not _differ(*pair) or any(map(_differ, first, pair)):
                return False
        return True

    def goes_by_state(self, env: Any) -> bool:
        """Whether its answer to one observation changes with where `env` stands."""
        moments = _random_play(env)
        self._answer_with(0)
        self._remembers = self._held.have_changed()
        return any(self._tells_apart(env, *question) for question in enumerate(pairwise(moments)))


def _differ(a: Array | None, b: Array | None) -> bool:
    return a is not None and b is not None and bool(differing(a, b, Checks().rounding))


def refuse_peeking(heap: Heap, view: View, ask: Callable[[Array], Answer]) -> None:
    """`heap` is what the policy holds, and `ask` gives its answers in some states."""
    envs = [each for each in heap.objects if issubclass(type(each), gym.Env | gym.vector.VectorEnv)]
    if not envs:
        return
    bare = [each for each in envs if isinstance(each, gym.Env) and each.unwrapped is each]
    trial = _Trial(heap, view, ask)
    try:
        if trial.reads_stale_masks(envs):
            raise InputError(
                "The policy calls an environment's action_masks(), but that environment is not "
                "stepped while the policy is scored, so those masks are of some other state. Give "
                "the policy an argument named `action_masks`, or pass the maskable model itself."
            )
        used = filter(trial.uses, bare if bare and trial.uses(*bare) else [])
        for env in filter(trial.goes_by_state, islice(used, ENVS)):
            raise InputError(
                f"The policy's answers depend on the state of a {type(env).__name__} that it "
                "holds, but that environment is not stepped while the policy is scored. Go by the "
                "observation and an argument named `action_masks`. A planner must first put its "
                "game in the observed state: in one of ours, game.set_state(game.state_of(seen))."
            )
    finally:
        trial.restore()
