"""Pictures of a policy and its values."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.models.labels.labels import Grid
from fastrl.models.model import Model
from fastrl.planning.constrained.solution import ConstrainedSolution
from fastrl.planning.finite_solution import FiniteSolution
from fastrl.planning.solution import AverageSolution, Solution
from fastrl.plot.figures import Destination, finish, new_figure, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap
    from matplotlib.figure import Figure
    from matplotlib.image import AxesImage

# The most that stay legible on one panel.
_MOST_STATE_NAMES = 20
_MOST_ACTION_NAMES = 13
_MOST_LARGE_DOTS = 200
_MOST_MIXED_ACTIONS = 10

Result = Solution | FiniteSolution | ConstrainedSolution


def solution(result: Result, path: Destination = None) -> Figure:
    """Draw the policy and the values side by side, as `policy` and `values` do.

    A policy that mixes a few actions, along one axis of states, is drawn as their probabilities.

    Args:
        result: What a solver returned. Of a finite horizon it draws the first period, or pass a `stage(time)`.
        path: A .png, .svg or .pdf file to write.

    >>> from fastrl import plot, problems, solve
    >>> figure = plot.solution(solve(problems.recycling_robot()))
    >>> [panel.get_title() for panel in figure.axes]
    ['Policy', 'Value']
    """
    result = _one_period(result)
    figure, (left, right) = new_figure(2)
    is_on_plane = len(getattr(result.model.state_labels, "shape", ())) >= 2
    if hasattr(result, "probabilities") and not is_on_plane and result.model.n_actions <= _MOST_MIXED_ACTIONS:
        _draw_probabilities(left, result.model, result.probabilities)
    else:
        policy(result, axes=left)
    values(result, axes=right)
    return finish(figure, path)


def values(result: Result, path: Destination = None, *, axes: Axes | None = None) -> Figure:
    """Draw the values, or under average reward the bias: as a map on a grid, and otherwise as dots.

    A grid of more than two axes is cut through the middle of the rest.

    Args:
        result: What a solver returned. Of a finite horizon it draws the first period, or pass a `stage(time)`.
        path: A .png, .svg or .pdf file to write.
        axes: Matplotlib axes to draw on, in place of a new figure.

    >>> from fastrl import plot, problems, solve
    >>> figure = plot.values(solve(problems.gridworld()))
    >>> figure.axes[0].images[0].get_array().shape
    (5, 5)
    """
    result = _one_period(result)
    figure, (panel,) = new_figure(1, axes)
    if isinstance(result, AverageSolution):  # the gain is mostly flat
        title = "Bias"
        by_state = result.bias
    else:
        title = "Cost" if result.model.minimize else "Value"
        by_state = result.values
    image = _draw_by_state(panel, result.model, by_state, title, cmap="viridis")
    if image is not None:
        figure.colorbar(image, ax=panel)
    return finish(figure, path)


def policy(result: Result, path: Destination = None, *, axes: Axes | None = None) -> Figure:
    """Draw the action in each state: as a map on a grid, and otherwise as dots.

    A grid of more than two axes is cut through the middle of the rest.

    Args:
        result: What a solver returned. Of a finite horizon it draws the first period, or pass a `stage(time)`.
        path: A .png, .svg or .pdf file to write.
        axes: Matplotlib axes to draw on, in place of a new figure.

    >>> from fastrl import plot, problems, solve
    >>> figure = plot.policy(solve(problems.recycling_robot()))
    >>> [label.get_text() for label in figure.axes[0].get_yticklabels()]
    ['search', 'recharge']
    """
    result = _one_period(result)
    figure, (panel,) = new_figure(1, axes)
    # Only the actions in use get a place on the scale.
    used, ranks = np.unique(result.policy, return_inverse=True)
    names = [result.model.action_labels[int(action)] for action in used]
    colours = _action_colours(names)
    image = _draw_by_state(panel, result.model, ranks, "Policy", cmap=colours, vmin=-0.5, vmax=len(used) - 0.5)
    scale = panel if image is None else figure.colorbar(image, ax=panel).ax
    evenly_spaced = np.linspace(0, len(used) - 1, min(len(used), _MOST_ACTION_NAMES))
    ticks = np.unique(evenly_spaced.round().astype(int))
    scale.yaxis.set_ticks(ticks, [plain(names[tick]) for tick in ticks])
    return finish(figure, path)


def _one_period(result: Result) -> Solution | ConstrainedSolution:
    if isinstance(result, Solution):
        result.require_whole()
    return result.stage(0) if isinstance(result, FiniteSolution) else result


def _draw_probabilities(panel: Axes, model: Model, probabilities: Floats) -> None:
    _draw_by_state(panel, model, probabilities, "Probability of each action")
    panel.legend(panel.lines, [plain(label) for label in model.action_labels])


def _action_colours(names: list[object]) -> Colormap:
    """A gradient for amounts, and distinct colours for names, as long as there are enough."""
    from matplotlib import colormaps
    from matplotlib.colors import ListedColormap

    distinct = colormaps["tab10"]
    are_amounts = all(isinstance(name, int | float) for name in names)
    if are_amounts or len(names) > distinct.N:
        return ListedColormap(colormaps["coolwarm"](np.linspace(0, 1, len(names))))
    return ListedColormap(distinct(np.arange(len(names))))


def _draw_by_state(panel: Axes, model: Model, by_state: Floats | Ints, title: str, **colours: Any) -> AxesImage | None:
    """Returns the image, or None where the states form no plane."""
    states = model.state_labels
    panel.locator_params(axis="x", integer=True)
    if isinstance(states, Grid) and len(states.shape) >= 2:
        return _draw_map(panel, states, by_state, title, **colours)
    _draw_dots(panel, model, by_state, title)
    return None


def _draw_dots(panel: Axes, model: Model, by_state: Floats | Ints, title: str) -> None:
    states = model.state_labels
    if model.n_states <= _MOST_LARGE_DOTS:
        panel.plot(by_state, "o", markersize=4)
    else:
        panel.plot(by_state, ".", markersize=1, rasterized=True)  # or a vector file would be huge
    panel.set(title=title, xlabel=plain(states.axes[0]) if isinstance(states, Grid) else "state")
    if states.names is not None and model.n_states <= _MOST_STATE_NAMES:
        panel.set_xticks(range(model.n_states), [plain(name) for name in states], rotation=30)


def _draw_map(panel: Axes, grid: Grid, by_state: Floats | Ints, title: str, **colours: Any) -> AxesImage:
    vertical, horizontal, *other_axes = map(plain, grid.axes)
    middle = [size // 2 for size in grid.shape[2:]]
    whole: Any = grid.spread(by_state.astype(float), np.nan)
    plane = whole[:, :, *middle]
    if other_axes:
        title += " at " + ", ".join(f"{axis} = {at}" for axis, at in zip(other_axes, middle, strict=True))
    panel.set(title=title, ylabel=vertical, xlabel=horizontal)
    panel.locator_params(axis="y", integer=True)
    panel.set_facecolor("0.15")  # shows through the cells that are no state
    return panel.imshow(
        plane,
        origin="lower" if grid.cells is None else "upper",  # a maze reads from the top
        aspect="auto",
        interpolation="nearest",
        **colours,
    )
