"""Commands that score policies: evaluate and distill."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ...core.checks import InputError, several, whole
from ...evaluation.bounds import Bounds, slack_of
from ..parsing import read_settings, read_value
from ..summaries.text_table import TextTable, fixed, percent
from .common import GameName, GameSettings, Output, PolicyOutput, command
from .objectives import Criterion, Temperature

if TYPE_CHECKING:
    from ...evaluation.brackets import Bracket
    from ...evaluation.mistakes import Mistake
    from ...evaluation.rollout.estimate import Estimate

POLICY_HELP = (
    "A named policy, a run folder, an SB3 model zip, an RL Zoo run folder, or your own function or "
    "network as module:name. No code is run from a folder or a zip."
)
HEAT_MAP_HELP = "Draw the policy and its regret by state, to a .png, .pdf or .svg file."
GRADIENT_HELP = (
    "For PPO and A2C: compare the exact policy gradient with one sampled from this many steps."
)
EXPLOIT_HELP = "For two players: also its exploitability."
STATISTICS_HELP = "The statistics that VecNormalize saved."
EPISODES_HELP = (
    "Estimate from this many episodes, with a 95% interval: for agents with memory or randomness "
    "of their own."
)
Sampled = Annotated[
    bool,
    Option("--sampled", help="Score a model's own action distribution, not its greedy action."),
]


@command("evaluate", place=3)
def evaluate(
    out: Output,
    game: GameName,
    policy: Annotated[str, Argument(metavar="POLICY", help=POLICY_HELP)],
    settings: GameSettings = None,
    sampled: Sampled = False,
    heat_map: Annotated[Path | None, Option(help=HEAT_MAP_HELP)] = None,
    gradient: Annotated[int, Option(metavar="STEPS", min=0, help=GRADIENT_HELP)] = 0,
    exploit: Annotated[bool, Option("--exploitability", help=EXPLOIT_HELP)] = False,
    *,
    output: PolicyOutput = None,
    vecnormalize: Annotated[Path | None, Option(metavar="FILE", help=STATISTICS_HELP)] = None,
    episodes: Annotated[str | None, Option(metavar="N", help=EPISODES_HELP)] = None,
    seed: Annotated[int, Option(min=0, help="For --episodes.")] = 0,
    criterion: Criterion = None,
    temperature: Temperature = None,
) -> None:
    """Score a policy exactly, and show where it goes wrong."""
    from ...evaluation import api
    from ...evaluation.diagnosis import diagnose
    from ...evaluation.result import bracket_in
    from ...evaluation.rollout.estimate import estimate
    from ...evaluation.seats.api import exploitability
    from ...figures.files import encoded, file_kind
    from ..store.files import write_file
    from ..summaries.named_policy import env_for_policy, find_policy, task_for_policy

    if episodes is not None and (heat_map or gradient or exploit or criterion or temperature):
        raise InputError(
            "--heat-map, --gradient, --exploitability, --criterion and --temperature need an exact "
            "score. Leave out them or --episodes."
        )
    task, problem = task_for_policy(game, read_settings(settings), policy)
    player, env = find_policy(policy, problem), env_for_policy(problem, policy, vecnormalize)
    discount = None if criterion in ("average", "total") else problem.objective.stated_discount
    problem = api.target_under(problem, None, criterion, temperature, {}).view.problem
    subject = f"{task.label}, {problem.payoff}"
    out.document = {"game": task.name, "settings": task.settings, "policy": policy}
    out.document["criterion"] = problem.criterion
    if episodes is not None:
        how = {"episodes": read_value(episodes), "seed": seed, "deterministic": not sampled}
        found = estimate(env, player, discount=discount, output=output, **how)
        _show_estimate(out, f"{policy} on {subject}", found)
        return

    scoring = partial(api.evaluate, criterion=criterion, temperature=temperature, output=output)
    result = scoring(env, player, not sampled, discount=discount)
    if gradient:
        result.policy_gradient()  # says why, if this policy has none
    scores = {"value": result.value, "optimal": result.optimal, "regret": result.regret}
    if result.divergence is not None:
        scores["divergence"] = result.divergence
    if exploit:
        scores["exploitability"] = exploitability(env, player, not sampled, output=output)
    bracket, diagnosis = bracket_in(result), diagnose(result, gradient)
    error, optimum = max(result.error, problem.optimum.error, slack_of(bracket)), Bounds.of(bracket)
    out.document |= {**scores, "error": error, "scored": result.scored, **asdict(diagnosis)}
    out.document |= {"is_upper_bound": result.is_upper_bound, "note": result.note}
    out.document |= {"forfeits": result.forfeits, "regret_low": result.regret_low}
    out.document |= {"optimal_at_least": bracket.low, "is_informed": bracket.rows_know_more}
    if heat_map is not None:
        write_file(heat_map, encoded(result.heat_map(), file_kind(heat_map)))

    way = "" if result.scored == "as given" else f" ({result.scored})"
    digits = 12 if error < 1e-9 else 6
    out.say(f"{policy}{way} on {subject}:")
    shown = {name: Bounds(score, score) for name, score in scores.items()}
    shown |= {"optimal": optimum, "regret": optimum.regret(result.value, result.forfeits)}
    for name, bounds in shown.items():
        out.say(f"  {name:<8} {bounds.text(partial(fixed, places=digits))}")
    if digits < 12:
        out.say(f"  estimated error {error:.0e}")
    out.say(*filter(None, [result.note, _judged_by(bracket)]), *diagnosis.in_words())
    _show_mistakes(out, "Its costliest mistakes", diagnosis.mistakes)


def _judged_by(bracket: "Bracket") -> str:
    """Return whom decisions are judged against, if that is no agent and the note does not say."""
    is_unsaid = bracket.rows_know_more and not bracket.unattainable
    return "Its decisions are judged against a player who sees the hidden state." * is_unsaid


def _show_mistakes(out: Output, title: str, mistakes: Sequence["Mistake"]) -> None:
    if mistakes:
        rows = [[m.text, f"{m.visits:.3g}", f"{m.regret:.2e}"] for m in mistakes]
        out.say(TextTable(title, ["mistake", "visits", "regret"], rows))


def _show_estimate(out: Output, title: str, result: "Estimate") -> None:
    from ...evaluation.rollout.estimate import sample_of

    sample, six = sample_of(result), partial(fixed, places=6)
    bracket, optimum = sample.bracket, Bounds.of(sample.bracket)
    regret = optimum.regret(result.value, sample.forfeits)
    names = "value", "low", "high", "optimal", "regret", "episodes", "is_upper_bound", "note"
    out.document |= {name: getattr(result, name) for name in names}
    out.document["mistakes"] = list(map(asdict, mistakes := result.mistakes()))
    out.document |= {"optimal_at_least": bracket.low, "regret_low": result.regret_low}
    out.document["is_informed"] = bracket.rows_know_more
    least, most = max(optimum.regret(result.high).low, 0), optimum.high - result.low
    out.say(
        f"{title}, estimated from {result.episodes:,} episodes:",
        f"  value    {result.value:.6f}  (95% interval {result.low:.6f} to {result.high:.6f})",
        f"  optimal  {optimum.text(six)}",
        f"  regret   {regret.text(six)}  (95% interval {least:.6f} to {most:.6f})",
        *filter(None, [result.note, _judged_by(bracket)]),
    )
    _show_mistakes(out, "Its costliest mistakes in those episodes", mistakes)


@command("distill", place=11)
def distill(
    out: Output,
    game: GameName,
    policy: Annotated[str, Argument(metavar="[POLICY]", help=POLICY_HELP)] = "optimal",
    settings: GameSettings = None,
    leaves: Annotated[str, Option(help="The sizes of tree to find.")] = "2,3,5,8",
) -> None:
    """Find small decision trees, each with its exact value.

    For `optimal` the search is for the greatest value; for any other policy, for the tree that
    most often does the same.
    """
    from ...evaluation.baselines import baseline_name, baselines, gain
    from ...evaluation.brackets import bracket_of
    from ...evaluation.distill import distill as find_trees
    from ...policies.adapt import as_policy
    from ...policies.view import View
    from ..summaries.named_policy import find_policy, task_for_policy
    from ..summaries.plain_words import is_worse, opponent_in_words

    sizes = [whole("leaves", n, 1, 64) for n in several("leaves", read_value(leaves), "2,3,5,8")]
    task, problem = task_for_policy(game, read_settings(settings), policy)
    named, bracket = baselines(problem).named, bracket_of(View.of(problem))
    optimum = Bounds.of(bracket)
    baseline, target = baseline_name(problem, named), None
    plain = (*problem.game.actions, "random", baseline)
    others = {name: value for name, value in named.items() if name not in plain}
    if policy != "optimal":
        target = as_policy(find_policy(policy, problem), View.of(problem))
        others[policy] = target.evaluate().value
    rules = list(zip(sizes, find_trees(problem, target, sizes), strict=True))

    def scores(value: float) -> dict[str, float | None]:
        return {"value": value, "gain": gain(value, named[baseline], optimum.high)}

    def words(value: float) -> str:
        if is_worse(value, named[baseline]):
            return f"{value:.6f}, worse than the baseline"
        if scores(value)["gain"] is None:
            return f"{value:.6f}"
        kept = optimum.gain(value, named[baseline]).text(percent)
        return f"{value:.6f}, {kept} of the optimal gain"

    out.document = {"game": task.name, "policy": policy, "optimal": optimum.high}
    out.document |= {"optimal_at_least": bracket.low, "is_upper_bound": bracket.is_open}
    out.document["baseline"] = baseline
    out.document["others"] = {name: scores(value) for name, value in others.items()}
    out.document["rules"] = [
        {"leaves": size, **scores(tree.value), "agreement": tree.agreement}
        | {"rule": tree.lines, "tree": tree.outline}
        for size, tree in rules
    ]
    opponent = opponent_in_words(task, problem)
    out.say(
        f"{task.label} against {opponent}:" if opponent else f"{task.label}:",
        f"The baseline, {baseline}, scores {named[baseline]:.6f} and optimal play "
        f"{optimum.text('{:.6f}'.format)}. The optimal gain is the difference.",
        *(f"{name} scores {words(value)}." for name, value in others.items()),
    )
    if policy == "optimal" and bracket.rows_know_more:
        out.say("State is hidden: agreement is with the best play of a player who sees it.")
    for i, (size, tree) in enumerate(rules):
        heading = f"\nAt most {size} {'leaf' if size == 1 else 'leaves'}"
        if i and tree.outline == rules[i - 1][1].outline:
            out.say(f"{heading}: the same rule.")
            continue
        out.say(
            f"{heading}: {words(tree.value)}; agrees with {policy} on {percent(tree.agreement)} of "
            "its decisions",
            *(f"  {line}" for line in tree.outline),
        )
    if not problem.index.legal.all():
        out.say("\nWhere a rule's choice is not allowed, it takes the first one that is.")
