"""Environments that carry a transition table, `P`, which is used if they really play by it."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from ..core.arrays import Array, Floats, Ints, offsets
from ..core.checks import InputError
from ..core.heap import Field
from ..core.loaded import loaded
from ..exact.problems.from_rules import GameProblem
from ..exact.tables.beliefs import Outcomes
from ..exact.tables.build import build_table
from ..games.captured import CapturedMDP
from ..games.explicit import ExplicitMDP
from ..games.from_tables import list_transitions
from .cache.memo import remembered
from .calls.driver import TERMINATED, Crash, Driver, Percept, explaining
from .calls.options import Options
from .chance.branches import Branches
from .chance.runs import Runs
from .chance.signals import Refusal
from .mappings.single import STATE, KnownTable
from .search.api import capture
from .search.assemble import grid_of
from .search.real_play import Mismatch, Model, check_by_play
from .state.sandbox import Attempt
from .wrappers.masks import is_taxi
from .wrappers.roles import is_library_code, library_class
from .wrappers.stack import Stack

_TOY_TEXT = ("FrozenLakeEnv", "TaxiEnv", "CliffWalkingEnv")


def holder_of_p(stack: Stack) -> Any:
    """Return the outermost layer with a `P` of its own over `Discrete` spaces, or None."""
    for layer in reversed(stack.layers):
        if "P" in getattr(layer, "__dict__", ()) or hasattr(type(layer), "P"):
            both = (getattr(layer, name, None) for name in ("observation_space", "action_space"))
            fits = all(isinstance(space, spaces.Discrete) and space.start == 0 for space in both)
            return layer if fits and hasattr(layer, "P") else None
    return None


def _is_toy_text(env: object) -> bool:
    """Return whether it is one of Gymnasium's that sample their `P`, with no method replaced."""
    stock = [loaded("gymnasium.envs.toy_text", name) for name in _TOY_TEXT]
    methods = filter(callable, (*vars(type(env)).values(), *vars(env).values()))
    return library_class(env) is type(env) in stock and all(map(is_library_code, methods))


def _listed_start(stack: Stack) -> Floats:
    """Return the probability of each state being the one that `reset` gives."""
    driver = Driver(stack, with_masks=False)

    def work(attempt: Attempt) -> Array:
        base, start = attempt.snapshots.take(0), np.zeros(stack.env.observation_space.n)

        def reset() -> object:
            attempt.snapshots.restore(base, 0)
            percept = driver.reset()
            attempt.check()
            return percept.observation

        for (state,), prob in Branches(Runs(attempt.chance, reset)).probs.items():
            start[state] = prob
        return start

    try:
        return driver.listing(work, Options.max_states)
    except (Crash, Refusal, IndexError):
        raise InputError(
            f"{stack.name} does not say how it starts. Give it `initial_state_distrib`, an array "
            "with each state's probability."
        ) from None


def _read(stack: Stack) -> ExplicitMDP:
    """Return the game that `P` and the start describe."""
    env, names = stack.env, ("initial_state_distrib", "isd")
    given = (getattr(layer, name, None) for layer in reversed(stack.layers) for name in names)
    start = next((each for each in given if each is not None), None)
    sizes = int(env.observation_space.n), int(env.action_space.n)
    game = list_transitions(env.P, *sizes, _listed_start(stack) if start is None else start)
    return replace(game, is_foreign=True, grid=grid_of(stack.bare, env.observation_space))


def _model(game: ExplicitMDP, limit: int | None) -> Model:
    """Return what real play should show, if it goes by `game`."""
    (states, actions), starts = game.mask.shape, np.flatnonzero(game.start)
    order = np.flatnonzero(game.prob)  # they are in the order of their choices
    counts = np.append(np.bincount(game.choice[order], minlength=states * actions), len(starts))
    outcomes = Outcomes(
        states,
        actions,
        offsets(counts),
        np.append(game.prob[order], game.start[starts]),
        np.append((game.successor + states * game.ends)[order], starts),
        np.append(game.reward[order], np.zeros(len(starts))),
    )
    percepts = [Percept((s,), None, ending) for ending in (None, TERMINATED) for s in range(states)]
    return Model(outcomes, percepts, limit)


