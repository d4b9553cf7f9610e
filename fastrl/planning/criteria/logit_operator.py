"""The smoothed Bellman operator, and its derivative.

    (Tv)(s) = scale * log of the sum over a of  exp(q(s, a) / scale)

It is monotone and commutes with constants, so the discounted proof holds. Its derivative is discount * P under
the choice probabilities, so a Newton step is the evaluation of that mixed policy.
"""

from __future__ import annotations

import math
from functools import cached_property, partial

import numpy as np

from fastrl.compilation.jit import cold, kernel
from fastrl.core.arrays import UNIT, Floats, Ints, offsets, unsigned
from fastrl.core.threads import Team
from fastrl.linalg.csr import ALL, listed
from fastrl.linalg.gth import solve_dense
from fastrl.linalg.krylov import bicgstab
from fastrl.linalg.rounding import Rounding
from fastrl.linalg.space import Space
from fastrl.models.model import Model
from fastrl.models.operator import NO_RESIDUAL, BellmanOperator, PolicyOperator, Residual, accumulate
from fastrl.models.structure import Pairs, RowFacts, Structure
from fastrl.planning.engine.budget import Budget
from fastrl.planning.engine.metered import MeteredOperator
from fastrl.planning.methods.evaluation import evaluate_from

_PAIR_WORK = 8.0  # nanoseconds, most of them for an exponential
_NEGLIGIBLE = 1e-14  # a choice probability that the derivative leaves out
_LONGEST_MIXED_ROW = 64  # entries on average
_FEW_STATES = 200  # up to which elimination is quickest
_MOST_NEWTON_STEPS = 40
_MOST_KRYLOV_STEPS = 2000


