"""Capturing environments, and stepping a captured one."""

from functools import partial
from typing import Any

import gymnasium as gym
from playing import ENVS, stepping

import exactgym
from exactgym.capture.search import memo
from measure import Work, alone, versus


def blackjack_steps(mode: str, is_real: bool) -> Work:
    """The warm-up is spared a capture of Blackjack."""
    name = "Blackjack-v1" if is_real else "FrozenLake-v1"
    if mode == "sync":
        return stepping(gym.make_vec(name, ENVS, "sync"), 2)
    return stepping(gym.make_vec(exactgym.from_env(name).spec, ENVS), 300)


def capture_and_solve(case: tuple[str, dict[str, Any], list[int] | None]) -> Work:
    name, settings, seeds = case
    env = gym.make(name, **settings)

    def work() -> None:
        memo._entries.clear()
        exactgym.solve(exactgym.from_env(env, seeds=seeds))

    return work


def blackjack() -> None:
    peer = {"Gymnasium's in `SyncVectorEnv`": partial(blackjack_steps, "sync")}
    work = "A million steps of Blackjack, once captured"
    versus(work, partial(blackjack_steps, "native"), [peer], [False, True])


def capture() -> None:
    grid, fickle = "minigrid:MiniGrid-{}-v0", {"fickle_passenger": True}
    cases = {
        "Taxi with a fickle passenger": ("Taxi-v4", fickle, None),
        "the same in the rain": ("Taxi-v4", fickle | {"is_rainy": True}, None),
        "Blackjack": ("Blackjack-v1", {}, None),
        "MiniGrid's Empty-5x5": (grid.format("Empty-5x5"), {}, None),
        "MiniGrid's DoorKey-5x5": (grid.format("DoorKey-5x5"), {}, None),
        "one layout of MiniGrid's FourRooms": (grid.format("FourRooms"), {}, [0]),
    }
    for name, case in cases.items():
        alone(
            f"Capturing, checking and solving {name}",
            capture_and_solve,
            ("FrozenLake-v1", {}, [0]),
            case,
        )
