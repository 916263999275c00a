import pytest

import exactgym
from exactgym import InputError, solve
from helpers import case, every_case


@pytest.mark.parametrize("name", ["race", "pig"])
def test_an_observation_from_elsewhere_is_refused(name):
    best = solve(case(name))
    with pytest.raises(InputError, match="not one that this environment gives"):
        best.predict(best.observations[3] + 0.01)
    with pytest.raises(InputError, match="shape"):
        best.predict([0.0])


@every_case
def test_predict_takes_one_observation_or_many_and_the_last(name):
    env = case(name)
    best = exactgym.solve(env)
    observation, done = env.reset(seed=2)[0], False
    while not done:
        observation, _, done, _, _ = env.step(best.predict(observation)[0])
    assert env.action_space.contains(best.predict(observation)[0])
    assert len(best.predict(best.observations[:5])[0]) == len(best.q_values(best.observations[:5]))
