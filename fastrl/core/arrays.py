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

# Casts for kernels. numba tests a signed index for wrapping round, and adds signed to unsigned as floats.
signed: Any = np.int64
unsigned: Any = np.uint64

UNIT = 2.0**-53  # the unit roundoff of float64
TINY = 2.0**-1020  # UNIT * TINY covers what one operation can lose to underflow


def as_floats(given: Any, name: str) -> Floats:
    """`given` as a C-ordered float64 array, copied only if need be."""
    if isinstance(given, np.ndarray) and not (given.dtype == np.float64 and given.flags.c_contiguous):
        require_memory(8 * given.size, f"{name} as float64")
    try:
        if np.iscomplexobj(given):
            raise TypeError("found complex numbers")
        return np.asarray(given, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ModelError(f"{name} must be a regular array of real numbers: {error}") from None


def as_integers(given: Any, name: str) -> Ints:
    """`given` as a C-ordered int64 array. Floats pass only if they are whole."""
    if isinstance(given, np.ndarray) and given.dtype.kind in "iub":
        return np.asarray(given, dtype=np.int64, order="C")
    array = as_floats(given, name)
    whole = (array == np.rint(array)) & (np.abs(array) <= 2.0**53)
    if not whole.all():
        raise ModelError(f"{name} must hold whole numbers, but holds {array[~whole].flat[0]}")
    return array.astype(np.int64)


def whole_number(given: Any, name: str, least: int = 1) -> int:
    """Check a count such as a capacity or a number of runs."""
    whole = isinstance(given, int | np.integer) or (isinstance(given, float) and given.is_integer())
    if not whole or isinstance(given, bool) or given < least:
        raise ModelError(f"{name} must be a whole number of at least {least}, not {given!r}")
    return int(given)


def real_number(given: Any, name: str, least: float = -np.inf, most: float = np.inf, *, above: bool = False) -> float:
    """Check a finite parameter in [least, most], or in (least, most] with `above`."""
    real = isinstance(given, int | float | np.integer | np.floating)
    if real and np.isfinite(given) and least <= given <= most and not (above and given == least):
        return float(given)
    if np.isfinite(most):
        wanted = f"in {'(' if above else '['}{least:g}, {most:g}]"
    elif np.isfinite(least):
        wanted = f"a finite number {'above' if above else 'of at least'} {least:g}"
    else:
        wanted = "a finite number"
    raise ModelError(f"{name} must be {wanted}, not {given if real else repr(given)}")


def index_type(largest: int) -> type[np.integer[Any]]:
    """The narrowest type for offsets. It is unsigned where it can be, which spares numba a sign test."""
    return np.uint32 if largest < 2**32 else np.int64


def offsets(lengths: Ints) -> Ints:
    """Where each of a run of segments starts, followed by the total length."""
    starts = np.zeros(len(lengths) + 1, index_type(int(lengths.sum(dtype=np.int64))))
    np.cumsum(lengths, out=starts[1:], dtype=starts.dtype)
    return starts
