"""The kernels of a sparse model's backups. Each works on the states, or rows, from `start` to `stop`.

A backup returns the fields of its `Residual`. Indices are unsigned where it counts, which spares
numba a test for negative ones.
"""

from __future__ import annotations

import numpy as np

from fastrl.compilation.jit import inline, kernel, summing_kernel
from fastrl.core.arrays import Floats, Ints, signed, unsigned
from fastrl.linalg.csr import Rows, expectation, listed, steady_expectation
from fastrl.linalg.rounding import improves
from fastrl.models.operator import NO_RESIDUAL, accumulate
from fastrl.models.structure import Pairs

LOOK_UP_WORK = 2.0  # rough nanoseconds for a state in `policy_backup_from_products`


@kernel
def fused_greedy_backup(
    start: int, stop: int, pairs: Pairs, discount: float, values: Floats, out: Floats, policy: Ints, turns: int
) -> tuple[float, float, float, int]:
    """`turns` is the rows' `steady_length`."""
    residual = NO_RESIDUAL
    switched = 0
    for state in range(unsigned(start), unsigned(stop)):
        in_use = policy[state]
        best_pair = in_use
        best = -np.inf
        for pair in range(pairs.first[state], pairs.first[state + unsigned(1)]):
            if turns:
                next_value = steady_expectation(pairs.rows, pair, values, turns)
            else:
                next_value = expectation(pairs.rows, pair, values)
            value = pairs.rewards[pair] + discount * next_value
            # Two selections in place of a branch, which could not be predicted.
            best_pair = pair if value > best else best_pair
            best = value if value > best else best
        if best_pair != in_use:
            value_in_use = pairs.rewards[in_use] + discount * expectation(pairs.rows, in_use, values)
            if improves(best, value_in_use):
                policy[state] = best_pair
                switched += 1
        out[state] = best
        residual = accumulate(residual, values[state], best)
    least, greatest, magnitude = residual
    return least, greatest, magnitude, switched


@kernel
def fused_policy_backup(
    start: int, stop: int, rows: Rows, rewards: Floats, discount: float, values: Floats, out: Floats
) -> tuple[float, float]:
    """`rows` and `rewards` are the policy's, by state."""
    least = np.inf
    greatest = -np.inf
    for state in range(unsigned(start), unsigned(stop)):
        value = rewards[state] + discount * expectation(rows, state, values)
        out[state] = value
        change = value - values[state]
        least = min(least, change)
        greatest = max(greatest, change)
    return least, greatest


@summing_kernel
def multiply_rows(
    start: int, stop: int, rows: Rows, used_rows: Ints, consecutive: bool, values: Floats, products: Floats
) -> None:
    """The expected next value of each of `used_rows`, which may be ALL."""
    for index in range(start, stop):
        row = used_rows[index] if len(used_rows) else index
        first = unsigned(rows.starts[row])
        length = unsigned(rows.starts[row + 1]) - first
        total = 0.0
        if consecutive:  # no index is read, so this loop vectorises
            column = unsigned(rows.columns[first])
            for offset in range(length):
                total += rows.weights[first + offset] * values[column + offset]
        else:
            for offset in range(length):
                total += rows.weights[first + offset] * values[rows.columns[first + offset]]
        products[row] = total


@inline
def _pair_value(pairs: Pairs, pair: int, discount: float, products: Floats) -> float:
    row = pairs.row[pair] if len(pairs.row) else np.uint32(pair)
    return pairs.rewards[pair] + discount * products[row]


@kernel
def greedy_backup_from_products(
    start: int, stop: int, pairs: Pairs, discount: float, values: Floats, out: Floats, policy: Ints, products: Floats
) -> tuple[float, float, float, int]:
    """`products` holds the expected next value of every row."""
    residual = NO_RESIDUAL
    switched = 0
    for state in range(start, stop):
        best_pair = policy[state]
        value_in_use = _pair_value(pairs, best_pair, discount, products)
        best = value_in_use
        for pair in range(pairs.first[state], pairs.first[state + 1]):
            value = _pair_value(pairs, pair, discount, products)
            if value > best:  # rare, starting from the action in use
                best = value
                best_pair = pair
        if improves(best, value_in_use):
            policy[state] = best_pair
            switched += 1
        out[state] = best
        residual = accumulate(residual, values[state], best)
    least, greatest, magnitude = residual
    return least, greatest, magnitude, switched


@kernel
def policy_backup_from_products(
    start: int, stop: int, row: Ints, rewards: Floats, discount: float, products: Floats, values: Floats, out: Floats
) -> tuple[float, float]:
    """`row` and `rewards` are the policy's, by state, and `products` is by row."""
    least = np.inf
    greatest = -np.inf
    for state in range(unsigned(start), unsigned(stop)):
        value = rewards[state] + discount * products[row[state]]
        out[state] = value
        change = value - values[state]
        least = min(least, change)
        greatest = max(greatest, change)
    return least, greatest


@kernel
def tabulate_action_values(
    start: int,
    stop: int,
    first: Ints,
    actions: Ints,
    row: Ints,
    rewards: Floats,
    discount: float,
    products: Floats,
    table: Floats,
) -> None:
    for state in range(unsigned(start), unsigned(stop)):
        if first[state + unsigned(1)] - first[state] < table.shape[1]:
            for action in range(unsigned(table.shape[1])):
                table[state, action] = -np.inf
        for pair in range(first[state], first[state + unsigned(1)]):
            table[state, unsigned(actions[pair])] = rewards[pair] + discount * products[listed(row, pair)]


@kernel
def look_up_actions(start: int, stop: int, pair_actions: Ints, policy: Ints, ids: Ints) -> None:
    for state in range(unsigned(start), unsigned(stop)):
        ids[state] = pair_actions[policy[state]]


@kernel
def find_pairs(
    start: int, stop: int, first: Ints, pair_actions: Ints, states: Ints, actions: Ints, found: Ints
) -> None:
    """Bisect each state's pairs for its action, and write the pair's index or -1."""
    for index in range(start, stop):
        action = actions[index]
        low = signed(first[states[index]])
        high = signed(first[states[index] + 1]) - 1
        while low < high:
            middle = (low + high) // 2
            if pair_actions[middle] < action:
                low = middle + 1
            else:
                high = middle
        found[index] = low if pair_actions[low] == action else -1
