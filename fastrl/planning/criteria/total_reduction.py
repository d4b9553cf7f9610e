"""Graph analysis for total reward. It leaves a problem whose values are finite, and whose good policies end.

1. States from which no reward can ever come have ended: they become the sink.
2. Each free loop (an end component with zero rewards) is merged into a node that may stop for 0.
   With `must_end`, only ending states have ended, and no loop may stop.
3. Each end component left is winning or losing, by the sign of its best gain.
4. States that cannot be sure of reaching the sink or a winner are worth -inf. Of the rest, those
   that can reach a winner safely are worth +inf. Both kinds are dropped.
"""

from __future__ import annotations

import math

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.models.operator import ExplicitOperator
from fastrl.planning.criteria.gains import component_gains
from fastrl.planning.engine.budget import Budget
from fastrl.planning.engine.reductions import Auxiliary, Reduction
from fastrl.planning.engine.warm_starts import warm_start
from fastrl.planning.graph.backward_order import all_can_reach_last_state
from fastrl.planning.graph.end_components import EndComponents, end_components, maximal_end_components
from fastrl.planning.graph.endings import ending_states
from fastrl.planning.graph.quotient import Quotient, first_wanted_pairs, merge, quotient, unmerge
from fastrl.planning.graph.reachability import UNSET, attractor, cannot_surely_reach
from fastrl.planning.graph.successors import predecessors

_SIGN_TOL = 0.5  # a gain that is known to within half of itself has a known sign
_NAMES_SHOWN = 8


class LimitReached(Exception):
    """The budget ran out before the infinite values were known."""


