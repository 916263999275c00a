"""The study that `exactgym compare` stands for."""

import tomllib
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources
from typing import Any

from ..agents.catalog import unfit
from ..core.checks import InputError, whole
from ..core.progress import notice
from ..core.user_code import is_reference
from ..envs.registry import find_game
from ..exact.problem import Problem
from .plan import Plan, agent_name, divide_settings, make_agent
from .study import Study, told_apart
from .study_values import MAX_RUNS
from .task import make_task


def _able(agents: Iterable[str], game: str, problem: Problem, asked_for: bool) -> list[str]:
    reasons = {agent: "" if is_reference(agent) else unfit(agent, problem) for agent in agents}
    if all(reasons.values()):
        why = "; ".join(f"{agent}, as {reason}" for agent, reason in reasons.items())
        raise InputError(f"No agent is left for {game}: {why}.")
    for agent, reason in reasons.items():
        if reason and asked_for:
            notice(f"Leaving out {agent} on {game}: {reason}.")
    return [agent for agent, reason in reasons.items() if not reason]


def line_up(
    games: Sequence[str],
    agents: Sequence[str] | None,
    settings: Mapping[str, Any],
    budget: Mapping[str, int],
    seeds: int,
    command: str,
) -> Study:
    """Without `agents`, those that `compare.toml` lists for each game, with its budgets."""
    listed = tomllib.loads(resources.files(__package__).joinpath("compare.toml").read_text("utf-8"))
    entries = [find_game(game) for game in games]
    usual = [listed.get(entry.name, listed["other"]) for entry in entries]
    chosen = [agent_name(agent) for agent in agents or ()]
    everyone = chosen or [agent for each in usual for agent in each]
    own, overrides = divide_settings(settings, entries, everyone)
    seeds, plans = whole("seeds", seeds, 1, MAX_RUNS), []
    if seeds * sum(len(chosen or budgets) for budgets in usual) > MAX_RUNS:
        raise InputError(f"That is over {MAX_RUNS:,} runs. Use fewer seeds.")
    for entry, given, budgets in zip(entries, own, usual, strict=True):
        task, problem = make_task(entry, given)
        problem.check_size()
        for name in _able(chosen or budgets, entry.name, problem, asked_for=bool(chosen)):
            steps = {"steps": budgets[name]} if budgets.get(name) else {}
            agent = make_agent(name, task, problem, {**steps, **overrides, **budget})
            agent.check_seeds(seeds)
            plans += [Plan(task, agent, seed, task.label, agent.label()) for seed in range(seeds)]
    return Study(told_apart(plans), "exactgym comparison", None, command)
