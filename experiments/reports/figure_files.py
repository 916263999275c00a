"""Figures as PNG, PDF or SVG."""

from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.checks import one_of
from ..store.files import write_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def encoded(figure: "Figure", kind: str, dpi: int = 130) -> bytes:
    buffer = BytesIO()
    figure.savefig(
        buffer, format=kind, dpi=dpi, metadata={"CreationDate": None} if kind == "pdf" else None
    )
    return buffer.getvalue()


def save_figure(figure: "Figure", path: Path, dpi: int = 130) -> None:
    kind = one_of("kind of figure file", path.suffix.lower(), (".png", ".pdf", ".svg"))
    write_file(path, encoded(figure, kind[1:], dpi))
