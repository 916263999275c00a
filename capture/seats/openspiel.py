"""Reading an OpenSpiel game: its size from a sample, then its tree, and a check by real play.

Each history is a state of its own, since OpenSpiel's policies may tell all of them apart.
"""

import math
import random
from collections.abc import Iterator
from itertools import chain

import numpy as np
from gymnasium import spaces

from ...core.arrays import Array, Floats, Ints
from ...core.checks import InputError
from ...core.spaces import Numbering, Space
from ...games.openspiel import (
    SIMULTANEOUS,
    Game,
    OpenSpielSource,
    State,
    Turn,
    Walk,
    room,
    too_large,
)
from ...games.seated import Seat, SeatedMDP

SAMPLE = 200  # histories of each length, from which the size is estimated
CHECKED_STEPS = 1_000
NAMED_ALIKE = 3_000  # information states in which the names of actions are compared


def _moves(state: State) -> list[list[int]]:
    """Return the actions of chance or of the mover; where seats move together, those of each."""
    if not state.is_simultaneous_node():
        return [state.legal_actions()]
    return [state.legal_actions(seat) or [0] for seat in range(state.num_players())]


def _apply(state: State, picks: list[int]) -> State:
    if state.is_simultaneous_node():
        state.apply_actions(picks)
    else:
        state.apply_action(picks[0])
    return state


def _check_size(game: Game) -> None:
    """Refuse a game that is too large, from a sample of the histories of each length.

    Each sample is drawn from the children of the one before, so their mean number of children
    estimates how the tree grows (Knuth, 1975; Rubinstein, 2013).
    """
    rng, sample, width, turns, moves = random.Random(0), [game.new_initial_state()], 1.0, 0.0, 0
    while sample:
        turns += width * sum(not state.is_chance_node() for state in sample) / len(sample)
        if (size := max(turns, width)) > 2 * room(game):
            about = f"{float(f'{size:.2g}'):,.0f}"
            raise too_large(game, f"within {moves} moves it has reached about {about} histories")
        live = [(state, _moves(state)) for state in sample if not state.is_terminal()]
        children = [math.prod(map(len, each)) for _, each in live]
        width, moves = width * sum(children) / len(sample), moves + 1
        drawn = rng.choices(live, children, k=min(SAMPLE, 4 * sum(children))) if live else []
        sample = [_apply(state.clone(), list(map(rng.choice, each))) for state, each in drawn]


def _random_play(game: Game, rng: random.Random) -> Iterator[tuple[State, list[int]]]:
    """Play one episode. Yield each state with what is then done, and at last the final one."""
    state = game.new_initial_state()
    while not state.is_terminal():
        if state.is_chance_node():
            picks = rng.choices(*zip(*state.chance_outcomes(), strict=True))
        else:
            picks = list(map(rng.choice, _moves(state)))
        yield state, picks
        _apply(state, picks)
    yield state, []


def _seat(
    game: Game, walk: Walk, seat: int, tensors: Array, names: dict[int, set[str]]
) -> tuple[Seat, Ints]:
    """Return a seat, and the number of the observation in each of its information states.

    Observation 0 is that of an ending. Where the game has no tensor, an observation is a number.
    """
    space: Space
    if walk.tensor is None:
        observations, shown = np.arange(len(tensors) + 1), np.arange(len(tensors) + 1)
        space = spaces.Discrete(len(observations))
    else:
        tensors = np.vstack([np.zeros((1, tensors.shape[1]), np.float32), tensors + np.float32(0)])
        rows = tensors.view(f"V{4 * tensors.shape[1]}")[:, 0]
        _, first, shown = np.unique(rows, return_index=True, return_inverse=True)
        observations = tensors[first]
        space = spaces.Box(tensors.min(), max(tensors.max(), 1), tensors.shape[1:], np.float32)
    count = game.num_distinct_actions()
    is_fixed = all(len(each) == 1 for each in names.values())
    words = (min(names[a]) if is_fixed and a in names else f"action {a}" for a in range(count))
    return Seat(
        f"player_{seat}", Numbering(space, spaces.Discrete(count), observations), (*words,)
    ), shown


def _check_kind(game: Game) -> None:
    kind = game.get_type()
    if kind.chance_mode.name == "SAMPLED_STOCHASTIC" or kind.dynamics.name == "MEAN_FIELD":
        why = "is a mean-field game" if kind.dynamics.name == "MEAN_FIELD" else "samples its chance"
        raise InputError(f"{game} {why}, so its tree cannot be read. Choose one with chance nodes.")
    shows = (name for name in dir(kind) if name.startswith(("provides_inf", "provides_obs")))
    if not any(getattr(kind, name) for name in shows):
        raise InputError(f"{game} shows its players nothing. Give it an observation.")


