"""`discount=` must give what the same game gives with that discount as its own."""

from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest

import exactgym
from exactgym import InputError, Outcome, evaluate, solve
from helpers import cli


@dataclass
class Tug(exactgym.Game):
    """Pull the rope to your end. A heave goes far or slips; a tug may keep the turn."""

    discount: float = 1.0
    players, start = 2, 0

    def actions(self, lead):
        return ["heave", "tug"]

    def outcomes(self, lead, action):
        if action == "heave":
            yield Outcome(0.4, -lead - 2, lead >= 1, lead >= 1, passes=True)
            yield Outcome(0.6, 1 - lead, -(lead == -2), lead == -2, passes=True)
        else:
            yield Outcome(0.2, lead + 1, lead == 2, lead == 2)
            yield Outcome(0.8, -lead, -0.01, passes=True)


TUG = exactgym.register(Tug)


class Bonus(gym.Wrapper):
    """It has a memory, so it must be captured."""

    def reset(self, **options):
        self.has_paid = False
        return self.env.reset(**options)

    def step(self, action):
        seen, reward, *rest = self.env.step(action)
        bonus, self.has_paid = 0.5 * (not self.has_paid), True
        return seen, reward + bonus, *rest


def made(own, **settings):
    return gym.make(TUG, discount=own, **settings)


def swapped(env):
    return gym.wrappers.TransformAction(env, lambda a: 1 - a, env.action_space)


def heaves(seen):
    return np.zeros(len(seen), int)


FORMS = {
    "equilibrium": made,
    "second": lambda own: made(own, first=False),
    "random": lambda own: made(own, opponent="random"),
    "function": lambda own: made(own, opponent=heaves),
    "limit": lambda own: made(own, max_episode_steps=3),
    "renamed": lambda own: swapped(made(own, max_episode_steps=3)),
    "one-hot": lambda own: gym.wrappers.FlattenObservation(made(own)),
    "captured": lambda own: Bonus(made(own, opponent="random")),
    "native": lambda own: gym.make_vec(TUG, 2, discount=own, max_episode_steps=3),
    "native-renamed": lambda own: gym.wrappers.vector.TransformAction(
        gym.make_vec(TUG, 2, discount=own), lambda a: 1 - a
    ),
    "sync": lambda own: gym.make_vec(TUG, 2, "sync", discount=own),
}


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("own", "given"), [(0.5, 0.9), (0.5, 0.5), (0.5, 1), (1, 0.7)])
def test_the_games_own_discount_leaves_no_trace(form, own, given):
    env, twin = FORMS[form](own), FORMS[form](given)
    before = solve(env).value
    assert solve(env, discount=given).value == pytest.approx(solve(twin).value, abs=1e-10)
    assert evaluate(env, heaves, discount=given).value == pytest.approx(
        evaluate(twin, heaves).value, abs=1e-10
    )
    assert solve(env).value == before


@pytest.mark.parametrize("own", [1, 0.3])
@pytest.mark.parametrize("limit", [None, 50])
@pytest.mark.parametrize("given", [0, 0.8, 1])
def test_every_move_of_either_player_is_discounted_once(own, limit, given):
    class Relay(exactgym.Game):
        players, start, discount = 2, 0, own

        def actions(self, leg):
            return ["run"]

        def outcomes(self, leg, action):
            yield 1, leg + 1, leg + 1, leg == 3, True

    env = gym.make(exactgym.register(Relay), max_episode_steps=limit)
    assert solve(env, discount=given).value == pytest.approx(
        1 - 2 * given + 3 * given**2 - 4 * given**3, abs=1e-14
    )


def test_simulated_play_stops_as_the_given_discount_says():
    env, twin = made(0.5), made(0.9)
    found = exactgym.estimate(env, heaves, discount=0.9, seed=0)
    assert found.regret == exactgym.estimate(twin, heaves, seed=0).regret
    frame = exactgym.collect(env, heaves, 20, discount=0.9, seed=0)
    assert frame.equals(exactgym.collect(twin, heaves, 20, seed=0))


@pytest.mark.slow
@pytest.mark.parametrize("form", ["equilibrium", "captured", "native", "sync"])
def test_real_episodes_are_only_scored_under_the_discount_that_they_stop_by(form):
    exactgym.RecordRegret(FORMS[form](0.5), discount=0.5)
    with pytest.raises(InputError, match=r"discount is 0\.9.*it is 0\.5"):
        exactgym.RecordRegret(FORMS[form](0.5), discount=0.9)


def test_asking_leaves_an_episode_as_it_was():
    def play(env, ask):
        seen = [env.reset(seed=3)[0]]
        ask(env)
        return [*seen, env.step(1)[:4], env.reset()[0], env.step(0)[:4]]

    asked = play(Bonus(made(0.9)), lambda env: solve(env, discount=0.2))
    assert asked == play(Bonus(made(0.9)), lambda env: None)


def test_the_command_line_keeps_the_games_own_discount():
    said = cli("evaluate", f"{__file__}:Tug", "random", "--set", "discount=0.5", "--json").json
    assert said["value"] == pytest.approx(evaluate(made(0.5), "random").value, abs=1e-12)


def test_a_game_that_stops_after_one_move_has_no_states_for_another_discount():
    with pytest.raises(InputError, match="own is 0"):
        solve(made(0), discount=0.5)
