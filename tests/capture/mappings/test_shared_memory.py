"""What one wrapper keeps and another reads is state, though each looks pure when asked alone."""

import copy
import threading
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import wrappers
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from exactgym import InputError, estimate, evaluate, solve
from exactgym.capture.calls.reset_options import resetting_with
from exactgym.capture.mappings.in_play import calls_in_play
from helpers import batch, case, make
from strangers import Stepped


class LastSeen(gym.ObservationWrapper):
    def observation(self, seen):
        self.last = seen
        return seen


class LeftOnlyAtFirst(LastSeen):
    last = 0

    def action_masks(self):
        return np.array([self.last == 0, 1, 1, 1], bool)


class NoRepeats(gym.ActionWrapper):
    last = 0

    def action(self, action):
        self.last = int(action)
        return action

    def action_masks(self):
        return np.arange(4) != self.last


def by_closure(env, *names):
    """The first wrapper keeps what it is given, and the second goes by that."""
    last = SimpleNamespace(value=0)

    def keeping(value):
        last.value = int(value)
        return value

    keepers = {
        "observation": lambda: wrappers.TransformObservation(env, keeping, None),
        "action": lambda: wrappers.TransformAction(env, keeping, None),
    }
    inner = keepers[names[0]]()
    return {
        "action": lambda: wrappers.TransformAction(inner, lambda a: (a + last.value) % 4, None),
        "reward": lambda: wrappers.TransformReward(inner, lambda r: r - 0.1 * last.value),
        "masks": lambda: ActionMasker(inner, lambda _: np.arange(4) != last.value % 4),
    }[names[1]]()


SHARING = {
    "its own masks": LeftOnlyAtFirst,
    "no first value": lambda env: ActionMasker(LastSeen(env), lambda e: np.arange(4) != e.last % 4),
    "observation to action": lambda env: by_closure(env, "observation", "action"),
    "observation to reward": lambda env: by_closure(env, "observation", "reward"),
    "observation to masks": lambda env: by_closure(env, "observation", "masks"),
    "action to reward": lambda env: by_closure(env, "action", "reward"),
}


def lake():
    return gym.make("FrozenLake-v1", desc=["SFF", "FHF", "FFG"], max_episode_steps=6)


@pytest.mark.slow
@pytest.mark.parametrize("name", SHARING)
def test_it_has_the_values_of_a_capture(name):
    quick, captured = SHARING[name](lake()), Stepped(SHARING[name](lake()))
    for policy in ("optimal", "random", lambda seen: 1 + seen % 2):
        assert evaluate(quick, policy).value == pytest.approx(
            evaluate(captured, policy).value, abs=1e-12
        )


def test_a_last_action_that_outlives_its_episode_is_refused():
    with pytest.raises(InputError, match=r"remembers NoRepeats\.last"):
        solve(NoRepeats(lake()))


def test_a_cost_of_the_last_action_on_one_of_our_games():
    env = by_closure(make("DiceRace", target=6), "action", "reward")
    plain = evaluate(make("DiceRace", target=6), "risky")
    assert evaluate(env, lambda seen: 1).value == pytest.approx(
        plain.value - 0.1 * plain.episode_length
    )


@pytest.mark.slow
def test_a_memory_that_cannot_be_looked_into_shows_in_real_play():
    kept = threading.local()
    kept.action = 0
    inner = wrappers.TransformAction(lake(), lambda a: setattr(kept, "action", a) or a, None)
    env = wrappers.TransformReward(inner, lambda reward: reward - 0.1 * kept.action)
    same = by_closure(lake(), "action", "reward")
    assert evaluate(env, "random").value == pytest.approx(evaluate(same, "random").value)


def test_it_is_refused_around_a_game_that_is_not_finite():
    last = [0.0]
    inner = wrappers.TransformObservation(
        case("trial"), lambda seen: last.__setitem__(0, seen[0]) or seen, None
    )
    env = wrappers.TransformAction(inner, lambda action: action * last[0], None)
    with pytest.raises(InputError, match=r"reads .*last"):
        evaluate(env, lambda seen: np.full((len(seen), 1), -0.5))


def test_logs_that_nothing_reads_need_no_capture():
    log = []
    inner = wrappers.TransformObservation(case("race"), lambda o: log.append(o) or o, None)
    best = solve(wrappers.TransformReward(inner, lambda reward: 2 * reward))
    assert best.value == pytest.approx(2 * solve(case("race")).value) and not best.note


class PaysAtTheEnd(gym.Wrapper):
    def step(self, action):
        seen, _, *ends, info = self.env.step(action)
        episode = info.get("episode", {"r": 0, "l": 0})
        return seen, episode["r"] - 0.01 * episode["l"], *ends, info


@pytest.mark.slow
@pytest.mark.parametrize("monitor", [Monitor, wrappers.RecordEpisodeStatistics])
def test_a_wrapper_may_pay_by_what_a_monitor_reports(monitor):
    hurried = wrappers.TransformReward(lake(), lambda reward: reward - 0.01)
    assert solve(PaysAtTheEnd(monitor(lake()))).value == pytest.approx(solve(hurried).value)


