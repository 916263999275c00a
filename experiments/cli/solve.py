"""Commands that solve: list, solve, advise, reproduce and answers."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from ...core.checks import InputError, plain_name, unknown
from ...envs.registry import GAMES, defaults
from ..parsing import read_settings, read_value, write_value
from ..reports.text_table import Sheet
from .common import AsJson, GameName, Output, Settings, reporting


def list_everything(as_json: AsJson = False) -> None:
    """List the games, with their settings, named policies and agents."""
    from ...agents.catalog import AGENTS, unfit
    from ..task import make_task

    with reporting(as_json) as out:
        games = []
        for entry in GAMES.values():
            task = make_task(entry.name, {})
            problem, about = task.problem, (entry.game.__doc__ or "").partition("\n")[0]
            settings = task.settings | {
                k: v for k, v in defaults(entry.game).items() if k == "opponent"
            }
            policies = list(problem.policies())
            agents = [name for name in AGENTS if not unfit(name, problem)]
            games.append(
                {
                    "name": entry.name,
                    "id": entry.id,
                    "about": about,
                    "settings": settings,
                    "policies": policies,
                    "agents": agents,
                }
            )
            out.say(
                f"{entry.name}  ({entry.id})",
                f"  {about}",
                "  settings: " + " ".join(f"{k}={write_value(v)}" for k, v in settings.items()),
                "  policies: "
                + ", ".join(
                    policies if len(policies) < 12 else [*policies[:3], "and each die by its faces"]
                ),
                "  agents:   "
                + ", ".join(name for name in agents if not name.endswith("-default"))
                + "\n",
            )
        out.say(
            "circles\n  The equal-area circle problems, for `solve` only.\n  settings: circles=2\n",
            "Add -default to a network agent (ppo-default) for the library's own settings.",
        )
        out.document = {"games": games, "agents": AGENTS}


def _circles(out: Output, settings: dict[str, Any]) -> None:
    from ...exact import equal_area_circles

    for name in settings.keys() - {"circles"}:
        raise unknown("setting", name, ["circles"])
    found = equal_area_circles(**settings)
    out.document = {"game": "circles", "value": found.distance, "areas": found.areas}
    out.say(
        f"The unit circles' centres are {found.distance:.12f} apart.",
        Sheet("", ["a region inside", "area"], list(found.areas.items())),
    )


def solve(
    game: GameName,
    settings: Settings = None,
    figure: Annotated[
        Path | None, typer.Option(help="Also draw it, to a .png, .pdf or .svg file.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """The optimum, and the optimal policy in short. GAME may also be `circles`."""
    from ..reports.optimal_policies import summarise
    from ..task import make_task

    with reporting(as_json) as out:
        given, problem = read_settings(settings), None
        if plain_name(game) in ("circles", "circle"):
            _circles(out, given)
        else:
            task = make_task(game, given)
            problem = task.problem
            (value, error), sheets = problem.value(), summarise(problem)
            out.document = {
                "game": task.name,
                "settings": task.settings,
                "value": value,
                "error": error,
            }
            out.document |= {key: sheet.records() for key, sheet in sheets.items()}
            number = (
                f"{value:.12f}" if error < 1e-9 else f"{value:.6f} (estimated error {error:.0e})"
            )
            against = f" against {task.settings['opponent']}" if problem.game.players == 2 else ""
            out.say(
                f"{task.label}: the optimal {problem.game.payoff}{against} is {number}",
                *sheets.values(),
            )
        if figure is not None:
            from ...evaluation.policy_maps import draw, picture_of
            from ..reports.puzzles import circles as drawings

            if problem is None:
                drawings.save(drawings.circles([int(given.get("circles", 2))]), figure)
            else:
                drawings.save(
                    draw(picture_of(problem.play(problem.policy("optimal"))), None), figure
                )


def advise(
    game: GameName,
    settings: Settings = None,
    state: Annotated[
        str | None,
        typer.Option(help="The position, as the game's page describes it. By default, the start."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """What each choice is worth in one position, best first.

    For example: exactgym advise dice-race --set start=94,99
    """
    from ...exact.table_problem import TableProblem
    from ..reports.optimal_policies import choices_at
    from ..task import make_task

    with reporting(as_json) as out:
        task = make_task(game, read_settings(settings))
        problem, rules, hint = task.problem, task.problem.game, ""
        if state is not None:
            position = rules.read_state(read_value(state))
        elif isinstance(start := getattr(rules, "start", None), tuple):
            if not task.settings.get("first", True):
                raise InputError("With first=false it is not my move at the start. Give --state.")
            position = start
        else:
            chances = problem.opening[0] if isinstance(problem, TableProblem) else None
            position = tuple(problem.states[:, 0 if chances is None else chances.argmax()].tolist())
            certain = problem.states.shape[1] == 1 if chances is None else chances.max() > 1 - 1e-9
            hint = (
                "" if certain else "Play can start elsewhere too; choose a position with --state."
            )
        ranked = choices_at(problem, position)
        rows = [[rules.name_action(a), value, ranked[0][1] - value] for a, value in ranked]
        out.document = {"game": task.name, "state": rules.describe(position), "value": ranked[0][1]}
        out.document["choices"] = [
            {"action": action, "name": name, "value": value, "cost": cost}
            for (action, _), (name, value, cost) in zip(ranked, rows, strict=True)
        ]
        hint += "" if problem.finite else "These values are integrated, to about 1e-4."
        title = f"At {rules.describe(position)}, with perfect play afterwards"
        out.say(Sheet(title, ["choice", rules.payoff, "cost"], rows, hint))


def reproduce(as_json: AsJson = False) -> None:
    """Compute every published figure about these games, and say whether each agrees."""
    from ..reports.puzzles.published import claims

    with reporting(as_json) as out:
        found = claims()
        out.document = {"claims": [asdict(claim) for claim in found]}
        for source in dict.fromkeys(claim.source for claim in found):
            rows = [[c.name, c.printed, c.shown, c.agrees] for c in found if c.source == source]
            out.say(Sheet(source, ["claim", "published", "computed", "agrees"], rows))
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
    from ..reports.puzzles.answers import write_answers

    with reporting(as_json) as out:
        out.document = {"page": str(write_answers(out_folder))}
        out.say(f"Wrote {out.document['page']}")
