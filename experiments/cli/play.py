"""The play command."""

import sys
from typing import Annotated, Any

import numpy as np
import typer

from ...core.checks import InputError, number, plain_name, unknown
from ...games.base import Rules
from ..parsing import read_settings, read_value
from .common import AsJson, GameName, Settings, reporting


def _action(text: str, game: Any, legal: list[int]) -> Any:
    """From an action's name, its number, or a start of its name that fits only one."""
    if not game.actions:
        return game.action_for(number("The pace", read_value(text), float(game.pace(-1)), 1))
    names = {plain_name(game.actions[a]): a for a in legal}
    starting = [a for name, a in names.items() if name.startswith(plain_name(text))]
    if plain_name(text) in names:
        return names[plain_name(text)]
    if text.isdecimal() and int(text) in legal and not _numbered(game):
        return int(text)
    if len(starting) == 1 and not text.isdecimal():
        return starting[0]
    raise unknown("choice", text, (game.actions[a] for a in legal))


def _numbered(game: Rules) -> bool:
    """Whether some action is called by a number, which an index could be mistaken for."""
    return any(name.isdecimal() for name in game.actions)


def _ask(game: Rules, legal: list[int], stream: Any) -> Any:
    menu = "  ".join(
        game.actions[a] if _numbered(game) else f"[{a}] {game.actions[a]}" for a in legal[:10]
    )
    menu += f"  ... ({len(legal)} in all)" * (len(legal) > 10)
    while True:
        print(
            f"{menu or 'Your pace, as a chance of finishing'}\n> ", end="", file=stream, flush=True
        )
        line = sys.stdin.readline()
        if not line:
            print(file=stream)
            raise InputError(
                "The input ended before the game did. Give a choice for every move, or q to quit."
            )
        if line.strip().lower() in {"q", "quit"} - set(game.actions):
            return None
        try:
            return _action(line.strip(), game, legal)
        except InputError as error:
            print(error, file=stream)


def play(
    game: GameName,
    settings: Settings = None,
    seed: Annotated[int | None, typer.Option(min=0, help="For the same luck again.")] = None,
    as_json: AsJson = False,
) -> None:
    """Play in the terminal, and see what each of your choices cost."""
    from ...envs.single import GameEnv
    from ..task import make_task

    stream = sys.stderr if as_json else sys.stdout
    with reporting(as_json) as out:
        problem: Any = make_task(game, read_settings(settings)).problem
        rules, env = problem.game, GameEnv(problem, render_mode="ansi")
        print(
            f"Perfect play has a {rules.payoff} of {problem.value()[0]:.4f}. Type q to quit.",
            file=stream,
        )
        observation, _ = env.reset(seed=seed)
        moves, payoff, over = [], 0.0, False
        while not over:
            state = env._simulator.states()[:, 0].tolist()
            seen = np.array([observation])
            q, best = (each[0] for each in problem.advise(seen))
            out.rest()
            if env._simulator.decided()[0]:  # the opponent won before my first move
                payoff, over = env.step(env.action_space.sample())[1:3]
                break
            print(f"\n{env.render()}", end="", file=stream)
            action = _ask(
                rules, np.flatnonzero(env.action_masks()).tolist() if rules.actions else [], stream
            )
            if action is None:
                break
            if rules.actions:
                cost = float(q[best] - q[action])
            else:
                row = problem.rows_seen(seen)[0]
                cost = float(problem.optimum.values[row] - problem.worth(row, action))
            about = "" if problem.finite else "about "
            verdict = (
                f"That cost {about}{cost:.3g}; {rules.name_action(best)} was best."
                if cost > 1e-12
                else "Best choice."
            )
            print(verdict, file=stream)
            moves.append(
                {
                    "state": rules.describe(state),
                    "choice": rules.name_action(action),
                    "best": rules.name_action(best),
                    "cost": max(cost, 0),
                }
            )
            observation, reward, over, _, _ = env.step(action)
            payoff += reward
        total = sum(move["cost"] for move in moves)
        ending = f"\n{env.render()}Game over: you scored {payoff:g}." if over else "\nYou quit."
        print(
            f"{ending} Your {len(moves)} choices cost {total:.4f} in {rules.payoff} in all.",
            file=stream,
        )
        out.document = {"finished": over, "payoff": payoff, "cost": total, "moves": moves}
