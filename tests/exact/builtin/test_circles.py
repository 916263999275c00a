import math

import numpy as np
import pytest

from exactgym.exact.builtin.circles import region_areas
from helpers import cli


@pytest.mark.parametrize("count", [2, 3])
def test_the_circles_meet_the_reference_distance(count):
    found = cli("solve", "circles", "--set", f"circles={count}", "--json").json
    assert found["value"] == pytest.approx(0.8079455065990346, abs=1e-12)
    areas = [math.pi / 2] * 2 if count == 2 else [1.06805844, 0.50273789, 1.06805844]
    assert list(found["areas"].values()) == pytest.approx(areas, abs=1e-8)


@pytest.mark.parametrize("distance", [0.3, 1.0, 1.6])
def test_region_areas_match_a_pixel_count(distance):
    axis = np.linspace(-2, 2, 1501)
    centres = distance / math.sqrt(3) * np.exp(2j * np.pi * np.arange(3) / 3)
    cover = sum(np.abs(axis + 1j * axis[:, None] - c) < 1 for c in centres)
    counted = [(cover == k).sum() * (4 / 1500) ** 2 / n for k, n in ((1, 3), (2, 3), (3, 1))]
    assert list(region_areas(3, distance).values()) == pytest.approx(counted, abs=1e-3)
