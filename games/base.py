"""What a game's rules must say.

Vocabulary: a *state* is a few numbers, as seen by the player about to move. Methods take a batch
of states as one array of shape (coordinates, n), so `mine, theirs = state` unpacks it. An
*action* is an index into `actions`. An *outcome* is one thing that can follow an action.
"""

import copy
import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..core.arrays import Array, jsonable
from ..core.checks import several, whole

State: TypeAlias = tuple[Any, ...]
"""One state: its coordinates, which are whole numbers in a finite game and real ones otherwise."""

Action: TypeAlias = Any
"""One action: an index into `actions`, or a `Box` action as a number or an array of one."""

Choices: TypeAlias = Any
"""What a policy does in n states.

These are actions (n,), probabilities (n, actions), `Box` actions (n, 1) or a `ContinuousPolicy`.
Under a time limit, a policy that depends on the step gives a block of n rows for each step.
"""

Policy: TypeAlias = Callable[[Array], Choices]
"""A function from a batch of states to the choices made in them."""

ROUNDING = 1e-12  # a probability this far below 0, as 1 - 0.8 - 0.2 is, counts as 0


class Outcome(NamedTuple):
    """One thing that can follow an action. In a `VectorGame` each field broadcasts over states."""

    prob: Any
    state: Any  # as seen by whoever moves next
    reward: Any = 0.0  # to the player who just moved
    ends: Any = False
    passes: Any = False  # the other player moves next


class Layout(NamedTuple):
    """Where states lie in a picture of a policy. Without `y`, the action is drawn against `x`."""

    x: Array
    x_label: str
    y: Array | None = None
    y_label: str = ""
    shown: Array | None = None  # where states share a cell, those whose action is drawn
    note: str = ""
    y_names: tuple[str, ...] = ()


class Gauge(NamedTuple):
    """One bar of a rendered frame."""

    label: str
    value: float
    full: float


class Move(NamedTuple):
    """What a leaf of a simple rule may do, where the action depends on the state."""

    policy: Policy
    verb: str  # words that can follow "it"
    order: str  # the same as a command
    odd: Callable[[Array], Array]  # the states in which those words need ...
    aside: str  # ... these after them
    meets: Callable[[Any], float]  # the value of the game's quantity at which it is this action


class Traits(NamedTuple):
    """What a built-in game tells the rest of the library about its rules.

    Attributes:
        takes_turns: False if two players choose at the same time.
        wins_or_loses: whether every return is known to be 0 or 1.
        guests: opponents that can be named even if the agent cannot play as they do.
    """

    takes_turns: bool = True
    wins_or_loses: bool = False
    guests: tuple[str, ...] = ()


