"""How a game's states and actions are put into words, beyond `describe` and `name_action`."""

from collections.abc import Hashable, Sequence

from ..core.arrays import Array
from .base import Action, BaseGame, Move, StateLike


class Wording:
    """The words that advice, menus and rules use for one game.

    A game gives them through hooks whose names start with an underscore, so that they cannot clash
    with the attributes of a user's subclass. This class is the only reader of those hooks.

    Attributes:
        is_win_probability: whether values are chances of winning, and are shown as percentages.
        reads_text: whether the game's `read_state` understands all that its `describe` prints.
        numbers_actions: whether a menu shows each action's index.
        rivals: whom a game of one player is played against, or nothing.
        start_state: the position that play starts from, where a setting names it.
    """

    def __init__(self, game: BaseGame) -> None:
        self.game = game
        self.is_win_probability = game.payoff == "win probability"  # as `VectorGame` promises
        self.reads_text, self.numbers_actions = game._reads_text, game._numbers_actions
        self.rivals, self.start_state = game._rivals, game._start_state

    @property
    def moves_first(self) -> bool | None:
        """Whether the agent has the first move; None if chance decides."""
        return self.game._moves_first

    @property
    def action_labels(self) -> tuple[Hashable, ...] | None:
        """The label of each action; None where actions are only known by their index."""
        return self.game._action_labels

    def state_labels(self, states: Array) -> list[Hashable]:
        """Return each state as a user would write it."""
        return self.game._state_labels(states)

    def command(self, action: Action) -> str:
        """Return an action as a command, such as "roll standard"."""
        return self.game._command(action)

    def remark(self, action: Action, state: StateLike) -> str:
        """Return what an action amounts to in this state, where its name does not say."""
        return self.game._remark(action, state)

    def aside(self, state: StateLike) -> str:
        """Return sentences that help to read advice about this state."""
        return self.game._aside(state)

    def read_action(self, text: str, legal: Sequence[int]) -> Action | None:
        """Return the action that a player typed in the game's own terms, or None."""
        return self.game._read_action(text, legal)

    def moves(self) -> list[Move]:
        """Return the state-dependent actions that a leaf of a simple rule may take."""
        return self.game._moves()
