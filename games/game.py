"""A game written in plain Python, one state at a time, and the search that lists its states."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.checks import InputError, flag, number, probability, unknown, whole
from ..core.limits import reserve_table
from ..core.progress import show_progress
from ..core.randomness import without_draws
from .base import ROUNDING, Outcome, settings_of
from .explicit import ExplicitMDP


class Game:
    """Subclass this to define a finite game: give `start`, `actions` and `outcomes`.

    States and action labels are any hashable values. With `players = 2`, a reward goes to the
    player who moved and is taken from the other, and `passes=True` hands over the turn.
    """

    start: Any  # a state, or a dict from states to their probabilities
    players: int = 1
    total: float = 0.0  # two players: what the ending pays to both together
    discount: float = 1.0
    horizon: int | None = None  # play ends after this many moves
    forfeit: float | None = None  # the reward for an illegal action; needed if rewards are negative
    max_states: int = 500_000

    def actions(self, state: Any) -> Iterable[Hashable]:
        """The labels of the legal actions."""
        raise InputError(f"{type(self).__name__} has no actions(self, state) method. Add one.")

    def outcomes(self, state: Any, action: Any) -> Iterable[Outcome | tuple[Any, ...]]:
        """Each `(probability, next state, reward, ends, passes)`, the last three optional."""
        raise InputError(f"{type(self).__name__} has no outcomes(self, state, action). Add it.")

    def observe(self, state: Any) -> Any:
        """Numbers for a network to see, or None to show each state as its `Discrete` number."""
        return None

    def policies(self) -> Mapping[str, Callable[[Any], Hashable]]:
        """Named policies, each a function from a state to an action's label."""
        return {}


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class StoppingMDP(ExplicitMDP):
    """A zero-sum `Game`. Turns differ in length, so its discount is played out as a chance of
    stopping after each move, and `discount` is 1."""

    unstopped: ExplicitMDP
    goes_on: float  # the game's discount
    is_whole: bool  # whether it has the states past the first move, which a discount of 0 lacks

    @classmethod
    def of(cls, game: ExplicitMDP, goes_on: float, is_whole: bool) -> "StoppingMDP":
        fields = {f.name: getattr(game, f.name) for f in dataclasses.fields(ExplicitMDP)}
        if goes_on < 1:  # each outcome splits into one that ends play and one that does not
            stops, rest = np.where(game.ends, 1, 1 - goes_on), np.where(game.ends, 0, goes_on)
            prob = np.column_stack([game.prob * stops, game.prob * rest])
            outcome, part = np.nonzero(np.column_stack([stops, rest]))
            for name in ("choice", "successor", "reward", "passes"):
                fields[name] = fields[name][outcome]
            fields |= {"prob": prob[outcome, part], "ends": part == 0}
        return cls(**fields, unstopped=game, goes_on=goes_on, is_whole=is_whole)

    def under(self, discount: float) -> "StoppingMDP":
        """The same states and actions, with another discount."""
        if discount > 0 and not self.is_whole:
            raise InputError(
                f"discount is {discount}, but this game's own is 0, so it has no states past the "
                "first move. Set `discount` on the class."
            )
        return self.of(self.unstopped, discount, self.is_whole)


def _unrounded(prob: Any) -> Any:
    """0 for a probability that only rounding made negative."""
    return 0.0 if isinstance(prob, float | np.floating) and -ROUNDING <= prob < 0 else prob


