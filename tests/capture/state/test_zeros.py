"""Equal numbers are one state, unless the code can tell -0.0 from 0.0."""

import math

import pytest
from walks import Walk

from exactgym import InputError, solve


class Bounces(Walk):
    def start(self):
        self.speed = 0.0

    def pay(self):
        paid = self.heading() - 1
        if self.np_random.random() < 1e-6:
            self.speed = self.turned()
        return paid

    def heading(self):
        return self.speed

    def turned(self):
        return -self.speed


class Steers(Bounces):
    def heading(self):
        return math.atan2(self.speed, -1) - math.pi


def test_a_sign_that_can_be_read_is_refused():
    with pytest.raises(InputError, match=r"-0\.0 in its state.*atan2"):
        solve(Steers())


def test_one_that_cannot_be_read_or_never_arises_is_not():
    class Mended(Steers):
        def turned(self):
            return -self.speed + 0.0

    assert [solve(each()).value for each in (Bounces, Mended)] == pytest.approx([-6, -6], abs=1e-10)
