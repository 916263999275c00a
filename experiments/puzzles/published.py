"""Every published figure about our games, beside the one that we compute."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from ... import exact
from ...envs.problems import problem_for
from ...games.builtin.goalie_pull import clock
from ..summaries.optimal_policies import pull_times


@dataclass(frozen=True)
class Claim:
    name: str
    source: str
    printed: str  # as it was published
    published: float
    computed: float
    agrees: bool  # to the published precision
    shown: str  # the computed figure, in the published unit
    why: str = ""  # given only where they disagree


def _claim(name: str, source: str, printed: str, computed: float, why: str = "") -> Claim:
    """`printed` is a number such as 0.5306, 93.17%, about 80%, over 98% or 2/3."""
    digits = printed.split()[-1].rstrip("%")
    unit, places = 100 if printed.endswith("%") else 1, len(digits.partition(".")[2])
    published = float(Fraction(digits) / unit)
    if printed.startswith("over"):
        agrees = computed > published
    else:
        agrees = (
            abs(computed - published) <= (0 if "/" in digits else 0.5 / 10**places / unit) + 1e-12
        )
    shown = (
        str(computed)
        if isinstance(computed, int)
        else f"{computed * unit:.{places + 3}f}{'%' * (unit > 1)}"
    )
    why = "" if agrees else why or "The cause is not known."
    return Claim(name, source, printed, published, computed, bool(agrees), shown, why)


def _value(game: str, policy: str = "optimal", **settings: Any) -> float:
    problem = problem_for(game, settings)
    return problem.value()[0] if policy == "optimal" else problem.evaluate(policy).value


def _dice_race() -> Iterator[Claim]:
    source = "Elgee and Hayes, bit-player"
    yield _claim(
        "dice race: the first player wins, standard dice",
        source,
        "about 55%",
        _value("dice-race", "standard"),
    )
    why = (
        "The published figure came from a simulation, so it carries sampling error; ours is exact."
    )
    for score, verb, sign, printed in ((94, "gains", 1, "2.9%"), (96, "loses", -1, "3.7%")):
        risky, safe = (
            sign * (_value("dice-race", die, turns="coin", start=(score, score)) - 0.5)
            for die in ("risky", "safe")
        )
        yield _claim(
            f"dice race, coin turns, tied at {score}: risky {verb}", source, printed, risky, why
        )
        yield _claim(
            f"dice race, coin turns, tied at {score}: safe {verb}", source, "over 0%", safe
        )


def _duel() -> Iterator[Claim]:
    efron = exact.dice_duel("efron")
    for i, j in ((0, 1), (1, 2), (2, 3), (3, 0)):
        yield _claim(
            f"dice duel: {efron.names[i]} beats {efron.names[j]}",
            "Efron",
            "2/3",
            float(efron.scores[i, j]),
        )
    source, duel = (
        "De Schuymer, De Meyer and De Baets (2006)",
        exact.dice_duel("equal-sum-positive"),
    )
    yield _claim(
        "dice duel: dice with positive faces that sum to 21", source, "110", len(duel.names)
    )
    yield _claim(
        "dice duel: those that no other beats", source, "1", int((~duel.beats.any(axis=0)).sum())
    )
    yield _claim(
        "dice duel: those that beat standard",
        source,
        "0",
        int(duel.beats[:, duel.names.index("standard")].sum()),
    )


def _goalie() -> Iterator[Claim]:
    source = "Asness and Brown (2018), second-hand"
    for scoring, conceding, *times in ((0.0197, 0.0430, 37, 78), (0.0118, 0.0258, 34, 70)):
        found = pull_times(problem_for("goalie-pull", {"scoring": scoring, "conceding": conceding}))
        for deficit, ticks in enumerate(times, 1):
            name, same = (
                f"goalie pull, scoring={scoring}: pull when {deficit} down from",
                found[deficit] == ticks,
            )
            why = "" if same else "The cause is not known."
            yield Claim(
                name,
                source,
                clock(ticks),
                10 * ticks,
                10 * found[deficit],
                same,
                clock(found[deficit]),
                why,
            )


_RELAY_TABLE = {
    (0.25, 0.5, 0.75): "0.18% 6.85% 93.17% 19.99 29.60 33.12 82.71 33.12",
    (0.5, 0.25, 0.75): "50.00% 0.63% 92.49% 25.67 22.86 34.74 83.27 34.74",
    (0.25, 0.75, 0.5): "0.18% 95.13% 82.61% 19.99 33.05 28.99 82.04 33.05",
    (0.75, 0.25, 0.5): "99.82% 4.87% 17.39% 19.99 33.05 28.99 82.04 19.99",
    (0.5, 0.75, 0.25): "50.00% 99.37% 7.51% 25.67 22.86 34.74 83.27 22.86",
    (0.75, 0.5, 0.25): "99.82% 93.15% 6.83% 19.99 29.60 33.12 82.71 19.99",
}
_RELAY_COLUMNS = (
    *("wins leg 1", "wins leg 2", "wins the relay"),
    *(
        "points in leg 1",
        "points in leg 2",
        "points in leg 3",
        "points in all",
        "points by the best fencer",
    ),
)
_RELAY_SQUADS = {
    (0, 0.5, 0.75): "86.3%",
    (0, 0, 0.75): "48%",
    (0.25, 0.5, 0.6): "40%",
    (0.25, 0.5, 0.65): "60%",
}
_RELAY_LEGS = {1: "66%", 5: "about 80%", 20: "about 96%", 30: "over 98%", 40: "over 99%"}


def _riddler() -> Iterator[Claim]:
    source, in_order = "FiveThirtyEight's Riddler", (0, 1, 2)
    for fencers, cells in _RELAY_TABLE.items():
        ours = exact.relay_order(in_order, fencers=fencers)
        row = (*ours.leg_wins, *ours.points, sum(ours.points), ours.points[fencers.index(0.75)])
        for column, printed, computed in zip(_RELAY_COLUMNS, cells.split(), row, strict=True):
            yield _claim(f"relay {fencers}: {column}", source, printed, computed)
    for squad, printed in _RELAY_SQUADS.items():
        yield _claim(
            f"relay {squad}: wins the relay",
            source,
            printed,
            exact.relay_order(in_order, fencers=squad).value,
        )
    for k, printed in _RELAY_LEGS.items():
        value = exact.relay_order(
            in_order, fencers=(0.25, 0.5, 0.75), targets=(k, 2 * k, 3 * k)
        ).value
        yield _claim(f"relay to {k}, {2 * k}, {3 * k}: weakest first wins", source, printed, value)
    for name, position, printed in (("first", 1, "1.89%"), ("last", 20, "18.0%")):
        yield _claim(
            f"time trial: the {name} of 20 wins",
            source,
            printed,
            exact.time_trial_optimum(position=position, rivals="match"),
        )
    for circles in (2, 3):
        yield _claim(
            f"{circles} equal-area circles: distance",
            source,
            "0.8079455",
            exact.equal_area_circles(circles).distance,
        )


def claims() -> list[Claim]:
    pig = _claim(
        "Pig: the first player wins, both optimal",
        "Neller and Presser",
        "0.5306",
        _value("pig", opponent="optimal"),
    )
    return [*_dice_race(), *_duel(), pig, *_goalie(), *_riddler()]
