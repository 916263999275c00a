"""Reading an OpenSpiel game through its own chance nodes. Each history is a state of its own.

Nothing here imports OpenSpiel: whoever has one of its games has done that.
"""

import math
import random
from array import array
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from gymnasium import spaces

from ..core.arrays import Array, Floats, Ints
from ..core.checks import InputError
from ..core.limits import MEMORY_VARIABLE, memory_limit
from ..core.progress import show_progress
from ..core.spaces import Numbering, Space
from .seated import Seat, SeatedMDP, Source

Game: TypeAlias = Any  # pyspiel.Game
State: TypeAlias = Any  # pyspiel.State
CHANCE, SIMULTANEOUS, TERMINAL = -1, -2, -4  # as OpenSpiel numbers those players
BYTES_A_HISTORY, BYTES_AN_ACTION = 700, 60  # with the stages and the seats' tables
PROBES, SURELY = 30, 1e7  # episodes in an estimate of the size; and times the limit, for one alone
CHECKED_STEPS = 1_000
NAMED_ALIKE = 3_000  # information states in which the names of actions are compared


class Turn(NamedTuple):
    """A seat that is to act in a state. Where seats move together, `picks` are those before it."""

    state: State
    seat: int
    picks: tuple[int, ...] = ()


def _turn_at(state: State, picks: tuple[int, ...], seats: int) -> Turn | None:
    """Return the next seat that has a pick to make at a simultaneous node, if any has."""
    for seat in range(len(picks), seats):
        if state.legal_actions(seat):
            return Turn(state, seat, picks + (0,) * (seat - len(picks)))
    return None


def _arrivals(state: State, prob: float, seats: int) -> list[tuple[float, Turn]]:
    """Return the turns and endings that chance leads to from a state, with their probabilities."""
    player = state.current_player()
    if player == CHANCE:
        outcomes = (pair for pair in state.chance_outcomes() if pair[1] > 0)
        return [each for a, p in outcomes for each in _arrivals(state.child(a), prob * p, seats)]
    turn = _turn_at(state, (), seats) if player == SIMULTANEOUS else Turn(state, player)
    return [(prob, turn)] if turn else _arrivals(_after_picks(state, (), seats), prob, seats)


def _after_picks(state: State, picks: tuple[int, ...], seats: int) -> State:
    after = state.clone()
    after.apply_actions([*picks, *[0] * (seats - len(picks))])
    return after


def _after(turn: Turn, action: int, seats: int, is_joint: bool) -> list[tuple[float, Turn]]:
    """Return what can follow a seat's action."""
    if not is_joint:
        return _arrivals(turn.state.child(action), 1.0, seats)
    if following := _turn_at(turn.state, picks := (*turn.picks, action), seats):
        return [(1.0, following)]
    return _arrivals(_after_picks(turn.state, picks, seats), 1.0, seats)


def _random_play(game: Game, rng: random.Random) -> Iterator[tuple[State, list[int], float]]:
    """Play one episode. Yield each state, what is then done, and among how many ways it was."""
    state, seats = game.new_initial_state(), range(game.num_players())
    while not state.is_terminal():
        if state.is_chance_node():
            actions, probs = zip(*state.chance_outcomes(), strict=True)
            picks = rng.choices(actions, probs)
            yield state, picks, 1 / probs[actions.index(picks[0])]
            state.apply_action(picks[0])
        elif state.is_simultaneous_node():
            legal = [state.legal_actions(seat) or [0] for seat in seats]
            yield state, (picks := list(map(rng.choice, legal))), math.prod(map(len, legal))
            state.apply_actions(picks)
        else:
            actions = state.legal_actions()
            yield state, (picks := [rng.choice(actions)]), len(actions)
            state.apply_action(picks[0])
    yield state, [], 1


def _room(game: Game) -> int:
    """Return the most histories that fit in memory."""
    return int(memory_limit() / (BYTES_A_HISTORY + BYTES_AN_ACTION * game.num_distinct_actions()))


def _too_large(game: Game, size: str) -> InputError:
    return InputError(
        f"{game} is too large to solve exactly: {size}, and only {_room(game):,} fit in the "
        f"limit of {memory_limit() / 1e9:g} GB. Choose smaller parameters, or raise "
        f"{MEMORY_VARIABLE}."
    )


def _mean_estimate(game: Game, rng: random.Random) -> float:
    """Estimate the number of whole episodes. Refuse at once if that is surely far too many."""
    total = 0.0
    for _ in range(PROBES):
        estimate = 1.0
        for moves, (_, _, ways) in enumerate(_random_play(game, rng), 1):
            if (estimate := estimate * ways) > SURELY * _room(game):
                size = f"within {moves} moves it has about 1e{math.log10(estimate):.0f} histories"
                raise _too_large(game, size)
        total += estimate
    return total / PROBES