@pytest.mark.slow
def test_a_monitor_that_is_only_logged_makes_no_states_and_writes_nothing(tmp_path):
    class Logs(gym.Wrapper):
        def step(self, action):
            *result, info = self.env.step(action)
            if "episode" in info:
                self.last_return = info["episode"]["r"]
            return *result, info

    monitor = Monitor(make("DiceRace", target=6), str(tmp_path / "log"))
    before, plain = (tmp_path / "log.monitor.csv").read_text(), make("DiceRace", target=6)
    assert len(solve(Logs(monitor)).values) == len(solve(Stepped(plain)).values)
    assert (tmp_path / "log.monitor.csv").read_text() == before and not monitor.episode_returns
    monitor.close()


def vector_cost_of_the_last_action():
    last = [np.zeros(2)]
    inner = wrappers.vector.TransformAction(batch("race", 2), lambda a: last.__setitem__(0, a) or a)
    return wrappers.vector.TransformReward(inner, lambda rewards: rewards - 0.1 * last[0])


def vector_cost_of_a_count():
    inner = wrappers.vector.RecordEpisodeStatistics(batch("race", 1))
    inner.reset(seed=0)
    return wrappers.vector.TransformReward(inner, lambda r: r - 0.1 * inner.episode_lengths)


def far_lakes():
    return gym.make_vec("FrozenLake8x8-v1", 2, vectorization_mode="sync")


def vector_bonus_on_a_far_square():
    lakes = far_lakes()
    return wrappers.vector.TransformReward(lakes, lambda r: r + np.equal(lakes.get_attr("s"), 62))


def vector_goal_by_the_last_action():
    last = {"actions": 0}
    inner = wrappers.vector.TransformAction(far_lakes(), lambda a: last.update(actions=a) or a)
    return wrappers.vector.TransformReward(inner, lambda r: r * (1 + last["actions"]))


def test_pure_vector_wrappers_pass_with_dict_observations_and_float32_rewards():
    envs, plain = batch("race", 2), solve(case("race")).value
    space = gym.spaces.Dict({"scores": envs.single_observation_space})
    named = wrappers.vector.TransformObservation(envs, lambda o: {"scores": o}, None, space)
    assert solve(named).value == plain
    coarse = wrappers.vector.TransformReward(envs, lambda r: r.astype(np.float32))
    tenth = wrappers.vector.TransformReward(coarse, lambda r: 0.1 * r - 0.01)
    single = wrappers.TransformReward(case("race"), lambda r: 0.1 * r - 0.01)
    assert solve(tenth).value == pytest.approx(solve(single).value, abs=1e-7)


@pytest.mark.filterwarnings("ignore:__array__ implementation")
def test_a_vector_wrapper_may_give_tensors():
    env = wrappers.vector.TransformObservation(batch("race", 2), torch.as_tensor)
    assert solve(env).value == solve(case("race")).value


def test_a_check_by_play_resets_with_the_options_of_a_capture():
    class NeedsOptions(gym.Wrapper):
        def reset(self, *, seed=None, options=None):
            return self.env.reset(seed=options["seed"])

    env = wrappers.TransformReward(NeedsOptions(lake()), abs)
    with resetting_with({"seed": 3}):
        assert len(calls_in_play(env, [env], 9, lambda _: None)) == 9


def test_a_check_by_play_leaves_the_wrappers_and_their_spaces_as_they_were():
    single = wrappers.TransformReward(lake(), lambda r: 5 * r)
    vector = wrappers.vector.TransformReward(batch("race", 2), lambda r: 5 * r)
    for env in (single, vector):
        env.action_space.seed(1)
        fields, untouched = set(vars(env)), copy.deepcopy(env.action_space)
        solve(env)
        assert set(vars(env)) == fields
        assert np.array_equal(
            *([s.sample() for _ in range(9)] for s in (env.action_space, untouched))
        )


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_vector_wrapper_need_not_map_rewards_that_play_never_gives():
    env = wrappers.vector.TransformReward(batch("race", 2), np.sqrt)
    assert solve(env).value == solve(case("race")).value


def test_a_vec_normalize_with_a_mapping_of_its_own_is_asked():
    class Negated(VecNormalize):
        def normalize_obs(self, obs):
            return -obs

    found = evaluate(Negated(DummyVecEnv([lambda: case("race")])), lambda o: 1 * (o[:, 0] < 0))
    assert found.value == evaluate(case("race"), lambda o: 1 * (o[:, 0] > 0)).value


class Tolled(VecNormalize):
    def normalize_reward(self, reward):
        return reward - 0.1


@pytest.mark.parametrize(
    ("make_env", "reason"),
    [
        (vector_cost_of_the_last_action, "other rewards in real play"),
        (vector_cost_of_a_count, "reads episode_lengths"),
        (vector_bonus_on_a_far_square, "reads get_attr"),
        (vector_goal_by_the_last_action, "other rewards in real play"),
        (
            lambda: wrappers.vector.TransformReward(batch("race", 2), lambda r: r - r.mean()),
            "by the others",
        ),
        (lambda: Tolled(DummyVecEnv([lambda: case("race")]), norm_obs=False), "Tolled"),
    ],
)
@pytest.mark.parametrize("score", [evaluate, estimate])
def test_vector_wrappers_that_go_by_more_than_a_reward_are_refused(make_env, reason, score):
    with pytest.raises(InputError, match=reason):
        score(make_env(), lambda seen: np.ones(len(seen), int))
