"""Doubt: the best policy against the worst transitions within an L1 distance (Iyengar; Nilim and El Ghaoui).

The worst row moves probability from its best successors to its worst one. With those rows fixed the model is an
ordinary one, so the method is policy iteration for nature, each step of which is an ordinary solve (Hoffman and Karp).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Unpack

import numpy as np

from fastrl.compilation.jit import inline, kernel
from fastrl.core.arrays import UNIT, Floats, Ints, unsigned
from fastrl.core.errors import ConvergenceError, ModelError
from fastrl.core.memory import require_memory
from fastrl.core.signatures import shows_options
from fastrl.core.threads import Team
from fastrl.linalg.csr import ALL, Rows
from fastrl.models.model import ExplicitModel, Model
from fastrl.models.operator import BellmanOperator, ExplicitOperator, PolicyOperator, Residual
from fastrl.models.policy import Policy
from fastrl.models.structure import Structure
from fastrl.planning.criteria.discounted import solve_discounted
from fastrl.planning.criteria.operators import solving
from fastrl.planning.engine.metered import Backup, MeteredOperator
from fastrl.planning.engine.options import Options, Settings
from fastrl.planning.engine.problem import Goal, Method
from fastrl.planning.methods.auto import auto
from fastrl.planning.methods.rough import solve_roughly
from fastrl.planning.solution import Solution

_ROUGHEST = 1e-2  # the reduction that each ordinary solve aims for, at least
_FINEST = 1e-5  # and at most
_ENTRY_WORK = 6.0  # nanoseconds
_ENTRY_BYTES = 24


@shows_options(Settings, without=["must_end", "initial_policy", "device"])
def solve_robust(model: Model, radius: Any = 0.1, *, policy: Any = None, **options: Unpack[Options]) -> RobustSolution:
    """The policy whose discounted values are best when each row of probabilities is as bad as doubt allows.

        v(s) = max over a of  min over p with |p - P(s, a)|₁ ≤ radius of  the sum over t of  p(t) (r + discount * v(t))

    Each row is doubted on its own, and keeps to the successors that the model gives a chance. Where
    rewards differ by transition, doubt about a transition is doubt about its reward too.

    Args:
        radius: One number, or one by state and action. Half of it is the probability that may move, so 2 allows any.
        policy: Find this policy's worst case instead. It must not mix actions.

    >>> import fastrl
    >>> fastrl.solve_robust(fastrl.problems.forest(discount=0.9), radius=0.2).values.round(3)
    array([20.736, 23.616, 27.616])
    """
    name = "robust_policy_iteration" if policy is None else "robust_evaluation"
    with solving(model, options, name) as budget:
        budget.settings.refuse_for("solve_robust", "initial_policy", "device")
        model.require_equal_steps("solve_robust")
        if model.discount == 1:
            raise ModelError("solve_robust needs a discount below 1")
        form = model.with_outcomes()
        radii = whole_radii = _read_radii(form, radius)
        if policy is not None:
            is_taken = _pairs_taken(form, Policy(form, policy))
            form = form.only(is_taken)
            radii = radii[is_taken] if radii.ndim else radii

        def operator_of(form: Model) -> BellmanOperator:
            return RobustOperator(form.to_sparse(), radii)

        def finished(solution: Solution) -> RobustSolution:
            return RobustSolution(**vars(replace(solution, method=name)), radius=whole_radii)

        try:
            return finished(solve_discounted(budget, Method(name, _natures_policy_iteration), operator_of, form))
        except ConvergenceError as error:
            raise ConvergenceError(str(error), finished(error.solution)) from None


@dataclass(frozen=True, repr=False, eq=False)
class RobustSolution(Solution):
    """The best worst-case values, and the worst case of `policy`, lie between `lower` and `upper`.

    Attributes:
        radius: One number, or one by pair in the order of `to_arrays()`.

    >>> import fastrl
    >>> fastrl.solve_robust(fastrl.problems.forest(discount=0.9), radius=0.2).q_values()[0].round(2)
    array([20.74, 18.66])
    """

    is_plain_optimum: ClassVar[bool] = False

    radius: Floats = field(default_factory=lambda: np.zeros(()))

    def _action_values(self, values: Floats) -> Floats:
        form = self.model.with_outcomes()
        values = form.sign * values
        worst = RobustOperator(form, _read_radii(form, self.radius)).against(values)
        table = np.full((form.n_states, form.n_actions), -np.inf)
        table[worst.pairs.states, form.structure.actions] = worst.rewards + form.discount * worst.expectations(values)
        return table


def _read_radii(form: ExplicitModel, given: Any) -> Floats:
    """By pair, or with no axis."""
    radii = form.by_pair(given, "radius")
    is_sound = radii >= 0
    if not is_sound.all():
        pair = int(is_sound.argmin())
        raise ModelError(f"{form.describe_pair(pair)}: the radius is {radii[pair]}, but must be a number of at least 0")
    return np.array(radii[0] if radii.min() == radii.max() else radii)


def _pairs_taken(form: ExplicitModel, policy: Policy) -> Any:
    if not policy.is_deterministic:
        raise ModelError("solve_robust takes no policy that mixes actions")
    is_taken = np.zeros(form.n_pairs, np.bool_)
    is_taken[form.operator(Team()).find(policy.states, policy.actions)] = True
    return is_taken


def _natures_policy_iteration(operator: MeteredOperator, values: Floats, goal: Goal) -> Iterator[Backup]:
    robust = operator.base
    assert isinstance(robust, RobustOperator)
    earlier_span = 0.0
    while True:
        backup = operator.greedy_backup(values)
        yield backup
        span = backup.residual.span or 1.0
        # As in an inexact Newton method, the aim is higher the faster the span has been falling.
        reduction = min(max((span / (earlier_span or span)) ** 2, _FINEST), _ROUGHEST)
        reduction = max(reduction, min(goal.span_tolerance() / span / 4, _ROUGHEST))
        earlier_span = span
        ordinary = MeteredOperator(robust.latest, operator.budget, backup.policy.copy())
        values = solve_roughly(ordinary, backup.values.copy(), reduction, auto)
        operator.adopt(ordinary.policy)


class RobustOperator(BellmanOperator):
    """It is monotone and commutes with constants, so the discounted proof holds. A policy is coded as the model's."""

    latest: ExplicitOperator  # the ordinary operator of the last greedy backup

    def __init__(self, form: ExplicitModel, radii: Floats) -> None:
        self.team = Team()
        self._nominal = nominal = form.operator(self.team)
        structure = form.structure
        self._entry_rewards: Floats = np.empty(0)
        self._row: Ints = ALL
        if form.outcomes:
            self._rows = form.outcomes.rows
            self._entry_rewards = form.sign * form.outcomes.rewards
        elif radii.ndim and len(structure.row):
            self._rows = structure.rows_of_pairs(np.arange(form.n_pairs, dtype=np.uint32), self.team)
        else:
            self._rows = structure.rows
            self._row = structure.row
        require_memory(_ENTRY_BYTES * len(self._rows.columns), "the worst transitions")
        self._movable = np.broadcast_to(np.minimum(radii, 2.0) / 2, len(self._rows.starts) - 1).copy()
        self._longest = int(np.diff(self._rows.starts).max())

        self.n_states = nominal.n_states
        self.discount = nominal.discount
        self.space = nominal.space
        self.work = self.policy_work = nominal.work + _ENTRY_WORK * len(self._rows.columns)
        # The probability that is moved is a sum too, and its error may fall on any successor.
        misplaced = 2 * nominal.rounding.relative + 8 * UNIT * self._longest
        rewards = self._entry_rewards[self._rows.weights > 0] if form.outcomes else self._entry_rewards
        absolute = nominal.rounding.absolute + 2 * misplaced * float(np.abs(rewards).max(initial=0.0))
        self.rounding = nominal.rounding._replace(spill=misplaced, absolute=absolute)

    def against(self, values: Floats) -> ExplicitOperator:
        """The ordinary operator whose rows are the worst for these values."""
        rows = self._rows
        n_rows = len(self._movable)
        weights = np.empty(len(rows.weights))
        reward_changes = np.zeros(n_rows if len(self._entry_rewards) else 0)

        def fill(start: int, stop: int) -> None:
            problem = rows, self._entry_rewards, self.discount, values, self._movable
            _worsen(start, stop, *problem, weights, reward_changes, np.empty(self._longest))

        self.team.map(fill, n_rows, _ENTRY_WORK * len(weights))
        nominal = self._nominal
        facts = nominal.structure.facts._replace(longest=max(self._longest, nominal.structure.facts.longest))
        facts = facts._replace(consecutive=facts.consecutive and not len(reward_changes))
        pairs = nominal.structure.first, nominal.structure.actions
        structure = Structure(*pairs, self._row, rows._replace(weights=weights), facts)
        rewards = nominal.rewards + reward_changes if len(reward_changes) else nominal.rewards
        return nominal.variant(structure, rewards)

    def first_policy(self) -> Ints:
        return self._nominal.first_policy()

    def greedy_backup(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        self.latest = self.against(values)
        return self.latest.full_backup(values, out, policy)

    def policy_operator(self, policy: Ints) -> PolicyOperator:
        return lambda values, out: self.against(values).policy_operator(policy)(values, out)

    def write_action_ids(self, policy: Ints, ids: Ints) -> None:
        self._nominal.write_action_ids(policy, ids)


@kernel
def _worsen(
    start: int,
    stop: int,
    rows: Rows,
    entry_rewards: Floats,
    discount: float,
    values: Floats,
    movable: Floats,
    out: Floats,
    reward_changes: Floats,
    worths: Floats,
) -> None:
    """`worths` is scratch space for one row."""
    for row in range(unsigned(start), unsigned(stop)):
        first = unsigned(rows.starts[row])
        length = unsigned(rows.starts[row + unsigned(1)]) - first
        weights = rows.weights[first : first + length]
        lowest = np.inf
        highest = -np.inf
        worst = unsigned(0)
        for entry in range(length):
            worth = values[rows.columns[first + entry]]
            if len(entry_rewards):
                worth = entry_rewards[first + entry] + discount * worth
            is_possible = weights[entry] > 0
            worths[entry] = worth if is_possible else -np.inf
            worst = entry if is_possible & (worth < lowest) else worst
            lowest = min(lowest, worth) if is_possible else lowest
            highest = max(highest, worths[entry])

        threshold, above = _threshold(weights, worths, lowest, highest, movable[row])
        left = movable[row] - above if threshold > lowest else 0.0  # to take from the successors on the threshold
        moved = 0.0
        for entry in range(length):
            taken = weights[entry] if worths[entry] > threshold else 0.0
            if worths[entry] == threshold:
                taken = min(weights[entry], left)
                left -= taken
            out[first + entry] = weights[entry] - taken
            moved += taken
        out[first + worst] += moved
        for entry in range(length if len(entry_rewards) else unsigned(0)):
            if weights[entry] > 0:
                reward_changes[row] += (out[first + entry] - weights[entry]) * entry_rewards[first + entry]


@inline
def _threshold(weights: Floats, worths: Floats, low: float, high: float, movable: float) -> tuple[float, float]:
    """The least worth with at most `movable` probability above it, and that probability.

    It bisects between two worths that occur. The first try is just below the best, which often gives all that moves.
    """
    above_high = 0.0
    is_first = True
    while low < high:
        middle = np.nextafter(high, low) if is_first else min(low + (high - low) / 2, np.nextafter(high, low))
        is_first = False
        above = 0.0
        next_up = high
        next_down = low
        for entry in range(unsigned(len(weights))):
            worth = worths[entry]
            above += weights[entry] if worth > middle else 0.0
            next_up = min(next_up, worth if worth > middle else high)
            next_down = max(next_down, low if worth > middle else worth)
        if above <= movable:
            high = next_down
            above_high = above
        else:
            low = next_up
    return high, above_high
