"""A game of several seats with all that is worked out of it once, and the MDP of each seat."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from ...core.arrays import Array, Bools, Floats, Ints, as_probabilities
from ...core.checks import InputError, one_of
from ...games.base import Always, Policy, StateLike
from ...games.captured import CapturedMDP
from ...games.seated import SeatedMDP
from ..problems.from_rules import GameProblem
from ..tables.beliefs import Outcomes
from ..tables.steps import steps_of
from .equilibrium import equilibrium_of, why_not_constant_sum
from .fix_others import fix_others
from .roots import confusable, find_stages
from .sequence_form import Profile, any_plans, plans_of, rows_reached, stage_values
from .stages import Stages


def one_for_each(groups: Ints, policy: Floats, counts: Bools | None = None) -> Floats | None:
    """Return the policy by group; None if two rows that count are in one group and differ."""
    counts = np.ones(len(groups), dtype=bool) if counts is None else counts
    found = np.zeros((groups.max(initial=0) + 1, policy.shape[1]))
    found[groups] = policy
    found[groups[counts]] = policy[counts]
    return found if np.allclose(found[groups[counts]], policy[counts], 0, 1e-12) else None


@dataclass(frozen=True, eq=False, kw_only=True)
class SeatMDP(CapturedMDP):
    """The MDP of one seat, whose other seats' policies are fixed.

    Its first rows are the seat's information states. Any after them are starts at which it has been
    paid already, or at which play is over before it has acted.

    Attributes:
        whole: the game that it is a seat of, with the others' memories in its states.
        original: that game without them.
        seat: which one.
        originals: by row, the information state that it is or repeats; -1 where play is over.
        others: the name of the others' policy; "" if they have none, or several.
    """

    whole: "SeatedGame"
    original: "SeatedGame"
    seat: int
    originals: Ints
    others: str
    payoff: str = CapturedMDP.payoff

    @cached_property
    def told(self) -> Ints:
        """By information state, the whole game's number for what the seat is told there."""
        return self.whole.game.told[self.whole.stages.rows[self.seat].state]

    def _world_state(self, state: StateLike) -> int | None:
        """Return a state of the whole game that lies behind a row."""
        row = self.originals[state[0]] if state[0] < len(self.originals) else -1
        return None if row < 0 else int(self.whole.stages.rows[self.seat].state[row])

    def describe(self, state: StateLike) -> str:
        game, behind = self.whole.game, self._world_state(state)
        if behind is None:
            return "the end"
        return game.source.describe(game, behind) or super().describe(state)

    def by_own_rows(self, by_information_state: Floats) -> Floats:
        """Return probabilities by row. Where play is over already, they are even."""
        if len(by_information_state) == len(self.originals):
            return by_information_state
        even = np.full(self.mask.shape[1], 1 / self.mask.shape[1])
        return np.vstack([by_information_state, even])[self.originals]

    @property
    def first_reward_tells(self) -> bool:
        """Whether two starts look alike, though the seat has been paid otherwise in them."""
        starts = np.flatnonzero(self.start[: len(self.mask)] * (self.originals >= 0))
        is_paid = starts >= len(self.whole.stages.rows[self.seat].legal)
        percepts = self.percept_ids[starts]
        return bool((np.bincount(percepts)[percepts[is_paid]] > 1).any())

    def check_attainable(self, policy: Floats) -> None:
        """Refuse probabilities by row that need more than this environment shows its agent."""
        percepts = self.percept_ids[: len(policy)]
        if self.is_upper_bound and one_for_each(percepts, policy, self.originals >= 0) is None:
            raise InputError(
                f"This policy goes by more than the environment of seat {self.seat} shows, such as "
                "a reward before its first turn. Score it in the whole game, with seat_values."
            )

    def _named_policy(self, name: str, state: Array) -> Floats:
        self.check_attainable(policy := self.by_own_rows(self.whole.named(name, self.seat)))
        return policy[state[0]]

    def policies(self) -> dict[str, Policy]:
        game, found = self.whole.game, dict[str, Policy]()
        is_original = self.whole is self.original and len(game.seats) == 2
        for name in ["equilibrium"] * is_original + list(game.named):
            is_constant = name in game.named and np.ptp(game.named[name]) == 0
            varying = partial(self._named_policy, name)
            found[name] = Always(int(game.named[name][0])) if is_constant else varying
        return found


