"""Textbook MDPs as SciPy matrices, written without exactgym. Each is a function of its size."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse, special
from scipy.sparse import csgraph

ELGEE = ([1, 2, 3, 4, 5, 6], [6, 6, 5, 1, 1, 1], [4, 4, 3, 3, 3, 3])


class Arrays(NamedTuple):
    """The total discounted reward is maximised. Play ends in states that loop for nothing."""

    P: list[sparse.csr_matrix]  # for each action, (states, states)
    R: NDArray[np.float64]  # (states, actions)
    discount: float

    @property
    def ends(self) -> NDArray[np.bool_]:
        """By state, whether play is over."""
        return np.all([moves.diagonal() == 1 for moves in self.P], axis=0) & ~self.R.any(axis=1)


Make = Callable[[int], Arrays]


class Problem(NamedTuple):
    make: Make
    sizes: tuple[int, int, int]  # tiny, usual, and with ten times the usual states
    words: str  # at the usual size


def matrix(branches: Iterable[tuple[ArrayLike, NDArray[Any]]]) -> sparse.csr_matrix:
    """One action's matrix from its branches, each (probability, successor) by state."""
    prob, successor = map(
        np.stack, zip(*(np.broadcast_arrays(p, t) for p, t in branches), strict=True)
    )
    states = successor.shape[1]
    source = np.broadcast_to(np.arange(states), successor.shape)
    moves = sparse.csr_matrix((prob.ravel(), (source.ravel(), successor.ravel())), (states,) * 2)
    moves.eliminate_zeros()
    return moves


def lake(side: int, frozen: float = 0.95, discount: float = 0.99) -> Arrays:
    """Slippery FrozenLake on Gymnasium's own random map, with a share `frozen` free of holes."""
    from gymnasium.envs.toy_text.frozen_lake import FrozenLakeEnv, generate_random_map

    table = FrozenLakeEnv(desc=generate_random_map(side, frozen, seed=0)).P
    P, R = [], np.zeros((side * side, 4))
    for a in range(4):
        s, p, t, r = np.array([(s, p, t, r) for s in table for p, t, r, _ in table[s][a]]).T
        P.append(sparse.csr_matrix((p, (s.astype(int), t.astype(int))), (len(table),) * 2))
        R[:, a] = np.bincount(s.astype(int), p * r)
    return Arrays(P, R, discount)


def garnet(states: int, discount: float) -> Arrays:
    """Each of 5 actions has 10 random successors, with random odds, and a uniform reward."""
    rng = np.random.default_rng(0)
    P = []
    for _ in range(5):
        prob = rng.dirichlet(np.ones(10), states).T
        P.append(matrix(zip(prob, rng.integers(states, size=(10, states)), strict=True)))
    return Arrays(P, rng.random((states, 5)), discount)


def queue(places: int) -> Arrays:
    """In each step one customer comes, or one leaves, or neither. Faster service costs more."""
    arrival, services, prices = 0.35, (0.2, 0.4, 0.6), np.array([0, 1, 4])
    length = np.arange(places)
    longer, shorter = np.minimum(length + 1, places - 1), np.maximum(length - 1, 0)
    P = [
        matrix([(arrival, longer), (service, shorter), (1 - arrival - service, length)])
        for service in services
    ]
    return Arrays(P, 5 - prices - length[:, None] / 1000, 0.999)


def race(target: int) -> Arrays:
    """The dice race against the standard die, whose turn is multiplied out. A win pays 1."""

    def climb(die: list[int]) -> sparse.csr_array:
        return sum(sparse.eye_array(target, k=face, format="csr") / 6 for face in die)

    P, R = [], []
    for die in ELGEE:
        moves = sparse.kron(climb(die), climb(ELGEE[0]), format="csr")
        over = sparse.csr_array((1 - moves.sum(axis=1)).round(15)[:, None])
        P.append(sparse.csr_matrix(sparse.block_array([[moves, over], [None, np.ones((1, 1))]])))
        R.append(np.append(np.repeat(1 - climb(die).sum(axis=1), target), 0))
    return Arrays(P, np.stack(R, axis=1), 1.0)


