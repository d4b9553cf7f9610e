"""Refusing work that cannot fit in memory, before any of it is done."""

from __future__ import annotations

import sys
from decimal import Decimal
from typing import NamedTuple

from fastrl.core.cgroups import room_in_groups
from fastrl.core.errors import ModelError

_ALWAYS_FITS = 2**25  # bytes. Below this, looking up the limits takes longer than the work


class _Room(NamedTuple):
    size: int
    limit: str  # what sets it, as the end of a sentence


def available_memory() -> int:
    """The bytes that this process can still take, under the machine, `ulimit` and control groups."""
    return _tightest_room().size


def require_memory(size: float, what: str, advice: str = "") -> None:
    """Raise `ModelError` unless `size` more bytes fit."""
    if size <= _ALWAYS_FITS or size <= available_memory():
        return
    room = _tightest_room()
    message = (
        f"{what} needs {format_bytes(size)} of memory, but only {format_bytes(room.size)} is available{room.limit}"
    )
    if advice:
        message += f"; {advice}"
    raise ModelError(message)


def _tightest_room() -> _Room:
    import psutil

    rooms = [_Room(int(psutil.virtual_memory().available), "")]
    rooms += _rooms_under_ulimit()
    rooms += [_Room(size, " to this container or job") for size in room_in_groups()]
    tightest = min(rooms)
    return _Room(max(0, tightest.size), tightest.limit)


def _rooms_under_ulimit() -> list[_Room]:
    rooms = []
    if sys.platform == "linux":  # other systems accept these limits, but do not enforce them alike
        import resource

        import psutil

        held = psutil.Process().memory_info()
        for flag, kind, used in (
            ("-v", resource.RLIMIT_AS, held.vms),
            ("-d", resource.RLIMIT_DATA, held.data),
        ):
            soft_limit, _ = resource.getrlimit(kind)
            if soft_limit != resource.RLIM_INFINITY:
                rooms.append(_Room(soft_limit - used, f" under ulimit {flag}"))
    return rooms


def format_bytes(size: float) -> str:
    """A size in decimal units, to three figures.

    >>> format_bytes(1_234_567)
    '1.23 MB'
    """
    amount = Decimal(int(size))  # a state count can overflow a float
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if amount < 999:  # more might round to "1e+03"
            return f"{float(amount):.3g} {unit}"
        amount /= 1000
    return f"{amount:.3g} PB"
