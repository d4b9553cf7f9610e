"""The user's names for states and actions.

Inside a model, states and actions are ids that count from 0. A label is what the user calls one.
"""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping, Sequence, Sized
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrl.core.arrays import Ints, whole_number
from fastrl.core.errors import ModelError
from fastrl.core.memory import require_memory
from fastrl.models.labels.input_forms import is_index

_BYTES_PER_LABEL = 150  # a Python object, its slot in a list, and its entry in the index by label
_MOST_SHOWN = 12  # labels in a message
_WHOLE_NUMBER_TEXT = re.compile(r"-?[0-9]{1,18}")  # 18 digits always fit an int64


class Labels:
    """A label for each id from 0 up. Without `names`, an id is its own label.

    >>> actions = Labels(2, ["run", "repair"])
    >>> actions[1], actions.index("repair"), actions.find("sell")
    ('repair', 1, None)
    """

    def __init__(self, size: int, names: list[Any] | None = None) -> None:
        self.size = size
        self.names = names

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(self.size))

    def __getitem__(self, index: int) -> Any:
        if self.names is None:
            return range(self.size)[index]
        return self.names[index]

    def __repr__(self) -> str:
        shown = [repr(self[index]) for index in range(min(self.size, _MOST_SHOWN))]
        if self.size > _MOST_SHOWN:
            shown.append("...")
        return f"[{', '.join(shown)}]"

    @property
    def are_ids(self) -> bool:
        """Whether no labels were given, so that the ids stand in for them."""
        return self.names is None

    def index(self, label: Any) -> int:
        """The id of a label."""
        found = self.find(label)
        if found is None:
            raise KeyError(f"{label!r} is not among the labels {self!r}")
        return found

    def find(self, label: Any) -> int | None:
        """The id of a label, or None."""
        if self.names is None:
            return _whole_number_below(label, self.size)
        try:
            found = self._ids.get(label)
        except TypeError:  # what cannot be hashed is no label
            return None
        if found is not None:
            return found
        for spelling in _other_spellings(label):
            if spelling in self._ids:
                return self._ids[spelling]
        return None

    def find_all(self, labels: Any) -> Ints:
        """The id of each label, or -1. `labels` may be a pandas index."""
        ids = [-1 if found is None else found for found in map(self.find, labels)]
        return np.array(ids, np.int64)

    def columns(self, ids: Ints, title: str) -> dict[str, Any]:
        """The labels of `ids` as the columns of a DataFrame."""
        if self.names is None:
            return {title: ids}
        return {title: self._as_array[ids]}

    @cached_property
    def _ids(self) -> dict[Any, int]:
        return {name: index for index, name in enumerate(self.names or ())}

    @cached_property
    def _as_array(self) -> NDArray[Any]:
        """Numbers of one type make a numeric array. Any other labels stay the objects they are."""
        names = self.names or []
        if {type(name) for name in names} in ({int}, {float}):
            return np.array(names)
        return np.fromiter(names, object, self.size)


class Grid(Labels):
    """States labelled by their coordinates on a grid, and numbered in C order.

    A label is a tuple with a coordinate for each axis, or a plain number if there is one axis.
    Given as a model's `state_labels`, a grid lets results be looked up, tabulated and drawn by cell.

    Args:
        shape: A size, a tuple of sizes, or a mapping from axis names to sizes.
        cells: Where only some cells are states: their flat positions, in increasing order.

    >>> grid = Grid({"stock": 2, "price": 3})
    >>> len(grid), grid[4], grid.index((0, 2))
    (6, (1, 1), 2)
    >>> corner = Grid((2, 2), cells=np.array([0, 1, 3]))
    >>> corner
    [(0, 0), (0, 1), (1, 1)]
    >>> corner.spread(np.array([5, 6, 7]), fill=-1).tolist()
    [[5, 6], [-1, 7]]
    """

    def __init__(
        self,
        shape: int | Sequence[int] | Mapping[str, int],
        cells: Ints | None = None,
    ) -> None:
        sizes = _sizes_by_axis(shape)
        if not sizes:
            raise ModelError("a grid needs at least one axis")
        self.axes = tuple(map(str, sizes))
        self.shape = tuple(whole_number(sizes[axis], f"the size of axis {axis!r}") for axis in sizes)
        self.cells = cells
        super().__init__(math.prod(self.shape) if cells is None else len(cells))

    def __getitem__(self, index: int) -> Any:
        state = range(self.size)[index]  # checks the index, and counts a negative one from the end
        point = tuple(map(int, self.coordinates(np.array(state))))
        return point if len(point) > 1 else point[0]

    @property
    def are_ids(self) -> bool:
        return False

    def coordinates(self, ids: Ints) -> tuple[Ints, ...]:
        """For each axis, the coordinates of these states."""
        cells = ids if self.cells is None else self.cells[ids]
        return np.unravel_index(cells, self.shape)

    def columns(self, ids: Ints, title: str) -> dict[str, Any]:
        return dict(zip(self.axes, self.coordinates(ids), strict=True))

    def spread(self, by_state: NDArray[Any], fill: Any) -> NDArray[Any]:
        """An array by state laid out on the grid, with `fill` in the cells that are no state."""
        if self.cells is None:
            return by_state.reshape(self.shape)
        picture = np.full(self.shape, fill, by_state.dtype)
        picture.flat[self.cells] = by_state
        return picture

    def find(self, label: Any) -> int | None:
        cell = self._cell_of(label)
        if cell is None or self.cells is None:
            return cell
        state = int(np.searchsorted(self.cells, cell))
        if state < self.size and self.cells[state] == cell:
            return state
        return None

    def find_all(self, labels: Any) -> Ints:
        if self.cells is None and is_index(labels) and labels.nlevels == len(self.shape):
            points = [np.asarray(labels.get_level_values(level)) for level in range(labels.nlevels)]
            # If any is off the grid, looking them up one by one finds which.
            with contextlib.suppress(TypeError, ValueError):
                return np.ravel_multi_index(points, self.shape)
        return super().find_all(labels)

    def _cell_of(self, label: Any) -> int | None:
        """The flat position of a point, or None if it is off the grid."""
        is_point = isinstance(label, tuple | list) or np.ndim(label) == 1
        point = label if is_point else [label]
        if len(point) != len(self.shape):
            return None
        cell = 0
        for given, size in zip(point, self.shape, strict=True):
            coordinate = _whole_number_below(given, size)
            if coordinate is None:
                return None
            cell = cell * size + coordinate
        return cell


