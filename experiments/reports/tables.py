"""A study's tables, for the page, the terminal and the paper alike."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from ...envs.registry import BUILT_IN, GAMES
from ...games.base import traits_of
from .. import statistics
from ..statistics import FEWEST_SEEDS
from ..store.old_defaults import MEANINGS
from ..summaries.text_table import TextTable, at_most, percent
from .comparison import OLD, Group, Score, by_game, ends, summarise
from .export import Row
from .sweeps import level, only_sweep
from .verdict import Contest
from .wording import ESTIMATED, brief, count, listed, share, written

MAX_SETTINGS = 4  # that get a column each
MAX_COMPARED = 4  # agents, pair by pair
MAX_NOTES = 8
EPISODES = (100, 1000)
_MEANINGS = {
    "greedy": "Greedy takes the policy's best action.",
    "sampled": "Sampled draws each action from the policy's own distribution.",
    "as given": "As given takes the actions that the agent returned.",
}


def _table(title: str, rows: Sequence[Row], kept: Sequence[str], note: str = "") -> TextTable:
    columns = list(rows[0]) if rows else []
    return TextTable(title, columns, [list(row.values()) for row in rows], note).tidied(kept)


def _labels(groups: Sequence[Group]) -> tuple[dict[Group, Row], list[str]]:
    """The cells that say which group a row is, and which of their columns must stay."""
    sweep = only_sweep(groups)
    if sweep is None or len(sweep.settings) > MAX_SETTINGS:
        labels = {group: {"game": group.game, "agent": group.agent} for group in groups}
        return labels, ["agent"] * (len({group.game for group in groups}) == 1)
    # A space keeps a setting called "seeds" or "gain" from taking that column.
    names = {f"{sweep.name(setting)} ": setting for setting in sweep.settings}
    shared = {"game": sweep.game, "agent": sweep.agent}
    labels = {g: shared | {name: level(g, s) for name, s in names.items()} for g in groups}
    return labels, list(names)


def _estimates_note(groups: Sequence[Group]) -> str:
    estimated = [g for g in groups if any(name.endswith("_low") for r in g.rows for name in r)]
    if not estimated:
        return ""
    return (
        f"{ESTIMATED} marks an estimate from playing. Its 95% interval covers the noise of playing"
        f" and, from {FEWEST_SEEDS} seeds on, the difference between seeds too."
    )


def _values(contest: Contest, group: Group) -> Row:
    columns = {"greedy": "greedy_value", "sampled": "sampled_value", "as given": ""}
    columns[group.behaviour] = "value"
    return {
        name: written(group.score(column), contest.number)
        if len(group.each(column)) == len(group.rows)
        else ""
        for name, column in columns.items()
    }


def about_numbers(groups: Sequence[Group]) -> str:
    estimates, seeds = _estimates_note(groups), [len(group.rows) for group in groups]
    has_old = any(group.old_defaults for group in groups)
    lines = [] if estimates or has_old else ["Each run's score is exact."]
    if max(seeds) > 1:
        lines.append("Numbers are interquartile means (IQM) over seeds.")
    if max(seeds) >= FEWEST_SEEDS:
        few = f" from {FEWEST_SEEDS} seeds on" * (min(seeds) < FEWEST_SEEDS)
        lines.append(f"Regret is IQM [low, high], with a 95% bootstrap interval{few}.")
    return " ".join([*lines, estimates]).strip()


def about_old_defaults(groups: Sequence[Group]) -> str:
    """Say which old defaults may have shaped whose scores; "" if none has."""
    affected: dict[str, list[str]] = defaultdict(list)
    for group in groups:
        for name in group.old_defaults:
            affected[name].append(f"{group.agent} on {group.game.removesuffix(OLD)}")
    if not affected:
        return ""
    lines = [
        f"Scores marked{OLD} were computed by an earlier exactgym, under defaults that have since "
        "changed. They keep their numbers, and are not ranked or pooled with the others. Run them "
        "again for today's."
    ]
    lines += [f"For {listed(who)}, {MEANINGS.get(name, name)}." for name, who in affected.items()]
    return " ".join(lines)


def _about_starts(groups: Sequence[Group]) -> str:
    if not any(group.random_starts for group in groups):
        return ""
    return (
        "With random starts, that share of training episodes began at a random state. Scores are "
        "from the real start."
    )


def _sentences(group: Group) -> list[str]:
    """Of its runs' notes. Of those that differ only in their figures, the median run's."""
    notes = [row.get("note", "") for row in (group.typical, *group.rows)]
    kinds: dict[str, str] = {}
    for sentence in (s for note in notes if note for s in re.split(r"(?<=\.) (?=[A-Z])", note)):
        kinds.setdefault(re.sub(r"\b\d[\d.,]*", "", sentence), sentence)
    return [
        sentence if all(sentence in note for note in notes) else f"(Not every seed.) {sentence}"
        for sentence in kinds.values()
    ]


def about_runs(groups: Sequence[Group]) -> list[str]:
    """The runs' own notes, each with whom it is about unless that is everyone."""
    about: dict[str, list[Group]] = defaultdict(list)
    for group in groups:
        for sentence in _sentences(group):
            about[sentence].append(group)
    games = by_game(groups)

    def whom(some: list[Group]) -> str:
        names = [
            game if each == games[game] else group.agent + f" on {game}" * (len(games) > 1)
            for game, each in by_game(some).items()
            for group in each
        ]
        return "" if len(some) == len(groups) else f"{listed(list(dict.fromkeys(names)))}: "

    told: dict[str, list[str]] = defaultdict(list)
    for sentence, some in about.items():
        told[whom(some)].append(sentence)
    lines = [name + " ".join(told[name]) for name in sorted(told, key=bool)]
    rest = len(lines[MAX_NOTES:])
    return lines[:MAX_NOTES] + [f"{rest:,} more notes are in runs.csv."] * bool(rest)


