"""Acting under a time limit when nobody says what the step is.

Each observation is played as on one step. Step 0 mostly serves, but it may put off for ever what
must be done before time runs out. So a few other guesses are evaluated, exactly.
"""

from collections.abc import Callable, Iterator

import numpy as np

from ..core.arrays import Array, Lookup
from ..core.limits import EXACT
from ..exact.notes import counted_steps
from ..policies.view import View


class AssumedSteps:
    """`act` gives the optimal actions' numbers, for observations and the step of each."""

    def __init__(self, view: View, horizon: int, act: Callable[[Array, Array], Array]) -> None:
        problem = self._problem = view.problem
        seen = view.observe(problem.states)
        self._lookup = Lookup(seen)
        self._steps, optimal = np.zeros(len(seen), np.int64), problem.optimum.value
        least = optimal - problem.evaluate_choices(act(seen, self._steps)).value
        if least <= EXACT * abs(optimal):
            return
        least /= 2  # step 0 is kept unless another guess loses far less
        for steps in self._guesses(self._lookup.find(seen), horizon):
            regret = optimal - problem.evaluate_choices(act(seen, steps)).value
            if regret < least:
                self._steps, least = steps, regret

    def _guesses(self, looks: Array, horizon: int) -> Iterator[Array]:
        """By row: when optimal play most often sees it; then with half the time left, and so on."""
        visits = self._problem.evaluate("optimal").visits.reshape(-1, len(looks))
        counted = counted_steps(self._problem)
        usual = visits.argmax(axis=0) if counted is None else counted[self._problem.states[0]]
        rising, likeliest = np.argsort(visits.max(axis=0)), np.empty_like(usual)
        likeliest[looks[rising]] = usual[rising]
        yield likeliest[looks]
        for halvings in range(1, horizon.bit_length()):
            yield np.full(len(looks), horizon - (horizon >> halvings))

    def of(self, observations: Array) -> Array:
        rows = self._lookup.find(observations)
        return np.where(rows < 0, 0, self._steps[rows])
