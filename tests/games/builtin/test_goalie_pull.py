from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

import exactgym
from helpers import cli, make


@pytest.mark.parametrize(
    ("rates", "value", "times"),
    [
        ((0.0197, 0.0430), 1.1455445458, ["6:10", "13:00"]),
        ((0.0118, 0.0258), 1.1166622379, ["5:40", "11:40"]),
    ],
)
def test_goalie_reference_values(rates, value, times):
    said = cli(
        "solve",
        "goalie-pull",
        "--set",
        f"scoring={rates[0]}",
        "--set",
        f"conceding={rates[1]}",
        "--json",
    ).json
    assert said["value"] == pytest.approx(value, abs=1e-10)
    assert [row["from"] for row in said["pull_times"][:2]] == times


@given(
    st.integers(1, 14), st.integers(-8, 8), st.floats(0, 0.5), st.floats(0, 0.5), st.floats(0, 0.5)
)
def test_goalie_matches_a_recursion(ticks, lead, even, scoring, conceding):
    @cache
    def points(left, lead, late):
        if left == 0:
            return 3 if lead > 0 else 1 if lead == 0 else -1
        options = [
            up * points(left - 1, lead + 1, late)
            + down * points(left - 1, lead - 1, late)
            + (1 - up - down) * points(left - 1, lead, late)
            for up, down in ((even, even), (scoring, conceding))
        ]
        return options[left <= 6 and lead < 0] if late else max(options)

    env = make(
        "GoaliePull",
        ticks=ticks,
        lead=lead,
        even=even,
        scoring=scoring,
        conceding=conceding,
        points=(3, 1, -1),
    )
    result = exactgym.evaluate(env, "last-minute")
    assert [result.value, result.optimal] == pytest.approx(
        [points(ticks, lead, True), points(ticks, lead, False)], abs=1e-12
    )
