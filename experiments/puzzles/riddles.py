"""The questions that the Riddler's relay, time trial and circles leave open."""

from itertools import combinations

import numpy as np
from matplotlib.figure import Figure

from ... import exact
from ...figures.policy_plots import COLOURS
from ..summaries.text_table import percent
from .circles import plot_circles
from .page import Page, points

LEVELS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
TARGETS = (
    (15, 30, 45),
    (2, 4, 6),
    (5, 10, 45),
    (5, 40, 45),
    (35, 40, 45),
    (5, 10, 15, 20),
    (10, 12, 30, 32),
)


def star_fencer(page: Page) -> None:
    rows = []
    for star in (0.55, 0.6, 0.65, 0.75, 0.9):
        last, first = (
            exact.relay_order(order, fencers=(0.5, 0.5, star)).value
            for order in ((0, 1, 2), (2, 0, 1))
        )
        even = exact.relay_optimum(fencers=((1 + star) / 3,) * 3)
        rows.append(
            [
                f"{star:g}",
                percent(last),
                percent(first),
                percent(even),
                percent(exact.relay_optimum(fencers=(0.25, 0.5, star))),
            ]
        )
    page.say(
        "## What is a star fencer worth?",
        f"More last than first. Beside two even team-mates, a fencer who wins {rows[3][0]} of the"
        f" points takes the team from 50% to {rows[3][1]} fencing last, and to {rows[3][2]} fencing"
        " first. The last leg has no ceiling but the match's: a star who starts behind simply"
        " fences more points. The relay is to 15, 30 and 45.",
    )
    page.table(
        [
            "star",
            "fencing last",
            "fencing first",
            "the same skill spread evenly",
            "best order with team-mates 0.25 and 0.5",
        ],
        rows,
    )


def _squads(targets: tuple[int, ...]) -> list[tuple[float, ...]]:
    return list(combinations(LEVELS, len(targets)))


def adapting(page: Page) -> None:
    rows, most = [], 0.0
    for targets in TARGETS:
        gains = {
            squad: (
                exact.relay_optimum(fencers=squad, targets=targets)
                - exact.relay_orders(fencers=squad, targets=targets)[0].value
            )
            for squad in _squads(targets)
        }
        best, helped = max(gains, key=gains.__getitem__), sum(x > 1e-9 for x in gains.values())
        rows.append(
            [
                str(targets),
                f"{helped} of {len(gains)}",
                points(gains[best], 4),
                str(best) * bool(helped),
            ]
        )
        most = max(most, gains[best])
    page.say(
        "## When does adapting the order help?",
        "Seldom, and by very little. Picking on seeing the score helps only if the best order for"
        " those who remain depends on that score. The table tries every squad of different fencers"
        f" from {', '.join(map(str, LEVELS))}. The most that adapting adds is {points(most)}"
        " points; in the published relay it adds"
        f" {points(exact.relay_optimum() - exact.relay_orders()[0].value, 6)}.",
    )
    page.table(["targets", "squads that it helps", "most points added", "for the squad"], rows)


def weakest_first(page: Page) -> None:
    rows = []
    for targets in TARGETS:
        losses = {}
        for squad in _squads(targets):
            orders = exact.relay_orders(fencers=squad, targets=targets)
            plain = next(o.value for o in orders if o.order == tuple(range(len(squad))))
            losses[tuple(squad[i] for i in orders[0].order)] = orders[0].value - plain
        worst, wrong = max(losses, key=losses.__getitem__), sum(x > 1e-9 for x in losses.values())
        rows.append(
            [
                str(targets),
                f"{wrong} of {len(losses)}",
                points(losses[worst]),
                str(worst) * bool(wrong),
            ]
        )
    page.say(
        "## When is weakest-first wrong?",
        "When a later leg is much shorter than an earlier one. A short leg hides a weak fencer, and"
        " a long one gives a strong fencer more points, which can outweigh fencing late. These are"
        " the same squads, with the order fixed in advance.",
    )
    page.table(
        ["targets", "squads where it is wrong", "most points lost", "where the best order is"], rows
    )


def positions(page: Page) -> None:
    places = np.arange(1, 21)
    values = np.array([exact.time_trial_optimum(position=place) for place in places])
    page.say(
        "## What is each starting position in the time trial worth?",
        f"Among 20 teams the last wins {values[-1] / values[0]:.1f} times as often as the first,"
        f" and only the last {np.count_nonzero(values > 1 / 20)} do better than an even share. A"
        " late team knows the pace to beat and has few rivals left to beat it.",
    )
    page.table(
        ["position", "wins"] * 4,
        [
            [x for i in range(row, 20, 5) for x in (i + 1, percent(values[i], 2))]
            for row in range(5)
        ],
    )
    figure = Figure(figsize=(7, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.bar(places, 100 * values, color=COLOURS[0])
    axes.axhline(5, color="black", ls=":", label="an even share")
    axes.set(xlabel="starting position", ylabel="win probability (%)", xticks=places)
    axes.legend(frameon=False)
    page.figure("positions", "The win probability of each starting position", figure)


def circles(page: Page) -> None:
    two, three = (exact.equal_area_circles(count).distance for count in (2, 3))
    page.say(
        "## How far apart are the equal-area circles?",
        f"Two unit circles cut three equal areas at a distance of {two:.10f}. Three cannot make"
        f" their seven regions equal; the largest and the smallest come closest at {three:.10f}.",
    )
    page.figure(
        "circles", "Two and three circles, with the area of each region", plot_circles([2, 3])
    )
