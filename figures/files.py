"""Figures as PNG, PDF or SVG."""

from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.checks import one_of
from ..experiments.store.files import write_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def encoded(figure: "Figure", kind: str, dpi: int = 130) -> bytes:
    from matplotlib import rc_context

    buffer, metadata = BytesIO(), {"CreationDate": None} if kind == "pdf" else None
    with rc_context({"pdf.fonttype": 42}):  # TrueType: journals refuse the default, Type 3
        figure.savefig(buffer, format=kind, dpi=dpi, metadata=metadata)
    return buffer.getvalue()


def save_figure(figure: "Figure", path: Path, dpi: int = 130) -> None:
    kind = one_of("kind of figure file", path.suffix.lower(), (".png", ".pdf", ".svg"))
    write_file(path, encoded(figure, kind[1:], dpi))
