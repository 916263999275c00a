"""Whole commands, from the start of the process to its end."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import as_ratio, duration, resident, row

EXACTGYM = str(Path(sys.executable).with_name("exactgym"))
OWN_AGENT = f"{Path(__file__).resolve().parent.parent}/examples/gae_agent.py:train"
TRAINING = 68  # seconds; with starting and reporting, about 80


def run(*command: object, **variables: str) -> tuple[float, float]:
    """Seconds, and the peak megabytes of its largest process."""
    started = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"EXACTGYM_COMPILE": "auto"} | variables,  # as a user runs it
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    assert status == 0, command
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def _shown(*turns: tuple[float, float]) -> str:
    """A child's peak begins at its parent's, so a smaller one cannot be told and is left out."""
    seconds, peak = statistics.median(t[0] for t in turns), max(t[1] for t in turns)
    return duration(seconds) + f", {peak:.0f} MB" * (peak > resident("VmHWM") + 1)


def _against_imports(target: int) -> tuple[str, str, str]:
    solve = (EXACTGYM, "solve", "dice-race", "--set", f"target={target}")
    run(*solve)
    turns = [(run(*solve), run(sys.executable, "-c", "import gymnasium, numba")) for _ in range(5)]
    ours, theirs = zip(*turns, strict=True)
    ratio = statistics.median(b[0] / a[0] for a, b in turns)
    return _shown(*ours), f"`import gymnasium, numba`: {_shown(*theirs)}", as_ratio(ratio)


def start_up() -> None:
    row("`exactgym solve dice-race`", *_against_imports(100), _against_imports(316)[2])
    row("`exactgym reproduce`", _shown(run(EXACTGYM, "reproduce")), "", "", "")


def _script(*lines: str) -> tuple[str, ...]:
    return (
        sys.executable,
        "-c",
        "\n".join(["import exactgym, gymnasium as gym, numpy as np", *lines]),
    )


def _evaluating(policy: str, imports: str = "") -> tuple[str, ...]:
    return _script(
        imports,
        "env = gym.make('exactgym/DiceRace-v0')",
        f"result = exactgym.evaluate(env, {policy})",
        "print(result, result.visits, result.mistakes())",
    )


def _stepping(game: str) -> tuple[str, ...]:
    return _script(
        f"env = gym.make('exactgym/{game}-v0')",
        "env.reset(seed=0), env.action_space.seed(0)",
        "for _ in range(1000): env.step(env.action_space.sample())[2] and env.reset()",
    )


GAMES = {"dice-race": "DiceRace", "fencing-relay": "FencingRelay", "time-trial": "TimeTrial"}
FIRST_ANSWERS = {
    "`solve` of FrozenLake-v1": _script("print(exactgym.solve(gym.make('FrozenLake-v1')))"),
    "`solve` of matrices with 10 states": _script(
        "rng = np.random.default_rng(0)",
        "P, R = rng.dirichlet(np.ones(10), (3, 10)), rng.random((10, 3))",
        "print(exactgym.solve(exactgym.from_arrays(P, R, discount=0.9)))",
    ),
    "`evaluate` of a name on the dice race": _evaluating("'random'"),
    "`evaluate` of an array": _evaluating("np.arange(10_000) % 3"),
    "`evaluate` of a function": _evaluating("lambda seen: 1 * (seen[..., 2] > 0)"),
    "`evaluate` of an SB3 model": _evaluating(
        "PPO('MlpPolicy', env, seed=0)", "from stable_baselines3 import PPO"
    ),
    **{f"`gym.make` and 1,000 steps of `{name}`": _stepping(game) for name, game in GAMES.items()},
    **{f"`exactgym solve {name}`": (EXACTGYM, "solve", name) for name in GAMES},
}


def first_answer(turns: int = 5) -> None:
    """Each turn has an empty cache of its own. The warm one holds every kernel that is called."""
    with tempfile.TemporaryDirectory() as folder:
        warm = f"{folder}/warm"
        for i, (work, command) in enumerate(FIRST_ANSWERS.items()):
            run(*command, NUMBA_CACHE_DIR=warm, EXACTGYM_COMPILE="always")
            pairs = [
                [run(*command, NUMBA_CACHE_DIR=cache) for cache in (f"{folder}/{i}-{turn}", warm)]
                for turn in range(turns)
            ]
            ours, theirs = zip(*pairs, strict=True)
            ratio = as_ratio(statistics.median(b[0] / a[0] for a, b in pairs))
            row(f"{work}, empty cache", _shown(*ours), f"Warm cache: {_shown(*theirs)}", ratio, "")


def _study(folder: Path, seeds: int, agent: str, steps: int, target: int) -> list[object]:
    path = folder / "study.toml"
    games = f'[[games]]\nname = "dice-race"\nsettings = {{ target = {target} }}'
    output = 'output = "logits"' * (agent == OWN_AGENT)
    path.write_text(
        f'seeds = {seeds}\nsteps = {steps}\n{games}\n[[agents]]\nname = "{agent}"\n{output}'
    )
    return [EXACTGYM, "run", path, "--out"]


def _two_against_one(work: str, command: list[object], folder: str) -> None:
    """In the order one, two, two, one, so that a machine that drifts favours neither."""
    turns = [run(*command, f"{folder}/{i}", "--workers", n) for i, n in enumerate((1, 2, 2, 1))]
    one, two = turns[::3], turns[1:3]
    ratio = sum(turn[0] for turn in one) / sum(turn[0] for turn in two)
    row(f"{work}, on 2 workers", _shown(*two), f"1 worker: {_shown(*one)}", as_ratio(ratio), "")


def _seconds_of_run(folder: Path, *words: object) -> float:
    """Those that a study's second run takes, when all is loaded."""
    run(*words, folder / "probe", "--workers", 1)
    return min(json.loads(p.read_text())["seconds"] for p in folder.glob("probe/runs/*/run.json"))


def workers() -> None:
    """Each study is sized to train for about `TRAINING` seconds on one worker."""
    with tempfile.TemporaryDirectory() as name:
        seconds = _seconds_of_run(Path(name), *_study(Path(name), 2, "ppo", 10**7, 100))
        steps = int(round(10**7 * TRAINING / 8 / seconds, -6))
        command = _study(Path(name), 8, "ppo", steps, 100)
        _two_against_one(f"A study of 8 PPO runs of {steps:,} steps", command, name)
    with tempfile.TemporaryDirectory() as name:
        seconds = _seconds_of_run(Path(name), *_study(Path(name), 2, OWN_AGENT, 400_000, 30))
        seeds = 2 * round(TRAINING / 2 / seconds)
        command = _study(Path(name), seeds, OWN_AGENT, 400_000, 30)
        _two_against_one(f"A study of {seeds} runs of `examples/gae_agent.py`", command, name)


def many_runs() -> None:
    with tempfile.TemporaryDirectory() as name:
        command = [*_study(Path(name), 2000, "q-learning", 400, 6), f"{name}/out"]
        row("Training a study of 2,000 tiny runs", _shown(run(*command)), "", "", "")
        row("Resuming that finished study, and reporting it", _shown(run(*command)), "", "", "")
