"""Maximal end components (de Alfaro). Nothing here recurses.

An end component is a set of states and pairs in which a policy can stay for ever, visiting all of it.

The textbook algorithm drops the pairs that leave their strongly connected component, until none
does. That takes a round per state on a chain. So each loss is followed by a short search, longer each
round, which splits off any set that it finds to be closed, and drops the pairs that enter it.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import inline, kernel
from fastrl.core.arrays import Bools, Ints
from fastrl.core.threads import interruptible
from fastrl.linalg.components import strong_components
from fastrl.linalg.csr import listed
from fastrl.models.structure import Pairs, Structure
from fastrl.planning.graph.successors import Predecessors, predecessors, successors

_FIRST_REACH = 8  # states that a short search may find; it grows to the root of the number of pairs
_REACH_GROWTH = 4
_EDGES_PER_STATE = 4  # that a short search may follow, for each state that it may find


class EndComponents(NamedTuple):
    label: Ints  # by state, counting from 0; -1 outside them all
    inside: Bools  # by pair
    number: int

    def only(self, is_wanted: Bools, first: Ints) -> EndComponents:
        """Those that are wanted, numbered afresh. `first` is as in `Pairs`."""
        numbers = np.append(np.where(is_wanted, np.cumsum(is_wanted) - 1, -1), -1)  # the last is for label -1
        label = numbers[self.label]
        return EndComponents(label, self.inside & (label >= 0).repeat(np.diff(first)), int(is_wanted.sum()))


class _Scratch(NamedTuple):
    losers: Ints  # a stack of the states that have lost a pair
    is_loser: Bools
    found: Ints  # by the latest short search
    is_found: Bools


def maximal_end_components(structure: Structure) -> EndComponents:
    """With every pair allowed. `structure.remembered` can keep the result."""
    return end_components(structure.pairs, np.ones(structure.n_pairs, np.bool_))


def end_components(pairs: Pairs, allowed: Bools) -> EndComponents:
    """The maximal ones that use only the allowed pairs."""
    size = len(pairs.first) - 1
    inside = allowed.copy()
    entering = predecessors(pairs, inside)
    reach = _FIRST_REACH
    while True:
        label = strong_components(successors(pairs, inside)).label.astype(np.int64)
        scratch = _Scratch(
            losers=np.empty(size, np.uint32),
            is_loser=np.zeros(size, np.bool_),
            found=np.empty(reach + 1, np.uint32),
            is_found=np.zeros(size, np.bool_),
        )
        work = 20.0 * reach * len(inside)
        if not interruptible(work, _drop_leaving_pairs, pairs, entering, inside, label, scratch):
            break
        reach = min(_REACH_GROWTH * reach, _FIRST_REACH + math.isqrt(len(inside)))
    is_member = np.zeros(size, np.bool_)
    is_member[entering.owner[inside]] = True
    labels_used, label[is_member] = np.unique(label[is_member], return_inverse=True)
    return EndComponents(np.where(is_member, label, -1), inside, len(labels_used))


@kernel
def _drop_leaving_pairs(pairs: Pairs, entering: Predecessors, inside: Bools, label: Ints, scratch: _Scratch) -> bool:
    """One round. Returns whether any pair was dropped."""
    n_states = len(label)
    next_state = 0
    n_losers = 0
    new_label = n_states
    has_dropped = False
    while next_state < n_states or n_losers:
        # Look at the pairs that enter each state in turn, and then at those that enter each closed set.
        if next_state < n_states:
            scratch.found[0] = next_state
            n_found = 1
            next_state += 1
        else:
            n_losers -= 1
            loser = scratch.losers[n_losers]
            scratch.is_loser[loser] = False
            n_found = _closed_set(pairs, inside, loser, scratch.found, scratch.is_found)
            new_label += 1
            for index in range(n_found):
                label[scratch.found[index]] = new_label
        for index in range(n_found):
            target = scratch.found[index]
            for entry in range(entering.starts[target], entering.starts[target + 1]):
                pair = entering.pairs[entry]
                owner = entering.owner[pair]
                if inside[pair] and label[owner] != label[target]:
                    inside[pair] = False
                    has_dropped = True
                    if not scratch.is_loser[owner]:
                        scratch.is_loser[owner] = True
                        scratch.losers[n_losers] = owner
                        n_losers += 1
    return has_dropped


@inline
def _closed_set(pairs: Pairs, inside: Bools, start: int, found: Ints, is_found: Bools) -> int:
    """How many states `start` can reach, listed in `found`; 0 if the search runs out of room or of steps."""
    rows = pairs.rows
    steps_left = _EDGES_PER_STATE * len(found)
    found[0] = start
    is_found[start] = True
    count = 1
    visited = 0
    while visited < count and steps_left > 0:
        state = found[visited]
        visited += 1
        for pair in range(pairs.first[state], pairs.first[state + 1]):
            if not inside[pair] or steps_left <= 0:
                continue
            row = listed(pairs.row, pair)
            for entry in range(rows.starts[row], rows.starts[row + 1]):
                steps_left -= 1
                target = rows.columns[entry]
                if rows.weights[entry] > 0 and not is_found[target]:
                    if count == len(found):
                        steps_left = 0
                        break
                    found[count] = target
                    is_found[target] = True
                    count += 1
    for index in range(count):
        is_found[found[index]] = False
    return count if steps_left > 0 else 0
