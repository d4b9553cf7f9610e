"""Total and average reward."""

from __future__ import annotations

import dataclasses
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from fastrl.bench import instances, peers
from fastrl.bench.case import Case, Entry, require, require_close
from fastrl.bench.checks import build, scipy_backup
from fastrl.bench.instances import Instance
from fastrl.bench.suites.sparse import solving
from fastrl.planning.criteria.average import solve_average
from fastrl.planning.solve import solve

QVBS = Path("../shared/cases/real")  # models of the Quantitative Verification Benchmark Set, which are not ours to ship
_NAMES = """consensus2_k16_steps_min consensus4_k2_disagree_max csma2_4_time_max firewire_d3_time_min
haddad_monmege_n20 wlan1_cost_max zeroconf_k8_correct_max"""


def _qvbs(name: str) -> Case:
    def data() -> tuple[Instance, Any, float]:
        file = dict(np.load(QVBS / f"qvbs_{name}.npz"))
        P = sparse.csr_matrix(
            (file["P_data"], file["P_indices"], file["P_indptr"]), (len(file["R"]), len(file["v_star"]))
        )
        sign = -1.0 if file["sense"] == "min" else 1.0
        return Instance(sign * file["R"], P, file["s_indices"], file["a_indices"], 1.0), sign * file["v_star"], sign

    ours = Entry(lambda given: solve(build(given[0])), lambda given, found: require_close(found.values, given[1]))
    storm = {  # reward until the end is infinite where the end is not certain, so the total is tried too
        f"Storm: {until}": Entry(
            lambda job: job(),
            lambda given, values: require_close(values, given[1], 2e-6),
            partial(lambda until, given: peers.storm(given[0], given[2], until), until),
            "stormpy",
        )
        for until in ('F "end"', "C")
    }
    suites = ("quick", "full") if name.startswith("csma") else ("full",)
    return Case(f"total reward/{name}", data, ours, storm, suites=suites)


def _check_maze(model: Instance, solution: Any) -> None:
    """At -1 a step, a residual of x is a relative error of x."""
    residual = np.abs(scipy_backup(model, solution.values) - solution.values).max()
    require(residual <= 1e-6 and solution.values[-1] == 0, f"the relative error may be {residual:.2g}")


def _check_gain(model: Instance, gain: float) -> None:
    """The best policy keeps the queue short, so relative value iteration on a short one gives its gain."""
    short, bias = instances.queue(150), np.zeros(150)
    while np.ptp(change := scipy_backup(short, bias) - bias) > 1e-8:
        bias += change - change[0]
    require_close([gain], [change[0]], 2e-6)


def _mdpsolver_gain(model: Instance, **options: Any) -> float:
    bias = peers.mdpsolver(model, 5e-6, criterion="average", **options)
    return float((scipy_backup(model, bias) - bias)[0])


def _chain(size: int) -> Instance:
    """A random walk that may rest for free anywhere, and is paid 1 at its far end."""
    states, walking = np.divmod(np.arange(2 * size), 2)
    moving = walking * (states < size - 1)
    targets = np.column_stack([states + moving, np.maximum(states - moving, 0)])
    P = sparse.csr_matrix(
        (np.tile([0.6, 0.4], 2 * size), targets.ravel(), 2 * np.arange(2 * size + 1)), (2 * size, size)
    )
    return Instance(0.6 * moving * (states == size - 2), P, states, walking, 1.0)


_DISCOUNTED = solving()

CASES = [
    *map(_qvbs, _NAMES.split()),
    Case(
        "criteria/maze of a million states at discount 1",
        partial(instances.grid, 1120, discount=1.0),
        Entry(lambda model: solve(build(model)), _check_maze),
        {
            "at 0.999": Entry(
                _DISCOUNTED.run,
                lambda model, found: _DISCOUNTED.check(dataclasses.replace(model, discount=0.999), found),
                partial(dataclasses.replace, discount=0.999),
            )
        },
        {"at 0.999": 1 / 3},
        ("full",),
    ),
    Case(
        "criteria/average reward, queue of 100,000",
        instances.queue,
        Entry(lambda model: solve_average(build(model)), lambda model, found: _check_gain(model, found.gain[0])),
        {
            f"mdpsolver: {name}": Entry(partial(_mdpsolver_gain, algorithm=name), _check_gain, needs="mdpsolver")
            for name in ("mpi", "pi")
        },
        {"mdpsolver": 1},
    ),
    *(
        Case(
            f"criteria/chain of {size:,} at discount 1",
            partial(_chain, size),
            Entry(
                lambda model: solve(build(model)),
                lambda _, found: require_close(found.values[:-1], np.ones(len(found.values) - 1)),
            ),
            suites=("full",),
        )
        for size in (10**5, 10**6)
    ),
]
