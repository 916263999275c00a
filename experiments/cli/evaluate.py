"""Commands that score policies: evaluate, tournament and distill."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...core.checks import InputError
from ..parsing import read_settings, read_value
from ..summaries.text_table import TextTable, at_most, percent
from .common import (
    INTEGRATED,
    POLICY_HELP,
    AsJson,
    GameName,
    Output,
    PolicyOutput,
    Settings,
    reporting,
)

if TYPE_CHECKING:
    from ...evaluation.mistakes import Mistake
    from ..summaries.scores import Estimated, Scorecard
    from ..summaries.simple_rules import Distilled, Scored

Sampled = Annotated[
    bool,
    typer.Option(
        "--sampled", help="Score a model's own action distribution, not its greedy action."
    ),
]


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
    output: PolicyOutput = None,
    vecnormalize: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The statistics that VecNormalize saved."),
    ] = None,
    episodes: Annotated[
        str | None,
        typer.Option(
            metavar="N",
            help=(
                "Estimate from this many episodes, with a 95% interval: for agents with memory or "
                "randomness of their own."
            ),
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="For --episodes.")] = 0,
) -> None:
    """A policy's true value and regret, and where it goes wrong."""
    from ..summaries.scores import estimate_policy, score_policy

    with reporting(as_json) as out:
        if episodes is not None:
            if heat_map or gradient or exploit:
                raise InputError(
                    "--heat-map, --gradient and --exploitability need an exact score. Leave out "
                    "them or --episodes."
                )
            found = estimate_policy(
                game,
                policy,
                read_settings(settings),
                episodes=read_value(episodes),
                seed=seed,
                sampled=sampled,
                output=output,
                statistics=vecnormalize,
            )
            _show_estimate(out, policy, found)
            return
        card = score_policy(
            game,
            policy,
            read_settings(settings),
            sampled=sampled,
            gradient_steps=gradient,
            exploit=exploit,
            heat_map=heat_map,
            output=output,
            statistics=vecnormalize,
        )
        _show_scorecard(out, policy, card)


def _show_scorecard(out: Output, policy: str, card: "Scorecard") -> None:
    task, diagnosis, exact = card.task, card.diagnosis, card.error < 1e-9
    scores = {"value": card.value, "optimal": card.optimal, "regret": card.regret}
    if card.exploitability is not None:
        scores["exploitability"] = card.exploitability
    out.document = {"game": task.name, "settings": task.settings, "policy": policy, **scores}
    out.document |= {"error": card.error, "scored": card.scored, **asdict(diagnosis)}
    out.document |= {"is_upper_bound": card.is_upper_bound, "note": card.note}
    out.document |= {"forfeits": card.forfeits, "regret_low": card.regret_low}

    way = "" if card.scored == "as given" else f" ({card.scored})"
    out.say(f"{policy}{way} on {task.label}, {card.payoff}:")
    for name, score in scores.items():
        bound = at_most(card.is_upper_bound and name != "value")
        out.say(f"  {name:<8} {bound}{round(score, 12) + 0.0:.{12 if exact else 6}f}")
    if card.is_upper_bound:
        out.say(f"  regret   at least {round(card.regret_low, 12) + 0.0:.{12 if exact else 6}f}")
    if not exact:
        out.say(f"  estimated error {card.error:.0e}")
    out.say(*filter(None, [card.note]), *diagnosis.in_words())
    _show_mistakes(out, "Its costliest mistakes", diagnosis.mistakes)


def _show_mistakes(out: Output, title: str, mistakes: Sequence["Mistake"]) -> None:
    if mistakes:
        rows = [[m.text, f"{m.visits:.3g}", f"{m.regret:.2e}"] for m in mistakes]
        out.say(TextTable(title, ["mistake", "visits", "regret"], rows))


def _show_estimate(out: Output, policy: str, found: "Estimated") -> None:
    task, result, mistakes = found.task, found.result, found.result.mistakes()
    names = "value", "low", "high", "optimal", "regret", "episodes", "is_upper_bound", "note"
    out.document = {"game": task.name, "settings": task.settings, "policy": policy}
    out.document |= {name: getattr(result, name) for name in names}
    out.document["mistakes"] = list(map(asdict, mistakes))
    bound, optimal = at_most(result.is_upper_bound), result.optimal
    least, most = max(optimal - result.high, 0), optimal - result.low
    out.say(
        f"{policy} on {task.label}, {found.payoff}, estimated from {result.episodes:,} episodes:",
        f"  value    {result.value:.6f}  (95% interval {result.low:.6f} to {result.high:.6f})",
        f"  optimal  {bound}{optimal:.6f}",
        f"  regret   {bound}{result.regret:.6f}  (95% interval {least:.6f} to {most:.6f})",
        *filter(None, [result.note]),
    )
    _show_mistakes(out, "Its costliest mistakes in those episodes", mistakes)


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
    from ..summaries.scores import play_tournament

    with reporting(as_json) as out:
        found = play_tournament(game, policies, read_settings(settings), sampled)
        out.document = {"game": found.game, "policies": policies}
        out.document |= {"values": found.values, "both_seats": found.both_seats}
        seat = {True: "moves first", False: "moves second", None: "has my seat"}[found.moves_first]
        for when, values in (
            (f"when it {seat}", found.values),
            ("over both seats", found.both_seats),
        ):
            rows = [
                [name, *row.tolist(), float(row.mean())]
                for name, row in zip(policies, values, strict=True)
            ]
            title, note = f"Each row's {found.payoff} {when}", INTEGRATED * found.integrated
            out.say(TextTable(title, ["", *policies, "mean"], rows, note))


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
    from ..summaries.simple_rules import distill_policy

    with reporting(as_json) as out:
        found = distill_policy(game, policy, read_settings(settings), read_value(leaves))
        _show_distilled(out, policy, found)


def _show_distilled(out: Output, policy: str, found: "Distilled") -> None:
    from ..summaries.plain_words import is_worse

    out.document = {
        "game": found.task.name,
        "policy": policy,
        "optimal": found.optimal,
        "is_upper_bound": found.is_upper_bound,
        "baseline": found.baseline,
        "others": {name: asdict(score) for name, score in found.others.items()},
        "rules": [
            {"leaves": t.leaves, **asdict(t.score), "agreement": t.agreement, "rule": t.lines}
            | {"tree": t.outline}
            for t in found.trees
        ],
    }

    def words(score: "Scored") -> str:
        if is_worse(score.value, found.baseline_value):
            return f"{score.value:.6f}, worse than the baseline"
        kept = "" if score.gain is None else f", {percent(score.gain)} of the optimal gain"
        return f"{score.value:.6f}{kept}"

    against = f" against {found.opponent}" * bool(found.opponent)
    out.say(
        f"{found.task.label}{against}:",
        f"The baseline, {found.baseline}, scores {found.baseline_value:.6f} and optimal play "
        f"{at_most(found.is_upper_bound)}{found.optimal:.6f}. The optimal gain is the difference.",
        *(f"{name} scores {words(score)}." for name, score in found.others.items()),
    )
    for before, tree in zip([None, *found.trees], found.trees, strict=False):
        size = f"\nAt most {tree.leaves} {'leaf' if tree.leaves == 1 else 'leaves'}"
        if before is not None and before.outline == tree.outline:
            out.say(f"{size}: the same rule.")
            continue
        out.say(
            f"{size}: {words(tree.score)}; agrees with {policy} on {percent(tree.agreement)} of "
            "its decisions",
            *(f"  {line}" for line in tree.outline),
        )
    if found.masked:
        out.say("\nWhere a rule's choice is not allowed, it takes the first one that is.")