def _check_size(game: Game) -> None:
    """Refuse a game that is too large, by some random episodes (Knuth, 1975).

    The product of the ways that each step could have gone is an unbiased estimate of the number of
    histories of that length. So it is k times too high at most once in k.
    """
    rng = random.Random(0)
    if _mean_estimate(game, rng) > _room(game) / 100:
        estimate = float(np.median([_mean_estimate(game, rng) for _ in range(15)]))
        if estimate > 2 * _room(game):
            raise _too_large(game, f"it has about {float(f'{estimate:.2g}'):,.0f} histories")


@dataclass(frozen=True, eq=False)
class OpenSpielSource(Source):
    """An OpenSpiel game, and each of its information states: the strings by which it knows them.

    Attributes:
        keys: by the number that `SeatedMDP.told` gives.
    """

    game: Game
    keys: list[str]

    def describe(self, game: SeatedMDP, state: int) -> str | None:
        words = " ".join(self.keys[game.told[state]].split()) if state < len(game.told) else None
        return "the end" if words is None else repr(words) if words else "the start"

    @cached_property
    def examples(self) -> list[tuple[Turn, Turn]]:
        """The first and the last history of each information state."""
        walk, found = _Walk(self.game), list[tuple[Turn, Turn]]()
        for turn, told in walk.turns():
            found += [(turn, turn)] * (told == len(found))
            found[told] = found[told][0], turn
        return found

    def __getstate__(self) -> dict[str, object]:
        return {"game": self.game, "keys": self.keys}


class _Walk:
    """A depth-first walk of a game's tree. Deciding states count from 0, and endings from -1 down."""

    def __init__(self, game: Game) -> None:
        self.game, self.seats, kind = game, game.num_players(), game.get_type()
        self._is_joint = kind.dynamics.name == "SIMULTANEOUS"
        self._pays_early = kind.reward_model.name != "TERMINAL"
        self._has_strings = kind.provides_information_state_string
        self._has_words = kind.provides_observation_string
        offered = {"information_state": kind.provides_information_state_tensor}
        offered["observation"] = kind.provides_observation_tensor
        self.tensor = next((f"{name}_tensor" for name in offered if offered[name]), None)
        self.told: dict[tuple[int, Hashable], int] = {}
        self.legal: list[list[int]] = []  # by information state
        self.told_by_state, self.state, self.action = array("q"), array("q"), array("q")
        self.prob, self.successor = array("d"), array("q")
        self.paid: tuple[array[float], array[float]] = array("d"), array("d")  # and at endings

    def key(self, turn: Turn) -> Hashable:
        """Return what a seat is told on its turn."""
        state, seat, _ = turn
        if self._has_strings:
            return state.information_state_string(seat)
        words = state.observation_string(seat) if self._has_words else ""
        return words, *state.legal_actions(seat), *self.observation(turn)

    def observation(self, turn: Turn) -> list[float]:
        """Return a seat's tensor, or nothing if the game has none."""
        return getattr(turn.state, self.tensor)(turn.seat) if self.tensor else []

    def turns(self) -> Iterator[tuple[Turn, int]]:
        """List the tree. Yield each turn, with the number of its information state."""
        seats, room, nothing = self.seats, _room(self.game), [0.0] * self.seats
        starts = _arrivals(self.game.new_initial_state(), 1.0, seats)
        pending, endings = [(-1, 0, nothing, *each) for each in reversed(starts)], 0
        while pending:
            before, action, had, prob, turn = pending.pop()
            is_over, number = turn.seat == TERMINAL, len(self.told_by_state)
            has = turn.state.returns() if is_over or self._pays_early else had
            self.paid[is_over].extend(has if had is nothing else map(float.__sub__, has, had))
            endings += is_over
            self.state.append(before)
            self.action.append(action)
            self.prob.append(prob)
            self.successor.append(-endings if is_over else number)
            if is_over:
                continue
            told = self.told.setdefault((turn.seat, self.key(turn)), len(self.told))
            legal = turn.state.legal_actions(turn.seat)
            self.legal += [legal] * (told == len(self.legal))
            if legal != self.legal[told]:
                raise InputError(
                    f"{self.game} gives player {turn.seat} different legal actions in one "
                    f"information state, {self.key(turn)!r:.120}. Mend the game."
                )
            self.told_by_state.append(told)
            yield turn, told
            is_joint = self._is_joint and turn.state.is_simultaneous_node()
            for action in reversed(legal):
                pending += [
                    (number, action, has, *x) for x in _after(turn, action, seats, is_joint)
                ]
            if number % 1024 == 0:
                if (reached := len(self.prob) + len(pending)) > room:
                    raise _too_large(self.game, f"its walk has reached {reached:,} histories")
                show_progress("Listing histories", len(self.prob), reached)


