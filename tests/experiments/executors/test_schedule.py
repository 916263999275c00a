"""The order of a study's runs, and giving up on an agent."""

from types import SimpleNamespace

from exactgym.experiments.executors.schedule import Schedule


def plans(agent, count=7):
    return [SimpleNamespace(id=f"{agent}{i}", agent_family=agent) for i in range(count)]


def rest_of(schedule):
    return [plan.id for plan in iter(schedule.next, None)]


def test_first_tries_are_spread_and_those_that_failed_before_make_way():
    assert rest_of(Schedule(plans("a"), [], [])) == ["a0", "a3", "a6", "a1", "a2", "a4", "a5"]
    assert rest_of(Schedule(plans("a"), [], ["a0", "a6"]))[:3] == ["a1", "a3", "a5"]


def test_an_agent_is_given_up_only_if_its_first_tries_fail_alike():
    for errors, dropped in (("xxx", ["a1", "a2", "a4", "a5"]), ("xxy", [])):
        schedule = Schedule([*plans("a"), *plans("b", 1)], [], [])
        told = [schedule.tell(schedule.next(), error) for error in errors]
        assert [[plan.id for plan in each] for each in told] == [[], [], dropped]
        assert "b0" in rest_of(schedule)
