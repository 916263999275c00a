from functools import cache

import pytest

from exactgym.experiments.reports.figure_jobs import FigureJobs, draw_run
from exactgym.experiments.store.run import read_run
from lab import Lab
from surface import FIXTURES


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


@cache
def some_figure():
    folder = FIXTURES / "run-2-frozen-lake"
    return draw_run(folder, read_run(folder), "")


@pytest.fixture
def undrawn(monkeypatch):
    """Reports in this process get one figure for all, in tests that are not about figures."""
    monkeypatch.setattr(
        FigureJobs, "draw", lambda self, _: dict.fromkeys(self._jobs, some_figure())
    )
