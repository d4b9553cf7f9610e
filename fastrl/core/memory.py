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


class _Share:
    """An MPI rank's part of its machine's memory. If each rank looked only at what is free, all would count on it."""

    ranks = 1  # among which it is divided
    most_held = 0  # bytes, by this process

    def take(self, room: int, ranks: int) -> None:
        """One of equal parts of `room`, beyond what this process holds now."""
        self.ranks = ranks
        self.most_held = _bytes_held() + room // ranks

    def waive(self) -> None:
        """For a rank that goes on alone, while the others wait."""
        self.ranks = 1

    def rooms(self) -> list[_Room]:
        if self.ranks == 1:
            return []
        return [_Room(self.most_held - _bytes_held(), f" to each of the {self.ranks} ranks on this machine")]


memory_share = _Share()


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


def room_on_machine() -> _Room:
    """What this process and its neighbours can take between them."""
    import psutil

    in_groups = [_Room(size, " to this container or job") for size in room_in_groups()]
    return min([_Room(int(psutil.virtual_memory().available), ""), *in_groups])


def _tightest_room() -> _Room:
    tightest = min([room_on_machine(), *_rooms_under_ulimit(), *memory_share.rooms()])
    return _Room(max(0, tightest.size), tightest.limit)


def _bytes_held() -> int:
    import psutil

    return psutil.Process().memory_info().rss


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
