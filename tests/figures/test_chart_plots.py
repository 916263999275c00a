import numpy as np
import pytest
from matplotlib.figure import Figure

from exactgym.figures.chart_plots import chart_file, draw_panel
from exactgym.figures.charts import Axis, Chart, Panel, Series, names_axis
from helpers import python


def test_side_bars_are_read_from_the_top_under_their_whole_names():
    names = ["first", "a name of more than fourteen letters", "last"]
    bars = Series("side bars", np.array([0.3, 0.2, 0.1]), np.arange(3))
    axes = Figure().subplots()
    draw_panel(axes, Panel(Axis("x"), names_axis("", names, 40), [bars]))
    assert [label.get_text() for label in axes.get_yticklabels()] == names
    assert [bar.get_width() for bar in axes.patches] == [0.3, 0.2, 0.1] and axes.yaxis_inverted()


def test_a_chart_grows_to_name_every_row():
    names = [f"row {i}" for i in range(30)]
    points = Series("points", np.arange(30), np.arange(30))
    svg = chart_file(Chart([Panel(Axis("x"), names_axis("", names), [points])]), "svg").decode()
    assert all(f"<!-- {name} -->" in svg for name in names)


@pytest.mark.parametrize("top", [1, 0.012])
def test_ticks_in_percent_say_where_they_are(top):
    axes, line = Figure().subplots(), Series("curve", np.arange(2), np.array([0, top]))
    draw_panel(axes, Panel(Axis("x"), Axis("y", form="percent"), [line]))
    labels = [label.get_text().replace("−", "-") for label in axes.get_yticklabels()]
    assert [float(text.removesuffix("%")) / 100 for text in labels] == pytest.approx(
        axes.get_yticks()
    )


def test_the_plain_records_need_no_matplotlib():
    code = "import sys; from exactgym.figures import charts, files, maps"
    assert python(f"{code}; print('matplotlib' in sys.modules)").strip() == "False"
