"""Over policies × wrappers × environments, a result is refused or is that of brute force."""

import random
from collections import Counter

import numpy as np
import pytest

import exactgym
from combinations import ACTIONS, optimum, played, policies, random_environment

CASES = 12  # for each seed
# The others read more than their arguments, or remember, and so are mostly refused.
SOUND = ("random", "a batch", "one observation", "caching", "masks", "probabilities", "the step")


def by_predict(solution):
    def act(env, seen, masks, step, state):
        action, state = solution.predict(seen, state, np.array([step == 0]), action_masks=masks)
        return np.arange(ACTIONS) == action, state

    return act


def has_a_value(env, act):
    """Not if real play meets an error."""
    try:
        return played(env, act)
    except ValueError:
        return None


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_every_number_is_that_of_real_play_or_is_refused(seed):
    rng, scored, asked = random.Random(seed), Counter(), Counter()
    for _ in range(CASES):
        env, names = random_environment(rng)
        env.reset(seed=0)
        try:
            best = optimum(env)
        except ValueError:  # a wrapper has it take an action that raises
            with pytest.raises(exactgym.InputError):
                exactgym.solve(env)
            continue
        solution = exactgym.solve(env)
        assert solution.high == pytest.approx(best, abs=1e-12), names
        earned, forfeits = played(env, by_predict(solution))
        assert (solution.low, forfeits) == (pytest.approx(earned, abs=1e-12), 0), names
        assert solution.is_upper_bound == (best - earned > 1e-6), names
        assert exactgym.evaluate(env, solution).value == pytest.approx(earned, abs=1e-12), names

        for name, (make, act) in policies(rng).items():
            expected = has_a_value(env, act)
            asked[name] += expected is not None
            try:
                result = exactgym.evaluate(env, make(env))
            except exactgym.InputError:
                continue
            scored[name] += 1
            assert expected is not None, (names, name)
            assert [result.value, result.forfeits] == pytest.approx(expected, abs=1e-12), (
                names,
                name,
            )
            assert result.regret_by_state.sum() == pytest.approx(best - expected[0], abs=1e-10)
            assert result.regret_low <= best - expected[0] + 1e-12, (names, name)

    assert [name for name in SOUND if scored[name] < asked[name]] == []
    assert min(asked.values()) >= CASES // 2
    assert sum(scored.values()) < sum(asked.values())  # and some were rightly refused
