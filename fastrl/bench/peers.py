"""Other solvers, each from the same SciPy arrays to values within an absolute `error`."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np

from fastrl.bench.instances import Instance
from fastrl.core.arrays import Floats


def quantecon(model: Instance, error: float, dense: bool = False, from_zero: bool = False, **options: Any) -> Floats:
    """Its silent cap on iterations is lifted."""
    from quantecon.markov import DiscreteDP

    problem = DiscreteDP(
        model.R, model.P.toarray() if dense else model.P, model.discount, model.s_indices, model.a_indices
    )
    start = np.zeros(model.n_states) if from_zero else None
    return problem.solve(epsilon=2 * error, max_iter=10**7, v_init=start, **options).v


def mdpsolver_model(model: Instance, error: float, **options: Any) -> Any:
    """It takes nested lists, so making them is part of loading."""
    import mdpsolver

    def nested(items: list[Any], edges: Any) -> list[Any]:
        return [items[start:stop] for start, stop in itertools.pairwise(edges.tolist())]

    first, P, solver = model.state_ptr, model.P, mdpsolver.model()
    weights, columns = (nested(nested(part.tolist(), P.indptr), first) for part in (P.data, P.indices))
    solver.mdp(
        min(model.discount, 1 - 1e-9), nested(model.R.tolist(), first), tranMatProbs=weights, tranMatColumns=columns
    )
    solver.solve(tolerance=error, **options)
    return solver


def mdpsolver(model: Instance, error: float, **options: Any) -> Floats:
    return np.array(mdpsolver_model(model, error, **options).getValueVector())


def pymdptoolbox(model: Instance, error: float, method: str) -> Floats:
    """Every state needs every action, so a missing one repeats the state's first.

    Its input check and its estimate of the iterations needed both take time quadratic in the states, and are skipped.
    """
    from mdptoolbox import mdp

    pair = np.repeat(model.state_ptr[:-1, None], model.a_indices.max() + 1, axis=1)
    pair[model.s_indices, model.a_indices] = np.arange(len(model.R))
    with mock.patch.object(mdp._util, "check"), mock.patch.object(mdp.ValueIteration, "_boundIter"):
        solver = getattr(mdp, method)([model.P[rows] for rows in pair.T], model.R[pair], model.discount, error, 10**7)
    solver.run()
    values = np.array(solver.V)
    change = solver._bellmanOperator(values)[1] - values  # it stops on the span, but leaves this offset out
    return values + (change.min() + change.max()) / 2 / (1 - model.discount)


def storm(model: Instance, sign: float, until: str) -> Callable[[], Floats]:
    """The job of Storm's default sound solver. Its model is built beforehand, so unlike ours, loading is not timed."""
    import stormpy
    from stormpy import datastructures, models

    P, first = model.P, model.state_ptr
    builder = datastructures.SparseMatrixBuilder[float](force_dimensions=False, has_custom_row_grouping=True)
    for state in range(model.n_states):
        builder.new_row_group(int(first[state]))
        for row in range(first[state], first[state + 1]):
            for entry in range(P.indptr[row], P.indptr[row + 1]):
                builder.add_next_value(row, int(P.indices[entry]), float(P.data[entry]))
    resting = (P[np.arange(len(model.R)), model.s_indices].A1 == 1) & (model.R == 0)
    labels = models.StateLabeling(model.n_states)
    for label, states in ("init", [0]), ("end", np.flatnonzero(np.logical_and.reduceat(resting, first[:-1])).tolist()):
        labels.add_label(label)
        labels.set_states(label, datastructures.BitVector(model.n_states, states))
    rewards = {"": models.SparseRewardModel[float](None, (sign * model.R).tolist())}
    built = models.SparseMdp[float](models.SparseModelComponents[float](builder.build(), labels, rewards))
    query, sound = stormpy.parse_properties(f"R{'max' if sign > 0 else 'min'}=? [{until}]")[0], stormpy.Environment()
    sound.solver().force_soundness = True
    return lambda: sign * np.array(stormpy.model_checking(built, query, environment=sound).get_finite_value_vector())
