"""Frames, HTML and plots."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from stable_baselines3 import PPO

from exactgym import InputError, estimate, evaluate, solve
from helpers import case, every_case, game, make, shaken


def test_frames_and_gain():
    env = case("race")
    result, best = evaluate(env, "random"), solve(env)
    frame = result.to_frame()
    assert frame.regret.sum() == pytest.approx(result.regret) and (frame["p[safe]"] == 1 / 3).all()
    assert frame.state.tolist() == list(best.states) and best.actions == (
        "standard",
        "risky",
        "safe",
    )
    assert frame.optimal_action.tolist() == best.to_frame().action.tolist()
    assert np.allclose(best.to_frame()["q[risky]"], best.q_values(best.observations)[:, 1])
    standard = evaluate(env, "standard").value
    assert result.gain == pytest.approx((result.value - standard) / (best.value - standard))
    with pytest.raises(InputError, match="Set paces"):
        evaluate(case("trial"), "random").occupancy  # noqa: B018


def test_users_text_stays_text_in_html():
    rules = game({"<b>": {"<script>": [(1, 0, 0, True)], "good": [(1, 0, 1, True)]}})
    for result in (evaluate(rules, [0]), estimate(rules, [0], episodes=5)):
        page = result._repr_html_()
        assert "&lt;script&gt;" in page and "<script>" not in page and "<b>" not in page
    assert "optimal value" in solve(rules)._repr_html_()


@pytest.mark.slow
@every_case
def test_plots_go_on_the_users_axes(name):
    result, figure = evaluate(case(name), "random"), Figure()
    axes = figure.subplots(1, 6)
    drawn = solve(case(name)).plot(axes[0]), result.plot(ax=axes[1]), result.heat_map(ax=axes[2])
    assert {*drawn, result.heat_map(axes[3:])} == {figure} and all(ax.has_data() for ax in axes)
    assert len(result.to_frame()) == len(result.values)


def test_a_random_policy_is_drawn_as_one():
    def shares(env, policy):
        mesh = evaluate(env, policy).plot().axes[0].collections[-1]
        counts = np.unique(mesh.get_array().data.reshape(-1, 4), axis=0, return_counts=True)[1]
        return sorted(counts / counts.sum())

    for env in (case("race"), make("DiceRace", target=60)):
        assert shares(env, "safe") == [1]
        assert shares(env, "random") == pytest.approx([1 / 3] * 3, abs=0.01)
        mostly = shares(env, lambda seen: np.tile([0.25, 0, 0.75], (len(seen), 1)))
        assert mostly == pytest.approx([0.25, 0.75], abs=0.01)
    for policy, name, words in (
        ("random", "duel", "probability"),
        ("random", "trial-discrete", "probability"),
        (shaken(PPO, case("trial")), "trial", "90% of its draws"),
    ):
        legend = evaluate(case(name), policy, False).heat_map().axes[0].get_legend()
        assert any(words in text.get_text() for text in legend.texts)
    assert solve(case("duel")).plot()._repr_png_().startswith(b"\x89PNG")
