"""What `fastrl solve` prints."""

from __future__ import annotations

import math
import shutil
import sys
from typing import Any

import numpy as np

from fastrl.cli.common import print_table, printable
from fastrl.core.arrays import Ints
from fastrl.models.labels import Grid
from fastrl.models.model import Model
from fastrl.planning.solution import AverageSolution, Solution

_MOST_ROWS = 45
MOST_STATES_SHOWN = 200 * _MOST_ROWS
_ARROWS = {"up": "^", "down": "v", "left": "<", "right": ">"}


def summarize(solution: Solution, seconds: float, horizon: int | None) -> dict[str, Any]:
    model, average = solution.model, isinstance(solution, AverageSolution)
    criterion = "average" if average else "finite" if horizon else "total" if model.discount == 1 else "discounted"
    ends = {"first": model.state_labels[0], "last": model.state_labels[-1]}
    return {
        "states": model.n_states,
        "actions": model.n_actions,
        "criterion": criterion,
        "discount": 1.0 if average else model.discount,
        "horizon": horizon,
        "method": solution.method,
        "iterations": solution.iterations,
        "backups": solution.backups,
        "seconds": seconds,
        "error_bound": solution.error_bound,
    } | {end: {"state": label, **solution[label]._asdict()} for end, label in ends.items()}


def print_summary(summary: dict[str, Any], model: Model, policy: Ints, tol: float) -> None:
    word, bound = "Cost" if model.minimize else "Value", summary["error_bound"]
    aim = f"discount {summary['discount']:.12g}" + (f", horizon {summary['horizon']:,}" if summary["horizon"] else "")
    if summary["criterion"] == "average":
        word, aim = "Gain", "average cost" if model.minimize else "average reward"
    rows = [
        ["Size", f"{summary['states']:,} states, {summary['actions']:,} actions, {aim}"],
        ["Method", f"{summary['method'].replace('_', ' ')}, {summary['iterations']:,} iterations"],
        ["Time", f"{summary['seconds']:.2f} s"],
        ["Error bound", f"{bound:.2g}"],
        *([f"{word} of {end['state']}", _digits(end["value"], tol)] for end in (summary["first"], summary["last"])),
    ]
    print_table(rows, left=2)
    sys.stdout.write(_policy_picture(model, policy))


def _digits(value: float, tol: float) -> str:
    """One digit fewer than the tolerance asks for, and two decimals at least."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    size, digits = math.floor(math.log10(abs(value))), max(3, round(-math.log10(tol)) - 1)
    return f"{value:.{max(2, digits - size - 1)}f}" if -5 < size < 9 else f"{value:.{digits + 1}e}"


def _policy_picture(model: Model, policy: Ints) -> str:
    """The policy as a grid or a list, or nothing where it does not fit."""
    grid = model.state_labels
    plane = isinstance(grid, Grid) and len(grid.shape) == 2
    if model.n_states > (MOST_STATES_SHOWN if plane else _MOST_ROWS // 2):
        return ""
    names = [printable(model.action_labels[int(action)]) for action in policy]
    if not (plane and isinstance(grid, Grid)):
        states = [printable(label) for label in grid]
        width = max(map(len, states))
        return "\nPolicy\n" + "".join(f"{state:>{width}}  {name}\n" for state, name in zip(states, names, strict=True))
    cells = grid.spread(np.array([_ARROWS.get(name, name) for name in names]), "#").tolist()
    if grid.cells is None:  # coordinates mean something here, so show them
        cells = [["", *map(str, range(grid.shape[1]))], *([str(row), *line] for row, line in enumerate(cells))]
    width = max(len(cell) for line in cells for cell in line)
    lines = [" ".join(cell.rjust(width) for cell in line) for line in cells]
    if len(lines) > _MOST_ROWS or len(lines[0]) > shutil.get_terminal_size((100, 0)).columns:
        return ""
    return f"\nPolicy ({printable(grid.axes[0])} down, {printable(grid.axes[1])} across)\n" + "\n".join(lines) + "\n"
