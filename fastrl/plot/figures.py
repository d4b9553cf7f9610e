"""Making and saving figures, with no need of a display."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, cast

from fastrl.core.errors import ModelError
from fastrl.core.files import replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Destination: TypeAlias = str | os.PathLike[str] | None

_PANEL_WIDTH = 5.6  # inches
_PANEL_HEIGHT = 4.4
_DOTS_PER_INCH = 130


def new_figure(panels: int, axes: Axes | None = None) -> tuple[Figure, list[Axes]]:
    """A figure with a row of panels, or the figure of the `axes` given, as its only panel."""
    if axes is not None:
        return cast("Figure", axes.figure), [axes]
    try:
        from fastrl.plot.notebooks import ShownFigure
    except ImportError:
        raise ModelError("plots need matplotlib; run: pip install matplotlib") from None
    figure = ShownFigure(figsize=(_PANEL_WIDTH * panels, _PANEL_HEIGHT), layout="constrained")
    return figure, list(figure.subplots(1, panels, squeeze=False)[0])


def check_format(path: str | os.PathLike[str]) -> str:
    """The image format that a file's name asks for."""
    figure, _ = new_figure(1)
    image_format = Path(path).suffix.removeprefix(".").lower()
    if image_format not in figure.canvas.get_supported_filetypes():
        raise ModelError(f"cannot tell an image format from the name {os.fspath(path)!r}; end it in .png, .svg or .pdf")
    return image_format


def finish(figure: Figure, path: Destination) -> Figure:
    """Write the figure, whole or not at all, if there is a path."""
    if path is not None:
        with replacing(path) as draft:
            figure.savefig(draft, format=check_format(path), dpi=_DOTS_PER_INCH)
    return figure


def plain(label: object) -> str:
    """A user's label, safe from being read as mathematics."""
    return str(label).replace("$", r"\$")
