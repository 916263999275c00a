"""Commands that solve: list, solve, advise, reproduce and answers."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...core.checks import plain_name
from ...core.limits import TIE
from ..parsing import read_settings, write_value
from ..summaries.text_table import TextTable, at_most
from .common import INTEGRATED, AsJson, GameName, Output, Settings, reporting

if TYPE_CHECKING:
    from ..summaries.advice import Advice

MAX_CHOICES = 12  # that `advise` prints


def list_everything(as_json: AsJson = False) -> None:
    """List the games, with their settings, named policies and agents."""
    from ..summaries.game_list import list_games

    with reporting(as_json) as out:
        found = list_games()
        out.document = asdict(found)
        for game in found.games:
            few = len(game.policies) < 12
            policies = game.policies if few else [*game.policies[:3], "and each action by its name"]
            out.say(
                f"{game.name}  ({game.id})",
                f"  {game.about}",
                "  settings: "
                + " ".join(f"{k}={write_value(v)}" for k, v in game.settings.items()),
                "  policies: " + ", ".join(policies),
                "  agents:   " + ", ".join(a for a in game.agents if not a.endswith("-default")),
                "",
            )
        out.say(
            "circles\n  The equal-area circle problems, for `solve` only.\n  settings: circles=2\n",
            "Add -default to a network agent (ppo-default) for the library's own settings.",
        )


def _solve_circles(out: Output, settings: dict[str, Any], figure: Path | None) -> None:
    from ..puzzles.circles import solve_circles

    found = solve_circles(settings, figure)
    out.document = {"game": "circles", "value": found.distance, "areas": found.areas}
    out.say(
        f"The unit circles' centres are {found.distance:.12f} apart.",
        TextTable("", ["a region inside", "area"], list(found.areas.items())),
    )


def _solve_game(out: Output, game: str, settings: dict[str, Any], figure: Path | None) -> None:
    from ..summaries.optimal_policies import solve_game

    best = solve_game(game, settings, figure)
    task, value, error = best.task, best.value, best.error
    out.document = {"game": task.name, "settings": task.settings, "value": value, "error": error}
    out.document |= {"low": best.low, "high": value}
    out.document |= {"is_upper_bound": best.is_upper_bound, "note": best.note}
    out.document |= {key: table.records() for key, table in best.tables.items()}
    number = f"{value:.12f}" if error < 1e-9 else f"{value:.6f} (estimated error {error:.0e})"
    against = "" if best.opponent is None else f" against {best.opponent}"
    bound = at_most(best.is_upper_bound)
    least = f", and at least {best.low:.12f}" * best.is_upper_bound
    out.say(f"{task.label}: the optimal {best.payoff}{against} is {bound}{number}{least}")
    out.say(*filter(None, [best.in_words, best.note]), *best.tables.values())


def solve(
    game: GameName,
    settings: Settings = None,
    figure: Annotated[
        Path | None, typer.Option(help="Draw the policy, to a .png, .pdf or .svg file.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """The optimum, and the optimal policy in short. GAME may also be `circles`."""
    with reporting(as_json) as out:
        if plain_name(game) in ("circles", "circle"):
            _solve_circles(out, read_settings(settings), figure)
        else:
            _solve_game(out, game, read_settings(settings), figure)


def advise(
    game: GameName,
    settings: Settings = None,
    state: Annotated[
        str | None,
        typer.Option(help="The position as it is printed, such as 88-95. By default, the start."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """The best choice in one position, and what each is worth.

    For example: exactgym advise dice-race --state 88-95
    """
    from ..summaries.advice import advise_at

    with reporting(as_json) as out:
        advice = advise_at(game, read_settings(settings), state)
        out.document = {
            "game": advice.game,
            "state": advice.state,
            "value": advice.value,
            "is_upper_bound": advice.is_upper_bound,
        }
        out.document["choices"] = [asdict(choice) for choice in advice.choices]
        out.document |= {"advice": advice.sentence, "opponent": advice.opponent or None}
        out.say(advice.sentence, advice.assumes, *([_choices(advice)] if advice.choices else []))


def _choices(advice: "Advice") -> TextTable:
    rows = [
        [c.name, c.value, f"{c.cost:.0e}" if TIE < c.cost < 5e-7 else c.cost]
        for c in advice.choices[:MAX_CHOICES]
    ]
    unshown = len(advice.choices) - len(rows)
    notes = [
        "The cost is what a choice gives up against the best.",
        f"--json lists {unshown:,} more." * (unshown > 0),
        "Play can start elsewhere too; choose a position with --state." * advice.other_starts,
        INTEGRATED * advice.integrated,
    ]
    title = "" if advice.is_due else "If the next choice had to be made now"
    columns = ["choice", at_most(advice.is_upper_bound) + advice.payoff, "cost"]
    return TextTable(title, columns, rows, " ".join(filter(None, notes)))


def reproduce(as_json: AsJson = False) -> None:
    """Compute every published figure about these games, and say whether each agrees."""
    from ..puzzles.published import claims

    with reporting(as_json) as out:
        found = claims()
        out.document = {"claims": [asdict(claim) for claim in found]}
        for source in dict.fromkeys(claim.source for claim in found):
            rows = [[c.name, c.printed, c.shown, c.agrees] for c in found if c.source == source]
            out.say(TextTable(source, ["claim", "published", "computed", "agrees"], rows))
        out.say(
            f"\n{sum(claim.agrees for claim in found)} of {len(found)} agree to the published"
            " precision."
        )
        out.say(*(f"{c.name} {c.shown}, not {c.printed}. {c.why}" for c in found if not c.agrees))


def answers(
    out_folder: Annotated[Path, typer.Option("--out", help="Where answers.md and figures/ go.")],
    as_json: AsJson = False,
) -> None:
    """Answer the source puzzles' open questions, as a Markdown page with figures."""
    from ..answers import write_answers

    with reporting(as_json) as out:
        out.document = {"page": str(write_answers(out_folder))}
        out.say(f"Wrote {out.document['page']}")