def _seat(
    game: Game, walk: _Walk, seat: int, tensors: Array, names: dict[int, set[str]]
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


def _listed(game: Game, walk: _Walk) -> SeatedMDP:
    count, width = walk.seats, game.num_distinct_actions()
    tensors, names = (
        [array("f") for _ in range(count)],
        [dict[int, set[str]]() for _ in range(count)],
    )
    known = 0
    for turn, told in walk.turns():
        if told == known:
            known += 1
            tensors[turn.seat].extend(walk.observation(turn))
            if told % 1024 == 0 and 3 * 4 * sum(map(len, tensors)) > memory_limit():
                raise _too_large(game, f"its walk has filled memory with {told:,} observations")
            for action in walk.legal[told]:
                if told < NAMED_ALIKE or action not in names[turn.seat]:
                    name = turn.state.action_to_string(turn.seat, action)
                    names[turn.seat].setdefault(action, set()).add(name)
    if not known:
        raise InputError(f"{game} never asks for an action. Choose a game that does.")

    owner, legal = np.array([seat for seat, _ in walk.told]), np.zeros((known, width), dtype=bool)
    legal[np.arange(known).repeat(list(map(len, walk.legal))), np.concatenate(walk.legal)] = True
    told, paid = np.array(walk.told_by_state), np.append(*walk.paid).reshape(-1, count)
    seats, shown = list[Seat](), np.zeros(paid.shape, np.int64)
    for seat, own in enumerate(owner == np.arange(count)[:, None]):
        listed = np.array(tensors[seat]).reshape(own.sum(), len(tensors[seat]) // max(own.sum(), 1))
        made, numbers = _seat(game, walk, seat, listed, names[seat])
        seats.append(made)
        shown[:, seat] = numbers[0]
        shown[: len(told), seat] = numbers[(own.cumsum() * own)[told]]
    state, successor, prob = np.array(walk.state), np.array(walk.successor), np.array(walk.prob)
    successor = np.where(successor < 0, len(told) - 1 - successor, successor)
    choice = (state * width + walk.action)[state >= 0]
    order = np.flatnonzero(state >= 0)[np.argsort(choice, kind="stable")]
    keys = [key if isinstance(key, str) else key[0] for _, key in walk.told]  # type: ignore[index]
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
        source=OpenSpielSource(game, keys),
    )


def _outcomes(listed: SeatedMDP, state: int, action: int) -> list[int]:
    choice = state * listed.mask.shape[1] + action
    return listed.successor[slice(*listed.choice.searchsorted([choice, choice + 1]))].tolist()


def _fits(listed: SeatedMDP, walk: _Walk, at: int, turn: Turn) -> bool:
    """Return whether a listed state shows what a seat is really shown."""
    if at >= len(listed.mask) or listed.told[at] != walk.told.get((turn.seat, walk.key(turn))):
        return False
    shown = listed.seats[turn.seat].numbering.observations[listed.observed[at]]
    return walk.tensor is None or np.array_equal(shown, np.float32(walk.observation(turn)))


def _check_by_play(game: Game, walk: _Walk, listed: SeatedMDP) -> int:
    """Hold the listing to episodes that change one state in place. Return how many were played.

    Each must show observations, and end with returns, that some path of the listing has too.
    """
    rng, steps, episodes = random.Random(1), 0, 0
    while steps < CHECKED_STEPS:
        paths: dict[int, Floats] = {at: listed.paid[at] for at in np.flatnonzero(listed.start)}
        for state, picks, _ in _random_play(game, rng):
            steps, player = steps + 1, state.current_player()
            movers = range(walk.seats) if player == SIMULTANEOUS else [player] * (player >= 0)
            for seat, action in zip(movers, picks, strict=False):
                if state.legal_actions(seat):
                    paths = {
                        after: earned + listed.paid[after]
                        for at, earned in paths.items()
                        if _fits(listed, walk, at, Turn(state, seat))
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
    listed = _listed(game, walk := _Walk(game))
    episodes = _check_by_play(game, walk, listed)
    listed._set(note=f"The tree was read from {game} and checked against {episodes:,} episodes.")
    return listed
