"""Whole commands, from the start of the process to its end."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import duration, row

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


def _verdict(goal: str, met: bool) -> str:
    return f"{goal}: {'met' if met else 'NOT MET'}"


def start_up() -> None:
    for target in (100, 316):
        solve = (EXACTGYM, "solve", "dice-race", "--set", f"target={target}")
        run(*solve)
        turns = [
            (run(*solve), run(sys.executable, "-c", "import gymnasium, numba")) for _ in range(5)
        ]
        ratio, (ours, theirs) = (
            statistics.median(a[0] / b[0] for a, b in turns),
            zip(*turns, strict=True),
        )
        verdict = _verdict("at most 3.5× as long", ratio <= 3.5) if target == 100 else ""
        row(
            "`exactgym solve dice-race`; target",
            target,
            _shown(*ours),
            f"`import gymnasium, numba`: {_shown(*theirs)}",
            f"{ratio:.2f}× as long",
            verdict,
        )
    took = run(EXACTGYM, "reproduce")
    row("`exactgym reproduce`", "", _shown(took), "", "", _verdict("under 60 s", took[0] < 60))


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
        ratio = one[0] / two[0]
        row(
            "a study of 8 PPO runs, 2 workers; million steps each",
            millions,
            _shown(two),
            f"1 worker: {_shown(one)}",
            f"{ratio:.2f}× faster",
            _verdict("1.7× faster", ratio >= 1.7),
        )


def many_runs() -> None:
    with tempfile.TemporaryDirectory() as name:
        for seeds in (200, 2000):
            command = [*_study(Path(name), seeds, "q-learning", 400, 6), f"{name}/{seeds}"]
            row("training a study; tiny runs", seeds, _shown(run(*command)), "", "", "")
        took = run(*command)
    row(
        "resuming and reporting it; tiny runs",
        seeds,
        _shown(took),
        "",
        "",
        _verdict("under 30 s", took[0] < 30),
    )
