"""Capturing environments, and stepping a captured one.

Each capture is made by this file run as a script, in a new process, so that it can also be given
the release `RELEASE`, two cores or a cache. Its clock starts once the environment is made.
"""

import json
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text.taxi import TaxiEnv
from gymnasium.envs.toy_text.utils import categorical_sample

import exactgym
from measure import Work, as_ratio, duration, header, resident, row, versus

RELEASE = "c53ba4b"
TURNS = 3  # of each side of a ratio, unless they last minutes


class TaxiWithoutP(TaxiEnv):
    """Gymnasium's Taxi, whose table has another name."""

    def __init__(self) -> None:
        super().__init__()
        self.table = vars(self).pop("P")

    def step(self, action: int) -> Any:
        outcomes = self.table[self.s][action]
        chosen = categorical_sample([each[0] for each in outcomes], self.np_random)
        prob, self.s, reward, terminated = outcomes[chosen]
        info = {"prob": prob, "action_mask": self.action_mask(self.s)}
        return int(self.s), reward, terminated, False, info


class Snake(gym.Env):
    """A snake on a 4 by 4 board, which wins at a length of 5. Food is drawn until it is free."""

    observation_space = gym.spaces.Box(0, 6, (4, 4), np.int64)
    action_space = gym.spaces.Discrete(4)

    def _place_food(self) -> None:
        while True:
            self.food = int(self.np_random.integers(4)), int(self.np_random.integers(4))
            if self.food not in self.body:
                return

    def _observe(self) -> np.ndarray:
        board = np.zeros((4, 4), np.int64)
        board[self.food] = 6
        for i, cell in enumerate(self.body):
            board[cell] = i + 1
        return board

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.body = [(0, 0)]
        self._place_food()
        return self._observe(), {}

    def step(self, action: int) -> Any:
        dx, dy = ((0, 1), (1, 0), (0, -1), (-1, 0))[action]
        head = self.body[0][0] + dx, self.body[0][1] + dy
        if head in self.body[:-1] or not (0 <= head[0] < 4 and 0 <= head[1] < 4):
            return self._observe(), -1.0, True, False, {}
        eats = head == self.food
        self.body = [head, *(self.body if eats else self.body[:-1])]
        if eats:
            self._place_food()
        return self._observe(), float(eats), len(self.body) == 5, False, {}


CASES = {
    "Blackjack": partial(gym.make, "Blackjack-v1"),
    "DoorKey-5x5": partial(gym.make, "minigrid:MiniGrid-DoorKey-5x5-v0"),
    "Taxi without `P`": lambda: gym.wrappers.TimeLimit(TaxiWithoutP(), 200),
    "Snake": Snake,
    "ICU-Sepsis": partial(gym.make, "icu_sepsis:Sepsis/ICU-Sepsis-v2"),
}
UNFINISHED = ("ICU-Sepsis",)  # by the release, in four minutes


def _step_seconds(env: gym.Env) -> float:
    """Return the mean time of `step` in a second of random play."""
    spent, count = 0.0, 0
    env.reset(seed=0)
    while spent < 1:
        action, started = env.action_space.sample(), time.perf_counter()
        result = env.step(action)
        spent, count = spent + time.perf_counter() - started, count + 1
        if result[2] or result[3]:
            env.reset()
    return spent / count


def _counted(env: gym.Env) -> dict[str, float]:
    """Capture it, and count the outcomes found and the calls of `step`, the check's included."""
    from exactgym.capture.calls.driver import Driver
    from exactgym.capture.search.expansions import Expansions

    counts, found = {"steps": 0}, {}
    actions, list_actions = Driver.actions, Expansions.list_actions

    def counting(make_action: Any) -> Any:
        counts["steps"] += 1
        return make_action()

    def listing(expansions: Expansions, *arguments: Any) -> Any:
        listed = list_actions(expansions, *arguments)
        found[expansions] = found.get(expansions, 0) + sum(len(x[0]) for x in listed.values())
        return listed

    Driver.actions = lambda driver: [partial(counting, each) for each in actions(driver)]
    Expansions.list_actions = listing
    exactgym.from_env(env)
    last, outcomes = found.popitem()
    return counts | {"outcomes": len(last.start_paths) + outcomes}


