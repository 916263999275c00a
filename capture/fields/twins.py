"""Generators that give each other's numbers, since they have one seed.

A listing takes all draws for independent. Those of such *twins* are not, so it may draw from only
one of them. Twins are looked for in the two ways that people start to play: with the generators as
they are, and after one `reset(seed=...)`. Others are *brief*: the next reset replaces one, or play
uses them at different rates. Those matter only to people who seed every episode, and the table is
then held to such play too.
"""

import math
import random
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.heap import Field, Heap, is_torch_generator
from ...core.randomness import GeneratorStates
from ..generators.makers import GLOBALS, Random, kind_of
from ..generators.sources import ListingSources

AHEAD = 4096  # numbers, within which one twin must come to where the other is now
SEED = 20_011
STEPS, APART = 500, 50  # twins drift if so many steps move one so many numbers more than the other
CONSTANT_POLICIES = 8


class Player(NamedTuple):
    """The objects, to be played with their real generators. Neither call raises."""

    reset: Callable[[int | None], object]
    step: Callable[[int], bool]  # which gives whether the episode is over
    actions: int


class Twin(NamedTuple):
    """One of two generators that give the same numbers.

    Attributes:
        name: where it is held.
        sources: what a listing draws from in its place: generators from before the capture, and
            environments and spaces for their `np_random`. With none, it counts as drawn from.
    """

    name: str
    sources: list[object]


Pair = tuple[Twin, Twin]


class Twins(NamedTuple):
    """An environment's twins that outlast a reset, and those that a seeded reset makes."""

    lasting: list[Pair]
    seeded: list[Pair]


def names_of(pair: Pair) -> str:
    """Return what is equal for the same two twins, whenever they are found."""
    return f"{pair[0].name} and {pair[1].name}"


def one_seed(pair: Pair) -> str:
    """Return what is wrong with two twins, and the fix."""
    return (
        f"{names_of(pair)} have one seed, and so give each other's numbers. Give "
        "each a seed of its own, such as seed + 1, or use self.np_random for all."
    )


def _globals() -> dict[str, Any]:
    named = {"np.random": GLOBALS[np.random], "random": GLOBALS[random]}
    if torch := sys.modules.get("torch"):
        named["torch's generator"] = torch.default_generator
    return named


def _words(generator: Any) -> Array:
    """Draw its next raw numbers, and return the 31 bits of each that all kinds show."""
    if is_torch_generator(generator):
        torch = sys.modules["torch"]
        words = torch.empty(AHEAD, dtype=torch.int32, device=generator.device)
        return words.random_(generator=generator).cpu().numpy().astype(np.uint32)
    if kind_of(generator) is Random:
        bits = Random.getrandbits(generator, 32 * AHEAD).to_bytes(4 * AHEAD, "little")
        return np.frombuffer(bits, "<u4") & 0x7FFF_FFFF
    return generator._bit_generator.random_raw(AHEAD).astype(np.uint32) & 0x7FFF_FFFF


def _gaps(generators: Sequence[Any]) -> dict[tuple[int, int], int]:
    """Return, for each two that give the same numbers, how far the second is ahead."""
    before = GeneratorStates(generators)
    try:
        ahead = [_words(each) for each in generators]
    finally:
        before.restore()
    beginning_with: dict[int, list[int]] = defaultdict(list)
    for i, words in enumerate(ahead):
        beginning_with[int(words[0])].append(i)
    return {
        (min(i, j), max(i, j)): at if i < j else -at
        for i, words in enumerate(ahead)
        for at in np.flatnonzero(np.isin(words, list(beginning_with), kind="sort")).tolist()
        for j in beginning_with[int(words[at])]
        if i != j and np.array_equal(words[at : at + 3], ahead[j][:3])
    }


def _pairs(heap: Heap) -> list[tuple[Any, Any]]:
    """Return the twins among the global generators and those that `heap` holds."""
    every = {id(each): each for each in (*heap.generators, *_globals().values())}
    generators = [each for each in every.values() if not isinstance(each, random.SystemRandom)]
    return [(generators[i], generators[j]) for i, j in sorted(_gaps(generators))]


