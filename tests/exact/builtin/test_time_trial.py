import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import exactgym
from exactgym import exact
from helpers import make


@pytest.mark.parametrize("rivals", ["optimal", "match"])
@pytest.mark.parametrize("teams", [1, 2, 7, 20])
def test_the_positions_share_one_win(teams, rivals):
    values = [
        exactgym.solve(make("TimeTrial", teams=teams, position=p + 1, rivals=rivals)).value
        for p in range(teams)
    ]
    assert values[0] == pytest.approx((1 - 1 / teams) ** (teams - 1) / teams, abs=1e-14)
    assert values[-1] == pytest.approx(sum(1 / k for k in range(1, teams + 1)) / teams, abs=1e-14)
    assert sum(values) == pytest.approx(1, abs=1e-13)


@given(st.floats(0, 1), st.integers(1, 30))
def test_riding_first_matches_the_product_formula(q, teams):
    product = q * np.prod([1 - min(q, 1 / k) for k in range(1, teams)])
    assert exact.time_trial_value(q, teams=teams) == pytest.approx(product, abs=1e-14)
    assert exact.time_trial_value(q, teams=teams, rivals="match") == pytest.approx(
        q * (1 - q) ** (teams - 1), abs=1e-14
    )


@given(
    st.integers(1, 9),
    st.data(),
    st.integers(2, 25),
    st.sampled_from(["optimal", "match"]),
    st.sampled_from(["linear", "log"]),
)
def test_the_table_matches_the_closed_forms(teams, data, paces, rivals, scale):
    settings = {
        "teams": teams,
        "position": data.draw(st.integers(1, teams)),
        "paces": paces,
        "rivals": rivals,
        "pace_scale": scale,
    }
    assert exactgym.solve(make("TimeTrial", **settings)).value == pytest.approx(
        exact.time_trial_optimum(**settings), abs=1e-12
    )


@pytest.mark.parametrize(("scale", "pace"), [("linear", 0.5), ("log", 200**-0.5)])
def test_the_middle_action_has_the_stated_pace(scale, pace):
    result = exactgym.evaluate(make("TimeTrial", pace_scale=scale), lambda o: np.zeros((len(o), 1)))
    assert result.value == pytest.approx(exact.time_trial_value(pace), abs=1e-15)


@pytest.mark.parametrize("scale", ["linear", "log"])
@pytest.mark.parametrize("position", [1, 2, 11, 20])
def test_predict_stays_on_the_right_side_of_the_cliff(position, scale):
    env = make("TimeTrial", position=position, pace_scale=scale)
    best = exactgym.solve(env)
    assert best.predict(best.observations)[0].dtype == np.float32
    assert -1e-15 <= exactgym.evaluate(env, best).regret < 1e-6
    assert abs(exactgym.evaluate(env, "optimal").regret) < 1e-14
    slower = exactgym.evaluate(env, lambda o: np.minimum(best.predict(o)[0] + 1e-5, 1))
    assert not slower.values[1:].any()


def test_a_grid_pace_that_equals_the_leaders_takes_the_lead():
    env = make("TimeTrial", teams=10, position=10, paces=11)
    best = exactgym.solve(env)
    assert best.q_values(env.reset(options={"state": 0.1})[0]).tolist() == [0, 0.1] + [0] * 9


def test_a_uniform_pace_integrates_to_the_beta_function():
    result = exactgym.evaluate(make("TimeTrial", rivals="match"), "random")
    assert abs(result.value - 1 / (20 * 21)) <= result.error < 1e-10
