"""Commands that score policies: evaluate, tournament and distill."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...core.checks import InputError, several, whole
from ..parsing import read_settings, read_value
from ..reports.text_table import Sheet, percent
from .common import POLICY_HELP, AsJson, GameName, Settings, named_policy, reporting

if TYPE_CHECKING:
    from ..task import Task

Sampled = Annotated[
    bool,
    typer.Option(
        "--sampled", help="Score a model's own action distribution, not its greedy action."
    ),
]


def _task_for(game: str, settings: list[str] | None, policy: str) -> "Task":
    """A run folder of this game brings its own settings, which --set then changes."""
    from ..store.run import read_run
    from ..task import game_class, make_task, stored_opponent

    given = read_settings(settings)
    if (Path(policy) / "run.json").exists():
        record = read_run(Path(policy))
        if record["game"] == game_class(game)[0]:
            given = record["settings"] | given
            if "opponent" not in read_settings(settings) and stored_opponent(given) is not None:
                raise InputError(
                    f"This run was trained against the model at {given['opponent']}, which is not "
                    "loaded unasked. Name it, or another opponent, with --set opponent=..."
                )
    return make_task(game, given)


def evaluate(
    game: GameName,
    policy: Annotated[str, typer.Argument(metavar="POLICY", help=POLICY_HELP, show_default=False)],
    settings: Settings = None,
    sampled: Sampled = False,
    heat_map: Annotated[
        Path | None,
        typer.Option(help="Draw the policy and its regret by state, to a .png, .pdf or .svg file."),
    ] = None,
    gradient: Annotated[
        int,
        typer.Option(
            metavar="STEPS",
            min=0,
            help=(
                "For PPO and A2C: compare the exact policy gradient with one sampled from this many"
                " steps."
            ),
        ),
    ] = 0,
    exploit: Annotated[
        bool, typer.Option("--exploitability", help="For two players: also its exploitability.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """A policy's true value and regret, and where it goes wrong."""
    from ...evaluation import api as scoring
    from ...evaluation.diagnosis import diagnose, in_words

    with reporting(as_json) as out:
        task = _task_for(game, settings, policy)
        player = named_policy(policy, task.problem)
        result = scoring.evaluate(task.problem, player, not sampled)
        if gradient:
            result.policy_gradient()  # says why, if this policy has none
        found = diagnose(result, gradient)
        scores = {"value": result.value, "optimal": result.optimal, "regret": result.regret}
        if exploit:
            scores["exploitability"] = scoring.exploitability(task.problem, player, not sampled)
        error = max(result.error, task.problem.optimum.error)
        out.document = {"game": task.name, "settings": task.settings, "policy": policy, **scores}
        out.document |= {"error": error, "scored": result.scored, **found}
        way = "" if result.scored == "as given" else f" ({result.scored})"
        out.say(
            f"{policy}{way} on {task.label}, {task.problem.game.payoff}:",
            *(
                f"  {name:<8} {round(x, 12) + 0.0:.{12 if error < 1e-9 else 6}f}"
                for name, x in scores.items()
            ),
            *([f"  estimated error {error:.0e}"] * (error >= 1e-9)),
            *in_words(found),
        )
        if mistakes := [
            [m["text"], f"{m['visits']:.3g}", f"{m['regret']:.2e}"] for m in found["mistakes"]
        ]:
            out.say(Sheet("Its costliest mistakes", ["mistake", "visits", "regret"], mistakes))
        if heat_map is not None:
            from ..reports.puzzles.circles import save

            save(result.heat_map(), heat_map)


def tournament(
    game: GameName,
    policies: Annotated[
        list[str], typer.Argument(metavar="POLICY...", help=POLICY_HELP, show_default=False)
    ],
    settings: Settings = None,
    sampled: Sampled = False,
    as_json: AsJson = False,
) -> None:
    """The exact table of everyone against everyone, in a two-player game."""
    from ...evaluation import api as scoring
    from ..task import make_task

    with reporting(as_json) as out:
        task = make_task(game, read_settings(settings))
        players = [named_policy(name, task.problem) for name in policies]
        seated = scoring.tournament(task.problem, players, not sampled)
        both = (seated + task.problem.game.total - seated.T) / 2
        out.document = {
            "game": task.name,
            "policies": policies,
            "values": seated,
            "both_seats": both,
        }
        first = "moves first" if task.settings.get("first", True) else "moves second"
        first = (
            "has my seat"
            if task.settings.get("turns") == "coin" or task.name == "dice-duel"
            else first
        )
        note = "" if task.problem.finite else "These values are integrated, to about 1e-4."
        for title, table in ((f"when it {first}", seated), ("over both seats", both)):
            rows = [
                [name, *row.tolist(), float(row.mean())]
                for name, row in zip(policies, table, strict=True)
            ]
            out.say(
                Sheet(
                    f"Each row's {task.problem.game.payoff} {title}",
                    ["", *policies, "mean"],
                    rows,
                    note,
                )
            )


def distill(
    game: GameName,
    policy: Annotated[str, typer.Argument(metavar="[POLICY]", help=POLICY_HELP)] = "optimal",
    settings: Settings = None,
    leaves: Annotated[str, typer.Option(help="The sizes of tree to find.")] = "2,3,5,8",
    as_json: AsJson = False,
) -> None:
    """Simple rules: small decision trees, each with its exact value.

    For `optimal` the search is for the greatest value; for any other policy, for the tree that
    most often does the same.
    """
    from ...evaluation import distill as trees
    from ...evaluation.api import rule_for
    from ...evaluation.baselines import gain, yardsticks
    from ...policies.view import View

    with reporting(as_json) as out:
        sizes = [
            whole("leaves", n, 1, 64) for n in several("leaves", read_value(leaves), "2,3,5,8")
        ]
        task = _task_for(game, settings, policy)
        problem, named = task.problem, yardsticks(task.problem).named
        rule = (
            None
            if policy == "optimal"
            else rule_for(named_policy(policy, problem), View.of(problem))[0]
        )
        baseline = problem.game.baseline if problem.game.baseline in named else "random"
        optimal = problem.optimum.value

        def scored(value: float) -> dict[str, Any]:
            return {"value": value, "gain": gain(value, named[baseline], optimal)}

        def words(value: float) -> str:
            kept = scored(value)["gain"]
            return f"{value:.6f}" + (
                "" if kept is None else f", {percent(kept)} of the optimal gain"
            )

        others = {k: v for k, v in named.items() if k not in (*problem.actions, "random", baseline)}
        others |= {} if rule is None else {policy: problem.play(rule).value}
        out.say(
            f"{task.label}: {baseline} scores {named[baseline]:.6f} and optimal play {optimal:.6f}."
        )
        out.say(*(f"{name} scores {words(value)}." for name, value in others.items()))
        out.document = {
            "game": task.name,
            "policy": policy,
            "optimal": optimal,
            "baseline": baseline,
        }
        out.document |= {
            "others": {name: scored(value) for name, value in others.items()},
            "rules": [],
        }
        for size, found in zip(sizes, trees.distill(problem, rule, sizes), strict=True):
            entry = {"leaves": size, **scored(found.value), "agreement": found.agreement}
            out.document["rules"].append(entry | {"rule": found.lines})
            out.say(
                f"\nAt most {size} leaves: {words(found.value)}; agrees with {policy} on"
                f" {percent(found.agreement)} of its decisions",
                *(f"  {line}" for line in found.lines),
            )
        if problem.game.masked:
            out.say("\nWhere a rule's action is masked, it takes the first legal one.")
