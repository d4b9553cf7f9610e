"""Finding the pairs that have the same row of probabilities.

Where a decision leads to an intermediate state and chance acts from there, most rows repeat. Each
distinct row is then checked, stored and multiplied once.
"""

from __future__ import annotations

import math

import numpy as np

from fastrl.compilation.jit import inline, kernel
from fastrl.core.arrays import Ints
from fastrl.core.threads import SERIAL_WORK, Team
from fastrl.linalg.csr import Rows, listed, opaque_one

_WORTHWHILE = 2.5  # pairs per distinct row
_MIX = np.uint64(0x9E3779B97F4A7C15)


def share_rows(given: Rows, chosen: Ints, team: Team) -> tuple[Ints, Ints] | None:
    """The pair that first uses each distinct row, and each pair's distinct row; or None if too few repeat."""
    size = len(chosen) or len(given.starts) - 1
    bits = given._replace(weights=given.weights.view(np.uint64))
    distinct = _estimate_distinct(bits, chosen, size)
    if distinct * _WORTHWHILE > size:
        return None
    groups = np.empty(size, np.uint32)
    work = 10.0 * size + len(given.columns)
    count = min(size, team.threads if work > 4 * SERIAL_WORK else 1)
    pieces = team.split(_group, size, count, bits, chosen, groups, distinct)
    leaders = np.concatenate(pieces)
    if count > 1:
        merged = np.empty(len(leaders), np.uint32)
        kept = _group(0, len(leaders), bits, chosen[leaders] if len(chosen) else leaders, merged, distinct)
        firsts = np.cumsum([0, *map(len, pieces)])
        for piece in range(1, count):
            _renumber(groups[size * piece // count : size * (piece + 1) // count], merged[firsts[piece] :])
        leaders = leaders[kept]
    return leaders, groups


def _estimate_distinct(bits: Rows, chosen: Ints, size: int) -> int:
    """Chao's estimate, from how many rows of a scattered sample are seen once and twice."""
    count = 8 * math.isqrt(size)
    if count >= size:
        sample = np.arange(size, dtype=np.uint32)
    else:  # one row from each stretch, at a pseudo-random place so that no period can hide
        stretch, index = size // count, np.arange(count, dtype=np.uint64)
        jitter = ((index * index * _MIX) >> np.uint64(40)) % np.uint64(stretch)
        sample = (index * np.uint64(size) // np.uint64(count) + jitter).astype(np.uint32)
    groups = np.empty(len(sample), np.uint32)
    seen = len(_group(0, len(sample), bits, chosen[sample] if len(chosen) else sample, groups, len(sample)))
    times = np.bincount(groups)
    once, twice = np.count_nonzero(times == 1), np.count_nonzero(times == 2)
    unseen = once * (once - 1) / (2 * twice + 2 + once * len(sample) / max(size - len(sample), 0.5))
    return seen + int(unseen)


def _group(start: int, stop: int, bits: Rows, chosen: Ints, groups: Ints, expected: int) -> Ints:
    """Number the distinct rows of a range in order of appearance, and return each one's first pair."""
    room = 2 * expected + 16
    while True:
        slots = 1 << (2 * room).bit_length()
        keys, members, leaders = np.zeros(slots, np.uint64), np.empty(slots, np.uint32), np.empty(room, np.uint32)
        found = _fill(start, stop, bits, chosen, groups, keys, members, leaders, np.zeros(room, np.uint32))
        if found >= 0:
            return leaders[:found]
        room *= 8


@inline
def _hash(bits: Rows, first: np.uint64, length: np.uint64, step: np.uint64) -> np.uint64:
    key, entry = length + step * _MIX, first
    while entry < first + length:
        key = (key ^ (key >> np.uint64(29)) ^ bits.weights[entry]) * _MIX + np.uint64(bits.columns[entry])
        entry += step
    key *= _MIX
    return (key ^ (key >> np.uint64(32))) | np.uint64(1 << 63)


@inline
def _difference(bits: Rows, entry: np.uint64, other: np.uint64) -> np.uint64:
    return (bits.weights[entry] ^ bits.weights[other]) | np.uint64(bits.columns[entry] ^ bits.columns[other])


@inline
def _equal(bits: Rows, first: np.uint64, length: np.uint64, row: int) -> bool:
    other = np.uint64(bits.starts[row])
    if np.uint64(bits.starts[row + 1]) - other != length or (length and _difference(bits, first, other)):
        return False
    difference, offset = np.uint64(0), np.uint64(0)
    if length < 24:
        while offset < length:
            difference |= _difference(bits, first + offset, other + offset)
            offset += opaque_one(bits)
    else:  # this one vectorises
        for at in range(length):
            difference |= _difference(bits, first + at, other + at)
    return bool(difference == 0)


@kernel
def _fill(
    start: int,
    stop: int,
    bits: Rows,
    chosen: Ints,
    groups: Ints,
    keys: Ints,
    members: Ints,
    leaders: Ints,
    follower: Ints,
) -> int:
    """Returns the number of distinct rows, or -1 if `leaders` has no room for them.

    Rows tend to recur in the same order, so the row that last followed the previous one is tried first.
    """
    mask, found, previous = np.uint64(len(keys) - 1), 0, np.uint32(0)
    for pair in range(start, stop):
        row = listed(chosen, pair)
        first = np.uint64(bits.starts[row])
        length = np.uint64(bits.starts[row + 1]) - first
        if found and _equal(bits, first, length, listed(chosen, leaders[follower[previous]])):
            groups[pair] = previous = follower[previous]
            continue
        step = (length >> np.uint64(1)) + np.uint64(length < 2)  # a few entries tell most rows apart
        key = _hash(bits, first, length, step)
        slot = key & mask
        while keys[slot] != 0:
            if keys[slot] == key:
                if _equal(bits, first, length, listed(chosen, leaders[members[slot]])):
                    break
                if step > 1:  # they did not: hash them all
                    step = np.uint64(1)
                    key = _hash(bits, first, length, step)
                    slot = key & mask
                    continue
            slot = (slot + np.uint64(1)) & mask
        if keys[slot] == 0:
            if found == len(leaders):
                return -1
            keys[slot], members[slot], leaders[found] = key, found, pair
            found += 1
        follower[previous] = members[slot]
        groups[pair] = previous = members[slot]
    return found


@kernel
def _renumber(groups: Ints, numbers: Ints) -> None:
    for pair in range(len(groups)):
        groups[pair] = numbers[groups[pair]]
