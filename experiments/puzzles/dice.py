"""Elgee's and Hayes's questions about the dice race. Each function writes one section."""

from functools import cache
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...core.arrays import Array, Floats
from ...envs.problems import problem_for
from ...evaluation.baselines import gain
from ...evaluation.distill import distill
from ...evaluation.policy_maps import policy_map
from ...exact.problem import Problem
from ...exact.values.optimum import tied
from ...exact.values.policy_values import PolicyValues
from ...figures.charts import BLACK, Axis, Chart, Panel, Series, Style, rule
from ...figures.maps import PolicyMap
from ...figures.puzzle_plots import plot_regions, plot_switching
from ...games.builtin.dice import read_dice
from ..summaries.text_table import percent
from .page import Page, points

SIZES = (2, 3, 5, 8)  # of trees
MY_SCORES = (25, 50, 75, 90)
DICE = ("standard", "risky", "safe")

# It takes the first of tied dice. Among 331, which is quickest can turn on rounding.
PERFECT = "equilibrium"


def _race(**settings: object) -> Problem:
    return problem_for("dice-race", settings)


def _grid(by_row: ArrayLike) -> Array:
    """Return an array by row as a map: [their score, my score]."""
    return np.reshape(by_row, (100, 100)).T


def _best_die(problem: Problem, perfect: PolicyValues) -> PolicyMap | Floats:
    """Return a map of the best die; among many dice, of its standard deviation."""
    if len(problem.game.actions) <= 3:
        return policy_map(problem, perfect)
    best = problem.optimum
    spread = np.array([np.std(die.faces) for die in read_dice("equal-sum")])[best.actions]
    return _grid(np.where(tied(best.q).sum(axis=1) == 1, spread, np.nan))


def _switching_leads(problem: Problem, mine: int) -> str:
    """Return the greatest lead at which risky is the one best die, and the least for safe."""
    q, leads = problem.optimum.q.reshape(100, 100, 3)[mine], mine - np.arange(100)
    risky, safe = (leads[q[:, a] > np.delete(q, a, axis=1).max(axis=1) + 1e-12] for a in (1, 2))
    return " / ".join(f"{x[0]:+d}" if len(x) else "never" for x in (risky, safe[::-1]))


def switching(page: Page) -> None:
    page.say("## When should you switch dice?")
    values, edges, figures = [], [], {}
    for dice, turns in product(("elgee", "equal-mean", "equal-sum"), ("alternate", "coin")):
        first = _race(dice=dice, turns=turns, opponent="optimal")
        sides = {"first": first, "second": first.against("optimal", True)}
        sides = sides if turns == "alternate" else {"either": first}
        standard, seats = first.game.actions.index("standard"), []
        for seat, problem in sides.items():
            plain, perfect = problem.evaluate("standard").value, problem.evaluate(PERFECT)
            switches = ~tied(problem.optimum.q)[:, standard]
            share = percent(float(perfect.visits @ switches / perfect.visits.sum()))
            gained = points(perfect.value - plain)
            values.append([dice, turns, seat, perfect.value, plain, gained, share])
            seats.append(perfect)
        if dice != "equal-sum":
            edges.append([dice, turns, *(_switching_leads(first, mine) for mine in MY_SCORES)])
        advantage = _grid(100 * (first.optimum.values - first.optimum.q[:, standard]))
        title, visits = f"{dice} dice, {turns} turns", [_grid(each.visits) for each in seats]
        figures[dice, turns] = plot_switching(title, _best_die(first, seats[0]), advantage, visits)
    page.say(
        "Against a perfect opponent: roll risky when behind and safe when ahead, but how far behind"
        " or ahead depends on the dice and on how much of the race is left. Each cell gives the"
        " greatest lead at which risky is the one best die, and the least at which safe is."
    )
    page.table(["dice", "turns", *(f"my score {m}" for m in MY_SCORES)], edges)
    page.say(
        "The first and second player use the same map, because the scores and whose roll it is are "
        "all that matters. They differ only in where they stand on it. The blue outlines below "
        "enclose the scores that the first (solid) and second (dashed) player meet in at least one "
        "game in 500. Over a whole game, switching is worth this much:"
    )
    columns = ["optimal", "always standard", "points gained", "rolls where standard is wrong"]
    page.table(["dice", "turns", "player", *columns], values)
    for (dice, turns), figure in figures.items():
        about = f"The best die with {dice} dice and {turns} turns"
        page.figure(f"switching-{dice}-{turns}", about, figure)


