"""The Bellman operator: all that a solver may ask of a model."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastrl.compilation.jit import inline
from fastrl.core.arrays import Floats, Ints
from fastrl.core.threads import Team
from fastrl.linalg.rounding import Rounding
from fastrl.linalg.space import Space


class Residual(NamedTuple):
    """What a sweep did. A fixed-policy sweep reports only the first two."""

    least: float
    greatest: float
    magnitude: float = 0.0  # the largest |value| before or after; not finite if any value is not
    switched: int = 0  # states whose action changed

    @property
    def span(self) -> float:
        return self.greatest - self.least

    @staticmethod
    def merge(pieces: Iterable[tuple[Any, ...]]) -> Residual:
        least, greatest, *rest = zip(*pieces, strict=True)
        if not rest:
            return Residual(min(least), max(greatest))
        magnitude = math.inf if math.isnan(sum(rest[0])) else max(rest[0])
        return Residual(min(least), max(greatest), magnitude, sum(rest[1]))


NO_RESIDUAL = (np.inf, -np.inf, 0.0)


@inline
def accumulate(so_far: tuple[float, float, float], old: float, new: float) -> tuple[float, float, float]:
    """Add one state to a running (least, greatest, magnitude), so that a NaN cannot be dropped."""
    change = new - old
    size = max(abs(old), abs(new)) if change == change else np.inf
    return min(so_far[0], change), max(so_far[1], change), max(so_far[2], size)


# Writes r + discount * P @ values for one fixed policy into its second argument.
PolicyOperator: TypeAlias = Callable[[Floats, Floats], Residual]


class BellmanOperator(ABC):
    """The Bellman operator of a model. A policy here is in the operator's own coding."""

    n_states: int
    discount: float
    rounding: Rounding
    space: Space
    team: Team
    work: float  # of a greedy sweep, in rough nanoseconds
    chain_work: float  # of a fixed-policy sweep

    @abstractmethod
    def first_policy(self) -> Ints:
        """A new policy, to pass to `greedy_backup`."""

    @abstractmethod
    def greedy_backup(self, values: Floats, out: Floats, policy: Ints) -> Residual:
        """Write the greedy backup of `values` into `out`, and make `policy` greedy in place."""

    @abstractmethod
    def policy_operator(self, policy: Ints) -> PolicyOperator:
        """The backup of one policy. It is valid until the next call, while `policy` is unchanged."""

    def approximate(self, chain: PolicyOperator) -> PolicyOperator:
        """A fast stand-in for the latest `policy_operator`, never for proofs. Each call must start from the last's output."""
        return chain

    def action_ids(self, policy: Ints) -> Ints:
        """A fetched policy, as the model's action ids."""
        ids = np.empty(len(policy), np.int64)
        self.team.map(lambda start, stop: np.copyto(ids[start:stop], policy[start:stop]), len(ids), len(ids))
        return ids

    def encode(self, actions: Ints) -> Ints:
        """The policy that takes these available actions."""
        return self.space.place(actions.astype(self.first_policy().dtype))


def policy_type(n_actions: int) -> type[np.integer[Any]]:
    return np.int16 if n_actions < 2**15 else np.int32
