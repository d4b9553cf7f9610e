"""BiCGStab on a whole chain, with a preconditioner that needs no factors.

Write I - discount * P as A = diagonal - L - U, where L and U hold the moves to earlier and to later
states. The preconditioner M = (D - L) D⁻¹ (D - U) is symmetric Gauss-Seidel with other pivots D.
They make the diagonal of M that of A, so it is exact for a birth-death chain, and take in most of the
fill besides, so it nearly keeps the row sums (a relaxed modified ILU). By Eisenstat's trick,
a product with the preconditioned matrix costs no more than one with A.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.core.arrays import Floats, Ints, unsigned
from fastrl.core.threads import interruptible
from fastrl.linalg.csr import ALL, Rows, expectation, listed
from fastrl.linalg.krylov import bicgstab
from fastrl.linalg.space import Space

# The share of the fill that goes to the pivots. On four queues, 0 took twice the steps of this, and so did 1.
_RELAXATION = 0.93
_LONGEST_SEARCH = 16  # entries of an earlier row, among which the move back is looked for
_ENTRY_WORK = 5.0  # nanoseconds


class _Splitting(NamedTuple):
    """Each row is divided by its pivot."""

    lower: Rows
    upper: Rows
    pivots: Floats
    diagonal: Floats
    upper_sums: Floats


class Correction(NamedTuple):
    step: Floats  # to add to the values
    reduction: float  # of the preconditioned residual
    products: int


class SplitSolver:
    """Solves the equations of one policy after another, in the same memory. The discount must be below 1."""

    def __init__(self, size: int, expired: Callable[[], bool], order: Ints = ALL) -> None:
        """`order` says which states count as earlier. It should keep neighbours near each other."""
        self._expired = expired
        self._order = order
        self._position = np.empty_like(order)
        self._position[order] = np.arange(len(order))
        self._splitting = _blank(size, 0, np.uint32)

    def solve(self, rows: Rows, discount: float, residual: Floats, reduction: float, max_products: int) -> Correction:
        """Solve (I - discount * P) step = residual + some constant, until the error has shrunk by `reduction`."""
        size = len(residual)
        entries = len(rows.columns)
        if entries > len(self._splitting.lower.columns):
            self._splitting = _blank(size, entries, rows.starts.dtype)
        splitting = self._splitting
        work = _ENTRY_WORK * entries
        interruptible(work, _split, rows, discount, self._order, self._position, splitting)
        if len(self._order):
            residual = residual.take(self._order)
        space = Space(size)
        forward, backward = np.zeros((2, size))
        products = 0

        def substitute_forwards(vector: Floats) -> Floats:
            out = np.empty(size)
            arguments = splitting.lower, splitting.diagonal, vector, backward, forward, out
            interruptible(work, _substitute_forwards, *arguments)
            return out

        # A residual that is the same in all states does no harm, and would be the slowest of all to remove.
        constant = substitute_forwards(1 / splitting.pivots)
        constant /= constant.max()
        constant /= math.sqrt(space.dot(constant, constant))

        def without_constant(vector: Floats) -> Floats:
            vector -= space.dot(constant, vector) * constant
            return vector

        def multiply(vector: Floats) -> Floats:
            nonlocal products
            products += 1
            interruptible(work, _substitute_backwards, splitting.upper, vector, backward)
            return without_constant(substitute_forwards(vector))

        right = without_constant(substitute_forwards(residual / splitting.pivots))
        before = space.largest(right)
        solution, after = bicgstab(
            multiply, right, space, tolerance=reduction * before, max_steps=max_products // 2, expired=self._expired
        )
        interruptible(work, _substitute_backwards, splitting.upper, solution, backward)
        step = backward.take(self._position) if len(self._order) else backward
        return Correction(step, after / before if before else 0.0, products + 1)


def _blank(size: int, entries: int, index_type: np.typing.DTypeLike) -> _Splitting:
    """Either half may take all the entries, but memory that is never written costs nothing."""
    lower, upper = (
        Rows(np.zeros(size + 1, index_type), np.empty(entries, np.uint32), np.empty(entries)) for _ in range(2)
    )
    return _Splitting(lower, upper, np.empty(size), np.empty(size), np.empty(size))


@kernel
def _split(rows: Rows, discount: float, order: Ints, position: Ints, out: _Splitting) -> None:
    lower = out.lower
    upper = out.upper
    n_lower = unsigned(0)
    n_upper = unsigned(0)
    for state in range(unsigned(len(out.pivots))):
        row = listed(order, state)
        to_earlier = 0.0
        returning = 0.0  # of that, what the earlier states pass on to this one or, as fill, to others
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            earlier = listed(position, rows.columns[entry])
            weight = discount * rows.weights[entry]
            if earlier >= state or weight == 0:
                continue
            lower.columns[n_lower] = earlier
            lower.weights[n_lower] = weight
            n_lower += unsigned(1)
            back = 0.0
            if upper.starts[earlier + 1] - upper.starts[earlier] <= _LONGEST_SEARCH:
                for other in range(upper.starts[earlier], upper.starts[earlier + 1]):
                    back += upper.weights[other] * (upper.columns[other] == state)
            to_earlier += weight
            returning += weight * (back + _RELAXATION * (out.upper_sums[earlier] - back))

        # In reverse, so that the nearest state comes last: a sweep must wait for its value.
        to_later = 0.0
        entry = unsigned(rows.starts[row + 1])
        while entry > rows.starts[row]:
            entry -= unsigned(1)
            later = listed(position, rows.columns[entry])
            if later > state and rows.weights[entry] > 0:
                upper.columns[n_upper] = later
                upper.weights[n_upper] = discount * rows.weights[entry]
                to_later += upper.weights[n_upper]
                n_upper += unsigned(1)

        diagonal = 1 - discount + to_earlier + to_later
        pivot = 1 - discount + to_later + max(to_earlier - returning, 0.0)
        scale = 1 / pivot
        for entry in range(unsigned(lower.starts[state]), n_lower):
            lower.weights[entry] *= scale
        for entry in range(unsigned(upper.starts[state]), n_upper):
            upper.weights[entry] *= scale
        lower.starts[state + unsigned(1)] = n_lower
        upper.starts[state + unsigned(1)] = n_upper
        out.pivots[state] = pivot
        out.diagonal[state] = diagonal * scale
        out.upper_sums[state] = to_later * scale


@kernel
def _substitute_backwards(upper: Rows, right: Floats, out: Floats) -> None:
    """Solve (I - U) out = right."""
    for index in range(len(right) - 1, -1, -1):
        state = unsigned(index)
        out[state] = right[state] + expectation(upper, state, out)


@kernel
def _substitute_forwards(
    lower: Rows, diagonal: Floats, vector: Floats, backward: Floats, forward: Floats, out: Floats
) -> None:
    """Write (I - L)⁻¹ A (I - U)⁻¹ vector, given `backward` = (I - U)⁻¹ vector.

    As A = (I - L) + (I - U) + (diagonal - 2), that is backward + (I - L)⁻¹ (vector + (diagonal - 2) backward).
    """
    for state in range(unsigned(len(vector))):
        value = vector[state] + (diagonal[state] - 2) * backward[state] + expectation(lower, state, forward)
        forward[state] = value
        out[state] = value + backward[state]
