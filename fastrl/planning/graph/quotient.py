"""A smaller problem made from another, by dropping pairs and merging states into nodes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrl.core.arrays import Bools, Floats, Ints, offsets
from fastrl.linalg.csr import ALL, Rows, take_rows
from fastrl.models.operator import ExplicitOperator
from fastrl.models.reward_sums import RewardErrors
from fastrl.models.structure import Pairs, Structure
from fastrl.planning.graph.end_components import EndComponents
from fastrl.planning.graph.reachability import UNSET, attractor
from fastrl.planning.graph.successors import predecessors

STOP = -1  # the origin of a pair that was added, and that leads to the sink
_NO_NODES = np.empty(0, np.int64)


class Quotient(NamedTuple):
    operator: ExplicitOperator
    node: Ints  # by old state
    origin: Ints  # by new pair: the old pair, or STOP


def quotient(
    old: ExplicitOperator, node: Ints, kept: Bools, stops: Ints = _NO_NODES, stop_rewards: Floats | float = 0.0
) -> Quotient:
    """Each node has the kept pairs of its states. Each of `stops` gains one that leads to the last node, the sink."""
    pairs = old.pairs
    n_nodes = int(max(node.max(), stops.max(initial=0))) + 1
    rows = _renumbered(pairs.rows, node, sink=n_nodes - 1)
    stop_row = len(pairs.rows.starts) - 1

    chosen = np.flatnonzero(kept)
    owners = np.concatenate([node.take(pairs.states[kept]), stops])
    origin = np.concatenate([chosen, np.full(len(stops), STOP)])
    rewards = np.concatenate([pairs.rewards[kept], np.broadcast_to(stop_rewards, len(stops))])
    row = np.concatenate([pairs.rows_of(chosen), np.full(len(stops), stop_row, np.uint32)])
    if (owners[1:] < owners[:-1]).any():
        by_node = np.argsort(owners, kind="stable")
        origin = origin[by_node]
        rewards = rewards[by_node]
        row = row[by_node]
    if len(pairs.row) == 0:  # no row was shared, so keep the faster form with a row for each pair
        rows = take_rows(rows, row, old.team)
        row = ALL

    first = offsets(np.bincount(owners, minlength=n_nodes))
    facts = old.structure.facts._replace(consecutive=False)
    structure = Structure(first, old.structure.actions.take(origin), row, rows, facts)
    errors = old.reward_errors
    if len(errors.by_pair):
        errors = RewardErrors.of(rewards, np.where(origin == STOP, 0.0, errors.take(origin)))
    return Quotient(old.variant(structure, rewards, errors), node, origin)


def only_policy(old: ExplicitOperator, policy: Ints) -> ExplicitOperator:
    """The same states, each with just the policy's pair."""
    structure = old.structure
    first = np.arange(old.n_states + 1, dtype=np.uint32)
    chain = Structure(
        first, structure.actions.take(policy), ALL, structure.rows_of_pairs(policy, old.team), structure.facts
    )
    rewards = old.rewards.take(policy)
    return old.variant(chain, rewards, RewardErrors.of(rewards, old.reward_errors.take(policy)))


def _renumbered(rows: Rows, node: Ints, sink: int) -> Rows:
    """The rows with nodes for columns, and one more that leads to the sink."""
    starts = np.concatenate([rows.starts, rows.starts[-1:] + 1])
    columns = np.append(node.astype(np.uint32).take(rows.columns), np.uint32(sink))
    return Rows(starts, columns, np.append(rows.weights, 1.0))


def merge(
    old: ExplicitOperator, components: EndComponents, stop_rewards: Floats | float | None, ended: Bools
) -> Quotient:
    """Each end component becomes one node, which may stop if it has a reward for that. The `ended` are the sink."""
    states = np.arange(old.n_states)
    leaders = np.full(components.number + 1, old.n_states)  # each component's first state; the last slot is for -1
    np.minimum.at(leaders, components.label, states)
    representative = np.where(components.label >= 0, leaders[components.label], states)
    numbers = np.cumsum((representative == states) & ~ended) - 1
    sink = numbers[-1] + 1
    node = np.where(ended, sink, numbers[representative])

    may_stop = ~ended[leaders[:-1]] & (stop_rewards is not None)
    stops = np.append(node[leaders[:-1]][may_stop], sink)
    rewards = np.append(
        np.broadcast_to(0.0 if stop_rewards is None else stop_rewards, components.number)[may_stop], 0.0
    )
    kept = ~components.inside & ~ended[old.pairs.states]
    return quotient(old, node, kept, stops, rewards)


def unmerge(old: Structure, components: EndComponents, exits: Ints, staying: Ints) -> Ints:
    """A policy of the old problem. `exits` are the old pairs that the nodes chose, or STOP.

    A component's other states are led to its exit: left to a plain argmax, they could circle for
    ever. States with no exit to take or to head for follow `staying`.
    """
    pairs = old.pairs
    exits = exits[exits != STOP]
    policy: Ints = np.full(old.n_states, UNSET)
    policy[_states_of(pairs, exits)] = exits
    if components.number:
        policy = attractor(pairs, predecessors(pairs, components.inside), components.inside, policy)
    return np.where(policy != UNSET, policy, staying)


def first_wanted_pairs(pairs: Pairs, wanted: Bools) -> Ints:
    """Each state's first wanted pair, or else its first."""
    policy = pairs.first[:-1].astype(np.int64)
    backwards = np.flatnonzero(wanted)[::-1]  # so that a state's first is written last
    policy[_states_of(pairs, backwards)] = backwards
    return policy


def _states_of(pairs: Pairs, chosen: Ints) -> Ints:
    return np.searchsorted(pairs.first, chosen, "right") - 1
