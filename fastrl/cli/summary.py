"""What `fastrl solve` prints."""

from __future__ import annotations

import math
import shutil
from typing import Any

import numpy as np

from fastrl import AverageSolution, Grid, LogitSolution, RobustSolution, Solution
from fastrl.cli.printing import print_table, printable
from fastrl.core.arrays import Ints
from fastrl.models.model import Model

# A policy is shown only where it fits on a screen.
_MOST_GRID_ROWS = 45
_MOST_GRID_COLUMNS = 200
_MOST_LISTED_STATES = 22
MOST_STATES_SHOWN = _MOST_GRID_ROWS * _MOST_GRID_COLUMNS
_WIDTH_WITHOUT_TERMINAL = 100

_ARROWS = {"up": "^", "down": "v", "left": "<", "right": ">"}


def summarize(solution: Solution, seconds: float, horizon: int | None) -> dict[str, Any]:
    """The facts that `--json` prints."""
    model = solution.model
    criterion = _criterion(solution, horizon)
    return {
        "states": model.n_states,
        "actions": model.n_actions,
        "criterion": criterion,
        "discount": 1.0 if criterion == "average" else model.discount,
        "horizon": horizon,
        "logit": solution.scale if isinstance(solution, LogitSolution) else None,
        "robust": float(solution.radius) if isinstance(solution, RobustSolution) else None,
        "method": solution.method,
        "iterations": solution.iterations,
        "backups": solution.backups,
        "seconds": seconds,
        "error_bound": solution.error_bound,
        "first": _state_summary(solution, model.state_labels[0]),
        "last": _state_summary(solution, model.state_labels[-1]),
    }


def _criterion(solution: Solution, horizon: int | None) -> str:
    if isinstance(solution, AverageSolution):
        return "average"
    if horizon is not None:
        return "finite"
    if solution.model.discount == 1:
        return "total"
    return "discounted"


def _state_summary(solution: Solution, label: object) -> dict[str, Any]:
    return {"state": label, **solution[label]._asdict()}


def print_summary(summary: dict[str, Any], model: Model, policy: Ints, tol: float) -> None:
    if summary["criterion"] == "average":
        quantity = "Gain"
        objective = "average cost" if model.minimize else "average reward"
    else:
        quantity = "Cost" if model.minimize else "Value"
        objective = f"discount {summary['discount']:.12g}"
        if model.tick:
            objective = f"interest {(1 - model.discount) / model.tick:.6g}"
        if summary["horizon"] is not None:
            objective += f", horizon {summary['horizon']:,}"
        for name, words in ("logit", "logit scale"), ("robust", "worst case within"):
            if summary[name] is not None:
                objective += f", {words} {summary[name]:g}"
    rows = [
        ["Size", f"{summary['states']:,} states, {summary['actions']:,} actions, {objective}"],
        ["Method", f"{summary['method'].replace('_', ' ')}, {summary['iterations']:,} iterations"],
        ["Time", f"{summary['seconds']:.2f} s"],
        ["Error bound", f"{summary['error_bound']:.2g}"],
    ]
    for end in summary["first"], summary["last"]:
        rows.append([f"{quantity} of {end['state']}", _format_value(end["value"], tol)])
    print_table(rows, left=2)
    for line in _policy_lines(model, policy):
        print(line)


def _format_value(value: float, tol: float) -> str:
    """One digit fewer than the tolerance asks for, and two decimals at least."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    digits = max(3, round(-math.log10(tol)) - 1)
    exponent = math.floor(math.log10(abs(value)))
    if not -5 < exponent < 9:
        return f"{value:.{digits + 1}e}"
    decimals = max(2, digits - exponent - 1)
    return f"{value:.{decimals}f}"


def _policy_lines(model: Model, policy: Ints) -> list[str]:
    """The policy as a grid or a list, or nothing where it does not fit."""
    states = model.state_labels
    if isinstance(states, Grid) and len(states.shape) == 2:
        if model.n_states <= MOST_STATES_SHOWN:
            return _policy_grid(states, _action_names(model, policy))
    elif model.n_states <= _MOST_LISTED_STATES:
        return _policy_list([printable(state) for state in states], _action_names(model, policy))
    return []


def _action_names(model: Model, policy: Ints) -> list[str]:
    return [printable(model.action_labels[int(action)]) for action in policy]


def _policy_list(states: list[str], actions: list[str]) -> list[str]:
    width = max(map(len, states))
    lines = [f"{state:>{width}}  {action}" for state, action in zip(states, actions, strict=True)]
    return ["", "Policy", *lines]


def _policy_grid(grid: Grid, actions: list[str]) -> list[str]:
    symbols = np.array([_ARROWS.get(action, action) for action in actions])
    rows = grid.spread(symbols, "#").tolist()
    if grid.cells is None:  # not a map: the coordinates mean something, so show them
        header = ["", *map(str, range(grid.shape[1]))]
        rows = [header] + [[str(number), *row] for number, row in enumerate(rows)]
    width = max(len(cell) for row in rows for cell in row)
    lines = [" ".join(cell.rjust(width) for cell in row) for row in rows]
    screen_width = shutil.get_terminal_size((_WIDTH_WITHOUT_TERMINAL, 0)).columns
    if len(lines) > _MOST_GRID_ROWS or len(lines[0]) > screen_width:
        return []
    down, across = map(printable, grid.axes)
    return ["", f"Policy ({down} down, {across} across)", *lines]
