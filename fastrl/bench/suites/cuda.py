"""The GPU back end, against what one would otherwise run on the same card."""

from __future__ import annotations

import dataclasses
import functools
import os
from typing import Any

import numpy as np

from fastrl.bench import instances
from fastrl.bench.case import Case, Entry, require
from fastrl.bench.checks import build
from fastrl.bench.suites import bandits
from fastrl.bench.suites.car_rental import factored, many_sites
from fastrl.bench.suites.kernels import check_backup, start_values, touched_bytes
from fastrl.bench.suites.stating import inventory_case
from fastrl.core.devices import back_end
from fastrl.core.threads import Team

_REPEATS = 20  # backups to a timed run
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX would take the card from the other contestants


def _our_backup(model: instances.Instance) -> Any:
    operator = back_end("cuda").open_operator(build(model), Team())
    values, out, policy = operator.space.place(start_values(model)), operator.space.zeros(), operator.first_policy()
    return lambda: (operator.greedy_backup(values, out, policy), out)[1]


def _cusparse_backup(model: instances.Instance) -> Any:
    import cupy
    from cupyx.scipy import sparse

    P, R, values = sparse.csr_matrix(model.P), cupy.asarray(model.R), cupy.asarray(start_values(model))
    body = "best = -1e300; for (int a = 0; a < n; a++) best = max(best, R[i * n + a] + discount * next[i * n + a])"
    maximum = cupy.ElementwiseKernel("raw T R, raw T next, T discount, int32 n", "T best", body)
    return lambda: maximum(R, P @ values, model.discount, len(R) // len(values), size=len(values))


def _copy(model: instances.Instance) -> Any:
    import cupy

    source = cupy.ones(touched_bytes(model) // 16)  # each byte is read and written
    target = cupy.zeros_like(source)
    return lambda: (target.data.copy_from_device(source.data, source.nbytes), target)[1]


def _repeated(once: Any) -> Any:
    for _ in range(_REPEATS):
        result = once()
    result.device.synchronize()
    return result


def _backup_entry(setup: Any) -> Entry:
    return Entry(_repeated, lambda model, values: check_backup(model, values.get()), setup, "cupy")


def _jax_testbed(shape: tuple[str, int, int, int]) -> Any:
    """ε-greedy in single precision, with only the mean reward recorded."""
    import jax
    import jax.numpy as jnp

    _, arms, runs, steps = shape

    def pull(estimates: Any, counts: Any, means: Any, uniform: Any, noise: Any) -> Any:
        arm = jnp.where(uniform < 0.1, (uniform * (arms / 0.1)).astype(jnp.int32), estimates.argmax())
        pulled = jnp.arange(arms) == arm
        reward, counts = (means * pulled).sum() + noise, counts + pulled
        return jnp.where(pulled, estimates + (reward - estimates) / counts, estimates), counts, reward

    def experiment(key: Any) -> Any:
        means = jax.random.normal(jax.random.fold_in(key, steps), (arms, runs))

        def step(state: Any, key: Any) -> Any:
            first, second = jax.random.split(key)
            draws = jax.random.uniform(first, (runs,)), jax.random.normal(second, (runs,))
            *state, reward = jax.vmap(pull, (1, 1, 1, 0, 0), (1, 1, 0))(*state, means, *draws)
            return state, reward.mean()

        return jax.lax.scan(step, [jnp.zeros((arms, runs))] * 2, jax.random.split(key, steps))[1]

    return functools.partial(jax.jit(experiment), jax.random.key(0))


def on_card(case: Case) -> Case:
    return dataclasses.replace(case, suites=("cuda",), ours=dataclasses.replace(case.ours, needs="cupy"))


CASES = [
    on_card(case)
    for case in [
        Case(
            f"GPU/{_REPEATS} backups of a Garnet model",
            functools.partial(instances.garnet, 2_000_000),
            _backup_entry(_our_backup),
            {
                "cuSPARSE": _backup_entry(_cusparse_backup),
                "copying as many bytes": Entry(
                    _repeated, lambda _, copy: require(copy.all(), "bytes are missing"), _copy, "cupy"
                ),
            },
            {"cuSPARSE": 1.3},
        ),
        *(factored(f"GPU/car rental, {sites} sites", many_sites(sites), "", device="cuda") for sites in (6, 7)),
        inventory_case("GPU/inventory (5, 2) as a function, compiling included", (5, 2), 5, device="cuda"),
        Case(
            "GPU/ε-greedy, a million runs",
            lambda: ("epsilon", 10, 10**6, 1000),
            bandits.ours(device="cuda"),
            {"JAX": Entry(lambda experiment: np.asarray(experiment()), bandits.check_rewards, _jax_testbed, "jax")},
            {"JAX": 3},
        ),
    ]
]