def _sizes_by_axis(shape: int | Sequence[int] | Mapping[str, int]) -> Mapping[str, int]:
    if isinstance(shape, Mapping):
        return shape
    sizes = list(shape) if isinstance(shape, Iterable) else [shape]
    if len(sizes) == 1:
        return {"state": sizes[0]}
    return {f"state_{axis}": size for axis, size in enumerate(sizes)}


def as_labels(
    given: Iterable[Hashable] | None,
    size: int,
    kind: str,
    *,
    or_more: bool = False,
) -> Labels:
    """Check the user's labels for `size` things of a `kind`, such as "state" or "action"."""
    if given is None:
        return Labels(size)
    labels = given if isinstance(given, Labels) else _distinct_labels(given, kind)
    if labels.size < size or (labels.size > size and not or_more):
        raise ModelError(f"there are {size:,} {kind}s but {labels.size:,} {kind} labels")
    return labels


def _distinct_labels(given: Iterable[Hashable], kind: str) -> Labels:
    _require_memory_to_list(given, f"{kind} labels")
    names = as_python_objects(_in_id_order(given, kind))
    labels = Labels(len(names), names)
    try:
        last_ids = labels._ids
    except TypeError as error:
        wanted = "hashable, such as text or tuples"
        raise ModelError(f"{kind} labels must be {wanted}: {error}") from None
    if len(last_ids) < len(names):
        repeated = next(name for index, name in enumerate(names) if last_ids[name] != index)
        raise ModelError(f"the {kind} label {repeated!r} is used twice")
    return labels


def _in_id_order(given: Iterable[Any], kind: str) -> Iterable[Any]:
    """Labels may be listed, or be a mapping from label to id or from id to label."""
    if isinstance(given, set | frozenset):
        advice = "list them in the order of their ids"
        raise ModelError(f"the {kind} labels are a set, which has no order; {advice}")
    if not hasattr(given, "items"):
        return given
    items = list(given.items())
    ids = range(len(items))
    inverse = {value: key for key, value in items if isinstance(value, Hashable)}
    readings = [
        [label_by_id[index] for index in ids]
        for label_by_id in (dict(items), inverse)
        if label_by_id.keys() == set(ids)
    ]
    if not readings:
        return given
    if readings[0] != readings[-1]:
        doubt = "could map ids to labels or labels to ids"
        raise ModelError(f"the {kind} labels {doubt}; list them in the order of ids")
    return readings[0]


def read_amounts(given: int | Iterable[Any], name: str) -> tuple[NDArray[Any], list[Any] | None]:
    """What a user's function is given for each action or event, and the labels that this implies.

    The amounts keep the user's type of number, and have a row each if they are tuples.
    """
    if not isinstance(given, Iterable):
        count = whole_number(given, name)
        require_memory(8 * count, f"a list of {count:,} {name}")
        return np.arange(count), None
    _require_memory_to_list(given, name)
    wanted = "a count, a list of numbers, or a list of equally long tuples of numbers"
    try:
        amounts = np.array(list(given))
    except ValueError:
        raise ModelError(f"{name} must be {wanted}") from None
    if amounts.dtype.kind not in "biuf" or amounts.ndim > 2 or amounts.size == 0:
        raise ModelError(f"{name} must be {wanted}")
    if amounts.ndim == 2:
        return amounts, list(map(tuple, amounts.tolist()))
    return amounts, amounts.tolist()


def _require_memory_to_list(labels: Iterable[Any], name: str) -> None:
    """A range takes no memory until it is listed."""
    if isinstance(labels, Sized):
        require_memory(_BYTES_PER_LABEL * len(labels), f"a list of {len(labels):,} {name}")


def as_python_objects(labels: Iterable[Any]) -> list[Any]:
    """The labels, with Python's own numbers and text in place of NumPy's scalars."""
    return [label.item() if isinstance(label, np.generic) else label for label in labels]


def as_whole_number(label: Any) -> int | None:
    """The whole number that a label is, or that it spells as a file would."""
    if isinstance(label, str):
        return int(label) if _WHOLE_NUMBER_TEXT.fullmatch(label) else None
    if isinstance(label, int | np.integer):
        return int(label)
    if isinstance(label, float | np.floating) and label.is_integer():
        return int(label)
    return None


def in_label_order(labels: Iterable[Any]) -> list[Any]:
    """The distinct labels: sorted if all are whole numbers, and otherwise in order of appearance."""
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


def _whole_number_below(label: Any, size: int) -> int | None:
    number = as_whole_number(label)
    if number is not None and 0 <= number < size:
        return number
    return None


def _other_spellings(label: Any) -> Iterator[Any]:
    """Files give text where code gives numbers, so each stands in for the other."""
    if isinstance(label, int | float | np.number):
        yield str(label)
        if as_whole_number(label) is not None:
            yield str(int(label))
    elif isinstance(label, str):
        for number_type in int, float:
            with contextlib.suppress(ValueError):
                if str(number_type(label)) == label:
                    yield number_type(label)
