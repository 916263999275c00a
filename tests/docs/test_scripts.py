"""The scripts in `examples/` do what they say."""

import re
import subprocess
import sys

import pytest

from helpers import ROOT

pytestmark = pytest.mark.slow


def example(name, *arguments):
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_the_plain_pytorch_agent_learns():
    printed = example("plain_torch_agent.py", "--steps", "600000")
    first, *_, last = map(float, re.findall(r"regret (\S+)", printed))
    assert last < min(first / 3, 0.02)


def test_the_tree_search_beats_random_play():
    printed = example("tree_search.py", "--episodes", "60", "--simulations", "100")
    random, value, low, high, optimal = map(float, re.findall(r"0\.\d{4}", printed))
    assert random < low <= value <= high <= optimal


def test_ordinary_importance_sampling_is_unbiased_and_the_noisier():
    found = re.findall(r"bias (\S+), root mean square (\S+)", example("importance_sampling.py"))
    (bias, ordinary), (_, weighted) = (map(float, each) for each in found)
    assert abs(bias) < 0.4 * ordinary and 0 < weighted < ordinary


def test_the_self_play_figure_is_drawn(tmp_path):
    printed = example("self_play.py", tmp_path / "curves.png", "--steps", "2000")
    assert len(printed.splitlines()) == 8 and (tmp_path / "curves.png").stat().st_size > 10_000
