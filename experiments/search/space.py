"""What an agent's `search` table says: a range or some choices for each setting."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from ...core.checks import InputError, flag, number, whole
from ..parsing import write_value
from ..study import Pairing
from ..study_values import at, table, value

if TYPE_CHECKING:
    from optuna import Trial

EXAMPLE = "learning_rate = { low = 1e-4, high = 1e-2, log = true }, or n_steps = [4, 8]"


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool
    is_whole: bool

    def __str__(self) -> str:
        kind = "whole numbers" if self.is_whole else "real numbers"
        return f"{kind} from {self.low:g} to {self.high:g}" + ", on a log scale" * self.log

    def suggest(self, trial: "Trial", name: str) -> float:
        """A real number keeps the digits that tell a thousandth of the range."""
        if self.is_whole:
            return trial.suggest_int(name, int(self.low), int(self.high), log=self.log)
        drawn = trial.suggest_float(name, self.low, self.high, log=self.log)
        width = drawn * math.log(self.high / self.low) if self.log else self.high - self.low
        return min(max(round(drawn, 3 - math.floor(math.log10(width))), self.low), self.high)


@dataclass(frozen=True)
class Choices:
    by_text: dict[str, Any]  # Optuna stores no lists

    def __str__(self) -> str:
        return " or ".join(self.by_text)

    def suggest(self, trial: "Trial", name: str) -> Any:
        return self.by_text[str(trial.suggest_categorical(name, list(self.by_text)))]


Space: TypeAlias = dict[str, Range | Choices]


def corner(space: Space) -> dict[str, Any]:
    """Settings that were checked together."""
    return {
        name: each.high if isinstance(each, Range) else next(iter(each.by_text.values()))
        for name, each in space.items()
    }


def _choices(name: str, listed: list[Any]) -> Choices:
    by_text = {write_value(each): each for each in value(name, listed)}
    if not listed or len(by_text) < len(listed):
        raise InputError(f"{name} is {listed}, but it must list one or more different values.")
    return Choices(by_text)


def _range(name: str, given: Mapping[str, Any], pairing: Pairing, others: dict[str, Any]) -> Range:
    """It is of whole numbers if the setting's checked value, or else its default, is one."""
    keys = {k: value(k, v) for k, v in table(given, ("low", "high", "log")).items()}
    if not keys.keys() >= {"low", "high"}:
        raise InputError(f"A range needs both low and high, as in {EXAMPLE}.")
    low, high = number("low", keys["low"]), number("high", keys["high"])
    is_log = flag("log", keys.get("log", False))
    if low >= high:
        raise InputError(f"low is {low:g} and high is {high:g}, but low must be the smaller.")
    if is_log and low <= 0:
        raise InputError(f"low is {low:g}, but with log = true it must be above 0.")
    agent = pairing.agent(others | {name: keys["low"]})
    usual = agent.defaults.get(name) if agent.code and name != "steps" else agent.settings[name]
    if type(usual) not in (int, float):
        usual = keys["low"] + keys["high"]
    elif type(usual) is int and not (low.is_integer() and high.is_integer()) and agent.code:
        usual = 0.0  # as with a default of 0 for a weight
    if isinstance(usual, int):
        return Range(whole("low", low), whole("high", high), is_log, True)
    return Range(low, high, is_log, False)


def _some_value(name: str, given: Any) -> Any:
    if isinstance(given, Mapping):
        return value(name, table(given, ("low", "high", "log")).get("high", 1))
    if not isinstance(given, list):
        raise InputError(f"{name} is {given!r}. Give a range or a list, as in {EXAMPLE}.")
    return next(iter(_choices(name, given).by_text.values()))


def read_space(pairing: Pairing) -> Space:
    """Each end of a range, and each choice, is checked against the agent."""
    section, space = pairing.section, Space()
    with at("search"):
        given = table(section.keys["search"])
        if not given:
            raise InputError(f"It is empty. Add a setting, such as {EXAMPLE}.")
        for name in given.keys() & {
            *section.fixed,
            *section.swept,
            *section.keys.keys() & {"steps"},
        }:
            raise InputError(f"{name} is searched, and also set or swept. Keep one of the two.")
        others = {name: _some_value(name, each) for name, each in given.items()}
        for name, each in given.items():
            if isinstance(each, Mapping):
                with at(name):
                    space[name] = _range(name, each, pairing, others)
            else:
                space[name] = choices = _choices(name, each)
                for choice in choices.by_text.values():
                    pairing.agent(others | {name: choice})
    return space
