"""Other people's environments that carry a transition table, `P`."""

import copy
from typing import Any

from gymnasium import spaces

from ...core.checks import InputError
from ...exact.game_problem import GameProblem
from ...exact.problem import Problem
from ...games.from_tables import list_transitions


def problem_from_p_table(env: Any) -> Problem:
    """The problem of a Gymnasium environment that has a `P` table."""
    name = type(env).__name__
    both = getattr(env, "observation_space", None), getattr(env, "action_space", None)
    sizes = [int(s.n) for s in both if isinstance(s, spaces.Discrete) and s.start == 0]
    if len(sizes) < 2 or not hasattr(env, "P"):
        raise InputError(
            f"{name} cannot be solved: it is not an exactgym environment, and it has no transition "
            "table `P` over Discrete spaces that start at 0. Write it as an exactgym.Game."
        )
    if getattr(env, "fickle_passenger", False):
        raise InputError(f"{name} has fickle_passenger=True, which its P leaves out. Turn it off.")
    start = getattr(env, "initial_state_distrib", getattr(env, "isd", None))
    if start is None:
        probe = copy.deepcopy(env)
        start, *others = {int(probe.reset(seed=seed)[0]) for seed in range(1000)}
        if others:
            raise InputError(
                f"{name} starts at random, and does not say how. Give it `initial_state_distrib`, "
                "an array with each state's probability."
            )
    return GameProblem(list_transitions(env.P, sizes[0], sizes[1], start))
