"""Making a game of what a search has listed."""

import copy
from collections import defaultdict
from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple, cast

import numpy as np
from gymnasium import spaces

from ...core.arrays import Array
from ...core.spaces import Numbering, Space, allowed_actions, pack, parts
from ...envs.simulators.table import TableSimulator
from ...envs.single import GameEnv, problem_of, simulator_of
from ...exact.tables.beliefs import Beliefs, alike_outcomes, with_beliefs
from ...games.captured import MAX_NUMBERS, CapturedMDP, Lost
from ...games.outcome_noise import OutcomeNoise, decoded, noise_of
from ..calls.driver import FAILED, TRUNCATED, Percept, read_part
from ..calls.interface import action_names
from ..generators.own_games import ROW
from ..state.encoding import numbers_in
from ..state.snapshots import Snapshot, Snapshots
from .listing import Listing

WORK_A_STATE = 4  # outcomes weighed in listing beliefs, for each that `max_states` allows


class Found(NamedTuple):
    """The results of a search, from which `assemble` makes a game."""

    listing: Listing
    beliefs: Beliefs | None  # None if they are too many
    variables: dict[str, Array]
    lost: Lost


def _numbered(percepts: list[Percept]) -> tuple[list[Percept], Array]:
    """Return the distinct percepts, and the number of each state's among them."""
    numbers: dict[Percept, int] = defaultdict(count().__next__)
    by_state = np.fromiter(map(numbers.__getitem__, percepts), np.int64, len(percepts))
    return list(numbers), by_state


def listing_noise(listing: Listing) -> OutcomeNoise | None:
    """Return the noisy rewards of a listing whose other special rewards have been worked out."""
    return noise_of(listing.reward_kinds, listing.special_rewards)


def _beliefs_of(listing: Listing, max_states: int, work: int) -> Beliefs | None:
    """Return the beliefs of an agent that is told from which distribution each reward came."""
    mdp, signals = listing.outcomes, _numbered(listing.percepts)[1]
    if (noise := listing_noise(listing)) is None:
        return with_beliefs(mdp, signals, max_states, work)
    codes, amounts = noise.coded(mdp.reward)
    if (beliefs := with_beliefs(mdp._replace(reward=codes), signals, max_states, work)) is None:
        return None
    reward, kinds = decoded(beliefs.outcomes.reward, amounts)
    return beliefs._replace(outcomes=beliefs.outcomes._replace(reward=reward), reward_kinds=kinds)


def noise_tells(listing: Listing, beliefs: Beliefs) -> bool:
    """Return whether a belief depends on the distribution of a noisy reward, which is not shown.

    No agent can then be sure to hold it, so the optimum over beliefs is only an upper bound.
    """
    if beliefs.reward_kinds is None:
        return False
    mdp, signals = beliefs.outcomes, _numbered(listing.percepts)[1][beliefs.likeliest]
    for edges, groups in alike_outcomes(mdp, signals):
        successors = mdp.successor[edges]
        any_one = np.zeros(groups.max(initial=0) + 1, np.int64)
        any_one[groups] = successors
        parted = groups[successors != any_one[groups]]
        if np.isin(groups[beliefs.reward_kinds[edges] >= 0], parted).any():
            return True
    return False


