"""The play command."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from ...core.checks import InputError, number, plain_name, unknown
from ..parsing import read_settings, read_value
from ..reports.text_table import at_most
from .common import AsJson, GameName, Output, Settings, reporting

if TYPE_CHECKING:
    from ...exact.actions import ActionSpace
    from ...exact.problem import Problem
    from ..episode import Move


def _numbered(names: Sequence[str]) -> bool:
    """Whether some action is called by a number, which an index could be mistaken for."""
    return any(name.isdecimal() for name in names)


def _discrete_action(text: str, names: Sequence[str], legal: list[int]) -> int:
    """From an action's name, its number, or a start of its name that fits only one."""
    plain = {plain_name(names[a]): a for a in legal}
    starting = [a for name, a in plain.items() if name.startswith(plain_name(text))]
    if plain_name(text) in plain:
        return plain[plain_name(text)]
    if text.isdecimal() and int(text) in legal and not _numbered(names):
        return int(text)
    if len(starting) == 1 and not text.isdecimal():
        return starting[0]
    raise unknown("choice", text, (names[a] for a in legal))


def _question(space: "ActionSpace", legal: list[int]) -> tuple[str, Callable[[str], Any]]:
    """What to ask, and how to read the answer."""
    from ...exact.actions import BoxActions

    if isinstance(space, BoxActions):
        what, (low, high) = f"The {space.quantity}", space.to_quantity([-1, 1]).tolist()
        return (
            f"Your {space.quantity}, as {space.meaning}",
            lambda text: space.from_quantity(number(what, read_value(text), low, high)),
        )
    names = space.names
    menu = "  ".join(names[a] if _numbered(names) else f"[{a}] {names[a]}" for a in legal[:10])
    menu += f"  ... ({len(legal)} in all)" * (len(legal) > 10)
    return menu, lambda text: _discrete_action(text, names, legal)


@dataclass(frozen=True)
class _Terminal:
    """The `Player` who reads and types."""

    out: Output
    stream: TextIO

    def say(self, text: str, end: str = "\n") -> None:
        self.out.rest()
        print(text, end=end, file=self.stream, flush=True)

    def begin(self, problem: "Problem", optimum: float) -> None:
        from ...exact.notes import is_upper_bound

        best = f"{at_most(is_upper_bound(problem))}{optimum:.4f}"
        self.say(f"Perfect play has a {problem.game.payoff} of {best}. Type q to quit.")

    def choose(self, problem: "Problem", frame: str, legal: list[int]) -> Any:
        question, read = _question(problem.action_space, legal)
        self.say(f"\n{frame}", end="")
        while True:
            self.say(f"{question}\n> ", end="")
            line = sys.stdin.readline()
            if not line:
                self.say("")
                raise InputError(
                    "The input ended before the game did. Give a choice for every move, or q to "
                    "quit."
                )
            if line.strip().lower() in {"q", "quit"} - set(problem.game.actions):
                return None
            try:
                return read(line.strip())
            except InputError as error:
                self.say(str(error))

    def hear(self, problem: "Problem", move: "Move") -> None:
        cost = f"{'' if problem.finite else 'about '}{move.cost:.3g}"
        self.say(
            f"That cost {cost}; {move.best} was best." if move.cost > 1e-12 else "Best choice."
        )


def play(
    game: GameName,
    settings: Settings = None,
    seed: Annotated[int | None, typer.Option(min=0, help="For the same luck again.")] = None,
    as_json: AsJson = False,
) -> None:
    """Play in the terminal, and see what each of your choices cost."""
    from ..episode import play_episode

    stream = sys.stderr if as_json else sys.stdout
    with reporting(as_json) as out:
        terminal = _Terminal(out, stream)
        episode = play_episode(game, read_settings(settings), seed, terminal)
        finished, moves = episode.last_frame is not None, episode.moves
        out.document = {"finished": finished, "payoff": episode.payoff, "cost": episode.cost}
        out.document["moves"] = [asdict(move) for move in moves]
        ending = f"{episode.last_frame}Game over: you scored {episode.payoff:g}."
        terminal.say(
            f"\n{ending if finished else 'You quit.'} Your {len(moves)} choices cost "
            f"{episode.cost:.4f} in {episode.problem.game.payoff} in all."
        )
