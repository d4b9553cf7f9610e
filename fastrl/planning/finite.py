"""Finite horizons, by backward induction. Only rounding can go wrong, and the bounds account for it."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any, Unpack

import numpy as np

from fastrl.core.arrays import UNIT, Floats, Ints, whole_number
from fastrl.core.errors import ConvergenceError, ModelError
from fastrl.core.memory import require_memory
from fastrl.models.protocol import Bellman, Model
from fastrl.planning.bounds import accept_rounding, width_suffices, within_tolerance
from fastrl.planning.driver import check_model, in_users_sense, open_bellman, proved
from fastrl.planning.options import Options, Progress, Settings, values_by_state
from fastrl.planning.search import OVERFLOW, Bounds
from fastrl.planning.solution import FiniteSolution


def solve_finite(
    model: Model, horizon: int, terminal: Any = 0.0, *, keep: str = "all", **options: Unpack[Options]
) -> FiniteSolution:
    """The best expected sum of `horizon` rewards, discounted as the model says, plus the last state's `terminal` value.

    Args:
        keep: "all", or "first" to keep only row 0, so that memory does not grow with the horizon.
        options: As for `solve`, less the warm starts. `tol` applies to row 0; every row's bounds hold.
    """
    settings, horizon = Settings.read(options), whole_number(horizon, "horizon", 0)
    check_model(model)
    if keep not in ("all", "first"):
        raise ModelError(f'keep must be "all" or "first", not {keep!r}')
    for name in options.keys() & {"initial", "initial_policy"}:
        raise ModelError(f"backward induction takes no {name}; for the values at the end, pass terminal=")
    if settings.device == "mpi":
        raise ModelError('device="mpi" solves only infinite-horizon, discounted models')
    if settings.checkpoint is not None:
        raise ModelError("backward induction takes no checkpoint; solve in parts, passing values[0] on as terminal=")
    kept, size = horizon + 1 if keep == "all" else 1, model.n_states
    require_memory(32 * kept * size, f"keeping {kept:,} stages of {size:,} states", 'pass keep="first"')
    last = model.sign * values_by_state(model, terminal, "terminal")
    bellman, started, backups = open_bellman(model, settings), time.monotonic(), 0
    space, tables, actions = bellman.space, np.empty((3, kept, size)), np.empty((min(kept, horizon), size), np.int64)
    for by_state in False, True:  # one allowance for all states is three times as fast, and nearly always enough
        for done, (values, below, above, policy, switched) in enumerate(_stages(bellman, last, horizon, by_state)):
            backups += size * (1 + 2 * by_state) * (done > 0)
            if (row := horizon - done) < kept:
                tables[:, row] = space.collect(values)
                tables[1, row] -= space.collect(below) if by_state else below
                tables[2, row] += space.collect(above) if by_state else above
                if done:
                    actions[row] = bellman.action_ids(space.collect(policy))
            if done:
                width = space.max((below + above).max()) if by_state else below + above
                views = (
                    lambda v=values: model.sign * space.fetch(v),
                    lambda p=policy: bellman.action_ids(space.fetch(p)),
                )
                _pause(
                    settings,
                    Progress(done, width, 0.0, switched, backups, space.max(time.monotonic() - started), *views),
                    row,
                )
        if not by_state and width_suffices(bellman, values, 0.0, below + above, settings.tol):
            failure = ""
            break
    else:
        bounds = Bounds(values, values - below, values + above, space.max((below + above).max()))
        failure = (
            ""
            if within_tolerance(space, bounds, settings.tol)
            else accept_rounding(space, bounds, settings.tol).failure
        )
    width = float((tables[2, 0] - tables[1, 0]).max())
    return proved(
        FiniteSolution(model, horizon, *in_users_sense(model, *tables), actions, width, backups), failure, settings
    )


def _stages(
    bellman: Bellman, last: Floats, horizon: int, by_state: bool
) -> Iterator[tuple[Floats, Any, Any, Ints, int]]:
    """From the end backwards: values, how far the truth may lie below and above them, the policy and its changes."""
    space, rounding, policy = bellman.space, bellman.rounding, bellman.first_policy()
    values, spare, error = space.place(last), space.zeros(), 0.0
    lower = upper = values.copy() if by_state else values
    exact = space.zeros() if by_state else 0.0
    yield values, exact, exact, policy, 0
    for _ in range(horizon):
        change = bellman.improve(values, spare, policy)
        values, spare = spare, values
        if not change.magnitude < 1e305:
            raise ModelError(OVERFLOW)
        if not by_state:
            error = (bellman.discount * error + rounding.allowance(change.magnitude)) * (1 + 4 * UNIT)
            outward = error + 4 * UNIT * (change.magnitude + error)
            yield values, outward, outward, policy, change.switched
            continue
        bellman.fix(policy)(lower - rounding.margin(lower, space), spare)
        lower = spare - rounding.margin(spare, space)
        bellman.improve(upper + rounding.margin(upper, space), spare, policy.copy())
        upper = spare + rounding.margin(spare, space)
        slack = 4 * UNIT * (abs(lower) + abs(upper))
        yield values, abs(values - lower) + slack, abs(upper - values) + slack, policy, change.switched


def _pause(settings: Settings, progress: Progress, left: int) -> None:
    if settings.callback is not None:
        settings.callback(progress)
    for name, used in ("max_iterations", progress.iteration), ("time_limit", progress.seconds):
        if left and (limit := getattr(settings, name)) is not None and used >= limit:
            raise ConvergenceError(f"backward induction reached {name}={limit:g} with {left:,} stages left; raise that")
