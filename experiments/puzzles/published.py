"""Every published figure about our games, beside the one that we compute."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

from ... import exact
from ...envs.problems import problem_for
from ...games.builtin.goalie_pull import clock
from ..summaries.optimal_policies import pull_times

UNEXPLAINED = "The cause is not known."


@dataclass(frozen=True)
class Claim:
    """One published figure, beside ours."""

    name: str
    source: str
    printed: str  # as it was published
    published: float
    computed: float
    agrees: bool  # to the published precision
    shown: str  # the computed figure, in the published unit
    why: str = ""  # given only where they disagree


def _claim(source: str, name: str, printed: str, computed: float, why: str = UNEXPLAINED) -> Claim:
    """Compare a figure that was printed as 0.5306, 93.17%, about 80%, over 98% or 2/3 with ours."""
    digits = printed.split()[-1].rstrip("%")
    unit, places = 100 if printed.endswith("%") else 1, len(digits.partition(".")[2])
    published = float(Fraction(digits) / unit)
    slack = (0 if "/" in digits else 0.5 / 10**places / unit) + 1e-12
    is_bound = printed.startswith("over")
    agrees = bool(computed > published if is_bound else abs(computed - published) <= slack)
    places = 0 if isinstance(computed, int) else places + 3
    text = f"{computed * unit:.{places}f}{'%' * (unit > 1)}"
    return Claim(name, source, printed, published, computed, agrees, text, why * (not agrees))


def _dice_race() -> Iterator[Claim]:
    def value(die: str, **settings: object) -> float:
        return problem_for("dice-race", settings).evaluate(die).value

    claim = partial(_claim, "Elgee and Hayes, bit-player")
    yield claim("dice race: the first player wins, standard dice", "about 55%", value("standard"))
    why = (
        "The published figure came from a simulation, so it carries sampling error; ours is exact."
    )
    for score, verb, sign, printed in ((94, "gains", 1, "2.9%"), (96, "loses", -1, "3.7%")):
        for die, figure, reason in (("risky", printed, why), ("safe", "over 0%", UNEXPLAINED)):
            change = sign * (value(die, turns="coin", start=(score, score)) - 0.5)
            name = f"dice race, coin turns, tied at {score}: {die} {verb}"
            yield claim(name, figure, change, reason)


def _duel() -> Iterator[Claim]:
    efron = exact.dice_duel("efron")
    for i, j in ((0, 1), (1, 2), (2, 3), (3, 0)):
        name = f"dice duel: {efron.names[i]} beats {efron.names[j]}"
        yield _claim("Efron", name, "2/3", float(efron.scores[i, j]))
    claim = partial(_claim, "De Schuymer, De Meyer and De Baets (2006)")
    duel = exact.dice_duel("equal-sum-positive")
    losses = dict(zip(duel.names, duel.beats.sum(axis=0).tolist(), strict=True))
    yield claim("dice duel: dice with positive faces that sum to 21", "110", len(duel.names))
    yield claim("dice duel: those that no other beats", "1", list(losses.values()).count(0))
    yield claim("dice duel: those that beat standard", "0", losses["standard"])


def _pig() -> Iterator[Claim]:
    value, _ = problem_for("pig", {"opponent": "optimal"}).value()
    yield _claim("Neller and Presser", "Pig: the first player wins, both optimal", "0.5306", value)


def _goalie() -> Iterator[Claim]:
    source = "Asness and Brown (2018), second-hand"
    for scoring, conceding, *times in ((0.0197, 0.0430, 37, 78), (0.0118, 0.0258, 34, 70)):
        found = pull_times(problem_for("goalie-pull", {"scoring": scoring, "conceding": conceding}))
        for deficit, ticks in enumerate(times, 1):
            name = f"goalie pull, scoring={scoring}: pull when {deficit} down from"
            ours, same = found[deficit], found[deficit] == ticks
            why = UNEXPLAINED * (not same)
            yield Claim(name, source, clock(ticks), 10 * ticks, 10 * ours, same, clock(ours), why)


_RELAY_TABLE = {
    (0.25, 0.5, 0.75): "0.18% 6.85% 93.17% 19.99 29.60 33.12 82.71 33.12",
    (0.5, 0.25, 0.75): "50.00% 0.63% 92.49% 25.67 22.86 34.74 83.27 34.74",
    (0.25, 0.75, 0.5): "0.18% 95.13% 82.61% 19.99 33.05 28.99 82.04 33.05",
    (0.75, 0.25, 0.5): "99.82% 4.87% 17.39% 19.99 33.05 28.99 82.04 19.99",
    (0.5, 0.75, 0.25): "50.00% 99.37% 7.51% 25.67 22.86 34.74 83.27 22.86",
    (0.75, 0.5, 0.25): "99.82% 93.15% 6.83% 19.99 29.60 33.12 82.71 19.99",
}
_RELAY_COLUMNS = (
    *(f"wins {what}" for what in ("leg 1", "leg 2", "the relay")),
    *(f"points in {what}" for what in ("leg 1", "leg 2", "leg 3", "all")),
    "points by the best fencer",
)
_RELAY_SQUADS = {
    (0, 0.5, 0.75): "86.3%",
    (0, 0, 0.75): "48%",
    (0.25, 0.5, 0.6): "40%",
    (0.25, 0.5, 0.65): "60%",
}
_RELAY_LEGS = {1: "66%", 5: "about 80%", 20: "about 96%", 30: "over 98%", 40: "over 99%"}


def _riddler() -> Iterator[Claim]:
    claim = partial(_claim, "FiveThirtyEight's Riddler")
    in_order = partial(exact.relay_order, (0, 1, 2))
    for fencers, cells in _RELAY_TABLE.items():
        ours = in_order(fencers=fencers)
        row = (*ours.leg_wins, *ours.points, sum(ours.points), ours.points[fencers.index(0.75)])
        for column, printed, computed in zip(_RELAY_COLUMNS, cells.split(), row, strict=True):
            yield claim(f"relay {fencers}: {column}", printed, computed)
    for squad, printed in _RELAY_SQUADS.items():
        yield claim(f"relay {squad}: wins the relay", printed, in_order(fencers=squad).value)
    for k, printed in _RELAY_LEGS.items():
        value = in_order(fencers=(0.25, 0.5, 0.75), targets=(k, 2 * k, 3 * k)).value
        yield claim(f"relay to {k}, {2 * k}, {3 * k}: weakest first wins", printed, value)
    for name, position, printed in (("first", 1, "1.89%"), ("last", 20, "18.0%")):
        value = exact.time_trial_optimum(position=position, rivals="match")
        yield claim(f"time trial: the {name} of 20 wins", printed, value)
    for circles in (2, 3):
        distance = exact.equal_area_circles(circles).distance
        yield claim(f"{circles} equal-area circles: distance", "0.8079455", distance)


def claims() -> list[Claim]:
    """Return every published figure, with the one that we compute."""
    return [*_dice_race(), *_duel(), *_pig(), *_goalie(), *_riddler()]
