"""Policy evaluation by a sparse LU, with iterative refinement."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from fastrl.core.arrays import Floats
from fastrl.core.errors import ModelError
from fastrl.core.threads import interruptible
from fastrl.linalg.banding import banding
from fastrl.planning.engine.metered import Backup, MeteredOperator
from fastrl.planning.engine.problem import Goal, Method
from fastrl.planning.methods.policy_iteration import POLICY_EVALUATION

_WIDEST_FRONT = 5000  # the factors hold a dense block of about this size squared


def direct_evaluation(operator: MeteredOperator, values: Floats, goal: Goal) -> Iterator[Backup]:
    """For an operator with one action in each state."""
    from scipy import sparse
    from scipy.sparse.linalg import splu

    if operator.explicit is None:
        raise ModelError('method="direct" runs only with device="cpu"; use method="auto"')
    backup = operator.greedy_backup(values)
    yield backup

    P = operator.explicit.pairs.rows.to_scipy(operator.n_states)
    _refuse_fill_in(P)
    is_ending = (P.diagonal() == P.sum(axis=1)) & (operator.discount == 1)  # it keeps its value of 0
    matrix = (sparse.diags_array(1.0 + is_ending) - operator.discount * P).tocsc()
    try:
        factors = interruptible(1e4 * operator.n_states, splu, matrix)
    except RuntimeError:  # 1 - P rounded to a singular matrix, which the other method's pivots never do
        yield from POLICY_EVALUATION.run(operator, backup.values, goal)
    while True:
        correction = factors.solve(backup.values - backup.previous)
        backup = operator.greedy_backup(backup.previous + correction)
        yield backup


def _refuse_fill_in(P: Any) -> None:
    if P.shape[0] <= _WIDEST_FRONT:
        return
    front = int(banding(P).fronts.max())
    if front > _WIDEST_FRONT:
        cause = f"a direct solve would fill in a dense block of about {front:,} states (the limit is {_WIDEST_FRONT:,})"
        raise ModelError(f'{cause}; use method="auto"')


DIRECT_EVALUATION = Method("direct_evaluation", direct_evaluation)
