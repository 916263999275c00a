"""A policy drawn beside the optimal one, with its regret by state.

`picture_of` reduces a game to small arrays that can be stored; `draw` needs only those.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..exact.box_problem import MENU
from ..exact.problem import Play, tied
from ..games.base import Array, Layout

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000")
NO_MATTER, NOTHING = -1, -2  # in a map: every action is optimal here; no state lies here
MOST_CELLS = 160


@dataclass(frozen=True)
class Picture:
    """`kind` is "map" (actions over two axes), "line" (over one) or "single" (only one state)."""

    labels: dict[str, Any]  # kind, x, y, note, payoff, actions, y_names
    arrays: dict[str, Array]  # x, y, learned, optimal, regret


def literal(text: object) -> str:
    """Text that Matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def _cells(values: Array) -> tuple[Array, Array]:
    """Each value's cell along an axis, and the cells' centres."""
    levels, cell = np.unique(values, return_inverse=True)
    merged = -(-len(levels) // MOST_CELLS)
    group = np.arange(len(levels)) // merged
    return group[cell], np.bincount(group, levels) / np.bincount(group)


def _maps(layout: Layout, actions: dict[str, Array], regret: Array) -> dict[str, Array]:
    assert layout.y is not None
    (column, x), (row, y) = _cells(layout.x), _cells(layout.y)
    shown = slice(None) if layout.shown is None else layout.shown
    maps = {"x": x, "y": y, "regret": np.zeros((len(y), len(x)), np.float32)}
    np.add.at(maps["regret"], (row, column), regret)
    for name, picks in actions.items():
        maps[name] = np.full((len(y), len(x)), NOTHING, np.int32)
        maps[name][row[shown], column[shown]] = picks[shown]
    return maps


def picture_of(play: Play) -> Picture:
    problem, game, best = play.problem, play.problem.game, play.problem.optimum
    rows = problem.states.shape[1]
    regret = np.nan_to_num(play.regrets.reshape(-1, rows).sum(axis=0), posinf=1e30)
    layout, chosen, ideal = game.layout(problem.states), play.choices[:rows], best.actions[:rows]
    kind = "single" if rows == 1 else "line" if layout.y is None else "map"
    if problem.actions:
        chosen = chosen.argmax(axis=1) if chosen.ndim == 2 else chosen
        offered, level = np.arange(len(problem.actions)), "action"
    else:
        chosen, ideal, offered = (game.pace(a).ravel() for a in (chosen, ideal, MENU))  # type: ignore[attr-defined]
        level = "pace (the chance of finishing)"
    if kind == "map":
        legal = problem.legal
        indifferent = (tied(best.q[:rows], legal) == legal).all(axis=1) & (legal.sum(axis=1) > 1)
        arrays = _maps(
            layout, {"learned": chosen, "optimal": np.where(indifferent, NO_MATTER, ideal)}, regret
        )
    else:
        order = np.argsort(layout.x, kind="stable")
        arrays = {
            "x": layout.x[order],
            "learned": chosen[order],
            "optimal": ideal[order],
            "regret": regret[order],
        }
        if kind == "single":
            arrays |= {"x": offered, "y": best.q[0]}
    note = "; ".join(filter(None, [layout.note, "actions at step 0" * (problem.layers > 1)]))
    labels: dict[str, Any] = {
        "kind": kind,
        "x": layout.x_label,
        "y": layout.y_label if kind == "map" else level,
    }
    labels |= {"note": note, "payoff": game.payoff, "y_names": list(layout.y_names)}
    return Picture(labels | {"actions": list(problem.actions)}, arrays)


def _frame(axes: "Axes", picture: Picture) -> None:
    names = picture.labels["y_names"]
    axes.set(xlabel=literal(picture.labels["x"]), ylabel=literal(picture.labels["y"]))
    if 0 < len(names) <= 20:
        axes.set_yticks(range(len(names)), map(literal, names))


def draw_actions(panels: dict["Axes", Array], picture: Picture) -> None:
    """Maps of actions that share one legend. The most used actions get the plainest colours."""
    from matplotlib.colors import to_rgba
    from matplotlib.patches import Patch

    names, used = (
        picture.labels["actions"],
        np.concatenate([grid.ravel() for grid in panels.values()]),
    )
    counts = np.bincount(used[used >= 0], minlength=len(names))
    few = len(names) <= len(COLOURS)
    order = np.arange(len(names)) if few else np.argsort(-counts, kind="stable")[: len(COLOURS)]
    palette = np.array([to_rgba("#8C8C8C")] * len(names) + [to_rgba("white"), to_rgba("#E3E3E3")])
    palette[order] = [to_rgba(colour) for colour in COLOURS[: len(order)]]
    for axes, grid in panels.items():
        axes.pcolormesh(
            picture.arrays["x"],
            picture.arrays["y"],
            palette[grid],
            shading="nearest",
            rasterized=True,
        )
        _frame(axes, picture)
    keys = [Patch(color=palette[a], label=literal(names[a])) for a in order if counts[a]]
    if counts.sum() > counts[order].sum():
        keys.append(Patch(color="#8C8C8C", label="others"))
    if (used == NO_MATTER).any():
        keys.append(Patch(color=palette[NO_MATTER], label="all equally good"))
    next(iter(panels)).figure.legend(
        handles=keys, loc="outside lower center", ncols=5, frameon=False
    )


def _draw_maps(figure: "Figure", picture: Picture, name: str) -> None:
    from matplotlib.colors import PowerNorm

    learned, optimal, lost = figure.subplots(1, 3, sharex=True, sharey=True)
    arrays = picture.arrays
    draw_actions({learned: arrays["learned"], optimal: arrays["optimal"]}, picture)
    regret = arrays["regret"].clip(0)
    norm = PowerNorm(0.5, 0, max(float(regret.max()), 1e-9))
    mesh = lost.pcolormesh(
        arrays["x"],
        arrays["y"],
        regret,
        shading="nearest",
        cmap="magma_r",
        norm=norm,
        rasterized=True,
    )
    figure.colorbar(mesh, ax=lost, label=f"{picture.labels['payoff']} lost")
    _frame(lost, picture)
    for axes, title in ((learned, name), (optimal, "optimal"), (lost, "regret by state")):
        axes.set_title(title)
        axes.label_outer()


def _draw_lines(figure: "Figure", picture: Picture, name: str) -> None:
    policy, lost = figure.subplots(1, 2, sharex=True)
    arrays, labels = picture.arrays, picture.labels
    policy.plot(
        arrays["x"], arrays["optimal"], "o", color="black", mfc="none", ms=7, label="optimal"
    )
    policy.plot(arrays["x"], arrays["learned"], "x", color=COLOURS[5], ms=5, label=name)
    policy.set(title="policy", xlabel=literal(labels["x"]), ylabel=labels["y"])
    if labels["actions"]:
        low, high = (int(f([arrays["optimal"], arrays["learned"]])) for f in (np.min, np.max))
        ticks = np.unique(np.linspace(low, high, 8).round().astype(int))
        policy.set_yticks(ticks, [literal(labels["actions"][a]) for a in ticks])
    policy.legend(frameon=False)
    lost.vlines(arrays["x"], 0, arrays["regret"], color=COLOURS[0], lw=3)
    lost.set(
        title="regret by state", xlabel=literal(labels["x"]), ylabel=f"{labels['payoff']} lost"
    )


def _draw_single(figure: "Figure", picture: Picture, name: str) -> None:
    axes, arrays, names = figure.subplots(), picture.arrays, picture.labels["actions"]
    axes.plot(arrays["x"], arrays["y"], "." if names else "-", color=COLOURS[0])
    for key, label, style in (("optimal", "optimal", "k--"), ("learned", name, "-")):
        pick = arrays[key][0]
        words = literal(names[int(pick)]) if names else f"{pick:.4g}"
        colour = "black" if key == "optimal" else COLOURS[5]
        axes.axvline(pick, ls=style.lstrip("k"), color=colour, label=f"{label}: {words}")
    axes.set(
        title="the worth of each choice",
        xlabel=picture.labels["y"],
        ylabel=picture.labels["payoff"],
    )
    if 0 < len(names) <= 8:
        axes.set_xticks(arrays["x"], map(literal, names))
    axes.legend(frameon=False)


def draw(picture: Picture, name: str | None = "this policy") -> "Figure":
    """Without a `name`, a map shows the optimal policy alone."""
    from matplotlib.figure import Figure

    kind = picture.labels["kind"]
    alone = kind == "map" and name is None
    figure = Figure(
        figsize=(6 if alone or kind == "single" else 10.5, 5.5 if alone else 3.9),
        layout="constrained",
    )
    if alone:
        draw_actions({figure.subplots(): picture.arrays["optimal"]}, picture)
    else:
        drawer = {"map": _draw_maps, "line": _draw_lines, "single": _draw_single}[kind]
        drawer(figure, picture, literal(name or "chosen"))
    if picture.labels["note"]:
        figure.suptitle(literal(picture.labels["note"]), fontsize="small")
    return figure
