"""A model stated as a decision followed by independent chance on each axis."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints, offsets
from fastrl.core.devices import count_ranks
from fastrl.core.memory import require_memory
from fastrl.core.threads import Team
from fastrl.linalg.chain_steps import ChainSteps
from fastrl.linalg.rounding import Rounding
from fastrl.models.labels.labels import Grid, as_labels, read_amounts
from fastrl.models.model import Model, Sampler, check_discount, require_room, require_table
from fastrl.models.operator import PairTable
from fastrl.models.parameters import not_parametrised, private_copy
from fastrl.models.post_decision.chain import policy_steps
from fastrl.models.post_decision.decisions import Moves, TabulatedDecisions, tabulate
from fastrl.models.post_decision.expansion import ENTRY_BYTES, expand, expand_pairs
from fastrl.models.post_decision.expectation import AxisByAxis
from fastrl.models.post_decision.factors import Factor, read_factors
from fastrl.models.post_decision.labelled_axes import post_reward_arrays
from fastrl.models.post_decision.operator import PostDecisionOperator
from fastrl.models.post_decision.post_rewards import TabulatedPostRewards, read_post_rewards
from fastrl.models.post_decision.rounding import cancellation, rounding_of_tables, with_utility_rounding
from fastrl.models.post_decision.saved import KIND, read_dynamics, write_dynamics
from fastrl.models.post_decision.tables import PostDecisionDynamics, PostRewards, TableErrors
from fastrl.models.saved_state import SavedState
from fastrl.models.sparse.model import SparseMDP

_EXPANDED_PAIR_BYTES = 120  # the rough peak of memory while a model is expanded
_SMALL_LISTING = 2**22  # bytes
_FEW_ENTRIES = 10_000  # in a chain, up to which elimination is quick, and gives every digit


class _Parametrised(NamedTuple):
    recipe: Any
    parameters: Any  # the first ones
    amounts: Floats  # of the actions
    post_rewards: TabulatedPostRewards
    moves: Moves | None


def _assembled(
    decisions: TabulatedDecisions, post_rewards: TabulatedPostRewards, factors: tuple[Factor, ...]
) -> PostDecisionDynamics:
    dynamics = PostDecisionDynamics(
        decisions=decisions.tables,
        post_rewards=post_rewards.tables,
        factors=factors,
        table_errors=TableErrors(*decisions.errors, *post_rewards.errors),
        rounding=rounding_of_tables(factors, decisions.terms + post_rewards.terms),
    )
    return with_utility_rounding(dynamics)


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
            A term made by `fastrl.utility` is not stored at all.
        chance: One matrix per post-decision axis, dense or sparse, whose row x is the distribution
            of the next coordinate; or None where chance leaves the axis alone. A matrix may be
            rectangular, and its columns may span several consecutive axes of the grid.
        discount: In [0, 1].
        post_reward: The expected reward that follows the decision: an array over the post-decision
            grid, or a list with one vector (or None) per axis, to be added.
        parameters: Numbers and arrays, alone or in a tuple, dict or dataclass, which `decide` is given as a third
            argument. `with_parameters` then changes them, and shares all the rest.
        minimize, normalize, action_labels, start: As for `SparseMDP`.

    >>> def decide(stock, order):
    ...     return stock + order, np.where(stock + order <= 2, -1.0 * order, -np.inf)
    >>> sell_one = [[1, 0, 0], [0.5, 0.5, 0], [0, 0.5, 0.5]]
    >>> PostDecisionMDP(3, 3, decide, [sell_one], 0.9, post_reward=[0, 2, 2])
    <PostDecisionMDP: 3 states, 3 actions, discount=0.9>
    """

    saved_kind = KIND
    state_labels: Grid
    dynamics: PostDecisionDynamics
    _parametrised: _Parametrised | None = None

    def __init__(
        self,
        shape: int | Sequence[int] | Mapping[str, int],
        actions: int | Iterable[Any],
        decide: Callable[..., tuple[Any, Any]],
        chance: Sequence[Any],
        discount: float,
        *,
        post_reward: Any = None,
        parameters: Any = None,
        minimize: bool = False,
        normalize: bool = False,
        action_labels: Iterable[Hashable] | None = None,
        start: Any = None,
    ) -> None:
        check_discount(discount)
        grid = Grid(shape)
        require_room(grid.size)
        amounts, names = read_amounts(actions, "actions")
        labels = as_labels(names if action_labels is None else action_labels, len(amounts), "action")
        super().__init__(grid, labels, discount, minimize=minimize, start=start)

        factors = read_factors(chance, grid.shape, normalize)
        post_shape = tuple(factor.n_rows for factor in factors)
        require_memory(8 * math.prod(post_shape) // count_ranks(), f"the post-decision grid {post_shape}")
        if parameters is not None:
            from fastrl.models.post_decision.recipe import Recipe  # which is slow to import

            parameters = private_copy(parameters)
            recipe = Recipe.of(decide)
            decide = recipe.given(parameters)
        decisions = tabulate(self, decide, amounts, grid.shape, post_shape)
        post_reward = post_reward_arrays(post_reward, chance, grid, post_shape)
        post_rewards = read_post_rewards(post_reward, post_shape, self.sign)
        self.dynamics = _assembled(decisions, post_rewards, factors)
        if parameters is not None:
            self._parametrised = _Parametrised(recipe, parameters, amounts, post_rewards, decisions.moves)

    def with_parameters(self, parameters: Any) -> Self:
        """The same model with other `parameters`. Only `decide` is called again.

        >>> import fastrl
        >>> model = PostDecisionMDP(1, 1, lambda state, action, wage: (state, wage), [None], 0.5, parameters=3.0)
        >>> fastrl.solve(model.with_parameters(4)).values.round(3)
        array([8.])
        """
        if self._parametrised is None:
            raise not_parametrised("PostDecisionMDP", "decide")
        recipe, earlier, amounts, post_rewards, moves = self._parametrised
        decide = recipe.given(private_copy(parameters, like=earlier))
        decisions = tabulate(self, decide, amounts, self.shape, self.post_shape, moves)
        return self._variant(dynamics=_assembled(decisions, post_rewards, self.dynamics.factors))

    @classmethod
    def from_saved_state(cls, outline: Model, saved: SavedState) -> PostDecisionMDP:
        """For `fastrl.load`, which has read the labels and criterion into `outline`."""
        return cls._assemble(outline, dynamics=read_dynamics(outline, saved))

    def saved_state(self) -> SavedState:
        return write_dynamics(self.dynamics)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.state_labels.shape

    @property
    def post_shape(self) -> tuple[int, ...]:
        return self.dynamics.post_shape

    @property
    def rounding(self) -> Rounding:
        return self.dynamics.rounding

    def operator(self, team: Team) -> PostDecisionOperator:
        return PostDecisionOperator(self.dynamics, self.discount, team)

    def action_values(self, values: Floats) -> Floats:
        require_table(self)
        post_values = self.operator(Team()).post_values(values)
        states = np.arange(self.n_states)
        table = np.empty((self.n_states, self.n_actions))
        for action in range(self.n_actions):
            post_states, rewards = self.dynamics.decisions.of(states, action)
            table[:, action] = rewards + post_values[post_states]
        return table

    def pair_table(self, team: Team) -> PairTable:
        if self.expanded_bytes() <= _SMALL_LISTING:
            return super().pair_table(team)
        n_pairs = self.n_states * self.n_actions
        require_memory(_EXPANDED_PAIR_BYTES * n_pairs, f"a table of {n_pairs:,} pairs")
        states, actions = np.divmod(np.arange(n_pairs), self.n_actions)
        post_states, rewards = self.dynamics.decisions.of(states, actions)
        is_offered = rewards > -np.inf
        post_states = post_states[is_offered].astype(np.intp)
        rewards = rewards[is_offered] + self.dynamics.post_rewards.of(post_states)
        pairs = offsets(is_offered.reshape(self.n_states, -1).sum(axis=1)), actions[is_offered], rewards
        expectation = AxisByAxis(self.dynamics.factors, team)
        return PairTable(
            *pairs, self.discount, self.rounding, lambda values: expectation(values).take(post_states), None
        )

    def values_of_pairs(self, states: Ints, actions: Ints) -> Callable[[Floats], Floats]:
        post_states, rewards = self.dynamics.decisions.of(states, actions)
        operator = self.operator(Team())
        return lambda values: rewards + operator.post_values(values).take(post_states)

    def row_length(self) -> float:
        return math.prod(max(factor.terms, 1) for factor in self.dynamics.factors)

    def offers(self, states: Ints, actions: Ints) -> Bools:
        _, rewards = self.dynamics.decisions.of(states, actions)
        return rewards > -np.inf

    def less_constant(self, constant: float) -> Self:
        """The constant may lie in any of the four tables that add up to a reward.

        So three are centred on a typical best entry, and the one that is furthest from 0 takes the rest.
        """
        decisions = self.dynamics.decisions
        best_entries = [*decisions.best_entries(), *self.dynamics.post_rewards]
        shifts = [float(np.median(best[np.isfinite(best)])) for best in best_entries]
        furthest = int(np.argmax(np.abs(shifts)))
        shifts[furthest] = 0.0
        size_of_others = sum(map(abs, shifts))
        shifts[furthest] = constant - sum(shifts)

        tables = [table - shift for table, shift in zip(self.dynamics.reward_tables, shifts, strict=True)]
        shifted = self.dynamics._replace(
            decisions=decisions.with_reward_tables(*tables[:2]), post_rewards=PostRewards(*tables[2:])
        )
        rounding = with_utility_rounding(shifted).rounding
        added_error = rounding.relative * (size_of_others + cancellation(tables))
        rounding = rounding._replace(absolute=rounding.absolute + added_error)
        return self._variant(dynamics=shifted._replace(rounding=rounding))

    def sharpest_form(self, error_bound: float) -> Model:
        return self.to_sparse() if self.rounding.absolute > error_bound else self

    def sampler(self) -> Sampler:
        from fastrl.models.post_decision.sampler import post_decision_sampler  # solving needs none

        return post_decision_sampler(self.dynamics)

    def expanded_bytes(self) -> int:
        entries = math.prod(factor.to_scipy().nnz for factor in self.dynamics.factors)
        pairs = self.n_states * self.n_actions
        return int(ENTRY_BYTES * entries + _EXPANDED_PAIR_BYTES * pairs)

    def to_sparse(self) -> SparseMDP:
        """Expand a small model. Pairs that reach the same post-decision state share one row."""
        return expand(self, self.dynamics)

    def unlisted_chain(self, states: Ints, actions: Ints, weights: Floats) -> ChainSteps | None:
        most_entries = len(states) * self.row_length()
        return policy_steps(self.dynamics, states, actions, weights) if most_entries > _FEW_ENTRIES else None

    def listed_pairs(self, states: Ints, actions: Ints) -> SparseMDP:
        return expand_pairs(self, self.dynamics, states, actions)
