"""The `parameters=` of a model that is stated by a function: numbers and arrays, alone or in a container."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastrl.core.errors import ModelError
from fastrl.models.labels.input_forms import is_pandas

_NUMBERS = bool, int, float, np.bool_, np.integer, np.floating


def private_copy(given: Any, like: Any = None, path: str = "parameters") -> Any:
    """A copy in the same form, with read-only arrays. Where `like` has a float, a whole number becomes one."""
    if isinstance(given, _NUMBERS):
        number = given.item() if isinstance(given, np.generic) else given
        return float(number) if isinstance(like, float) else number
    if isinstance(given, np.ndarray | list) and not isinstance(given, np.ma.MaskedArray | np.matrix):
        return _array(given, like, path)
    if isinstance(given, tuple):
        earlier = like if isinstance(like, tuple) and len(like) == len(given) else [None] * len(given)
        items = [private_copy(*pair, f"{path}[{place}]") for place, pair in enumerate(zip(given, earlier, strict=True))]
        return given._make(items) if hasattr(given, "_make") else tuple(items)
    if isinstance(given, Mapping) and all(isinstance(key, str) for key in given):
        known = like if isinstance(like, dict) else {}
        keys = known if known.keys() == given.keys() else given  # the order is part of what is compiled
        return {key: private_copy(given[key], known.get(key), f"{path}[{key!r}]") for key in keys}
    if dataclasses.is_dataclass(given) and not isinstance(given, type):
        other = copy.copy(given)
        for field in dataclasses.fields(given):
            item = private_copy(getattr(given, field.name), getattr(like, field.name, None), f"{path}.{field.name}")
            object.__setattr__(other, field.name, item)
        return other
    advice = "; call to_dict() or to_numpy() on it" * is_pandas(given)
    wanted = "numbers and arrays, alone or in a tuple, a dataclass, or a dict with text for keys"
    raise ModelError(f"{path} is a {type(given).__name__}, but parameters are {wanted}{advice}")


def _array(given: Any, like: Any, path: str) -> Any:
    try:
        array = np.array(given, order="C")
    except ValueError:
        raise ModelError(f"{path} is ragged; give its parts in a tuple") from None
    if array.dtype.kind not in "biuf":
        raise ModelError(f"{path} must hold numbers, not {array.dtype}")
    if array.ndim == 0:
        return private_copy(array.item(), like)
    if isinstance(like, np.ndarray) and like.dtype == np.float64:
        array = array.astype(np.float64)
    array.flags.writeable = False
    return array


def not_parametrised(kind: str, function: str) -> ModelError:
    return ModelError(f"this {kind} has no parameters; build it with parameters=, which {function} takes last")