def opponents(page: Page) -> None:
    perfect, differing = tied(_race(opponent="optimal").optimum.q), {}
    rows: list[list[Any]] = []
    for name in (*DICE, "rule-of-thumb", "random"):
        problem = _race(opponent=name)
        differing[name] = ~(tied(problem.optimum.q) & perfect).any(axis=1)
        best, steady = problem.optimum.value, problem.evaluate("equilibrium").value
        rows.append([name, int(differing[name].sum()), best, steady, points(best - steady)])
    most = max(rows, key=lambda row: float(row[4]))
    page.say(
        "## Does it depend on the opponent, and by how much?",
        f"Yes, though mostly by little. In {rows[0][1]} of the 10,000 states no die is best against"
        " both a standard and a perfect opponent, and knowing that you face the standard one is"
        f" worth {rows[0][4]} points. It is worth most, {most[4]} points, against {most[0]}. The"
        " table is for the first player with the `elgee` dice; the equilibrium policy plays the"
        " same whoever it faces.",
    )
    columns = ["best reply", "equilibrium policy", "points from knowing"]
    page.table(["opponent", "states with another best die", *columns], rows)
    figure = plot_regions({f"against always {die}": _grid(differing[die]) for die in DICE})
    page.figure(
        "opponents", "States where the best die is not the one for a perfect opponent", figure
    )


@cache
def _mean_rolls(faces: tuple[int, ...], need: int) -> float:
    """Return how many rolls a die takes, on average, to cover a distance."""
    return 0.0 if need <= 0 else 1 + float(np.mean([_mean_rolls(faces, need - x) for x in faces]))


def end_games(page: Page) -> None:
    ways: dict[str, dict[str, object]] = {
        "coin turns": {"turns": "coin"},
        "alternate, I roll": {},
        "alternate, they roll": {"first": False},
    }
    scores, edge = range(84, 100), {}
    for way, score in product(ways, scores):
        problem = _race(start=(score, score), **ways[way])
        for die in ("risky", "safe"):
            edge[way, die, score] = problem.evaluate(die).value - problem.evaluate("standard").value
    standard, risky, _ = (die.faces for die in read_dice("elgee"))
    at_once = {
        (faces, need): sum(face >= need for face in faces)
        for faces in (standard, risky)
        for need in (4, 6)
    }
    page.say(
        "## Why does the risky die gain at 94-94 and lose at 96-96?",
        "Near the end a die's mean hardly matters. What counts is how many rolls it needs to cover"
        f" the exact distance. From 94 it needs 6, which {at_once[risky, 6]} risky faces give at"
        f" once and only {at_once[standard, 6]} standard face does. From 96 it needs 4, which"
        f" {at_once[risky, 4]} risky and {at_once[standard, 4]} standard faces give. So risky has"
        " no head start there, its sixes are wasted, and each of its misses is a 1.",
    )
    rolls = [
        [100 - n, *(f"{_mean_rolls(die, n):.3f}" for die in (standard, risky))] for n in (6, 4)
    ]
    page.table(["tied at", "mean rolls, standard", "mean rolls, risky"], rolls)
    same = all(edge[way, "risky", 94] > 0 > edge[way, "risky", 96] for way in ways)
    page.say(
        f"With alternate turns risky's signs are {'the same' if same else 'not all the same'},"
        " whoever rolls first. These are the points gained by always rolling one die in place of"
        " the standard one, against a standard opponent:"
    )
    cells = list(product(("risky", "safe"), (94, 96)))
    rows = [[way, *(points(edge[way, die, score]) for die, score in cells)] for way in ways]
    page.table(["turns", *(f"{die} at {score}" for die, score in cells)], rows)
    x = Axis("tied at", ticks={score: str(score) for score in scores[::2]}, form="whole")
    y, panels = Axis("points over the standard die"), []
    for way in ways:
        series = [rule(0, "", Style(BLACK))]
        for die, style in (("risky", Style(1)), ("safe", Style(2, 1))):
            gains = 100 * np.array([edge[way, die, score] for score in scores])
            series.append(Series("joined", np.array(scores), gains, die, style))
        panels.append(Panel(x, y, series, way))
    chart = Chart(panels, is_shared=True, least_height=2.3)
    page.figure("end-games", "What each die gains from a tied score", chart)