def tandem(places: int) -> Arrays:
    """Two queues in series, each served slowly for nothing or fast at a price.

    In each step at most one customer moves. One who finds the first queue full is lost, and a full
    second queue blocks the first. Waiting costs twice as much in the second.
    """
    arrival, speeds = 0.2, ((0.15, 0), (0.35, 3))  # (chance of service, price)
    state = np.arange(places * places)
    first, second = np.divmod(state, places)
    joined = np.where(first < places - 1, state + places, state)
    passed = np.where((first > 0) & (second < places - 1), state - places + 1, state)
    left = np.where(second > 0, state - 1, state)
    P, R = [], []
    for (one, price_one), (two, price_two) in product(speeds, speeds):
        idle = 1 - arrival - one - two
        P.append(matrix([(arrival, joined), (one, passed), (two, left), (idle, state)]))
        R.append(-(first + 2 * second) / 10 - price_one - price_two)
    return Arrays(P, np.stack(R, axis=1), 0.999)


def inventory(levels: int) -> Arrays:
    """Order 0 to 39 units, which come at once; then meet a Poisson demand with a mean of 10.

    Demand is cut off at 30. Unmet demand is lost, and so are units that the store cannot hold.
    """
    mean, price, unit_cost, order_cost, holding_cost = 10, 4, 2, 20, 0.2
    demand = np.arange(31)
    odds = special.softmax(demand * np.log(mean) - special.gammaln(demand + 1))
    P, R = [], []
    for order in range(40):
        stock = np.minimum(np.arange(levels) + order, levels - 1)
        unsold = np.maximum(stock - demand[:, None], 0)  # (demands, levels)
        P.append(matrix(zip(odds, unsold, strict=True)))
        takings = odds @ (price * (stock - unsold) - holding_cost * unsold)
        R.append(takings - unit_cost * order - order_cost * (order > 0))
    return Arrays(P, np.stack(R, axis=1), 0.99)


def shortest_path(side: int) -> Arrays:
    """Reach the far corner of a grid where 15% of cells are walls and the rest cost 1 to 10 a step.

    A move slips to each side with a chance of 0.1. The states are the cells with a way to the goal.
    """
    rng = np.random.default_rng(0)
    free = rng.random((side, side)) >= 0.15
    free[-2:, -2:] = True
    cost = rng.uniform(1, 10, side * side)
    cell = np.arange(side * side)
    y, x = np.divmod(cell, side)
    goal = cell[-1]

    steps = []  # clockwise, so that neighbours in the list are at right angles
    for dy, dx in ((-1, 0), (0, 1), (1, 0), (0, -1)):
        onto = np.clip(y + dy, 0, side - 1) * side + np.clip(x + dx, 0, side - 1)
        steps.append(np.where(free.flat[cell] & free.flat[onto] & (cell != goal), onto, cell))
    P = [matrix([(0.8, steps[a]), (0.1, steps[a - 1]), (0.1, steps[a - 3])]) for a in range(4)]
    R = np.where(cell == goal, 0, -cost)[:, None].repeat(4, axis=1)

    _, region = csgraph.connected_components(sum(P), directed=False)
    kept = region == region[goal]
    return Arrays([moves[kept][:, kept] for moves in P], R[kept], 1.0)


def forest(ages: int) -> Arrays:
    """Let a forest grow, though a fire may set it back to age 0; or cut it and sell the wood."""
    age, fire = np.arange(ages), 0.002
    grown = matrix([(1 - fire, np.minimum(age + 1, ages - 1)), (fire, 0 * age)])
    upkeep, wood = 0.01 * np.log1p(age), 40 * (1 - np.exp(-age / 300)) ** 3
    return Arrays([grown, matrix([(1.0, 0 * age)])], np.stack([upkeep, wood], axis=1), 0.995)