class _StateSearch:
    """Finds every state that play can reach, breadth first."""

    def __init__(self, game: Game) -> None:
        self.game, self.name = game, type(game).__name__
        self.players = whole("players", game.players, 1, 2)
        self.discount = probability("discount", game.discount)
        self.horizon = None if game.horizon is None else whole("horizon", game.horizon, 1)
        if self.players == 2 and game.total and (self.discount < 1 or self.horizon):
            raise InputError(
                f"{self.name} has total={game.total} with a discount or horizon, so play could stop"
                " with nobody paid. Use total=0, with rewards such as +1 and -1."
            )
        self.stops_at_once = self.players == 2 and self.discount == 0
        self.numbers: dict[Any, int] = {}
        self.labels: list[Any] = []
        self.actions: dict[Hashable, int] = {}
        self.rows: list[tuple[int, int, float, Any, float, bool, bool]] = []
        self.legal: list[tuple[int, int]] = []

    def state(self, label: Any) -> Any:
        return label[0] if self.horizon else label

    def visit(self, label: Any) -> int:
        if label not in self.numbers:
            self.numbers[label] = len(self.labels)
            self.labels.append(label)
        return self.numbers[label]

    def fault(self, label: Any, action: Any, problem: str) -> InputError:
        return InputError(
            f"{self.name}: in state {self.state(label)!r}, action {action!r} {problem}"
        )

    def branches(self, label: Any, action: Any) -> Iterator[tuple[float, Any, float, bool, bool]]:
        outcomes = self.game.outcomes(self.state(label), action)
        for given in [outcomes] if isinstance(outcomes, Outcome) else outcomes or ():
            try:
                prob, after, reward, ends, passes = Outcome(*given)
                prob, reward = _unrounded(float(prob)), float(reward)
                hash(after)
            except (TypeError, ValueError) as error:
                raise self.fault(
                    label,
                    action,
                    f"gives {given!r} ({error}). Yield (probability, next state, reward, ends) "
                    "with a hashable state, such as a number or a tuple.",
                ) from None
            if passes and self.players == 1:
                raise self.fault(label, action, "passes the turn. Set players = 2.")
            if self.horizon:
                after, ends = (after, label[1] + 1), ends or label[1] + 1 == self.horizon
            yield prob, after, reward, bool(ends) or self.stops_at_once, bool(passes)

    def varying_most(self) -> str:
        """Which parts of a state that is a tuple or a dataclass take the most values."""
        states = [self.state(label) for label in self.labels[:: 1 + len(self.labels) // 20_000]]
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

    def check_memory(self) -> None:
        """An outcome is a Python tuple here, and every state gets an outcome for every action."""
        states, actions, rows = len(self.labels), len(self.actions), len(self.rows)
        try:
            reserve_table(states, 4 * rows + states * actions - len(self.legal), "those numbers")
        except InputError as error:
            raise InputError(
                f"{self.name} has {states:,} states, {actions:,} action labels and {rows:,} "
                f"outcomes so far.{self.varying_most()} {error}"
            ) from None

    def run(self) -> None:
        for s, label in enumerate(self.labels):  # the list grows as it is walked
            legal = list(dict.fromkeys(self.game.actions(self.state(label)) or ()))
            if not legal:
                raise InputError(
                    f"{self.name}: state {self.state(label)!r} has no actions, yet play reaches it "
                    "without ending. Give it an action, or set ends=True on the way there."
                )
            for action in legal:
                a = self.actions.setdefault(action, len(self.actions))
                self.legal.append((s, a))
                for prob, after, reward, ends, passes in self.branches(label, action):
                    if prob != 0:
                        self.rows.append((s, a, prob, after, reward, ends, passes))
                        if not ends:
                            self.visit(after)
                        if len(self.rows) % 1024 == 0:
                            self.check_memory()
                if len(self.labels) > self.game.max_states:
                    raise self.fault(
                        label,
                        action,
                        f"still leads to new states after {self.game.max_states:,} were found, so "
                        f"they may never end.{self.varying_most()} Bound the state, or raise "
                        "max_states on the class.",
                    )
            if s % 64 == 0:
                self.check_memory()
                show_progress("Listing states", s, len(self.labels))


def _features(search: _StateSearch, states: list[Any]) -> Array | None:
    seen = [search.game.observe(search.state(label)) for label in states]
    if seen[0] is None:
        return None
    rows = []
    for label, each in zip(states, seen, strict=True):
        try:
            row = np.asarray(each, dtype=np.float32).ravel()
        except (TypeError, ValueError):
            row = np.array([np.nan])
        if not np.isfinite(row).all() or len(row) != np.size(seen[0]):
            raise InputError(
                f"{search.name}: observe({search.state(label)!r}) gives {each!r}. It must give "
                "equally many finite numbers for every state, those that end the game included."
            )
        rows.append(np.append(row, label[1] / search.horizon) if search.horizon else row)
    return np.array(rows, dtype=np.float32)


def _in_order(items: Iterable[Any]) -> list[Any]:
    """Sorted if they can be, so that numbers do not depend on the order of discovery."""
    found = list(items)
    try:
        return sorted(found)
    except TypeError:
        return found


def list_game(game: Game, first: bool = True) -> ExplicitMDP:
    """Every reachable state and outcome of a plain game."""
    with without_draws(game):
        return _listed(game, first)


def _listed(game: Game, first: bool) -> ExplicitMDP:
    search = _StateSearch(game)
    if not hasattr(game, "start"):
        raise InputError(f"{search.name} has no start. Set it to the first state.")
    starts = game.start if isinstance(game.start, Mapping) else None
    try:
        starts = {game.start: 1.0} if starts is None else starts
    except TypeError:
        raise InputError(
            f"{search.name}.start is {game.start!r}, which is not hashable. Use a tuple."
        ) from None
    opening = {
        ((s, 0) if search.horizon else s): probability("start", _unrounded(p))
        for s, p in starts.items()
    }
    for label in opening:
        search.visit(label)
    search.run()
    search.check_memory()

    deciding = _in_order(search.labels)
    endings = dict.fromkeys(row[3] for row in search.rows if row[3] not in search.numbers)
    states, actions = deciding + _in_order(endings), _in_order(search.actions)
    numbers = {label: i for i, label in enumerate(states)}
    action_numbers = {label: i for i, label in enumerate(actions)}
    renumber = np.array([numbers[label] for label in search.labels])
    reorder = np.array([action_numbers[label] for label in search.actions])

    mask = np.zeros((len(deciding), len(actions)), dtype=bool)
    legal_state, legal_action = np.array(search.legal).T
    mask[renumber[legal_state], reorder[legal_action]] = True
    s, a, prob, after, reward, ends, passes = ([row[i] for row in search.rows] for i in range(7))
    start = np.zeros(len(states))
    start[[numbers[label] for label in opening]] = list(opening.values())

    def played(name: str, policy: Callable[[Any], Hashable]) -> Array:
        picks = [policy(search.state(label)) for label in deciding]
        for pick in picks:
            if pick not in action_numbers:
                raise unknown(f"action, from the policy {name!r},", pick, map(str, actions))
        return np.array([action_numbers[pick] for pick in picks])

    two = search.players == 2
    listed = ExplicitMDP(
        labels=states,
        action_names=tuple(map(str, actions)),
        action_labels=tuple(actions),
        mask=mask,
        choice=renumber[np.array(s, int)] * len(actions) + reorder[np.array(a, int)],
        prob=np.array(prob, dtype=np.float64),
        successor=np.array([numbers[label] for label in after], dtype=np.int64),
        reward=np.array(reward, dtype=np.float64),
        ends=np.array(ends, dtype=bool),
        start=start,
        passes=np.array(passes, dtype=bool) if two else None,
        first=flag("first", first),
        features=_features(search, states),
        total=number("total", game.total) if two else 0.0,
        discount=1.0 if two else search.discount,
        forfeit=None if game.forfeit is None else number("forfeit", game.forfeit),
        timed=bool(search.horizon),
        named={name: played(name, policy) for name, policy in game.policies().items()},
        given=settings_of(game) | ({"first": first} if two else {}),
    )
    if two and listed.total == 0:
        return StoppingMDP.of(listed, search.discount, is_whole=not search.stops_at_once)
    return listed
