"""Elgee's and Hayes's questions about the dice race."""

from functools import cache
from itertools import product
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ...core.arrays import Array
from ...envs.problems import problem_for
from ...evaluation.baselines import gain
from ...evaluation.distill import distill
from ...evaluation.policy_maps import policy_map
from ...exact.optimum import tied
from ...exact.policy_values import PolicyValues
from ...exact.problem import Problem
from ...figures.policy_plots import COLOURS, plot_actions
from ...games.builtin.dice import read_dice
from ..summaries.text_table import percent
from .page import Page, points

SIZES = (2, 3, 5, 8)

# It takes the first of tied dice. Among 331, which is quickest can turn on rounding.
PERFECT = "equilibrium"


def _race(**settings: Any) -> Problem:
    return problem_for("dice-race", settings)


def _grid(by_row: Any) -> Array:
    """[their score, my score], as the maps have it."""
    return by_row.reshape(100, 100).T


def _switching_panels(figure: Any, problem: Problem, seats: dict[str, PolicyValues]) -> None:
    best, (left, right) = problem.optimum, figure.subplots(1, 2, sharey=True)
    if len(problem.game.actions) <= 3:
        picture = policy_map(problem, next(iter(seats.values())))
        plot_actions({left: picture.optimal}, picture)
    else:
        spread = np.array([np.std(die.faces) for die in read_dice("equal-sum")])[best.actions]
        shown = np.where(tied(best.q).sum(axis=1) == 1, spread, np.nan)
        mesh = left.pcolormesh(_grid(shown), cmap="viridis")
        figure.colorbar(mesh, ax=left, label="its standard deviation (white: a tie)")
    advantage = 100 * (best.values - best.q[:, problem.game.actions.index("standard")])
    mesh = right.pcolormesh(_grid(advantage.clip(0.01, 10)), cmap="magma_r", norm="log")
    figure.colorbar(mesh, ax=right, label="points over the standard die")
    for values, dashes in zip(seats.values(), ("solid", "dashed"), strict=False):
        right.contour(
            _grid(values.visits), [0.002], colors=COLOURS[0], linestyles=dashes, linewidths=1
        )
    left.set(title="the best die", xlabel="my score", ylabel="their score")
    right.set(title="what this one choice is worth", xlabel="my score")


def switching(page: Page) -> None:
    page.say("## When should you switch dice?")
    values, edges, figures = [], [], {}
    for dice, turns in product(("elgee", "equal-mean", "equal-sum"), ("alternate", "coin")):
        first = _race(dice=dice, turns=turns, opponent="optimal")
        sides = {"first": first, "second": first.against("optimal", True)}
        sides = sides if turns == "alternate" else {"either": first}
        seats = {seat: problem.evaluate(PERFECT) for seat, problem in sides.items()}
        for seat, problem in sides.items():
            plain, perfect = problem.evaluate("standard").value, seats[seat]
            switches = ~tied(problem.optimum.q)[:, problem.game.actions.index("standard")]
            share = percent(float(perfect.visits @ switches / perfect.visits.sum()))
            values.append(
                [dice, turns, seat, perfect.value, plain, points(perfect.value - plain), share]
            )
        if dice != "equal-sum":
            q, theirs = first.optimum.q.reshape(100, 100, 3), np.arange(100)
            alone = [q[..., a] > np.delete(q, a, axis=2).max(axis=2) + 1e-12 for a in (1, 2)]
            cells = []
            for mine in (25, 50, 75, 90):
                risky, safe = (sorted(mine - theirs[best[mine]]) for best in alone)
                cells.append(
                    " / ".join(f"{x[0]:+d}" if x else "never" for x in (risky[::-1], safe))
                )
            edges.append([dice, turns, *cells])
        figures[dice, turns] = figure = Figure(figsize=(9.5, 4.4), layout="constrained")
        figure.suptitle(f"{dice} dice, {turns} turns")
        _switching_panels(figure, first, seats)
    page.say(
        "Against a perfect opponent: roll risky when behind and safe when ahead, but how far behind"
        " or ahead depends on the dice and on how much of the race is left. Each cell gives the"
        " greatest lead at which risky is the one best die, and the least at which safe is."
    )
    page.table(["dice", "turns", *(f"my score {m}" for m in (25, 50, 75, 90))], edges)
    page.say(
        "The first and second player use the same map, because the scores and whose roll it is are "
        "all that matters. They differ only in where they stand on it. The blue outlines below "
        "enclose the scores that the first (solid) and second (dashed) player meet in at least one "
        "game in 500. Over a whole game, switching is worth this much:"
    )
    page.table(
        [
            "dice",
            "turns",
            "player",
            "optimal",
            "always standard",
            "points gained",
            "rolls where standard is wrong",
        ],
        values,
    )
    for (dice, turns), figure in figures.items():
        page.figure(
            f"switching-{dice}-{turns}", f"The best die with {dice} dice and {turns} turns", figure
        )


