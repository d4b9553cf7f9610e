"""The user's names for states and actions."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping, Sequence, Sized
from functools import cached_property
from typing import Any

import numpy as np

from fastrl.core.arrays import Floats, Ints, whole_number
from fastrl.core.errors import ModelError
from fastrl.core.memory import require_memory

_BYTES_PER_LABEL = 150  # a Python object, its place in a list, and its entry in the index by label

_WHOLE_TEXT = re.compile(r"-?[0-9]{1,18}")


class Labels:
    """A label for each id from 0 up. Without `names`, an id is its own label."""

    def __init__(self, size: int, names: list[Any] | None = None) -> None:
        self.size, self.names = size, names

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(self.size))

    def __getitem__(self, index: int) -> Any:
        return range(self.size)[index] if self.names is None else self.names[index]

    def __repr__(self) -> str:
        first = ", ".join(repr(self[index]) for index in range(min(self.size, 12)))
        return f"[{first}{', ...' * (self.size > 12)}]"

    def index(self, label: Any) -> int:
        """The id of a label."""
        found = self.find(label)
        if found is None:
            raise KeyError(f"{label!r} is not among the labels {self!r}")
        return found

    def columns(self, ids: Ints, title: str) -> dict[str, Any]:
        """The labels of `ids` as the columns of a table."""
        return {title: ids if self.names is None else self._column[ids]}

    def find(self, label: Any) -> int | None:
        """The id of a label, or None."""
        if self.names is None:
            return _position(label, self.size)
        try:
            found = self._ids.get(label)
        except TypeError:  # what cannot be hashed is no label
            return None
        if found is not None:
            return found
        return next((self._ids[other] for other in _other_spellings(label) if other in self._ids), None)

    def find_all(self, labels: Any) -> Ints:
        """The id of each label, or -1. `labels` may be a pandas index."""
        return np.array([-1 if found is None else found for found in map(self.find, labels)], np.int64)

    @cached_property
    def _ids(self) -> dict[Any, int]:
        return {name: index for index, name in enumerate(self.names or ())}

    @cached_property
    def _column(self) -> Any:
        names = self.names or []
        if {type(name) for name in names} in ({int}, {float}):
            return np.array(names)
        return np.fromiter(names, object, self.size)


class Grid(Labels):
    """States labelled by their coordinates on a grid, in C order.

    `shape` is a size, a tuple of sizes, or a mapping from axis names to sizes. Where only some
    cells are states, `cells` lists their flat positions in increasing order.
    """

    def __init__(self, shape: int | Sequence[int] | Mapping[str, int], cells: Ints | None = None) -> None:
        if not isinstance(shape, Mapping):
            sizes = list(shape) if isinstance(shape, Iterable) else [shape]
            shape = {"state" if len(sizes) == 1 else f"state_{axis}": size for axis, size in enumerate(sizes)}
        if not shape:
            raise ModelError("a grid needs at least one axis")
        self.axes = tuple(map(str, shape))
        self.shape = tuple(whole_number(size, f"the size of axis {axis!r}") for axis, size in shape.items())
        self.cells = cells
        super().__init__(math.prod(self.shape) if cells is None else len(cells))

    def __getitem__(self, index: int) -> Any:
        point = tuple(int(axis) for axis in self.coordinates(np.array(range(self.size)[index])))
        return point if len(point) > 1 else point[0]

    def coordinates(self, ids: Ints) -> tuple[Ints, ...]:
        return np.unravel_index(ids if self.cells is None else self.cells[ids], self.shape)

    def columns(self, ids: Ints, title: str) -> dict[str, Any]:
        return dict(zip(self.axes, self.coordinates(ids), strict=True))

    def spread(self, by_state: Any, fill: Any) -> Any:
        """An array by state laid out on the grid, with `fill` in the cells that are no state."""
        if self.cells is None:
            return by_state.reshape(self.shape)
        picture = np.full(self.shape, fill, by_state.dtype)
        picture.flat[self.cells] = by_state
        return picture

    def find_all(self, labels: Any) -> Ints:
        if self.cells is None and getattr(labels, "nlevels", 0) == len(self.shape):
            point = [np.asarray(labels.get_level_values(level)) for level in range(len(self.shape))]
            with contextlib.suppress(TypeError, ValueError):  # the slow way finds which are off the grid
                return np.ravel_multi_index(point, self.shape)
        return super().find_all(labels)

    def find(self, label: Any) -> int | None:
        point = label if isinstance(label, tuple | list) or np.ndim(label) == 1 else [label]
        if len(point) != len(self.shape):
            return None
        cell = 0
        for given, size in zip(point, self.shape, strict=True):
            coordinate = _position(given, size)
            if coordinate is None:
                return None
            cell = cell * size + coordinate
        if self.cells is None:
            return cell
        index = int(np.searchsorted(self.cells, cell))
        return index if index < self.size and self.cells[index] == cell else None


def as_labels(given: Iterable[Hashable] | None, size: int, kind: str, *, or_more: bool = False) -> Labels:
    """Check the user's labels for `size` states or actions."""
    if given is None:
        return Labels(size)
    if isinstance(given, Labels):
        labels = given
    else:
        _require_room_for(given, f"{kind} labels")
        names = [name.item() if isinstance(name, np.generic) else name for name in _in_id_order(given, kind)]
        labels = Labels(len(names), names)
        try:
            distinct = len(labels._ids)
        except TypeError as error:
            raise ModelError(f"{kind} labels must be hashable, such as text or tuples: {error}") from None
        if distinct < len(names):
            repeated = next(name for index, name in enumerate(names) if labels._ids[name] != index)
            raise ModelError(f"the {kind} label {repeated!r} is used twice")
    if labels.size < size or (labels.size > size and not or_more):
        raise ModelError(f"there are {size:,} {kind}s but {labels.size:,} {kind} labels")
    return labels


