"""The kernel that walks a table's edges from one decision to the next.

`sampler.py` says what places, slots, moves, coins and leaps are.
"""

from ...core.arrays import Array
from ...core.jit import SIGNED, U, lean, widen
from .sampler import BELOW, CUT, FIELDS, HALF, LEAP, PAYS, PLACE_BIT, TOP
from .streams import LANES, after, bits_of

TOSSES = 32  # of a coin, that are drawn ahead at a time


@lean
def _draw_edges(
    spans: Array,
    slots: Array,
    rewards: Array,
    stops: int,
    count: int,
    envs: Array,
    streams: Array,
    places: Array,
    bits: Array,
    reward: Array,
) -> None:
    """Draw one edge in each of `count` lanes that is not at a stop."""
    widen()
    for k in range(count):
        state = U(streams[k])
        streams[k] = state = after(state, 1) if places[k] >= stops else state
        bits[k] = bits_of(state)
    for k in range(count):  # the high half of the bits picks a slot, and the low half its edge
        place, word = SIGNED(places[k]), U(bits[k])
        span = U(spans[U(place)])
        slot = ((span & U(HALF)) + ((word >> 32) * (span >> 32) >> 32)) * U(FIELDS)
        is_above = U(word & U(HALF) >= U(slots[slot + U(CUT)]) & U(HALF))
        move = SIGNED(slots[slot + U(BELOW) + is_above])
        places[k] = place + (move >> 1)
        if move & 1:
            reward[U(envs[k])] += rewards[U(slots[slot + U(PAYS)]), is_above]


@lean
def _toss_coins(
    coins: Array, leaps: Array, count: int, streams: Array, places: Array, tosses: Array
) -> None:
    """Toss each lane's coin many times, and go on for as many tosses as are really that coin's."""
    widen()
    for k in range(count):
        coin, state, rare = U(coins[U(places[k])]), U(streams[k]), U(0)
        slot, cut = coin & U(TOP), coin & U(TOP - 1)
        for toss in range(TOSSES):
            state = after(state, 1)
            rare |= U((bits_of(state) ^ slot) & U(TOP | HALF) < cut) << toss
        tosses[k], places[k] = rare, SIGNED(places[k]) << PLACE_BIT
    for _ in range(TOSSES // LEAP):  # the low bits of a place count the tosses that it has used
        for k in range(count):
            at = SIGNED(places[k])
            ahead = (U(tosses[k]) >> (at & 63)) & U(2**LEAP - 1)
            places[k] = at + SIGNED(leaps[U(at >> (PLACE_BIT - LEAP)) | ahead])
    for k in range(count):
        at = SIGNED(places[k])
        streams[k], places[k] = after(streams[k], at & 63), at >> PLACE_BIT


@lean(work=lambda *arguments: 8 * len(arguments[-1]))
def advance(
    spans: Array,
    slots: Array,
    rewards: Array,
    coins: Array,
    leaps: Array,
    decisions: int,
    stops: int,
    first_action: int,
    opening: int,
    pays_early: bool,
    words: Array,
    numbers: Array,
    rounds: int,
    resumes: bool,
    others_step: bool,
    actions: Array,
    restart: Array,
    streams: Array,
    rows: Array,
    owed: Array,
    reward: Array,
    done: Array,
) -> bool:
    """Start a new episode where `restart` says; step the others, if `others_step`.

    The arguments begin with the fields of a `Sampler`, and two arrays from `scratch`. What is
    earned before the first decision is `owed`, and paid with the first step.

    Returns False if some episode still waits for chance after `rounds` draws. Its row then holds
    its place, from which a call that `resumes` goes on.
    """
    widen()
    n, is_settled, envs = len(rows), True, numbers[0]
    for first in range(0, n, LANES):
        rngs, places = streams[first : first + LANES], rows[first : first + LANES]
        count, waiting, is_packed = len(places), 0, False
        for k in range(count):
            i, row = U(first + k), SIGNED(places[k])
            acted = first_action + SIGNED(actions[i]) * decisions + row
            acts, restarts = others_step & (row < decisions), restart[i]
            places[k] = place = row if resumes else opening if restarts else acted if acts else row
            envs[k], waiting = first + k, waiting + (place >= stops)
        for drawn in range(rounds + 1):
            is_last, tosses = waiting == 0 or drawn == rounds, drawn % 2 == 1 and len(coins) > 0
            is_sparse = 8 * waiting < (7 if tosses else 5) * count  # tosses cost a lane more
            if is_packed if is_last else is_sparse:
                lanes, count = count, 0  # put all back, and pack those that wait into fewer lanes
                for k in range(lanes):
                    env, state, place = SIGNED(envs[k]), rngs[k], SIGNED(places[k])
                    streams[U(env)], rows[U(env)], to = state, place, U(count)
                    envs[to], words[0, to], numbers[1, to] = env, state, place
                    count += place >= stops
                rngs, places, is_packed = words[0], numbers[1], True
            if is_last:
                break
            if tosses:
                _toss_coins(coins, leaps, count, rngs, places, words[1])
            else:
                _draw_edges(
                    spans, slots, rewards, stops, count, envs, rngs, places, words[1], reward
                )
            waiting = 0
            for k in range(count):
                waiting += SIGNED(places[k]) >= stops
        is_settled &= waiting == 0
    if not is_settled:
        return False
    for i in range(n):
        done[i] = others_step & (not restart[i]) & (SIGNED(rows[i]) >= decisions)
    for i in range(n if pays_early else 0):
        steps, total = others_step & (not restart[i]), reward[i] + owed[i]
        owed[i] = reward[i] if restart[i] else 0.0 if steps else owed[i]
        reward[i] = total if steps else 0.0
    return True
