"""OpenSpiel's own policy objects, which are asked about its states and not about observations."""

from collections.abc import Iterable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..core.arrays import Array, Floats
from ..core.checks import InputError
from ..core.loaded import loaded
from ..exact.seats.game import SeatMDP
from ..games.openspiel import OpenSpielSource, Turn, Walk
from .mixed import SeatAdapter
from .view import View

Pairs = Iterable[tuple[int, float]]  # actions with their probabilities
Answer = dict[int, float]  # the same, by action
_METHODS = {"action_probabilities", "policy_for_key", "_state_key"}  # by which a table answers
ROUNDING = 1e-5  # by which probabilities may miss a sum of 1
_keys: WeakKeyDictionary[SeatMDP, list[str] | None] = WeakKeyDictionary()


def _as_table(answers: Iterable[Pairs], game: SeatMDP) -> Floats:
    """Return the probabilities, given an answer for each of a seat's information states."""
    table = np.zeros((len(game.told), game.mask.shape[1]))
    cells: Any = table.data  # which takes one number at a time faster than the array does
    for row, pairs in enumerate(answers):
        for action, probability in pairs:
            cells[row, action] = probability
    return table


def _are_alike(one: Answer, other: Answer) -> bool:
    pairs = ((one.get(action, 0.0), other.get(action, 0.0)) for action in one | other)
    return one == other or all(np.isclose(*pair, 0, 1e-6, equal_nan=True) for pair in pairs)


def _ask_in_cpp(policy: Any, turn: Turn) -> Pairs:
    """Ask by the base class's method, since some subclasses hide forms of it."""
    arguments = turn[: 1 + turn.state.is_simultaneous_node()]
    return loaded("pyspiel", "Policy").get_state_policy(policy, *arguments)


def _keys_of(game: SeatMDP, tree: OpenSpielSource) -> list[str] | None:
    """Return a seat's information state strings by row; None if the game has none.

    They are made anew, so that they lie side by side in memory.
    """
    if game not in _keys:
        has_them = tree.game.get_type().provides_information_state_string
        made = [tree.keys[told].encode().decode() for told in game.told.tolist()]
        _keys[game] = made if has_them else None
    return _keys[game]


class OpenSpielAdapter(SeatAdapter):
    """A `pyspiel.Policy`, or one of `open_spiel.python.policy`. It acts by its probabilities."""

    def __init__(self, source: Any, view: View) -> None:
        super().__init__(source, view)
        game = view.problem.game
        tree = game.whole.game.source if isinstance(game, SeatMDP) else None
        if not (isinstance(game, SeatMDP) and isinstance(tree, OpenSpielSource)):
            raise InputError(
                f"A {type(source).__name__} is asked about OpenSpiel's states, which this game "
                "does not have. Pass its pyspiel.Game, or a function of observations."
            )
        self._game, self._tree = game, tree

    def _in_every_history(self) -> Floats:
        """Return the probabilities of a policy that is given whole states, hidden cards and all."""
        game, first = self._game, dict[int, Answer]()
        for (state, seat, _), told in Walk(self._tree.game).turns():
            if seat != game.seat:
                continue
            answer = dict(self.source.action_probabilities(state, seat))
            if not _are_alike(first.setdefault(told, answer), answer):
                raise InputError(
                    f"At {game.describe([(game.told == told).argmax()])} the policy gave two "
                    "different answers. So it reads what its seat cannot see, or is random. Have "
                    "it return probabilities that depend on the information state alone."
                )
        return _as_table((first[told].items() for told in game.told.tolist()), game)

    def _by_string(self, keys: list[str] | None) -> Floats | None:
        """Return the probabilities of a table that is known to be kept by information state."""
        source, kind = self.source, type(self.source)
        if keys is None:
            return None
        if kind is loaded("pyspiel", "TabularPolicy"):
            return _as_table(map(source.get_state_policy, keys), self._game)
        is_python = kind is loaded("open_spiel.python.policy", "TabularPolicy")
        if is_python and vars(source).keys().isdisjoint(_METHODS):
            rows = np.fromiter(map(source.state_lookup.__getitem__, keys), np.int64)
            return source.action_probability_array.take(rows, axis=0) * self._game.mask[: len(rows)]
        return None

    def _listed(self) -> Floats:
        """Return its probabilities in the seat's information states."""
        found = self._by_string(_keys_of(self._game, self._tree))
        if found is not None:
            return found
        if type(self.source).__module__ != "pyspiel":
            return self._in_every_history()
        turns = (self._tree.examples[each] for each in self._game.told.tolist())
        return _as_table((_ask_in_cpp(self.source, turn) for turn in turns), self._game)

    def __call__(self, states: Array) -> Floats:
        game = self._game
        try:
            listed = self._listed()
        except InputError:
            raise
        except (LookupError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(
                f"This {type(self.source).__name__} has no answer for seat {game.seat} of "
                f"{self._tree.game} ({type(error).__name__}: {error}). Give a policy of that game "
                "and seat."
            ) from error
        totals = listed @ np.ones(listed.shape[1])
        if not (listed.min() >= 0 and np.abs(totals - 1).max() <= ROUNDING):
            row = int(((listed >= 0).all(axis=1) & (np.abs(totals - 1) <= ROUNDING)).argmin())
            raise InputError(
                f"At {game.describe([row])} this {type(self.source).__name__} gives the "
                f"probabilities {listed[row].tolist()!s:.200}. Give it some for that information "
                "state, which are from 0 to 1 and sum to 1 over the legal actions."
            )
        listed /= totals[:, None]
        return self.view.problem.index.select(game.by_own_rows(listed), states)


def is_policy(source: object) -> bool:
    """Return whether it is one of OpenSpiel's policies."""
    kinds = (
        loaded("pyspiel", "Policy"),
        loaded("open_spiel.python.policy", "Policy"),
    )
    return isinstance(source, kinds)


def adapt(source: object, view: View, *_: object) -> OpenSpielAdapter | None:
    """Return the adapter of one of those."""
    return OpenSpielAdapter(source, view) if is_policy(source) else None
