"""Figures over a study's runs."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from ...evaluation.policy_plots import COLOURS, literal
from ..statistics import performance_profile
from .comparison import MOST_COMPARED, CurveScore, Group

# Yellow is too faint for a line, and black is the optimum's.
_LINES = [colour for colour in COLOURS if colour not in ("#F0E442", "#000000")]


def style(index: int) -> dict[str, Any]:
    """Dashes differ too, so that lines can be told apart in grey."""
    dashes = ("-", "--", "-.", (0, (3, 1, 1, 1, 1, 1)), (0, (1, 1)))
    return {"color": _LINES[index % len(_LINES)], "ls": dashes[index % len(dashes)], "lw": 1.8}


def _band(
    axes: Axes, group: Group, key: CurveScore, look: dict[str, Any], floor: float = -np.inf
) -> Any:
    curves = group.curves(key)
    steps = np.array(max((x for x, _ in curves), key=len))
    values = np.maximum([np.interp(steps, *curve) for curve in curves], floor)
    shares = [25, 50, 75] if len(curves) >= 10 else [0, 50, 100]
    with np.errstate(invalid="ignore"):
        low, middle, high = np.percentile(values, shares, axis=0)
    axes.fill_between(steps, low, high, color=look["color"], alpha=0.18, lw=0)
    axes.plot(steps[-1], middle[-1], "o", color=look["color"], ms=4)
    return axes.plot(steps, middle, label=literal(group.agent), **look)[0]


def curves(groups: list[Group], agents: list[str]) -> Figure:
    """Exact value and regret during training. `agents` fixes each one's look across figures."""
    groups, run = groups[:MOST_COMPARED], groups[0].typical
    playing_itself = [group for group in groups if group.each("exploitability")]
    figure = Figure(figsize=(10.5, 4), layout="constrained")
    panels = figure.subplots(1, 2 + bool(playing_itself))
    value, regret, floor = panels[0], panels[1], max(1e-6, run.error)
    looks = {
        g.agent: style(agents.index(g.agent) if len(agents) <= 12 else i)
        for i, g in enumerate(groups)
    }
    bound = ", at most" if run.is_upper_bound else ""
    keys = [_band(value, group, "value", looks[group.agent]) for group in groups]
    for group in groups:
        _band(regret, group, "regret", looks[group.agent], floor)
    for group in playing_itself:
        _band(panels[2], group, "exploitability", looks[group.agent], floor)
        panels[2].set(ylabel="exploitability", yscale="log")
    keys.append(value.axhline(run.optimal, color="black", lw=1, label=f"optimal{bound}"))
    baseline = run.baselines.get(run.baseline)
    if baseline is not None and np.isfinite(baseline):
        keys.append(value.axhline(baseline, color="grey", ls=":", label=literal(run.baseline)))
        regret.axhline(max(run.optimal - baseline, floor), color="grey", ls=":")
    value.set(ylabel=f"{run.payoff} (exact, greedy)")
    regret.set(ylabel=f"regret{bound} (shown down to {floor:.0e})", yscale="log")
    budgets = [group.typical.steps for group in groups]
    for axes in panels:
        if max(budgets) > 20 * min(budgets):
            axes.set_xscale("symlog", linthresh=10 ** int(np.log10(max(min(budgets) / 10, 1))))
            axes.set_xlim(left=0)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.set(xlabel="training steps")
        axes.grid(alpha=0.25)
    figure.legend(
        keys, [key.get_label() for key in keys], loc="outside lower center", ncols=4, frameon=False
    )
    return figure


def profiles(gains: dict[str, dict[str, list[float]]], agents: list[str]) -> Figure:
    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes, thresholds, keys = figure.subplots(), np.linspace(0, 1 - 1e-6, 401), []
    for i, (agent, tasks) in enumerate(list(gains.items())[:MOST_COMPARED]):
        shares = performance_profile(list(tasks.values()), thresholds)
        look = style(agents.index(agent) if len(agents) <= 12 else i)
        keys += axes.plot(thresholds, shares, label=literal(agent), drawstyle="steps-post", **look)
    axes.set(xlabel="gain", ylabel="share of runs above that gain", ylim=(-0.03, 1.03))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.25)
    figure.legend(
        keys,
        [str(key.get_label()) for key in keys],
        loc="outside lower center",
        ncols=3,
        frameon=False,
    )
    return figure
