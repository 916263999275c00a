"""Plotting a `PolicyMap`."""

from io import BytesIO
from typing import Any, Literal, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm, to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from ..core.arrays import Array
from ..core.checks import InputError
from .policy_maps import NO_MATTER, NOTHING, PolicyMap

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000")
STRIPES, MOST_STRIPED = 24, 24  # to a cell, and cells across a map that has them
NINE_IN_TEN = "90% of its draws"

Panel: TypeAlias = Literal["policy", "optimal", "regret"]
PANELS: tuple[Panel, ...] = ("policy", "optimal", "regret")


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


def _edges(centres: Array, parts: int = 1) -> Array:
    """Of the cells around these centres, each cut into equal parts."""
    gaps = np.diff(centres) if len(centres) > 1 else np.ones(1)
    between = centres[:-1] + gaps[: len(centres) - 1] / 2
    edges = np.concatenate([[centres[0] - gaps[0] / 2], between, [centres[-1] + gaps[-1] / 2]])
    return np.interp(np.arange(parts * len(centres) + 1) / parts, np.arange(len(edges)), edges)


def _shared_out(mixture: Array) -> Array:
    """Actions that take each cell's area by their probabilities: in stripes, or if it is too small
    for those, in an even speckle over its neighbours."""
    height, width, _ = mixture.shape
    if width <= MOST_STRIPED:
        mixture, marks = (
            mixture.repeat(STRIPES, axis=1),
            (np.arange(width * STRIPES) + 0.5) / STRIPES,
        )
    else:
        marks = np.add.outer(0.569840291 * np.arange(height), 0.754877666 * np.arange(width))
    actions = (marks[..., None] % 1 >= mixture.cumsum(axis=2)[..., :-1]).sum(axis=2)
    return np.where(mixture.any(axis=2), actions, NOTHING)