def opponents(page: Page) -> None:
    perfect, differing = tied(_race(opponent="optimal").optimum.q), {}
    rows: list[list[Any]] = []
    for name in ("standard", "risky", "safe", "rule-of-thumb", "random"):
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
    page.table(
        [
            "opponent",
            "states with another best die",
            "best reply",
            "equilibrium policy",
            "points from knowing",
        ],
        rows,
    )
    figure = Figure(figsize=(9.5, 3.4), layout="constrained")
    for axes, name in zip(figure.subplots(1, 3, sharey=True), differing, strict=False):
        axes.pcolormesh(_grid(differing[name]), cmap="Blues", vmax=1.3)
        axes.set(title=f"against always {name}", xlabel="my score", ylabel="their score")
        axes.label_outer()
    page.figure(
        "opponents", "States where the best die is not the one for a perfect opponent", figure
    )


def end_games(page: Page) -> None:
    @cache
    def rolls(faces: tuple[int, ...], need: int) -> float:
        return (
            0.0 if need <= 0 else 1 + float(np.mean([rolls(faces, need - face) for face in faces]))
        )

    ways: dict[str, dict[str, Any]] = {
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
    page.table(
        ["tied at", "mean rolls, standard", "mean rolls, risky"],
        [[100 - n, f"{rolls(standard, n):.3f}", f"{rolls(risky, n):.3f}"] for n in (6, 4)],
    )
    same = all(edge[way, "risky", 94] > 0 > edge[way, "risky", 96] for way in ways)
    page.say(
        f"With alternate turns risky's signs are {'the same' if same else 'not all the same'},"
        " whoever rolls first. These are the points gained by always rolling one die in place of"
        " the standard one, against a standard opponent:"
    )
    cells = list(product(("risky", "safe"), (94, 96)))
    page.table(
        ["turns", *(f"{die} at {score}" for die, score in cells)],
        [[way, *(points(edge[way, die, s]) for die, s in cells)] for way in ways],
    )
    figure = Figure(figsize=(9.5, 3.4), layout="constrained")
    for axes, way in zip(figure.subplots(1, 3, sharey=True), ways, strict=True):
        for die, colour, marker in (("risky", COLOURS[1], "o"), ("safe", COLOURS[2], "s")):
            axes.plot(
                scores,
                [100 * edge[way, die, s] for s in scores],
                marker=marker,
                ms=4,
                color=colour,
                label=die,
            )
        axes.axhline(0, color="black", lw=0.8)
        axes.set(
            title=way, xlabel="tied at", ylabel="points over the standard die", xticks=scores[::2]
        )
        axes.label_outer()
    axes.legend(frameon=False)
    page.figure("end-games", "What each die gains from a tied score", figure)


def simple_rules(page: Page) -> None:
    def kept(problem: Problem, value: float) -> str:
        return percent(gain(value, problem.evaluate("standard").value, problem.optimum.value))

    def keeps(problem: Problem, value: float) -> str:
        share = kept(problem, value)
        return "is worse than that baseline" if share.startswith("-") else f"keeps {share}"

    whole, late = _race(), _race(start=(90, 90))
    found = {"whole game": distill(whole, None, SIZES), "end game": distill(late, None, SIZES)}
    starts = [(0, 0), (80, 80), (90, 90), (88, 94), (94, 88)]
    problems = [_race(start=start) for start in starts]
    rules = {"rule of thumb": whole.policy("rule-of-thumb")}
    rules |= {
        f"{size} leaves, {name}": tree.policy
        for name in found
        for size, tree in zip(SIZES, found[name], strict=True)
    }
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
    rows = [
        [name, *(kept(p, p.evaluate(rule).value) for p in problems)] for name, rule in rules.items()
    ]
    page.table(["rule", *(f"from {a}-{b}" for a, b in starts)], rows)
    for (name, trees), problem in zip(found.items(), (whole, late), strict=True):
        page.say(f"### For the {name}")
        for size, tree in zip(SIZES, trees, strict=True):
            page.say(f"**{size} leaves**, keeping {kept(problem, tree.value)}:")
            page.parts.append("\n".join(f"- {line}" for line in tree.lines))


def all_dice(page: Page) -> None:
    first = _race(dice="equal-sum", opponent="optimal")
    visits = (
        first.evaluate(PERFECT).visits + first.against("optimal", True).evaluate(PERFECT).visits
    )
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
        f" The standard die is the one best at {states[first.game.actions.index('standard')]} of"
        " the 10,000 scores.",
    )
    page.table(
        ["die", "scores where it alone is best", "share of all rolls"],
        [[first.game.actions[i], int(states[i]), percent(shares[i], 2)] for i in used[:12]],
    )
    page.say(
        "The others, most used first: " + "; ".join(first.game.actions[i] for i in used[12:]) + "."
    )