def _steps_by_row(mdp: Outcomes, endings: int) -> Ints | None:
    """Return the number of steps before each row, and 0 at the endings; None if that can vary."""
    steps = np.full(mdp.rows, -1)
    rows = np.unique(mdp.successor[mdp.first[-2] :])
    by_edge = np.arange(mdp.rows).repeat(np.diff(mdp.first[: -1 : mdp.actions]))
    for step in range(mdp.rows):
        if not len(rows := rows[rows < mdp.rows]):
            break
        if (steps[rows] >= 0).any():
            return None
        steps[rows] = step
        rows = np.unique(mdp.successor[: len(by_edge)][steps[by_edge] == step])
    return np.pad(steps, (0, endings)) if (steps >= 0).all() else None


class SeatedGame:
    """A listed game of several seats. A *profile* has each seat's probabilities by its own rows."""

    def __init__(self, game: SeatedMDP) -> None:
        self.game, self._against_random = game, dict[int, GameProblem]()

    def __reduce__(self) -> tuple[type["SeatedGame"], tuple[SeatedMDP]]:
        return SeatedGame, (self.game,)

    def __deepcopy__(self, _: object) -> Self:
        return self

    @cached_property
    def referee(self) -> GameProblem:
        """The problem that a simulator plays, in which one agent makes every seat's moves."""
        return GameProblem(self.game)

    @cached_property
    def _found(self) -> tuple[Stages, bool]:
        return find_stages(self.game)

    @property
    def stages(self) -> Stages:
        return self._found[0]

    @property
    def rows_are_known(self) -> bool:
        """Whether each seat knows its row. If not, a row is a state, with what is hidden."""
        return self._found[1]

    @property
    def is_one_pass(self) -> bool:
        """Whether `best_response_value` holds."""
        return self.rows_are_known and not self.stages.is_cyclic

    @cached_property
    def uniform(self) -> Profile:
        """The profile that takes the legal actions evenly."""
        return [rows.uniform for rows in self.stages.rows]

    @cached_property
    def _any_plans(self) -> list[Floats]:
        return any_plans(self.stages)

    @cached_property
    def can_raise(self) -> list[bool]:
        """By seat, whether the game raises an error for any of its actions."""
        return [bool(rows.raises.any()) for rows in self.stages.rows]

    def named(self, name: str, seat: int) -> Floats:
        """Return a seat's probabilities under a named policy. "optimal" means "equilibrium"."""
        name = one_of("policy", name, ["optimal", "equilibrium", "random", *self.game.named])
        if name not in self.game.named:
            return (self.uniform if name == "random" else self.equilibrium)[seat]
        rows = self.stages.rows[seat]
        return as_probabilities(self.game.named[name][rows.state], rows.legal.shape[1])

    def check_playable(self, seat: int, policy: Floats) -> None:
        """Refuse a policy that can come to take an action for which the game raises an error."""
        rows = self.stages.rows[seat]
        if not (self.can_raise[seat] and policy[rows.raises].any()):
            return
        plans = plans_of(self.stages, [*self.uniform[:seat], policy, *self.uniform[seat + 1 :]])
        broken = policy * rows.raises * rows_reached(self.stages, seat, plans)[:, None]
        if broken.any():
            row, action = np.unravel_index(broken.argmax(), broken.shape)
            own = self.against_random(seat).game
            raise InputError(
                f"At {own.describe([row])} the policy of seat {seat} takes {own.actions[action]} "
                f"with probability {broken.max():.3g}, but that is not legal, and the game raises "
                'an error for it. Have it take `action_masks`, or give output="logits" or "q".'
            )

    # One seat

    def problem(
        self, seat: int, profile: Profile, others: str, original: "SeatedGame | None" = None
    ) -> GameProblem:
        """Return the problem of one seat, against the profile's policies for the others.

        `others` is their name, and `original` the game of which this is a product with memories.
        """
        stages, game = self.stages, self.game
        rows, own = stages.rows[seat], game.seats[seat]
        if not len(rows.legal):
            raise InputError(f"Seat {seat} never acts in this game. Choose another.")
        table, observed, is_cut = fix_others(
            stages, seat, plans_of(stages, profile), self._any_plans
        )
        if (steps := steps_of(table)) is None:
            raise InputError(
                f"Between two turns of seat {seat}, play can go too many ways to list. Make the "
                "game smaller."
            )
        mdp, count = steps.outcomes, len(rows.legal)
        originals = np.where(steps.rows[: mdp.rows] < count, steps.rows[: mdp.rows], -1)
        flags = None if game.flags is None else game.flags[rows.state, : own.mask_width]
        masks = None if flags is None else np.vstack([flags, np.ones_like(flags[:1])])
        masks = None if masks is None else masks[steps.rows.clip(max=count)]
        legal = np.vstack([rows.legal, np.ones_like(rows.legal[:1])])[originals]
        truncated = np.append(np.zeros(mdp.rows, bool), is_cut)
        choice = np.arange(len(mdp.first) - 1).repeat(np.diff(mdp.first))
        moves, starts = slice(mdp.first[-2]), slice(mdp.first[-2], None)
        percepts, goes_on = game.percepts[rows.state][originals], mdp.successor < mdp.rows
        after, looks_alike = mdp.successor[goes_on], np.bincount(percepts).max() > 1
        told = choice[goes_on], percepts[after], mdp.reward[goes_on], after
        made = SeatMDP(
            labels=range(len(steps.rows)),
            action_names=own.actions,
            mask=legal,
            choice=choice[moves],
            prob=mdp.prob[moves],
            successor=mdp.successor[moves],
            reward=mdp.reward[moves],
            ends=~goes_on[moves],
            start=np.bincount(mdp.successor[starts], mdp.prob[starts], len(steps.rows)),
            forfeit=min(float(mdp.reward.min()), 0.0),
            note=game.note,
            numbering=own.numbering,
            observation_ids=np.append(game.observed[rows.state], observed)[steps.rows],
            masks=masks,
            raises=np.zeros_like(legal),
            truncated=truncated,
            steps=_steps_by_row(mdp, len(is_cut)) if truncated.any() else None,
            variables={},
            certain=np.append(np.bincount(rows.row) == 1, np.ones_like(is_cut))[steps.rows],
            limit=None,
            lost=game.lost._replace(in_a_step=len(game.seats) * game.lost.in_a_step + steps.lost),
            is_upper_bound=bool(looks_alike and confusable(*told).any()),
            whole=self,
            original=original or self,
            seat=seat,
            originals=originals,
            others=others,
            payoff=game.payoff,
        )
        return GameProblem(made)

    def against_random(self, seat: int) -> GameProblem:
        """Return a seat's problem against others who lead it to every row that legal play can."""
        if seat not in self._against_random:
            self._against_random[seat] = self.problem(seat, self.uniform, "random")
        return self._against_random[seat]

    # All seats

    @cached_property
    def _totals(self) -> Floats:
        """By stage, the sum of all the rewards that uniform play expects from there."""
        stages, plans = self.stages, plans_of(self.stages, self.uniform)
        return stage_values(stages, plans).sum(axis=0)

    @property
    def total(self) -> float:
        """What the seats' rewards add up to, in a constant-sum game."""
        return float(self._totals[-2])

    @cached_property
    def why_not_a_contest(self) -> str:
        """Why it is no constant-sum game of two, in words; "" if it is one."""
        if (count := len(self.game.seats)) != 2:
            return f"it has {count} seat{'s' * (count > 1)}"
        if not np.isfinite(self._totals).all():
            return "its play never ends"
        return why_not_constant_sum(self.stages, self._totals)

    def solved(self, tolerance: float | None) -> Profile:
        """Return an equilibrium, as `equilibrium_of` does, or refuse with the reason."""
        if why := self.why_not_a_contest:
            raise InputError(
                f"An equilibrium is found only for a constant-sum game of two, but {why}. "
                "nash_conv measures how far any policies are from one."
            )
        if not self.rows_are_known:
            raise InputError(
                "What a seat has not seen in this game stays hidden for too many histories to "
                "list, so its equilibrium is out of reach. Make the game shorter."
            )
        if self.stages.is_cyclic and self.referee.table.graph.endless.any():
            raise InputError(
                "The players can keep this game going for ever, so it has no equilibrium to "
                "compute. Put a limit on its steps."
            )
        return equilibrium_of(self.stages, self.total, tolerance)

    @cached_property
    def equilibrium(self) -> Profile:
        return self.solved(None)
