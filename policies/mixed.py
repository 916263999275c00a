"""Our own mixed policies for a seat: those of an equilibrium, and those that self-play learns."""

from collections import defaultdict
from functools import cached_property
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from ..core.actions import as_predicted, masks_for_predict
from ..core.arrays import Array, Bools, Floats, Ints, Lookup, drawn_by
from ..core.checks import InputError
from ..core.spaces import Numbering, allowed_actions, read_batch
from ..exact.seats.game import SeatMDP
from ..exact.seats.roots import NextRows
from ..exact.values.policy_values import PolicyValues
from .base import PolicyAdapter
from .view import View, describe_space

OVER = -1  # in place of a row, for an observation that only ends an episode


class Recall(NamedTuple):
    """How a policy keeps track of its row, where an observation does not tell what it does."""

    parent: Ints  # by row, as `Rows` has it
    following: NextRows


class MixedPolicy:
    """One seat's probabilities of each action, as a table.

    `policy(observation, action_masks=None)` gives the probabilities, for one observation or a
    batch, and `predict` draws an action. `evaluate`, `exploitability` and the others score it by
    its probabilities.

    Attributes:
        observation_space: The seat's.
        action_space: The seat's.
        remembers: Whether it goes by earlier observations too. It must then be played through
            `predict`.
    """

    def __init__(
        self,
        numbering: Numbering,
        observed: Ints,
        legal: Bools,
        probabilities: Floats,
        recall: Recall | None = None,
    ) -> None:
        self._numbering, self._observed, self._legal = numbering, observed, legal
        self._probabilities, self._recall, self.remembers = probabilities, recall, bool(recall)
        self.observation_space = numbering.observation_space
        self.action_space = numbering.action_space

    def __repr__(self) -> str:
        rows, actions = self._legal.shape
        return f"MixedPolicy({rows:,} rows, {actions:,} actions{', remembers' * self.remembers})"

    def as_arrays(self) -> dict[str, Array]:
        """Return its `observations`, `legal` actions and `probabilities`, by row."""
        observations = self._numbering.observations[self._observed]
        return {
            "observations": observations,
            "legal": self._legal,
            "probabilities": self._probabilities,
        }

    @cached_property
    def _by_observation(self) -> tuple[Ints, Bools]:
        """By observation, one of its rows, and whether others there have other legal actions."""
        count = len(self._numbering.observations)
        row = np.full(count, OVER)
        row[self._observed] = np.arange(len(self._observed))
        differs = (self._legal != self._legal[row[self._observed]]).any(axis=1)
        return row, np.bincount(self._observed, differs, count) > 0

    @cached_property
    def _by_masks(self) -> Lookup:
        return Lookup(np.column_stack([self._observed, self._legal]))

    def _rows(self, observations: Array, action_masks: object) -> Ints:
        """Return the first row with each observation and, where those matter, with its masks."""
        numbers, space = self._numbering.numbers_of(observations), self.action_space
        row, needs_masks = self._by_observation[0][numbers], self._by_observation[1][numbers]
        if not needs_masks.any():
            return row
        if action_masks is not None:
            legal = allowed_actions(space, masks_for_predict(space, action_masks, len(row)))
            row = np.where(needs_masks, self._by_masks.find(np.column_stack([numbers, legal])), row)
        if action_masks is None or (row[needs_masks] < 0).any():
            raise InputError(
                "In this game the legal actions do not follow from the observation. Pass the masks "
                "that come with it, as action_masks=."
            )
        return row

    def _at(self, rows: Ints) -> Floats:
        return np.where(rows[:, None] == OVER, 1 / self._legal.shape[1], self._probabilities[rows])

    def __call__(self, observation: object, action_masks: object = None) -> Floats:
        """Return the probability of each action.

        Args:
            observation: One observation or a batch, as the seat is given them.
            action_masks: Needed only where the masks do not follow from the observation.

        Returns:
            A probability for each action; for a batch, a row of them for each observation.

        Raises:
            InputError: If the seat never has this observation, or the policy `remembers`.
        """
        if self.remembers:
            raise InputError(
                "This policy goes by what its seat has seen before, and not by one observation. "
                "Play it through predict(), and pass back the `state` that it returns."
            )
        batch, single = read_batch(self.observation_space, observation)
        found = self._at(self._rows(batch, action_masks))
        return found[0] if single else found

    @cached_property
    def _next(self) -> dict[tuple[int, int], list[tuple[float, int]]]:
        """By sequence, and a row that stands for what is then shown: each reward and next row."""
        assert self._recall is not None
        sequence, reward, row = self._recall.following
        shown = self._by_masks.find(np.column_stack([self._observed, self._legal]))[row]
        found = defaultdict(list)
        for key, each in zip(
            zip(sequence.tolist(), shown.tolist(), strict=True),
            zip(reward.tolist(), row.tolist(), strict=True),
            strict=True,
        ):
            found[key].append(each)
        return dict(found)

    def _followed(self, sequence: int, shown: int, reward: float | None) -> int:
        """Return the row that one episode has come to."""
        if shown == OVER:
            return OVER
        shown = int(
            self._by_masks.find(np.append(self._observed[shown], self._legal[shown])[None])[0]
        )
        listed = self._next.get((sequence, shown), [])
        if len({row for _, row in listed}) > 1 and reward is not None:
            listed = [each for each in listed if abs(each[0] - reward) < 1e-6 * max(1, abs(reward))]
        if len({row for _, row in listed}) == 1:
            return listed[0][1]
        if listed:
            raise InputError(
                "This policy also goes by the reward that came with the observation. Pass that to "
                "predict() as `reward`."
            )
        raise InputError(
            "This observation cannot follow from what the policy remembers. Play each action that "
            "it gives, and pass predict() the `state` that it last returned, or None at a start."
        )

    def predict(
        self,
        observation: object,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: object = None,
        reward: Any = None,
    ) -> tuple[Any, Any]:
        """Draw an action by its probability, with NumPy's global generator as SB3 does.

        Args:
            observation: One observation or a batch, as the seat is given them.
            state: What the last call returned; `None` at the start of an episode.
            episode_start: In a batch, where a new episode begins.
            deterministic: It has no effect, since the likeliest action alone can be exploited.
            action_masks: Needed only where the masks do not follow from the observation.
            reward: That which came with the observation. It is needed only by a policy that
                `remembers`, and only where rewards tell what observations do not.

        Returns:
            The action or actions, and the `state` for the next call.

        Raises:
            InputError: If the seat never has this observation, or it cannot follow from `state`.
        """
        batch, single = read_batch(self.observation_space, observation)
        rows, start = self._rows(batch, action_masks), self._legal.size
        if self.remembers:
            before = np.where(
                False if episode_start is None else episode_start,
                start,
                start if state is None else state,
            )
            given = (
                np.broadcast_to(np.array(each), rows.shape).tolist()
                for each in (before, rows, reward)
            )
            rows = np.array(list(map(self._followed, *given)))
        numbers = drawn_by(self._at(rows), np.random.random((len(rows), 1)))  # noqa: NPY002
        actions = as_predicted(self.action_space, self._numbering.actions[numbers], single)
        return actions, rows * self._legal.shape[1] + numbers if self.remembers else None

    def _choices(self, view: View, states: Array) -> Floats:
        """Return its probabilities in some states of a view."""
        if not self.remembers:
            distinct, inverse = view.distinct(states)
            return self._at(self._rows(view.observe(distinct), view.masks(distinct)))[inverse]
        game = view.problem.game
        if isinstance(game, SeatMDP) and self._recall is not None and not view.wrappers:
            rows = game.whole.stages.rows[game.seat]
            shown = game.numbering.observations[game.whole.game.observed[rows.state]]
            pairs = (rows.parent, self._recall.parent), (shown, self.as_arrays()["observations"])
            if all(np.array_equal(*pair) for pair in pairs):
                return game.by_own_rows(self._probabilities)[states[0]]
        raise InputError(
            "This policy remembers what its seat has seen, and is scored only in that seat of the "
            "game that it was made for, beside others without a memory of their own."
        )


