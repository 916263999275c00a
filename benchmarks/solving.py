"""Solving. Our time includes building our table from the rules; a peer's set-up is not counted."""

import contextlib
import io
import warnings
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

import exactgym
from exactgym.exact.builtin.dice_race import RaceProblem
from exactgym.exact.game_problem import GameProblem
from exactgym.games import DiceRace, Pig
from measure import Setup, Work, alone, versus

ELGEE = ([1, 2, 3, 4, 5, 6], [6, 6, 5, 1, 1, 1], [4, 4, 3, 3, 3, 3])
WILD = [ELGEE[0], [100, -16, -16, -16, -16, -15]]


def race_arrays(target: int) -> tuple[list[Any], Any]:
    """The race against the standard die, written without exactgym. The last state ends play."""

    def climb(die: list[int]) -> Any:
        return sum(sparse.eye_array(target, k=face, format="csr") / 6 for face in die)

    P, R = [], []
    for die in ELGEE:
        moves = sparse.kron(climb(die), climb(ELGEE[0]), format="csr")
        over = sparse.csr_array((1 - moves.sum(axis=1)).round(15)[:, None])
        P.append(sparse.csr_matrix(sparse.block_array([[moves, over], [None, np.ones((1, 1))]])))
        R.append(np.append(np.repeat(1 - climb(die).sum(axis=1), target), 0))
    return P, np.stack(R, axis=1)


def lake_arrays(size: int) -> tuple[list[Any], Any]:
    """Slippery FrozenLake on Gymnasium's own random map, with its usual share of holes."""
    from gymnasium.envs.toy_text.frozen_lake import FrozenLakeEnv, generate_random_map

    table = FrozenLakeEnv(desc=generate_random_map(size, seed=0)).P
    P, R = [], np.zeros((size * size, 4))
    for a in range(4):
        s, p, t, r = np.array([(s, p, t, r) for s in table for p, t, r, _ in table[s][a]]).T
        P.append(sparse.csr_matrix((p, (s.astype(int), t.astype(int))), (len(table),) * 2))
        R[:, a] = np.bincount(s.astype(int), p * r)
    return P, R


def quantecon(arrays: Any, discount: float, method: str, size: int) -> Work:
    from quantecon.markov import DiscreteDP

    warnings.simplefilter("ignore")
    P, R = arrays(size)
    states, actions = R.shape
    s, a = np.divmod(np.arange(R.size), actions)
    # Its own methods refuse a discount of 1, so they get one that changes no digit compared.
    beta = discount if method == "bellman" else min(discount, 1 - 1e-13)
    problem = DiscreteDP(R.ravel(), sparse.vstack(P, format="csr")[a * states + s], beta, s, a)

    def iterate() -> Any:
        v = np.zeros(states)
        while True:
            before, v = v, problem.bellman_operator(v)
            if np.abs(v - before).max() <= 1e-12:
                return v

    def work() -> Any:
        # Asked for the 1e-10 that we promise; undiscounted, for a last change of about 1e-12.
        epsilon = 2e-10 if discount < 1 else 10.0
        v = (
            iterate()
            if method == "bellman"
            else problem.solve(method, epsilon=epsilon, max_iter=10**5, v_init=np.zeros(states)).v
        )
        return (
            v[0] - v[-1] if discount == 1 else v
        )  # its modified policy iteration shifts all values

    return work


def mdptoolbox(size: int) -> Work:
    from mdptoolbox.mdp import ValueIteration

    warnings.simplefilter("ignore")
    P, R = race_arrays(size)
    with contextlib.redirect_stdout(io.StringIO()):
        solver = ValueIteration(P, R, 1, epsilon=1e-12, max_iter=10**5)

    def work() -> float:
        solver.V, solver.iter = np.zeros(len(R)), 0
        solver.run()
        return solver.V[0]

    return work


def ours(kind: type, game: Any, opponent: str, size: int) -> Work:
    return lambda: kind(game(size), opponent).value()[0]


def our_lake(size: int) -> Work:
    P, R = lake_arrays(size)
    return lambda: exactgym.solve(exactgym.from_arrays(P, R, 0.99)).values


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


def _quantecon(arrays: Any, discount: float) -> dict[str, Setup]:
    return {
        f"QuantEcon's {name}": partial(quantecon, arrays, discount, method)
        for method, name in METHODS.items()
    }


def race() -> None:
    peers = _quantecon(race_arrays, 1.0) | {"pymdptoolbox": mdptoolbox}
    table_free = partial(ours, RaceProblem, DiceRace, "standard")  # as `solve(env)` does it
    versus("Solving the dice race to 300, without a table", table_free, [peers], [10, 300, 949])


def bellman() -> None:
    peer = {"QuantEcon's Bellman operator": partial(quantecon, race_arrays, 1.0, "bellman")}
    work = "Building that race's table and solving it"
    versus(work, partial(by_table, DiceRace, "standard"), [peer], [10, 300, 949])


def lake() -> None:
    work = "Solving a slippery FrozenLake of 100 by 100"
    versus(work, our_lake, [_quantecon(lake_arrays, 0.99)], [8, 100, 316])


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
