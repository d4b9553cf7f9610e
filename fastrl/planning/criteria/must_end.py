"""Total reward over the policies that surely end: the stochastic shortest path, with free loops allowed."""

from __future__ import annotations

import numpy as np

from fastrl.core.errors import ModelError
from fastrl.models.operator import ExplicitOperator
from fastrl.models.reward_sums import RewardErrors
from fastrl.planning.graph.end_components import maximal_end_components
from fastrl.planning.graph.endings import ending_states
from fastrl.planning.graph.quotient import quotient
from fastrl.planning.graph.reachability import cannot_surely_reach
from fastrl.planning.graph.successors import predecessors


def only_sure_endings(operator: ExplicitOperator) -> ExplicitOperator:
    """The same states, without the pairs that risk never ending.

    A state from which no policy surely ends keeps one pair, at a cost of 1. With some chance that
    is then paid for ever, so the state is worth -inf.
    """
    is_ending = ending_states(operator)
    if not is_ending.any():
        advice = "mark the goals with terminal=, or make every action there stay put with reward 0"
        raise ModelError(f"must_end needs a state in which the process ends, and this model has none; {advice}")
    components = operator.structure.remembered(maximal_end_components)
    is_target = np.bincount(components.label[is_ending], minlength=components.number) > 0
    is_lost, is_risky = cannot_surely_reach(predecessors(operator.pairs), components, is_target)
    if not is_lost.any():
        return operator

    states = operator.pairs.states
    is_kept = ~is_risky & ~is_lost[states]
    is_kept[operator.first_policy()[is_lost]] = True
    kept = quotient(operator, np.arange(operator.n_states), is_kept)
    is_hopeless = is_lost[states[kept.origin]]
    rewards = np.where(is_hopeless, -1.0, kept.operator.rewards)
    errors = np.where(is_hopeless, 0.0, operator.reward_errors.take(kept.origin))
    return operator.variant(kept.operator.structure, rewards, RewardErrors.of(rewards, errors))
