"""The Gymnasium environment."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from ..core.arrays import Array
from ..core.checks import InputError
from ..core.spaces import read_batch
from ..exact.actions import BoxActions
from ..exact.export import Transitions
from ..exact.problem import Problem
from ..games.captured import CapturedMDP
from ..games.matrices.read import read_matrices
from . import render
from .problems import problem_for
from .simulators.base import Simulator, State, stream_from
from .simulators.dispatch import simulator_for_env

# The names of the fields of a `GameEnv` that change in play, for code that inspects fields by name.
SIMULATOR_FIELD, SEEDED_BY_FIELD, OVER_FIELD = "_simulator", "_seeded_by", "_over"


class GameEnv(gym.Env[Any, Any]):
    """Any exactgym game. Each game's page in `docs/games` gives its rules, settings and spaces."""

    metadata = render.METADATA

    def __init__(
        self, game: Any, render_mode: str | None = None, random_starts: float = 0.0, **settings: Any
    ) -> None:
        self.render_mode = render.checked_mode(render_mode)
        self._problem = problem_for(game, settings)
        self._simulator = simulator_for_env(self._problem, 1, random_starts)
        self.observation_space = self._problem.interface.observation_space
        self.action_space = self._problem.interface.action_space
        self._seeded_by: np.random.Generator | None = None
        self._over = False

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "P"}

    def _info(self) -> dict[str, Any]:
        masked = self._problem.game.masked
        return {"action_mask": self.action_masks().astype(np.int8)} if masked else {}

    def _observation(self) -> Any:
        seen = self._simulator.observe_each()[0]
        return int(seen) if isinstance(seen, np.integer) else seen

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=int(seed) if isinstance(seed, np.integer) else seed)
        if self._seeded_by is not self.np_random:
            self._seeded_by = self.np_random
            self._simulator.streams[0] = stream_from(self.np_random)
        self._simulator.reset(options=options)
        self._over = False
        return self._observation(), self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._over:
            raise gym.error.ResetNeeded("This episode is over. Call reset() before another step.")
        reward, done = self._simulator.step([action])
        self._over = bool(done[0])
        cut = self._simulator.truncates and bool(self._simulator.truncated()[0])
        return self._observation(), float(reward[0]), self._over and not cut, cut, self._info()

    def action_masks(self) -> Array:
        """Which actions are legal now. A masked one forfeits the game."""
        space = self._problem.action_space
        if isinstance(space, BoxActions):
            raise InputError(
                f"A Box action has no masks. Set {space.discrete_setting} for discrete actions."
            )
        return self._simulator.masks()[0]

    def get_state(self) -> State:
        """Where this episode is, as a hashable for `set_state`. It holds no random numbers."""
        return self._simulator.saved()._replace(is_over=self._over)

    def set_state(self, state: State) -> Any:
        """Go on from `state`, and give its observation. Wrappers such as a time limit stay put."""
        if not (isinstance(state, State) and self._simulator.restore(state)):
            raise InputError(
                f"state is {state!r}. Give one from get_state() or state_of() of this game, or "
                'start from a label with reset(options={"state": ...}).'
            )
        self._over = state.is_over
        return self._observation()

    def state_of(self, observation: Any) -> State:
        """The state that gives this observation, for a planner that is only shown that."""
        game, (batch, single) = self._problem.game, read_batch(self.observation_space, observation)
        if not single:
            raise InputError(f"That is a batch of {len(batch)} observations. Give one.")
        if isinstance(game, CapturedMDP):
            return self._simulator.state_at(np.array(game.only_state_showing(observation)))
        return self._simulator.state_at(self._problem.state_showing(batch)[:, 0])

    def render(self) -> Any:
        return render.frames(self._simulator, self.render_mode)[0]

    @cached_property
    def P(self) -> Transitions:
        """The transition table, as Gymnasium's toy-text environments offer it."""
        if self._problem.tabular is None:
            raise AttributeError("P: this game is not finite, so it has no transition table.")
        return Transitions(self._problem.tabular)

    @property
    def initial_state_distrib(self) -> Array:
        """The chance of each of `P`'s states being an episode's first."""
        return self.P.start()


# These are functions, since an attribute could shadow one that a user's wrapper looks up by name.


def problem_of(env: GameEnv) -> Problem:
    """Return the problem that `env` plays."""
    return env._problem


def simulator_of(env: GameEnv) -> Simulator:
    """Return the simulator that holds `env`'s episode."""
    return env._simulator


def set_simulator(env: GameEnv, simulator: Simulator, *, is_seeded: bool = False) -> None:
    """Have `env` play on `simulator`, which its next reset seeds unless it `is_seeded`."""
    env._simulator, env._seeded_by = simulator, env.np_random if is_seeded else None


@contextmanager
def playing(env: GameEnv, problem: Problem) -> Iterator[None]:
    """Have `env` play `problem` meanwhile, on a new simulator."""
    before = env._problem, env._simulator
    env._problem, env._simulator = problem, simulator_for_env(problem, 1)
    try:
        yield
    finally:
        env._problem, env._simulator = before


def from_arrays(
    P: Any,
    R: Any,
    discount: float,
    start: Any = 0,
    *,
    terminal: Any = None,
    layout: str | None = None,
) -> gym.Env[Any, Any]:
    """An environment from matrices, dense or sparse.

    A reward of minus infinity or a row of zeros marks an action as unavailable. It is masked, and
    taking it ends the episode with a forfeit.

    Args:
        P: shape (actions, states, states), or one matrix for each action. It may also be
            (states, actions, states).
        R: shape (states,), (states, actions), or as `P`.
        discount: from 0 to 1.
        start: a state's number, or a probability for each state.
        terminal: the states whose entry ends the episode, as numbers or a boolean mask. Their
            rows of `P`, of `R` and of a policy are not read.
        layout: "actions" or "states", for the first axis of `P`, and of `R` if that is by outcome.
            It is needed only for one array with as many states as actions, whose two readings
            differ.
    """
    return GameEnv(read_matrices(P, R, discount, start, terminal, layout))