def _about_columns(groups: Sequence[Group], rows: Sequence[Row]) -> str:
    lines = [meaning for name, meaning in _MEANINGS.items() if any(row[name] for row in rows)]
    if any(row["gain"] for row in rows):
        baselines = {group.typical["baseline"] for group in groups}
        start = f"the baseline ({baselines.pop()})" if len(baselines) == 1 else "a game's baseline"
        lines.append(f"Gain is the share of the way from {start} to the optimum.")
    if any(row["standing"] == "contender" for row in rows):
        lines.append("The contenders cannot be told apart.")
    return " ".join(lines)


def _main_row(contest: Contest, group: Group, regret: str) -> Row:
    bound = at_most(group.is_upper_bound)
    starts = group.random_starts if contest.has_random_starts else None
    return {"seeds": len(group.rows), **_values(contest, group)} | {
        "optimal": bound + contest.number(contest.run.optimal),
        regret: bound * (regret == "regret") + written(group.regret, contest.number),
        "gain": written(group.score("gain"), share),
        "scored": group.behaviour,
        "random starts": "" if starts is None else share(starts),
        "standing": contest.standings.get(group, ""),
    }


def main_table(contests: Sequence[Contest], is_brief: bool = False) -> TextTable:
    """If it `is_brief`, it has one game for its title, and explains no words."""
    if not contests:
        return TextTable("", ["game", "agent"], [])
    groups = [group for contest in contests for group in contest.groups]
    regret = "regret" + ", at most" * all(group.is_upper_bound for group in groups)
    labels, kept = _labels(groups)
    rows = [labels[g] | _main_row(c, g, regret) for c in contests for g in c.ranked]
    kept += [regret, *([*_MEANINGS, "optimal", "gain"] if len(rows) == 1 else [])]
    notes, blanks = [], {"game": ""} if is_brief else {}
    if len(behaviours := {group.behaviour for group in groups}) > 1:
        notes.append("Scored names the column that regret and gain follow.")
    else:
        has_others = sum(any(row[name] for row in rows) for name in _MEANINGS) > 1
        notes += [f"Regret and gain follow the {behaviours.pop()} column."] * has_others
        blanks["scored"] = ""
    notes += [] if is_brief else [about_numbers(groups), _about_columns(groups, rows)]
    notes += [_about_starts(groups), "" if is_brief else about_old_defaults(groups)]
    notes += about_runs(groups)
    title = contests[0].game if is_brief else "Agents against the optimum"
    return _table(title, [row | blanks for row in rows], kept, " ".join(filter(None, notes)))


