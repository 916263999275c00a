"""Running one reset or step from a saved state, and listing its outcomes."""

import math
from collections.abc import Callable, Hashable
from functools import partial
from random import Random
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from ..chance.branches import Branches
from ..chance.concrete import ConcreteDraws
from ..chance.paths import Path, replay
from ..chance.runs import Runs
from ..chance.signals import Refusal
from ..continuous.casts import accommodate, shadowing
from ..continuous.forms import ScoreNeeded, Variable
from ..continuous.paid import reward_test
from ..fields.counters import StepRange, StepReward, ValueNeeded
from ..state.sandbox import Attempt
from ..state.snapshots import Snapshot
from .dealing import Dealing, start_dealing
from .driver import Crash, Driver, Percept
from .integration import Distribution, Integration, ScoredPath, Sweeps
from .options import Options
from .situations import CallSituations
from .state_numbering import StateNumbering

Result = TypeVar("Result")
# The next node and the reward. That is a float, or any hashable that says more about one.
Outcome: TypeAlias = tuple[int, Any]
Edges: TypeAlias = dict[Outcome, float]  # the probability of each
# Of the branches whose only placeholders are counters and totals, so many are replayed with real
# numbers, and then one in so many.
CONFIRMED, THEN_ONE_IN = 2_000, 17


class Origin(NamedTuple):
    """The state from which calls are run."""

    snapshot: Snapshot
    when: StepRange | int  # the number of steps so far
    restore: Callable[[], None]

    @property
    def t(self) -> int:
        return self.when if isinstance(self.when, int) else self.when.t


