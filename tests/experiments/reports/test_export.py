import csv
import math
from dataclasses import replace

import numpy as np
import pytest
from made_studies import BASELINE, OPTIMAL, made_run, made_sweep, write_study

import exactgym
from exactgym.experiments.reports.export import rows_of, run_row, to_csv, write_tensorboard
from exactgym.experiments.store.results import read_results
from exactgym.experiments.store.run import Interval


def metrics(steps):
    own = {"loss": None if steps == 2 else 1 / (1 + steps), "=cmd": 1.0, "metric.value": 7.0}
    return own | {"value": -1.0, "agent.lam": -2.0} if steps else {}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    grid = {"agent.lam": [0, 0.5], "agent.net": [[8, 8]]}
    runs = made_sweep(grid, lambda *_: 0.02, 1, metrics=metrics, cumulative_regret=6.0)
    runs.append(made_run(0.02, agent="played", half=0.005))
    return write_study(tmp_path_factory.mktemp("export"), runs)


def test_curves_carry_the_swept_columns_and_the_agents_metrics(study):
    runs, curves = exactgym.load_results(study)
    last = curves.groupby("id").tail(1).set_index("id")
    shared = ["agent.lam", "agent.net", "value", "regret", "cumulative_regret"]
    assert last[shared].equals(runs.set_index("id")[shared])
    first = curves[:4]
    assert first["agent.net"].tolist() == ["8,8"] * 4
    assert first["cumulative_regret"].tolist() == [0, 2, 4, 6]
    np.testing.assert_array_equal(first["loss"], [np.nan, 1 / 2, np.nan, 1 / 4])
    renamed = ["metric.metric.value", "metric.value", "metric.agent.lam"]
    assert first[renamed].iloc[-1].tolist() == [-1, 7, -2]


def test_the_csv_holds_the_same_table_and_no_formula(study):
    rows = rows_of(read_results(study).runs)
    text = to_csv(rows.curves, rows.columns()[1]).decode("utf-8-sig")
    written, curves = list(csv.DictReader(text.splitlines())), exactgym.load_results(study).curves
    assert list(written[0]) == ["'=cmd" if name == "=cmd" else name for name in curves]
    for name in ("value", "loss", "agent.lam", "regret_high"):
        np.testing.assert_array_equal([float(row[name] or "nan") for row in written], curves[name])


def test_an_estimate_brings_the_intervals_of_all_that_follows_from_it(study):
    runs, curves = exactgym.load_results(study)
    assert runs["is_estimated"].tolist() == [False, False, True]
    assert curves["is_estimated"].tolist() == [False] * 8 + [True] * 4
    row, gap = runs.iloc[-1], OPTIMAL - BASELINE
    ends = ["regret_low", "regret_high", "value_low", "gain_low", "gain_high", "episodes"]
    expected = [0.015, 0.025, OPTIMAL - 0.025, 1 - 0.025 / gap, 1 - 0.015 / gap, 1000]
    assert row[ends].tolist() == pytest.approx(expected)
    assert curves["regret_low"].iloc[-1] == pytest.approx(0.015)
    assert row["regret_area_high"] - row["regret_area"] == pytest.approx(0.005)


def test_a_gain_from_an_estimated_baseline_takes_in_both_intervals():
    stored = made_run(0.02, half=0.01, baseline="untrained")  # whose regret is 0.12
    row = run_row(stored)
    assert [row["gain_low"], row["gain_high"]] == pytest.approx([1 - 0.03 / 0.11, 1 - 0.01 / 0.13])
    wide = stored.run.intervals | {"untrained": Interval(0, OPTIMAL, 10)}
    assert (
        run_row(replace(stored, run=replace(stored.run, intervals=wide)))["gain_low"] == -math.inf
    )


def test_tensorboard_keeps_metrics_and_estimates_apart_from_exact_scores(study):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    write_tensorboard(read_results(study), study)
    swept, played = (
        EventAccumulator(str(next(study.glob(f"tensorboard/g/{name}/*")))).Reload()
        for name in ("a_lam=0_*", "played")
    )
    assert {"exact/value", "agent/value", "training/cumulative_regret"} < set(
        swept.Tags()["scalars"]
    )
    loss = [(event.step, event.value) for event in swept.Scalars("agent/loss")]
    np.testing.assert_array_equal(loss, [(1, 0.5), (2, np.nan), (3, 0.25)])
    assert {tag.partition("/")[0] for tag in played.Tags()["scalars"]} == {"estimated"}
    assert played.Scalars("estimated/regret_high")[-1].value == pytest.approx(0.025)