def baselines_table(contest: Contest) -> TextTable:
    """What an agent on this game is measured against, best first."""
    run, constant = contest.run, contest.run.constant
    kinds: dict[tuple[str, str], list[str]] = defaultdict(list)
    bound, values = at_most(run.is_upper_bound), {}
    best = "best constant action" + " of those tried" * (not constant.complete)
    for name, kind, value in [
        ("optimal", "at most this: state is hidden" if bound else "the solution", run.optimal),
        *((name, "named baseline", value) for name, value in run.baselines.items()),
        (str(constant.action), best, constant.value),
    ]:
        kinds[name, contest.number(value)].append(kind)
        values[name, contest.number(value)] = value
    rows = [
        {"policy": name, "kind": ", ".join(kinds[name, text]), f"{run.payoff} ": text}
        | {"regret": bound + contest.number(run.optimal - values[name, text])}
        for name, text in sorted(kinds, key=lambda key: -round(values[key], 12))
    ]
    return _table("Baselines", rows, ["policy", f"{run.payoff} "])


def _between(value: float, low: float, high: float) -> Score:
    return Score(value, low, high, True) if low < high else Score(value, is_estimated=True)


def _steps_to(group: Group, goal: float) -> tuple[Score, Score]:
    """The median steps to that regret, and how many seeds reach it."""
    needed = np.array(
        [
            [
                statistics.steps_to_regret(
                    [p["steps"] for p in curve],
                    [p[column if column in p else "regret"] for p in curve],
                    goal,
                )
                for curve in group.curves
            ]
            for column in ("regret", "regret_low", "regret_high")
        ]
    )
    steps, soonest, latest = np.median(needed, axis=1).tolist()
    reached, most, fewest = np.isfinite(needed).sum(axis=1).tolist()
    if any(point["is_estimated"] for point in group.points):
        return _between(steps, soonest, latest), _between(reached, fewest, most)
    return Score(steps), Score(reached)


def learning_table(contest: Contest, goal: float | None) -> TextTable:
    run, (labels, kept), rows = contest.run, _labels(contest.groups), []
    start = contest.ranked[0].score("baseline_value")
    gap = 0.0 if start is None else max(run.optimal - start.value, 0)
    target = (gap / 10 if gap < np.inf else 0.0) if goal is None else goal
    bound = ", at most" * run.is_upper_bound
    for group in contest.ranked:
        steps, reached = _steps_to(group, target)
        seeds = f"{written(reached, count)} of {len(group.rows):,}" * (len(group.rows) > 1)
        scores = {
            "untrained": written(group.score("untrained"), contest.number),
            f"mean regret{bound}": written(group.score("regret_area"), contest.number),
            f"cumulative regret{bound}": written(group.score("cumulative_regret"), brief),
            "exploitability": written(group.score("exploitability"), contest.number),
            f"steps to regret {target:.3g}": written(steps, count),
            f"seeds that reach {target:.3g}": seeds,
            "seconds": written(group.score("seconds"), lambda s: brief(float(f"{s:.2g}"))),
        }
        rows.append(scores)
    notes = [
        "Mean regret is the area under the regret curve over its length.",
        "Steps are medians over seeds." * any(len(g.rows) > 1 for g in contest.groups),
        "The regret asked for is a tenth of the baseline's." * (goal is None and gap < np.inf),
        _estimates_note(contest.groups),
    ]
    if all(row == rows[0] for row in rows):
        notes.insert(0, "This holds for every agent." * (len(rows) > 1))
        kept = list(rows[0])
    else:
        pairs = zip(contest.ranked, rows, strict=True)
        rows = [{name: labels[group][name] for name in kept} | row for group, row in pairs]
    return _table("The pace of learning", rows, kept, " ".join(filter(None, notes)))


def _among(compared: int, total: int) -> str:
    return f" Only the first {compared} of {total:,} agents are compared." * (total > compared)


