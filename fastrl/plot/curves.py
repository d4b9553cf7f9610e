"""Curves of experiments, with 95% confidence bands."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.plot.figures import Destination, finish, new_figure, plain

if TYPE_CHECKING:  # so that drawing a solution loads neither kind of experiment
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from fastrl.bandits.results import Comparison, Result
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
}

_MOST_POINTS = 4000  # of one curve: several to a pixel
_STANDARD_ERRORS = 1.96  # either side of the mean, for 95% of a normal distribution


def bandits(
    results: Result | Mapping[str, Result],
    path: Destination = None,
    *,
    curves: Sequence[str] = _BANDIT_CURVES,
    axes: Axes | None = None,
) -> Figure:
    """Draw a panel for each of `curves`, with a line per agent: the mean ± 1.96 standard errors.

    Args:
        results: What `bandits.simulate` or `bandits.compare` returned, or results by name.
        path: A .png, .svg or .pdf file to write.
        curves: Any of "mean_reward", "optimal_fraction" and "regret".
        axes: Matplotlib axes to draw on, in place of a new figure. Only the first curve is drawn.

    >>> from fastrl import bandits, plot
    >>> result = bandits.simulate(bandits.Gaussian(10), bandits.EpsilonGreedy(0.1), runs=20, steps=50)
    >>> figure = plot.bandits(result, curves=["regret"])
    >>> figure.axes[0].get_ylabel()
    'Cumulative regret'
    """
    unknown = set(curves) - set(_BANDIT_CURVES)
    if unknown:
        raise ModelError(f"curves must be among {_BANDIT_CURVES}, not {unknown}")
    if not isinstance(results, Mapping):
        results = {results.agent: results}
    figure, panels = new_figure(len(curves), axes)
    for panel, curve in zip(panels, curves, strict=False):
        for name, result in results.items():
            _draw_band(panel, result.steps, getattr(result, curve), getattr(result, f"{curve}_se"), name)
        panel.set(xlabel="Step", ylabel=_BANDIT_TITLES[curve])
    panels[-1].legend(fontsize="small")
    return finish(figure, path)


def learning(
    fits: Fit | Mapping[str, Fit],
    path: Destination = None,
    *,
    curves: Sequence[str] | None = None,
    axes: Axes | None = None,
) -> Figure:
    """Draw a panel for each of `curves`, with a line per fit: the mean ± 1.96 standard errors.

    Args:
        fits: What a learner returned, or several fits by name.
        path: A .png, .svg or .pdf file to write.
        curves: Any of "returns", "lengths", "errors" and "rewards". By default, those of returns
            and errors that every fit has, or else rewards.
        axes: Matplotlib axes to draw on, in place of a new figure. Only the first curve is drawn.

    >>> from fastrl import learning, plot, problems
    >>> fit = learning.q_learning(problems.cliff_walking(), episodes=20, runs=5)
    >>> [panel.get_ylabel() for panel in plot.learning(fit).axes]
    ['Return', 'RMS error of the values']
    """
    if not isinstance(fits, Mapping):
        fits = {fits.method: fits}
    curves = curves or _default_curves(list(fits.values()))
    figure, panels = new_figure(len(curves), axes)
    for panel, curve in zip(panels, curves, strict=False):
        for name, fit in fits.items():
            x, mean, error = fit.curve(curve)
            _draw_band(panel, x, mean, error, name)
        unit = "episode" if curve in ("returns", "lengths") else fit.unit
        panel.set(xlabel=unit.capitalize(), ylabel=_LEARNING_TITLES[curve])
    panels[-1].legend(fontsize="small")
    return finish(figure, path)


def _default_curves(fits: list[Fit]) -> list[str]:
    curves = []
    for name in "returns", "errors":
        if all(np.size(getattr(fit, name)) > 1 for fit in fits):
            curves.append(name)
    return curves or ["rewards"]


def parameter_study(
    sweeps: Comparison | Mapping[str, Comparison],
    path: Destination = None,
    *,
    axes: Axes | None = None,
) -> Figure:
    """Draw the average reward against each sweep's first parameter, as Sutton and Barto's Figure 2.6.

    Args:
        sweeps: What `bandits.sweep` returned, or several sweeps by name.
        path: A .png, .svg or .pdf file to write.
        axes: Matplotlib axes to draw on, in place of a new figure.

    >>> from fastrl import bandits, plot
    >>> grid = {"epsilon": [0.05, 0.1, 0.2]}
    >>> study = bandits.sweep(bandits.Gaussian(10), bandits.EpsilonGreedy, grid, runs=20, steps=50)
    >>> plot.parameter_study(study).axes[0].get_xlabel()
    'epsilon'
    """
    from fastrl.bandits.results import Comparison

    if isinstance(sweeps, Comparison):
        sweeps = {"": sweeps}
    figure, (panel,) = new_figure(1, axes)
    parameters = []
    for name, sweep in sweeps.items():
        if not sweep.settings:
            raise ModelError("a parameter study needs the result of bandits.sweep")
        table = sweep.summary()
        parameter = table.columns[1]  # the first is the agent's name
        parameters.append(parameter)
        _draw_band(
            panel,
            table[parameter].to_numpy(),
            table["average_reward"].to_numpy(),
            table["average_reward_se"].to_numpy(),
            label=f"{name} ({parameter})" if name else parameter,
            style="o-",
        )
    if min(np.min(line.get_xdata()) for line in panel.lines) > 0:
        panel.set_xscale("log", base=2)
    panel.set(xlabel=plain(", ".join(dict.fromkeys(parameters))), ylabel="Average reward")
    panel.legend(fontsize="small")
    return finish(figure, path)


def _draw_band(panel: Axes, x: Ints | Floats, mean: Floats, error: Floats, label: str, style: str = "-") -> None:
    stride = max(1, math.ceil(len(x) / _MOST_POINTS))
    x = x[::stride]
    mean = mean[::stride]
    margin = _STANDARD_ERRORS * error[::stride]
    (line,) = panel.plot(x, mean, style, linewidth=1.1, label=plain(label))
    panel.fill_between(x, mean - margin, mean + margin, color=line.get_color(), alpha=0.25, linewidth=0)
