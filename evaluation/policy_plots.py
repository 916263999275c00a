"""Plotting a `PolicyMap`."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm, to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from ..core.arrays import Array
from .policy_maps import NO_MATTER, PolicyMap

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000")


def literal(text: object) -> str:
    """Text that Matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def _frame(axes: Axes, policy: PolicyMap) -> None:
    names = policy.labels.y_names
    axes.set(xlabel=literal(policy.labels.x), ylabel=literal(policy.labels.y))
    for axis, cells in ((axes.xaxis, policy.x), (axes.yaxis, policy.y)):
        if (cells % 1 == 0).all() and len(cells) < 9:
            axis.set_major_locator(MaxNLocator(integer=True))
    if policy.labels.y == "row":  # a map is read from the top
        axes.yaxis.set_inverted(True)
        axes.set_aspect("equal")
    if 0 < len(names) <= 20:
        axes.set_yticks(range(len(names)), map(literal, names))


def plot_actions(panels: dict[Axes, Array], policy: PolicyMap) -> None:
    """Maps of actions that share one legend. The most used actions get the plainest colours."""
    names, used = policy.labels.actions, np.concatenate([grid.ravel() for grid in panels.values()])
    counts = np.bincount(used[used >= 0], minlength=len(names))
    few = len(names) <= len(COLOURS)
    order = np.arange(len(names)) if few else np.argsort(-counts, kind="stable")[: len(COLOURS)]
    palette = np.array([to_rgba("#8C8C8C")] * len(names) + [to_rgba("white"), to_rgba("#E3E3E3")])
    palette[order] = [to_rgba(colour) for colour in COLOURS[: len(order)]]
    for axes, grid in panels.items():
        axes.pcolormesh(
            policy.x,
            policy.y,
            palette[grid],
            shading="nearest",
            rasterized=True,
        )
        _frame(axes, policy)
    keys = [Patch(color=palette[a], label=literal(names[a])) for a in order if counts[a]]
    if counts.sum() > counts[order].sum():
        keys.append(Patch(color="#8C8C8C", label="others"))
    if (used == NO_MATTER).any():
        keys.append(Patch(color=palette[NO_MATTER], label="all equally good"))
    next(iter(panels)).figure.legend(
        handles=keys, loc="outside lower center", ncols=5, frameon=False
    )


def _plot_maps(figure: Figure, policy: PolicyMap, name: str) -> None:
    learned, optimal, lost = figure.subplots(1, 3, sharex=True, sharey=True)
    plot_actions({learned: policy.learned, optimal: policy.optimal}, policy)
    regret = policy.regret.clip(0)
    norm = PowerNorm(0.5, 0, max(float(regret.max()), 1e-9))
    mesh = lost.pcolormesh(
        policy.x,
        policy.y,
        regret,
        shading="nearest",
        cmap="magma_r",
        norm=norm,
        rasterized=True,
    )
    figure.colorbar(mesh, ax=lost, label=f"{policy.labels.payoff} lost")
    _frame(lost, policy)
    for axes, title in ((learned, name), (optimal, "optimal"), (lost, "regret by state")):
        axes.set_title(title)
        axes.label_outer()


def _plot_lines(figure: Figure, policy: PolicyMap, name: str) -> None:
    acts, lost = figure.subplots(1, 2, sharex=True)
    labels = policy.labels
    acts.plot(policy.x, policy.optimal, "o", color="black", mfc="none", ms=7, label="optimal")
    acts.plot(policy.x, policy.learned, "x", color=COLOURS[5], ms=5, label=name)
    acts.set(title="policy", xlabel=literal(labels.x), ylabel=labels.y)
    if labels.actions:
        low, high = (int(f([policy.optimal, policy.learned])) for f in (np.min, np.max))
        ticks = np.unique(np.linspace(low, high, 8).round().astype(int))
        acts.set_yticks(ticks, [literal(labels.actions[a]) for a in ticks])
    acts.legend(frameon=False)
    lost.vlines(policy.x, 0, policy.regret, color=COLOURS[0], lw=3)
    lost.set(title="regret by state", xlabel=literal(labels.x), ylabel=f"{labels.payoff} lost")


def _plot_single(figure: Figure, policy: PolicyMap, name: str) -> None:
    axes, names = figure.subplots(), policy.labels.actions
    axes.plot(policy.x, policy.y, "." if names else "-", color=COLOURS[0])
    marks = (
        (policy.optimal[0], "optimal", "--", "black"),
        (policy.learned[0], name, "-", COLOURS[5]),
    )
    for pick, label, style, colour in marks:
        words = literal(names[int(pick)]) if names else f"{pick:.4g}"
        axes.axvline(pick, ls=style, color=colour, label=f"{label}: {words}")
    axes.set(
        title="the worth of each choice",
        xlabel=policy.labels.y,
        ylabel=policy.labels.payoff,
    )
    if 0 < len(names) <= 8:
        axes.set_xticks(policy.x, map(literal, names))
    axes.legend(frameon=False)


def plot_policy(policy: PolicyMap, name: str | None = "this policy") -> Figure:
    """Without a `name`, a map shows the optimal policy alone."""
    kind = policy.labels.kind
    alone = kind == "map" and name is None
    figure = Figure(
        figsize=(6 if alone or kind == "single" else 10.5, 5.5 if alone else 3.9),
        layout="constrained",
    )
    if alone:
        plot_actions({figure.subplots(): policy.optimal}, policy)
    else:
        drawer = {"map": _plot_maps, "line": _plot_lines, "single": _plot_single}[kind]
        drawer(figure, policy, literal(name or "chosen"))
    if policy.labels.note:
        figure.suptitle(literal(policy.labels.note), fontsize="small")
    return figure
