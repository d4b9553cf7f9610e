"""The distribution of a chain, by repeating x ← x P, with a proved bound on the L1 error.

Suppose that from every state, the chain visits one state z within k steps with probability at least m.
Then it takes at most k / m steps to get there on average, and has one stationary distribution π.
Weight that is out of balance does harm only until it reaches z. So for any distribution x,

    |x - π|  ≤  2 k |x P - x| / m

With a discount d, the factor is 1 / (1 - d).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fastrl.core.arrays import UNIT, Floats
from fastrl.linalg.anderson import History
from fastrl.linalg.chain_steps import ChainSteps
from fastrl.linalg.occupancy import Estimate
from fastrl.linalg.space import Space

_STEPS_PER_LOOK = 4
_STEPS_PER_ROUND = 10  # between extrapolations, once there are any
_FAST = 0.1  # a round that cuts the change to this share needs none
_MEMORY = 8  # rounds
_TRIAL = 12  # steps before their rate is believed
_SCOUTED = 0.05  # the change in a step, by when the likeliest state is a likely one in the end
_VISITING_SHARE = 0.1  # of the patience, for finding k and m: the distribution takes about ten times as long
_MIXED = 0.1  # of the mean chance of a visit, that the least must reach,
_SLOW_GROWTH = 1.1  # unless a step raises it by less than this factor
_REACHED = 0.25  # the share of the states that visits must be on course to come from
_SUM_ERROR = 256 * UNIT  # of NumPy's pairwise sum

Step = Callable[[Floats], Floats]


class _Round(NamedTuple):
    before: Floats  # its last step
    after: Floats
    change: float


def stationary_by_iteration(chain: ChainSteps, tol: float) -> Estimate | None:
    """None if the chain mixes too slowly, or has several closed classes."""
    likely = _likely_state(chain)
    time_to_visit = _time_to_visit(chain, likely)
    if time_to_visit is None:
        return None
    start = np.zeros(chain.size)
    start[likely] = 1.0  # it recurs, so no weight ever reaches a transient state
    return _iterate(chain, chain.forwards, start, 2 * time_to_visit, tol)


def discounted_by_iteration(chain: ChainSteps, start: Floats, discount: float, tol: float) -> Estimate | None:
    """The solution of x = (1 - discount) start + discount x P. None if that converges too slowly."""
    restarting = (1 - discount) * start
    return _iterate(
        chain, lambda shares: restarting + discount * chain.forwards(shares), start, 1 / (1 - discount), tol
    )


def _likely_state(chain: ChainSteps) -> int:
    for count, latest in enumerate(_rounds(chain.forwards, np.full(chain.size, 1 / chain.size)), start=1):
        if latest.change < _SCOUTED or count * _STEPS_PER_ROUND > _VISITING_SHARE * chain.patience / 4:
            break
    return int(latest.after.argmax())


def _time_to_visit(chain: ChainSteps, state: int) -> float | None:
    """k / m. Nothing is subtracted, so each chance is accurate however small it is."""
    chances: Floats = np.zeros(chain.size)
    least = 0.0
    reached = 0
    most_steps = int(_VISITING_SHARE * chain.patience)
    for steps in range(1, most_steps + 1):
        chances[state] = 1.0
        chances = chain.backwards(chances)
        if steps % _STEPS_PER_LOOK:
            continue
        earlier_least = least
        least = float(chances.min()) * (1 - 2 * steps * chain.rounding)
        if least > _MIXED * chances.mean() or 0 < least < _SLOW_GROWTH**_STEPS_PER_LOOK * earlier_least:
            return steps / least
        earlier_reached = reached
        reached = int(np.count_nonzero(chances))
        spreads_too_slowly = steps >= _TRIAL and reached * most_steps < _REACHED * steps * chain.size
        if reached < chain.size and (reached == earlier_reached or spreads_too_slowly):
            return None
    return None


def _rounds(step: Step, shares: Floats) -> Iterator[_Round]:
    """Each round takes a few steps. The next starts from the best mean of the last few rounds."""
    history: History | None = None
    change = math.inf
    while True:
        for _ in range(_STEPS_PER_ROUND if history else _STEPS_PER_LOOK):
            before = shares
            shares = step(before)
        earlier_change = change
        change = float(np.abs(shares - before).sum())
        yield _Round(before, shares, change)
        if history or change > _FAST * earlier_change:
            history = history or History(Space(len(shares)), len(shares), _MEMORY, change)
            history.add(before, shares)
            history.write_best_mean(shares)
            np.maximum(shares, 0.0, out=shares)
            shares /= shares.sum()


def _iterate(chain: ChainSteps, step: Step, start: Floats, amplification: float, tol: float) -> Estimate | None:
    """The error is at most `amplification` times the change that a step makes."""
    wanted = tol / (2 * amplification)
    changes: list[float] = []
    for latest in _rounds(step, start):
        changes.append(latest.change)
        if latest.change <= wanted:
            break
        if len(changes) > _MEMORY // 2 and _STEPS_PER_ROUND * _rounds_needed(changes, wanted) > chain.patience:
            return None
    step_error = chain.forward_error(latest.after) + 4 * UNIT
    lost = abs(float(latest.before.sum()) - 1) + _SUM_ERROR  # so that it is not quite a distribution
    error = 1.01 * (amplification * (latest.change + step_error) + latest.change + lost + step_error)
    return Estimate(latest.after, error) if error <= tol else None


def _rounds_needed(changes: list[float], wanted: float) -> float:
    """In all, at the rate of the later half of those so far."""
    half = len(changes) // 2
    fall = math.log(changes[-1 - half] / changes[-1]) / half
    if not fall > 0:
        return math.inf if len(changes) > _TRIAL else 0.0  # weight may still be on its way
    return len(changes) + math.log(changes[-1] / wanted) / fall
