"""The optional back ends, found by name so that nothing below them has to import them."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, TypeAlias

from fastrl.core.errors import ModelError

OperatorFactory: TypeAlias = Callable[[Any, Any], Any]  # (model, team) -> its Bellman operator

_operators: dict[tuple[str, type], OperatorFactory] = {}  # by device and kind of model


def back_end(device: str, part: str = "") -> ModuleType:
    """Import a back end, or a part of one such as ".bandits". Only the GPU's has parts."""
    if part and device != "cuda":
        raise ModelError(f'device must be "cpu" or "cuda", not {device!r}')
    if device not in ("cuda", "mpi"):
        raise ModelError(f'device must be "cpu", "cuda" or "mpi", not {device!r}')
    return importlib.import_module(f"fastrl.{device}{part}")


def register_operators(device: str, by_kind: Mapping[type, OperatorFactory]) -> None:
    """Say which operator each kind of model, with its subclasses, has on this device."""
    for kind, factory in by_kind.items():
        _operators[device, kind] = factory


def operator_factory(device: str, kind: type) -> OperatorFactory:
    """What was registered for this kind of model, or else for its nearest base class."""
    for base in kind.__mro__:
        if (device, base) in _operators:
            return _operators[device, base]
    raise ModelError(f'device="{device}" cannot solve a {kind.__name__}')


def count_ranks() -> int:
    """The processes among which vectors by state may be split: 1 until `fastrl.mpi` is imported."""
    world = sys.modules.get("fastrl.mpi.world")
    return 1 if world is None else world.RANKS