def mountain_car(cells: int) -> Arrays:
    """Gymnasium's MountainCar on a square grid. A step lands on the four corners around it."""
    x, v = np.meshgrid(
        np.linspace(-1.2, 0.5, cells), np.linspace(-0.07, 0.07, cells), indexing="ij"
    )
    x, v, cell = x.ravel(), v.ravel(), np.arange(cells * cells)
    is_goal, P = cell >= cells * (cells - 1), []
    for push in (-1, 0, 1):
        speed = (v + 0.001 * push - 0.0025 * np.cos(3 * x)).clip(-0.07, 0.07)
        place = (x + speed).clip(-1.2, 0.5)
        speed[place == -1.2] = 0
        i, di = np.divmod((place + 1.2) / 1.7 * (cells - 1), 1)
        j, dj = np.divmod((speed + 0.07) / 0.14 * (cells - 1), 1)
        corners = [
            (p * q, (np.minimum(a, cells - 1) * cells + np.minimum(b, cells - 1)).astype(int))
            for (p, a), (q, b) in product(((1 - di, i), (di, i + 1)), ((1 - dj, j), (dj, j + 1)))
        ]
        P.append(matrix([*((p * ~is_goal, t) for p, t in corners), (1.0 * is_goal, cell)]))
    return Arrays(P, np.where(is_goal, 0.0, -1.0)[:, None].repeat(3, axis=1), 0.99)


def machines(count: int) -> Arrays:
    """Machines in a ring, each up or down: a hypercube. One may be restarted in each step.

    One machine in all may fail in a step, and three times as readily if the one before it is down.
    """
    state = np.arange(2**count)
    is_up = state >> np.arange(count)[:, None] & 1  # (machines, states)
    P = []
    for restarted in range(count):
        after = state | 1 << restarted
        risk = is_up[:, after] * (3 - 2 * np.roll(is_up[:, after], 1, axis=0)) * 0.3 / count
        failures = [(risk[m], after & ~(1 << m)) for m in range(count)]
        P.append(matrix([*failures, (1 - risk.sum(axis=0), after)]))
    worth = np.linspace(1, 2, count)
    return Arrays(P, (worth @ is_up)[:, None] - worth * is_up.T, 0.98)


PROBLEMS = {
    "lake": Problem(lake, (8, 100, 316), "A slippery FrozenLake of 100 by 100, at 0.99"),
    "garnet": Problem(
        partial(garnet, discount=0.99), (50, 20_000, 200_000), "A garnet of 20,000 states, at 0.99"
    ),
    "patient_garnet": Problem(
        partial(garnet, discount=0.999), (50, 5_000, 50_000), "A garnet of 5,000 states, at 0.999"
    ),
    "queue": Problem(queue, (50, 20_000, 200_000), "A queue of 20,000 places, at 0.999"),
    "race": Problem(race, (10, 200, 632), "The dice race to 200, undiscounted"),
    "tandem": Problem(tandem, (7, 141, 446), "Two queues in series of 141 places, at 0.999"),
    "inventory": Problem(inventory, (50, 1_000, 10_000), "An inventory of 1,000 levels, at 0.99"),
    "shortest_path": Problem(
        shortest_path, (8, 153, 484), "A shortest path on a grid of 153 by 153, undiscounted"
    ),
}

# The solver has not been tuned on these. Do not profile them, or they will stop telling that.
UNTUNED = {
    "forest": Problem(forest, (50, 100_000, 1_000_000), "A forest of 100,000 ages, at 0.995"),
    "mountain_car": Problem(
        mountain_car, (8, 200, 632), "MountainCar on a grid of 200 by 200, at 0.99"
    ),
    "machines": Problem(machines, (4, 13, 16), "A ring of 13 machines, at 0.98"),
}
