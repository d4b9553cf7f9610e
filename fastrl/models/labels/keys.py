"""Matching keys to a model's labels. Keys are those of a mapping, a list or a pandas index.

Throughout, `name` is what errors call the input, and `kind` is "state", "action" or the like.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from fastrl.core.arrays import Ints
from fastrl.core.errors import ModelError
from fastrl.models.labels.input_forms import is_default_index, is_index
from fastrl.models.labels.labels import Grid, Labels, as_labels, in_label_order


def ids_of(labels: Labels, keys: Iterable[Any], name: str, kind: str = "state") -> Ints:
    """The id of each key. Keys may repeat."""
    keys = _in_axis_order(labels, keys)
    ids = labels.find_all(keys)
    if (ids >= 0).all():
        return ids
    unknown = list(keys)[int(ids.argmin())]
    message = f"{name} names {unknown!r}, which is not among the {kind}s {labels!r}"
    if is_index(keys) and is_default_index(keys):
        message += f"; label it by {kind}, or pass .to_numpy() if it is in the model's order"
    raise ModelError(message)


def distinct_ids(labels: Labels, keys: Iterable[Any], name: str, kind: str = "state") -> Ints:
    """As `ids_of`, where each label may be named only once."""
    ids = ids_of(labels, keys, name, kind)
    repeated = least_repeated(ids)
    if repeated is not None:
        raise ModelError(f"{name} names {kind} {labels[repeated]!r} more than once")
    return ids


def positions_in(keys: Iterable[Any], labels: Labels, name: str, kind: str = "state") -> Ints:
    """Where each label stands among the keys, which must name them all once."""
    ids = distinct_ids(labels, keys, name, kind)
    require_all(labels, ids, name, kind)
    return np.argsort(ids)


def require_all(labels: Labels, ids: Ints, name: str, kind: str = "state") -> None:
    """Refuse ids that leave out any of the labels."""
    absent = np.flatnonzero(np.bincount(ids, minlength=labels.size) == 0)
    if len(absent) == 0:
        return
    message = f"{name} leaves out {kind} {labels[int(absent[0])]!r}"
    if len(absent) > 1:
        message += f" and {len(absent) - 1:,} more"
    raise ModelError(message)


def are_all_known(labels: Labels, keys: Iterable[Any]) -> bool:
    return bool((labels.find_all(_in_axis_order(labels, keys)) >= 0).all())


def least_repeated(ids: Ints) -> int | None:
    """The least id that occurs more than once, if any does."""
    ordered = np.sort(ids)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    return int(repeated[0]) if len(repeated) else None


def labels_from(keys: Iterable[Any], listed: Iterable[Any] | None, kind: str) -> Labels:
    """The labels that the user listed, or else those among the keys."""
    if listed is not None:
        return as_labels(listed, 0, kind, or_more=True)
    names = in_label_order(keys)
    has_flags = any(isinstance(name, bool) for name in names)  # False and True equal 0 and 1
    if names == list(range(len(names))) and not has_flags:
        return Labels(len(names))
    return as_labels(names, len(names), kind)


def _in_axis_order(labels: Labels, keys: Any) -> Any:
    """Put the levels of an index that are named as a grid's axes in the grid's order."""
    if not isinstance(labels, Grid) or not is_index(keys):
        return keys
    if keys.nlevels < 2 or keys.nlevels != len(labels.axes):
        return keys
    names = keys.names
    unmatched = (level for level, name in enumerate(names) if name not in labels.axes)
    order = [names.index(axis) if axis in names else next(unmatched) for axis in labels.axes]
    return keys.reorder_levels(order)
