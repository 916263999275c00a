"""Self-play by magnetic mirror descent (Sokota and others, 2023), where equilibria may be mixed.

Plain self-play goes round and round there. Here each seat's policy π moves towards its best
actions, and is also drawn to a *magnet* ρ, which damps the circling:

    π ← normalise( (π · ρ^(αη) · exp(η Q))^(1 / (1 + αη)) )

The magnet follows π slowly, so the two come to rest only at an equilibrium (Perolat and others,
2021). Q is learned by expected SARSA, from one of a seat's turns to its next. The result is the
mean of the late policies, each weighted by how often it was played.

The learner is handed, for each turn, who moves, what it observes, its masks and the rewards. It
keeps one row for each observation, so it has no memory.
"""

from collections.abc import Iterator

import numpy as np

from ..core.arrays import Floats, Ints
from ..envs.simulators.table import TableSimulator
from ..exact.seats.game import SeatedGame
from ..policies.mixed import MixedPolicy, SeatPolicies
from .spec import Settings, typed

MIRROR_SETTINGS = typed("epsilon epsilon_decay learning_rate magnet magnet_rate average", "rounds")
FLOOR = 1e-5  # of the magnet, so that an action that was given up early can come back
FORGETTING = 0.5  # the weight that a round leaves to the earlier samples of an action
MAX_SAMPLES = 2**20  # in a round, which bounds the memory that it takes
NOBODY = -1  # in place of a seat's last choice, before its first


def _normalised(shares: Floats) -> Floats:
    return shares / shares.sum(axis=1, keepdims=True)


class _Learner:
    """The tables of all the seats together, with a row for each seat's observation and masks."""

    def __init__(self, legal: Floats, settings: Settings) -> None:
        self._legal, self._settings, self.uniform = legal, settings, _normalised(1.0 * legal)
        self.policy, self._magnet = self.uniform, self.uniform
        self._q, self._counts, self._played = np.zeros((3, *legal.shape))
        self._lowest, self._highest = np.inf, -np.inf

    @property
    def values(self) -> Floats:
        """V by row, and then 0 for an episode's end."""
        return np.append((self.policy * self._q).sum(axis=1), 0.0)

    @property
    def result(self) -> Floats:
        """The mean of the late policies; the magnet where there is none yet."""
        return _normalised(self._played + 1e-9 * self._magnet)

    def learn(self, cells: Ints, targets: Floats, is_late: bool) -> None:
        """Take in one round's samples, each a row · actions + an action with its target for Q."""
        settings, shape = self._settings, self._q.shape
        counts, sums = (
            np.bincount(cells, each, self._q.size).reshape(shape) for each in (None, targets)
        )
        self._counts = np.where(counts > 0, FORGETTING * self._counts + counts, self._counts)
        self._q += (sums - counts * self._q) / np.maximum(self._counts, 1)
        self._lowest = min(self._lowest, targets.min(initial=np.inf))
        self._highest = max(self._highest, targets.max(initial=-np.inf))
        visits = counts.sum(axis=1, keepdims=True)
        self._played += is_late * visits * self.policy
        if not self._highest > self._lowest:
            return
        gains = (self._q - self.values[:-1, None]) * (self._counts > 0)
        step = settings["learning_rate"] * visits / (visits + 10.0)  # a few samples say little
        pull = settings["magnet"] * step
        with np.errstate(divide="ignore"):
            logits = np.log(self.policy) + step * gains / (self._highest - self._lowest)
        logits = (logits + pull * np.log(self._magnet + FLOOR)) / (1 + pull)
        self.policy = _normalised(
            np.exp((logits - logits.max(1, keepdims=True)).clip(-30)) * self._legal
        )
        rate = settings["magnet_rate"] * visits / (visits + 10.0)
        self._magnet = self._magnet + rate * (self.policy - self._magnet)


def _model(seated: SeatedGame, one: Ints, probabilities: Floats) -> SeatPolicies:
    """Return each seat's policy, from a table whose rows are those of the states `one`."""
    game, policies = seated.game, []
    for number, seat in enumerate(game.seats):
        own, width = game.mover[one] == number, len(seat.actions)
        shown = game.observed[one[own]], game.mask[one[own], :width]
        policies.append(MixedPolicy(seat.numbering, *shown, probabilities[own, :width]))
    return SeatPolicies(policies)


def learn_mixed(
    seated: SeatedGame, settings: Settings, seed: int, points: int
) -> Iterator[tuple[int, SeatPolicies]]:
    """Yield the steps taken and every seat's policy, at the start and `points` more times."""
    game, steps = seated.game, settings["steps"]
    one = np.unique(game.percepts, return_index=True)[1]
    learner, (rows, width) = _Learner(game.mask[one], settings), (len(one), game.mask.shape[1])
    count = max(1, min(settings["n_envs"], steps // settings["rounds"]))
    simulator, seeds = TableSimulator(seated.referee, count), np.random.SeedSequence(seed)
    simulator.seed(seeds.generate_state(1)[0])
    rng, states = np.random.default_rng(seeds.spawn(1)[0]), simulator.states_by_row[0]
    # By the simulator's row: what the mover is shown, who that is, and what every seat is paid.
    shown = np.append(game.percepts, np.full(len(states) - len(game.mask), rows))
    movers, paid = np.append(game.mover, 0 * states[len(game.mask) :]), game.paid[states]
    last, earned = np.full((count, len(game.seats)), NOBODY), np.zeros((count, len(game.seats)))
    every, taken, reported = np.arange(count), 0, 0

    yield 0, _model(seated, one, learner.result)
    simulator.reset()
    while taken < steps:
        epsilon = settings["epsilon"] * settings["epsilon_decay"] ** (taken / steps)  # by ratios
        acting = (1 - epsilon) * learner.policy + epsilon * learner.uniform
        bounds = (acting.cumsum(axis=1).clip(max=1) + np.arange(rows)[:, None]).ravel()
        values, cells, targets = learner.values, [], []
        for _ in range(max(1, min(steps // settings["rounds"], MAX_SAMPLES) // count)):
            row, mover = shown[simulator.rows], (every, movers[simulator.rows])
            cell = bounds.searchsorted(row + rng.uniform(1e-9, 1 - 1e-9, count), "right")
            cells.append(last[mover])
            targets.append(earned[mover] + values[row])
            last[mover], earned[mover] = cell, 0.0
            is_over = simulator.step(cell % width)[1]
            earned += paid.take(simulator.rows, axis=0)
            cells.append(last[is_over].ravel())
            targets.append(earned[is_over].ravel())
            last[is_over], taken = NOBODY, taken + count
            simulator.reset(is_over)
        cell, target = np.concatenate(cells), np.concatenate(targets)
        learner.learn(cell[cell >= 0], target[cell >= 0], taken > (1 - settings["average"]) * steps)
        if (due := min(points * taken // steps, points)) > reported:
            reported = due
            yield taken, _model(seated, one, learner.result)
