"""Library environments and users' own, against values found in other ways."""

from collections import deque
from functools import cache

import gymnasium as gym
import numpy as np
import pytest

from exactgym import evaluate, from_arrays, from_env, solve
from strangers import GridWorld, Inventory, grid_optimum, inventory_optimum, without_p


@pytest.mark.slow
@pytest.mark.parametrize("name", ["FrozenLake-v1", "Taxi-v4", "CliffWalkingSlippery-v1"])
def test_toy_text_is_worth_the_same_without_its_table(name):
    env = gym.make(name)
    best = solve(without_p(env))
    assert best.value == pytest.approx(solve(env).value, abs=1e-12)
    assert "captured" in best.note and not best.is_upper_bound


@pytest.mark.slow
@pytest.mark.parametrize(("is_rainy", "value"), [(False, 8.38), (True, 4.575646)])
def test_taxi_with_a_fickle_passenger(is_rainy, value):
    best = solve("Taxi-v4", fickle_passenger=True, is_rainy=is_rainy)
    assert (best.value, best.is_upper_bound) == (pytest.approx(value, abs=5e-7), False)


@pytest.mark.slow
def test_a_gridworld_and_an_inventory_match_their_recursions():
    assert solve(GridWorld, size=5).value == pytest.approx(grid_optimum(size=5), abs=1e-12)
    assert solve(Inventory()).value == pytest.approx(inventory_optimum(), abs=1e-11)


def blackjack_optimum():
    """By Sutton and Barto's rules, with a hand as its hard total and whether it has an ace."""
    cards = [(card, (4 if card == 10 else 1) / 13) for card in range(1, 11)]

    def points(total, ace):
        return total + 10 if ace and total <= 11 else total

    @cache
    def against(mine, total, ace):
        if points(total, ace) >= 17:
            return 1 if total > 21 else np.sign(mine - points(total, ace))
        return sum(p * against(mine, total + c, ace or c == 1) for c, p in cards)

    @cache
    def worth(total, ace, up):
        if total > 21:
            return -1
        hit = sum(p * worth(total + c, ace or c == 1, up) for c, p in cards)
        return max(hit, against(points(total, ace), up, up == 1))

    def dealt(a, b, up):
        if {a, b} == {1, 10}:
            return sum(p for c, p in cards if {up, c} != {1, 10})
        return worth(a + b, 1 in (a, b), up)

    return sum(p * q * r * dealt(a, b, up) for a, p in cards for b, q in cards for up, r in cards)


@pytest.mark.slow
def test_blackjack():
    env = gym.make("Blackjack-v1")
    best = solve(env)
    assert best.value == pytest.approx(blackjack_optimum(), abs=1e-12)
    assert (round(best.value, 6), best.is_upper_bound) == (-0.043113, False)
    assert [best.predict(seen)[0] for seen in [(16, 10, 0), (13, 2, 0), (18, 9, 1)]] == [1, 0, 1]
    assert evaluate(env, best).regret == pytest.approx(0, abs=1e-12)
    result = evaluate(env, lambda seen: (seen[0] < 20).astype(int))
    assert str(result.mistakes(1)[0]).startswith("at observation (19, 10, 0) it picks action 1")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "value"), [("Empty-5x5", 0.955), ("DoorKey-5x5", 0.9646)])
def test_minigrid(name, value):
    best = solve(f"minigrid:MiniGrid-{name}-v0")
    assert (best.value, best.is_upper_bound) == (pytest.approx(value, abs=1e-12), False)


@pytest.mark.slow
def test_one_layout_of_four_rooms_against_a_shortest_path():
    env = gym.make("minigrid:MiniGrid-FourRooms-v0", max_steps=30)
    env.reset(seed=0)
    rooms, steps = env.unwrapped, {}
    waiting = deque([(*rooms.agent_pos, rooms.agent_dir, 0)])
    while getattr(rooms.grid.get(*waiting[0][:2]), "type", None) != "goal":
        x, y, facing, n = waiting.popleft()
        if (x, y, facing) not in steps and rooms.grid.get(x, y) is None:
            steps[x, y, facing] = n
            dx, dy = [(1, 0), (0, 1), (-1, 0), (0, -1)][facing]
            waiting += [(x, y, (facing + turn) % 4, n + 1) for turn in (1, 3)]
            waiting.append((x + dx, y + dy, facing, n + 1))
    value = 1 - 0.9 * waiting[0][3] / 30
    best = solve(from_env(env, seeds=[0]))
    assert best.value == pytest.approx(value, abs=1e-12)
    seen, memory, over = env.reset(seed=0)[0], None, False
    while not over:
        action, memory = best.predict(seen, memory)
        seen, reward, *ends, _ = env.step(action)
        over = any(ends)
    assert reward == pytest.approx(value)


@pytest.mark.slow
@pytest.mark.parametrize("limit", [None, 5])
def test_a_wrapper_with_a_memory_keeps_the_games_own_discount(limit):
    class OddBonus(gym.Wrapper):
        def reset(self, **options):
            self.is_odd = False
            return self.env.reset(**options)

        def step(self, action):
            seen, reward, *rest = self.env.step(action)
            self.is_odd = not self.is_odd
            return seen, reward + self.is_odd, *rest

    def limited(env):
        return gym.wrappers.TimeLimit(env, limit) if limit else env

    P, R = [[[0.5, 0.5], [0.8, 0.2]], [[0, 1], [0.1, 0.9]]], [[5, 10], [-1, 2]]
    env = limited(OddBonus(from_arrays(P, R, 0.9)))
    assert "captured" in solve(env).note
    for discount in (None, 0.5):
        plain = solve(limited(from_arrays(P, R, discount or 0.9))).value
        bonus = sum((discount or 0.9) ** step for step in range(0, limit or 1000, 2))
        assert solve(env, discount=discount).value == pytest.approx(plain + bonus, abs=1e-9)
    assert solve(from_env(env)).value == pytest.approx(solve(env).value, abs=1e-9)
