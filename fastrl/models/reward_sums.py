"""Rewards that are sums: an expectation over outcomes, or a list of terms.

Where such terms cancel, plain floating point leaves noise in place of the answer, and a fair bet
seems to pay. So they are added with error-free products and sums (Ogita, Rump and Oishi), and what
error is left travels with the model into every proof.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from fastrl.compilation.jit import inline, kernel
from fastrl.core.arrays import UNIT, Floats, Ints

# 0.1 × 9 - 0.9 × 1 is 0 as typed, but not in binary. Typing moves a term by 2 units of roundoff at
# most; this leaves room for probabilities that took a few operations to compute.
_TYPING_ERROR = 16 * UNIT
_COVERED = 4 * UNIT  # the relative error of a reward that every `Rounding` allows for
_TERMS_AT_ONCE = 2**20  # caps the memory of `add_terms`


class RewardErrors(NamedTuple):
    """How far a sparse model's stored rewards may be from the stated ones."""

    by_pair: Floats  # empty if all are exact
    absolute: float  # the largest that is not small beside its own reward

    @staticmethod
    def of(rewards: Floats, by_pair: Floats) -> RewardErrors:
        if not by_pair.any():
            return EXACT
        uncovered = by_pair > _COVERED * np.abs(rewards)
        return RewardErrors(by_pair, float(by_pair.max(where=uncovered, initial=0.0)))

    def stakes(self, rewards: Floats) -> float:
        """At least how large the terms were, of the rewards that are 0 only to within their errors."""
        if len(self.by_pair) == 0:
            return 0.0
        return float(np.abs(rewards).max(where=self.by_pair >= np.abs(rewards), initial=0.0)) / _TYPING_ERROR

    def take(self, pairs: Ints) -> Floats:
        return self.by_pair.take(pairs) if len(self.by_pair) else np.zeros(len(pairs))


EXACT = RewardErrors(np.empty(0), 0.0)


def _fused_multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return types.float64(types.float64, types.float64, types.float64), generate


_fma: Any = intrinsic(_fused_multiply_add)  # a * b + c, rounded once


@inline
def two_sum(a: float, b: float) -> tuple[float, float]:
    """The rounded sum, and exactly what rounding took from it (Knuth)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


@inline
def _weighted_sum(weights: Floats, amounts: Floats) -> tuple[float, float]:
    """Σ weight × amount over the positive weights, and a bound on its error that is 0 if it is exact."""
    total = correction = error = rounded_size = 0.0
    for term in range(len(weights)):
        weight = weights[term]
        amount = amounts[term]
        if 0 < weight < np.inf:
            product = weight * amount
            total, dropped = two_sum(total, product)
            for small in dropped, _fma(weight, amount, -product):
                correction, lost = two_sum(correction, small)
                error += abs(lost)
            if np.float32(weight) != weight or np.floor(amount) != amount:  # typing it may have rounded it
                rounded_size += abs(product)
    if not abs(total) < np.inf:
        return total, 0.0
    total, lost = two_sum(total, correction)
    error = (error + abs(lost)) * (1 + 2.0**-20)  # for adding up the errors themselves
    if abs(total) <= _TYPING_ERROR * rounded_size:  # the user may well have meant 0
        error += abs(total) * (1 + 2.0**-20)
    return total, error


@inline
def expected_reward(probabilities: Floats, rewards: Floats) -> tuple[float, float, bool]:
    """The mean reward, a bound on its error, and whether the rewards differ. What cannot happen is ignored."""
    mass = correction = last = 0.0
    differ = False
    for outcome in range(len(probabilities)):
        if 0 < probabilities[outcome] < np.inf:
            differ |= mass > 0 and rewards[outcome] != last
            last = rewards[outcome]
            mass, dropped = two_sum(mass, probabilities[outcome])
            correction += dropped
    if not differ:
        return last, 0.0, False
    mass += correction
    total, error = _weighted_sum(probabilities, rewards)
    mean = total / mass
    return mean, error / mass + 2.5 * UNIT * abs(mean), True


def expected_rewards(starts: Ints, probabilities: Floats, rewards: Floats) -> tuple[Floats, Floats, bool]:
    """`expected_reward` for each row of a CSR matrix: the means, their errors, and whether any row's rewards differ."""
    means = np.empty(len(starts) - 1)
    errors = np.empty(len(starts) - 1)
    return means, errors, _expected_rewards(starts, probabilities, rewards, means, errors)


@kernel
def _expected_rewards(starts: Ints, probabilities: Floats, rewards: Floats, means: Floats, errors: Floats) -> bool:
    varied = False
    for row in range(len(means)):
        first, end = starts[row], starts[row + 1]
        means[row], errors[row], differ = expected_reward(probabilities[first:end], rewards[first:end])
        varied |= differ
    return varied


def add_terms(terms: Sequence[Floats], shape: tuple[int, ...]) -> tuple[Floats, Floats]:
    """The sum of arrays that broadcast to `shape`, and a bound on its error. Exact sums' errors take no memory."""
    totals = np.zeros(shape)
    no_errors = np.broadcast_to(0.0, shape)
    terms = [term for term in terms if term.any()]
    if len(terms) < 2:
        for term in terms:
            totals += term
        return totals, no_errors
    errors = np.empty(shape)
    height = max(1, _TERMS_AT_ONCE // (len(terms) * totals[0].size))
    for first in range(0, shape[0], height):
        part = slice(first, first + height)
        stacked = np.empty((*totals[part].shape, len(terms)))
        for index, term in enumerate(terms):
            stacked[..., index] = np.broadcast_to(term, shape)[part]
        _add_rows(np.ones(len(terms)), stacked.reshape(-1, len(terms)), totals[part].ravel(), errors[part].ravel())
    return totals, errors if errors.any() else no_errors


@kernel
def _add_rows(ones: Floats, terms: Floats, totals: Floats, errors: Floats) -> None:
    for row in range(len(totals)):
        totals[row], errors[row] = _weighted_sum(ones, terms[row])
