"""Total reward, average reward and finite horizons."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastrl import AverageSolution, Solution, SparseMDP, solve, solve_average, solve_finite
from fastrl.bench import instances, peers
from fastrl.bench.case import (
    FULL_ONLY,
    MODELS_VARIABLE,
    QUICK_AND_FULL,
    TOLERANCE,
    Case,
    Entry,
    require,
    require_close,
    typical_size,
)
from fastrl.bench.checks import build, check_solution, scipy_backup
from fastrl.bench.families import FAMILIES
from fastrl.bench.instances import INSTANCES, Instance
from fastrl.bench.suites.sparse import QUANTECON_BEST
from fastrl.core.arrays import Floats, Ints

_MODELS = INSTANCES | FAMILIES
_STAGES = 50
_STORM_METHODS = {"default": "", "optimistic": "OPTIMISTIC_VALUE_ITERATION"}


class _Verified(NamedTuple):
    """A model with some known values. Where it had costs, `sign` is -1 and both have been negated."""

    model: Instance
    states: Ints
    values: Floats
    sign: float


def _read_qvbs(folder: str, name: str) -> _Verified:
    """A model of the Quantitative Verification Benchmark Set."""
    if MODELS_VARIABLE not in os.environ:
        raise FileNotFoundError("name the folder of the verification models with --models")
    file = dict(np.load(Path(os.environ[MODELS_VARIABLE], folder, f"qvbs_{name}.npz")))
    for steps in [key for key in file if key.endswith("_steps")]:  # the large files hold differences
        file[steps.removesuffix("_steps")] = np.cumsum(file[steps])
    n_states = int(file["s_indices"][-1]) + 1
    P = sparse.csr_matrix((file["P_data"], file["P_indices"], file["P_indptr"]), (len(file["R"]), n_states))
    sign = -1.0 if file["sense"] == "min" else 1.0
    model = Instance(sign * file["R"], P, file["s_indices"], file["a_indices"], 1.0)
    if "v_star" in file:
        return _Verified(model, np.arange(n_states), sign * file["v_star"], sign)
    return _Verified(model, np.ravel(file["start"]), sign * np.ravel(file["published"]), sign)


def _storm(query: str, method: str) -> Entry:
    return Entry(
        setup=lambda known: peers.storm(known.model, known.sign, query, method),
        run=lambda job: job(),
        check=lambda known, values: require_close(values[known.states], known.values, 2 * TOLERANCE),
        needs="stormpy",
    )


def _solve_afresh(model: SparseMDP) -> Solution:
    """Without what an earlier solve found out about the model's graph."""
    return solve(SparseMDP.from_structure(model, replace(model.structure), model.pair_rewards))


def _qvbs(folder: str, name: str) -> Case:
    """Both sides are given their model already built."""
    # Storm's reward until the end is infinite where the end is not certain, so a chance is asked for as a total.
    query = "R{sense}=? [C]" if "zeroconf" in name or "disagree" in name or "haddad" in name else 'R{sense}=? [F "end"]'
    return Case(
        f"{'large ' * (folder == 'large')}total reward/{name}",
        data=partial(_read_qvbs, folder, name),
        ours=Entry(
            setup=lambda known: build(known.model),
            run=_solve_afresh,
            check=lambda known, solution: require_close(solution.values[known.states], known.values),
        ),
        rivals={f"Storm: {label}": _storm(query, method) for label, method in _STORM_METHODS.items()},
        targets={"Storm": 1},
        suites=FULL_ONLY,
    )


def _check_odoni(model: Instance, solution: AverageSolution) -> None:
    """Each of these models has one gain, which lies within the range of the bias's residuals."""
    residuals = scipy_backup(replace(model, discount=1.0), solution.bias) - solution.bias
    scale = abs(solution.gain[0]) or typical_size(solution.bias)
    require(np.abs(residuals - solution.gain).max() <= 2 * TOLERANCE * scale, "the bias does not prove the gain")


def _average(name: str) -> Case:
    def discounted(model: Instance) -> Instance:
        return replace(model, discount=0.9999)

    rival = Entry(setup=discounted, run=_solve, check=lambda model, found: check_solution(discounted(model), found))
    return Case(
        f"average reward/{name}",
        data=_MODELS[name],
        ours=Entry(lambda model: solve_average(build(model)), _check_odoni),
        rivals={"at 0.9999": rival},
        targets={"at 0.9999": 1 / 2},
        suites=QUICK_AND_FULL if name in ("routing", "river_swim") else FULL_ONLY,
    )


def _check_stages(model: Instance, values: Floats) -> None:
    for time in 0, _STAGES - 1:
        require_close(values[time], scipy_backup(model, values[time + 1]))
    require(not values[_STAGES].any(), "the last row is not 0")


def _finite(name: str) -> Case:
    rival = partial(peers.quantecon_stages, horizon=_STAGES, dense=QUANTECON_BEST[name].get("dense", False))
    return Case(
        f"{_STAGES} stages/{name}",
        data=_MODELS[name],
        ours=Entry(lambda model: solve_finite(build(model), _STAGES).values, _check_stages),
        rivals={"QuantEcon": Entry(rival, _check_stages, needs="quantecon")},
        targets={"QuantEcon": 1.5},
        suites=QUICK_AND_FULL if name == "battery" else FULL_ONLY,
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


def _mdpsolver(algorithm: str) -> Entry:
    def check(model: Instance, fetch_bias: Callable[[], Floats]) -> None:
        bias = fetch_bias()
        _check_gain(model, float((scipy_backup(model, bias) - bias)[0]))

    load = partial(peers.mdpsolver, error=5e-6, criterion="average", algorithm=algorithm)
    return Entry(lambda job: job(), check, load, needs="mdpsolver", single_use=True)


def _queue() -> Case:
    return Case(
        "criteria/average reward, queue of 100,000",
        data=instances.queue,
        ours=Entry(
            run=lambda model: solve_average(build(model)),
            check=lambda model, solution: _check_gain(model, solution.gain[0]),
        ),
        rivals={f"mdpsolver (solve only): {name}": _mdpsolver(name) for name in ("mpi", "pi")},
        targets={"mdpsolver (solve only)": 1},
    )


def _chain(size: int) -> Case:
    def check(_: Instance, solution: Solution) -> None:
        """From anywhere else, walking surely reaches the far end."""
        require_close(solution.values[:-1], np.ones(size - 1))

    return Case(
        f"criteria/chain of {size:,} at discount 1",
        data=partial(instances.chain, size),
        ours=Entry(_solve, check),
        suites=QUICK_AND_FULL if size <= 10**5 else FULL_ONLY,
    )


CASES = [
    _qvbs("real", "consensus2_k16_steps_min"),
    _qvbs("real", "consensus4_k2_disagree_max"),
    _qvbs("real", "csma2_4_time_max"),
    _qvbs("real", "firewire_d3_time_min"),
    _qvbs("real", "haddad_monmege_n20"),
    _qvbs("real", "wlan1_cost_max"),
    _qvbs("real", "zeroconf_k8_correct_max"),
    _qvbs("large", "consensus4_k4_steps_min"),
    _qvbs("large", "csma3_4_time_max"),
    _qvbs("large", "firewire_d36_time_max"),
    _qvbs("large", "wlan5_cost_max"),
    _qvbs("large", "zeroconf_n1000_k8_correct_max"),
    *map(_average, _MODELS),
    *map(_finite, _MODELS),
    _maze(),
    _queue(),
    _chain(10**5),
    _chain(10**6),
]
