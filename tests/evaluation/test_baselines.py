import pytest

import exactgym
from exactgym.envs.problems import problem_for
from exactgym.evaluation.baselines import baselines


@pytest.mark.parametrize("spare", [[], ["x", "y", "z"]])
def test_a_policy_called_after_an_action_has_its_own_value(spare):
    class Cards(exactgym.Game):
        start = 0

        def actions(self, held):
            return ["hit", "stand", *spare]

        def outcomes(self, held, action):
            yield (1, held + 1, 0, held >= 2) if action == "hit" else (1, held, held, True)

        def policies(self):
            return {"stand": lambda held: "stand" if held else "hit"}

    found = baselines(problem_for(Cards, {}))
    assert (found.named["stand"], found.constant.value) == (1, 0)


def test_actions_with_one_name_are_each_tried_as_a_constant():
    class Twins(exactgym.VectorGame):
        actions = ("go", "go")

        def openings(self):
            yield exactgym.Outcome(1.0, (0,))

        def outcomes(self, state, action):
            yield exactgym.Outcome(1.0, (1,), reward=3 - action, ends=True)

    assert baselines(problem_for(Twins, {})).constant.value == 3