class BaseGame:
    """What every game offers, finite or not. Most of it has a usable default."""

    players = 1
    total = 0.0  # two players: what the ending pays to both together; 1 makes values win chances
    discount = 1.0
    forfeit: float | None = None  # the reward for a masked action; None means 0
    masked = False  # whether `legal` ever says no
    payoff = "expected return"
    opponent = "optimal"  # two players: who is faced unless the user says otherwise
    baseline = "random"  # the named policy that gains are measured from

    @property
    def actions(self) -> tuple[str, ...]:
        """The name of each discrete action."""
        raise NotImplementedError

    @property
    def space(self) -> int | tuple[Array, Array] | None:
        """How many observations there are, or their bounds; None has them found from the table."""
        return None

    def observe(self, state: Array) -> Array:
        """What the mover sees: integers (n,) or floats (n, features). It must tell states apart."""
        return state.T.astype(np.float32)

    def legal(self, state: Array) -> Array:
        """(n, actions) booleans."""
        return np.ones((state.shape[1], len(self.actions)), dtype=bool)

    def swap(self, state: Array) -> Array:
        """Two players: the same positions as the other player sees them."""
        return state

    def policies(self) -> dict[str, Policy]:
        """Named policies, besides `optimal`, `equilibrium` and `random`."""
        return {}

    def practice(self, state: Array) -> Array:
        """Relative chance of each decision state as a random start."""
        return np.ones(state.shape[1])

    def read_state(self, value: Any) -> tuple[Any, ...]:
        """A state from what a user typed or passed to `reset`."""
        return tuple(whole("A coordinate of the state", x) for x in several("state", value, "0,0"))

    def describe(self, state: Sequence[Any]) -> str:
        """One state in words that can follow "at"."""
        return f"state {tuple(int(x) for x in state)}"

    def name_action(self, action: Any) -> str:
        return self.actions[int(action)]

    def verb(self, action: Any) -> str:
        """An action in words that can follow "it"."""
        return f"picks {self.name_action(action)}"

    def gauges(self, state: Sequence[Any]) -> list[Gauge]:
        return []

    def quantities(self, state: Array) -> dict[str, Array]:
        """What a simple rule may ask about, by name."""
        return {f"coordinate {i}": column for i, column in enumerate(state)}

    def layout(self, state: Array) -> Layout:
        (x_label, x), *rest = self.quantities(state).items()
        return Layout(x, x_label, rest[0][1], rest[0][0]) if rest else Layout(x, x_label)

    def settings(self) -> dict[str, Any]:
        """The settings that rebuild these rules, in their one normal spelling."""
        return settings_of(self)

    # What built-in games tell the rest of the library. The underscores keep these clear of the
    # attributes of a user's subclass. `traits_of`, `tuning_case` and `Wording` read them.

    _traits = Traits()
    _reads_text = False  # whether `read_state` understands all that `describe` prints
    _rivals = ""  # whom a game of one player is played against, in words
    _numbers_actions = True  # whether a menu shows each action's index

    def _order(self, action: Any) -> str:
        """An action as a command."""
        return f"pick {self.name_action(action)}"

    def _remark(self, action: Any, state: Sequence[Any]) -> str:
        """What an action amounts to in this state, where its name does not say."""
        return ""

    def _aside(self, state: Sequence[Any]) -> str:
        """Sentences that help to read advice about this state."""
        return ""

    def _read_action(self, text: str, legal: Sequence[int]) -> Any:
        """The action that a player typed, where the game has its own way to say one, or None."""
        return None

    def _moves(self) -> list[Move]:
        return []

    @property
    def _tuning_case(self) -> str:
        """The part of `agents/settings.toml`, inside this game's, that these settings call for."""
        return ""

    def _state_labels(self, state: Array) -> list[Any]:
        """Each state as a user would write it for `read_state`."""
        return list(map(tuple, state.T.tolist()))

    @property
    def _action_labels(self) -> tuple[Any, ...] | None:
        """None where actions are only known by their place in the action space."""
        return self.actions

    @property
    def _start_state(self) -> tuple[Any, ...] | None:
        """The position that play starts from, where a setting names it."""
        return None

    @property
    def _moves_first(self) -> bool | None:
        """Two players: whether the first move is mine; None if it is not one player's for sure."""
        return None

    def _set(self, **fields: Any) -> None:
        """Store checked settings on a frozen dataclass."""
        for name, value in fields.items():
            object.__setattr__(self, name, value)


class VectorGame(BaseGame):
    """A finite game whose rules work on whole arrays of integer states: the fast way to write one.

    Give `actions`, `openings` and `outcomes`. Every state that they can reach is found for you.
    """

    def openings(self) -> Iterable[Outcome]:
        """Where play starts. `passes=True` lets the opponent move first."""
        raise NotImplementedError

    def outcomes(self, state: Array, action: int) -> Iterable[Outcome]:
        """All that can follow `action`. It is ignored in states where the action is illegal."""
        raise NotImplementedError

    def deciding(self, state: Array) -> Array:
        """Which states ask for an action. In the others `chance` moves."""
        return np.ones(state.shape[1], dtype=bool)

    def chance(self, state: Array) -> Iterable[Outcome]:
        raise NotImplementedError

    def seeds(self) -> Array | None:
        """States to include even if play cannot reach them. They are numbered first, in order."""
        return None

    def size(self) -> tuple[int, int, str]:
        """About how many states and outcomes there are, and which setting makes them fewer."""
        return 0, 0, "the game's size"

    def hosting(self, opponent: str) -> "VectorGame":
        """These rules with one more action, if the named opponent needs one that I lack."""
        return self

    @property
    def _moves_first(self) -> bool | None:
        mine = {not opening.passes for opening in self.openings()}
        return mine.pop() if len(mine) == 1 else None


@dataclasses.dataclass(frozen=True)
class Always:
    """The policy that takes one action in every state."""

    action: int

    def __call__(self, state: Array) -> Array:
        return np.full(state.shape[1], self.action)


def traits_of(game: BaseGame | type[BaseGame]) -> Traits:
    """Return the traits of a game, or of a class of games."""
    return game._traits


def tuning_case(game: BaseGame) -> str:
    """Return the part of the agents' ready settings for this game that its settings call for."""
    return game._tuning_case


def with_other_rewards(game: BaseGame) -> BaseGame:
    """Return `game` without its claim that returns are wins and losses."""
    if game.payoff == BaseGame.payoff:
        return game
    changed = copy.copy(game)
    changed._set(payoff=BaseGame.payoff, _traits=game._traits._replace(wins_or_loses=False))
    return changed


def settings_of(game: object) -> dict[str, Any]:
    """A dataclass's fields as JSON values."""
    if not dataclasses.is_dataclass(game):
        return {}
    return {f.name: jsonable(getattr(game, f.name)) for f in dataclasses.fields(game) if f.init}