def _measure(case: str, how: str) -> dict[str, float]:
    warnings.simplefilter("ignore")
    exactgym.from_env(gym.make("FrozenLake-v1"), seeds=[0])  # for the imports
    env = CASES[case]()
    if how == "count":
        return _counted(env)
    before, started = resident("VmRSS"), time.perf_counter()
    exactgym.from_env(env, **({"workers": 2} if how == "two" else {}))
    seconds, peak = time.perf_counter() - started, resident("VmHWM")
    return {"seconds": seconds, "peak": peak, "grown": peak - before, "step": _step_seconds(env)}


def _run(case: str, how: str = "time", **variables: str) -> dict[str, float]:
    command = [sys.executable, __file__, case, how]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def _turns(case: str, **other: str) -> tuple[list[dict[str, float]], list[dict[str, float]]]:
    """Return our usual capture's figures and another's, taken by turns."""
    turns = [(_run(case), _run(case, **other))]
    while len(turns) < TURNS and sum(side["seconds"] for side in turns[0]) < 45:
        turns.append((_run(case), _run(case, **other)))
    return [each[0] for each in turns], [each[1] for each in turns]


def _median(runs: list[dict[str, float]], name: str = "seconds") -> float:
    return statistics.median(each[name] for each in runs)


def _ratio(slow: list[dict[str, float]], quick: list[dict[str, float]]) -> str:
    pairs = zip(slow, quick, strict=True)
    return as_ratio(statistics.median(a["seconds"] / b["seconds"] for a, b in pairs))


def capture(options: Any) -> None:
    names = "Outcomes", "Calls of `step` for each", "Capture", "Against one `step` for each"
    header("Environment", *names, f"Against `{RELEASE}`")
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "release.tar")
        command = ["git", "archive", "--prefix=exactgym/", "-o", archive, RELEASE]
        subprocess.run(command, cwd=Path(__file__).parents[1], check=True)
        with tarfile.open(archive) as files:
            files.extractall(folder, filter="data")
        path = os.pathsep.join([folder, os.environ.get("PYTHONPATH", "")])
        for case in options.chosen(CASES):
            if options.alone or case in UNFINISHED:
                ours, against = [_run(case)], ""
            else:
                ours, theirs = _turns(case, PYTHONPATH=path)
                against = f"{duration(_median(theirs))}: {_ratio(theirs, ours)}"
            count = _run(case, "count")
            outcomes = count["outcomes"]
            ratio = statistics.median(run["seconds"] / run["step"] / outcomes for run in ours)
            cost = f"{duration(_median(ours))}, {_median(ours, 'grown'):.0f} MB"
            cost += f" ({_median(ours, 'peak'):.0f} in all)"
            each = f"{count['steps'] / outcomes:.2f}"
            row(case, f"{outcomes:,}", each, cost, f"{ratio:.3g}× as long", against)


def capture_again(options: Any) -> None:
    header("Environment", "One worker, empty cache", "Two workers", "A second process")
    for case in options.chosen(dict.fromkeys(["DoorKey-5x5", "Snake", "ICU-Sepsis"])):
        one, two = _turns(case, how="two")
        with tempfile.TemporaryDirectory() as folder:
            cache = {"EXACTGYM_CAPTURE_CACHE": "on", "EXACTGYM_CAPTURE_CACHE_DIR": folder}
            first, second = [_run(case, **cache)], [_run(case, **cache)]
        shared, again = (
            f"{duration(_median(quick))}: {_ratio(slow, quick)}"
            for slow, quick in ((one, two), (first, second))
        )
        row(case, duration(_median(one)), shared, again)


def blackjack_steps(mode: str, is_real: bool) -> Work:
    """The warm-up is spared a capture of Blackjack."""
    from playing import ENVS, stepping

    name = "Blackjack-v1" if is_real else "FrozenLake-v1"
    if mode == "sync":
        return stepping(gym.make_vec(name, ENVS, "sync"), 2)
    return stepping(gym.make_vec(exactgym.from_env(name).spec, ENVS), 300)


def blackjack() -> None:
    peer = {"Gymnasium's in `SyncVectorEnv`": partial(blackjack_steps, "sync")}
    work = "A million steps of Blackjack, once captured"
    versus(work, partial(blackjack_steps, "native"), [peer], [False, True])


if __name__ == "__main__":
    print(json.dumps(_measure(*sys.argv[1:])))
