"""The card's memory: refusing what cannot fit, and holding one copy of what a solve's operators share."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from fastrl.core.errors import ModelError
from fastrl.core.memory import format_bytes
from fastrl.cuda.runtime import SIMULATED, arrays
from fastrl.cuda.space import CardSpace
from fastrl.planning.engine.options import Settings

T = TypeVar("T")

REWARD_COPIES = 3  # on the card at once: as given, centred, and those of the period after
_ALWAYS_FITS = 2**20  # bytes, below which the card is not asked for its free memory

# Bytes for each state, at the peak of a solve.
_PLAIN_BYTES = 32  # with plain sweeps
_MOST_BYTES = 208  # with Anderson's acceleration, BiCGStab, or the sharper bounds at the rounding floor


@dataclass
class _Solve:
    """What one solve has on the card. It may open several operators, as for each period or with centred rewards."""

    space: CardSpace | None = None
    most_needed: int = 0  # bytes
    shared: WeakValueDictionary[int, Any] = field(default_factory=WeakValueDictionary)


_current: ContextVar[_Solve] = ContextVar("solve on the card")


@contextlib.contextmanager
def solving(method: str, settings: Settings) -> Iterator[Settings]:
    solve = _Solve()
    token = _current.set(solve)
    try:
        yield settings
    except MemoryError as error:
        if not type(error).__module__.startswith("cupy"):
            raise
        cause = "another program has taken some, or a later period's model is larger"
        if solve.space and not solve.space.has_spare_room:
            needed = format_bytes(solve.most_needed)
            cause = f"it came near the rounding floor, where it needs up to {needed}; a looser tol may avoid that"
        raise ModelError(f"the solve ran out of GPU memory: {cause}") from None
    finally:
        _current.reset(token)


def shared_copy(source: object, copy: Callable[[], T]) -> T:
    """The card's copy of `source`, unless another operator of this solve still has one. It must keep `source` alive."""
    shared = _current.get(_Solve()).shared
    found = shared.get(id(source))
    if found is None:
        found = shared[id(source)] = copy()
    return found


def open_space(n_states: int, table_bytes: int, what: str) -> CardSpace:
    """For an operator that will copy so many bytes to the card. The first checks for the whole solve.

    With room for no more than plain sweeps, the solve keeps to those.
    """
    solve = _current.get(_Solve())
    if solve.space is None:
        require_card_memory(table_bytes + _PLAIN_BYTES * n_states, what)
        solve.most_needed = table_bytes + _MOST_BYTES * n_states
        solve.space = CardSpace(n_states, has_spare_room=_fits(solve.most_needed))
    return solve.space


def free_memory() -> float:
    if SIMULATED:
        return math.inf
    arrays().get_default_memory_pool().free_all_blocks()
    return arrays().cuda.runtime.memGetInfo()[0]


def require_card_memory(size: int, what: str) -> None:
    """Raise `ModelError` unless there is a card, with room for `size` more bytes."""
    arrays()
    if not _fits(size):
        free = format_bytes(free_memory())
        raise ModelError(f"{what} needs {format_bytes(size)} of GPU memory, but only {free} is free")


def _fits(size: int) -> bool:
    return size <= _ALWAYS_FITS or size <= free_memory()
