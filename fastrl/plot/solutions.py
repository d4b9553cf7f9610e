"""Pictures of a policy and its values."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastrl.core.arrays import Floats
from fastrl.models.labels import Grid
from fastrl.models.model import Model
from fastrl.planning.solution import AverageSolution, Solution
from fastrl.plot.figures import Destination, finish, new_figure, plain

_MOST_NAMES = 20


def solution(result: Solution, path: Destination = None) -> Any:
    """The policy and the values side by side. A grid of more than two axes is cut through the middle of the rest."""
    figure, (left, right) = new_figure(2)
    policy(result, axes=left)
    values(result, axes=right)
    return finish(figure, path)


def values(result: Solution, path: Destination = None, *, axes: Any = None) -> Any:
    """The values, as a map on a grid and as a curve otherwise."""
    figure, (axes,) = new_figure(1, axes)
    title, shown = "Cost" if result.model.minimize else "Value", result.values
    if isinstance(result, AverageSolution):  # the gain is mostly flat
        title, shown = "Bias", result.bias
    if (image := _draw(axes, result.model, shown, title, cmap="viridis")) is not None:
        figure.colorbar(image, ax=axes)
    return finish(figure, path)


def policy(result: Solution, path: Destination = None, *, axes: Any = None) -> Any:
    """The action in each state."""
    figure, (axes,) = new_figure(1, axes)
    from matplotlib import colormaps, colors

    used, ranks = np.unique(result.policy, return_inverse=True)
    names = [result.model.action_labels[int(action)] for action in used]
    ordered = all(isinstance(name, int | float) for name in names) or len(used) > 10
    shades = colormaps["coolwarm"](np.linspace(0, 1, len(used))) if ordered else colormaps["tab10"](range(len(used)))
    colours = colors.ListedColormap(shades)
    image = _draw(axes, result.model, ranks, "Policy", cmap=colours, vmin=-0.5, vmax=len(used) - 0.5)
    scale = axes.yaxis if image is None else figure.colorbar(image, ax=axes).ax.yaxis
    ticks = np.unique(np.linspace(0, len(used) - 1, min(len(used), 13)).round().astype(int))
    scale.set_ticks(ticks, [plain(names[tick]) for tick in ticks])
    return finish(figure, path)


def _draw(axes: Any, model: Model, by_state: Floats, title: str, **colours: Any) -> Any:
    """Returns the image, or None where the states form no plane."""
    grid = model.state_labels
    axes.locator_params(axis="x", integer=True)
    if not isinstance(grid, Grid) or len(grid.shape) < 2:
        few = model.n_states <= 200
        axes.plot(by_state, "o" if few else ".", markersize=4 if few else 1, rasterized=not few)
        axes.set(title=title, xlabel=plain(grid.axes[0]) if isinstance(grid, Grid) else "state")
        if grid.names is not None and model.n_states <= _MOST_NAMES:
            axes.set_xticks(range(model.n_states), [plain(name) for name in grid], rotation=30)
        return None
    middle = [size // 2 for size in grid.shape[2:]]
    plane = grid.spread(by_state.astype(float), np.nan)[:, :, *middle]
    cut = ", ".join(f"{plain(axis)} = {at}" for axis, at in zip(grid.axes[2:], middle, strict=True))
    axes.set(title=f"{title} at {cut}" if cut else title, ylabel=plain(grid.axes[0]), xlabel=plain(grid.axes[1]))
    axes.locator_params(axis="y", integer=True)
    axes.set_facecolor("0.15")  # shows through the cells that are no state
    origin = "lower" if grid.cells is None else "upper"  # a map reads from the top
    return axes.imshow(plane, origin=origin, aspect="auto", interpolation="nearest", **colours)
