"""Checking that restoring a state changes nothing, by episodes that are played without it.

A restored set has the right items, but not the same hash table. So it may give them in another
order, and its `pop` does not go on from where the last one stopped. The same draws may then have
another outcome, which is harmless if the call's distribution is the same.
"""

import math
from contextlib import suppress
from functools import partial
from random import Random
from typing import NamedTuple

from ..calls.calls import Calls, Origin, Outcome
from ..calls.driver import Crash
from ..chance.concrete import ConcreteDraws
from ..chance.paths import replay
from ..chance.signals import Refusal
from ..continuous.forms import ScoreNeeded
from ..state.snapshots import Snapshot
from .expansions import same_outcomes

CALLS, LONGEST = 1_500, 200  # in all, and in one episode
COMPARISONS = 32  # of distributions, each of whose runs replays the episode so far


class _Call(NamedTuple):
    """A reset or a step from a restored state."""

    origin: Origin
    action: int | None
    draws: ConcreteDraws
    outcome: Outcome


def _restored_episode(calls: Calls, base: Snapshot, rng: Random) -> list[_Call]:
    """Play at random, with a restore before each call."""
    origin, action, episode = calls.origin(base, 0), None, list[_Call]()
    with suppress(Crash):  # of an action that is masked
        for t in range(LONGEST):
            node, _ = outcome = calls.along(origin, action, rng=rng)
            if (draws := ConcreteDraws.of(calls.attempt.chance)) is None:
                break
            episode.append(_Call(origin, action, draws, outcome))
            if node < 0:
                break
            origin = calls.origin(calls.states.cores[calls.states.nodes[node][0]], t)
            action = rng.randrange(len(calls.actions))
    return episode


def _replay_unbroken(calls: Calls, episode: list[_Call]) -> int:
    """Make these calls with the same draws and no restore. Return how many end as they did."""
    for number, (origin, action, draws, (node, paid)) in enumerate(episode):
        run = calls.runner(origin._replace(restore=lambda: None) if number else origin, action)
        found = replay(draws.chance, run, draws.path, floats=draws.floats)
        if type(found) is not tuple or found[0] != node:
            return number
        if type(paid) is float and not math.isclose(found[1], paid, rel_tol=1e-5, abs_tol=1e-13):
            return number
    return len(episode)


def _play_up_to(calls: Calls, earlier: list[_Call]) -> None:
    """Stand for a restore, within a run whose own draws are yet to come."""
    chance = vars(calls.attempt.chance)
    begun = chance.copy()
    try:
        _replay_unbroken(calls, earlier)
    finally:
        chance.update(begun)


def _compare(calls: Calls, earlier: list[_Call], call: _Call) -> None:
    """Refuse a step that has another distribution after unbroken play than after a restore."""
    assert call.action is not None
    unbroken = call.origin._replace(restore=partial(_play_up_to, calls, earlier))
    with suppress(ScoreNeeded):
        if not same_outcomes(*(calls.unmerged(x, call.action) for x in (call.origin, unbroken))):
            raise Refusal(
                f"plays otherwise after the action {calls.actions[call.action]()} once its state "
                "has been saved and put back. It may go by the order of a set, as pop() does, "
                "which depends on all that the set has held. Take its items by min() or sorted()."
            )


def check_unbroken(calls: Calls, base: Snapshot) -> None:
    """Refuse an environment with sets, if unbroken play from `base` differs from what is listed."""
    if calls.has_cards or not calls.snapshots.has_sets:
        return
    rng, made, compared = Random(0), 0, 0
    while made < CALLS and compared < COMPARISONS:
        made += 1 + len(episode := _restored_episode(calls, base, rng))
        if 0 < (alike := _replay_unbroken(calls, episode)) < len(episode):
            compared += COMPARISONS // 4 if calls.habits.is_wide else 1
            _compare(calls, episode[:alike], episode[alike])
