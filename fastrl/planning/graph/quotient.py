"""A smaller sparse model made from another, by dropping pairs and merging states."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints, offsets
from fastrl.linalg.csr import ALL, Rows, take_rows
from fastrl.models.reward_sums import RewardErrors
from fastrl.models.sparse.operator import SparseOperator
from fastrl.models.structure import Pairs, Structure
from fastrl.planning.graph.end_components import EndComponents, arrivals, steer

STOP = -1


class Quotient(NamedTuple):
    operator: SparseOperator
    node: Ints  # by old state
    origin: Ints  # by new pair: the old pair, or STOP


def quotient(old: SparseOperator, node: Ints, kept: Bools, stops: Ints, stop_rewards: Floats | float = 0.0) -> Quotient:
    """Each of the nodes `stops` gains a pair that leads to the last node."""
    pairs, chosen = old.pairs, np.flatnonzero(kept)
    size = int(max(node.max(), stops.max(initial=0))) + 1
    owners = np.concatenate([node.take(pairs.states[kept]), stops])
    origin = np.concatenate([chosen, np.full(len(stops), STOP)])
    rewards = np.concatenate([pairs.rewards[kept], np.broadcast_to(stop_rewards, len(stops))])
    row = np.concatenate([pairs.rows_of(chosen), np.full(len(stops), len(pairs.rows.starts) - 1, np.uint32)])
    if (owners[1:] < owners[:-1]).any():
        order = np.argsort(owners, kind="stable")
        origin, rewards, row = origin[order], rewards[order], row[order]
    starts = np.concatenate([pairs.rows.starts, pairs.rows.starts[-1:] + 1])
    columns = np.append(node.astype(np.uint32).take(pairs.rows.columns), np.uint32(size - 1))
    rows = Rows(starts, columns, np.append(pairs.rows.weights, 1.0))
    if len(pairs.row) == 0:
        rows, row = take_rows(rows, row, old.team), ALL
    merged = Pairs(offsets(np.bincount(owners, minlength=size)), rewards, row, rows)
    facts = old.structure.facts._replace(consecutive=False)
    errors = old.reward_errors
    if len(errors.by_pair):
        errors = RewardErrors.of(rewards, np.where(origin == STOP, 0.0, errors.take(origin)))
    return Quotient(
        old.variant(Structure(merged.first, old.structure.actions.take(origin), row, rows, facts), rewards, errors),
        node,
        origin,
    )


def merge(old: SparseOperator, ends: EndComponents, stop_rewards: Floats | float, over: Bools) -> Quotient:
    """Each end component becomes one node that may stop, and the states that are `over` become the last, the sink."""
    states = np.arange(old.n_states)
    leader = np.full(ends.number + 1, old.n_states)
    np.minimum.at(leader, ends.label, states)
    represented = np.where(ends.label >= 0, leader[ends.label], states)
    numbers = np.cumsum((represented == states) & ~over) - 1
    node = np.where(over, numbers[-1] + 1, numbers[represented])
    live = ~over[leader[:-1]]
    stops = np.append(node[leader[:-1]][live], numbers[-1] + 1)
    rewards = np.append(np.broadcast_to(stop_rewards, ends.number)[live], 0.0)
    return quotient(old, node, ~ends.inside & ~over[old.pairs.states], stops, rewards)


def unmerge(old: SparseOperator, ends: EndComponents, exits: Ints, staying: Ints) -> Ints:
    """A policy of the old model. `exits` are the old pairs that the nodes chose, or STOP.

    A component's other states are steered to its exit: left to a plain argmax, they could circle for
    ever. States with no exit to take or to head for follow `staying`.
    """
    policy, exits = np.full(old.n_states, -1), exits[exits != STOP]
    policy[np.searchsorted(old.pairs.first, exits, "right") - 1] = exits
    if ends.number:
        policy = steer(old.pairs, arrivals(old.pairs, ends.inside), ends.inside, policy)
    return np.where(policy >= 0, policy, staying)


def first_of(pairs: Pairs, wanted: Bools) -> Ints:
    """Each state's first wanted pair, or else its first."""
    policy, chosen = pairs.first[:-1].astype(np.int64), np.flatnonzero(wanted)[::-1]
    policy[np.searchsorted(pairs.first, chosen, "right") - 1] = chosen
    return policy
