"""Running a learner many times, and gathering the runs into a `Fit`."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from typing import Any

import numpy as np

from fastrl.compilation.user_code import explained
from fastrl.core.arrays import Floats
from fastrl.core.errors import ConvergenceError
from fastrl.core.memory import require_memory
from fastrl.core.threads import Team
from fastrl.experiments.adapter import REHEARSED_STEPS, Adapter, run_with
from fastrl.experiments.batches import ignore_pulse, run_blocks
from fastrl.experiments.random import seed_key
from fastrl.experiments.schedules import Rate
from fastrl.learning.blocks import BlockRunner, Grow
from fastrl.learning.builder import Builder
from fastrl.learning.endless import require_an_end, require_finite_values
from fastrl.learning.experiment import UNLIMITED, Experiment
from fastrl.learning.loop import DISCOUNTED_RETURN, LENGTH, RETURN, TRUNCATED, Log, Plan
from fastrl.learning.protocols import Learner
from fastrl.learning.results import ACTION_VALUES, PREFERENCES, STATE_VALUES, Fit
from fastrl.linalg.csr import Rows

_CALL_STEPS = 2**19  # simple steps in one call of the loop, which Ctrl-C has to wait for
_ACTIONS_PER_STEP = 8  # scanning this many actions counts as one more simple step
_BLOCKS_PER_THREAD = 8  # runs differ in length, so each thread takes several blocks
_MOST_BLOCK_BYTES = 2**26  # of one block's results
_CHECKED_PER_EPISODE = 1000  # the states or weights that checkpoints look at per episode, by default
_MOST_CHECKPOINTS = 100  # by default, in a run of `steps=`
_DIVERGENCE = 1e6  # weights this many times what the rewards could explain have diverged
_NEAR_OVERFLOW = 1e280  # in its place, where the rewards do not bound the weights


def train(
    method: str,
    builder: Builder,
    learner: Learner,
    kind: str,
    *,
    target: Rows | None = None,
    exploring: Rate | None = None,
    effort: int = 1,
    measures_errors: bool = True,
    is_bounded: bool = True,
    waits_for_returns: bool = False,
    grow: Grow | None = None,
    adapter: Adapter | None = None,
) -> Fit:
    """Do all the runs of a learner that was made with `builder`.

    Args:
        method: Its name, for messages.
        kind: What its weights are, as `Fit` reads them.
        target: The policy whose values it learns. By default, the optimal one.
        exploring: Its ε, if it learns the values of its own ε-greedy policy. It is measured against the best
            such policy, for the ε that a schedule tends to.
        effort: Roughly the updates in one step.
        measures_errors: Whether to compare its estimates with the exact values.
        is_bounded: Whether the rewards bound its weights. If not, they diverge only by overflowing.
        waits_for_returns: Whether it learns only from whole returns.
        grow: For a learner whose memory grows: `grow(learner, steps)` returns it with room for
            that many more steps.
        adapter: Of a learner that the user wrote.
    """
    experiment = builder.experiment
    environment = experiment.environment
    n_weights = builder.layout.n_weights
    every = experiment.every or _default_every(experiment, n_weights, measures_errors)
    n_checkpoints = len(range(0, experiment.length, every))
    run_bytes = _bytes_per_run(experiment, n_weights, n_checkpoints)
    threads = Team(experiment.threads).threads
    # The blocks' results are held twice while they are joined.
    require_memory(
        2 * experiment.runs * run_bytes + min(threads, experiment.runs) * builder.layout.n_bytes,
        f"{experiment.runs:,} runs with {n_weights:,} weights each",
        "use fewer runs, or features=",
    )

    may_be_infinite = environment.discount == 1 and kind in (STATE_VALUES, ACTION_VALUES, PREFERENCES)
    exact_values: Floats = np.empty(0)
    if measures_errors or may_be_infinite:
        exact_values = environment.exact_values(target)
    if may_be_infinite:
        require_finite_values(method, experiment, kind, target, exact_values)
    if measures_errors and exploring and exploring.limit():
        exact_values = environment.exact_values(None, exploring.limit())

    plan = Plan(
        key=seed_key(experiment.seed),
        first_run=0,
        episodes=experiment.episodes,
        steps=experiment.steps,
        episode_steps=experiment.episode_steps,
        discount=environment.discount,
        by_episode=experiment.by_episode,
        every=every,
        exact_values=exact_values if measures_errors else np.empty(0),
        divergence=_divergence_limit(experiment) if is_bounded else _NEAR_OVERFLOW,
    )
    step_work = effort * (1 + environment.n_actions // _ACTIONS_PER_STEP)
    budget = max(1, _CALL_STEPS // step_work)
    runner = BlockRunner(environment, learner, builder.layout, plan, n_checkpoints, budget, grow, adapter)

    def rehearse(seed: int) -> None:
        steps = min(experiment.steps, REHEARSED_STEPS)
        episode_steps = min(experiment.episode_steps, REHEARSED_STEPS // 2)
        short = Plan(
            seed_key(seed), 0, UNLIMITED, steps, episode_steps, plan.discount, False, steps, np.empty(0), np.inf
        )
        dataclasses.replace(runner, plan=short, n_checkpoints=1)(range(1), ignore_pulse)

    log, attributes = run_with(runner.adapters, rehearse, lambda: _run_all(method, experiment, runner, run_bytes))
    fit = _gather(method, kind, builder, plan, log)
    is_compiled = all(adapter.is_compiled for adapter in runner.adapters)
    fit = dataclasses.replace(fit, attributes=_by_name(attributes), compiled=is_compiled)
    _require_no_divergence(fit)
    if may_be_infinite:
        require_an_end(fit, experiment, waits_for_returns)
    return fit


def _default_every(experiment: Experiment, n_weights: int, measures_errors: bool) -> int:
    """Far enough apart that a checkpoint costs little beside the steps between two."""
    cost = max(n_weights, 1)
    if measures_errors:
        cost = max(cost, experiment.environment.n_states)
    if experiment.by_episode:
        return math.ceil(cost / _CHECKED_PER_EPISODE)
    return max(experiment.steps // _MOST_CHECKPOINTS, cost)


def _bytes_per_run(experiment: Experiment, n_weights: int, n_checkpoints: int) -> int:
    """A checkpoint has two numbers. An episode has four in the log, and four in the fit."""
    n_episodes = experiment.episodes if experiment.by_episode else 1
    return 8 * (n_weights + 2 * n_checkpoints + 8 * n_episodes)


def _divergence_limit(experiment: Experiment) -> float:
    """Weights may start large, and small features need large weights."""
    limit = _DIVERGENCE
    if experiment.initial is not None:
        limit *= 1 + float(np.abs(experiment.initial).max())
    if experiment.features is not None:
        limit /= min(1.0, experiment.features.largest)
    return limit


def _run_all(method: str, experiment: Experiment, runner: BlockRunner, run_bytes: int) -> tuple[Log, list[Any]]:
    runs = experiment.runs
    threads = Team(experiment.threads if all(adapter.is_compiled for adapter in runner.adapters) else 1).threads
    if runner.adapter:
        run_bytes += runner.adapter.bytes_per_run
        require_memory(2 * runs * run_bytes, f"the attributes of {runs:,} runs", "use fewer runs")
    block_runs = math.ceil(runs / (_BLOCKS_PER_THREAD * threads))
    block_runs = max(1, min(block_runs, _MOST_BLOCK_BYTES // run_bytes))
    with explained("the model") if runner.model_is_code else contextlib.nullcontext():
        blocks = list(
            run_blocks(runner, runs, block_runs, block_runs * run_bytes, method, threads, experiment.executor)
        )
    logs, attributes = zip(*blocks, strict=True)
    log = Log(*(np.concatenate(field) for field in zip(*logs, strict=True)))
    return log, [of_run for of_block in attributes for of_run in of_block]


def _by_name(by_run: list[dict[str, Any]]) -> dict[str, Any]:
    """An array with the run first, where an attribute is numbers of one shape. Otherwise a list by run."""
    stacked: dict[str, Any] = {}
    for name in dict.fromkeys(name for attributes in by_run for name in attributes):
        stacked[name] = values = [attributes.get(name) for attributes in by_run]
        if all(isinstance(value, int | float | np.generic | np.ndarray | list | tuple) for value in values):
            with contextlib.suppress(ValueError):  # they are ragged
                array = np.array(values)
                stacked[name] = array if array.dtype.kind in "biufc" else values
    return stacked


def _gather(method: str, kind: str, builder: Builder, plan: Plan, log: Log) -> Fit:
    experiment = builder.experiment
    sign = experiment.environment.sign
    n_checkpoints = log.rewards.shape[1]
    was_played = np.arange(log.n_episodes.max()) < log.n_episodes[:, None]

    def by_run_and_episode(column: int) -> Floats:
        table = np.full(was_played.shape, np.nan)
        table[was_played] = log.episodes[:, column]
        return table

    return Fit(
        method=method,
        returns=sign * by_run_and_episode(RETURN),
        discounted_returns=sign * by_run_and_episode(DISCOUNTED_RETURN),
        lengths=by_run_and_episode(LENGTH),
        truncated=by_run_and_episode(TRUNCATED) == 1,
        unit="episode" if experiment.by_episode else "step",
        checkpoints=np.minimum(plan.every * np.arange(1, n_checkpoints + 1), experiment.length),
        rewards=sign * log.rewards,
        errors=log.errors if len(plan.exact_values) else None,
        diverged=log.diverged,
        kind=kind,
        tables=builder.layout.split_outputs(log.weights),
        environment=experiment.environment,
        features=experiment.features,
        threads=experiment.threads,
        time_limit=experiment.episode_steps if experiment.time_limited else None,
    )


def _require_no_divergence(fit: Fit) -> None:
    if not fit.diverged.any():
        return
    which = f"in {np.count_nonzero(fit.diverged):,} of {len(fit.diverged):,} runs, by step {fit.diverged.max():,}"
    cause = (
        "the steps may be too large for the size or number of the features, or for the traces; and off-policy "
        "bootstrapping on features can diverge at any step size, as in Baird's counterexample"
    )
    raise ConvergenceError(f"{fit.method} diverged {which}; {cause}", fit)
