"""The best policy within budgets (Altman), by column generation.

What policies earn and spend forms a convex set, whose corners are policies that mix no actions. A tiny linear program
finds the best mixture of the corners that are known, and a price for each budget. Solving the model with its costs
charged at those prices gives a new corner, and an upper bound:

    no policy within the budgets earns more than  prices · budgets + the optimum of (rewards - prices · costs)

The mixture becomes one policy through its visits to each pair. That is evaluated afresh, for the lower bound.
"""

from __future__ import annotations

import math
from typing import Any, Unpack

import numpy as np

from fastrl.core.arrays import UNIT, Floats, Ints
from fastrl.core.errors import ConvergenceError, ModelError
from fastrl.core.signatures import shows_options
from fastrl.core.threads import Team
from fastrl.models.model import ExplicitModel, Model, require_table
from fastrl.models.policy import Policy
from fastrl.planning.constrained.limits import Limits, beyond_reach, read_limits
from fastrl.planning.constrained.mixtures import Corner, Mixture, best_mixture
from fastrl.planning.constrained.solution import ConstrainedSolution
from fastrl.planning.criteria.operators import solving
from fastrl.planning.distributions import occupancy
from fastrl.planning.engine.budget import Budget, Report
from fastrl.planning.engine.options import Options, Settings
from fastrl.planning.methods.auto import AUTO
from fastrl.planning.methods.policy_iteration import POLICY_EVALUATION
from fastrl.planning.solution import Solution
from fastrl.planning.solve import solve_by_discount

# Shares of the tolerance.
_MARGIN = 1e-2  # by which a mixture aims below each budget
_ACCURACY = 1e-3  # of what a corner earns and spends, and of the last evaluation
_GAP = 0.3  # between the best mixture and the upper bound, at which the mixture is evaluated

# The tolerance of a priced solve follows the gap, between these.
_ROUGHEST = 1e-3
_FINEST = 1e-13
_TIGHTENING = 30  # after each round that finds no new corner
_MOST_IDLE_ROUNDS = 8
_SUM_ERROR = 512 * UNIT  # of NumPy's pairwise sum of products
_STALLED = "rounding keeps the duality gap open; likely causes are a tiny tol, or budgets that leave almost no room"


@shows_options(Settings, without=["must_end", "initial_policy", "device", "checkpoint", "checkpoint_every"])
def solve_constrained(
    model: Model, costs: Any, budgets: Any, start: Any = None, **options: Unpack[Options]
) -> ConstrainedSolution:
    """The best policy, which may mix actions, among those that keep within every budget.

        maximise  E[sum of discount^t × reward]   subject to   E[sum of discount^t × costs[k]] ≤ budgets[k]

    The error is at most `tol` times the expected discounted sum of |reward|. Each budget is proved to be kept,
    unless no policy leaves any room: then it may be missed by `tol` times that sum of its |cost|.
    An iteration is one solve at new prices.

    Args:
        costs: A list with a table by state and action for each budget, or a mapping from the budgets' names to those.
        budgets: A list or a mapping, likewise. With one number here, `costs` is one table.
        start: A state, or probabilities by state. By default, the model's own.

    Raises:
        ModelError: If no policy keeps within the budgets. It says how little could be spent.

    >>> import fastrl
    >>> hours = [[1, 0], [1, 0], [1, 0]]
    >>> found = fastrl.solve_constrained(fastrl.problems.forest(discount=0.9), [hours], [8], start=0)
    >>> round(found.value, 3), found.prices.round(3)
    (20.995, array([2.624]))
    """
    with solving(model, options, "column_generation") as budget:
        budget.settings.refuse_for("solve_constrained", "must_end", "initial_policy", "device", "checkpoint")
        if model.discount == 1:
            raise ModelError("solve_constrained needs a discount below 1")
        model.refuse_undiscounted_durations()
        weights = model.start if start is None else model.distribution(start)
        if weights is None:
            raise ModelError("the best policy within a budget depends on where the process starts; pass start=")
        require_table(model)
        form = model.to_sparse()
        return _Search(form, read_limits(form, costs, budgets), weights, budget).run()