def simple_rules(page: Page) -> None:
    def kept(problem: Problem, value: float) -> str:
        return percent(gain(value, problem.evaluate("standard").value, problem.optimum.value))

    def keeps(problem: Problem, value: float) -> str:
        is_worse = value < problem.evaluate("standard").value
        return "is worse than that baseline" if is_worse else f"keeps {kept(problem, value)}"

    whole, late = _race(), _race(start=(90, 90))
    found = {"whole game": distill(whole, None, SIZES), "end game": distill(late, None, SIZES)}
    starts = [(0, 0), (80, 80), (90, 90), (88, 94), (94, 88)]
    problems = [_race(start=start) for start in starts]
    rules = {"rule of thumb": whole.policy("rule-of-thumb")}
    for name, trees in found.items():
        rules |= {f"{n} leaves, {name}": tree.policy for n, tree in zip(SIZES, trees, strict=True)}
    even = _race(dice="equal-mean")
    page.say(
        "## Is there a simple rule?",
        f"A fair one: five leaves keep {kept(whole, found['whole game'][2].value)} of what perfect"
        " play gains over always rolling standard. The rule of thumb (risky behind, safe ahead,"
        f" standard level) {keeps(whole, whole.evaluate('rule-of-thumb').value)} over a"
        " whole game, because both special dice have a lower mean. With the `equal-mean` dice it"
        f" {keeps(even, even.evaluate('rule-of-thumb').value)}.",
        "The table gives the share kept from each start, rolling first against a standard opponent."
        " A share below 0 is worse than the baseline."
        " The trees are the best that `exactgym distill` finds from 0-0 and from 90-90. Their"
        " values are exact, but the search is local, so better trees may exist.",
    )
    rows = [[name, *(kept(p, p.evaluate(rules[name]).value) for p in problems)] for name in rules]
    page.table(["rule", *(f"from {a}-{b}" for a, b in starts)], rows)
    for (name, trees), problem in zip(found.items(), (whole, late), strict=True):
        page.say(f"### For the {name}")
        for size, tree in zip(SIZES, trees, strict=True):
            page.say(f"**{size} leaves**, keeping {kept(problem, tree.value)}:")
            page.parts.append("\n".join(f"- {line}" for line in tree.lines))


def all_dice(page: Page) -> None:
    first = _race(dice="equal-sum", opponent="optimal")
    second, names = first.against("optimal", True), first.game.actions
    visits = first.evaluate(PERFECT).visits + second.evaluate(PERFECT).visits
    best = tied(first.optimum.q)
    needed = best & (best.sum(axis=1) == 1)[:, None]
    shares, states = visits @ needed / visits.sum(), needed.sum(axis=0)
    used = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
    page.say(
        "## Which of the 331 dice does an optimal player ever use?",
        f"With alternate turns and both players perfect, {len(used)} dice are the one best die at"
        f" some score that play reaches, and {np.count_nonzero(states)} at some score at all. In"
        f" the other {percent(1 - shares.sum())} of rolls several dice tie, as when any of them"
        f" wins at once. The most used five make {percent(shares[used[:5]].sum())} of all rolls."
        f" The standard die is the one best at {states[names.index('standard')]} of"
        " the 10,000 scores.",
    )
    rows = [[names[i], int(states[i]), percent(shares[i], 2)] for i in used[:12]]
    page.table(["die", "scores where it alone is best", "share of all rolls"], rows)
    page.say(f"The others, most used first: {'; '.join(names[i] for i in used[12:])}.")


SECTIONS = (switching, opponents, end_games, simple_rules, all_dice)
