"""Telling apart the forms that users' input takes, without importing SciPy or pandas to ask."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from fastrl.core.errors import ModelError

if TYPE_CHECKING:
    from pandas import Index


def is_sparse(given: object) -> bool:
    """Whether it is one of SciPy's sparse matrices or arrays."""
    return hasattr(given, "tocsr")


def is_series(given: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(given, pandas.Series)


def is_frame(given: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(given, pandas.DataFrame)


def is_pandas(given: object) -> bool:
    return is_series(given) or is_frame(given)


def is_index(given: object) -> bool:
    """Whether it is a pandas index, of one level or several."""
    return hasattr(given, "nlevels")


def is_default_index(index: Index) -> bool:
    """Whether a pandas index is the 0, 1, 2, ... that stands in where no labels were given."""
    if index.name is not None or index.dtype.kind != "i":
        return False
    return np.array_equal(index, np.arange(len(index)))


def has_labels(given: Any) -> bool:
    """Whether it is a pandas object that was given labels on some axis."""
    return is_pandas(given) and not all(map(is_default_index, given.axes))


def is_labelled(given: object) -> bool:
    """Whether it is read by label, and not by position."""
    if is_sparse(given):  # SciPy's DOK format is a dict
        return False
    return isinstance(given, Mapping) or callable(given) or is_pandas(given)


def refuse_nested_labels(given: object, name: str) -> None:
    """Refuse a list of labelled Series, which NumPy would read by position."""
    inner = given
    while isinstance(inner, list | tuple) and inner:
        inner = inner[0]
    if inner is not given and has_labels(inner):
        advice = "join them into one DataFrame, so that the labels are read"
        raise ModelError(f"{name} is a list of labelled rows; {advice}")


def as_collection(given: object) -> list[Any]:
    """A list, from several labels or from one that is text or a number."""
    if isinstance(given, Iterable) and not isinstance(given, str):
        return list(given)
    return [given]