class _Search:
    """Everything here is to maximise. Vectors of amounts hold the reward, and then each cost."""

    def __init__(self, form: ExplicitModel, limits: Limits, start: Floats, budget: Budget) -> None:
        self._form = form
        self._limits = limits
        self._start = start
        self._budget = budget
        self._tol = budget.settings.tol
        self._operator = form.operator(Team())
        self._amounts = np.vstack([form.pair_rewards, limits.costs])  # by pair
        self._errors = np.zeros(self._amounts.shape) if form.tick is None else 4 * UNIT * np.abs(self._amounts)
        self._errors[0] = form.reward_errors.take(np.arange(form.n_pairs))
        sizes = np.abs(self._amounts)
        self._least_sizes = np.nan_to_num(sizes.min(axis=1, where=sizes > 0, initial=np.inf), posinf=0.0)

        # With a discount by pair, visits are counted in the model that has one discount.
        self._ticking = form
        self._earning: Floats = np.ones(form.n_pairs)
        if form.pair_discounts is not None:
            self._ticking, self._earning = form.uniformised(by_duration=False)

        self._corners: list[Corner] = []
        self._upper = math.inf
        self._prices: Floats = np.zeros(len(limits.amounts))  # that gave `_upper`
        self._doubts: Floats = np.zeros(len(limits.amounts))  # how far a proved cost has exceeded a mixture's
        initial = budget.settings.initial
        self._latest: Any = initial.values if isinstance(initial, ConstrainedSolution) else initial

    def run(self) -> ConstrainedSolution:
        mixture = Mixture(np.empty(0), np.zeros(len(self._limits.amounts)), is_within=True)
        tol = _ROUGHEST
        idle_rounds = 0
        while True:
            priced = self._price(mixture, tol)
            is_new = not any(np.array_equal(priced.policy, corner.actions) for corner in self._corners)
            if is_new:
                self._corners.append(self._corner(priced.policy))
            idle_rounds = 0 if is_new else idle_rounds + 1

            mixture = best_mixture(self._corners, self._limits.amounts, self._margins())
            earned = mixture.shares @ [corner.totals[0] for corner in self._corners]
            sizes = np.maximum(mixture.shares @ [corner.sizes for corner in self._corners], self._least_sizes)
            gap = self._upper - earned if mixture.is_within else math.inf
            wanted = _GAP * self._tol * sizes[0]
            self._report(gap, wanted, priced)

            limit = self._budget.limit_reached(self._operator.space)
            failure = f"it reached {limit}; raise that" if limit else _STALLED * (idle_rounds > _MOST_IDLE_ROUNDS)
            if gap <= wanted or failure:
                found = self._conclude(mixture, sizes, priced.policy)
                if found.error_bound <= self._tol * sizes[0]:
                    return found
                if failure:
                    reached = f"column generation proved an error of {found.error_bound:.3g}"
                    raise ConvergenceError(f"{reached}, short of tol={self._tol:g}: {failure}", found)

            priced_size = sizes[0] + mixture.prices @ sizes[1:] or 1.0
            tol = max(min(max(gap, wanted) / priced_size / 10, tol if is_new else tol / _TIGHTENING), _FINEST)

    def _margins(self) -> Floats:
        least_spent = np.min([corner.sizes[1:] for corner in self._corners], axis=0)
        sizes = np.maximum(least_spent, np.abs(np.nan_to_num(self._limits.amounts, posinf=0.0)))
        return np.maximum(_MARGIN * self._tol * sizes, 2 * self._doubts)

    def _report(self, gap: float, wanted: float, priced: Solution) -> None:
        self._budget.record(Report(gap, lambda: wanted, 0, lambda: priced.values, lambda: priced.policy))

    def _solve(self, rewards: Floats, errors: Floats, tol: float, policy: Policy | None = None) -> Solution:
        """It has the time that is left. Its bounds hold whether or not it ends well."""
        form = self._form.with_pair_rewards(rewards, errors).as_rewards()
        budget = self._budget.nested(form, Settings(tol=tol, initial=None if policy else self._latest))
        try:
            return solve_by_discount(budget, POLICY_EVALUATION if policy else AUTO, policy)
        except ConvergenceError as error:
            solution: Solution = error.solution
            return solution
        finally:
            self._budget.backups += budget.backups

    def _from_start(self, bound: Floats, side: float) -> float:
        """The mean over the start, rounded outwards."""
        terms = self._start[self._start > 0] * bound[self._start > 0]
        return float(terms.sum() + side * _SUM_ERROR * np.abs(terms).sum())

    def _price(self, mixture: Mixture, tol: float) -> Solution:
        """Solve with the costs charged. That bounds the optimum, or, without the rewards, may refute the budgets."""
        prices = mixture.prices
        weights = np.append(1.0 * mixture.is_within, -prices)
        errors = np.einsum("i,ij", np.abs(weights), self._errors)
        if prices.any():
            errors += (len(weights) + 2) * UNIT * np.einsum("i,ij", np.abs(weights), np.abs(self._amounts))
        solution = self._solve(np.einsum("i,ij", weights, self._amounts), errors, tol)
        self._latest = solution.values

        charged = prices[prices > 0] * self._limits.amounts[prices > 0]
        bound = self._from_start(solution.upper, 1) + charged.sum() + _SUM_ERROR * np.abs(charged).sum()
        if mixture.is_within:
            self._upper = bound
            self._prices = prices
        elif bound < 0:
            raise beyond_reach(self._limits, self._least_spending(), prices, -bound)
        return solution

    def _least_spending(self) -> Floats:
        self._latest = None
        costs = zip(self._amounts[1:], self._errors[1:], strict=True)
        return 0.0 - np.array([self._start @ self._solve(-cost, errors, 1e-9).values for cost, errors in costs])

    def _visits(self, actions: Ints) -> tuple[Ints, Floats]:
        """The policy's pairs, and the expected discounted number of times that it takes each."""
        pairs = self._operator.encode(actions)
        discount = self._form.discount
        shares = occupancy(Policy(self._ticking, actions), self._start, discount, _ACCURACY * self._tol).by_state
        return pairs, shares * self._earning[pairs] / (1 - discount)

    def _corner(self, actions: Ints) -> Corner:
        pairs, visits = self._visits(actions)
        amounts = self._amounts[:, pairs]
        return Corner(actions, np.einsum("ij,j", amounts, visits), np.einsum("ij,j", np.abs(amounts), visits))

    def _as_one_policy(self, mixture: Mixture, elsewhere: Ints) -> Floats:
        """It takes each pair as often as the mixture does, and `elsewhere` where that never goes."""
        table = np.zeros((self._form.n_states, self._form.n_actions))
        states = np.arange(len(table))
        for share, corner in zip(mixture.shares, self._corners, strict=True):
            if share > 0:
                table[states, corner.actions] += share * self._visits(corner.actions)[1]
        table[states, elsewhere] += ~table.any(axis=1)
        return table / table.sum(axis=1, keepdims=True)

    def _conclude(self, mixture: Mixture, sizes: Floats, elsewhere: Ints) -> ConstrainedSolution:
        probabilities = self._as_one_policy(mixture, elsewhere)
        policy = Policy(self._form, probabilities)
        tol = max(_ACCURACY * self._tol, _FINEST)
        earned, *paid = (self._solve(*row, tol, policy) for row in zip(self._amounts, self._errors, strict=True))

        budgets = self._limits.amounts
        aimed = mixture.shares @ [corner.totals[1:] for corner in self._corners]
        has_no_room = aimed > budgets - self._margins() / 2 - _SUM_ERROR * sizes[1:]
        allowed = budgets + self._tol * sizes[1:] * has_no_room
        most_spent = np.array([self._from_start(cost.upper, 1) for cost in paid])
        is_within = (most_spent <= allowed).all()
        if not is_within and mixture.is_within:
            self._doubts = np.maximum(self._doubts, np.nan_to_num(most_spent - aimed, posinf=0.0))
        lower = min(self._from_start(earned.lower, -1), self._upper) if is_within else -math.inf
        upper = max(self._upper, self._from_start(earned.upper, 1))

        sign = self._form.sign
        return ConstrainedSolution(
            model=self._budget.model,
            value=float(sign * self._start @ earned.values) + 0.0,
            lower=float(min(sign * lower, sign * upper)),
            upper=float(max(sign * lower, sign * upper)),
            probabilities=probabilities,
            budgets=budgets,
            spent=np.array([self._start @ cost.values for cost in paid]),
            prices=self._prices,
            values=sign * earned.values + 0.0,
            policy=probabilities.argmax(axis=1),
            error_bound=float(upper - lower),
            method=self._budget.method,
            iterations=self._budget.iterations,
            backups=self._budget.backups,
        )
