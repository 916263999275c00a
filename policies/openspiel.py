"""OpenSpiel's own policy objects, which are asked about its states and not about observations."""

import sys
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..core.arrays import Array, Floats
from ..core.checks import InputError
from ..exact.seats.game import SeatMDP
from ..games.openspiel import OpenSpielSource, Turn
from .base import not_exact
from .mixed import SeatAdapter
from .user_code.answers import AnswerReader
from .view import View

Pairs = Collection[tuple[int, float]]  # actions with their probabilities
_METHODS = {"action_probabilities", "policy_for_key", "_state_key"}  # by which a table answers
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

    def _asked(self, turns: Iterable[Turn]) -> Floats:
        ask = self.source.action_probabilities
        listed = (ask(state, seat).items() for state, seat, _ in turns)
        return _as_table(listed, self._game.mask.shape[1])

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
        examples = [self._tree.examples[each] for each in self._game.told.tolist()]
        if type(self.source).__module__ == "pyspiel":
            ask, is_joint = (
                self.source.get_state_policy,
                examples[0][0].state.is_simultaneous_node(),
            )
            listed = (ask(*turn[: 1 + is_joint]) for turn, _ in examples)
            return _as_table(listed, self._game.mask.shape[1])
        first, last = (self._asked(turns) for turns in zip(*examples, strict=True))
        if (differs := ~np.isclose(first, last, 0, 1e-6, equal_nan=True).all(axis=1)).any():
            raise not_exact(
                f"At {self._game.describe([differs.argmax()])} the policy gave two different "
                "answers. So it reads what its seat cannot see, or is random. If it is, return its "
                "probabilities."
            )
        return first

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
        if not (listed.min() >= 0 and np.abs(listed @ np.ones(listed.shape[1]) - 1).max() < 1e-15):
            reader = AnswerReader(self.view)  # which mends rounding, and refuses anything worse
            listed = np.asarray(reader.choices(listed, None, lambda row: game.describe([row])))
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
