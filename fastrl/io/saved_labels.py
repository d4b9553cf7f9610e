"""Labels and other plain values as JSON, so that they come back with the same types."""

from __future__ import annotations

import math
from collections import deque
from typing import Any

import numpy as np

from fastrl.core.errors import ModelError
from fastrl.models.labels.labels import Grid, Labels, as_labels

_CONTAINERS: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, dict, set, frozenset, deque)}


def encode_labels(labels: Labels, key: str, arrays: dict[str, Any]) -> dict[str, Any]:
    """Anything large is added to `arrays` under `key`."""
    if isinstance(labels, Grid):
        if labels.cells is not None:
            arrays[key] = labels.cells
        return {"grid": dict(zip(labels.axes, labels.shape, strict=True))}
    names = None if labels.names is None else list(map(_encode, labels.names))
    return {"size": labels.size, "names": names}


def decode_labels(saved: dict[str, Any], key: str, arrays: dict[str, Any]) -> Labels:
    if "grid" in saved:
        return _checked_grid(Grid(saved["grid"], arrays.get(key)))
    names = None if saved["names"] is None else map(_decode, saved["names"])
    return as_labels(names, int(saved["size"]), key)


def _checked_grid(grid: Grid) -> Grid:
    cells = grid.cells
    if cells is None:
        return grid
    is_in_order = cells.ndim == 1 and cells.dtype.kind in "iu" and (cells[1:] > cells[:-1]).all()
    if not is_in_order or cells[0] < 0 or cells[-1] >= math.prod(grid.shape):
        raise ModelError("the states are not cells of their grid, in order")
    return grid


def _encode(label: Any) -> Any:
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, tuple):  # a named tuple comes back as a plain one, which equals it
        return list(map(_encode, label))
    if isinstance(label, frozenset):
        return {"set": list(map(_encode, label))}
    if label is None or isinstance(label, str | int | float):
        return label
    advice = "use text, numbers, None, or tuples and frozensets of them"
    raise ModelError(f"the label {label!r} cannot be saved; {advice}")


def _decode(saved: Any) -> Any:
    if isinstance(saved, dict):
        return frozenset(map(_decode, saved["set"]))
    if isinstance(saved, list):
        return tuple(map(_decode, saved))
    return saved


def encode_value(value: Any, arrays: dict[str, Any]) -> Any:
    """As JSON, for arrays, numbers and text in any lists, tuples, sets and dicts. Arrays are added to `arrays`."""
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        key = f"array{len(arrays)}"
        arrays[key] = value
        return {"array": key}
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    for name, kind in _CONTAINERS.items():
        if isinstance(value, kind):
            return {name: [encode_value(item, arrays) for item in (value.items() if name == "dict" else value)]}
    raise ModelError(f"a {type(value).__name__} cannot be saved")


def decode_value(saved: Any, arrays: dict[str, Any]) -> Any:
    if not isinstance(saved, dict):
        return saved
    ((name, content),) = saved.items()
    return arrays[content] if name == "array" else _CONTAINERS[name](decode_value(item, arrays) for item in content)
