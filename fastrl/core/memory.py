"""Refusing work that cannot fit in memory, before any of it is done."""

from __future__ import annotations

import contextlib
from decimal import Decimal
from pathlib import Path

from fastrl.core.errors import ModelError

_ALWAYS_FITS = 2**27
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class Sharing:
    ranks = 1  # the processes among which vectors by state may be split


def available_memory() -> int:
    """The bytes that this process can still take, within its container's limit."""
    import psutil

    free = int(psutil.virtual_memory().available)
    for limit in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # absent, or "max"
            free = min(free, int(Path(limit).read_text()) - psutil.Process().memory_info().rss)
    return free


def require_memory(size: float, what: str, advice: str = "") -> None:
    """Raise `ModelError` unless `size` more bytes fit."""
    if size > _ALWAYS_FITS and size > (free := available_memory()):
        message = f"{what} needs {format_bytes(size)} of memory, but only {format_bytes(free)} is available"
        raise ModelError(f"{message}; {advice}" if advice else message)


def format_bytes(size: float) -> str:
    amount = Decimal(int(size))  # a state count can overflow a float
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if amount < 999:
            return f"{float(amount):.3g} {unit}"
        amount /= 1000
    return f"{amount:.3g} PB"
