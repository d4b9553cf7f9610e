"""Array types, and the checked conversion of what users pass into them."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastrl.core.errors import ModelError
from fastrl.core.memory import require_memory

# Widths vary with the size of a model, so they are left open.
Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]

# Casts for kernels. numba tests each signed index for being negative, so hot loops use unsigned
# ones. It adds a signed integer to an unsigned one as floats, so the two must not be mixed.
signed: Any = np.int64
unsigned: Any = np.uint64

UNIT = 2.0**-53  # the unit roundoff of float64
TINY = 2.0**-1020  # UNIT * TINY covers what one operation can lose to underflow

_LARGEST_EXACT_INTEGER = 2.0**53  # above it, a float64 may be a rounded whole number


def as_floats(given: Any, name: str) -> Floats:
    """`given` as a C-ordered float64 array, copied only if need be."""
    if isinstance(given, np.ndarray):
        refuse_masked(given, name)
        needs_copy = given.dtype != np.float64 or not given.flags.c_contiguous
        if needs_copy:
            require_memory(8 * given.size, f"{name} as float64")
    try:
        if np.iscomplexobj(given):
            raise TypeError("found complex numbers")
        return np.asarray(given, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ModelError(f"{name} must be a regular array of real numbers: {error}") from None


def refuse_masked(given: Any, name: str) -> None:
    """Converting a masked array would silently bring back what it hides."""
    if type(given) is not np.ndarray and np.ma.is_masked(given):
        advice = "give them values with .filled(): an infinitely bad reward marks an action as unavailable"
        raise ModelError(f"{name} has masked entries; {advice}")


def as_integers(given: Any, name: str) -> Ints:
    """`given` as a C-ordered int64 array. Floats pass only if they are whole."""
    if isinstance(given, np.ndarray) and given.dtype.kind in "iub":
        refuse_masked(given, name)
        return np.asarray(given, dtype=np.int64, order="C")
    array = as_floats(given, name)
    is_whole = (array == np.rint(array)) & (np.abs(array) <= _LARGEST_EXACT_INTEGER)
    if not is_whole.all():
        raise ModelError(f"{name} must hold whole numbers, but holds {array[~is_whole].flat[0]}")
    return array.astype(np.int64)


def whole_number(given: Any, name: str, least: int = 1) -> int:
    """Check a count such as a capacity or a number of runs. 1e6 passes, and True does not."""
    is_integer = isinstance(given, int | np.integer) and not isinstance(given, bool)
    is_whole_float = isinstance(given, float) and given.is_integer()
    if (is_integer or is_whole_float) and given >= least:
        return int(given)
    raise ModelError(f"{name} must be a whole number of at least {least}, not {given!r}")


def real_number(given: Any, name: str, least: float = -np.inf, most: float = np.inf, *, above: bool = False) -> float:
    """Check a finite parameter in [least, most], or in (least, most] with `above`."""
    if not isinstance(given, int | float | np.integer | np.floating):
        raise ModelError(f"{name} must be {_describe_range(least, most, above)}, not {given!r}")
    is_excluded_end = above and given == least
    if np.isfinite(given) and least <= given <= most and not is_excluded_end:
        return float(given)
    raise ModelError(f"{name} must be {_describe_range(least, most, above)}, not {given}")


def _describe_range(least: float, most: float, above: bool) -> str:
    if np.isfinite(most):
        bracket = "(" if above else "["
        return f"in {bracket}{least:g}, {most:g}]"
    if not np.isfinite(least):
        return "a finite number"
    if above:
        return f"a finite number above {least:g}"
    return f"a finite number of at least {least:g}"


def index_type(largest: int) -> type[np.integer[Any]]:
    """The narrowest type for offsets: unsigned where it can be, which spares numba a sign test."""
    return np.uint32 if largest < 2**32 else np.int64


def offsets(lengths: Ints | Bools) -> Ints:
    """Where each of a run of segments starts, followed by the total length."""
    total = int(lengths.sum(dtype=np.int64))
    starts = np.zeros(len(lengths) + 1, index_type(total))
    np.cumsum(lengths, out=starts[1:], dtype=starts.dtype)
    return starts