class Calls:
    """The resets and steps of one attempt. An action is a number, or None for a reset.

    Attributes:
        states: the numbers of the states that they lead to.
        habits: what listing has shown of the environment's draws.
        has_cards: whether shuffles are followed card by card.
        tick: is called now and then while a call is listed.
    """

    def __init__(self, driver: Driver, attempt: Attempt, options: Options) -> None:
        self.driver, self.attempt, self.options = driver, attempt, options
        self.actions, self.snapshots = driver.actions(), attempt.snapshots
        if options.key_covers is not None:
            attempt.snapshots.key_covers(options.key_covers)
        key = options.key and self._key
        self.states = StateNumbering(attempt.snapshots, key, options.max_states)
        self.habits, self._branches_met = driver.habits, 0
        self.habits.forget_merged()
        self._chance, self._sweeps = attempt.chance, Sweeps()
        self._shadowed = attempt.chance.shadowed = self.habits.shadowed
        attempt.chance.eager = self.habits.eager
        self.tick: Callable[[], None] | None = None
        self.has_cards = start_dealing(attempt, driver.decks)

    def _key(self) -> Hashable:
        assert self.options.key is not None
        try:
            key = self.options.key(self.driver.stack.bare)
            hash(key)
        except Exception as error:
            raise Refusal(
                f"has a key= that failed or is not hashable ({type(error).__name__}: {error}). "
                "Have it return a tuple of numbers, such as tuple(env.position)."
            ) from error
        return key

    def origin(self, snapshot: Snapshot, t: int, serves_many: bool = False) -> Origin:
        """Return a state on step `t`. With `serves_many`, its counters are placeholders."""
        when = StepRange(t, self.attempt.chance.shadow, self.driver.has_formulas)
        counted = when if serves_many else t
        return Origin(snapshot, counted, self.snapshots.restorer(snapshot, counted))

    def _reset(self) -> tuple[Percept, float]:
        attempt, seeds = self.attempt, self.options.seeds
        if seeds is None:
            return self.driver.reset(), 0.0
        seed = seeds[attempt.chance.choose((1 / len(seeds),) * len(seeds))]
        with attempt.sources.seeding():
            return self.driver.reset(seed), 0.0

    @property
    def play(self) -> Callable[[int | None, int], tuple[Percept, Any]]:
        """The function that makes a call on step `t`, in the state that the environment is in."""
        return self.attempt.watched(self._play_shadowed if self._shadowed else self._play)

    def _play_shadowed(self, action: int | None, t: int) -> tuple[Percept, Any]:
        with shadowing(self._shadowed):
            return self._play(action, t)

    def _play(self, action: int | None, t: int) -> tuple[Percept, Any]:
        if action is None:
            return self._reset()
        return self.driver.step(self.actions[action](), t + 1 == self.driver.skipped_limit)

    def runner(self, origin: Origin, action: int | None) -> Callable[[], Outcome]:
        """Return the function that runs a call, which is all that each outcome costs."""
        restore, play, t = origin.restore, self.play, origin.t
        check, number = self.attempt.check, self.states.number
        arrival, is_step = (0, False) if action is None else (t + 1, True)
        with_variants = self.options.key_covers is None

        def run() -> Outcome:
            restore()
            percept, reward = play(action, t)
            check()
            return number(percept, arrival, is_step, with_variants), reward

        return run

    def along(
        self, origin: Origin, action: int | None, path: Path = (), rng: Random | None = None
    ) -> Any:
        """Return the outcome of a call along one path, which `rng` may go on with; as `replay`."""
        self._chance.scores = path.scores if type(path) is ScoredPath else ()
        try:
            return replay(self._chance, self.runner(origin, action), path, rng)
        except Crash as crash:
            self._blame_draws(origin, action, crash)
            raise
        finally:
            self._chance.scores = ()

    def _blame_draws(self, origin: Origin, action: int | None, crash: Crash) -> None:
        """Restart, if the latest run has failed only because its draws were placeholders."""
        draws = self._chance.uniforms
        if Variable not in map(type, draws) or (concrete := ConcreteDraws.of(self._chance)) is None:
            return

        def call() -> bool:
            origin.restore()
            return bool(self.attempt.watched(self._play)(action, origin.t))

        try:
            concrete.passes(call)
        except Crash:
            return
        accommodate(self._chance, draws, crash.__cause__ or crash, self.habits.eager)

    def _confirm(self, origin: Origin, action: int | None, outcome: Outcome) -> None:
        """Run the latest branch again with real draws, counters and totals."""
        chance, snapshots = self.attempt.chance, self.snapshots
        if not (chance.uniforms or self._shadowed):
            self._branches_met = met = self._branches_met + 1
            if met > CONFIRMED and met % THEN_ONE_IN:
                return
            if not (snapshots.has_counters or snapshots.totals):
                return
        if (concrete := ConcreteDraws.of(chance)) is None:
            return
        t, (node, expected) = origin.t, outcome
        arrival = (0, False) if action is None else (t + 1, True)
        paid = expected.at(t) if type(expected) is StepReward else expected
        pays_alike = reward_test(chance, paid)

        def ends_alike(with_totals: bool) -> bool:
            snapshots.restore(origin.snapshot, t, with_totals)
            percept, reward = self.attempt.watched(self._play)(action, t)
            return pays_alike(reward) and self.states.is_in(node, percept, *arrival)

        try:
            with np.errstate(all="ignore" if snapshots.totals else None):
                passes = concrete.passes(partial(ends_alike, True))
        except Crash:  # the totals are not this state's own, so one may be a divisor of 0
            passes = concrete.passes(partial(ends_alike, False))
        if not passes:
            raise concrete.refusal(
                "reset()" if action is None else f"step({self.actions[action]()})"
            )

    def outcomes(self, origin: Origin, action: int | None) -> Distribution:
        """Return the distribution of a call's outcomes."""
        confirm = partial(self._confirm, origin, action)
        try:
            if not self.has_cards:
                return self._outcomes(origin, action, confirm)
            play, t = partial(self.play, action, origin.t), origin.t
            arrival = (0, False) if action is None else (t + 1, True)
            dealing = Dealing(self.attempt, self.states, origin.restore, play, arrival)
            return dealing.listing(partial(self._outcomes, origin, action), confirm)
        except Crash as crash:
            self._blame_draws(origin, action, crash)
            raise

    def _outcomes(
        self, origin: Origin, action: int | None, confirm: Callable[[Outcome], None]
    ) -> Distribution:
        chance, run = self._chance, self.runner(origin, action)
        situations = CallSituations(
            self.driver, self.options, self.snapshots, origin.snapshot, action, self.attempt.check
        )
        stands_alone = self.snapshots.counts_steps or self.driver.skipped_limit == origin.t + 1
        try:
            return Branches(
                Runs(chance, run, confirm, self.habits, situations, stands_alone, self.tick)
            )
        except ScoreNeeded:
            pass

        def given_scores(after_run: Callable[[Outcome], None]) -> Branches:
            return Branches(Runs(chance, run, after_run, self.habits, None, True, self.tick))

        return Integration(chance, given_scores, confirm, self._sweeps)

    def unmerged(self, origin: Origin, action: int) -> Edges:
        """Return a step's distribution with no look at `origin.snapshot`, but only its restore."""
        run = self.runner(origin, action)
        return Branches(
            Runs(self._chance, run, lambda _: None, self.habits, None, True, None)
        ).probs

    def for_many_steps(self, origin: Origin, run: Callable[[Origin], Result]) -> Result:
        """Run a step with counters that serve for many steps, or failing that with integers.

        Afterwards `origin.when` holds the steps for which the result stands.
        """
        when, crash = origin.when, None
        assert isinstance(when, StepRange)
        is_last = when.t + 1 == self.driver.skipped_limit
        when.first, when.last = (when.t, when.t) if is_last else (0, math.inf)
        try:
            return run(origin)
        except ValueNeeded:
            pass
        except Crash as error:
            if not self.snapshots.has_counters:
                raise
            crash = repr(error.__cause__)
        serves = when.first, when.last
        when.first = when.last = when.t
        try:
            return run(self.origin(origin.snapshot, when.t))
        except Crash as error:
            if repr(error.__cause__) == crash:  # so the counters were not the cause
                when.first, when.last = serves
            raise
