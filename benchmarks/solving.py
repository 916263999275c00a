"""Solving. Our time includes building our table from the rules; a peer's set-up is not counted."""

from functools import partial
from typing import Any

import ordinary
import peers

from exactgym.exact.builtin.dice_race import RaceProblem
from exactgym.exact.problems.from_rules import GameProblem
from exactgym.games import DiceRace, Pig
from measure import Work, alone, versus

WILD = [ordinary.ELGEE[0], [100, -16, -16, -16, -16, -15]]


def on_race(method: peers.Method, target: int) -> Work:
    """A peer's value of the start."""
    work = method(ordinary.race(target))
    return lambda: work()[0]


def ours(kind: type, game: Any, opponent: str, size: int) -> Work:
    return lambda: kind(game(size), opponent).value()[0]


def open_spiel(target: int) -> Work:
    import pyspiel
    from open_spiel.python.algorithms.value_iteration import value_iteration

    game = pyspiel.load_game("pig", {"winscore": target, "horizon": 10**6})
    return lambda: (
        (value_iteration(game, -1, 1e-10, cyclic_game=True)[str(game.new_initial_state())] + 1) / 2
    )


def wild(floor: int) -> DiceRace:
    return DiceRace(dice=WILD, floor=floor)


METHODS = {"mpi": "modified policy iteration", "vi": "value iteration", "pi": "policy iteration"}
by_table = partial(ours, GameProblem)


def race() -> None:
    methods: dict[str, peers.Method] = {
        f"QuantEcon's {name}": partial(peers.quantecon, m) for m, name in METHODS.items()
    }
    methods |= {"pymdptoolbox": peers.mdptoolbox}
    rivals = {name: partial(on_race, method) for name, method in methods.items()}
    table_free = partial(ours, RaceProblem, DiceRace, "standard")  # as `solve(env)` does it
    versus("Solving the dice race to 300, without a table", table_free, [rivals], [10, 300, 949])


def bellman() -> None:
    peer = {"QuantEcon's Bellman operator": partial(on_race, peers.bellman_operator)}
    work = "Building that race's table and solving it"
    versus(work, partial(by_table, DiceRace, "standard"), [peer], [10, 300, 949])


def pig() -> None:
    work, peer = "Solving Pig to 20", {"OpenSpiel's value iteration": open_spiel}
    versus(work, partial(by_table, Pig, "optimal"), [peer], [4, 20, 44], agree=1e-8)


def stretch() -> None:
    many_dice = partial(by_table, partial(DiceRace, dice="equal-sum"), "optimal")
    table_free = partial(ours, RaceProblem, DiceRace, "optimal")
    alone("Solving Pig to 100", partial(by_table, Pig, "optimal"), 4, 100)
    alone("Solving the race to 100 with 331 dice, by table", many_dice, 4, 100)
    alone("Solving the race to 10,000, without a table", table_free, 10, 10_000)
    backwards = partial(by_table, wild, "optimal")
    alone("Solving a race to 100 whose scores can fall to -300", backwards, 0, -300)