def with_memory(
    listing: Listing, timed: Callable[[], Listing], max_states: int
) -> tuple[Listing, Beliefs | None]:
    """Return the table to use and its beliefs, or None for those if they are too many.

    Beliefs may be without number, and yet few up to a time limit. Then the table is `timed()`,
    whose states count the steps.
    """

    def beliefs_of(listing: Listing, work: int) -> Beliefs | None:
        return _beliefs_of(listing, max_states, work)

    work, size = WORK_A_STATE * max_states, len(listing.outcomes.prob)
    if listing.limit is None or listing.limit * listing.outcomes.rows > max_states:
        return listing, beliefs_of(listing, work)
    if (beliefs := beliefs_of(listing, min(work, 100 * size))) is not None:
        return listing, beliefs
    if (beliefs := beliefs_of(by_step := timed(), work)) is not None:
        return by_step, beliefs
    return listing, beliefs_of(listing, work // 2)


def variables_of(cores: list[Snapshot], snapshots: Snapshots, bare: object) -> dict[str, Array]:
    """Return the first few numbers of the state that vary, by core, to put states into words."""
    found: dict[str, Array] = {}
    for i, field in enumerate(snapshots.fields):
        values = [core[i] for core in cores]
        listed = {each: numbers_in(each) for each in dict.fromkeys(values)}
        widths = {len(each) if each else 0 for each in listed.values()}
        if len(listed) == 1 or len(widths) > 1 or not 1 <= min(widths) <= 4:
            continue
        columns = np.array([listed[each] for each in values], dtype=np.float64).T
        if field.name == ROW and isinstance(bare, GameEnv):
            states = cast(TableSimulator, simulator_of(bare)).states_by_row
            found = problem_of(bare).game.quantities(states[:, columns[0].astype(int)]) | found
        elif len(columns) == 1:
            found[field.name] = columns[0]
        else:
            found |= {f"{field.name}[{d}]": column for d, column in enumerate(columns)}
    return dict([pair for pair in found.items() if pair[1].min() < pair[1].max()][:MAX_NUMBERS])


def grid_of(bare: object, space: Space) -> tuple[int, int] | None:
    """Return the rows and columns of a toy-text map whose cells are the observations, if any."""
    fields = vars(bare)
    for shape in ((fields.get("nrow"), fields.get("ncol")), fields.get("shape")):
        match shape:
            case tuple((int() | np.integer() as rows, int() | np.integer() as columns)):
                if space == spaces.Discrete(max(1, rows * columns)):
                    return int(rows), int(columns)
    return None


def _numbering(
    space: Space, action_space: Space, percepts: list[Percept]
) -> tuple[Numbering, Array]:
    """Return the numbering of the observations, and the number of each percept's observation."""
    kinds = [part for _, part in parts(space)]
    distinct = dict.fromkeys(percept.observation for percept in percepts if percept != FAILED)
    values = {each: list(map(read_part, kinds, each)) for each in distinct}
    order = sorted(values, key=lambda each: [np.ravel(part)[:8].tolist() for part in values[each]])
    numbers = {each: i for i, each in enumerate(order)}
    observations = pack(space, list(zip(*(values[each] for each in order), strict=True)))
    by_percept = np.array([numbers.get(percept.observation, 0) for percept in percepts])
    return Numbering(*copy.deepcopy((space, action_space)), observations), by_percept


def _masks(percepts: list[Percept]) -> Array | None:
    """Return the masks by percept. Where none are given, as at an ending, nothing is masked."""
    given = next((percept.mask for percept in percepts if percept.mask), None)
    if given is None:
        return None
    every = b"\1" * len(given)
    flags = b"".join(percept.mask or every for percept in percepts)
    return np.frombuffer(flags, dtype=bool).reshape(len(percepts), -1)


def assemble(
    found: Found, observation_space: Space, action_space: Space, masks_bind: bool
) -> CapturedMDP:
    """Return the game, with its states in the order of their steps and observations."""
    listing, beliefs, variables, lost = found
    states, noise = len(listing.percepts), listing_noise(listing)
    mdp, source, certain, misplaced, kinds = beliefs or Beliefs(
        listing.outcomes, np.arange(states), np.ones(states, bool), 0.0, noise and noise.kinds
    )
    rows, actions = mdp.rows, mdp.actions
    percepts, shown = _numbered(listing.percepts)
    numbering, numbers = _numbering(observation_space, action_space, percepts)
    row = source.clip(max=listing.outcomes.rows - 1)
    steps = None if listing.steps is None else listing.steps[row]
    by = (numbers[shown[source[:rows]]], *([] if steps is None else [steps[:rows]]))
    order = np.concatenate([np.lexsort(by), np.arange(rows, len(source))])
    rank = np.argsort(order).astype(np.int32 if len(order) * actions < 2**30 else np.int64)
    shown, row = shown[source[order]], row[order]

    own, starts = slice(mdp.first[-2]), slice(mdp.first[-2], None)
    choices = np.add.outer(rank[:rows] * actions, np.arange(actions, dtype=rank.dtype))
    choice, successor = choices.ravel().repeat(np.diff(mdp.first[:-1])), rank[mdp.successor]
    raises, kept = np.zeros((rows, actions), dtype=bool), cast(Any, own)
    if (is_failure := np.array([each == FAILED for each in percepts])[shown]).any():
        raises.ravel()[choice[is_failure[successor[own]]]] = True
        kept = np.flatnonzero(~raises.ravel()[choice])
    longest = listing.limit or (rows if steps is None else int(steps.max()) + 1)
    masks, legal = _masks(percepts), ~raises
    masks = None if masks is None else masks[shown]
    if masks is not None and masks_bind:
        legal &= allowed_actions(action_space, masks[:rows])
    return CapturedMDP(
        labels=range(len(shown)),
        action_names=action_names(action_space),
        mask=legal,
        choice=choice[kept],
        prob=mdp.prob[kept],
        successor=successor[kept],
        reward=mdp.reward[kept],
        ends=successor[kept] >= rows,
        start=np.bincount(successor[starts], mdp.prob[starts], len(shown)),
        forfeit=min(float(mdp.reward.min()), 0.0) * longest - 1,
        numbering=numbering,
        observation_ids=numbers[shown],
        masks=masks,
        masks_bind=masks_bind or masks is None,
        raises=raises,
        truncated=np.array([percept.ending == TRUNCATED for percept in percepts])[shown],
        steps=None if steps is None else steps[order],
        variables={name: each[listing.cores[row]] for name, each in variables.items()},
        certain=certain[order],
        limit=listing.limit,
        lost=lost._replace(in_a_step=lost.in_a_step + misplaced),
        is_upper_bound=beliefs is None or noise_tells(listing, beliefs),
        noise=None if noise is None or kinds is None else noise_of(kinds[kept], noise.rewards),
    )