def _agrees(table: ExplicitMDP, found: CapturedMDP, limit: int | None) -> bool:
    """Return whether each captured state has just the outcomes of its observation in `table`."""
    observed, actions = found.numbering.observations[found.observation_ids], len(table.actions)
    has_own_clock = found.limit != limit or found.steps is not None or found.truncated.any()
    is_outside = observed.min() < 0 or observed.max() >= len(table.start)
    if has_own_clock or is_outside or found.raises.any() or found.noise is not None:
        return False
    gap: dict[Any, float] = defaultdict(float)
    for choice, *outcome, p in zip(*_columns(found, observed), strict=True):
        gap[choice, *outcome] += p
    rows = defaultdict(list)
    for row, state in enumerate(observed[: len(found.mask)].tolist()):
        rows[state].append(row)
    for choice, *outcome, p in zip(*_columns(table, np.arange(len(table.start))), strict=True):
        for row in rows[choice // actions]:
            gap[row * actions + choice % actions, *outcome] -= p
    start = np.bincount(observed, found.start, len(table.start))
    return max(*map(abs, gap.values()), *np.abs(start - table.start)) <= 2e-13


def _columns(game: ExplicitMDP, observed: Ints) -> list[list[Any]]:
    """Return the choice, next observation, reward, ending and probability of each outcome."""
    listed = game.choice, observed[game.successor], game.reward, game.ends, game.prob
    return [each.tolist() for each in listed]


def _with_masks_of(found: CapturedMDP, table: ExplicitMDP) -> ExplicitMDP | None:
    """Return `table` with the masks that a capture met; None if its states do not fix them."""
    if found.masks is None:
        return table
    rows = len(found.mask)
    states, given = found.numbering.observations[found.observation_ids[:rows]], found.masks[:rows]
    masks, legal = np.ones((2, *table.mask.shape), dtype=bool)
    masks[states], legal[states] = given, found.mask
    if not np.array_equal(masks[states], given):
        return None
    return replace(table, mask=legal, masks=masks, masks_bind=found.masks_bind, forfeit=0.0)


def _hidden(stack: Stack, varying: frozenset[Field], game: CapturedMDP) -> frozenset[Field]:
    """Return the fields that vary, but for `s` if that is the number of the state."""
    rows, numbers = len(game.mask), game.variables.get(STATE)
    observed = game.numbering.observations[game.observation_ids[:rows]]
    is_number = numbers is not None and np.array_equal(numbers[:rows], observed)
    state = {Field(type(stack.env), STATE)}
    return varying - state if is_number else varying | state


def _played_by(stack: Stack) -> tuple[KnownTable | None, set[Field]]:
    """Return the table `P` once it is checked, and the fields that had no effect on that.

    The table is None if `P` is not sound, or if `step` does something else.
    """
    env, kind, is_toy_text = stack.env, type(stack.env), _is_toy_text(stack.env)
    if is_toy_text and getattr(env, "fickle_passenger", False):  # which its `P` leaves out
        return None, set()
    try:
        table = _read(stack)
        build_table(table)  # it checks the probabilities
    except InputError:
        return None, set()
    driver = Driver(stack, with_masks=False)
    try:
        checked = check_by_play(driver, _model(table, stack.limit))
    except Mismatch:
        return None, set()
    except Crash:
        if driver.has_masks:  # it may be for a masked action, which a capture allows
            return None, set()
        raise
    note = f"The table P of {stack.name} was {checked}."
    unused: set[Field] = set()
    if is_toy_text:
        hidden = {Field(kind, "lastaction"), Field(kind, "taxi_orientation")}
        if is_taxi(env):
            masks = np.array([env.action_mask(s) for s in table.labels], dtype=bool)
            table = replace(table, masks=masks, masks_bind=False)
    else:
        try:
            captured = capture(stack, Options())
        except InputError as error:
            if driver.has_masks and stack.action_masks is None:  # only its steps show them
                raise
            note += f" That is all, since its step cannot be followed: {str(error).split('. ')[0]}."
            steady = {"P", "observation_space", "action_space", "spec", "render_mode"}
            hidden = {Field(kind, name) for name in {*vars(env), STATE} - steady}
        else:
            found = captured.problem.captured
            assert found is not None
            unused, hidden = set(captured.unused), set(_hidden(stack, captured.varying, found))
            masked = _with_masks_of(found, table) if _agrees(table, found, stack.limit) else None
            if masked is None:
                return None, unused
            table = masked
            note += " It also agrees with a capture of every step."
    problem = GameProblem(replace(table, note=note, info_keys=frozenset(driver.info_keys)))
    types = frozenset(driver.reward_types)
    return KnownTable(problem, stack.limit, frozenset(hidden), types), unused


def p_table(holder: object) -> KnownTable | None:
    """Return the problem of a layer with a `P`; None if it does not play by that."""
    stack = Stack(holder)
    if stack.has_step:
        with explaining(stack.name):
            try:
                return remembered(stack, "P", None, lambda: _played_by(stack))
            except Crash as crash:
                if not isinstance(crash.__cause__, NotImplementedError):  # a stub is no step
                    raise
    note = f"The table P of {stack.name} was taken as given: there is no step to check it by."
    problem = GameProblem(replace(_read(stack), note=note))
    return KnownTable(problem, stack.limit)
