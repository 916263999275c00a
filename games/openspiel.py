"""Walking an OpenSpiel game's tree, through its own chance nodes.

Nothing here imports OpenSpiel: whoever has one of its games has done that.
"""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from ..core.checks import InputError
from ..core.limits import MEMORY_VARIABLE, memory_limit
from ..core.progress import show_progress
from .seated import SeatedMDP, Source

Game: TypeAlias = Any  # pyspiel.Game
State: TypeAlias = Any  # pyspiel.State
Told: TypeAlias = tuple[int, str, bytes, tuple[int, ...]]  # seat, string, tensor, legal actions
CHANCE, SIMULTANEOUS, TERMINAL = -1, -2, -4  # as OpenSpiel numbers those players
BYTES_A_HISTORY, BYTES_AN_ACTION = 700, 60  # with the stages and the seats' tables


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


def room(game: Game) -> int:
    """Return the most histories that fit in memory."""
    return int(memory_limit() / (BYTES_A_HISTORY + BYTES_AN_ACTION * game.num_distinct_actions()))


def too_large(game: Game, size: str) -> InputError:
    """Return the error for a game that does not fit in memory, given its size in words."""
    return InputError(
        f"{game} is too large to solve exactly: {size}, which do not fit in the limit of "
        f"{memory_limit() / 1e9:g} GB. Choose smaller parameters, or raise {MEMORY_VARIABLE}."
    )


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
    def examples(self) -> list[Turn]:
        """The first history of each information state."""
        found = list[Turn]()
        for turn, told in Walk(self.game).turns():
            found += [turn] * (told == len(found))
        return found

    def __getstate__(self) -> dict[str, object]:
        return {"game": self.game, "keys": self.keys}


class Walk:
    """A depth-first walk of a tree. Deciding states count from 0, and endings from -1 down."""

    def __init__(self, game: Game) -> None:
        self.game, self.seats, kind = game, game.num_players(), game.get_type()
        self._is_joint = kind.dynamics.name == "SIMULTANEOUS"
        self._pays_early = kind.reward_model.name != "TERMINAL"
        self._has_strings = kind.provides_information_state_string
        self._has_words = kind.provides_observation_string
        offered = {"information_state": kind.provides_information_state_tensor}
        offered["observation"] = kind.provides_observation_tensor
        self.tensor = next((f"{name}_tensor" for name in offered if offered[name]), None)
        self.told: dict[Told, int] = {}
        self.told_by_state, self.state, self.action = array("q"), array("q"), array("q")
        self.prob, self.successor = array("d"), array("q")
        self.paid: tuple[array[float], array[float]] = array("d"), array("d")  # and at endings

    def key(self, turn: Turn) -> Told:
        """Return all that a seat is told on its turn. In some games no part tells the others."""
        state, seat, _ = turn
        if self._has_strings:
            words = state.information_state_string(seat)
        else:
            words = state.observation_string(seat) if self._has_words else ""
        tensor = array("f", getattr(state, self.tensor)(seat) if self.tensor else ())
        return seat, words, tensor.tobytes(), tuple(state.legal_actions(seat))

    def turns(self) -> Iterator[tuple[Turn, int]]:
        """List the tree. Yield each turn, with the number of its information state."""
        seats, most, nothing = self.seats, float(room(self.game)), [0.0] * self.seats
        room_a_byte = most / memory_limit()  # strings and tensors take the room of histories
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
            known = len(self.told)
            told = self.told.setdefault(key := self.key(turn), known)
            _, words, tensor, legal = key
            most -= (told == known) * (2 * len(words) + 4 * len(tensor)) * room_a_byte
            self.told_by_state.append(told)
            yield turn, told
            is_joint = self._is_joint and turn.state.is_simultaneous_node()
            for action in reversed(legal):
                pending += [
                    (number, action, has, *x) for x in _after(turn, action, seats, is_joint)
                ]
            if number % 1024 == 0:
                if (reached := len(self.prob) + len(pending)) > most:
                    raise too_large(self.game, f"its walk has reached {reached:,} histories")
                show_progress("Listing histories", len(self.prob), reached)
