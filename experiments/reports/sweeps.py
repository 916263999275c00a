"""Which of a study's groups make up a sweep, and which of its settings matter."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..parsing import write_value
from ..statistics import FEWEST_SEEDS
from .comparison import OLD, Group
from .rank_tests import p_differ, ranks

RISK = 0.05  # of a false claim, in each verdict
MAX_OVERLAID = 6


def tolerance(groups: Iterable[Group]) -> float:
    """Scores this close may differ by numerical error alone."""
    rows = [row for group in groups for row in group.rows]
    return float(max(2 * row["error"] + 1e-12 * max(1, abs(row["optimal"])) for row in rows))


def level(group: Group, setting: str) -> str:
    """The value that a group gives a setting, as text."""
    return write_value(group.rows[0].get(setting))


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e300


@dataclass(frozen=True, eq=False)
class Sweep:
    """Groups that differ only in `settings`, which are columns such as "agent.gamma"."""

    game: str  # with `agent`, the label that its groups share
    agent: str
    settings: tuple[str, ...]
    groups: list[Group]

    def __str__(self) -> str:
        return f"{self.agent} on {self.game}"

    def name(self, setting: str) -> str:
        """Without "agent." or "game.", unless both have it."""
        short = setting.partition(".")[2]
        return setting if {f"game.{short}", f"agent.{short}"} <= set(self.settings) else short

    def numbers(self, setting: str) -> dict[str, float]:
        """By level; empty unless all are finite numbers."""
        values = {level(group, setting): group.rows[0].get(setting) for group in self.groups}
        if not all(map(is_number, values.values())):
            return {}
        return {text: float(value or 0) for text, value in values.items()}

    def levels(self, setting: str) -> list[str]:
        """Numbers in rising order, and all else in the study's."""
        if numbers := self.numbers(setting):
            return sorted(numbers, key=numbers.__getitem__)
        return list(dict.fromkeys(level(group, setting) for group in self.groups))

    def cells(self, settings: Sequence[str]) -> dict[tuple[str, ...], list[Group]]:
        """The groups, by their levels of these settings."""
        found = defaultdict(list)
        for group in self.groups:
            found[tuple(level(group, setting) for setting in settings)].append(group)
        return dict(found)

    def standings(self, setting: str) -> dict[str, list[float]]:
        """By level, each seed's mean rank of regret among the runs that differ only in `setting`.

        A seed counts once, because its runs at nearby settings can be nearly the same run.
        """
        found: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
        for groups in self.cells([other for other in self.settings if other != setting]).values():
            runs = [(level(group, setting), row) for group in groups for row in group.rows]
            places = ranks(np.array([row["regret"] for _, row in runs]), tolerance(groups))
            for (text, row), place in zip(runs, places if len(groups) > 1 else (), strict=False):
                found[text][row["seed"]].append(place / (len(runs) + 1))
        return {
            text: [sum(places) / len(places) for places in seeds.values()]
            for text, seeds in found.items()
            if len(seeds) >= FEWEST_SEEDS
        }

    @cached_property
    def effects(self) -> dict[str, bool]:
        """For each setting that has enough seeds, whether it matters."""
        tested = {setting: list(self.standings(setting).values()) for setting in self.settings}
        return {
            setting: p_differ(samples, 1e-12) <= RISK / len(self.settings)
            for setting, samples in tested.items()
            if len(samples) > 1
        }


def find_sweeps(groups: Sequence[Group]) -> list[Sweep]:
    """A setting that has only one value among the finished runs is none of a sweep's."""
    families = defaultdict(list)
    for group in groups:
        if swept := (row := group.rows[0]).get("swept"):
            game = (row.get("game_family") or row["game_label"]) + OLD * bool(group.old_defaults)
            labels = game, row.get("agent_family") or group.agent
            families[*labels, swept].append(group)
    sweeps = []
    for (game, agent, swept), members in families.items():
        varied = tuple(s for s in swept.split(",") if len({level(g, s) for g in members}) > 1)
        games, agents = {g.game for g in members}, {g.agent for g in members}
        labels = (
            games.pop() if len(games) == 1 else game,
            agents.pop() if len(agents) == 1 else agent,
        )
        sweeps += [Sweep(*labels, varied, members)] if varied else []
    return sweeps


def overlaid(sweeps: Sequence[Sweep]) -> list[list[Sweep]]:
    """Agents that sweep the same single setting on the same game share a chart."""
    found: dict[Any, list[Sweep]] = defaultdict(list)
    for sweep in sweeps:
        found[(sweep.game, sweep.settings) if len(sweep.settings) == 1 else sweep].append(sweep)
    return [s[i : i + MAX_OVERLAID] for s in found.values() for i in range(0, len(s), MAX_OVERLAID)]


def only_sweep(groups: Sequence[Group]) -> Sweep | None:
    """The sweep that holds all of these groups, if one does."""
    sweeps = find_sweeps(groups)
    return sweeps[0] if sweeps and len(sweeps[0].groups) == len(groups) else None


def short_names(groups: Sequence[Group]) -> dict[Group, str]:
    """For one game's agents: their swept settings alone, if nothing else differs."""
    if (sweep := only_sweep(groups)) is None:
        return {group: group.agent for group in groups}
    return {g: " ".join(f"{sweep.name(s)}={level(g, s)}" for s in sweep.settings) for g in groups}
