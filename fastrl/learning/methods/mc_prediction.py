"""Monte Carlo prediction (Sutton and Barto, sections 5.1, 5.5 and 9.3)."""

from __future__ import annotations

from typing import Any, Unpack

from fastrl.experiments.schedules import Schedule
from fastrl.learning.builder import Builder
from fastrl.learning.experiment import read_experiment
from fastrl.learning.methods.monte_carlo import new_monte_carlo, read_sampling
from fastrl.learning.options import LearnerOptions, takes_options
from fastrl.learning.policies import (
    fixed_policy,
)
from fastrl.learning.results import STATE_VALUES, Fit
from fastrl.learning.training import train


@takes_options()
def mc_prediction(
    env: Any,
    policy: Any = None,
    *,
    first_visit: bool | None = None,
    step_size: Schedule | None = None,
    behavior: Any = None,
    sampling: str = "weighted",
    **options: Unpack[LearnerOptions],
) -> Fit:
    """Average the returns G that follow each state. With `features`, this is gradient Monte Carlo.

        V(S_t) += α [G_t - V(S_t)]

    Off-policy, let W be the product of the importance ratios from step t on. Ordinary sampling
    averages W G, and weighted sampling gives Σ W G / Σ W.

    Args:
        env: A model, a Gymnasium environment or a simulator.
        policy: As for `evaluate_policy`. By default uniform.
        first_visit: Whether only a state's first visit in an episode counts. By default True for a
            table. Features always use every visit.
        step_size: α, as a number or a schedule. By default, sample averages.
        behavior: Follow this policy instead, and learn off-policy.
        sampling: "weighted" or "ordinary" importance sampling, with `behavior`.

    >>> from fastrl import learning, problems
    >>> fit = learning.mc_prediction(problems.random_walk(5), episodes=5000)
    >>> print((6 * fit.values[0, :5]).round())  # the exact values are 1/6 to 5/6
    [1. 2. 3. 4. 5.]
    """
    builder = Builder(read_experiment(env, options))
    off_policy = behavior is not None
    target = builder.environment.policy_rows(policy)
    learner = new_monte_carlo(
        builder,
        fixed_policy(builder.environment, target, behavior),
        control=False,
        step_size=step_size,
        first_visit=first_visit,
        sampling=read_sampling(sampling, off_policy),
    )
    return train(
        "mc_prediction",
        builder,
        learner,
        STATE_VALUES,
        target=target,
        is_bounded=not off_policy,
        waits_for_returns=True,
    )
