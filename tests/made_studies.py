"""Study folders with chosen scores, made from one stored run without any training."""

import itertools
import json
import os
import shutil
from dataclasses import asdict, replace

import numpy as np

from exactgym.experiments.store.records import with_checksum
from exactgym.experiments.store.results import RunEntry, StoredRun
from exactgym.experiments.store.run import RUN_FORMAT, CurvePoint, Interval, read_run
from helpers import ROOT

HOME = ROOT / "tests/fixtures/run-1-q-learning"
BASE = read_run(HOME)
OPTIMAL, BASELINE = BASE.optimal, BASE.baselines[BASE.baseline]
_ids = itertools.count()


def made_run(regret, seed=0, agent="a", game="g", swept=None, half=None, metrics=None, **fields):
    """Its regret falls from `regret + 0.1` in four points. With `half`, the half-width of each
    interval, it is an estimate. `metrics` gives a point's from its steps."""
    swept, value, labels, families = swept or {}, OPTIMAL - regret, [], []
    for side, label in (("game.", game), ("agent.", agent)):
        words = [f"{k.removeprefix(side)}={v}" for k, v in swept.items() if k.startswith(side)]
        labels.append(" ".join([label, *words]))
        families.append(label if words else "")
    curve = []
    for steps, more in ((0, 0.1), (1, 0.03), (2, 0.01), (3, 0)):
        point = CurvePoint(steps, value - more, regret + more, metrics=(metrics or _none)(steps))
        if half is not None:
            point = replace(point, low=value - more - half, high=value - more + half)
        if (total := fields.get("cumulative_regret")) is not None:
            point = replace(point, cumulative_regret=total * steps / 3)
        curve.append(point)
    scores = {"value": value, "greedy_value": value, "untrained": value - 0.1}
    estimated = {} if half is None else scores
    run = replace(
        BASE,
        **scores,
        format=RUN_FORMAT,
        id=f"{next(_ids):020x}",
        seed=seed,
        steps=3,
        regret=regret,
        gain=1 - regret / (OPTIMAL - BASELINE),
        curve=tuple(curve),
        intervals={name: Interval(v - half, v + half, 1000) for name, v in estimated.items()},
        files={"picture.npz": BASE.files["picture.npz"]},
    )
    entry = RunEntry(run.id, run.game, run.agent, seed, *labels, swept, *families)
    return StoredRun(entry, replace(run, **fields), HOME)


def _none(steps):
    return {}


def made_runs(regrets, **given):
    return [made_run(float(regret), seed, **given) for seed, regret in enumerate(regrets)]


def made_sweep(grid, regret, seeds=5, noise=0.2, rng=0, **given):
    """`regret` takes one value from each list of `grid`. Seeds multiply it by lognormal noise."""
    rng, runs = np.random.default_rng(rng), []
    for values in itertools.product(*grid.values()):
        regrets = regret(*values) * rng.lognormal(0, noise, seeds)
        runs += made_runs(regrets, swept=dict(zip(grid, values, strict=True)), **given)
    return runs


def write_study(folder, runs, failed=()):
    """`failed` holds pairs of a run, which is not written, and its error."""
    folder.mkdir(parents=True, exist_ok=True)
    picture = shutil.copy(HOME / "picture.npz", folder)
    for stored in runs:
        (home := folder / "runs" / stored.run.id).mkdir(parents=True)
        (home / "run.json").write_text(with_checksum(stored.run.document()))
        os.link(picture, home / "picture.npz")
    index = {"format": 2, "title": "A study", "regret": None, "source": ""}
    index["runs"] = [asdict(each.entry) for each in (*runs, *(run for run, _ in failed))]
    index["failures"] = {run.entry.id: error for run, error in failed}
    (folder / "study.json").write_text(json.dumps(index))
    return folder
