"""A first look at a PettingZoo game, by random legal play, which refuses one that is too large.

Positions are told apart by all that the seats observe, so there are no more of them than states.
If c of the pairs of positions from different episodes are alike, the game has about pairs / c
states or more.
"""

import math
import random
from collections import Counter
from time import monotonic

import numpy as np

from ...core.heap import Field
from ...core.limits import CAPTURE_VARIABLE, capture_limit
from ...core.progress import in_words
from ...core.spaces import split
from ..calls.driver import Driver
from ..chance.signals import Refusal
from ..fields.field_roles import FieldRole
from ..wrappers.masks import KEY
from .referee import AECReferee, Referee

SECONDS = 4.0
LONGEST = 100  # steps of an episode, so that there are many episodes
FROM_STEPS = (1, 2, 4, 8)  # early positions are few, so each estimate leaves out some more
ENOUGH_PAIRS = 200


def _position(referee: Referee, percept: object) -> int:
    """Return a hash of what every seat observes now."""
    if not isinstance(referee, AECReferee):
        return hash((percept, referee.book_keeping()))
    game = referee.game
    seen = zip(referee.seen_spaces, referee.agents, strict=True)
    others = (
        split(space, game.observe(a))
        for space, a in seen
        if a in game.agents and a != game.agent_selection
    )
    return hash((percept, *(np.asarray(part).tobytes() for each in others for part in each)))


class _Pairs:
    """The positions that play has met from some step on."""

    def __init__(self) -> None:
        self.met, self.count, self.pairs, self.alike, self.episodes = Counter[int](), 0, 0, 0, 0

    def add(self, episode: list[int]) -> None:
        self.pairs, self.count = self.pairs + self.count * len(episode), self.count + len(episode)
        self.alike += sum(self.met[each] for each in episode)
        self.episodes += bool(episode)
        self.met.update(episode)

    @property
    def fewest_states(self) -> float:
        """A number of states that the game very likely has, or more.

        Two episodes that meet may stay together, so alike pairs come as many at once.
        """
        at_once = max(self.count, 1) / max(self.episodes, 1)
        return self.pairs / (self.alike + 3 * math.sqrt(self.alike * at_once) + 4 * at_once)


def _has_plain_infos(referee: Referee) -> bool:
    infos = getattr(referee.game.unwrapped, "infos", None)
    return isinstance(infos, dict) and all(set(each or ()) <= {KEY} for each in infos.values())


def survey(driver: Driver, max_states: int) -> None:
    """Refuse a referee's game that very likely has too many states, or would take too long.

    If its `infos` hold nothing but masks, they are taken for state. PettingZoo's wrappers ask which
    agents are in them, and as book-keeping each such question would double the runs of a step.
    """
    referee, rng, began = driver.stack.bare, random.Random(0), monotonic()
    tallies, episodes, steps = {step: _Pairs() for step in FROM_STEPS}, 0, 0
    is_plain = True
    with driver.playing(lambda: rng.getrandbits(32)):
        while monotonic() < began + SECONDS:
            percept, episode = driver.reset(), list[int]()
            while percept.mask and len(episode) < LONGEST and monotonic() < began + SECONDS:
                episode.append(_position(referee, percept))
                is_plain = is_plain and _has_plain_infos(referee)
                percept = driver.step(rng.choice(np.flatnonzero(list(percept.mask)).tolist()))[0]
            for step, tally in tallies.items():
                tally.add(episode[step:])
            episodes, steps = episodes + 1, steps + len(episode)
            fewest = max(each.fewest_states for each in tallies.values())
            seconds = fewest * referee.action_space.n * (monotonic() - began) / (steps + episodes)
            if fewest > max_states or seconds > capture_limit():
                raise _too_large(len(tallies[1].met), episodes, fewest, max_states)
            if episodes >= 50 and all(
                t.alike >= ENOUGH_PAIRS or not t.count for t in tallies.values()
            ):
                break
    if is_plain:
        driver.roles.known[Field(type(referee.game.unwrapped), "infos")] = FieldRole.STATE


def _too_large(reached: int, episodes: int, fewest: float, max_states: int) -> Refusal:
    limit = f"the limit of {max_states:,} states, which from_env(env, max_states=...) sets"
    if fewest <= max_states:
        limit = f"what can be listed in {in_words(capture_limit())}, which {CAPTURE_VARIABLE} sets"
    return Refusal(
        f"is too large to solve exactly. Random play reached {reached:,} different positions in "
        f"{episodes:,} episodes, and so seldom met one twice that their number is past {limit}. "
        "Choose a smaller game."
    )
