"""Listing every state and outcome of a `Game`, by breadth-first search.

A *label* is one of the game's states, or under a horizon the pair (state, moves made).
"""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ..core.arrays import Array
from ..core.checks import InputError, flag, number, probability, unknown, whole
from ..core.limits import reserve_table
from ..core.progress import show_progress
from ..core.randomness import without_draws
from .base import ROUNDING, Outcome, settings_of
from .explicit import ExplicitMDP
from .game import Game, StoppingMDP

Label: TypeAlias = Any


def list_game(game: Game, first: bool = True) -> ExplicitMDP:
    """Return every reachable state and outcome. With two players, `first` says who opens."""
    with without_draws(game):
        search = _LabelSearch(game)
        search.run()
        return search.result(first)


def _unrounded(prob: Any) -> Any:
    """Return 0 for a probability that only rounding made negative, and any other as it is."""
    return 0.0 if isinstance(prob, float | np.floating) and -ROUNDING <= prob < 0 else prob


def _in_order(labels: Iterable[Label]) -> list[Label]:
    """Sort labels if they can be, so that their numbers do not depend on the order of discovery."""
    found = list(labels)
    try:
        return sorted(found)
    except TypeError:
        return found


def _varying_most(states: Iterable[Any]) -> str:
    """Return a sentence on which parts of states that are tuples or dataclasses vary most."""
    values = defaultdict(set)
    for state in states:
        if dataclasses.is_dataclass(state):
            named = [(f.name, getattr(state, f.name)) for f in dataclasses.fields(state)]
        else:
            items = state if isinstance(state, tuple) else ()
            names = getattr(state, "_fields", (f"state[{i}]" for i in range(len(items))))
            named = list(zip(names, items, strict=True))
        for name, value in named:
            values[name].add(repr(value))
    most = sorted(values, key=lambda name: -len(values[name]))[:3]
    listed = ", ".join(f"{name} ({len(values[name]):,} values or more)" for name in most)
    return f" What varies most: {listed}." if most else ""


