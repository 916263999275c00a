"""OpenSpiel's own policy objects, which are asked about its states and not about observations."""

import sys
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..core.arrays import Array, Floats
from ..core.checks import InputError
from ..exact.seats.game import SeatMDP
from ..games.openspiel import OpenSpielSource, Turn, Walk
from .mixed import SeatAdapter
from .view import View

Pairs = Collection[tuple[int, float]]  # actions with their probabilities
_METHODS = {"action_probabilities", "policy_for_key", "_state_key"}  # by which a table answers
ROUNDING = 1e-5  # by which probabilities may miss a sum of 1
AT_A_TIME = 64  # answers that are held, so few that the garbage collector does not run
_keys: WeakKeyDictionary[SeatMDP, list[str] | None] = WeakKeyDictionary()


def _library_class(module: str, name: str) -> Any:
    return getattr(sys.modules.get(module), name, ())


def _as_table(answers: Iterator[Pairs], actions: int) -> Floats:
    """Return the probabilities by answer and action."""
    counts, flat = list[int](), list[float]()
    while some := list(islice(answers, AT_A_TIME)):
        counts += map(len, some)
        flat += chain.from_iterable(chain.from_iterable(some))
    numbers, table = np.fromiter(flat, np.float64, len(flat)), np.zeros((len(counts), actions))
    table[np.arange(len(counts)).repeat(counts), numbers[::2].astype(np.int64)] = numbers[1::2]
    return table


def _ask_in_cpp(policy: Any, turn: Turn) -> Pairs:
    """Ask by the base class's method, since some subclasses hide forms of it."""
    arguments = turn[: 1 + turn.state.is_simultaneous_node()]
    return _library_class("pyspiel", "Policy").get_state_policy(policy, *arguments)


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
        game, walk = self._game, Walk(self._tree.game)
        turns = (turn for turn, _ in walk.turns() if turn.seat == game.seat)
        asked = (self.source.action_probabilities(*turn[:2]).items() for turn in turns)
        answers = _as_table(asked, game.mask.shape[1])
        told = np.array(walk.told_by_state)
        told = told[np.array([seat == game.seat for seat, *_ in walk.told])[told]]
        numbers, first, alike = np.unique(told, return_index=True, return_inverse=True)
        is_same = np.isclose(answers, answers[first[alike]], 0, 1e-6, equal_nan=True).all(axis=1)
        if not is_same.all():
            row = int((game.told == told[is_same.argmin()]).argmax())
            raise InputError(
                f"At {game.describe([row])} the policy gave two different answers. So it reads "
                "what its seat cannot see, or is random. Have it return probabilities that depend "
                "on the information state alone."
            )
        return answers[first[numbers.searchsorted(game.told)]]

    def _by_string(self, keys: list[str] | None) -> Floats | None:
        """Return the probabilities of a table that is known to be kept by information state."""
        source, kind = self.source, type(self.source)
        if keys is None:
            return None
        if kind is _library_class("pyspiel", "TabularPolicy"):
            return _as_table(map(source.get_state_policy, keys), self._game.mask.shape[1])
        is_python = kind is _library_class("open_spiel.python.policy", "TabularPolicy")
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
        asked = (_ask_in_cpp(self.source, turn) for turn in turns)
        return _as_table(asked, self._game.mask.shape[1])

    def __call__(self, states: Array) -> Floats:
        game = self._game
        try:
            listed = self._listed()
        except InputError:
            raise
        except (LookupError, ValueError, RuntimeError) as error:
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
        _library_class("pyspiel", "Policy"),
        _library_class("open_spiel.python.policy", "Policy"),
    )
    return isinstance(source, kinds)


def adapt(source: object, view: View, *_: object) -> OpenSpielAdapter | None:
    """Return the adapter of one of those."""
    return OpenSpielAdapter(source, view) if is_policy(source) else None
