"""Making and saving figures, with no need of a display."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, TypeAlias

from fastrl.core.errors import ModelError
from fastrl.core.files import replacing

Destination: TypeAlias = str | os.PathLike[str] | None


def new_figure(panels: int, axes: Any = None) -> tuple[Any, list[Any]]:
    """A figure with a row of panels, or the figure of the `axes` given."""
    if axes is not None:
        return axes.figure, [axes]
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise ModelError("plots need matplotlib; run: pip install matplotlib") from None
    figure = Figure(figsize=(5.6 * panels, 4.4), layout="constrained")
    return figure, list(figure.subplots(1, panels, squeeze=False)[0])


def check_format(path: str | os.PathLike[str]) -> str:
    """The image format that a file's name asks for."""
    known, wanted = new_figure(1)[0].canvas.get_supported_filetypes(), Path(path).suffix[1:].lower()
    if wanted not in known:
        raise ModelError(f"cannot tell an image format from the name {os.fspath(path)!r}; end it in .png, .svg or .pdf")
    return wanted


def finish(figure: Any, path: Destination) -> Any:
    if path is not None:
        with replacing(path) as draft:
            figure.savefig(draft, format=check_format(path), dpi=130)
    return figure


def plain(label: Any) -> str:
    """A user's label, safe from being read as mathematics."""
    return str(label).replace("$", r"\$")
