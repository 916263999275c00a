"""Making a call in every way that its book-keeping and its caches could send it.

Each way gets the same draws. If all of them show the same, pay the same and leave the same state,
then what decided between them is no part of the state.
"""

import traceback
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn, TypeAlias

from ...core.heap import contents
from ..chance.paths import Chance
from ..chance.signals import Refusal, Restart, run_interruptible
from ..continuous.forms import ScoreNeeded
from ..fields.accumulator import Missing
from ..fields.caches import Caches
from ..fields.counters import StepRange
from ..fields.decisions import GiveUp, Question
from ..fields.field_roles import FieldRole, FieldRoles
from ..fields.layouts import FirstDraws
from .encoding import Decoder, are_equal
from .memory import Memory
from .snapshots import Snapshot, Snapshots

MAX_WAYS = 256  # of one call
WATCHED = 400  # calls, after which an environment that has asked nothing is run directly
Play: TypeAlias = Callable[[int | None, int], tuple[Any, Any]]  # from an action and the step


def origin_of(error: BaseException) -> object:
    """Return the type of the error, or of its cause, and the line that raised it."""
    error = error.__cause__ or error
    places = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    return type(error), places[-1:]


class RepeatableSnapshots(Snapshots):
    """Snapshots that can restore the latest one again, while `is_noting`."""

    is_noting, with_totals = True, False
    restore_again: Callable[[], None]

    def restorer(
        self, snapshot: Snapshot, when: StepRange | int, with_totals: bool = False
    ) -> Callable[[], None]:
        restore = super().restorer(snapshot, when, with_totals)

        def noted() -> None:
            self.restore_again, self.with_totals = restore, with_totals
            restore()

        return noted if self.is_noting else restore


class _Ending(NamedTuple):
    """How one way ended. `seen` is what must be equal for all ways."""

    seen: tuple[Any, ...]
    snapshot: Snapshot | None = None
    error: BaseException | None = None


def _next_answers(asked: list[Question]) -> tuple[list[int], Question] | None:
    """Return the answers for the next way, and the question at which it turns off."""
    for at in reversed(range(len(asked))):
        if asked[at].has_next_answer:
            return [*(each.answer for each in asked[:at]), asked[at].answer + 1], asked[at]
    return None


