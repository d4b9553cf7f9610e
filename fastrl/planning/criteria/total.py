"""Total reward: graph analysis leaves a model on which the usual methods, and the proof, work.

1. States from which no reward can ever come are over: they become the sink.
2. Each free loop (an end component with zero rewards) is merged into a node that may stop for 0.
3. Each end component left is winning or losing, by the sign of its best gain.
4. States that cannot be sure of reaching the sink or a winner are worth -inf. Of the rest, those
   that can reach a winner safely are worth +inf.
"""

from __future__ import annotations

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.models.model import Model
from fastrl.models.policy import Policy
from fastrl.models.sparse.operator import SparseOperator
from fastrl.planning.certificates.average import component_gains
from fastrl.planning.certificates.total import TotalJudge
from fastrl.planning.engine.loop import Method, Outcome, Search
from fastrl.planning.engine.options import Settings
from fastrl.planning.graph.backward_order import Outward, outward
from fastrl.planning.graph.end_components import EndComponents, arrivals, doomed, end_components, steer
from fastrl.planning.graph.quotient import first_of, merge, quotient, unmerge
from fastrl.planning.methods.evaluation import evaluate_from_scratch


def solve_total(
    model: Model, operator: SparseOperator, settings: Settings, name: str, method: Method
) -> tuple[Search, Outcome]:
    reduction = _Reduction(model, operator)
    start = settings.start(model)
    search = Search(model, reduction.operator, settings, None if start is None else reduction.shrink(start), name)
    search.expand_values, search.expand_policy = reduction.expand_values, reduction.expand_policy
    search.judge, search.outward = TotalJudge(search), reduction.outward
    if settings.initial_policy is not None:
        search.adopt(reduction.shrink_policy(operator.encode(Policy(model, settings.initial_policy).likeliest())))
        evaluate_from_scratch(search)
    return search, search.run(method(search))


class _Reduction:
    outward: Outward | None = None

    def __init__(self, model: Model, original: SparseOperator) -> None:
        self.model, self.original, pairs = model, original, original.pairs
        may_pay, may_cost = _signs(original)
        free = ~may_pay & ~may_cost
        self.loops = end_components(pairs, free)
        self.merged = merge(original, self.loops, 0.0, _over(original, free))
        self.operator = self.merged.operator
        self.node, self.origin = np.arange(self.operator.n_states), np.arange(len(self.operator.structure.actions))
        self.infinite, self.policy = self._infinite_values()
        if (finite := self.infinite == 0).all():
            return
        self.node = np.where(finite, np.cumsum(finite) - 1, np.count_nonzero(finite) - 1)
        kept = finite[self.operator.pairs.states] & (self.operator.expectations(1.0 * ~finite) == 0)
        self.operator, _, self.origin = quotient(self.operator, self.node, kept, np.empty(0, np.int64))

    def _infinite_values(self) -> tuple[Floats, Ints]:
        """By merged node: -inf, 0 or +inf, and a pair that earns it where it is infinite."""
        pairs, size = self.operator.pairs, self.operator.n_states
        every, values, policy = np.ones(len(pairs.rewards), np.bool_), np.zeros(size), np.full(size, -1)
        if not _signs(self.operator)[0].any():  # nothing wins, so all is finite if everything can reach the sink
            found = outward(pairs, values, np.array([size - 1]))
            if found.reached == size:
                self.outward = found
                return values, policy
        entering, ends = arrivals(pairs, every), end_components(pairs, every)
        policy = steer(pairs, entering, ends.inside, self._winners(ends))
        havens = np.bincount(ends.label[policy >= 0], minlength=ends.number) > 0
        havens[ends.label[-1]] = True
        lost, risky = doomed(entering, ends, havens)
        torn = lost & (steer(pairs, entering, every, policy) >= 0)
        if torn.any():
            cause = "whatever is done there, chance may bring either an infinite gain or an infinite loss"
            raise ModelError(
                f"the total reward of {self._names(torn)} is undefined: {cause}; use a discount or solve_average"
            )
        policy = steer(pairs, entering, ~risky, policy)
        values[lost], values[policy >= 0] = -np.inf, np.inf
        return values, np.where(policy >= 0, policy, pairs.first[:-1])

    def _winners(self, ends: EndComponents) -> Ints:
        """In each end component with a positive gain, pairs that earn it once the rest head for them; else -1."""
        pairs = self.operator.pairs
        label, policy = ends.label[pairs.states], np.full(self.operator.n_states, -1)
        may_pay, may_cost = _signs(self.operator)
        paying, costing = (
            np.bincount(label[ends.inside & sign], minlength=ends.number) > 0 for sign in (may_pay, may_cost)
        )
        plain = ends.inside & may_pay & ~costing[label]
        policy[pairs.states[plain]] = np.flatnonzero(plain)
        if (mixed := paying & costing).any():
            numbers = np.append(np.where(mixed, np.cumsum(mixed) - 1, -1), -1)
            chosen = EndComponents(numbers[ends.label], ends.inside & mixed[label], int(mixed.sum()))
            gains = component_gains(
                self.model, self.operator, chosen, Settings(tol=0.5, threads=self.operator.team.threads)
            )
            for component in np.flatnonzero((gains.lower <= 0) & (gains.upper >= 0))[:1]:
                cause = (
                    "a cycle whose rewards average to zero, as far as rounding can tell, so their total has no limit"
                )
                advice = "use a discount or solve_average"
                if (may_pay & may_cost & chosen.inside & (chosen.label == component)[pairs.states]).any():
                    cause = "a cycle with an expected reward that is 0 only to within rounding, so it may gain or lose"
                    advice = "if that step is meant to be fair, give each of its outcomes the expected reward, 0"
                raise ModelError(f"{self._names(chosen.label == component)} can follow {cause}; {advice}")
            winning = np.append(gains.lower > 0, False)[chosen.label]
            policy[winning] = gains.policy[winning]
        return policy

    def _names(self, nodes: Bools) -> str:
        states = np.flatnonzero(nodes[self.merged.node])
        names = [repr(self.model.state_labels[int(state)]) for state in states[:8]]
        names += [f"{len(states) - 8:,} more"] * (len(states) > 8)
        return f"states {', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else f"state {names[0]}"

    def shrink(self, values: Floats) -> Floats:
        shrunk = np.zeros(self.operator.n_states)
        shrunk[self.node[self.merged.node]] = values
        shrunk[-1] = 0.0
        return shrunk

    def shrink_policy(self, policy: Ints) -> Ints:
        return first_of(self.operator.pairs, np.isin(self.merged.origin[self.origin], policy)).astype(np.uint32)

    def expand_values(self, values: Floats) -> Floats:
        return (values[self.node] + self.infinite)[self.merged.node]

    def expand_policy(self, policy: Ints) -> Ints:
        chosen = np.where(self.infinite == 0, self.origin[policy][self.node], self.policy)
        staying = first_of(self.original.pairs, self.loops.inside)
        return self.original.action_ids(unmerge(self.original, self.loops, self.merged.origin[chosen], staying))


def _signs(operator: SparseOperator) -> tuple[Bools, Bools]:
    """By pair: whether its reward may be positive, and whether negative. One within its error of 0 may be either."""
    rewards = operator.pairs.rewards
    errors = operator.reward_errors.by_pair if len(operator.reward_errors.by_pair) else 0.0
    return rewards > -errors, rewards < errors


def _over(operator: SparseOperator, free: Bools) -> Bools:
    pairs = operator.pairs
    paying = np.full(operator.n_states, -1)
    paying[pairs.states[~free]] = 0
    return steer(pairs, arrivals(pairs, free), free, paying) < 0
