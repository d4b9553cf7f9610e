"""A model's dynamics as a file holds them, with what every kind needs to write and to check them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fastrl.core.arrays import Floats, as_floats
from fastrl.core.errors import ModelError
from fastrl.core.threads import Team
from fastrl.linalg.csr import ALL, Rows
from fastrl.models.rows import checked_rows, read_matrix
from fastrl.models.structure import RowFacts


class SavedState(NamedTuple):
    """Its names are part of the file format. What is read back is checked as a user's input is."""

    header: dict[str, Any]  # for JSON; "kind" says which class restores it
    arrays: dict[str, Any]

    def matrix(self, prefix: str, n_columns: int) -> Any:
        """The unchecked SciPy matrix of some `Rows` that were saved under this prefix."""
        parts = [self.arrays[f"{prefix}.{name}"] for name in Rows._fields]
        return Rows(*parts).to_scipy(n_columns)

    def rows(self, prefix: str, n_columns: int) -> tuple[Rows, RowFacts]:
        """As `matrix`, checked as rows of probabilities."""
        given, _ = read_matrix(self.matrix(prefix, n_columns), prefix)
        return checked_rows(given, ALL, n_columns, False, "row {}".format, Team())

    def errors(self, name: str, rewards: Floats) -> Floats:
        """The errors of some rewards. They are left out of the file where the rewards are exact."""
        if name not in self.arrays:
            return np.broadcast_to(0.0, rewards.shape)
        errors = as_floats(self.arrays[name], name)
        expect(errors.shape == rewards.shape and (errors >= 0).all(), name)
        return errors


def named_arrays(prefix: str, parts: NamedTuple) -> dict[str, Any]:
    """The fields of a NamedTuple, under the names `prefix.field`."""
    return {f"{prefix}.{name}": part for name, part in parts._asdict().items()}


def expect(condition: bool | np.bool_, part: str) -> None:
    if not condition:
        raise ModelError(f"{part} and the rest of the file do not agree")
