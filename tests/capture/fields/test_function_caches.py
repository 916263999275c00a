"""A function under `functools.cache` is left out only if it is pure, and its cache stays clean."""

import functools

import numpy as np
import pytest
from walks import RARE, Walk, assert_is_the_walk

from exactgym import InputError, solve


def test_a_pure_functions_array_may_be_kept_in_a_field():
    @functools.cache
    def costs():
        return np.full(4, -1.0)

    class Loads(Walk):
        def start(self):
            self.costs = costs()

        def pay(self):
            return self.costs[self.x] + costs()[0] + 1

    assert solve(Loads()).value == pytest.approx(-6)
    assert costs.cache_info().misses == 1


def test_a_pure_method_makes_no_states():
    class Distances(Walk):
        @functools.cache  # noqa: B019
        def cost(self, x):
            return -1.0 * (x < 9)

        def pay(self):
            return self.cost(self.x)

    assert_is_the_walk(Distances())


class Prize(Walk):
    """Its cache is cleared by each reset, and is read only on a rare branch."""

    @functools.cache  # noqa: B019
    def prize(self):
        return self.level / RARE

    def start(self):
        self.prize.cache_clear()
        self.level = int(self.np_random.integers(2))

    def pay(self):
        return -1.0 - self.level + (self.prize() if self.np_random.random() < RARE else 0.0)


@pytest.mark.slow
def test_a_cache_that_each_reset_clears_belongs_to_the_episode():
    assert solve(Prize()).high == pytest.approx(-6)


def test_a_cached_result_stays_as_it_first_was_in_its_episode():
    class FirstPlace(Prize):
        @functools.cache  # noqa: B019
        def prize(self):
            return float(self.x)

        def pay(self):
            return self.prize()

    # Half of all episodes first pay 1, and then take four more steps on average.
    env = FirstPlace()
    assert solve(env).high == pytest.approx(0.5 * 5)
    assert FirstPlace.prize.cache_info().currsize == 0


def test_a_result_that_goes_by_the_state_and_is_never_cleared_is_memory():
    class Stale(Prize):
        @functools.cache  # noqa: B019
        def prize(self):
            return self.level / RARE

        def start(self):
            self.level = int(self.np_random.integers(2))

    with pytest.raises(InputError, match=r"remembers .*prize's cache"):
        solve(Stale())
    assert Stale.prize.cache_info().currsize == 0


@pytest.mark.parametrize("is_kept", [False, True])
@pytest.mark.parametrize("kind", [list, np.array])
def test_a_result_that_is_written_to_is_memory_and_is_put_back(kind, is_kept):
    @functools.cache
    def tiles():
        return kind([1.0] * 4)

    class Wears(Walk):
        def start(self):
            self.tiles = tiles() if is_kept else None

        def pay(self):
            floor = self.tiles if is_kept else tiles()
            if self.np_random.random() < RARE:
                floor[self.x] = 0
            return floor[self.x]

    original = tiles()
    with pytest.raises(InputError, match="remembers"):
        solve(Wears())
    assert tiles() is original
    assert list(original) == [1.0] * 4
