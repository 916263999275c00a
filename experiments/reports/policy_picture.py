"""A run's policy figure for the report, with what pointing at each of its cells shows."""

import base64
import hashlib
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

from ...evaluation.policy_plots import plot_policy
from ..store.run import Run, read_policy_map
from .figure_files import encoded


@dataclass(frozen=True)
class PolicyPicture:
    png: bytes
    pdf: bytes
    cells: dict[str, Any]  # for the template's `picture`


def draw_policy(folder: Path, run: Run, name: str) -> PolicyPicture:
    figure = plot_policy(read_policy_map(folder, run), name)
    png = encoded(figure, "png")
    figure.set_layout_engine("none")
    return PolicyPicture(png, encoded(figure, "pdf", 200), {})


def script_hash() -> str:
    """What a Content-Security-Policy must name, in single quotes, for `assets()` to run."""
    template = resources.files(__package__).joinpath("policy_picture.html.jinja").read_text("utf-8")
    script = template.partition("<script>{% raw %}")[2].partition("{% endraw %}")[0]
    return "sha256-" + base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
