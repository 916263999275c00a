"""The report of a finished study, at a usual size and at ten times that size in four ways.

One short run is trained on each game. A study's runs are copies of it with made-up scores, in which
agents differ but none is clearly best, so that the verdict has the most tests to make.

Drawing takes about as long for any study, and would hide the growth of the rest. So each report is
also made with blank figures, which leaves reading, statistics, tables and the page.

A report values no policy. It reads each model in pieces, to check its digest, and draws maps of a
bounded number of cells. One step grows as agents times runs, since each agent that the verdict sets
aside moves the ranks of the runs that are left. With 200 agents it is under 1% of the report.
"""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from contest import LIMIT, Options
from trials import Trial, trial

from exactgym.experiments.reports.figure_jobs import Job, Share
from exactgym.experiments.reports.study_report import write_report
from exactgym.experiments.store.index import (
    STUDY_FORMAT,
    RunEntry,
    StudyIndex,
    run_folder,
    write_index,
)
from exactgym.experiments.store.run import CurvePoint, Run, read_run, run_files
from exactgym.experiments.trial import train_run
from exactgym.figures.files import Drawn, Pointing
from exactgym.games import DiceRace
from measure import Work, header, row

STEPS = 20  # of training, for each state: enough to fill a table that would else compress away


class Size(NamedTuple):
    """A sweep of Q-learning on the dice race."""

    target: int = 100
    agents: int = 20
    seeds: int = 10
    points: int = 20  # of each learning curve

    def __str__(self) -> str:
        runs = f"{self.agents} agents with {self.seeds} seeds each"
        return f"The race to {self.target}, {runs}, curves of {self.points} points"

    @property
    def units(self) -> int:
        """The product of the game's transitions, the runs, and the points of each."""
        return DiceRace(self.target).size()[1] * self.agents * self.seeds * self.points


TINY, USUAL = Size(agents=4, seeds=5, points=2), Size()
LARGER = {
    "transitions": Size(target=316),
    "seeds": Size(seeds=100),
    "agents": Size(agents=200),
    "points": Size(points=200),
}


def _trained(home: Path, target: int) -> Path:
    """The folder of a run on the race to `target`."""
    if not (folder := home / f"run-{target}").exists():
        budget = {"steps": STEPS * target**2}
        train_run("dice-race", "q-learning", {"target": target}, budget, 0, folder, False, None)
    return folder


def _with_regret(run: Run, regret: float, points: int) -> Run:
    """The run, with a curve that falls from the baseline's regret to this one."""
    start, value = run.optimal - run.baselines[run.baseline], run.optimal - regret
    steps = np.linspace(0, run.steps, points, dtype=int).tolist()
    regrets = np.geomspace(start, regret, points).tolist()
    curve = tuple(CurvePoint(t, run.optimal - r, r) for t, r in zip(steps, regrets, strict=True))
    scores = {"value": value, "greedy_value": value, "regret": regret, "gain": 1 - regret / start}
    return replace(run, curve=curve, **scores)


def stored_study(home: Path, size: Size) -> Path:
    """The folder of a finished study of that size."""
    original, folder = _trained(home, size.target), home / "-".join(map(str, size))
    trained, rng, entries = read_run(original), np.random.default_rng(0), []
    for agent, seed in np.ndindex(size.agents, size.seeds):
        own = {"epsilon": (agent // 2 + 1) / 100, "initial_q": agent % 2}
        regret = 0.002 * 20 ** (agent // 2 * 2 / size.agents) * rng.lognormal(0, 0.3)
        run = replace(
            _with_regret(trained, regret, size.points),
            id=f"{len(entries):020x}",
            seed=seed,
            agent_settings=trained.agent_settings | own,
        )
        (copy := run_folder(folder, run.id)).mkdir(parents=True)
        (copy / "run.json").write_bytes(run_files(run, {})["run.json"])
        for name in run.files:
            os.link(original / name, copy / name)
        label = " ".join([run.agent, *(f"{name}={value}" for name, value in own.items())])
        swept = {f"agent.{name}": value for name, value in own.items()}
        names = run.id, run.game, run.agent, seed
        entries.append(RunEntry(*names, run.game, label, swept, agent_family=run.agent))
    write_index(folder, StudyIndex(STUDY_FORMAT, str(size), None, "", tuple(entries), {}))
    return folder


def blank(jobs: list[Job]) -> list[Drawn]:
    return [Drawn(b"", b"", pointing=Pointing(b"", b"", None, False, False, False))] * len(jobs)


def _report(share: Share | None, folder: Path) -> Work:
    return lambda: write_report(folder, share=share).page


def _grown(large: Trial, usual: Trial) -> str:
    if large.failure or usual.failure:
        return ""
    return f"{large.seconds / usual.seconds:.1f}×, {large.megabytes / usual.megabytes:.1f}×"


def report_growth(options: Options) -> None:
    grown = "Time and memory over the first row"
    header("Study", "Size", "Its report", grown, "With blank figures", grown)
    with TemporaryDirectory() as name:
        tiny = stored_study(Path(name), TINY)

        def trials(size: Size) -> list[Trial]:
            study = stored_study(Path(name), size)
            return [trial(partial(_report, share), tiny, study, LIMIT) for share in (None, blank)]

        whole, undrawn = trials(USUAL)
        row(USUAL, "", whole, "", undrawn, "")
        for what, size in LARGER.items():
            large, large_undrawn = trials(size)
            cells = large, _grown(large, whole), large_undrawn, _grown(large_undrawn, undrawn)
            row(size, f"{size.units / USUAL.units:.1f}× the {what}", *cells)