class _LabelSearch:
    """The search for every label that play can reach.

    Attributes:
        start: the probability of each first label.
        labels: those that ask for an action, in the order found.
        choices: the legal pairs of a label and an action.
        outcomes: (index into `choices`, probability, next label, reward, ends, passes) for each.
    """

    def __init__(self, game: Game) -> None:
        self.game, self.name = game, type(game).__name__
        self.has_two_players = whole("players", game.players, 1, 2) == 2
        self.discount = probability("discount", game.discount)
        self.horizon = None if game.horizon is None else whole("horizon", game.horizon, 1)
        if self.has_two_players and game.total and (self.discount < 1 or self.horizon):
            raise InputError(
                f"{self.name} has total={game.total} with a discount or horizon, so play could stop"
                " with nobody paid. Use total=0, with rewards such as +1 and -1."
            )
        self.stops_at_once = self.has_two_players and self.discount == 0
        self.start = self._read_start()
        self.labels, self.found = list(self.start), set(self.start)
        self.actions: dict[Hashable, None] = {}  # a set that keeps its order
        self.choices: list[tuple[Label, Hashable]] = []
        self.outcomes: list[tuple[int, float, Label, float, bool, bool]] = []

    def _read_start(self) -> dict[Label, float]:
        if not hasattr(self.game, "start"):
            raise InputError(f"{self.name} has no start. Set it to the first state.")
        start = self.game.start
        try:
            chances = start if isinstance(start, Mapping) else {start: 1.0}
        except TypeError:
            raise InputError(
                f"{self.name}.start is {start!r}, which is not hashable. Use a tuple."
            ) from None
        return {
            (state, 0) if self.horizon else state: probability("start", _unrounded(prob))
            for state, prob in chances.items()
        }

    def _state(self, label: Label) -> Any:
        return label[0] if self.horizon else label

    def _fault(self, label: Label, action: Hashable, words: str) -> InputError:
        return InputError(
            f"{self.name}: in state {self._state(label)!r}, action {action!r} {words}"
        )

    def _hint(self) -> str:
        return _varying_most(map(self._state, self.labels[:: 1 + len(self.labels) // 20_000]))

    def _check_memory(self) -> None:
        """Refuse a game that outgrows memory, where an outcome is still a Python tuple."""
        states, actions, outcomes = len(self.labels), len(self.actions), len(self.outcomes)
        forfeits = states * actions - len(self.choices)
        try:
            reserve_table(states, 4 * outcomes + forfeits, "those numbers")
        except InputError as error:
            raise InputError(
                f"{self.name} has {states:,} states, {actions:,} action labels and {outcomes:,} "
                f"outcomes so far.{self._hint()} {error}"
            ) from None

    def _expand(self, label: Label, action: Hashable) -> None:
        """List the outcomes of one choice, and queue the new labels that they lead to."""
        choice, self.actions[action] = len(self.choices), None
        self.choices.append((label, action))
        outcomes: Any = self.game.outcomes(self._state(label), action)
        for given in [outcomes] if isinstance(outcomes, Outcome) else outcomes or ():
            try:
                prob, after, reward, ends, passes = Outcome(*given)
                prob, reward = _unrounded(float(prob)), float(reward)
                hash(after)
            except (TypeError, ValueError) as error:
                words = (
                    f"gives {given!r} ({error}). Yield (probability, next state, reward, ends) "
                    "with a hashable state, such as a number or a tuple."
                )
                raise self._fault(label, action, words) from None
            if passes and not self.has_two_players:
                raise self._fault(label, action, "passes the turn. Set players = 2.")
            if prob == 0:
                continue
            if self.horizon:
                after, ends = (after, label[1] + 1), ends or label[1] + 1 == self.horizon
            ends = bool(ends) or self.stops_at_once
            self.outcomes.append((choice, prob, after, reward, ends, bool(passes)))
            if not (ends or after in self.found):
                self.found.add(after)
                self.labels.append(after)
            if len(self.outcomes) % 1024 == 0:
                self._check_memory()

    def run(self) -> None:
        """Expand every label, including those that are found on the way."""
        for done, label in enumerate(self.labels):
            legal = dict.fromkeys(self.game.actions(self._state(label)) or ())
            if not legal:
                raise InputError(
                    f"{self.name}: state {self._state(label)!r} has no actions, yet play reaches "
                    "it without ending. Give it an action, or set ends=True on the way there."
                )
            for action in legal:
                self._expand(label, action)
                if len(self.labels) > self.game.max_states:
                    words = (
                        f"still leads to new states after {self.game.max_states:,} were found, so "
                        f"they may never end.{self._hint()} Bound the state, or raise max_states "
                        "on the class."
                    )
                    raise self._fault(label, action, words)
            if done % 64 == 0:
                self._check_memory()
                show_progress("Listing states", done, len(self.labels))
        self._check_memory()

    def _features(self, labels: Sequence[Label]) -> Array | None:
        """Return what `observe` gives for each label, and under a horizon the share of it used."""
        observations = [self.game.observe(self._state(label)) for label in labels]
        if observations[0] is None:
            return None
        rows = []
        for label, given in zip(labels, observations, strict=True):
            try:
                row = np.asarray(given, dtype=np.float32).ravel()
            except (TypeError, ValueError):
                row = np.array([np.nan])
            if not np.isfinite(row).all() or len(row) != np.size(observations[0]):
                raise InputError(
                    f"{self.name}: observe({self._state(label)!r}) gives {given!r}. It must give "
                    "equally many finite numbers for every state, those that end the game included."
                )
            rows.append(np.append(row, label[1] / self.horizon) if self.horizon else row)
        return np.array(rows, dtype=np.float32)

    def result(self, first: bool) -> ExplicitMDP:
        """Return what was found, with its states and actions numbered."""
        game, two, deciding = self.game, self.has_two_players, _in_order(self.labels)
        columns = ([outcome[i] for outcome in self.outcomes] for i in range(6))
        choice, prob, after, reward, ends, passes = columns
        labels = deciding + _in_order(dict.fromkeys(x for x in after if x not in self.found))
        numbers = {label: i for i, label in enumerate(labels)}
        actions = {label: i for i, label in enumerate(_in_order(self.actions))}
        legal = np.array([numbers[s] * len(actions) + actions[a] for s, a in self.choices])
        mask, start = np.zeros((len(deciding), len(actions)), dtype=bool), np.zeros(len(labels))
        mask.flat[legal] = True
        start[[numbers[label] for label in self.start]] = list(self.start.values())

        def tabulated(name: str, policy: Callable[[Any], Hashable]) -> Array:
            picks = [policy(self._state(label)) for label in deciding]
            for pick in picks:
                if pick not in actions:
                    raise unknown(f"action, from the policy {name!r},", pick, map(str, actions))
            return np.array([actions[pick] for pick in picks])

        listed = ExplicitMDP(
            labels=labels,
            action_names=tuple(map(str, actions)),
            action_labels=tuple(actions),
            mask=mask,
            choice=legal[np.array(choice, dtype=np.int64)],
            prob=np.array(prob, dtype=np.float64),
            successor=np.array([numbers[label] for label in after], dtype=np.int64),
            reward=np.array(reward, dtype=np.float64),
            ends=np.array(ends, dtype=bool),
            start=start,
            passes=np.array(passes, dtype=bool) if two else None,
            first=flag("first", first),
            features=self._features(labels),
            total=number("total", game.total) if two else 0.0,
            discount=1.0 if two else self.discount,
            forfeit=None if game.forfeit is None else number("forfeit", game.forfeit),
            is_timed=bool(self.horizon),
            named={name: tabulated(name, each) for name, each in game.policies().items()},
            given_settings=settings_of(game) | ({"first": first} if two else {}),
        )
        if two and listed.total == 0:
            return StoppingMDP.of(listed, self.discount, has_all_states=not self.stops_at_once)
        return listed
