"""Reading and writing tables, against pandas."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastrl import Solution, SparseMDP, load, solve
from fastrl.bench import instances
from fastrl.bench.case import FULL_ONLY, Case, Entry, require
from fastrl.bench.instances import Instance
from fastrl.core.csv_output import write_csv
from fastrl.problems import forest

_DISCOUNT = 0.99


class _Table(NamedTuple):
    source: Any  # a DataFrame, or a solution to write
    model: Instance | None
    folder: tempfile.TemporaryDirectory[str]  # the file lasts as long as this is held

    @property
    def path(self) -> Path:
        return Path(self.folder.name, "table.csv")


def _as_table(model: Instance) -> _Table:
    import pandas

    pairs = np.repeat(np.arange(len(model.R)), np.diff(model.P.indptr))
    columns = {
        "state": model.s_indices[pairs],
        "action": model.a_indices[pairs],
        "next_state": model.P.indices,
        "probability": model.P.data.round(9),
        "reward": model.R[pairs].round(4),
    }
    return _Table(pandas.DataFrame(columns), model, tempfile.TemporaryDirectory())


def _as_file() -> _Table:
    table = _as_table(instances.garnet())
    table.source.to_csv(table.path, index=False)
    return table._replace(source=None)


def _check_matrix(table: _Table, P: Any) -> None:
    require(table.model is not None and abs(P - table.model.P).max() < 1e-8, "the probabilities differ")


def _check_model(table: _Table, model: SparseMDP) -> None:
    _check_matrix(table, model.to_arrays()[0])


def _read_with_pandas(table: _Table) -> Any:
    import pandas

    return pandas.read_csv(table.path)


def _check_frame(table: _Table, frame: Any) -> None:
    require(table.model is not None and len(frame) == table.model.P.nnz, "rows are missing")


def _build_by_hand(table: _Table) -> tuple[Any, Any]:
    """The matrix and the expected rewards. It trusts the labels to be 0, 1, 2, ..., and checks nothing."""
    frame = table.source
    pairs = frame.groupby(["state", "action"]).ngroup().to_numpy()
    P = sparse.csr_array((frame["probability"], (pairs, frame["next_state"])))
    return P, np.bincount(pairs, frame["probability"] * frame["reward"])


def _solved() -> _Table:
    return _Table(solve(forest(1_000_000)), None, tempfile.TemporaryDirectory())


def _check_written(table: _Table, _: None) -> None:
    import pandas

    solution: Solution = table.source
    written = pandas.read_csv(table.path, float_precision="round_trip")
    require(np.array_equal(written["value"], solution.values), "the values differ")


CASES = [
    Case(
        "tables/CSV of ten million rows",
        data=_as_file,
        ours=Entry(lambda table: load(table.path, _DISCOUNT), _check_model),
        rivals={"pandas": Entry(_read_with_pandas, _check_frame)},
        targets={"pandas": 1 / 1.5},
        suites=FULL_ONLY,
    ),
    Case(
        "tables/from_table, a million rows",
        data=lambda: _as_table(instances.garnet(10_000)),
        ours=Entry(lambda table: SparseMDP.from_table(table.source, _DISCOUNT), _check_model),
        rivals={"pandas": Entry(_build_by_hand, lambda table, built: _check_matrix(table, built[0]))},
        targets={"pandas": 0.7},
        suites=FULL_ONLY,
    ),
    Case(
        "tables/writing a million states",
        data=_solved,
        ours=Entry(lambda table: write_csv(table.source.to_frame(), table.path), _check_written),
        rivals={"pandas": Entry(lambda table: table.source.to_frame().to_csv(table.path, index=False), _check_written)},
        targets={"pandas": 5},
        suites=FULL_ONLY,
    ),
]
