"""Frames: a state in words, with a bar for each of its gauges."""

from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.checks import one_of
from ..games.base import BaseGame, Gauge, StateLike
from .simulators.base import ALL, Envs, Simulator

METADATA: dict[str, Any] = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}
COLOURS = ("#0072B2", "#E69F00", "#009E73")


def checked_mode(mode: str | None) -> str | None:
    """Return a render mode in its normal spelling, or refuse it."""
    return None if mode is None else one_of("render_mode", mode, METADATA["render_modes"])


def _filled(gauge: Gauge) -> float:
    return min(max(gauge.value / gauge.full, 0), 1)


def _as_text(game: BaseGame, state: StateLike) -> str:
    gauges, lines = game.gauges(state), [game.describe(state)]
    width = max((len(gauge.label) for gauge in gauges), default=0)
    for gauge in gauges:
        bar = "#" * round(30 * _filled(gauge))
        lines.append(f"{gauge.label:>{width}} [{bar:.<30}] {gauge.value:.4g}")
    return "\n".join(lines) + "\n"


def _as_image(game: BaseGame, state: StateLike) -> Array:
    from PIL import Image, ImageDraw, ImageFont

    image = Image.new("RGB", (480, 160), "white")
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(16)
    pen.text((16, 12), game.describe(state), "black", font)
    for i, gauge in enumerate(game.gauges(state)[: len(COLOURS)]):
        top = 48 + 36 * i
        pen.text((16, top + 2), gauge.label, "black", font)
        pen.rectangle((130, top, 410, top + 24), "#E5E5E5")
        if _filled(gauge):
            pen.rectangle((130, top, 130 + 280 * _filled(gauge), top + 24), COLOURS[i])
        pen.text((418, top + 2), f"{gauge.value:.4g}", "black", font)
    return np.array(image)


def frames(simulator: Simulator, mode: str | None, envs: Envs = ALL) -> list[Any]:
    """Return a frame for each episode: text, an image, or None if there is no mode."""
    simulator.require_started()
    game, states = simulator.problem.game, simulator.states(envs).T.tolist()
    draw = _as_text if mode == "ansi" else _as_image
    return [None if mode is None else draw(game, state) for state in states]