def _listed(game: Game, walk: Walk) -> SeatedMDP:
    count, width = walk.seats, game.num_distinct_actions()
    names, known = [dict[int, set[str]]() for _ in range(count)], 0
    for turn, number in walk.turns():
        for action in turn.state.legal_actions(turn.seat) if number == known else ():
            if number < NAMED_ALIKE or action not in names[turn.seat]:
                name = turn.state.action_to_string(turn.seat, action)
                names[turn.seat].setdefault(action, set()).add(name)
        known = len(walk.told)
    if not known:
        raise InputError(f"{game} never asks for an action. Choose a game that does.")

    owners, keys, tensors, actions = zip(*walk.told, strict=True)
    owner, legal = np.array(owners), np.zeros((known, width), dtype=bool)
    legal[np.arange(known).repeat(list(map(len, actions))), list(chain.from_iterable(actions))] = (
        True
    )
    observations = np.frombuffer(b"".join(tensors), np.float32).reshape(known, len(tensors[0]) // 4)
    told, paid = np.array(walk.told_by_state), np.append(*walk.paid).reshape(-1, count)
    seats, shown = list[Seat](), np.zeros(paid.shape, np.int64)
    for seat, own in enumerate(owner == np.arange(count)[:, None]):
        made, numbers = _seat(game, walk, seat, observations[own], names[seat])
        seats.append(made)
        shown[:, seat] = numbers[0]
        shown[: len(told), seat] = numbers[(own.cumsum() * own)[told]]
    state, successor, prob = np.array(walk.state), np.array(walk.successor), np.array(walk.prob)
    successor = np.where(successor < 0, len(told) - 1 - successor, successor)
    choice = (state * width + walk.action)[state >= 0]
    order = np.flatnonzero(state >= 0)[np.argsort(choice, kind="stable")]
    return SeatedMDP.of(
        legal[told],
        prob[order],
        successor[order],
        choice=np.sort(choice),
        start=np.bincount(successor[state < 0], prob[state < 0], len(paid)),
        seats=tuple(seats),
        mover=owner[told],
        paid=paid,
        shown=shown,
        cut=np.zeros(paid.shape, dtype=bool),
        flags=legal[told],
        told=told,
        source=OpenSpielSource(game, list(keys)),
    )


def _outcomes(listed: SeatedMDP, state: int, action: int) -> list[int]:
    choice = state * listed.mask.shape[1] + action
    return listed.successor[slice(*listed.choice.searchsorted([choice, choice + 1]))].tolist()


def _check_by_play(game: Game, walk: Walk, listed: SeatedMDP) -> int:
    """Hold the listing to episodes that change one state in place. Return how many were played.

    Each must show observations, and end with returns, that some path of the listing has too.
    """
    rng, steps, episodes = random.Random(1), 0, 0
    while steps < CHECKED_STEPS:
        paths: dict[int, Floats] = {
            at: listed.paid[at] for at in np.flatnonzero(listed.start).tolist()
        }
        for state, picks in _random_play(game, rng):
            steps, player = steps + 1, state.current_player()
            movers = range(walk.seats) if player == SIMULTANEOUS else [player] * (player >= 0)
            for seat, action in zip(movers, picks, strict=False):
                if state.legal_actions(seat):
                    told = walk.told.get(walk.key(Turn(state, seat)))
                    paths = {
                        after: earned + listed.paid[after]
                        for at, earned in paths.items()
                        if at < len(listed.mask) and listed.told[at] == told
                        for after in _outcomes(listed, at, action)
                    }
        ends = (earned for at, earned in paths.items() if at >= len(listed.mask))
        if not any(np.abs(earned - state.returns()).max() < 1e-9 for earned in ends):
            raise InputError(
                f"{game} does not play as its tree was read, after the actions {state.history()}. "
                "Its states may share data when they are cloned, or draw numbers of their own."
            )
        episodes += 1
    return episodes


def read_openspiel(game: Game) -> SeatedMDP:
    """Return the listing of a `pyspiel.Game`.

    Raises:
        InputError: if it has no explicit chance, is too large, or does not play as it was read.
    """
    _check_kind(game)
    _check_size(game)
    listed = _listed(game, walk := Walk(game))
    episodes = _check_by_play(game, walk, listed)
    listed._set(note=f"The tree was read from {game} and checked against {episodes:,} episodes.")
    return listed
