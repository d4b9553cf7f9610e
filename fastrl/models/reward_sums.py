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
_SMALL_SHARE = 256 * UNIT  # a relative error that a few powers and logarithms may leave
_TERMS_AT_ONCE = 2**20  # caps the memory of `add_terms`
_ROUND_UP = 1 + 2.0**-20  # covers the rounding in adding up the errors themselves
_DIVISION_ERROR = 2.5 * UNIT  # relative: from rounding a row's total probability, and dividing by it


class RewardErrors(NamedTuple):
    """How far a sparse model's stored rewards may be from the stated ones."""

    by_pair: Floats  # empty if all are exact
    absolute: float  # the largest that is not small beside its own reward

    @staticmethod
    def of(rewards: Floats, by_pair: Floats) -> RewardErrors:
        """Given a bound on the error of each reward."""
        if not by_pair.any():
            return EXACT
        uncovered = by_pair > _COVERED * np.abs(rewards)
        return RewardErrors(by_pair, float(by_pair.max(where=uncovered, initial=0.0)))

    def split(self, rewards: Floats) -> tuple[float, float]:
        """A share of each reward's size, and an amount, that between them cover `absolute`.

        A huge penalty has a huge error, which must not be charged to the other rewards.
        """
        if not self.absolute:
            return 0.0, 0.0
        rest = float(self.by_pair.max(where=self.by_pair > _SMALL_SHARE * np.abs(rewards), initial=0.0))
        if self.absolute <= max(rest, _SMALL_SHARE * float(np.median(np.abs(rewards)))):
            return 0.0, self.absolute
        return 2 * _SMALL_SHARE, rest

    def stakes(self, rewards: Floats) -> float:
        """At least how large the terms were, of the rewards that are 0 only to within their errors."""
        if len(self.by_pair) == 0:
            return 0.0
        sizes = np.abs(rewards)
        may_be_zero = self.by_pair >= sizes
        return float(sizes.max(where=may_be_zero, initial=0.0)) / _TYPING_ERROR

    def take(self, pairs: Ints) -> Floats:
        """The errors of these pairs."""
        if len(self.by_pair) == 0:
            return np.zeros(len(pairs))
        return self.by_pair.take(pairs)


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
    total = 0.0
    correction = 0.0  # what rounding took from the products and from `total`
    error = 0.0  # what rounding took from `correction`
    rounded_size = 0.0  # of the terms that may have been rounded as they were typed
    for term in range(len(weights)):
        weight = weights[term]
        amount = amounts[term]
        if 0 < weight < np.inf:
            product = weight * amount
            total, dropped = two_sum(total, product)
            product_error = _fma(weight, amount, -product)
            for small in dropped, product_error:
                correction, lost = two_sum(correction, small)
                error += abs(lost)
            if np.float32(weight) != weight or np.floor(amount) != amount:
                rounded_size += abs(product)
    if not abs(total) < np.inf:
        return total, 0.0
    total, lost = two_sum(total, correction)
    error = (error + abs(lost)) * _ROUND_UP
    if abs(total) <= _TYPING_ERROR * rounded_size:  # the user may well have meant 0
        error += abs(total) * _ROUND_UP
    return total, error


@inline
def expected_reward(probabilities: Floats, rewards: Floats) -> tuple[float, float, bool]:
    """The mean reward, a bound on its error, and whether the rewards differ.

    What cannot happen is ignored. The probabilities need not sum to 1.
    """
    mass = 0.0
    correction = 0.0
    last_reward = 0.0
    differ = False
    for outcome in range(len(probabilities)):
        if 0 < probabilities[outcome] < np.inf:
            differ |= mass > 0 and rewards[outcome] != last_reward
            last_reward = rewards[outcome]
            mass, dropped = two_sum(mass, probabilities[outcome])
            correction += dropped
    if not differ:
        return last_reward, 0.0, False
    mass += correction
    total, error = _weighted_sum(probabilities, rewards)
    mean = total / mass
    return mean, error / mass + _DIVISION_ERROR * abs(mean), True


def expected_rewards(starts: Ints, probabilities: Floats, rewards: Floats) -> tuple[Floats, Floats, bool]:
    """`expected_reward` for each row of a CSR matrix.

    Returns the means, their errors, and whether the rewards differ within any row.
    """
    means = np.empty(len(starts) - 1)
    errors = np.empty(len(starts) - 1)
    any_differ = _expected_rewards(starts, probabilities, rewards, means, errors)
    return means, errors, any_differ


@kernel
def _expected_rewards(starts: Ints, probabilities: Floats, rewards: Floats, means: Floats, errors: Floats) -> bool:
    any_differ = False
    for row in range(len(means)):
        first = starts[row]
        end = starts[row + 1]
        means[row], errors[row], differ = expected_reward(probabilities[first:end], rewards[first:end])
        any_differ |= differ
    return any_differ


def add_terms(terms: Sequence[Floats], shape: tuple[int, ...]) -> tuple[Floats, Floats]:
    """The sum of arrays that broadcast to `shape`, and a bound on its error.

    The errors of an exact sum take no memory.
    """
    totals = np.zeros(shape)
    no_errors = np.broadcast_to(0.0, shape)
    terms = [term for term in terms if term.any()]
    if len(terms) < 2 or sum(map(_has_amounts, terms)) < 2:
        with np.errstate(invalid="ignore"):  # inf - inf is a fault, which the caller names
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
        by_row = stacked.reshape(-1, len(terms))
        _add_rows(np.ones(len(terms)), by_row, totals[part].ravel(), errors[part].ravel())
    if not errors.any():
        return totals, no_errors
    return totals, errors


def _has_amounts(term: Floats) -> bool:
    """A term that only marks actions as unavailable rounds nothing."""
    return bool(term.any(where=term != -np.inf))


@kernel
def _add_rows(ones: Floats, terms: Floats, totals: Floats, errors: Floats) -> None:
    for row in range(len(totals)):
        totals[row], errors[row] = _weighted_sum(ones, terms[row])
