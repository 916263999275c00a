"""What `train` says about its run."""

from pathlib import Path
from typing import TYPE_CHECKING

from ..summaries.text_table import TextTable, fixed, percent
from .common import Output

if TYPE_CHECKING:
    from ..plan import Plan
    from ..store.run import CurvePoint, Run


def _score(run: "Run", name: str) -> str:
    """Return the score of that name in words, with its interval if it is an estimate."""
    value, interval = getattr(run, name), run.intervals.get(name)
    if interval is None:
        return f"{value:.6f}"
    return (
        f"an estimated {value:.4f} (95% interval {interval.low:.4f} to {interval.high:.4f}, from "
        f"{interval.episodes:,} episodes)"
    )


def _six(number: float) -> str:
    return fixed(number, 6)


def _cells(point: "CurvePoint", run: "Run") -> dict[str, object]:
    """Return a point's row of the table, by column."""
    mark = "estimated " * any(each.low is not None for each in run.curve)
    cells: dict[str, object] = {"steps": f"{point.steps:,}", f"{mark}value": point.value}
    if mark:
        is_exact = point.low is None
        cells["95% interval"] = "exact" if is_exact else f"{point.low:.4f} to {point.high:.4f}"
    cells[f"{mark}regret"] = run.regret_of(point.value).text(_six)
    if point.exploitability is not None:
        cells["exploitability"] = point.exploitability
    return cells


def show_trial(out: Output, plan: "Plan", run: "Run", folder: Path) -> None:
    """Say a run's learning curve and its scores."""
    from ...evaluation.forfeits import forfeit_note
    from ..reports.comparison import constant_remark
    from ..reports.export import bracket_columns

    hidden = "picture", "files", "digests"
    out.document = {k: v for k, v in run.document().items() if k not in hidden}
    out.document |= bracket_columns(run)
    some = run.curve[:-1][:: max(1, len(run.curve) // 10)] + run.curve[-1:]
    rows = [_cells(point, run) for point in some]
    title = f"{plan.agent.label} on {plan.task.label}, seed {run.seed}"
    is_random = run.scored != "greedy" and run.sampled_value is not None
    way = "Sampled from its probabilities" if is_random else run.scored.capitalize()
    out.say(
        TextTable(title, list(rows[0]), [list(row.values()) for row in rows]),
        f"\n{way}, its {run.payoff} is {_score(run, 'value')}; the optimum is "
        f"{run.optimum.text(_six)}.",
        *filter(None, [run.note, "" if run.is_estimated else forfeit_note(run.forfeits or 0)]),
    )
    if is_random:
        out.say(f"Greedy, taking its likeliest action, it scores {_score(run, 'greedy_value')}.")
    elif run.sampled_value is not None:
        out.say(f"Sampled from its own distribution, it scores {_score(run, 'sampled_value')}.")
    if run.exploitability is not None:
        out.say(
            f"Its exploitability is {_six(run.exploitability)}. An equilibrium has 0, and does not "
            "make the most of a weak opponent."
        )
    elif run.gain is not None and run.gain < -1e-9:
        verb = "is estimated to be" if run.is_estimated else "is"
        out.say(f"It {verb} worse than the baseline, {run.baseline}.")
    elif run.gain_bounds is not None:
        share = "an estimated " * run.is_estimated + run.gain_bounds.text(percent)
        out.say(f"It covers {share} of the way from {run.baseline} to the optimum.")
    best_case = run.intervals["value"].high if run.is_estimated else run.value
    if run.exploitability is None and (remark := constant_remark(best_case, run)):
        out.say(f"It is {remark}.")
    if isinstance(starts := run.agent_settings.get("random_starts"), int | float) and starts:
        out.say(
            f"With random starts, {percent(starts)} of its training episodes began at a random "
            "state. Its score is from the real start."
        )
    out.say(f"Trained in {run.seconds:.0f} s and saved in {folder}.")
