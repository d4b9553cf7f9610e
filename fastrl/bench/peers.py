"""Other solvers, each from the same SciPy arrays to values within an absolute `error`."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np

from fastrl.bench.instances import Instance
from fastrl.core.arrays import Floats, Ints

_NO_LIMIT = 10**7  # iterations, in place of the caps at which peers silently stop


def quantecon(model: Instance, error: float, dense: bool = False, from_zero: bool = False, **options: Any) -> Floats:
    """Its values are within half of its epsilon."""
    from quantecon.markov import DiscreteDP

    P = model.P.toarray() if dense else model.P
    problem = DiscreteDP(model.R, P, model.discount, model.s_indices, model.a_indices)
    start = np.zeros(model.n_states) if from_zero else None
    return problem.solve(epsilon=2 * error, max_iter=_NO_LIMIT, v_init=start, **options).v


def quantecon_stages(model: Instance, horizon: int, dense: bool) -> Floats:
    from quantecon.markov import DiscreteDP, backward_induction

    P = model.P.toarray() if dense else model.P
    return backward_induction(DiscreteDP(model.R, P, model.discount, model.s_indices, model.a_indices), horizon)[0]


def mdpsolver(model: Instance, error: float, **options: Any) -> Callable[[], Callable[[], Floats]]:
    """The job of solving alone, which returns the way to fetch the values. Its model is loaded here, off the clock."""
    import mdpsolver

    state_ptr = model.state_ptr

    def by_state_and_action(entries: Floats | Ints) -> list[Any]:
        return _split(_split(entries.tolist(), model.P.indptr), state_ptr)

    solver = mdpsolver.model()
    solver.mdp(
        min(model.discount, 1 - 1e-9),
        _split(model.R.tolist(), state_ptr),
        tranMatProbs=by_state_and_action(model.P.data),
        tranMatColumns=by_state_and_action(model.P.indices),
    )

    def job() -> Callable[[], Floats]:
        solver.solve(tolerance=error, **options)
        return lambda: np.array(solver.getValueVector())

    return job


def _split(items: list[Any], edges: Ints) -> list[Any]:
    return [items[start:stop] for start, stop in itertools.pairwise(edges.tolist())]


def pymdptoolbox(model: Instance, error: float, method: str) -> Floats:
    """Its input check and its estimate of the iterations are skipped: both are quadratic in the states."""
    from mdptoolbox import mdp

    # Every state needs every action, so a missing one repeats the state's first.
    pairs = np.repeat(model.state_ptr[:-1, None], model.a_indices.max() + 1, axis=1)
    pairs[model.s_indices, model.a_indices] = np.arange(len(model.R))
    P_by_action = [model.P[rows] for rows in pairs.T]
    with mock.patch.object(mdp._util, "check"), mock.patch.object(mdp.ValueIteration, "_boundIter"):
        solver = getattr(mdp, method)(P_by_action, model.R[pairs], model.discount, error, _NO_LIMIT)
    solver.run()
    # It stops on the span of the residual, but leaves out the offset that this implies.
    values = np.array(solver.V)
    _, backed_up = solver._bellmanOperator(values)
    residual = backed_up - values
    return values + (residual.min() + residual.max()) / 2 / (1 - model.discount)


def storm(model: Instance, sign: float, query: str, method: str = "") -> Callable[[], Floats]:
    """The job of a sound solver of Storm, by default its own choice. Its model is built here, off the clock.

    Storm is given `sign` times the rewards, and minimises if that is negative.
    """
    import stormpy
    from stormpy import models

    rewards = {"": models.SparseRewardModel[float](None, (sign * model.R).tolist())}
    components = models.SparseModelComponents[float](_storm_matrix(model), _storm_labels(model), rewards)
    storm_model = models.SparseMdp[float](components)
    formula = stormpy.parse_properties(query.format(sense="max" if sign > 0 else "min"))[0]
    environment = stormpy.Environment()
    environment.solver().force_soundness = True
    if method:
        solver = environment.solver().min_max()
        solver.method = getattr(type(solver.method), method)

    def job() -> Floats:
        result = stormpy.model_checking(storm_model, formula, environment=environment)
        return sign * np.array(result.get_finite_value_vector())

    return job


def _storm_matrix(model: Instance) -> Any:
    from stormpy import datastructures

    P = model.P
    builder = datastructures.SparseMatrixBuilder[float](force_dimensions=False, has_custom_row_grouping=True)
    for first_row, stop_row in itertools.pairwise(model.state_ptr.tolist()):
        builder.new_row_group(first_row)
        for row in range(first_row, stop_row):
            for entry in range(P.indptr[row], P.indptr[row + 1]):
                builder.add_next_value(row, int(P.indices[entry]), float(P.data[entry]))
    return builder.build()


def _storm_labels(model: Instance) -> Any:
    """A state is an "end" if each of its actions stays there and earns nothing."""
    from stormpy import datastructures, models

    stays = model.P[np.arange(len(model.R)), model.s_indices].A1 == 1
    is_end = np.logical_and.reduceat(stays & (model.R == 0), model.state_ptr[:-1])
    labels = models.StateLabeling(model.n_states)
    for label, states in {"init": [0], "end": np.flatnonzero(is_end).tolist()}.items():
        labels.add_label(label)
        labels.set_states(label, datastructures.BitVector(model.n_states, states))
    return labels
