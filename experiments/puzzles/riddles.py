"""The questions that the Riddler's relay, time trial and circles leave open.

Each public function writes one section.
"""

from itertools import chain, combinations

import numpy as np

from ... import exact
from ...figures.charts import BLACK, Axis, Chart, Panel, Series, Style, names_axis, rule
from ...figures.puzzle_plots import plot_circles
from ..summaries.text_table import percent
from .page import Page, points

LEVELS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
THREE_LEGS = ((15, 30, 45), (2, 4, 6), (5, 10, 45), (5, 40, 45), (35, 40, 45))
TARGETS = (*THREE_LEGS, (5, 10, 15, 20), (10, 12, 30, 32))


def star_fencer(page: Page) -> None:
    rows = []
    for star in (0.55, 0.6, 0.65, 0.75, 0.9):
        last, first = (
            exact.relay_order(order, fencers=(0.5, 0.5, star)).value
            for order in ((0, 1, 2), (2, 0, 1))
        )
        even = exact.relay_optimum(fencers=((1 + star) / 3,) * 3)
        mixed = exact.relay_optimum(fencers=(0.25, 0.5, star))
        rows.append([f"{star:g}", *map(percent, (last, first, even, mixed))])
    page.say(
        "## What is a star fencer worth?",
        f"More last than first. Beside two even team-mates, a fencer who wins {rows[3][0]} of the"
        f" points takes the team from 50% to {rows[3][1]} fencing last, and to {rows[3][2]} fencing"
        " first. The last leg has no ceiling but the match's: a star who starts behind simply"
        " fences more points. The relay is to 15, 30 and 45.",
    )
    others = ["the same skill spread evenly", "best order with team-mates 0.25 and 0.5"]
    page.table(["star", "fencing last", "fencing first", *others], rows)


def _row(
    targets: tuple[int, ...], by_squad: dict[tuple[float, ...], float], digits: int
) -> list[str]:
    """Return how many squads have a positive amount, the greatest amount, and whose it is."""
    top, count = max(by_squad, key=by_squad.__getitem__), sum(x > 1e-9 for x in by_squad.values())
    greatest = points(by_squad[top], digits)
    return [str(targets), f"{count} of {len(by_squad)}", greatest, str(top) * bool(count)]


def adapting(page: Page) -> None:
    rows, most = [], 0.0
    for targets in TARGETS:
        gains = {
            squad: exact.relay_optimum(fencers=squad, targets=targets)
            - exact.relay_orders(fencers=squad, targets=targets)[0].value
            for squad in combinations(LEVELS, len(targets))
        }
        rows.append(_row(targets, gains, 4))
        most = max(most, *gains.values())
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
        for squad in combinations(LEVELS, len(targets)):
            orders = exact.relay_orders(fencers=squad, targets=targets)
            plain = next(o.value for o in orders if o.order == tuple(range(len(squad))))
            losses[tuple(squad[i] for i in orders[0].order)] = orders[0].value - plain
        rows.append(_row(targets, losses, 2))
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
    cells = [[place, percent(value, 2)] for place, value in zip(places, values, strict=True)]
    page.table(["position", "wins"] * 4, [list(chain(*cells[row::5])) for row in range(5)])
    x = names_axis("starting position", list(map(str, places)))
    series = [Series("bars", places - 1, values), rule(1 / 20, "an even share", Style(BLACK, 3))]
    chart = Chart([Panel(x, Axis("win probability", form="percent"), series)], is_wide=True)
    page.figure("positions", "The win probability of each starting position", chart)


def circles(page: Page) -> None:
    two, three = map(exact.equal_area_circles, (2, 3))
    page.say(
        "## How far apart are the equal-area circles?",
        f"Two unit circles cut three equal areas at a distance of {two.distance:.10f}. Three cannot"
        " make their seven regions equal; the largest and the smallest come closest at"
        f" {three.distance:.10f}.",
    )
    about = "Two and three circles, with the area of each region"
    page.figure("circles", about, plot_circles(two, three))


SECTIONS = (star_fencer, adapting, weakest_first, positions, circles)
