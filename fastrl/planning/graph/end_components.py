"""End components, and steering towards a goal. Nothing here recurses.

An end component is a set of states and pairs in which a policy can stay for ever, visiting all of it.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import inline, kernel
from fastrl.core.arrays import Bools, Floats, Ints, offsets
from fastrl.core.memory import require_memory
from fastrl.core.threads import interruptible
from fastrl.linalg.components import strong_components
from fastrl.linalg.csr import listed
from fastrl.models.structure import Pairs
from fastrl.planning.graph.successors import successors


class Arrivals(NamedTuple):
    """For each state, the pairs that can lead to it."""

    starts: Ints
    pairs: Ints
    owner: Ints  # each pair's state


class EndComponents(NamedTuple):
    label: Ints  # by state, counting from 0; -1 outside them all
    inside: Bools  # by pair
    number: int


def arrivals(pairs: Pairs, kept: Bools) -> Arrivals:
    require_memory(4 * pairs.entries, "the graph of this model")
    counts, work = np.zeros(len(pairs.first) - 1, np.int64), 10.0 * pairs.entries
    interruptible(work, _list_arrivals, pairs, kept, counts, np.empty(0, np.uint32))
    starts = offsets(counts).astype(np.int64)
    interruptible(work, _list_arrivals, pairs, kept, starts.copy(), found := np.empty(starts[-1], np.uint32))
    return Arrivals(starts, found, pairs.states)


@kernel
def _list_arrivals(pairs: Pairs, kept: Bools, cursor: Ints, found: Ints) -> None:
    """With no room in `found`, it only counts."""
    rows = pairs.rows
    for pair in range(len(kept)):
        if kept[pair]:
            row = listed(pairs.row, pair)
            for entry in range(rows.starts[row], rows.starts[row + 1]):
                if rows.weights[entry] > 0:
                    if len(found):
                        found[cursor[rows.columns[entry]]] = pair
                    cursor[rows.columns[entry]] += 1


def end_components(pairs: Pairs, allowed: Bools) -> EndComponents:
    """The maximal ones that use only the allowed pairs.

    Pairs that leave their strongly connected component are dropped until none does. That alone takes
    a round per state on a chain. So each loss is followed by a short search, longer each round, that
    splits off a set found to be closed and drops the pairs that enter it.
    """
    size, inside = len(pairs.first) - 1, allowed.copy()
    entering, reach = arrivals(pairs, inside), 8
    while True:
        label = strong_components(successors(pairs, inside)).label.astype(np.int64)
        scratch = (
            np.empty(size, np.uint32),
            np.zeros(size, np.bool_),
            np.empty(reach + 1, np.uint32),
            np.zeros(size, np.bool_),
        )
        if not interruptible(20.0 * reach * len(inside), _drop_leavers, pairs, entering, inside, label, *scratch):
            break
        reach = min(4 * reach, 8 + math.isqrt(len(inside)))
    member = np.zeros(size, np.bool_)
    member[entering.owner[inside]] = True
    used, label[member] = np.unique(label[member], return_inverse=True)
    return EndComponents(np.where(member, label, -1), inside, len(used))


@inline
def _closed_set(pairs: Pairs, inside: Bools, state: int, found: Ints, seen: Bools) -> int:
    """How many states `state` can reach, listed in `found`; 0 if the search runs out of room or steps."""
    rows, count, visited, steps = pairs.rows, 1, 0, 4 * len(found)
    found[0], seen[state] = state, True
    while visited < count and steps > 0:
        for pair in range(pairs.first[found[visited]], pairs.first[found[visited] + 1]):
            row = listed(pairs.row, pair)
            for entry in range(
                rows.starts[row], rows.starts[row + 1] if inside[pair] and steps > 0 else rows.starts[row]
            ):
                target, steps = rows.columns[entry], steps - 1
                if rows.weights[entry] > 0 and not seen[target]:
                    if count == len(found):
                        steps = 0
                        break
                    found[count], seen[target] = target, True
                    count += 1
        visited += 1
    for index in range(count):
        seen[found[index]] = False
    return count if steps > 0 else 0


@kernel
def _drop_leavers(
    pairs: Pairs, entering: Arrivals, inside: Bools, label: Ints, stack: Ints, stacked: Bools, found: Ints, seen: Bools
) -> bool:
    """Returns whether any pair was dropped."""
    depth, fresh, dropped, following = 0, len(label), False, 0
    while depth or following < len(label):
        if following < len(label):
            found[0], count, following = following, 1, following + 1
        else:
            depth -= 1
            stacked[stack[depth]] = False
            count, fresh = _closed_set(pairs, inside, stack[depth], found, seen), fresh + 1
            for index in range(count):
                label[found[index]] = fresh
        for index in range(count):
            for entry in range(entering.starts[found[index]], entering.starts[found[index] + 1]):
                pair = entering.pairs[entry]
                owner = entering.owner[pair]
                if inside[pair] and label[owner] != label[found[index]]:
                    inside[pair], dropped = False, True
                    if not stacked[owner]:
                        stack[depth], stacked[owner], depth = owner, True, depth + 1
    return dropped


def steer(pairs: Pairs, entering: Arrivals, allowed: Bools, policy: Ints) -> Ints:
    """Complete a policy that is -1 in some states: those that can reach a set state get pairs that head there."""
    policy, queue = policy.astype(np.int64), np.empty(len(policy), np.uint32)
    queue[: (count := np.count_nonzero(policy >= 0))] = np.flatnonzero(policy >= 0)
    interruptible(20.0 * len(entering.pairs), _steer, pairs, entering, allowed, policy, queue, count, policy >= 0)
    return policy


@kernel
def _steer(
    pairs: Pairs, entering: Arrivals, allowed: Bools, policy: Ints, queue: Ints, count: int, queued: Bools
) -> None:
    rows, visited = pairs.rows, 0
    while visited < count:
        state, visited = queue[visited], visited + 1
        if policy[state] < 0:  # the likeliest way on, or the journey could take exponentially long
            best, choice = 0.0, -1
            for pair in range(pairs.first[state], pairs.first[state + 1]):
                row, chance = listed(pairs.row, pair), 0.0
                for entry in range(rows.starts[row], rows.starts[row + 1]):
                    chance += rows.weights[entry] * (policy[rows.columns[entry]] >= 0)
                if allowed[pair] and chance > best:
                    best, choice = chance, pair
            policy[state] = choice
        for entry in range(entering.starts[state], entering.starts[state + 1]):
            owner = entering.owner[entering.pairs[entry]]
            if not queued[owner] and allowed[entering.pairs[entry]]:
                queue[count], queued[owner], count = owner, True, count + 1


def doomed(entering: Arrivals, ends: EndComponents, havens: Bools) -> tuple[Bools, Bools]:
    """The states that cannot be sure of reaching one of the end components `havens`, and the pairs that risk them."""
    group = np.where(ends.label >= 0, ends.label, ends.number + np.arange(len(ends.label)))
    exits = np.bincount(group[entering.owner[~ends.inside]], minlength=ends.number + len(group)).astype(np.float64)
    exits[: ends.number][havens] = np.inf
    members, risky = np.argsort(group, kind="stable"), np.zeros(len(ends.inside), np.bool_)
    first, lost = offsets(np.bincount(group, minlength=len(exits))), np.flatnonzero(exits == 0)
    queue = np.concatenate([lost, np.empty(len(exits) - len(lost), np.int64)])
    arguments = entering, ends.inside, group, members, first, exits, risky, queue, len(lost)
    interruptible(20.0 * len(entering.pairs), _spread_doom, *arguments)
    return exits[group] == 0, risky


@kernel
def _spread_doom(
    entering: Arrivals,
    inside: Bools,
    group: Ints,
    members: Ints,
    first: Ints,
    exits: Floats,
    risky: Bools,
    queue: Ints,
    count: int,
) -> None:
    visited = 0
    while visited < count:
        for state in members[first[queue[visited]] : first[queue[visited] + 1]]:
            for pair in entering.pairs[entering.starts[state] : entering.starts[state + 1]]:
                if not risky[pair] and not inside[pair]:
                    risky[pair], source = True, group[entering.owner[pair]]
                    exits[source] -= 1
                    if exits[source] == 0:
                        queue[count], count = source, count + 1
        visited += 1