class SeatPolicies(tuple[MixedPolicy, ...]):
    """A `MixedPolicy` for each seat. In one seat's environment it stands for that seat's."""


class SeatAdapter(PolicyAdapter):
    """A policy for the rows of a whole game's seat, which may be told more than its agent is."""

    def evaluate(self) -> PolicyValues:
        problem = self.view.problem
        choices = np.asarray(self(problem.states))
        if isinstance(problem.game, SeatMDP) and not self.view.wrappers:
            problem.game.check_attainable(choices)
        return problem.evaluate_choices(choices)


class MixedAdapter(SeatAdapter):
    """One of our mixed policies, which acts by its probabilities."""

    def __init__(self, source: MixedPolicy | SeatPolicies, view: View) -> None:
        super().__init__(source, view)
        seat = seat_of(view)
        if isinstance(source, SeatPolicies) and seat >= len(source):
            raise InputError(
                f"These policies are for {len(source)} seats, and not for seat {seat}."
            )
        self._policy = source[seat] if isinstance(source, SeatPolicies) else source
        for name in ("observation_space", "action_space"):
            own, given = getattr(self._policy, name), getattr(view, name)
            if own.shape != given.shape or (name == "action_space" and own != given):
                raise InputError(
                    f"This policy is for the {name.replace('_', ' ')} {describe_space(own)}, but "
                    f"here it is {describe_space(given)}. Use the game and the seat that it is for."
                )

    def __call__(self, states: Array) -> Floats:
        return self._policy._choices(self.view, states)


def seat_of(view: View) -> int:
    """Return which seat a view's agent has; 0 where there is only one."""
    game, opponent = view.problem.game, view.problem.opponent
    return game.seat if isinstance(game, SeatMDP) else int(bool(opponent and opponent.other_side))


def is_mixed(source: object) -> TypeGuard[MixedPolicy | SeatPolicies]:
    """Return whether it is one of our mixed policies, or those for all the seats."""
    return type(source) in (MixedPolicy, SeatPolicies)


def adapt(source: object, view: View, *_: object) -> MixedAdapter | None:
    """Return the adapter of one of those."""
    return MixedAdapter(source, view) if is_mixed(source) else None
