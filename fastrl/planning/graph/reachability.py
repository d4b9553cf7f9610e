"""Which states can reach a target, and by what policy. Nothing here recurses."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import inline, kernel
from fastrl.core.arrays import Bools, Floats, Ints, offsets
from fastrl.core.threads import interruptible
from fastrl.linalg.components import EDGE_WORK, greatest_reachable
from fastrl.linalg.csr import listed
from fastrl.models.structure import Pairs, Structure
from fastrl.planning.graph.end_components import EndComponents
from fastrl.planning.graph.successors import Predecessors, policy_successors, predecessors

UNSET = -1  # in a policy that covers only some states


def attractor(pairs: Pairs, entering: Predecessors, allowed: Bools, policy: Ints) -> Ints:
    """Extend a partial policy: each state that can reach one that it covers gets an allowed pair that heads there."""
    policy = policy.astype(np.int64)
    is_queued = policy != UNSET
    targets = np.flatnonzero(is_queued)
    queue = np.empty(len(policy), np.uint32)
    queue[: len(targets)] = targets
    work = EDGE_WORK * len(entering.pairs)
    interruptible(work, _attract, pairs, entering, allowed, policy, queue, len(targets), is_queued)
    return policy


@kernel
def _attract(
    pairs: Pairs, entering: Predecessors, allowed: Bools, policy: Ints, queue: Ints, count: int, is_queued: Bools
) -> None:
    visited = 0
    while visited < count:
        state = queue[visited]
        visited += 1
        if policy[state] == UNSET:
            policy[state] = _likeliest_way_on(pairs, allowed, policy, state)
        for entry in range(entering.starts[state], entering.starts[state + 1]):
            pair = entering.pairs[entry]
            owner = entering.owner[pair]
            if allowed[pair] and not is_queued[owner]:
                is_queued[owner] = True
                queue[count] = owner
                count += 1


@inline
def _likeliest_way_on(pairs: Pairs, allowed: Bools, policy: Ints, state: int) -> int:
    """The pair that is likeliest to reach a covered state. With just any, the journey could take exponentially long."""
    rows = pairs.rows
    best_chance = 0.0
    best_pair = UNSET
    for pair in range(pairs.first[state], pairs.first[state + 1]):
        row = listed(pairs.row, pair)
        chance = 0.0
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            if policy[rows.columns[entry]] != UNSET:
                chance += rows.weights[entry]
        if allowed[pair] and chance > best_chance:
            best_chance = chance
            best_pair = pair
    return best_pair


def make_proper(structure: Structure, policy: Ints) -> Ints:
    """A policy that surely reaches the last state, and differs from this one only where this one cannot.

    It is the same array if that is proper already.
    """
    is_sink = np.zeros(structure.n_states)
    is_sink[-1] = 1.0
    can_end = greatest_reachable(policy_successors(structure.pairs, policy), is_sink) > 0
    if can_end.all():
        return policy
    partial = np.where(can_end, policy.astype(np.int64), UNSET)
    every_pair = np.ones(structure.n_pairs, np.bool_)
    return attractor(structure.pairs, structure.remembered(_all_predecessors), every_pair, partial).astype(np.uint32)


def _all_predecessors(structure: Structure) -> Predecessors:
    return predecessors(structure.pairs)


class _Groups(NamedTuple):
    """Each end component is a group, and so is each state outside them."""

    label: Ints  # by state
    members: Ints  # group g is members[first[g] : first[g + 1]]
    first: Ints
    safe_exits: Floats  # by group: its pairs that leave it, and are not yet known to be risky


def cannot_surely_reach(entering: Predecessors, components: EndComponents, targets: Bools) -> tuple[Bools, Bools]:
    """The states from which no policy surely reaches a target component, and the pairs that risk those states.

    A group is lost when each of its exits risks a lost group.
    """
    n_states = len(components.label)
    n_groups = components.number + n_states
    label = np.where(components.label >= 0, components.label, components.number + np.arange(n_states))
    safe_exits = np.bincount(label[entering.owner[~components.inside]], minlength=n_groups).astype(np.float64)
    safe_exits[: components.number][targets] = np.inf
    groups = _Groups(
        label, np.argsort(label, kind="stable"), offsets(np.bincount(label, minlength=n_groups)), safe_exits
    )

    lost = np.flatnonzero(safe_exits == 0)
    queue = np.empty(n_groups, np.int64)
    queue[: len(lost)] = lost
    is_risky = np.zeros(len(components.inside), np.bool_)
    work = EDGE_WORK * len(entering.pairs)
    interruptible(work, _spread_losses, entering, components.inside, groups, is_risky, queue, len(lost))
    return safe_exits[label] == 0, is_risky


@kernel
def _spread_losses(
    entering: Predecessors, inside: Bools, groups: _Groups, is_risky: Bools, queue: Ints, count: int
) -> None:
    visited = 0
    while visited < count:
        lost = queue[visited]
        visited += 1
        for state in groups.members[groups.first[lost] : groups.first[lost + 1]]:
            for pair in entering.pairs[entering.starts[state] : entering.starts[state + 1]]:
                if is_risky[pair] or inside[pair]:
                    continue
                is_risky[pair] = True
                source = groups.label[entering.owner[pair]]
                groups.safe_exits[source] -= 1
                if groups.safe_exits[source] == 0:
                    queue[count] = source
                    count += 1
