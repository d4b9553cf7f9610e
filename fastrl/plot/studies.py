"""How well an agent or a learner does, against its parameters."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from fastrl.core.errors import ModelError
from fastrl.plot.bands import Curve, draw_band
from fastrl.plot.figures import Destination, finish, new_figure, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from fastrl.experiments.studies import Study

_LOG_FROM = 16  # the ratio of the greatest value to the least, from which the axis is logarithmic


def parameter_study(
    sweeps: Study[Any] | Mapping[str, Study[Any]],
    path: Destination = None,
    *,
    measure: str | None = None,
    log: str | None = None,
    axes: Axes | None = None,
) -> Figure:
    """Draw a measure against each sweep's first parameter, as Sutton and Barto's Figure 2.6.

    There is a line for each combination of the other parameters.

    Args:
        sweeps: What `bandits.sweep` or `learning.sweep` returned, or several sweeps by name.
        path: A .png, .svg or .pdf file to write.
        measure: A column of the sweep's `summary()`. By default, the average reward or return.
        log: "x", "y", "xy" or "", for the axes that are logarithmic. By default x is, if its values lie far apart.
        axes: Matplotlib axes to draw on, in place of a new figure.

    >>> from fastrl import bandits, plot
    >>> grid = {"epsilon": [0.05, 0.1, 0.2]}
    >>> study = bandits.sweep(bandits.Gaussian(10), bandits.EpsilonGreedy, grid, runs=20, steps=50)
    >>> plot.parameter_study(study).axes[0].get_xlabel()
    'epsilon'
    """
    by_name: Any = {"": sweeps} if hasattr(sweeps, "settings") else sweeps
    if not by_name or not all(any(getattr(sweep, "settings", {}).values()) for sweep in by_name.values()):
        raise ModelError("a parameter study needs the result of bandits.sweep or learning.sweep")
    first = next(iter(next(iter(by_name.values())).values())).summary()
    measure = measure or next(iter(first))
    if f"{measure}_se" not in first:
        raise ModelError(f"measure must be one of {[name for name in first if f'{name}_se' in first]}, not {measure!r}")

    figure, (panel,) = new_figure(1, axes)
    curves = [curve for name, sweep in by_name.items() for curve in _lines(name, sweep, measure)]
    for curve in curves:
        draw_band(panel, curve, "o-")
    x = np.concatenate([curve.x for curve in curves])
    if log is None:
        log = "x" if x.dtype.kind == "f" and 0 < _LOG_FROM * x.min() <= x.max() else ""
    if "x" in log:
        panel.set_xscale("log", base=2 if (np.log2(x) % 1 == 0).all() else 10)
    if "y" in log:
        panel.set_yscale("log")
    parameters = dict.fromkeys(next(iter(next(iter(sweep.settings.values())))) for sweep in by_name.values())
    panel.set(xlabel=plain(", ".join(parameters)), ylabel=measure.replace("_", " ").capitalize())
    panel.legend(fontsize="small")
    return finish(figure, path)


def _lines(name: str, sweep: Study[Any], measure: str) -> Iterator[Curve]:
    points: dict[str, list[tuple[Any, float, float]]] = {}
    for key, setting in sweep.settings.items():
        (parameter, value), *others = setting.items()
        described = ", ".join(f"{other}={_text(amount)}" for other, amount in others) or parameter
        summary = sweep[key].summary()
        point = value, summary[measure], summary[f"{measure}_se"]
        points.setdefault(f"{name} ({described})" if name else described, []).append(point)
    for label, line in points.items():
        are_amounts = all(isinstance(value, Real) and not isinstance(value, bool) for value, _, _ in line)
        values, means, errors = zip(*(sorted(line) if are_amounts else line), strict=True)
        x = np.array(values, float) if are_amounts else np.array([plain(_text(value)) for value in values])
        yield Curve(label, x, np.array(means), np.array(errors), {})


def _text(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)
