"""Drawing means with their bands on one panel, so that neither noise nor a wild start hides them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastrl.core.arrays import Floats, Ints, whole_number
from fastrl.core.errors import ModelError
from fastrl.plot.figures import plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STANDARD_ERRORS = 1.96  # either side of the mean, for 95% of a normal distribution
_MOST_POINTS = 4000  # of one curve: several to a pixel
_SMOOTH_POINTS = 100  # that a noisy curve is brought down to
_LEAST_TO_SMOOTH = 400  # points
_NOISY = 0.025  # of a curve's range: a typical jump from one point to the next
_START = 0.05  # the share of a curve that may run off the axis,
_FLATTENING = 3.0  # if with it the axis would be this many times as long
_FIRST_SHARE = 20  # of the full window, that the first one has
_GROWTH = 1.1  # of a smoothed curve's first windows, which keeps its early rise in sight


class Curve(NamedTuple):
    name: str
    x: Ints | Floats
    mean: Floats
    error: Floats
    quantiles: Mapping[float, Floats]


def draw_curves(
    panel: Axes,
    curves: Sequence[Curve | None],
    unit: str,
    title: str,
    smooth: int | None,
    log: str,
    cuts_start: bool = False,
) -> None:
    """None keeps a colour's place, so that a name has the same one on each panel."""
    if set(log or "") - set("xy"):
        raise ModelError(f'log must be "x", "y" or "xy", not {log!r}')
    present = [curve for curve in curves if curve is not None]
    window = (
        max(_window(curve, _START * cuts_start) for curve in present)
        if smooth is None
        else whole_number(smooth, "smooth")
    )
    drawn = []
    for curve in curves:
        if curve is None:
            panel.plot([], [])
            continue
        drawn.append(
            _smoothed(curve, window, grows=smooth is None) if window > 1 else _thinned(curve, "x" in (log or ""))
        )
        draw_band(panel, drawn[-1], "o" if len(curve.x) == 1 else "-")

    span = window * max(int(np.diff(curve.x[:2]).max(initial=1)) for curve in present)
    note = f" (means of {'up to ' * (smooth is None)}{span:,} {unit}s)" if window > 1 else ""
    panel.set(xlabel=unit.capitalize() + note, ylabel=title)
    for axis in log or "":
        if axis == "y" and not any((curve.mean > 0).any() for curve in present):
            panel.set_yscale("symlog")
        else:
            panel.set(**{f"{axis}scale": "log"})
    if cuts_start and "y" not in (log or ""):
        _cut_wild_start(panel, drawn)


def draw_band(panel: Axes, curve: Curve, style: str = "-") -> None:
    margin = _STANDARD_ERRORS * curve.error
    (line,) = panel.plot(curve.x, curve.mean, style, linewidth=1.1, label=plain(curve.name))
    colour = line.get_color()
    panel.fill_between(curve.x, curve.mean - margin, curve.mean + margin, color=colour, alpha=0.25, linewidth=0)
    for level, quantile in curve.quantiles.items():
        panel.plot(curve.x, quantile, ":", color=colour, linewidth=1)
        end = curve.x[-1], quantile[-1]
        panel.annotate(
            f"{100 * level:g}%", end, xytext=(2, 0), textcoords="offset points", color=colour, size="x-small"
        )


def _window(curve: Curve, ignored_share: float) -> int:
    later = curve.mean[int(ignored_share * len(curve.mean)) :]
    if len(curve.mean) < _LEAST_TO_SMOOTH:
        return 1
    is_noisy = np.abs(np.diff(later)).mean() > _NOISY * np.ptp(later)
    return len(curve.mean) // _SMOOTH_POINTS if is_noisy or len(later) > _MOST_POINTS else 1


def _smoothed(curve: Curve, window: int, grows: bool) -> Curve:
    """The band stays that of a single point, since neighbouring points are not independent."""
    lengths = [max(1.0, window / _FIRST_SHARE)] if grows else []
    while lengths and lengths[-1] * _GROWTH < window:
        lengths.append(lengths[-1] * _GROWTH)
    early = np.cumsum([0, *map(int, lengths)])
    starts = np.concatenate([early[:-1], np.arange(early[-1], len(curve.x), window)])
    starts = starts[starts <= max(len(curve.x) - window // 2 - 1, 0)]  # a short last window joins the one before
    counts = np.diff(starts, append=len(curve.x))

    def means(numbers: Any) -> Floats:
        return np.add.reduceat(numbers, starts) / counts

    return Curve(curve.name, means(curve.x), means(curve.mean), means(curve.error), {})


def _thinned(curve: Curve, is_log: bool) -> Curve:
    if len(curve.x) <= _MOST_POINTS:
        return curve
    spaced = np.geomspace if is_log else np.linspace
    kept = np.unique(spaced(1, len(curve.x), _MOST_POINTS).round().astype(int)) - 1
    quantiles = {level: quantile[kept] for level, quantile in curve.quantiles.items()}
    return Curve(curve.name, curve.x[kept], curve.mean[kept], curve.error[kept], quantiles)


def _cut_wild_start(panel: Axes, curves: Sequence[Curve]) -> None:
    curves = [curve for curve in curves if len(curve.x)]
    if not curves:
        return
    whole = np.concatenate([curve.mean for curve in curves])
    later = np.concatenate([curve.mean[curve.x > _START * curve.x[-1]] for curve in curves])
    low, high = later.min(), later.max()
    if not 0 < _FLATTENING * (high - low) < np.ptp(whole):
        return
    room = 0.15 * (high - low)
    panel.set_ylim(low - room, high + room)
    farthest = whole[np.abs(whole - np.clip(whole, low, high)).argmax()]
    note = f"The start runs off the axis, to {farthest:,.4g}"
    height, side = (0.01, "bottom") if farthest > high else (0.99, "top")  # the corner that the curves leave empty
    panel.annotate(note, (0.02, height), xycoords="axes fraction", va=side, fontsize="small")