def _in_id_order(given: Iterable[Any], kind: str) -> Iterable[Any]:
    """Labels may be listed, or be a mapping from label to id or from id to label."""
    if isinstance(given, set | frozenset):
        raise ModelError(f"the {kind} labels are a set, which has no order; list them in the order of their ids")
    if not hasattr(given, "items"):
        return given
    pairs = list(given.items())
    ids = range(len(pairs))
    readings = []
    for by_id in dict(pairs), {value: key for key, value in pairs if isinstance(value, Hashable)}:
        if by_id.keys() == set(ids):
            readings.append([by_id[index] for index in ids])
    if not readings:
        return given
    if readings[0] != readings[-1]:
        raise ModelError(f"the {kind} labels could map ids to labels or labels to ids; list them in the order of ids")
    return readings[0]


def as_whole_number(label: Any) -> int | None:
    """The whole number that a label is, or that it spells as a file would."""
    if isinstance(label, str):
        return int(label) if _WHOLE_TEXT.fullmatch(label) else None
    if isinstance(label, int | np.integer) or (isinstance(label, float | np.floating) and label.is_integer()):
        return int(label)
    return None


def in_label_order(labels: Iterable[Any]) -> list[Any]:
    """The distinct labels: in numerical order if all are whole numbers, and otherwise in order of appearance."""
    distinct = list(dict.fromkeys(labels))
    if all(as_whole_number(label) is not None for label in distinct):
        distinct.sort(key=int)
    return distinct


def ending_label(taken: Container[Any]) -> str:
    """A label for the state that is added for episodes to end in."""
    label = "terminated"
    while label in taken:
        label += "'"
    return label


def _position(label: Any, size: int) -> int | None:
    number = as_whole_number(label)
    return number if number is not None and 0 <= number < size else None


def _other_spellings(label: Any) -> Iterator[Any]:
    """Files give text where code gives numbers, so each stands in for the other if that is no label."""
    if isinstance(label, int | float | np.number):
        yield str(label)
        if as_whole_number(label) is not None:
            yield str(int(label))
    elif isinstance(label, str):
        for kind in int, float:
            with contextlib.suppress(ValueError):
                if str(kind(label)) == label:
                    yield kind(label)


def _require_room_for(labels: Iterable[Any], name: str) -> None:
    """A range takes no memory until it is listed."""
    if isinstance(labels, Sized):
        require_memory(_BYTES_PER_LABEL * len(labels), f"a list of {len(labels):,} {name}")


def read_amounts(given: int | Iterable[Any], name: str) -> tuple[Floats, list[Any] | None]:
    """What a user's function is given for each action or event, and the labels that this implies."""
    if not isinstance(given, Iterable):
        count = whole_number(given, name)
        require_memory(8 * count, f"a list of {count:,} {name}")
        return np.arange(count), None
    _require_room_for(given, name)
    fault = ModelError(f"{name} must be a count, a list of numbers, or a list of equally long tuples of numbers")
    try:
        amounts = np.array(list(given))
    except ValueError:
        raise fault from None
    if amounts.dtype.kind not in "biuf" or amounts.ndim > 2 or amounts.size == 0:
        raise fault
    return amounts, list(map(tuple, amounts.tolist())) if amounts.ndim == 2 else amounts.tolist()


def as_collection(given: Any) -> list[Any]:
    """Several labels, or one that is text or a number."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