def misranking_table(contest: Contest) -> TextTable:
    """How often sampled episodes would have picked the worse of two agents' runs."""
    game, rows = contest.run.game, []
    known = [group for group in contest.ranked if not group.is_estimated]
    has_wins = (
        game in BUILT_IN and traits_of(GAMES[game].game).wins_or_loses
    )  # as the formula needs
    for one, other in combinations(known[:MAX_COMPARED] if has_wins else [], 2):
        pairs = [
            (max(a, b), min(a, b)) for a in one.each("value")[:5] for b in other.each("value")[:5]
        ]
        if pairs := [(a, b) for a, b in pairs if a - b > 1e-9]:
            row = {"agent": contest.names[one], "against": contest.names[other]}
            row["true gap"] = f"{np.mean([a - b for a, b in pairs]):.6f}"
            for n in EPISODES:
                wrong = np.mean([statistics.misranking(a, b, n) for a, b in pairs])
                row[f"wrong after {n:,} episodes"] = percent(float(wrong))
            rows.append(row)
    note = (
        "The exact chance that counting sampled wins picks the worse policy, over pairs of runs"
        f" (five seeds each at most).{_among(MAX_COMPARED, len(known))}"
    )
    note += " Agents whose values are estimates are left out." * (known != contest.ranked)
    kept = list(rows[0]) if len(rows) == 1 else []
    return _table("What sampling would have said", rows, kept, note)


def _poolable(contests: Sequence[Contest]) -> Sequence[Contest]:
    """Those under old defaults are left out, unless there are no others."""
    return [contest for contest in contests if not contest.groups[0].old_defaults] or contests


def by_agent(contests: Sequence[Contest]) -> dict[str, list[Group]]:
    """Each agent's groups that have a gain, from the greatest. A game whose baseline is already
    optimal has none."""
    found = defaultdict(list)
    for group in (g for contest in _poolable(contests) for g in contest.groups if g.each("gain")):
        found[group.agent].append(group)
    middles = {a: statistics.middle_mean(*(g.each("gain") for g in found[a])) for a in found}
    return dict(sorted(found.items(), key=lambda item: -middles[item[0]]))


def gains_table(contests: Sequence[Contest]) -> TextTable:
    agents = by_agent(contests)
    rows = [
        {"agent": agent, "games": len(groups), "runs": sum(len(g.each("gain")) for g in groups)}
        | {"gain": written(summarise(groups, "gain"), share)}
        for agent, groups in agents.items()
    ]
    notes = [
        "Compare agents only if they played the same games.",
        "Runs under old defaults are left out." * (len(_poolable(contests)) < len(contests)),
        f"Intervals are by stratified bootstrap, and need {FEWEST_SEEDS} seeds on every game."
        * any("[" in str(row["gain"]) for row in rows),
        "A game whose baseline is optimal, or infinitely bad, has no gain and is left out."
        * any(not group.each("gain") for contest in contests for group in contest.groups),
        _estimates_note([group for groups in agents.values() for group in groups]),
    ]
    note = " ".join(filter(None, notes))
    return _table("Interquartile mean of the gain", rows, ["agent", "gain"], note)


def _chance(pairs: Sequence[tuple[Group, Group]]) -> Score:
    ours, theirs = zip(*pairs, strict=True)
    chance = statistics.probability_of_improvement(
        [group.each("value") for group in ours], [group.each("value") for group in theirs]
    )
    if not any(group.is_estimated for group in (*ours, *theirs)):
        return Score(*chance)
    least, most = (
        statistics.probability_of_improvement(
            [[ends(row, "value")[end] for row in group.rows] for group in ours],
            [[ends(row, "value")[1 - end] for row in group.rows] for group in theirs],
        )
        for end in (0, 1)
    )
    return Score(chance.value, least.low, most.high, True)


def duels_table(contests: Sequence[Contest]) -> TextTable:
    """Between agents that have enough seeds."""
    games: dict[str, dict[str, Group]] = {agent: {} for agent in by_agent(contests)}
    for group in (g for c in _poolable(contests) for g in c.ranked if len(g.rows) >= FEWEST_SEEDS):
        games.setdefault(group.agent, {})[group.game] = group
    agents, rows, used = [agent for agent in games if games[agent]], [], []
    for one, other in combinations(agents[:MAX_COMPARED], 2):
        if pairs := [
            (g, games[other][g.game]) for g in games[one].values() if g.game in games[other]
        ]:
            row = {"agent": one, "against": other, "shared games": len(pairs)}
            rows.append(row | {"chance": written(_chance(pairs), share)})
            used += [group for pair in pairs for group in pair]
    note = f"With 95% bootstrap intervals.{_among(MAX_COMPARED, len(agents))}"
    kept = ["chance", *(["agent", "against"] if len(rows) == 1 else [])]
    title = "The chance that a run of one agent beats a run of another"
    return _table(title, rows, kept, f"{note} {_estimates_note(used)}".strip())
