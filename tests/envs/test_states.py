"""Reading and setting the state, as a planner does; and what SB3 reads and sets."""

import numpy as np
import pytest
from stable_baselines3.common.vec_env import VecMonitor

import exactgym
from exactgym import InputError
from exactgym.envs.single import problem_of
from helpers import Gambler, case, every_case, sb3_batch
from strangers import GridWorld, Tiger


def rest_of_episode(env, seed):
    state, seen, over = env.get_state(), [], False
    env.reset(seed=seed)
    env.set_state(state)
    env.action_space.seed(seed)
    while not over:
        observation, reward, *ends, _ = env.step(env.action_space.sample())
        seen.append((np.ravel(observation).tolist(), reward))
        over = any(ends)
    return seen


@every_case
def test_a_state_that_is_set_is_the_one_that_was_read(name):
    env, other = case(name).unwrapped, case(name).unwrapped
    seen, _ = env.reset(seed=1)
    state = env.get_state()
    assert state.coordinates == pytest.approx(other.state_of(seen).coordinates, abs=1e-5)
    assert np.array_equal(other.set_state(state), seen) and {state} == {other.get_state()}
    first = rest_of_episode(env, 5)
    if name.startswith(("race", "continuous")):  # whose endings look like no other state
        assert env.state_of(np.reshape(first[-1][0], np.shape(seen))).is_over
    assert env.get_state().is_over and np.array_equal(env.set_state(state), seen)
    assert rest_of_episode(env, 5) == rest_of_episode(other, 5) == first


def test_play_from_a_state_has_that_states_value():
    env = case("race").unwrapped
    env.reset(seed=0, options={"state": (19, 19)})
    state, wins = env.get_state(), []
    for _ in range(3000):
        env.set_state(state)
        wins.append(env.step(1)[1])
    assert np.mean(wins) == pytest.approx(
        np.mean(np.array(problem_of(env).game.dice[1].faces) > 0), abs=0.04
    )


def test_captured_states_and_those_of_another_game():
    env = exactgym.from_env(GridWorld(3)).unwrapped
    assert env.set_state(env.state_of([2, 0])).tolist() == [2, 0]
    tiger = exactgym.from_env(Tiger()).unwrapped
    tiger.reset(seed=0)
    with pytest.raises(InputError, match="keep the state from get_state"):
        tiger.state_of(tiger.step(2)[0])
    for wrong in (tiger.get_state(), (3, 4)):
        with pytest.raises(InputError, match="Give one from get_state"):
            case("race").unwrapped.set_state(wrong)


@pytest.mark.filterwarnings("ignore:The environment is already wrapped")  # as with SB3's own
def test_episodes_are_reported_as_a_monitor_would():
    ours, monitored = sb3_batch("goalie", 8, seed=0), VecMonitor(sb3_batch("goalie", 8, seed=0))
    reports = []
    for env in (ours, monitored):
        env.reset()
        infos = [info for _ in range(40) for info in env.step(np.zeros(8, int))[3]]
        reports.append([(i["episode"]["r"], i["episode"]["l"]) for i in infos if "episode" in i])
    assert reports[0] == reports[1] and len(set(reports[0])) > 1


def test_set_attr_takes_effect_or_is_refused():
    env = sb3_batch("race", 64, seed=0, observation="scores")
    assert not env.reset().any()
    env.set_attr("random_starts", 1.0)
    assert env.reset().any() and env.get_attr("random_starts", [0]) == [1.0]
    env.set_attr("render_mode", "ansi")
    assert isinstance(env.render(), str)
    env.set_attr("tag", 7, [1])
    assert env.get_attr("tag", [0, 1]) == [None, 7]
    lake, gambler = (exactgym.make_vec_env(each) for each in ("FrozenLake-v1", Gambler))
    fixed = (env, "max_episode_steps"), (env, "opponent"), (lake, "desc"), (gambler, "heads")
    for each, name in fixed:
        with pytest.raises(InputError, match=f"{name} is fixed"):
            each.set_attr(name, 1)
    with pytest.raises(InputError, match="share one"):
        env.set_attr("random_starts", 0.5, [0])