class TotalReduction(Reduction):
    operator: ExplicitOperator

    def __init__(self, original: ExplicitOperator, budget: Budget) -> None:
        self._original = original
        self._budget = budget
        may_pay, may_cost = _signs(original)
        is_free = ~may_pay & ~may_cost
        self._free_loops = end_components(original.pairs, is_free)
        if budget.settings.must_end:
            self._merged = merge(original, self._free_loops, None, ending_states(original))
        else:
            self._merged = merge(original, self._free_loops, 0.0, _has_ended(original, is_free))
        self._infinities, self._infinite_policy = self._infinite_values()
        self._finite = _finite_part(self._merged.operator, self._infinities == 0)
        self.is_finite = not self._infinities.any()
        super().__init__(self._finite.operator)

    def shrink_values(self, values: Floats) -> Floats:
        shrunk = np.zeros(self.operator.n_states)
        shrunk[self._finite.node[self._merged.node]] = values
        shrunk[-1] = 0.0
        return shrunk

    def shrink_policy(self, actions: Ints) -> Ints:
        original_pairs = self._merged.origin[self._finite.origin]
        is_taken = np.isin(original_pairs, self._original.encode(actions))
        return first_wanted_pairs(self.operator.pairs, is_taken).astype(np.uint32)

    def expand_values(self, values: Floats) -> Floats:
        return (values[self._finite.node] + self._infinities)[self._merged.node]

    def expand_policy(self, policy: Ints) -> Ints:
        original = self._original
        finite_policy = self._finite.origin[policy][self._finite.node]
        merged_policy = np.where(self._infinities == 0, finite_policy, self._infinite_policy)
        exits = self._merged.origin[merged_policy]
        staying = first_wanted_pairs(original.pairs, self._free_loops.inside)
        return original.action_ids(unmerge(original.structure, self._free_loops, exits, staying))

    def _infinite_values(self) -> tuple[Floats, Ints]:
        """By merged node: -inf, 0 or +inf, and a pair that earns it where it is infinite."""
        operator = self._merged.operator
        pairs = operator.pairs
        values = np.zeros(operator.n_states)
        may_pay, _ = _signs(operator)
        if not may_pay.any() and all_can_reach_last_state(operator.structure):  # as in a shortest-path problem
            return values, pairs.first[:-1]

        entering = predecessors(pairs)
        components = maximal_end_components(operator.structure)
        winning = attractor(pairs, entering, components.inside, self._winning_pairs(components))
        if self._budget.settings.must_end and (winning != UNSET).any():
            cause = "can follow a cycle that gains, as often as it likes before it ends, so no policy is best"
            raise ModelError(f"{self._names(winning != UNSET)} {cause}; check the signs, or use a discount")
        is_target = np.bincount(components.label[winning != UNSET], minlength=components.number) > 0
        is_target[components.label[-1]] = True  # the sink
        is_lost, is_risky = cannot_surely_reach(entering, components, is_target)

        every_pair = np.ones(len(pairs.rewards), np.bool_)
        is_undefined = is_lost & (attractor(pairs, entering, every_pair, winning) != UNSET)
        if is_undefined.any():
            cause = "whatever is done there, chance may bring either an infinite gain or an infinite loss"
            advice = "use a discount or solve_average"
            raise ModelError(f"the total reward of {self._names(is_undefined)} is undefined: {cause}; {advice}")
        policy = attractor(pairs, entering, ~is_risky, winning)
        values[is_lost] = -np.inf
        values[policy != UNSET] = np.inf
        return values, np.where(policy != UNSET, policy, pairs.first[:-1])

    def _winning_pairs(self, components: EndComponents) -> Ints:
        """A partial policy: in each component with a positive gain, pairs that earn it once the rest head for them."""
        operator = self._merged.operator
        states = operator.pairs.states
        label = components.label[states]  # by pair
        may_pay, may_cost = _signs(operator)
        pays = np.bincount(label[components.inside & may_pay], minlength=components.number) > 0
        costs = np.bincount(label[components.inside & may_cost], minlength=components.number) > 0

        policy = np.full(operator.n_states, UNSET)
        surely_wins = components.inside & may_pay & ~costs[label]
        policy[states[surely_wins]] = np.flatnonzero(surely_wins)
        is_mixed = pays & costs
        if is_mixed.any():
            mixed = components.only(is_mixed, operator.structure.first)
            wins, mixed_policy = self._winners_by_gain(mixed)
            policy[wins] = mixed_policy[wins]
        return policy

    def _winners_by_gain(self, mixed: EndComponents) -> tuple[Bools, Ints]:
        """By node: whether it is in one of these components that has a positive gain, and a pair that earns that."""
        operator = self._merged.operator
        budget = self._budget
        start = warm_start(budget.model, budget.settings)
        values = np.zeros(self._original.n_states) if start is None else start
        shown = Auxiliary(operator, values, self._original.action_ids(self._original.first_policy()), math.inf)
        method = budget.method
        gains = component_gains(operator, mixed, budget, _SIGN_TOL, shown=shown)
        budget.method = method

        may_be_zero = (gains.lower <= 0) & (gains.upper >= 0)
        if may_be_zero.any():
            if budget.ran_out(gains.failure):
                raise LimitReached(gains.failure)
            raise self._zero_gain_error(mixed, int(may_be_zero.argmax()))
        return np.append(gains.lower > 0, False)[mixed.label], gains.policy

    def _zero_gain_error(self, components: EndComponents, component: int) -> ModelError:
        operator = self._merged.operator
        nodes = components.label == component
        may_pay, may_cost = _signs(operator)
        if (may_pay & may_cost & components.inside & nodes[operator.pairs.states]).any():
            cause = "a cycle with an expected reward that is 0 only to within rounding, so it may gain or lose"
            advice = "if that step is meant to be fair, give each of its outcomes the expected reward, 0"
        else:
            cause = "a cycle whose rewards average to zero, as far as rounding can tell, so their total has no limit"
            advice = "use a discount or solve_average"
        return ModelError(f"{self._names(nodes)} can follow {cause}; {advice}")

    def _names(self, nodes: Bools) -> str:
        states = np.flatnonzero(nodes[self._merged.node])
        names = [repr(self._budget.model.state_labels[int(state)]) for state in states[:_NAMES_SHOWN]]
        if len(states) > _NAMES_SHOWN:
            names.append(f"{len(states) - _NAMES_SHOWN:,} more")
        if len(names) == 1:
            return f"state {names[0]}"
        return f"states {', '.join(names[:-1])} and {names[-1]}"


def _signs(operator: ExplicitOperator) -> tuple[Bools, Bools]:
    """By pair: whether its reward may be positive, and whether negative. One within its error of 0 may be either."""
    rewards = operator.rewards
    errors = operator.reward_errors.by_pair if len(operator.reward_errors.by_pair) else 0.0
    return rewards > -errors, rewards < errors


def _has_ended(operator: ExplicitOperator, is_free: Bools) -> Bools:
    """By state, whether it can reach no pair but free ones."""
    pairs = operator.pairs
    unfree = np.flatnonzero(~is_free)
    policy = np.full(operator.n_states, UNSET)
    policy[pairs.states[unfree]] = unfree
    return attractor(pairs, predecessors(pairs, is_free), is_free, policy) == UNSET


def _finite_part(operator: ExplicitOperator, is_finite: Bools) -> Quotient:
    """The finite nodes, with their pairs that lead only to each other. The other nodes map to the sink."""
    if is_finite.all():
        return Quotient(operator, np.arange(operator.n_states), np.arange(operator.structure.n_pairs))
    node = np.where(is_finite, np.cumsum(is_finite) - 1, np.count_nonzero(is_finite) - 1)
    stays_finite = operator.expectations(1.0 * ~is_finite) == 0
    return quotient(operator, node, is_finite[operator.pairs.states] & stays_finite)