class LogitOperator(BellmanOperator):
    """A policy is each state's likeliest pair. `probabilities` are by pair, and those of the last backup."""

    def __init__(self, form: Model, scale: float) -> None:
        self.team = Team()
        self.table = table = form.pair_table(self.team)
        self.scale = scale
        self.n_states = form.n_states
        self.discount = form.discount
        self.space = Space(self.n_states)
        self.probabilities = np.empty(len(table.rewards))
        self._discounts_differ = form.pair_discounts is not None
        self.ordinary = None if self._discounts_differ else partial(form.operator, self.team)
        self._choice_work = _PAIR_WORK * len(table.rewards)
        self.work = self.policy_work = self._choice_work + (table.explicit.work if table.explicit else 0.0)
        # Each action value's error counts with its probability, and their mean size is within scale * log A of |Tv|.
        relative, spill, absolute = table.rounding
        relative += (form.n_actions + 8) * UNIT
        entropy = scale * (1 + math.log(form.n_actions))
        self.rounding = Rounding(relative, spill + relative, absolute + 2 * relative * entropy)

    def first_policy(self) -> Ints:
        return self.table.first[:-1].astype(np.int64)

    def action_values(self, values: Floats) -> Floats:
        """By pair."""
        action_values = self.table.expectations(values)
        action_values *= self.table.discounts
        action_values += self.table.rewards
        return action_values

    def greedy_backup(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        arguments = self.table.first, self.action_values(values), self.scale, values, out, policy, self.probabilities
        residual = Residual.merge(self.team.map(_choose, self.n_states, self._choice_work, *arguments))
        if self._discounts_differ:  # as if the rest of each row led to a state that is worth 0
            return residual._replace(least=min(residual.least, 0.0), greatest=max(residual.greatest, 0.0))
        return residual

    def policy_operator(self, policy: Ints) -> PolicyOperator:
        """There is no policy to fix, so it is T itself."""
        return lambda values, out: self.greedy_backup(values, out, policy.copy())

    def write_action_ids(self, policy: Ints, ids: Ints) -> None:
        ids[:] = self.table.actions.take(policy)

    @cached_property
    def counts(self) -> Ints:
        """Of each state's pairs."""
        return np.diff(self.table.first)

    def by_state(self, by_pair: Floats) -> Floats:
        """The mean under the choice probabilities."""
        return np.add.reduceat(self.probabilities * by_pair, self.table.first[:-1].astype(np.intp))

    def log_probabilities(self, values: Floats) -> Floats:
        """By pair. They come from differences, so they are accurate however small the probability."""
        first = self.table.first[:-1].astype(np.intp)
        logs = self.action_values(values)
        logs -= np.maximum.reduceat(logs, first).repeat(self.counts)
        logs /= self.scale
        is_best = logs == 0
        others = np.add.reduceat(np.exp(logs) * ~is_best, first) + (np.add.reduceat(1.0 * is_best, first) - 1)
        logs -= np.log1p(others).repeat(self.counts)
        return logs

    def accumulate(self, by_state: Floats, accuracy: float, budget: Budget) -> Floats:
        """The x with x = by_state + discount * P x under the choice probabilities, to a relative residual."""
        explicit = self.table.explicit
        if self.is_small:
            assert explicit is not None
            out = np.empty(self.n_states)
            matrix = np.empty((self.n_states, self.n_states + 2))
            _eliminate(explicit.pairs, self._pair_discounts(), self.probabilities, by_state, matrix, out)
            return out
        if explicit is None or self._discounts_differ or not self._is_worth_listing(explicit.structure):
            return self._accumulate_unlisted(by_state, accuracy, budget)
        chain = MeteredOperator(explicit.variant(self._mixed_chain(explicit.structure), by_state), budget)
        return evaluate_from(chain, self.space.zeros(), accuracy)

    @property
    def is_small(self) -> bool:
        return self.table.explicit is not None and self.n_states <= _FEW_STATES

    def _pair_discounts(self) -> Floats:
        return np.full(len(self.probabilities), self.table.discounts)

    def _is_worth_listing(self, structure: Structure) -> bool:
        """The chain has a copy of a shared row for each pair that may be chosen."""
        if len(structure.row) == 0:
            return True
        n_kept = np.count_nonzero(self.probabilities > _NEGLIGIBLE)
        return bool(n_kept * structure.n_entries / structure.n_rows <= _LONGEST_MIXED_ROW * self.n_states)

    def _mixed_chain(self, structure: Structure) -> Structure:
        """A state's row is those of its pairs, weighted and side by side."""
        is_kept = self.probabilities > _NEGLIGIBLE
        kept = np.flatnonzero(is_kept).astype(np.uint32)
        rows = structure.rows_of_pairs(kept, self.team)
        rows.weights[:] *= self.probabilities[kept].repeat(np.diff(rows.starts))
        rows = rows._replace(starts=rows.starts[offsets(is_kept)[structure.first]])
        one_each = np.arange(self.n_states + 1, dtype=np.uint32)
        facts = RowFacts(int(np.diff(rows.starts).max()), consecutive=False)
        return Structure(one_each, np.zeros(self.n_states, np.int32), ALL, rows, facts)

    def _accumulate_unlisted(self, by_state: Floats, accuracy: float, budget: Budget) -> Floats:
        """With one discount, the constant is taken out of the equations, since it would be their slowest mode."""
        deflation = 0.0 if self._discounts_differ else self.discount

        def multiply(vector: Floats) -> Floats:
            budget.backups += self.n_states
            later = self.by_state(self.table.discounts * self.table.expectations(vector))
            return vector - later + deflation * vector.mean()

        def expired() -> bool:
            return budget.expired(self.space)

        tolerance = accuracy * (float(np.ptp(by_state)) if deflation else self.space.largest(by_state))
        level = by_state.mean() if deflation else 0.0
        right = by_state - level
        found, _ = bicgstab(
            multiply, right, self.space, tolerance=tolerance, max_steps=_MOST_KRYLOV_STEPS, expired=expired
        )
        level += deflation * found.mean()
        return found + (right - multiply(found)) + level / (1 - deflation)  # with a plain step, in case that stalled

    def solve_small(self, values: Floats) -> int:
        """Newton's method in one compiled call, in place. Returns its steps."""
        assert self.table.explicit is not None
        size = self.n_states
        scratch = np.empty(len(self.probabilities)), np.empty((2, size)), np.empty((size, size + 2))
        problem = self.table.explicit.pairs, self._pair_discounts(), self.scale
        return _newton(*problem, values, self.first_policy(), self.probabilities, *scratch)


@cold
def _choose_in(
    start: int,
    stop: int,
    first: Ints,
    q: Floats,
    scale: float,
    values: Floats,
    out: Floats,
    policy: Ints,
    chances: Floats,
) -> tuple[float, float, float, int]:
    residual = NO_RESIDUAL
    switched = 0
    for state in range(unsigned(start), unsigned(stop)):
        begin = unsigned(first[state])
        end = unsigned(first[state + unsigned(1)])
        likeliest = unsigned(policy[state])
        for pair in range(begin, end):
            likeliest = pair if q[pair] > q[likeliest] else likeliest
        others = 0.0
        for pair in range(begin, end):
            chances[pair] = 0.0 if pair == likeliest else math.exp((q[pair] - q[likeliest]) / scale)
            others += chances[pair]
        chances[likeliest] = 1.0
        for pair in range(begin, end):
            chances[pair] /= 1 + others
        switched += likeliest != unsigned(policy[state])
        policy[state] = likeliest
        out[state] = q[likeliest] + scale * math.log1p(others)
        residual = accumulate(residual, values[state], out[state])
    least, greatest, magnitude = residual
    return least, greatest, magnitude, switched


@kernel
def _choose(
    start: int,
    stop: int,
    first: Ints,
    q: Floats,
    scale: float,
    values: Floats,
    out: Floats,
    policy: Ints,
    chances: Floats,
) -> tuple[float, float, float, int]:
    return _choose_in(start, stop, first, q, scale, values, out, policy, chances)


@cold
def _eliminate_in(pairs: Pairs, discounts: Floats, chances: Floats, right: Floats, matrix: Floats, out: Floats) -> None:
    """The states are taken last first, so that a chain that only climbs or starts again fills nothing in."""
    size = len(right)
    last = size - 1
    rows = pairs.rows
    for state in range(size):
        equation = matrix[last - state]
        for column in range(unsigned(size + 1)):
            equation[column] = 0.0
        equation[size + 1] = right[state]
        for pair in range(pairs.first[state], pairs.first[state + 1]):
            equation[size] += chances[pair] * (1 - discounts[pair])
            row = listed(pairs.row, pair)
            for entry in range(rows.starts[row], rows.starts[row + 1]):
                equation[last - rows.columns[entry]] += chances[pair] * discounts[pair] * rows.weights[entry]
    solve_dense(matrix, size)
    for state in range(size):
        out[state] = matrix[last - state, size + 1]


@kernel
def _eliminate(pairs: Pairs, discounts: Floats, chances: Floats, right: Floats, matrix: Floats, out: Floats) -> None:
    _eliminate_in(pairs, discounts, chances, right, matrix, out)


@kernel
def _newton(
    pairs: Pairs,
    discounts: Floats,
    scale: float,
    values: Floats,
    policy: Ints,
    chances: Floats,
    q: Floats,
    vectors: Floats,
    matrix: Floats,
) -> int:
    """The last three arguments are scratch space."""
    rows = pairs.rows
    residuals = vectors[0]
    step = vectors[1]
    for steps in range(_MOST_NEWTON_STEPS):
        for pair in range(len(q)):
            row = listed(pairs.row, pair)
            later = 0.0
            for entry in range(rows.starts[row], rows.starts[row + 1]):
                later += rows.weights[entry] * values[rows.columns[entry]]
            q[pair] = pairs.rewards[pair] + discounts[pair] * later
        least, greatest, size, _ = _choose_in(0, len(values), pairs.first, q, scale, values, residuals, policy, chances)
        if not max(greatest, -least) > 8 * UNIT * size:
            return steps
        for state in range(len(values)):
            residuals[state] -= values[state]
        _eliminate_in(pairs, discounts, chances, residuals, matrix, step)
        for state in range(len(values)):
            values[state] += step[state]
    return _MOST_NEWTON_STEPS
