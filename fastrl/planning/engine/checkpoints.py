"""Checkpoints hold only the candidate values, from which a later solve starts."""

from __future__ import annotations

import os

import numpy as np

from fastrl.core.archive import reading_archive, write_archive
from fastrl.core.arrays import Floats
from fastrl.core.errors import ModelError
from fastrl.models.model import Model


def _header(model: Model) -> dict[str, object]:
    return {"kind": "checkpoint", "states": model.n_states, "actions": model.n_actions}


def write_checkpoint(path: str | os.PathLike[str], model: Model, values: Floats) -> None:
    finite = np.where(np.isfinite(values), values, 0.0)
    write_archive(path, _header(model), {"values": finite})


def read_checkpoint(path: str | os.PathLike[str], model: Model) -> Floats | None:
    """None if there is no file yet. Any other file is refused, since it would be overwritten."""
    if not os.path.exists(path):
        return None
    with reading_archive(path) as (header, arrays):
        if _header(model).items() <= header.items():
            return np.asarray_chkfinite(arrays["values"], np.float64).reshape(model.n_states)
    raise ModelError(f"{os.fspath(path)} is not a checkpoint of this model; give the checkpoint another name")
