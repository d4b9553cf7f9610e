"""Noticing that a number has stopped shrinking."""

from __future__ import annotations

import math

_PROGRESS = 0.9  # a number must fall to this share of its least, to count as still shrinking


class Stall:
    """It has stalled after `patience` iterations without progress, plus `share` of those that came before."""

    def __init__(self, patience: int, share: float) -> None:
        self._patience = patience
        self._share = share
        self._least = math.inf
        self._least_at = 0

    def has_stalled(self, size: float, iteration: int) -> bool:
        """Take note of the latest size, and answer."""
        if size < _PROGRESS * self._least:
            self._least = size
            self._least_at = iteration
        return iteration - self._least_at > self._patience + self._share * self._least_at