def _action_maps(panels: dict[Axes, Array], policy: PolicyMap) -> list[Patch]:
    """Draw them, and give their legend. The most used actions get the plainest colours."""
    grids = {axes: grid if grid.ndim == 2 else _shared_out(grid) for axes, grid in panels.items()}
    names, used = policy.labels.actions, np.concatenate([grid.ravel() for grid in grids.values()])
    counts = np.bincount(used[used >= 0], minlength=len(names))
    few = len(names) <= len(COLOURS)
    order = np.arange(len(names)) if few else np.argsort(-counts, kind="stable")[: len(COLOURS)]
    palette = np.array([to_rgba("#8C8C8C")] * len(names) + [to_rgba("white"), to_rgba("#E3E3E3")])
    palette[order] = [to_rgba(colour) for colour in COLOURS[: len(order)]]
    for axes, grid in grids.items():
        given, y = panels[axes], _edges(policy.y)
        if given.ndim == 3:  # beneath the stripes, one mesh cell for each state, in its mean colour
            means = given @ palette[: len(names)] + 1 - given.sum(axis=2, keepdims=True)
            axes.pcolormesh(_edges(policy.x), y, means.clip(0, 1), rasterized=True)
        x = _edges(policy.x, grid.shape[1] // len(policy.x))
        axes.pcolormesh(x, y, palette[grid], rasterized=True)
        _frame(axes, policy)
    keys = [Patch(color=palette[a], label=literal(names[a])) for a in order if counts[a]]
    if counts.sum() > counts[order].sum():
        keys.append(Patch(color="#8C8C8C", label="others"))
    if (used == NO_MATTER).any():
        keys.append(Patch(color=palette[NO_MATTER], label="all equally good"))
    return keys


def plot_actions(panels: dict[Axes, Array], policy: PolicyMap) -> None:
    """Maps of actions that share one legend, below the figure."""
    next(iter(panels)).figure.legend(
        handles=_action_maps(panels, policy), loc="outside lower center", ncols=5, frameon=False
    )


def _learned(policy: PolicyMap) -> Array:
    return policy.learned if policy.mixture is None else policy.mixture


def _title(policy: PolicyMap, name: str) -> str:
    return name + "\n(random: area is probability)" * (policy.mixture is not None)


def _regret_map(axes: Axes, policy: PolicyMap) -> None:
    regret = policy.regret.clip(0)
    norm = PowerNorm(0.5, 0, max(float(regret.max()), 1e-9))
    mesh = axes.pcolormesh(
        policy.x, policy.y, regret, shading="nearest", cmap="magma_r", norm=norm, rasterized=True
    )
    axes.figure.colorbar(mesh, ax=axes, label=literal(f"{policy.labels.payoff} lost"))
    _frame(axes, policy)
    axes.set_title("regret by state")


def _plot_maps(figure: Figure, policy: PolicyMap, name: str) -> None:
    learned, optimal, lost = figure.subplots(1, 3, sharex=True, sharey=True)
    plot_actions({learned: _learned(policy), optimal: policy.optimal}, policy)
    _regret_map(lost, policy)
    learned.set_title(_title(policy, name))
    optimal.set_title("optimal")
    for axes in (learned, optimal, lost):
        axes.label_outer()


def _action_line(axes: Axes, policy: PolicyMap, name: str | None) -> None:
    labels, taken = policy.labels, policy.learned
    axes.plot(policy.x, policy.optimal, "o", color="black", mfc="none", ms=7, label="optimal")
    if name is not None and policy.mixture is not None:
        at, taken = np.nonzero(policy.mixture > 1e-3)
        areas, label = 40 * policy.mixture[at, taken], f"{name} (area: probability)"
        axes.scatter(policy.x[at], taken, areas, COLOURS[5], linewidths=0, label=label)
    elif name is not None:
        axes.plot(policy.x, policy.learned, "x", color=COLOURS[5], ms=5, label=name)
        if policy.spread is not None:
            axes.vlines(policy.x, *policy.spread.T, color=COLOURS[5], alpha=0.4, label=NINE_IN_TEN)
    axes.set(title="policy", xlabel=literal(labels.x), ylabel=labels.y)
    if labels.actions:
        low, high = (int(f(np.append(policy.optimal, taken))) for f in (np.min, np.max))
        ticks = np.unique(np.linspace(low, high, 8).round().astype(int))
        axes.set_yticks(ticks, [literal(labels.actions[a]) for a in ticks])
    axes.legend(framealpha=0.8)


def _regret_line(axes: Axes, policy: PolicyMap) -> None:
    labels = policy.labels
    axes.vlines(policy.x, 0, policy.regret, color=COLOURS[0], lw=3)
    axes.set(
        title="regret by state", xlabel=literal(labels.x), ylabel=literal(f"{labels.payoff} lost")
    )


def _choice_curve(axes: Axes, policy: PolicyMap, name: str | None) -> None:
    names = policy.labels.actions

    def mark(pick: float, label: str, style: str, colour: str) -> None:
        words = literal(names[int(pick)]) if names else f"{pick:.4g}"
        axes.axvline(pick, ls=style, color=colour, label=f"{label}: {words}")

    axes.plot(policy.x, policy.y, "." if names else "-", color=COLOURS[0])
    mark(policy.optimal[0], "optimal", "--", "black")
    if name is not None and policy.mixture is not None:
        bars = axes.bar(
            policy.x, policy.mixture[0], color=COLOURS[5], alpha=0.4,
            transform=axes.get_xaxis_transform(), label=f"{name} (probability)",
        )  # fmt: skip
        for bar, p in zip(bars, policy.mixture[0] if len(names) <= 8 else (), strict=False):
            axes.annotate(f"{p:.0%}", (0.5, 0.5), xycoords=bar, ha="center", va="bottom")
    elif name is not None:
        mark(policy.learned[0], name, "-", COLOURS[5])
        if policy.spread is not None:
            axes.axvspan(*policy.spread[0], color=COLOURS[5], alpha=0.15, label=NINE_IN_TEN)
    payoff = literal(policy.labels.payoff)
    axes.set(title="the worth of each choice", xlabel=policy.labels.y, ylabel=payoff)
    if 0 < len(names) <= 8:
        axes.set_xticks(policy.x, map(literal, names))
    axes.legend(frameon=False)


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """So that a notebook shows it, though pyplot does not know of it."""
        self.savefig(buffer := BytesIO(), format="png")
        return buffer.getvalue()


def _new_figure(policy: PolicyMap, width: float, height: float) -> Figure:
    figure = _Figure(figsize=(width, height), layout="constrained")
    if policy.labels.note:
        figure.suptitle(literal(policy.labels.note), fontsize="small")
    return figure


def plot_policy(policy: PolicyMap, name: str | None = "this policy") -> Figure:
    """Without a `name`, a map shows the optimal policy alone."""
    kind, label = policy.labels.kind, literal(name or "chosen")
    alone = kind == "map" and name is None
    figure = _new_figure(policy, 6 if alone or kind == "single" else 10.5, 5.5 if alone else 3.9)
    if alone:
        plot_actions({figure.subplots(): policy.optimal}, policy)
    elif kind == "map":
        _plot_maps(figure, policy, label)
    elif kind == "line":
        acts, lost = figure.subplots(1, 2, sharex=True)
        _action_line(acts, policy, label)
        _regret_line(lost, policy)
    else:
        _choice_curve(figure.subplots(), policy, label)
    return figure


def plot_panel(policy: PolicyMap, panel: Panel, axes: Any = None) -> Figure:
    """One panel, on the user's `axes` or in a figure of its own."""
    if axes is None:
        axes = _new_figure(policy, 7, 5).subplots()
    elif not isinstance(axes, Axes):
        raise InputError(f"ax is {axes!r}. Give one Matplotlib axes, as from plt.subplots().")
    kind, name = policy.labels.kind, None if panel == "optimal" else "this policy"
    if kind == "single":
        _choice_curve(axes, policy, name)
    elif panel == "regret":
        (_regret_map if kind == "map" else _regret_line)(axes, policy)
    elif kind == "line":
        _action_line(axes, policy, name)
    else:
        keys = _action_maps({axes: _learned(policy) if name else policy.optimal}, policy)
        axes.set_title(_title(policy, name) if name else "optimal")
        axes.legend(handles=keys, fontsize="small", frameon=False, loc=2, bbox_to_anchor=(1, 1))
    return axes.figure.figure


def plot_on(policy: PolicyMap, axes: Any) -> Figure:
    """Every panel on three of the user's axes, or the regret on one."""
    given = np.ravel(axes)
    if len(given) not in (1, len(PANELS)):
        raise InputError(f"ax holds {len(given)} axes. Give three, or one for the regret alone.")
    panels = zip(PANELS[-len(given) :], given, strict=True)
    return [plot_panel(policy, panel, each) for panel, each in panels][-1]