def _drift_under(pair: tuple[Any, Any], player: Player, policy: Callable[[], int]) -> bool | None:
    """Return whether this policy moves two twins apart; None if it draws from neither."""

    def gap() -> float:
        return _gaps(pair).get((0, 1), math.nan)

    before = GeneratorStates(pair)
    player.reset(None)
    first, measured, has_drifted = gap(), 0, False
    for t in range(1, STEPS + 1):
        if is_over := player.step(policy()):
            player.reset(None)
        # A gap may open and close again within an episode, so it is measured between them.
        if (is_over and t >= measured + APART) or (t == STEPS and not measured):
            measured = t
            if has_drifted := not abs(gap() - first) < APART:
                break
    is_used = not before.are_those_of(GeneratorStates(pair))
    before.restore()
    return has_drifted if is_used else None


def _drift_apart(pair: tuple[Any, Any], player: Player) -> bool:
    """Return whether random play moves them apart, and no constant action keeps them in step."""
    if not _drift_under(pair, player, partial(Random(0).randrange, player.actions)):
        return False
    constant = range(min(player.actions, CONSTANT_POLICIES))
    return all(_drift_under(pair, player, partial(int, each)) is not False for each in constant)


def _places(heap: Heap, generator: object) -> Iterator[tuple[Hashable, Any, Field]]:
    """Yield each field that holds it: what is equal for that in any heap, its owner, its name."""
    for space, name in heap.holders(generator):
        yield (id(space.owner), space.kind, name), space.owner, Field(space.kind, name)


def find_twins(given: Heap, roots: Sequence[Any], player: Player, may_step: bool) -> Twins:
    """Reset the objects a few times, and return their twins.

    `given` is their heap from before. The caller puts them back. With `may_step`, twins that drift
    apart are not lasting. That is for after a search, which has shown that each step ends.
    """
    names = {id(each): name for name, each in _globals().items()}
    held_before = defaultdict(list)
    for generator in given.generators:
        for place, *_ in _places(given, generator):
            held_before[place].append(generator)

    def twin(heap: Heap, generator: object) -> Twin:
        is_old = id(generator) in given.numbers or id(generator) in names
        sources, fields = [generator] * is_old, []
        for place, owner, field in _places(heap, generator):
            fields.append(str(field).replace("._np_random", ".np_random"))
            if field.name == "_np_random" and id(owner) in given.numbers:
                sources.append(owner)
            elif not is_old:
                sources += held_before[place]
        return Twin(names.get(id(generator)) or next(iter(fields), "a default"), sources)

    found = Twins([], [])
    for seeds in [(None,)] * bool(_pairs(given)) + [(SEED, None)]:
        for seed in seeds:
            player.reset(seed)
            if seed is not None:
                heap = Heap(roots)
                found.seeded.extend((twin(heap, a), twin(heap, b)) for a, b in _pairs(heap))
        pairs = _pairs(Heap(roots))
        if in_step := [pair for pair in pairs if not (may_step and _drift_apart(pair, player))]:
            player.reset(None)
            heap = Heap(roots)
            kept = (each for each in in_step if {*map(id, each)} <= heap.numbers.keys() | names)
            found.lasting.extend((twin(heap, a), twin(heap, b)) for a, b in kept)
    return found


class TwinWatch:
    """The record of which twins one attempt at listing has drawn from.

    Make it before the `sources` are installed.
    """

    def __init__(self, pairs: Sequence[Pair], sources: ListingSources) -> None:
        self._pairs, self.drawn = pairs, set[int]()
        for pair in pairs:
            for each in (source for twin in pair for source in twin.sources):
                sources.own(each).tell_of_next_draw(id(each), partial(self.drawn.add, id(each)))

    def used(self) -> set[str]:
        """Return the names of the pairs of which it has drawn from both."""
        return {
            names_of(pair)
            for pair in self._pairs
            if all(not twin.sources or self.drawn & {*map(id, twin.sources)} for twin in pair)
        }
