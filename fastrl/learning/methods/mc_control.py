"""Monte Carlo control (Sutton and Barto, sections 5.3, 5.4 and 5.7)."""

from __future__ import annotations

from typing import Any, Unpack

from fastrl.core.errors import ModelError
from fastrl.experiments.schedules import Schedule, as_rate
from fastrl.learning.builder import Builder
from fastrl.learning.environment import Environment
from fastrl.learning.episodes import PATIENCE, horizon
from fastrl.learning.experiment import read_experiment
from fastrl.learning.methods.monte_carlo import new_monte_carlo, read_sampling
from fastrl.learning.options import LearnerOptions, takes_options
from fastrl.learning.policies import (
    read_behavior,
    without_ratios,
)
from fastrl.learning.protocols import BehaviorPolicy
from fastrl.learning.results import ACTION_VALUES, Fit
from fastrl.learning.training import train

_DEFAULT_EPSILON = 0.1  # as for the other learners


@takes_options()
def mc_control(
    env: Any,
    *,
    epsilon: Schedule | None = None,
    exploring_starts: bool = False,
    off_policy: bool = False,
    first_visit: bool | None = None,
    step_size: Schedule | None = None,
    behavior: Any = None,
    sampling: str = "weighted",
    **options: Unpack[LearnerOptions],
) -> Fit:
    """Average the returns G that follow each action, while acting ε-greedily on them.

        Q(S_t, A_t) += α [G_t - Q(S_t, A_t)]

    Args:
        env: A model, a Gymnasium environment or a simulator.
        epsilon: ε, as a number or a schedule. By default 0.1, or 0 with `exploring_starts`.
        exploring_starts: Begin each episode with a random state and action. Only starts explore, so
            episodes have a time limit by default: 1,000 steps, or fewer where none can end.
        off_policy: Learn the greedy policy's values by importance sampling. `behavior` implies it.
        first_visit: Whether only a pair's first visit in an episode counts. By default True for a
            table on-policy, and otherwise False.
        step_size: α, as a number or a schedule. By default, sample averages.
        behavior: Follow this policy, in place of the ε-greedy one.
        sampling: "weighted" or "ordinary" importance sampling, as for `mc_prediction`.

    >>> from fastrl import learning, problems
    >>> blackjack = problems.blackjack()
    >>> fit = learning.mc_control(blackjack, exploring_starts=True, episodes=200_000, every=100_000)
    >>> print(fit.policy_values[0] @ blackjack.start > -0.06)  # the best play loses 0.043 a game
    True
    """
    if behavior is not None and epsilon is not None:
        raise ModelError("behavior and epsilon both say how to act; give only one of them")
    time_limit = _steps_between_starts if exploring_starts else None
    builder = Builder(read_experiment(env, options, exploring_starts=exploring_starts, default_time_limit=time_limit))

    policy: BehaviorPolicy
    if behavior is not None:
        off_policy = True
        environment = builder.environment
        # Any available action may turn out to be greedy, so the behavior must take them all.
        policy = without_ratios(read_behavior(environment, behavior, needed=environment.available))
    else:
        if epsilon is None:
            epsilon = 0.0 if exploring_starts else _DEFAULT_EPSILON
        if off_policy and epsilon == 0:
            raise ModelError("with epsilon=0 the behavior policy does not cover the target policy")
        policy = builder.epsilon_greedy(epsilon)

    learner = new_monte_carlo(
        builder,
        policy,
        control=True,
        step_size=step_size,
        first_visit=first_visit,
        sampling=read_sampling(sampling, off_policy),
        exploring_starts=bool(exploring_starts),
    )
    exploring = None if off_policy else as_rate(epsilon, "epsilon")
    return train(
        "mc_control",
        builder,
        learner,
        ACTION_VALUES,
        exploring=exploring,
        is_bounded=not off_policy,
        waits_for_returns=True,
    )


def _steps_between_starts(environment: Environment) -> int:
    return horizon(environment.discount, PATIENCE) if environment.never_ends() else PATIENCE
