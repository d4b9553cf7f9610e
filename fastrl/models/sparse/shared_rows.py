"""Finding the pairs that have the same row of probabilities.

Where a decision leads to an intermediate state and chance acts from there, most rows repeat. Each
distinct row is then checked, stored and multiplied once.

A row is a pattern, shifted to start at some column. Queues, grids and inventories have few patterns,
so a row is compared with its pattern, which stays in the cache, and is then known by two numbers.
Rows are compared bit for bit: `bits` is the user's matrix with its probabilities viewed as integers.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastrl.compilation.jit import inline, kernel
from fastrl.core.arrays import Ints, unsigned
from fastrl.core.threads import SERIAL_WORK, Team
from fastrl.linalg.csr import Rows, listed, opaque_one

_WORTHWHILE = 2.5  # the factor by which sharing must cut the work of multiplying all rows
_ROW_ENTRIES = 2  # that cost as much as starting on a row
_FEWEST_ENTRIES = 2**16  # below which any backup is quick, and the search would only cost its compiling
_SAMPLE_FACTOR = 8  # times the square root of the number of pairs, so that repeats show in the sample
_ROW_WORK = 10.0  # rough nanoseconds to look a row up, besides one for each entry
_THREADED_WORK = 4 * SERIAL_WORK  # more than usual, since the threads' tables must then be merged
_GROWTH = 8  # of a table that proves too small
_VECTORISED_ROW = 12  # entries, from which two rows are compared in vectors
_MIX = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio, as in Fibonacci hashing
_USED = np.uint64(1 << 63)  # set in every key, since 0 marks an empty slot


class SharedRows(NamedTuple):
    first_users: Ints  # for each distinct row, the pair that first uses it
    row_of_pair: Ints


class _Table(NamedTuple):
    """A hash table with linear probing, that numbers its keys in order of appearance."""

    keys: Ints  # by slot
    numbers: Ints  # by slot
    first_users: Ints  # by number


def share_rows(given: Rows, source: Ints, team: Team) -> SharedRows | None:
    """None if too few rows repeat. `source` gives each pair's row of `given`, and may be ALL."""
    if len(given.columns) < _FEWEST_ENTRIES:
        return None
    n_pairs = len(source) or len(given.starts) - 1
    bits = given._replace(weights=given.weights.view(unsigned))
    n_distinct, entries_distinct = _estimate_distinct(bits, source, n_pairs)
    if _WORTHWHILE * (n_distinct * _ROW_ENTRIES + entries_distinct) > n_pairs * _ROW_ENTRIES + len(given.columns):
        return None

    work = _ROW_WORK * n_pairs + len(given.columns)
    n_pieces = min(n_pairs, team.threads) if work > _THREADED_WORK else 1
    row_of_pair = np.empty(n_pairs, np.uint32)
    pieces = team.split(_number_rows, n_pairs, n_pieces, bits, source, row_of_pair, n_distinct)
    first_users = np.concatenate(pieces)
    if n_pieces == 1:
        return SharedRows(first_users, row_of_pair)

    # Each piece has numbered its own rows. Number those together, and translate. The first
    # piece's numbers do not change.
    merged = np.empty(len(first_users), np.uint32)
    kept = _number_rows(0, len(first_users), bits, positions(source, first_users), merged, len(first_users) // 2)
    offsets = np.cumsum([0, *map(len, pieces)])
    for piece in range(1, n_pieces):
        own_pairs = row_of_pair[n_pairs * piece // n_pieces : n_pairs * (piece + 1) // n_pieces]
        team.map(_renumber, len(own_pairs), 1.0 * len(own_pairs), own_pairs, merged[offsets[piece] :])
    return SharedRows(first_users[kept], row_of_pair)


def positions(source: Ints, pairs: Ints) -> Ints:
    """Where these pairs stood in the user's arrays, given a `source` that may be ALL."""
    return source[pairs] if len(source) else pairs


def _estimate_distinct(bits: Rows, source: Ints, n_pairs: int) -> tuple[int, float]:
    """The number of distinct rows, and of their entries.

    It is Chao's estimate, from how many rows of a sample are seen once and twice. That is too low where
    some rows are far more common than the rest, as the shortest often are. So those are estimated apart.
    """
    sample = positions(source, _scattered_sample(n_pairs))
    size = len(sample)
    numbers = np.empty(size, np.uint32)
    seen = sample[_number_rows(0, size, bits, sample, numbers, size)]
    lengths = bits.starts[seen + 1] - bits.starts[seen]
    times_seen = np.bincount(numbers)
    n_distinct = 0.0
    n_entries = 0.0
    is_long = lengths > lengths.min()
    for group in is_long, ~is_long:
        is_single = group & (times_seen == 1)
        once = np.count_nonzero(is_single)
        twice = np.count_nonzero(group & (times_seen == 2))
        without_replacement = once * size / max(n_pairs - size, 0.5)  # large if the sample is nearly all
        n_unseen = once * (once - 1) / (2 * twice + 2 + without_replacement)
        n_distinct += np.count_nonzero(group) + n_unseen
        n_entries += lengths[group].sum() + lengths[is_single].sum() * n_unseen / max(once, 1)
    return int(n_distinct), n_entries


def _scattered_sample(n_pairs: int) -> Ints:
    """One pair from each equal stretch, at a pseudo-random offset so that no period can hide."""
    size = _SAMPLE_FACTOR * math.isqrt(n_pairs)
    if size >= n_pairs:
        return np.arange(n_pairs, dtype=np.uint32)
    index = np.arange(size, dtype=np.uint64)
    stretch_starts = index * np.uint64(n_pairs) // np.uint64(size)
    offsets = ((index * index * _MIX) >> np.uint64(40)) % np.uint64(n_pairs // size)
    return (stretch_starts + offsets).astype(np.uint32)


def _number_rows(start: int, stop: int, bits: Rows, source: Ints, numbers: Ints, expected: int) -> Ints:
    """Number the distinct rows of a range in order of appearance, and return each one's first pair."""
    room = 2 * expected + 16
    while True:
        rows = _new_table(room)
        found = _fill_tables(start, stop, bits, source, numbers, _new_table(room), np.zeros(room, np.uint32), rows)
        if found >= 0:
            return rows.first_users[:found]
        room *= _GROWTH


def _new_table(room: int) -> _Table:
    n_slots = 1 << (room + room // 4).bit_length()  # a power of two, with slots to spare
    return _Table(np.zeros(n_slots, np.uint64), np.empty(n_slots, np.uint32), np.empty(room, np.uint32))


@kernel
def _fill_tables(
    start: int, stop: int, bits: Rows, source: Ints, numbers: Ints, patterns: _Table, followers: Ints, rows: _Table
) -> int:
    """Write each pair's row number. Returns the number of distinct rows, or -1 if there is no room for them.

    Patterns tend to recur in the same order, so `followers` keeps the one that last followed each, to be tried first.
    """
    mask = unsigned(len(rows.keys) - 1)
    n_patterns = 0
    n_rows = 0
    pattern = np.uint32(0)
    for pair in range(start, stop):
        row = listed(source, pair)
        first = unsigned(bits.starts[row])
        length = unsigned(bits.starts[row + 1]) - first
        if n_rows == len(rows.first_users):
            return -1
        if n_patterns and _has_pattern(bits, first, length, patterns.first_users[followers[pattern]]):
            pattern = followers[pattern]
        else:
            slot = _find_pattern(bits, first, length, patterns)
            if patterns.numbers[slot] == len(patterns.first_users):  # a new one
                patterns.numbers[slot] = n_patterns
                patterns.first_users[n_patterns] = row
                n_patterns += 1
            followers[pattern] = patterns.numbers[slot]
            pattern = patterns.numbers[slot]

        shift = np.uint32(bits.columns[first]) if length else np.uint32(0)
        key = _USED | unsigned(pattern) << unsigned(32) | unsigned(shift)
        slot = (unsigned(pattern) * _MIX + unsigned(shift)) & mask  # near shifts get near slots, for the cache's sake
        stride = (key * _MIX) >> unsigned(40) | unsigned(1)
        while rows.keys[slot] != key and rows.keys[slot] != 0:
            slot = (slot + stride) & mask
        if rows.keys[slot] == 0:
            rows.keys[slot] = key
            rows.numbers[slot] = n_rows
            rows.first_users[n_rows] = pair
            n_rows += 1
        numbers[pair] = rows.numbers[slot]
    return n_rows


@inline
def _find_pattern(bits: Rows, first: int, length: int, patterns: _Table) -> int:
    """The slot of a row's pattern. A new slot is given a number that is out of range."""
    mask = unsigned(len(patterns.keys) - 1)
    step = max(length >> unsigned(1), unsigned(1))  # two or three entries tell most patterns apart
    key = _hash(bits, first, length, step)
    slot = key & mask
    while patterns.keys[slot] != 0:
        if patterns.keys[slot] == key:
            if _has_pattern(bits, first, length, patterns.first_users[patterns.numbers[slot]]):
                return slot
            if step > 1:  # those entries did not: start again with a hash of them all
                step = unsigned(1)
                key = _hash(bits, first, length, step)
                slot = key & mask
                continue
        slot = (slot + unsigned(1)) & mask
    patterns.keys[slot] = key
    patterns.numbers[slot] = len(patterns.first_users)
    return slot


@inline
def _hash(bits: Rows, first: int, length: int, step: int) -> int:
    """Of every `step`th entry of a row, with its column counted from the first."""
    key = length + step * unsigned(_MIX)
    entry = first
    while entry < first + length:
        column = unsigned(bits.columns[entry] - bits.columns[first])
        key = (key ^ (key >> unsigned(29)) ^ bits.weights[entry]) * _MIX + column
        entry += step
    key *= _MIX
    return key ^ (key >> unsigned(32)) | _USED


@inline
def _has_pattern(bits: Rows, first: int, length: int, row: int) -> bool:
    """Whether the `length` entries from `first` are those of `row`, shifted."""
    other = unsigned(bits.starts[row])
    if unsigned(bits.starts[row + 1]) - other != length:
        return False
    if length == 0:
        return True
    # Only the low 32 bits of a shift go into a row's key. An index beyond those is faulty, and must not hide.
    if bits.weights[first] != bits.weights[other] or unsigned(bits.columns[first]) >> unsigned(31):
        return False
    shift = bits.columns[first] - bits.columns[other]
    difference = unsigned(0)
    if length < _VECTORISED_ROW:
        offset = unsigned(1)
        while offset < length:
            difference |= _difference(bits, first + offset, other + offset, shift)
            offset += opaque_one(bits)
    else:
        for index in range(length):
            difference |= _difference(bits, first + index, other + index, shift)
    return bool(difference == 0)


@inline
def _difference(bits: Rows, entry: int, other: int, shift: int) -> int:
    """0 if two entries have the same probability, and columns that differ by `shift`."""
    return (bits.weights[entry] ^ bits.weights[other]) | unsigned(bits.columns[entry] - bits.columns[other] - shift)


@kernel
def _renumber(start: int, stop: int, numbers: Ints, new_numbers: Ints) -> None:
    for pair in range(unsigned(start), unsigned(stop)):
        numbers[pair] = new_numbers[numbers[pair]]
