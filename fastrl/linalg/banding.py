"""An order of elimination that keeps a sparse matrix's factors in a narrow band, and what they would cost."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fastrl.core.arrays import Ints


class Banding(NamedTuple):
    order: Ints
    fronts: Ints  # at each step, at most how many later states are linked to the one eliminated

    @property
    def entries(self) -> int:
        return 2 * int(self.fronts.sum())

    @property
    def multiplications(self) -> float:
        return float(np.square(self.fronts, dtype=np.float64).sum())


def banding(matrix: Any) -> Banding:
    """Reverse Cuthill-McKee, with the few hubs that would widen the band left to the last."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    size = matrix.shape[0]
    graph = (matrix + matrix.T).tocsr()
    is_hub = np.diff(graph.indptr) >= 10 * np.sqrt(size)
    order = np.flatnonzero(~is_hub)
    ordinary = graph[order][:, order] if is_hub.any() else graph
    if ordinary.nnz:
        order = order[reverse_cuthill_mckee(ordinary, symmetric_mode=True)]
    order = np.append(order, np.flatnonzero(is_hub))
    position = np.argsort(order)
    edges = graph.tocoo()
    first_link = np.arange(size)
    np.minimum.at(first_link, position[edges.row], position[edges.col])
    return Banding(order, np.cumsum(np.bincount(first_link, minlength=size)) - np.arange(1, size + 1))
