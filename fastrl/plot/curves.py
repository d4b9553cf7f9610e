"""Curves of experiments, with 95% confidence bands."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fastrl.core.errors import ModelError
from fastrl.plot.bands import Curve, draw_curves
from fastrl.plot.figures import Destination, finish, new_figure

if TYPE_CHECKING:  # so that drawing a solution loads neither kind of experiment
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from fastrl.bandits.results import Result
    from fastrl.learning import Fit

_BANDIT_TITLES = {
    "mean_reward": "Mean reward",
    "optimal_fraction": "Share of optimal pulls",
    "regret": "Cumulative regret",
}
_BANDIT_CURVES = tuple(_BANDIT_TITLES)
_LEARNING_TITLES = {
    "returns": "Return",
    "lengths": "Steps",
    "errors": "RMS error of the values",
    "rewards": "Reward per step",
    "regret": "Cumulative regret",
}
_NEVER_NOISY = ("regret", "errors")


def bandits(
    results: Result | Mapping[str, Result],
    path: Destination = None,
    *,
    curves: Sequence[str] = _BANDIT_CURVES,
    smooth: int | None = None,
    log: str = "",
    axes: Axes | None = None,
) -> Figure:
    """Draw a panel for each of `curves`, with a line per agent: the mean ± 1.96 standard errors.

    Any `regret_quantiles` are dotted.

    Args:
        results: What `bandits.simulate` or `bandits.compare` returned, or results by name.
        path: A .png, .svg or .pdf file to write.
        curves: Any of "mean_reward", "optimal_fraction" and "regret".
        smooth: Draw the means of this many points at a time; 1 draws every point. By default, long curves
            that are mostly noise are smoothed, and their axis says so. Regret is never smoothed.
        log: "x", "y" or "xy", for the axes that are logarithmic.
        axes: Matplotlib axes to draw on, in place of a new figure. Only the first curve is drawn.

    >>> from fastrl import bandits, plot
    >>> result = bandits.simulate(bandits.Gaussian(10), bandits.EpsilonGreedy(0.1), runs=20, steps=50)
    >>> figure = plot.bandits(result, curves=["regret"])
    >>> figure.axes[0].get_ylabel()
    'Cumulative regret'
    """
    curves = _checked(curves, _BANDIT_TITLES)
    if not isinstance(results, Mapping):
        results = {results.agent: results}
    figure, panels = new_figure(len(curves), axes)
    for panel, curve in zip(panels, curves, strict=False):
        lines = [
            Curve(
                name,
                result.steps,
                getattr(result, curve),
                getattr(result, f"{curve}_se"),
                result.regret_quantiles if curve == "regret" else {},
            )
            for name, result in results.items()
        ]
        draw_curves(panel, lines, "step", _BANDIT_TITLES[curve], 1 if curve == "regret" else smooth, log)
    panels[-1].legend(fontsize="small")
    return finish(figure, path)


def learning(
    fits: Fit | Mapping[str, Fit],
    path: Destination = None,
    *,
    curves: Sequence[str] | None = None,
    smooth: int | None = None,
    log: str = "",
    axes: Axes | None = None,
) -> Figure:
    """Draw a panel for each of `curves`, with a line per fit: the mean ± 1.96 standard errors.

    Where the first few episodes would flatten all the rest, they run off the axis, and the panel says how far.

    Args:
        fits: What a learner or `learning.compare` returned, or several fits by name.
        path: A .png, .svg or .pdf file to write.
        curves: Any of "returns", "lengths", "errors", "rewards" and "regret". By default the returns, or
            else the rewards, and the errors if any fit has them.
        smooth, log: As for `bandits`.
        axes: Matplotlib axes to draw on, in place of a new figure. Only the first curve is drawn.

    >>> from fastrl import learning, plot, problems
    >>> fit = learning.q_learning(problems.cliff_walking(), episodes=20, runs=5)
    >>> [panel.get_ylabel() for panel in plot.learning(fit).axes]
    ['Return', 'RMS error of the values']
    """
    if not isinstance(fits, Mapping):
        fits = {fits.method: fits}
    curves = _checked(curves or _default_curves(list(fits.values())), _LEARNING_TITLES)
    figure, panels = new_figure(len(curves), axes)
    for panel, curve in zip(panels, curves, strict=False):
        having = {name: fit for name, fit in fits.items() if getattr(fit, curve) is not None} or fits
        units = {fit.unit_of(curve) for fit in having.values()}
        if len(units) > 1:
            raise ModelError(f"some of these fits count their {curve} by episode and some by step; draw them apart")
        lines = [Curve(name, *fit.curve(curve), {}) if name in having else None for name, fit in fits.items()]
        window = 1 if curve == "regret" or (curve in _NEVER_NOISY and smooth is None) else smooth
        draw_curves(
            panel,
            lines,
            units.pop(),
            _LEARNING_TITLES[curve],
            window,
            log,
            cuts_start=curve in ("returns", "lengths", "rewards"),
        )
    max(reversed(panels), key=lambda panel: len(panel.get_legend_handles_labels()[1])).legend(fontsize="small")
    return finish(figure, path)


def _checked(curves: Sequence[str], known: Mapping[str, str]) -> list[str]:
    names = [curves] if isinstance(curves, str) else list(curves)
    unknown = set(names) - set(known)
    if unknown or not names:
        raise ModelError(f"curves must be among {tuple(known)}, not {unknown or names}")
    return names


def _default_curves(fits: list[Fit]) -> list[str]:
    earned = (
        "returns"
        if all(fit.returns.shape[1] > 1 and np.isfinite(fit.returns[:, 1]).all() for fit in fits)
        else "rewards"
    )
    return [earned, "errors"] if any(fit.errors is not None for fit in fits) else [earned]
