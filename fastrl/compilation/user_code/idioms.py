"""Everyday calls that numba lacks. Each selector returns the code for some types of argument, or else None."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

_ON_LISTS = (
    *(np.argmax, np.argmin, np.argsort, np.sort, np.max, np.min, np.sum, np.prod, np.cumsum),
    *(np.mean, np.var, np.std, np.median, np.exp, np.log, np.sqrt),
)


@functools.cache
def teach_numba() -> None:
    for function in _ON_LISTS:
        overload(function, strict=False)(_for_lists(function))
    overload(any, strict=False)(_for_lists(np.any))
    overload(all, strict=False)(_for_lists(np.all))
    overload(float, strict=False)(_float_of_truth)
    overload(np.clip, strict=False)(_clip_of_number)


def _for_lists(function: Callable[..., Any]) -> Callable[..., Any]:
    def select(items: Any) -> Any:
        return (lambda items: function(np.array(items))) if isinstance(items, types.List) else None

    return select


def _float_of_truth(truth: Any) -> Any:
    return (lambda truth: 1.0 if truth else 0.0) if isinstance(truth, types.Boolean) else None


def _clip_of_number(number: Any, low: Any, high: Any) -> Any:
    if all(isinstance(kind, types.Number) for kind in (number, low, high)):
        return lambda number, low, high: np.minimum(np.maximum(number, low), high)
    return None
