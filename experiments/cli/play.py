"""The play command."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from ...core.checks import InputError, plain_name, unknown
from ...core.limits import TIE
from ...games.wording import Wording
from ..parsing import read_settings
from ..summaries.text_table import at_most
from .common import AsJson, GameName, Output, Settings, reporting

if TYPE_CHECKING:
    from ...exact.problem import Problem
    from ..episode import Episode, Move
    from ..task import Task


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


def _question(problem: "Problem", legal: list[int]) -> tuple[str, Callable[[str], Any]]:
    """What to ask, and how to read the answer."""
    from ...exact.actions import BoxActions

    game, space = problem.game, problem.action_space
    if isinstance(space, BoxActions):
        return f"Your {space.quantity}, as {space.meaning}", lambda text: Wording(game).read_action(
            text, legal
        )
    names = space.names

    def read(text: str) -> int:
        action = Wording(game).read_action(text, legal)
        if action is None:
            return _discrete_action(text, names, legal)
        if action not in legal:
            raise InputError(f"You cannot pick {names[action]} now.")
        return action

    if Wording(game).numbers_actions and not _numbered(names):
        menu = "  ".join(f"[{a}] {names[a]}" for a in legal[:10])
    else:
        menu = "Choose from: " + " | ".join(names[a] for a in legal[:10])
    return menu + f"  ... ({len(legal)} in all)" * (len(legal) > 10), read


def _summary(episode: "Episode") -> str:
    from ..summaries.plain_words import is_chance

    game, count, ending = episode.problem.game, len(episode.moves), "You quit."
    if episode.last_frame is not None:
        result = {1.0: ", a win", 0.0: ", a loss"}.get(episode.payoff, "") * is_chance(game)
        ending = f"{episode.last_frame}Game over: you scored {episode.payoff:g}{result}."
    if not count:
        return ending
    choices = "choice" if count == 1 else f"{count} choices"
    cost = f"{episode.cost:.3g} in {game.payoff}" if episode.cost > count * TIE else "nothing"
    return f"{ending} Your {choices} cost {cost}{' in all' * (count > 1 and cost != 'nothing')}."


@dataclass(frozen=True)
class _Terminal:
    """The `Player` who reads and types."""

    out: Output
    stream: TextIO

    def say(self, text: str, end: str = "\n") -> None:
        self.out.rest()
        print(text, end=end, file=self.stream, flush=True)

    def begin(self, task: "Task", problem: "Problem", optimum: float) -> None:
        from ..summaries.plain_words import earns, opponent_in_words, told_apart

        best = at_most(problem.is_upper_bound) + told_apart(problem.game, [optimum])[0]
        rival = opponent_in_words(task, problem)
        self.say(
            f"With your best choices {earns(problem.game, best, 'you')}"
            f"{f' against {rival}' * bool(rival)}. Type q to quit."
        )

    def choose(self, problem: "Problem", frame: str, legal: list[int]) -> Any:
        question, read = _question(problem, legal)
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

    def hear(self, problem: "Problem", move: "Move", best_value: float) -> None:
        from ..summaries.plain_words import earns, told_apart

        game, bound = problem.game, at_most(problem.is_upper_bound)
        if not move.cost > TIE:
            (amount,) = told_apart(game, [best_value])
            self.say(f"Best choice. With {move.choice} {earns(game, bound + amount, 'you')}.")
            return
        best, mine = (bound + x for x in told_apart(game, [best_value, best_value - move.cost]))
        cost = f"{'' if problem.grid is None else 'about '}{move.cost:.3g}"
        both = f" With it {earns(game, best, 'you')}, against {mine} for {move.choice}."
        self.say(f"That cost {cost}; {move.best} was best." + both * (best != mine))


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
        terminal.say(f"\n{_summary(episode)}")
