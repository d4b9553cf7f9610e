"""Refusing work that cannot fit in memory, before any of it is done."""

from __future__ import annotations

import sys
from decimal import Decimal
from typing import NamedTuple

from fastrl.core.cgroups import room_in_groups
from fastrl.core.errors import ModelError

_ALWAYS_FITS = 2**25  # below this, looking up the limits takes longer than the work


class Sharing:
    ranks = 1  # the processes among which vectors by state may be split


class _Room(NamedTuple):
    size: int
    limit: str  # what sets it, as the end of a sentence


def available_memory() -> int:
    """The bytes that this process can still take, within the limits of the machine, `ulimit` and control groups."""
    return _tightest_room().size


def require_memory(size: float, what: str, advice: str = "") -> None:
    """Raise `ModelError` unless `size` more bytes fit."""
    if size <= _ALWAYS_FITS or size <= available_memory():
        return
    room = _tightest_room()
    message = f"{what} needs {format_bytes(size)} of memory, but only {format_bytes(room.size)} is available"
    message += room.limit
    raise ModelError(f"{message}; {advice}" if advice else message)


def _tightest_room() -> _Room:
    import psutil

    rooms = [_Room(int(psutil.virtual_memory().available), "")]
    if sys.platform == "linux":  # other systems accept these limits, but do not enforce them alike
        import resource

        held = psutil.Process().memory_info()
        for kind, used, flag in (resource.RLIMIT_AS, held.vms, "-v"), (resource.RLIMIT_DATA, held.data, "-d"):
            limit = resource.getrlimit(kind)[0]
            if limit != resource.RLIM_INFINITY:
                rooms.append(_Room(limit - used, f" under ulimit {flag}"))
    rooms += [_Room(size, " to this container or job") for size in room_in_groups()]
    tightest = min(rooms)
    return _Room(max(0, tightest.size), tightest.limit)


def format_bytes(size: float) -> str:
    amount = Decimal(int(size))  # a state count can overflow a float
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if amount < 999:
            return f"{float(amount):.3g} {unit}"
        amount /= 1000
    return f"{amount:.3g} PB"
