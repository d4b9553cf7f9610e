"""The GPU back end, against what one would otherwise run on the same card."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from fastrl.bench import instances
from fastrl.bench.baselines import EPSILON
from fastrl.bench.case import Case, Entry, require
from fastrl.bench.checks import build
from fastrl.bench.instances import Instance
from fastrl.bench.suites.bandits import Experiment, check_rewards, simulating
from fastrl.bench.suites.car_rental import factored, many_sites
from fastrl.bench.suites.kernels import check_backup, start_values, touched_bytes
from fastrl.bench.suites.stating import InventorySize, inventory_case
from fastrl.core.devices import back_end
from fastrl.core.threads import Team

# Starts some work on the card, and returns the array that will hold the result.
Launch: TypeAlias = Callable[[], Any]

_REPEATS = 20  # launches to a timed run

# Otherwise JAX would take the card's memory from the other contestants.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def _our_backup(model: Instance) -> Launch:
    operator = back_end("cuda").open_operator(build(model), Team())
    values = operator.space.put(start_values(model))
    out = operator.space.zeros()
    policy = operator.first_policy()

    def launch() -> Any:
        operator.greedy_backup(values, out, policy)
        return out

    return launch


def _cusparse_backup(model: Instance) -> Launch:
    """A sparse product, and then the maximum over each state's `n` actions."""
    import cupy
    from cupyx.scipy import sparse

    P = sparse.csr_matrix(model.P)
    R = cupy.asarray(model.R)
    values = cupy.asarray(start_values(model))
    body = "best = -1e300; for (int a = 0; a < n; a++) best = max(best, R[i * n + a] + discount * next[i * n + a])"
    maximum = cupy.ElementwiseKernel("raw T R, raw T next, T discount, int32 n", "T best", body)
    return lambda: maximum(R, P @ values, model.discount, len(R) // len(values), size=len(values))


def _copy(model: Instance) -> Launch:
    import cupy

    source = cupy.ones(touched_bytes(model) // 16)  # 8 bytes read and 8 written for each number
    target = cupy.zeros_like(source)

    def launch() -> Any:
        target.data.copy_from_device(source.data, source.nbytes)
        return target

    return launch


def _repeat(launch: Launch) -> Any:
    for _ in range(_REPEATS):
        result = launch()
    result.device.synchronize()
    return result


def _backups() -> Case:
    def backing_up(setup: Callable[[Instance], Launch]) -> Entry:
        return Entry(_repeat, lambda model, values: check_backup(model, values.get()), setup, needs="cupy")

    copying = Entry(_repeat, lambda _, copy: require(copy.all(), "bytes are missing"), _copy, needs="cupy")
    return Case(
        f"GPU/{_REPEATS} backups of a Garnet model",
        data=partial(instances.garnet, 2_000_000),
        ours=backing_up(_our_backup),
        rivals={"cuSPARSE": backing_up(_cusparse_backup), "copying as many bytes": copying},
        targets={"cuSPARSE": 1.3},
    )


def _jax_testbed(experiment: Experiment) -> Launch:
    """ε-greedy in single precision, with only the mean reward recorded."""
    import jax
    import jax.numpy as jnp

    _, runs, steps, arms = experiment

    def pull(estimates: Any, counts: Any, means: Any, uniform: Any, noise: Any) -> Any:
        """One step of one run."""
        random_arm = (uniform * (arms / EPSILON)).astype(jnp.int32)
        arm = jnp.where(uniform < EPSILON, random_arm, estimates.argmax())
        is_pulled = jnp.arange(arms) == arm
        reward = (means * is_pulled).sum() + noise
        counts = counts + is_pulled
        estimates = jnp.where(is_pulled, estimates + (reward - estimates) / counts, estimates)
        return estimates, counts, reward

    pull_all = jax.vmap(pull, in_axes=(1, 1, 1, 0, 0), out_axes=(1, 1, 0))  # the run is the last axis

    def simulate(key: Any) -> Any:
        means = jax.random.normal(jax.random.fold_in(key, steps), (arms, runs))

        def step(state: Any, key: Any) -> Any:
            uniform_key, noise_key = jax.random.split(key)
            uniform = jax.random.uniform(uniform_key, (runs,))
            noise = jax.random.normal(noise_key, (runs,))
            estimates, counts, reward = pull_all(*state, means, uniform, noise)
            return (estimates, counts), reward.mean()

        zeros = jnp.zeros((arms, runs))
        _, mean_reward = jax.lax.scan(step, (zeros, zeros), jax.random.split(key, steps))
        return mean_reward

    return partial(jax.jit(simulate), jax.random.key(0))


def _bandits() -> Case:
    jax = Entry(setup=_jax_testbed, run=lambda launch: np.asarray(launch()), check=check_rewards, needs="jax")
    return Case(
        "GPU/ε-greedy, a million runs",
        data=lambda: Experiment("epsilon", runs=10**6, steps=1000, arms=10),
        ours=simulating(device="cuda"),
        rivals={"JAX": jax},
        targets={"JAX": 3},
    )


def _on_card(case: Case) -> Case:
    return replace(case, suites=("cuda",), ours=replace(case.ours, needs="cupy"))


CASES = [
    _on_card(case)
    for case in [
        _backups(),
        factored("GPU/car rental, 6 sites", many_sites(6), device="cuda"),
        factored("GPU/car rental, 7 sites", many_sites(7), device="cuda"),  # it takes about 90 GB
        inventory_case(
            "GPU/inventory (5, 2) as a function, compiling included", InventorySize(5, 2), target=5, device="cuda"
        ),
        _bandits(),
    ]
]
