import numpy as np
import pytest
from matplotlib.text import Text

from exactgym.figures.maps import MapLabels, PolicyMap
from exactgym.figures.policy_plots import draw


def made_map(kind, size=20):
    """A random policy over as many actions as the map has cells along an axis."""
    x, cells = np.arange(size), {"map": (size, size), "line": (size,), "single": (1,)}[kind]
    labels = MapLabels(kind, "across", "up", "", "return", (), tuple(map(str, x)))
    y, mixture = np.empty(0) if kind == "line" else x, np.full((*cells, size), 1 / size)
    return PolicyMap(labels, x, *[np.zeros(cells, int)] * 3, y, mixture)


@pytest.mark.parametrize("kind", ["map", "line", "single"])
def test_whole_numbers_have_whole_ticks(kind):
    figure, panels = draw(made_map(kind), "agent")  # left alone, ticks are 2.5 apart
    figure.set_size_inches(20, 9)
    for axes in panels:
        ticks = np.append(axes.get_xticks(), axes.get_yticks() if kind == "map" else [])
        assert (ticks % 1 == 0).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "stacked"), [("map", False), ("map", True), ("line", True), ("single", False)]
)
def test_a_long_name_is_all_there_and_covers_nothing(kind, stacked):
    agent = "_my_ppo $x^$ (gae_lambda=0.95, ent_coef=0.01, n_steps=2048) " + "W" * 40
    figure, panels = draw(made_map(kind), agent, stacked)
    figure.draw_without_rendering()
    (text,) = {each for each in figure.findobj(Text) if "my_ppo" in each.get_text()}
    assert "".join(agent.split()) in "".join(text.get_text().replace("\\$", "$").split())
    box = text.get_window_extent()
    assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max)
    others = [part for axes in panels for part in (axes, axes.title, axes.xaxis.label)]
    assert not any(box.overlaps(part.get_window_extent()) for part in others if part is not text)
