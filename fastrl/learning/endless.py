"""Refusing a task that has a discount of 1 and pays for ever.

Its estimates would only grow, and favour whatever was updated most.
"""

from __future__ import annotations

import numpy as np

from fastrl.core.arrays import Floats
from fastrl.core.errors import ModelError
from fastrl.learning.experiment import DEFAULT_EPISODE_STEPS, NO_ENDING, Experiment
from fastrl.learning.results import PREFERENCES, Fit
from fastrl.linalg.csr import Rows

_ADVICE = (
    "If episodes should end, check that they can. If the task goes on for ever, it needs a discount below 1: "
    "max_episode_steps alone only interrupts it"
)


def require_finite_values(
    method: str, experiment: Experiment, kind: str, target: Rows | None, exact_values: Floats
) -> None:
    """Before the runs, where a model can tell."""
    environment = experiment.environment
    if not environment.has_no_finite_start(exact_values):
        return
    # A single episode rests on no estimate of its own making, and a policy gradient needs only
    # differences of values.
    if experiment.time_limited and (experiment.episodes == 1 or kind == PREFERENCES):
        return
    if environment.never_ends():
        cause = NO_ENDING
    elif target is not None:
        cause = "this policy may never end an episode"
    else:
        cause = "rewards can go on for ever"
    raise ModelError(f"{method} has no finite values to learn: the discount is 1, and {cause}. {_ADVICE}")


def require_an_end(fit: Fit, experiment: Experiment, waits_for_returns: bool) -> None:
    """After the runs, where only experience can tell. A short run may have had no time to end."""
    ended = ~fit.truncated & ~np.isnan(fit.lengths)
    if ended.any() or (experiment.time_limited and fit.kind == PREFERENCES):
        return
    steps = int(fit.lengths[0].sum()) if experiment.by_episode else experiment.steps
    had_no_return = waits_for_returns and not experiment.time_limited
    seems_endless = experiment.environment.model is None and steps >= DEFAULT_EPISODE_STEPS
    if had_no_return or seems_endless:
        cause = f"the discount is 1, and no episode ended in a run of {steps:,} steps, which may be too short"
        raise ModelError(f"{fit.method} has no finite return to learn from: {cause}. {_ADVICE}")
