"""OpenSpiel's own policy objects, which are asked about its states and not about observations."""

import sys
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from ..core.arrays import Array, Floats, Ints
from ..core.checks import InputError
from ..exact.seats.game import SeatMDP
from ..games.openspiel import OpenSpielSource, Turn
from .base import not_exact
from .mixed import SeatAdapter
from .user_code.answers import AnswerReader
from .view import View

Pairs = Collection[tuple[int, float]]  # actions with their probabilities
_METHODS = {"action_probabilities", "policy_for_key", "_state_key"}  # by which a table answers


def _library_class(module: str, name: str) -> Any:
    return getattr(sys.modules.get(module), name, ())


def _as_table(answers: Iterable[Pairs], actions: int) -> Floats:
    """Return the probabilities by answer and action. Keeping no answer is far quicker."""
    counts, flat = list[int](), list[float]()
    for pairs in answers:
        counts.append(len(pairs))
        for pair in pairs:
            flat += pair
    numbers, table = np.array(flat, np.float64), np.zeros((len(counts), actions))
    table[np.arange(len(counts)).repeat(counts), numbers[::2].astype(np.int64)] = numbers[1::2]
    return table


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

    def _by_string(self, keys: Iterable[str]) -> Floats | None:
        """Return the probabilities of a table that is known to be kept by information state."""
        source, kind = self.source, type(self.source)
        if not self._tree.game.get_type().provides_information_state_string:
            return None
        if kind is _library_class("pyspiel", "TabularPolicy"):
            table = _as_table(map(source.get_state_policy, keys), self._game.mask.shape[1])
            return table if table.any(axis=1).all() else None
        is_python = kind is _library_class("open_spiel.python.policy", "TabularPolicy")
        if is_python and vars(source).keys().isdisjoint(_METHODS):
            rows = np.fromiter(map(source.state_lookup.__getitem__, keys), np.int64)
            return source.action_probability_array[rows] * self._game.mask[: len(rows)]
        return None

    def _listed(self, told: Ints) -> Floats:
        """Return its probabilities in these information states."""
        found = self._by_string(map(self._tree.keys.__getitem__, told.tolist()))
        if found is not None:
            return found
        examples = [self._tree.examples[each] for each in told.tolist()]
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
        told = game.whole.game.told[game.whole.stages.rows[game.seat].state]
        try:
            listed = self._listed(told)
        except InputError:
            raise
        except (LookupError, ValueError, RuntimeError) as error:
            raise InputError(
                f"This {type(self.source).__name__} has no answer for seat {game.seat} of "
                f"{self._tree.game} ({type(error).__name__}: {error}). Give a policy of that game "
                "and seat."
            ) from error
        checked = AnswerReader(self.view).choices(listed, None, lambda row: game.describe([row]))
        return game.by_own_rows(np.asarray(checked))[states[0]]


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
