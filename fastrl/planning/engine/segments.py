"""Average reward is solved for several end components at once. Each has its own gain, and its own level of bias."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.planning.engine.metered import Backup


class Segments(NamedTuple):
    """Runs of consecutive states that each have one gain. Segment k is `edges[k]` to `edges[k + 1] - 1`."""

    edges: Ints

    def by_state(self, by_segment: Floats) -> Floats:
        return np.repeat(by_segment, np.diff(self.edges))

    def centred(self, bias: Floats) -> Floats:
        """Relative to each segment's best state, so that rounding is least where good policies stay."""
        return bias - self.by_state(np.maximum.reduceat(bias, self.edges[:-1]))

    def extremes(self, backup: Backup) -> tuple[Floats, Floats]:
        """By segment, the least and the greatest of Th - h."""
        if len(self.edges) == 2:
            return np.array([backup.residual.least]), np.array([backup.residual.greatest])
        residuals = backup.values - backup.previous
        return np.minimum.reduceat(residuals, self.edges[:-1]), np.maximum.reduceat(residuals, self.edges[:-1])

    def span(self, backup: Backup) -> float:
        least, greatest = self.extremes(backup)
        return float((greatest - least).max())

    def middles(self, backup: Backup) -> Floats:
        """By state, the middle of the range of Th - h in its segment."""
        least, greatest = self.extremes(backup)
        return self.by_state((least + greatest) / 2)

    def excess(self, backup: Backup) -> Floats:
        return backup.values - backup.previous - self.middles(backup)
