"""A model stated as a decision followed by independent chance on each axis."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from fastrl.core.arrays import UNIT, Bools, Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.core.memory import Sharing, require_memory
from fastrl.core.threads import Team
from fastrl.linalg.csr import ALL, MAX_INDEX
from fastrl.linalg.rounding import Rounding
from fastrl.models.factors import NEGLIGIBLE, read_factors
from fastrl.models.labelled_axes import post_reward_arrays
from fastrl.models.labels import Grid, as_labels, read_amounts
from fastrl.models.model import Model, check_discount, require_room, require_table
from fastrl.models.pairs import list_pairs
from fastrl.models.post_decision.decisions import Bonus, TableErrors, read_bonus, tabulate
from fastrl.models.post_decision.operator import PostDecisionOperator
from fastrl.models.reward_sums import add_terms
from fastrl.models.rows import checked_rows, read_matrix
from fastrl.models.sparse.model import SparseMDP
from fastrl.models.structure import Pairs


class PostDecisionMDP(Model):
    """An MDP on a grid: a decision moves the state, then chance acts on each axis independently.

        v(s) = max over a of  reward(s, a) + post_reward(x) + discount * E[v(next) | x],  x = post(s, a)

    Args:
        shape: The grid of states: a size, a tuple of sizes, or a mapping from axis names to sizes.
            States are numbered in C order.
        actions: A number of actions, a list of numbers, or a list of equally long tuples of numbers.
        decide: `decide(state, action)` returns the post-decision state and the reward. It is called
            with NumPy arrays that broadcast against each other, one per axis (a tuple, unless there
            is one axis). A reward of -inf marks the action as unavailable. The reward may be a list
            of terms to add: the fewer axes each term and coordinate depends on, the less is stored.
        chance: One matrix per post-decision axis, dense or sparse, whose row x is the distribution
            of the next coordinate; or None where chance leaves the axis alone. A matrix may be
            rectangular, and its columns may span several consecutive axes of the grid.
        discount: In [0, 1].
        post_reward: The expected reward that follows the decision: an array over the post-decision
            grid, or a list with one vector (or None) per axis, to be added.
        minimize, normalize, action_labels, start: As for `SparseMDP`.

    >>> def decide(stock, order):
    ...     return stock + order, np.where(stock + order <= 2, -1.0 * order, -np.inf)
    >>> sell_one = [[1, 0, 0], [0.5, 0.5, 0], [0, 0.5, 0.5]]
    >>> PostDecisionMDP(3, 3, decide, [sell_one], 0.9, post_reward=[0, 2, 2])
    <PostDecisionMDP: 3 states, 3 actions, discount=0.9>
    """

    state_labels: Grid

    def __init__(
        self,
        shape: int | Sequence[int] | Mapping[str, int],
        actions: int | Iterable[Any],
        decide: Callable[[Any, Any], tuple[Any, Any]],
        chance: Sequence[Any],
        discount: float,
        *,
        post_reward: Any = None,
        minimize: bool = False,
        normalize: bool = False,
        action_labels: Iterable[Hashable] | None = None,
        start: Any = None,
    ) -> None:
        self.discount, self.minimize = check_discount(discount), bool(minimize)
        self.state_labels = Grid(shape)
        require_room(self.n_states)
        self.start = None if start is None else self.distribution(start)
        amounts, names = read_amounts(actions, "actions")
        self.action_labels = as_labels(names if action_labels is None else action_labels, len(amounts), "action")
        self.factors = read_factors(chance, self.shape, normalize)
        require_memory(8 * math.prod(self.post_shape) // Sharing.ranks, f"the post-decision grid {self.post_shape}")
        self.decisions, errors, terms = tabulate(self, decide, amounts, self.shape, self.post_shape)
        post_reward = post_reward_arrays(post_reward, chance, self.state_labels, self.post_shape)
        self.bonus, bonus_errors, bonus_terms = read_bonus(self, post_reward, self.post_shape)
        self.table_errors = TableErrors(*errors, *bonus_errors)
        terms += bonus_terms
        self.rounding = Rounding.of_sums(
            sum(factor.terms + 2 for factor in self.factors) + len(terms),
            spill=2 * NEGLIGIBLE * sum(factor.n_columns for factor in self.factors if factor.dense is not None),
            absolute=2 * (len(terms) + 2) * UNIT * _cancellation(terms),
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return self.state_labels.shape

    @property
    def post_shape(self) -> tuple[int, ...]:
        return tuple(factor.n_rows for factor in self.factors)

    def less_constant(self, constant: float) -> Self:
        """The constant may lie in any of the four tables that add up to a reward, so each is centred."""
        tables = [self.decisions.outer_reward, self.decisions.inner_reward, *self.bonus]
        best_by_state = [tables[0].max(axis=1), tables[1].max(axis=0), *self.bonus]
        shifts = [float(np.median(best[np.isfinite(best)])) for best in best_by_state]
        largest = int(np.argmax(np.abs(shifts)))
        shifts[largest] = 0.0
        others = sum(map(abs, shifts))
        shifts[largest] = constant - sum(shifts)
        tables = [table - shift for table, shift in zip(tables, shifts, strict=True)]
        added = self.rounding.relative * (others + _cancellation(tables))
        return self._variant(
            decisions=self.decisions._replace(outer_reward=tables[0], inner_reward=tables[1]),
            bonus=Bonus(*tables[2:]),
            rounding=self.rounding._replace(absolute=self.rounding.absolute + added),
        )

    def operator(self, team: Team) -> PostDecisionOperator:
        return PostDecisionOperator(self.decisions, self.bonus, self.factors, self.discount, self.rounding, team)

    def action_values(self, values: Floats) -> Floats:
        require_table(self)
        after, states = self.operator(Team()).post_values(values), np.arange(self.n_states)
        table = np.empty((self.n_states, self.n_actions))
        for action in range(self.n_actions):
            index, reward = self.decisions.of(states, action)
            table[:, action] = reward + after[index]
        return table

    def offers(self, states: Ints, actions: Ints) -> Bools:
        offered: Bools = self.decisions.of(states, actions)[1] > -np.inf
        return offered

    def sharpest_form(self, error_bound: float) -> Model:
        return self.to_sparse() if self.rounding.absolute > error_bound else self

    def expanded_bytes(self) -> int:
        entries = math.prod(factor.to_scipy().nnz for factor in self.factors)
        return int(40 * entries + 120 * self.n_states * self.n_actions)

    def to_sparse(self) -> SparseMDP:
        """Expand a small model. Pairs that reach the same post-decision state share one row."""
        from scipy import sparse

        require_memory(self.expanded_bytes(), "expanding this model", "solve it as it is")
        if max(self.n_states * self.n_actions, math.prod(self.post_shape)) > MAX_INDEX:
            raise ModelError(f"this model is too large to expand: the limit is {MAX_INDEX:,} pairs")
        states, actions = np.divmod(np.arange(self.n_states * self.n_actions), self.n_actions)
        index, rewards = self.decisions.of(states, actions)
        offered = rewards > -np.inf
        states, actions, index = states[offered], actions[offered], index[offered]
        rewards, errors = self._pair_rewards(states, actions, index)
        team = Team()
        first, rewards, actions, _ = list_pairs(self, self.sign * rewards, states, actions, team)
        product = functools.reduce(functools.partial(sparse.kron, format="csr"), (f.to_scipy() for f in self.factors))
        rows, facts = checked_rows(read_matrix(product, "chance")[0], ALL, self.n_states, False, str, team)
        # Multiplying by each further factor rounds a probability as much as two more terms in its row would.
        multiplied = sum(factor.terms > 1 for factor in self.factors) - 1
        if facts.longest > 1:
            facts = facts._replace(longest=facts.longest + 2 * multiplied)
        pairs = Pairs(first, rewards, index.astype(np.uint32), rows)
        return SparseMDP._assemble(self, pairs, actions, facts).with_reward_errors(errors)

    def _pair_rewards(self, states: Ints, actions: Ints, post_states: Ints) -> tuple[Floats, Floats]:
        """The whole reward of each pair, and a bound on its error."""
        outer, inner = np.divmod(states, self.decisions.inner_index.shape[1])
        places: list[Any] = [(outer, actions), (actions, inner), *np.divmod(post_states, len(self.bonus.inner))]
        tables = [self.decisions.outer_reward, self.decisions.inner_reward, *self.bonus]
        rewards, errors = add_terms([table[at] for table, at in zip(tables, places, strict=True)], states.shape)
        for table, at in zip(self.table_errors, places, strict=True):
            if table.any():
                errors = errors + table[at]
        return rewards, errors


def _cancellation(terms: Sequence[Floats]) -> float:
    """The most by which terms of opposite sign can cancel: their rounding is not small beside their sum."""
    finite = [term[np.isfinite(term)] for term in terms]
    gains, losses = sum(term.max(initial=0.0) for term in finite), -sum(term.min(initial=0.0) for term in finite)
    return float(min(gains, losses)) if len(terms) > 1 else 0.0
