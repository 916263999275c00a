"""Whole commands, from the start of the process to its end."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import as_ratio, duration, row

EXACTGYM = str(Path(sys.executable).with_name("exactgym"))


def run(*command: object) -> tuple[float, float]:
    """Seconds, and the peak megabytes of its largest process."""
    started = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    assert status == 0, command
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def _shown(*turns: tuple[float, float]) -> str:
    return f"{duration(statistics.median(t[0] for t in turns))}, {max(t[1] for t in turns):.0f} MB"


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


def _study(folder: Path, seeds: int, agent: str, steps: int, target: int) -> list[object]:
    path = folder / "study.toml"
    games = f'[[games]]\nname = "dice-race"\nsettings = {{ target = {target} }}'
    path.write_text(f'seeds = {seeds}\nsteps = {steps}\n{games}\n[[agents]]\nname = "{agent}"\n')
    return [EXACTGYM, "run", path, "--out"]


def workers() -> None:
    """Starting up and reporting are not shared out, so a short study gains less."""
    for millions in (3, 8):
        with tempfile.TemporaryDirectory() as name:
            command = _study(Path(name), 8, "ppo", millions * 10**6, 100)
            one, two = (run(*command, f"{name}/{n}", "--workers", n) for n in (1, 2))
        work = f"A study of 8 PPO runs of {millions} million steps, on 2 workers"
        row(work, _shown(two), f"1 worker: {_shown(one)}", as_ratio(one[0] / two[0]), "")


def many_runs() -> None:
    with tempfile.TemporaryDirectory() as name:
        command = [*_study(Path(name), 2000, "q-learning", 400, 6), f"{name}/out"]
        row("Training a study of 2,000 tiny runs", _shown(run(*command)), "", "", "")
        row("Resuming that finished study, and reporting it", _shown(run(*command)), "", "", "")