class Ways:
    """The maker of one attempt's calls.

    Args:
        roles: the roles of the fields.
        chance: answers the draws.
        snapshots: of the fields that vary.
        caches: None if there are none.
        first_draws: None if there are no layouts.
        check: restarts if a call has changed what was thought constant.
        info: gives the `info` of the latest call.

    Attributes:
        memory: the fields that outlive an episode.
        unproven: gives up on a question of the latest run, if that was cut off at a draw.
    """

    def __init__(
        self,
        roles: FieldRoles,
        chance: Chance,
        snapshots: RepeatableSnapshots,
        caches: Caches | None,
        first_draws: FirstDraws | None,
        check: Callable[[], None],
        info: Callable[[], object],
    ) -> None:
        self._roles, self._decisions, self._chance = roles, roles.decisions, chance
        self._snapshots, self._caches, self.first_draws = snapshots, caches, first_draws
        self._check, self._info, self._calls = check, info, 0
        self.memory, self._is_new = Memory(roles, snapshots), False
        self.unproven: GiveUp | None = None
        self._has_asked = any(
            roles.known[f] is FieldRole.ADDED_TO for f in roles.decisions.deciding
        )
        roles.decisions.begin(())
        for slot, value in roles.unsettled.items():
            if roles.known[roles.slots[slot]] is FieldRole.ADDED_TO:
                self.memory.suppose(slot, value)

    @property
    def learns(self) -> bool:
        """Whether some runs show things that others must be checked against."""
        return bool(self._caches or self.first_draws or self.memory.usual)

    def watched(self, play: Play) -> Play:
        """Return a function that plays in every way; or `play` itself, if there is only one."""
        self._decisions.is_offered = True
        self._snapshots.is_noting = self._has_asked or self._calls < WATCHED or self.learns
        return partial(self._in_every_way, play) if self._snapshots.is_noting else play

    def _run(self, call: Callable[[], Any], t: int, answers: Sequence[int]) -> _Ending:
        """Make the call in one way. It arrives at step `t`."""
        decisions, caches, snapshot = self._decisions, self._caches, None
        decisions.begin(answers)
        if caches:
            caches.begin()
        decisions.is_open = True
        try:
            seen = run_interruptible(
                partial(self.first_draws.around, call) if self.first_draws else call
            )
            self.memory.adopt_caches()
        finally:
            decisions.is_open = False
        if decisions.texts:
            self._check_texts()
        if decisions.is_used or self.memory.usual or caches:
            self._check()
            self._is_new |= bool(caches and caches.learn())
            if self.memory.usual:
                snapshot = self.memory.settle(t, seen[0], not self._snapshots.with_totals)
            elif decisions.asked:
                snapshot = self._snapshots.take(t)
        # A run with real totals only confirms one that has been compared, and encodes them loosely.
        return _Ending(seen, None if self._snapshots.with_totals else snapshot)

    def _check_texts(self) -> None:
        """Promote the fields whose values went into a text that was not output."""
        decisions, roles, info = self._decisions, self._roles, self._info()
        if decisions.trusts_texts:
            kept = (slot for slot, f in roles.slots.items() if roles.known[f] <= FieldRole.ADDED_TO)
            decisions.hear(*(space.fields.get(name) for space, name in kept))
            decisions.hear(*(contents(info) if type(info) is dict else ()))
        if fields := {field for text in decisions.texts.values() for field in text.fields}:
            decisions.worded |= fields
            roles.promote(fields, FieldRole.COUNTS_UP)

    def _ending(self, run: Callable[[], Any]) -> _Ending:
        """Return how a run ends, even if that is with an error."""
        try:
            ending = run()
        except ScoreNeeded:
            raise
        except (Exception, Refusal) as error:
            return _Ending((origin_of(error),), None, error)
        return ending if type(ending) is _Ending else _Ending((ending,))  # it left its path

    def _in_every_way(self, play: Play, action: int | None, t: int) -> tuple[Any, Any]:
        chance, decisions = self._chance, self._decisions
        floats = chance.floats_left[::-1] if chance.is_concrete else None
        run = partial(self._run, partial(play, action, t), 0 if action is None else t + 1)
        self._calls, self._is_new = self._calls + 1, False
        try:
            first = self._ending(partial(run, ()))
        finally:
            self.unproven = decisions.asked[0].give_up if decisions.asked else None
        self.unproven = None
        if decisions.asked:
            self._has_asked, drawn = True, vars(chance).copy()
            try:
                self._compare(first, run, floats)
            finally:
                vars(chance).update(drawn)
        if self._caches:
            self._caches.end_call()
        if first.error is not None:
            raise first.error
        return first.seen

    def _compare(
        self, first: _Ending, run: Callable[[Sequence[int]], _Ending], floats: list[float] | None
    ) -> None:
        """Make the call in each other way, and restart if one does not end as the first did."""
        chance, decisions, restore = self._chance, self._decisions, self._snapshots.restore_again
        path, odds, ending = tuple(chance.path), chance.odds, first

        def again(answers: Sequence[int]) -> _Ending:
            restore()
            chance.begin(path, None, floats)
            return self._ending(partial(chance.run, partial(run, answers)))

        for count in range(MAX_WAYS + 1):
            turn = _next_answers(decisions.asked)
            if self._is_new:  # a cache may hold more than the ways so far have tried
                turn, self._is_new = ([], decisions.asked[0]), False
            if turn is None:
                break
            ending = again(turn[0])
            if ending.error is not None and type(ending.error.__cause__) is Missing:
                continue
            is_alike = ending.seen == first.seen and (ending.error or chance.odds == odds)
            if count == MAX_WAYS or not is_alike or not are_equal(ending.snapshot, first.snapshot):
                pair = (first.snapshot, ending.snapshot) if is_alike else (None, None)
                run_interruptible(partial(self._give_up, turn[1], *pair))
        if ending.error is not None and first.error is None:
            again(())

    def _give_up(self, question: Question, a: Snapshot | None, b: Snapshot | None) -> NoReturn:
        """Restart, for two ways that differ. If that is only in flags, those may be to blame."""
        roles, slots = self._roles, self.memory.slots
        if a is not None and b is not None:
            differing = [i for i in range(len(a)) if not are_equal(a[i], b[i])]
            histories = {
                a[i][1]
                for i in differing
                if type(a[i]) is type(b[i]) is tuple and a[i][:2] == b[i][:2]
                if a[i][0] is Decoder.accumulator
            }
            if not histories <= roles.unindexable:  # only one way can be indexed
                roles.unindexable |= histories
                raise Restart
            flags = {
                slots[i]: b[i] if type(a[i]) is tuple else a[i]
                for i in differing
                if i < len(slots) and roles.known[roles.slots[slots[i]]] is FieldRole.ADDED_TO
                if not (type(a[i]) is type(b[i]) is tuple or slots[i] in roles.unsettled)
            }
            if flags and len(flags) == len(differing):
                roles.unsettled |= flags
                raise Restart
        question.give_up()
