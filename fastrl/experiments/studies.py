"""Several experiments side by side: a comparison by name, or a sweep over a grid of parameters."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeVar

from fastrl.core.csv_output import write_csv
from fastrl.core.errors import ModelError

if TYPE_CHECKING:
    import pandas


class _Outcome(Protocol):
    def summary(self) -> dict[str, float]: ...

    def to_frame(self) -> pandas.DataFrame: ...


R = TypeVar("R", bound=_Outcome)
T = TypeVar("T")


class Study(dict[str, R]):
    """Results by name, with the `settings` that a sweep gave each."""

    subject: ClassVar[str]  # the header of the names

    def __init__(self, results: Mapping[str, R], settings: Mapping[str, dict[str, Any]] | None = None) -> None:
        super().__init__(results)
        self.settings = settings or {}

    def summary(self) -> pandas.DataFrame:
        """A row for each result, with its settings and its own `summary()`."""
        import pandas

        rows = [{self.subject: name} | self.settings.get(name, {}) | result.summary() for name, result in self.items()]
        return pandas.DataFrame(rows)

    def to_frame(self) -> pandas.DataFrame:
        """The rows of each result's `to_frame()`, with its name."""
        import pandas

        frames = {name: result.to_frame() for name, result in self.items()}
        return pandas.concat(frames, names=[self.subject, None]).reset_index(self.subject).reset_index(drop=True)

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write `to_frame()` to a file."""
        write_csv(self.to_frame(), path)


def contestants(given: Iterable[T] | Mapping[str, T], kind: str) -> list[T]:
    """The agents or the learners of a comparison."""
    if not isinstance(given, Iterable):
        raise ModelError(f"the {kind} to compare must be in a list, or in a mapping from their names")
    listed = list(given.values() if isinstance(given, Mapping) else given)
    if not listed:
        raise ModelError(f"there are no {kind} to compare")
    return listed


def named(names: Iterable[object], items: Sequence[T]) -> dict[str, T]:
    """Names that are the same get their places added."""
    texts = list(map(str, names))
    unique = [f"{text} #{place}" if texts.count(text) > 1 else text for place, text in enumerate(texts, start=1)]
    return dict(zip(unique, items, strict=True))


def settings_of(parameters: Mapping[str, Iterable[Any]]) -> list[dict[str, Any]]:
    """Every combination of the values."""
    for name, values in parameters.items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise ModelError(f"the values of {name} must be in a list, such as [{values!r}]")
    return [dict(zip(parameters, values, strict=True)) for values in itertools.product(*parameters.values())]


def with_keywords(name: str, keywords: Mapping[str, Any]) -> str:
    texts = [
        f"{key}={value:g}" if isinstance(value, float) else f"{key}={value!s:.40}" for key, value in keywords.items()
    ]
    return f"{name}({', '.join(texts)})"
