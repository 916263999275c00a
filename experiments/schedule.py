"""The order in which a study's runs are tried, and when an agent is given up on."""

from collections import defaultdict, deque
from collections.abc import Collection, Sequence

from .plan import Plan

PROBES = 3  # an agent's first few runs
NOT_TRIED = f"Not tried, since the first {PROBES} runs of its agent all failed alike."


def _agent(plan: Plan) -> str:
    return plan.agent_family or plan.agent_label


class Schedule:
    """An agent's first runs are spread over its games and settings, so that one bad corner of a
    sweep does not stop the rest. Those that failed last time make way for others."""

    def __init__(
        self, missing: Sequence[Plan], finished: Sequence[Plan], failed: Collection[str]
    ) -> None:
        by_agent: dict[str, list[Plan]] = defaultdict(list)
        for plan in missing:
            by_agent[_agent(plan)].append(plan)
        proven = set(map(_agent, finished))
        self._probes: dict[str, Plan] = {}
        for agent, plans in by_agent.items():
            if agent not in proven and len(plans) > PROBES:
                fresh = [plan for plan in plans if plan.id not in failed]
                plans = fresh if len(fresh) >= PROBES else plans
                spread = (plans[i * (len(plans) - 1) // (PROBES - 1)] for i in range(PROBES))
                self._probes |= {plan.id: plan for plan in spread}
        self._queue = deque(
            [*self._probes.values(), *(p for p in missing if p.id not in self._probes)]
        )
        self._errors: dict[str, list[str | None]] = defaultdict(list)

    def next(self) -> Plan | None:
        return self._queue.popleft() if self._queue else None

    def tell(self, plan: Plan, error: str | None) -> list[Plan]:
        """How a run ended. Gives the runs that will now not be tried."""
        if error is not None and plan.id not in self._probes:
            return []
        errors = self._errors[_agent(plan)]
        errors.append(error)
        if error is None or errors != [error] * PROBES:
            return []
        dropped = [each for each in self._queue if _agent(each) == _agent(plan)]
        self._queue = deque(each for each in self._queue if _agent(each) != _agent(plan))
        return dropped
