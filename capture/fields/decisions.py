"""What one run asks of book-keeping and caches, whose values it is not given.

Code such as `if self.total_steps % 1000 == 0` gets one answer in one run, and the other in the
next. Book-keeping that is put into words gives a marker, which must turn up in the run's output.
"""

from collections import deque
from collections.abc import Callable, Hashable, Sequence, Sized
from types import FrameType
from typing import Any, NamedTuple, NoReturn

from ...core.heap import Field, is_library
from ..chance.signals import Restart
from .frames import is_at_a_while, is_in_a_call_around

MAX_QUESTIONS = 64  # in one run
_MARKERS = (7_391_846_000, 86_420_975_000)  # a run must end alike with either series
BOTH = (False, True)
GiveUp = Callable[[], NoReturn]  # it promotes the fields that a question is about


class Question(NamedTuple):
    """Something that a run has asked, and the number of the answer that it got."""

    options: list[Sized]  # for each thing that goes by this answer; caches add to theirs
    answer: int
    give_up: GiveUp

    @property
    def has_next_answer(self) -> bool:
        return self.answer + 1 < max(map(len, self.options))


class Text(NamedTuple):
    """A use of book-keeping in words."""

    fields: frozenset[Field]
    frame: FrameType
    line: int


class Decisions:
    """The questions of the present run, and what is known of earlier ones.

    Attributes:
        is_offered: whether this search can make a run again, with other answers.
        is_open: whether such a run is under way.
        is_used: whether it has so far used anything that a snapshot does not show.
        deciding: the fields about which runs have asked.
        about: those about which the present run has.
        texts: the markers that have yet to turn up in output.
        trusts_texts: whether a text may be kept for a while, and not go straight to the output.
        worded: the fields that were promoted for want of that trust.
    """

    def __init__(self) -> None:
        self.is_offered = self.is_open = self.trusts_texts = False
        self.deciding, self.worded = set[Field](), set[Field]()
        self.begin(())

    def begin(self, answers: Sequence[int]) -> None:
        """Start a run, which gets these answers and then the first of each question's."""
        self._answers, self._markers, self.is_used = answers, 0, False
        self.about: set[Field] = set()
        self.asked: list[Question] = []
        self.texts: dict[str, Text] = {}
        self._named: dict[Hashable, Question] = {}
        self._rounds: dict[Hashable, tuple[int, bool, object]] = {}

    def may_ask(self, fields: frozenset[Field]) -> bool:
        """Return whether this run can be made again. Restart, if then the next can."""
        is_new = not fields <= self.deciding
        self.deciding |= fields
        self.about |= fields
        if is_new and self.is_offered and not self.is_open:
            raise Restart
        return self.is_open

    def choose(self, options: Sized, give_up: GiveUp, name: Hashable = None) -> int:
        """Return the number of one of the options. Questions of one `name` get one answer."""
        self.is_used = True
        if (question := self._named.get(name)) is None:
            if (at := len(self.asked)) == MAX_QUESTIONS:
                give_up()
            question = Question([], self._answers[at] if at < len(self._answers) else 0, give_up)
            self.asked.append(question)
            if name is not None:
                self._named[name] = question
        question.options.append(options)
        return min(question.answer, len(options) - 1)

    def truth(self, frame: FrameType, variables: list[Any], give_up: GiveUp) -> bool:
        """Return the answer to a test in `frame`.

        A loop such as `while len(history) > 100` is left after two rounds that changed none of its
        `variables`. If they changed anything else, that shows in how the run ends.
        """
        if not is_at_a_while(frame):
            return bool(self.choose(BOTH, give_up))
        sizes = [len(each) for each in variables if type(each) in (list, dict, set, deque)]
        key = frame, frame.f_lasti, *map(id, variables), *sizes
        rounds, answer, _ = self._rounds.get(key, (0, False, None))
        answer = not answer if rounds == 2 else bool(self.choose(BOTH, give_up))
        self._rounds[key] = (rounds + 1) % 3, answer, variables  # keeps their ids
        return answer

    def marker(self, fields: frozenset[Field], frame: FrameType, give_up: GiveUp) -> int:
        """Return a number to stand in a text, for the value of these fields."""
        self._markers += 1
        while frame.f_back and is_library(frame.f_globals.get("__name__")):
            frame = frame.f_back
        number = _MARKERS[self.choose(_MARKERS, give_up, "markers")] + self._markers
        self.texts[str(number)] = Text(fields, frame, frame.f_lineno)
        return number

    def hear(self, *output: object) -> None:
        """Note what the run has printed, logged or recorded."""
        for each in output if self.texts else ():
            words = each.decode("latin-1") if type(each) is bytes else each
            for marker, text in list(self.texts.items()) if type(words) is str else ():
                is_trusted = self.trusts_texts or is_in_a_call_around(text.frame, text.line)
                if marker in str(words) and is_trusted:
                    del self.texts[marker]
