"""Commands about all the seats of a game: tournament, exploitability and equilibrium."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ...core.checks import InputError
from ...games.wording import Wording
from ..parsing import read_settings
from ..summaries.text_table import TextTable, fixed, percent
from .common import INTEGRATED, GameName, GameSettings, Output, PolicyOutput, command
from .evaluate import POLICY_HELP, Sampled

if TYPE_CHECKING:
    from ...evaluation.seats.contest import Contest
    from ...exact.problem import Problem
    from ..task import Task

MAX_ROWS = 12  # of each seat's policy, that `equilibrium` prints
MAX_ACTIONS = 6  # in one of those
Policies = Annotated[list[str], Argument(metavar="POLICY...", help=POLICY_HELP)]
TOLERANCE_HELP = "For a game such as poker: the exploitability at which CFR+ may stop."


def _whole_game(game: str, settings: list[str] | None) -> tuple["Task", "Problem", "Contest[Any]"]:
    """Return a game's task, the problem of its agent or its first seat, and its contest."""
    from ...envs.registry import find_game
    from ...evaluation.seats.door import contest_of
    from ..store.seats import with_first_seat
    from ..task import make_task

    entry = find_game(game)
    task, problem = make_task(entry, with_first_seat(entry.game, read_settings(settings)))
    return task, problem, contest_of(problem, {})


def _seat_problems(contest: "Contest[Any]") -> list["Problem"]:
    """Return each seat's problem against random play."""
    from ...evaluation.seats.contest import Reading
    from ...evaluation.seats.door import players_of

    players = players_of(contest, "random", Reading())
    return [contest.problem(seat, players, "random") for seat in range(len(players))]


def _title(task: "Task") -> str:
    from ..parsing import labelled
    from ..store.seats import without_seat

    return labelled(task.name, without_seat(task.changed))


@command("tournament", place=12)
def tournament(
    out: Output,
    game: GameName,
    policies: Policies,
    settings: GameSettings = None,
    sampled: Sampled = False,
) -> None:
    """Score everyone against everyone, in a game of several players."""
    from ...evaluation.seats.api import entrants_of, tournament_in
    from ...evaluation.seats.contest import Reading
    from ..summaries.named_policy import find_policy

    task, problem, contest = _whole_game(game, settings)
    players = [find_policy(name, problem) for name in policies]
    entrants, seats = entrants_of(contest, players, Reading(not sampled)), len(contest.names)
    values = tournament_in(contest, entrants, contest.own_seat)
    if problem.opponent:
        both = (values + problem.game.total - values.T) / 2
        moves = {True: "moves first", False: "moves second", None: "has my seat"}
        mine = "has seat 1" if contest.own_seat else moves[Wording(problem.game).moves_first]
    else:
        rest = (tournament_in(contest, entrants, s) for s in range(seats) if s != contest.own_seat)
        both, mine = sum(rest, values) / seats, f"has seat {contest.own_seat}"
    out.document = {"game": task.name, "policies": policies, "values": values, "both_seats": both}
    over, note = (
        "over both seats" if seats == 2 else "over all seats",
        INTEGRATED * bool(problem.grid),
    )
    for when, table in ((f"when it {mine}", values), (over, both)):
        rows = [[name, *table[i].tolist(), table[i].mean()] for i, name in enumerate(policies)]
        title = f"Each row's {problem.game.payoff} {when}"
        out.say(TextTable(title, ["", *policies, "mean"], rows, note))


@command("exploitability", place=12.1)
def exploitability(
    out: Output,
    game: GameName,
    policies: Policies,
    settings: GameSettings = None,
    sampled: Sampled = False,
    *,
    output: PolicyOutput = None,
) -> None:
    """Say how much best responses gain against one policy for all seats, or one for each."""
    from ...evaluation.seats.contest import Reading
    from ...policies.user_code.answers import read_output
    from ..summaries.named_policy import find_policy

    task, _, contest = _whole_game(game, settings)
    count, reading = len(contest.names), Reading(not sampled, read_output(output))
    if len(policies) not in (1, count):
        raise InputError(
            f"{len(policies)} policies were given for {count} seats. Give one for each, or one for "
            "all."
        )
    names = policies * (count // len(policies))
    found = list(map(find_policy, names, _seat_problems(contest)))
    players = [contest.player(policy, seat, reading) for seat, policy in enumerate(found)]
    contest.check(players)
    values, total = contest.values(players), contest.nash_conv(players)
    half = None if contest.why_not_constant_sum else total / 2
    out.document = {"game": task.name, "policies": names, "values": values}
    out.document |= {"nash_conv": total, "exploitability": half}
    rows = [[seat, name, values[seat]] for seat, name in enumerate(names)]
    out.say(f"{_title(task)}:", f"  nash_conv       {fixed(total, 12)}")
    out.say(*([] if half is None else [f"  exploitability  {fixed(half, 12)}"]))
    out.say(TextTable("", ["seat", "policy", contest.payoff], rows))


def _policy_table(seat: int, problem: "Problem", policy: object) -> TextTable:
    """Return what a seat's policy does in the rows that it meets most often."""
    from ...evaluation.api import evaluate
    from ...evaluation.result import policy_and_values

    values, rows = policy_and_values(evaluate(problem, policy))[1], []
    met = (-values.visits).argsort(kind="stable")[: (values.visits > 1e-12).sum()]
    for row in met[:MAX_ROWS].tolist():
        probs = values.probabilities[row]
        used = (-probs).argsort(kind="stable")[: (probs > 1e-9).sum()]
        words = [f"{problem.game.name_action(a)} {percent(probs[a])}" for a in used[:MAX_ACTIONS]]
        words += [f"and {len(used) - MAX_ACTIONS:,} more"] * (len(used) > MAX_ACTIONS)
        rows.append([problem.index.describe(row), "; ".join(words), f"{values.visits[row]:.3g}"])
    note = f"It meets {len(met) - MAX_ROWS:,} more, less often." * (len(met) > MAX_ROWS)
    return TextTable(f"Seat {seat}", ["at", "it plays", "visits"], rows, note)


@command("equilibrium", place=12.2)
def equilibrium(
    out: Output,
    game: GameName,
    settings: GameSettings = None,
    tolerance: Annotated[float | None, Option(help=TOLERANCE_HELP)] = None,
) -> None:
    """Solve a constant-sum game of two, and show each seat's mixed policy."""
    from ...evaluation.seats.api import equilibrium_in

    task, _, contest = _whole_game(game, settings)
    found, players = equilibrium_in(contest, tolerance)
    out.document = {"game": task.name, "value": found.value, "error": found.error}
    out.say(
        f"{_title(task)}: the {contest.payoff} of seat 0 is "
        f"{fixed(found.value, 12 if found.error < 1e-9 else 6)}",
        f"These policies' exploitability is {found.error:.0e}.",
    )
    tables = [
        _policy_table(seat, contest.problem(seat, players, "equilibrium"), policy)
        for seat, policy in enumerate(found.policies)
    ]
    out.document["policies"] = [table.records() for table in tables]
    out.say(*tables)
