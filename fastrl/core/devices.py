"""Finding an optional back end by name, so that nothing below it has to import it."""

from __future__ import annotations

import importlib
from typing import Any

from fastrl.core.errors import ModelError


def back_end(device: str, part: str = "") -> Any:
    if device != "cuda" and (part or device != "mpi"):
        known = '"cpu" or "cuda"' if part else '"cpu", "cuda" or "mpi"'
        raise ModelError(f"device must be {known}, not {device!r}")
    return importlib.import_module(f"fastrl.{device}{part}")
