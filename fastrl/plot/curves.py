"""Curves of experiments, with 95% confidence bands."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastrl.bandits.results import CURVES, Comparison, Result
from fastrl.core.arrays import Floats
from fastrl.core.errors import ModelError
from fastrl.learning.results import Fit
from fastrl.plot.figures import Destination, finish, new_figure, plain

_TITLES = {"mean_reward": "Mean reward", "optimal_fraction": "Share of optimal pulls", "regret": "Cumulative regret"}
_TITLES |= {"returns": "Return", "lengths": "Steps", "errors": "RMS error of the values", "rewards": "Reward per step"}
_MOST_POINTS = 4000


def band(axes: Any, x: Any, mean: Floats, error: Floats, label: str, style: str = "-") -> None:
    shown = slice(None, None, -(-max(len(x), 1) // _MOST_POINTS))
    x, mean, error = x[shown], mean[shown], error[shown]
    (line,) = axes.plot(x, mean, style, linewidth=1.1, label=plain(label))
    axes.fill_between(x, mean - 1.96 * error, mean + 1.96 * error, color=line.get_color(), alpha=0.25, linewidth=0)


def bandits(
    results: Result | Mapping[str, Result],
    path: Destination = None,
    *,
    curves: Sequence[str] = CURVES,
    axes: Any = None,
) -> Any:
    """A panel for each of `curves`, with a line per agent. Given `axes`, only the first is drawn."""
    if unknown := set(curves) - set(CURVES):
        raise ModelError(f"curves must be among {CURVES}, not {unknown}")
    figure, panels = new_figure(len(curves), axes)
    for panel, curve in zip(panels, curves, strict=False):
        for name, result in ({results.agent: results} if isinstance(results, Result) else results).items():
            band(panel, result.steps, getattr(result, curve), getattr(result, f"{curve}_se"), name)
        panel.set(xlabel="Step", ylabel=_TITLES[curve])
    panels[-1].legend(fontsize="small")
    return finish(figure, path)


def learning(
    fits: Fit | Mapping[str, Fit], path: Destination = None, *, curves: Sequence[str] | None = None, axes: Any = None
) -> Any:
    """A panel for each of `curves` ("returns", "lengths", "errors"), with a line per fit."""
    named = {fits.method: fits} if isinstance(fits, Fit) else fits
    curves = (
        curves
        or [name for name in ("returns", "errors") if all(np.size(getattr(fit, name)) > 1 for fit in named.values())]
        or ["rewards"]
    )
    figure, panels = new_figure(len(curves), axes)
    for panel, curve in zip(panels, curves, strict=False):
        for name, fit in named.items():
            x, mean, error = fit.curve(curve)
            band(panel, x, mean, error, name)
        panel.set(xlabel="Episode" if curve in ("returns", "lengths") else fit.unit.capitalize(), ylabel=_TITLES[curve])
    panels[-1].legend(fontsize="small")
    return finish(figure, path)


def parameter_study(
    sweeps: Comparison | Mapping[str, Comparison], path: Destination = None, *, axes: Any = None
) -> Any:
    """The average reward against the first parameter of each sweep."""
    figure, (axes,) = new_figure(1, axes)
    names = []
    for label, sweep in ({"": sweeps} if isinstance(sweeps, Comparison) else sweeps).items():
        if not sweep.settings:
            raise ModelError("a parameter study needs the result of bandits.sweep")
        table = sweep.summary()
        names.append(table.columns[1])
        x, mean, error = (table[column].to_numpy() for column in (names[-1], "average_reward", "average_reward_se"))
        band(axes, x, mean, error, f"{label} ({names[-1]})" if label else names[-1], "o-")
    if min(min(line.get_xdata()) for line in axes.lines) > 0:
        axes.set_xscale("log", base=2)
    axes.set(xlabel=plain(", ".join(dict.fromkeys(names))), ylabel="Average reward")
    axes.legend(fontsize="small")
    return finish(figure, path)
