"""A run's policy figure for the report, with what pointing at each of its cells shows."""

import base64
import hashlib
import json
import zlib
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from ...core.arrays import Array
from ...figures.files import encoded
from ...figures.maps import (
    INFINITE,
    MAX_LISTED,
    NO_MATTER,
    NOTHING,
    RARE,
    PolicyMap,
    points_of_line,
    roughly,
)
from ...figures.policy_plots import Drawing, cell_edges, draw
from ..store.records import damaged
from ..store.run import Run, read_policy_map

DPI, PHONE_DPI = 130, 170


@dataclass(frozen=True)
class PolicyPicture:
    png: bytes
    pdf: bytes
    cells: dict[str, Any]  # for the template's `picture`


def _laid_out(figure: Figure, dpi: int) -> bytes:
    """As a PNG. The panels then stay where they are, and saving does not lay them out again."""
    figure.set_dpi(dpi)
    if (engine := figure.get_layout_engine()) is not None:
        engine.execute(figure)
    figure.set_layout_engine(None)
    with rc_context({"savefig.bbox": "standard"}):  # a user's "tight" would move the cells
        return encoded(figure, "png", dpi)


def _panels(drawing: Drawing) -> list[dict[str, list[float]]]:
    """Once it is drawn: each one's left, top, right and bottom, in the image and in the data."""
    found = []
    for axes in drawing.panels:
        left, bottom, right, top = map(float, axes.get_position().extents)
        (x0, x1), (y0, y1) = axes.get_xlim(), axes.get_ylim()
        limits = [float(limit) for limit in (x0, y1, x1, y0)]
        found.append({"box": [left, 1 - top, right, 1 - bottom], "limits": limits})
    return found


def _details(policy: PolicyMap) -> tuple[Array, dict[str, Any] | None]:
    """The cells that show a state, and what was stored of them, if anything."""
    if policy.details is not None:
        details = json.loads(policy.details.tobytes())
        return np.cumsum(details.pop("gaps"), dtype=int), details
    if policy.labels.kind == "line":
        return points_of_line(policy.x, policy.regret).cells, None
    return np.flatnonzero(policy.optimal != NOTHING), None


def _named(policy: PolicyMap, actions: Array) -> list[Any]:
    """A discrete action's number, or a `Box` action as text."""
    return actions.tolist() if policy.labels.actions else [f"{a:.6g}" for a in actions.tolist()]


def _likeliest(mixture: Array) -> list[list[tuple[int, int]]]:
    """By cell, some actions and their chances in a thousand."""
    order = np.argsort(-mixture, axis=1, kind="stable")[:, :4]
    chances = np.rint(1000 * np.take_along_axis(mixture, order, axis=1)).astype(int)
    return np.stack([order, chances], axis=2).tolist()


def _page_data(policy: PolicyMap) -> dict[str, Any]:
    """What the script reads. `regret` is by place in the picture, and other lists are by cell."""
    labels, (cells, details) = policy.labels, _details(policy)
    is_line = labels.kind == "line"
    x = policy.x[cells] if is_line else policy.x
    regret = policy.regret[cells] if is_line else policy.regret.ravel()
    learned = _named(policy, policy.learned.ravel()[cells])
    known = policy.known.ravel()[cells].tolist()
    data = {
        "kind": labels.kind,
        "labels": {name: str(getattr(labels, name)) for name in ("x", "y", "payoff")},
        "actions": [str(name) for name in labels.actions],
        "x": {"edges": cell_edges(x.astype(float)).tolist(), "names": [f"{v:g}" for v in x]},
        "gaps": np.diff(np.arange(len(cells)) if is_line else cells, prepend=0).tolist(),
        "learned": [a if is_known else None for a, is_known in zip(learned, known, strict=True)],
        "optimal": _named(policy, policy.optimal.ravel()[cells]),
        "regret": roughly(np.where(regret < INFINITE, regret, np.inf)),
        "rare": None if policy.rare is None else policy.rare.ravel()[cells].astype(int).tolist(),
        "details": details,
        "no_matter": NO_MATTER,
        "most_listed": MAX_LISTED,
    }
    if labels.kind == "map":
        is_named = len(labels.y_names) == len(policy.y)
        names = map(str, labels.y_names) if is_named else (f"{v:g}" for v in policy.y)
        data["y"] = {"edges": cell_edges(policy.y).tolist(), "names": list(names)}
    if labels.kind == "single":
        data["curve"] = [f"{q:.5g}" for q in policy.y.round(9) + 0.0]
    if policy.spread is not None:
        data["spread"] = [_named(policy, ends) for ends in policy.spread.reshape(-1, 2)[cells]]
    if policy.mixture is not None and details is None:
        data["likeliest"] = _likeliest(policy.mixture.reshape(-1, len(labels.actions))[cells])
    return data


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def picture_of(policy: PolicyMap, name: str) -> PolicyPicture:
    data = _page_data(policy)
    wide, stacked = draw(policy, name), draw(policy, name, stacked=True)
    png, phone = _laid_out(wide.figure, DPI), _laid_out(stacked.figure, PHONE_DPI)
    data |= {"wide": _panels(wide), "stacked": _panels(stacked)}
    details, is_faded = data["details"], policy.faded.any()
    cells = {
        "data": _base64(zlib.compress(json.dumps(data, separators=(",", ":")).encode())),
        "stacked": "data:image/png;base64," + _base64(phone),
        "episodes": round(1 / RARE) if is_faded else None,  # for one visit to the faded states
        "is_detailed": details is not None,
        "is_discounted": details is not None and "discounted" in details["visit_words"],
        "is_single": policy.labels.kind == "single",
    }
    return PolicyPicture(png, encoded(wide.figure, "pdf", 200), cells)


def draw_policy(folder: Path, run: Run, name: str) -> PolicyPicture:
    policy = read_policy_map(folder, run)
    try:
        _details(policy)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise damaged(folder / "picture.npz", "'details' cannot be read") from None
    return picture_of(policy, name)


def script_hash() -> str:
    """What a Content-Security-Policy must name, in single quotes, for `assets()` to run."""
    template = resources.files(__package__).joinpath("policy_picture.html.jinja").read_text("utf-8")
    script = template.partition("<script>{% raw %}")[2].partition("{% endraw %}")[0]
    return "sha256-" + _base64(hashlib.sha256(script.encode()).digest())
