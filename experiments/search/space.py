"""What an agent's `search` table says: a range or some choices for each setting.

The `repr` of `Range` and `Choices` is hashed into a stored search's name, so their names and fields
stay as they are.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from ...core.checks import InputError, flag, number, whole
from ..parsing import Settings, write_value
from ..study import Condition
from ..study_values import at, read_entry, read_table

if TYPE_CHECKING:
    from optuna import Trial

EXAMPLE = "learning_rate = { low = 1e-4, high = 1e-2, log = true }, or n_steps = [4, 8]"


@dataclass(frozen=True)
class Range:
    """An interval of real or whole numbers."""

    low: float
    high: float
    log: bool
    is_whole: bool

    def __str__(self) -> str:
        kind = "whole numbers" if self.is_whole else "real numbers"
        return f"{kind} from {self.low:g} to {self.high:g}" + ", on a log scale" * self.log

    def suggest(self, trial: "Trial", name: str) -> float:
        """Draw a value. A real number keeps the digits that tell a thousandth of the range."""
        if self.is_whole:
            return trial.suggest_int(name, int(self.low), int(self.high), log=self.log)
        drawn = trial.suggest_float(name, self.low, self.high, log=self.log)
        width = drawn * math.log(self.high / self.low) if self.log else self.high - self.low
        return min(max(round(drawn, 3 - math.floor(math.log10(width))), self.low), self.high)


@dataclass(frozen=True)
class Choices:
    """A list of values."""

    by_text: Settings  # Optuna stores no lists

    def __str__(self) -> str:
        return " or ".join(self.by_text)

    def suggest(self, trial: "Trial", name: str) -> object:
        return self.by_text[str(trial.suggest_categorical(name, list(self.by_text)))]


SearchSpace: TypeAlias = dict[str, Range | Choices]


def example_settings(space: SearchSpace) -> Settings:
    """Return one point of a space, whose settings were checked together."""
    return {
        name: each.high if isinstance(each, Range) else next(iter(each.by_text.values()))
        for name, each in space.items()
    }


def _choices(name: str, listed: list[Any]) -> Choices:
    by_text = {write_value(each): each for each in read_entry(name, listed)}
    if not listed or len(by_text) < len(listed):
        raise InputError(f"{name} is {listed}, but it must list one or more different values.")
    return Choices(by_text)


def _range(name: str, given: object, condition: Condition, others: Settings) -> Range:
    """Read a range. It is of whole numbers if the setting's value or its default is one."""
    keys = {k: read_entry(k, v) for k, v in read_table(given, ("low", "high", "log")).items()}
    if not keys.keys() >= {"low", "high"}:
        raise InputError(f"A range needs both low and high, as in {EXAMPLE}.")
    low, high = number("low", keys["low"]), number("high", keys["high"])
    is_log = flag("log", keys.get("log", False))
    if low >= high:
        raise InputError(f"low is {low:g} and high is {high:g}, but low must be the smaller.")
    if is_log and low <= 0:
        raise InputError(f"low is {low:g}, but with log = true it must be above 0.")
    agent = condition.agent(others | {name: keys["low"]})
    usual = agent.defaults.get(name) if agent.code and name != "steps" else agent.settings[name]
    if type(usual) not in (int, float):
        usual = keys["low"] + keys["high"]
    elif type(usual) is int and not (low.is_integer() and high.is_integer()) and agent.code:
        usual = 0.0  # as with a default of 0 for a weight
    if isinstance(usual, int):
        return Range(whole("low", low), whole("high", high), is_log, True)
    return Range(low, high, is_log, False)


def _some_value(name: str, given: object) -> object:
    """Return a value that a searched setting may take, for checking the others beside it."""
    if isinstance(given, Mapping):
        return read_entry(name, read_table(given, ("low", "high", "log")).get("high", 1))
    if not isinstance(given, list):
        raise InputError(f"{name} is {given!r}. Give a range or a list, as in {EXAMPLE}.")
    return next(iter(_choices(name, given).by_text.values()))


def read_space(condition: Condition) -> SearchSpace:
    """Return a condition's search space, with each end and choice checked against the agent."""
    section, space = condition.section, SearchSpace()
    with at("search"):
        given = read_table(section.keys["search"])
        if not given:
            raise InputError(f"It is empty. Add a setting, such as {EXAMPLE}.")
        taken = {*section.fixed, *section.swept, *section.keys.keys() & {"steps"}}
        for name in given.keys() & taken:
            raise InputError(f"{name} is searched, and also set or swept. Keep one of the two.")
        others = {name: _some_value(name, each) for name, each in given.items()}
        for name, each in given.items():
            if isinstance(each, Mapping):
                with at(name):
                    space[name] = _range(name, each, condition, others)
            else:
                space[name] = choices = _choices(name, each)
                for choice in choices.by_text.values():
                    condition.agent(others | {name: choice})
    return space
