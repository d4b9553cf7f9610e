"""Drawing from a row of probabilities, inside a kernel."""

from __future__ import annotations

import numpy as np

from fastrl.compilation.jit import inline
from fastrl.core.arrays import unsigned
from fastrl.experiments.choosing import pick
from fastrl.experiments.random import Stream
from fastrl.linalg.csr import Rows


@inline
def draw_entry(rows: Rows, row: int, rng: Stream) -> int:
    """The index of one of the row's entries, by weight. A row of one entry takes no random number."""
    first = unsigned(rows.starts[row])
    end = unsigned(rows.starts[row + np.uint32(1)])
    if end - first == 1:
        return first
    return first + unsigned(pick(rows.weights[first:end], rng.random()))
