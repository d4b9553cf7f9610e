"""Total and average reward."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastrl import Solution, solve, solve_average
from fastrl.bench import instances, peers
from fastrl.bench.case import FULL_ONLY, QUICK_AND_FULL, TOLERANCE, Case, Entry, require, require_close
from fastrl.bench.checks import build, check_solution, scipy_backup
from fastrl.bench.instances import Instance
from fastrl.core.arrays import Floats

# Models of the Quantitative Verification Benchmark Set, which are not ours to ship.
QVBS = Path("../shared/cases/real")


class _Verified(NamedTuple):
    """A model with known values. Where it had costs, `sign` is -1 and both have been negated."""

    model: Instance
    values: Floats
    sign: float


def _read_qvbs(name: str) -> _Verified:
    file = dict(np.load(QVBS / f"qvbs_{name}.npz"))
    shape = len(file["R"]), len(file["v_star"])
    P = sparse.csr_matrix((file["P_data"], file["P_indices"], file["P_indptr"]), shape)
    sign = -1.0 if file["sense"] == "min" else 1.0
    model = Instance(sign * file["R"], P, file["s_indices"], file["a_indices"], 1.0)
    return _Verified(model, sign * file["v_star"], sign)


def _storm(until: str) -> Entry:
    return Entry(
        setup=lambda known: peers.storm(known.model, known.sign, until),
        run=lambda job: job(),
        check=lambda known, values: require_close(values, known.values, 2 * TOLERANCE),
        needs="stormpy",
    )


def _qvbs(name: str, suites: tuple[str, ...] = FULL_ONLY) -> Case:
    return Case(
        f"total reward/{name}",
        data=partial(_read_qvbs, name),
        ours=Entry(
            run=lambda known: solve(build(known.model)),
            check=lambda known, solution: require_close(solution.values, known.values),
        ),
        # Storm's reward until the end is infinite where the end is not certain, so its total is tried too.
        rivals={f"Storm: {until}": _storm(until) for until in ('F "end"', "C")},
        suites=suites,
    )


def _solve(model: Instance) -> Solution:
    return solve(build(model))


def _maze() -> Case:
    def check(model: Instance, solution: Solution) -> None:
        """At -1 a step, a residual of x is a relative error of x."""
        residual = np.abs(scipy_backup(model, solution.values) - solution.values).max()
        at_goal = solution.values[-1]
        require(residual <= TOLERANCE and at_goal == 0, f"the relative error may be {residual:.2g}")

    def discounted(model: Instance) -> Instance:
        return replace(model, discount=0.999)

    rival = Entry(setup=discounted, run=_solve, check=lambda model, found: check_solution(discounted(model), found))
    return Case(
        "criteria/maze of a million states at discount 1",
        data=partial(instances.grid, 1120, discount=1.0),
        ours=Entry(_solve, check),
        rivals={"at 0.999": rival},
        targets={"at 0.999": 1 / 3},
        suites=FULL_ONLY,
    )


def _check_gain(_: Instance, gain: float) -> None:
    """The best policy keeps the queue short, so relative value iteration on a short one gives its gain."""
    short = instances.queue(150)
    bias = np.zeros(short.n_states)
    while True:
        residual = scipy_backup(short, bias) - bias
        if np.ptp(residual) <= 1e-8:
            break
        bias += residual - residual[0]
    require_close(gain, residual[0], 2 * TOLERANCE)


def _mdpsolver_gain(model: Instance, algorithm: str) -> float:
    bias = peers.mdpsolver(model, 5e-6, criterion="average", algorithm=algorithm)
    return float((scipy_backup(model, bias) - bias)[0])


def _queue() -> Case:
    return Case(
        "criteria/average reward, queue of 100,000",
        data=instances.queue,
        ours=Entry(
            run=lambda model: solve_average(build(model)),
            check=lambda model, solution: _check_gain(model, solution.gain[0]),
        ),
        rivals={
            f"mdpsolver: {name}": Entry(partial(_mdpsolver_gain, algorithm=name), _check_gain, needs="mdpsolver")
            for name in ("mpi", "pi")
        },
        targets={"mdpsolver": 1},
    )


def _chain(size: int) -> Case:
    def check(_: Instance, solution: Solution) -> None:
        """From anywhere else, walking surely reaches the far end."""
        require_close(solution.values[:-1], np.ones(size - 1))

    return Case(
        f"criteria/chain of {size:,} at discount 1",
        data=partial(instances.chain, size),
        ours=Entry(_solve, check),
        suites=FULL_ONLY,
    )


CASES = [
    _qvbs("consensus2_k16_steps_min"),
    _qvbs("consensus4_k2_disagree_max"),
    _qvbs("csma2_4_time_max", QUICK_AND_FULL),
    _qvbs("firewire_d3_time_min"),
    _qvbs("haddad_monmege_n20"),
    _qvbs("wlan1_cost_max"),
    _qvbs("zeroconf_k8_correct_max"),
    _maze(),
    _queue(),
    _chain(10**5),
    _chain(10**6),
]
