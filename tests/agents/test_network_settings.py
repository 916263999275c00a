import inspect

import pytest

from exactgym.agents.network_settings import ACCEPTED, NETWORK, OWN
from exactgym.agents.sb3 import ALGORITHMS

NO_SETTINGS = {"self", "policy", "env", "seed", "device", "verbose", "stats_window_size"}
OPTIONAL = ("clip_range_vf", "target_kl", "max_grad_norm")  # numbers whose default may be None


@pytest.mark.parametrize("name", ALGORITHMS)
def test_the_listed_settings_are_the_numbers_and_flags_that_sb3_takes(name):
    kind = ALGORITHMS[name]
    theirs = {
        key: float if key in OPTIONAL else type(p.default)
        for key, p in inspect.signature(kind.__init__).parameters.items()
        if key not in NO_SETTINGS and key[0] != "_"
        if key in OPTIONAL or isinstance(p.default, int | float | str)
    }
    listed = ACCEPTED[name]
    assert {k: type(v) for k, v in listed.items() if k not in (*OWN, *NETWORK)} == theirs
    policy = inspect.signature(kind.policy_aliases["MlpPolicy"].__init__).parameters
    ours = {"activation", "critic_arch"} if name == "sac" else {"activation"}
    assert listed.keys() & NETWORK == policy.keys() & NETWORK | ours
