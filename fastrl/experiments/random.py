"""Random numbers for kernels: one SFC64 generator per run and purpose.

SFC64 is Chris Doty-Humphrey's, from PractRand. Its counter keeps different seeds' streams apart for
2^64 draws. Normals come from Marsaglia and Tsang's ziggurat, and gammas from their cubed-normal method.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from fastrl.compilation.intrinsics import rarely
from fastrl.compilation.jit import cold, compiled, inline
from fastrl.core.arrays import Floats, Ints, signed, unsigned

_LAYERS, _TAIL = 1024, 4.038849846109505  # the start of the tail that makes the layers close at the top
_AREA = _TAIL * math.exp(-(_TAIL**2) / 2) + math.sqrt(math.pi / 2) * math.erfc(_TAIL / math.sqrt(2))


def _ziggurat() -> Floats:
    edges = [_AREA / math.exp(-(_TAIL**2) / 2), _TAIL]
    while len(edges) < _LAYERS:
        edges.append(math.sqrt(-2 * math.log(_AREA / edges[-1] + math.exp(-(edges[-1] ** 2) / 2))))
    return np.array([*edges, 0.0])


class Generators(NamedTuple):
    """The generators of a block of runs. Runs are the last axis, so that drawing for all of them vectorises."""

    words: Ints  # (4, runs)
    edges: Floats


EDGES = _ziggurat()


def new_generators(lanes: int) -> Generators:
    return Generators(np.zeros((4, lanes), np.uint64), EDGES)


def seed_key(seed: int) -> Any:
    """Any whole number from 0 up, as 64 well-mixed bits."""
    return np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]


@inline
def unit(bits: int) -> float:
    """Uniform on [0, 1)."""
    return signed(bits >> unsigned(11)) * 2.0**-53


@inline
def gamma_scale(shape: float) -> float:
    return 1 / math.sqrt(9 * shape - 3)


@compiled
class Stream(NamedTuple):
    """One run's generator. Users' code is given it as `rng`."""

    generators: Generators
    lane: int

    def seed(self, key: int, run: int, purpose: int) -> None:
        words, lane = self.generators.words, self.lane
        words[0, lane], words[1, lane], words[2, lane], words[3, lane] = key, run, purpose, 1
        for _ in range(20):
            self.bits()

    def bits(self) -> int:
        words, lane = self.generators.words, unsigned(self.lane)
        a, b, c, counter = words[0, lane], words[1, lane], words[2, lane], words[3, lane]
        result = a + b + counter
        words[0, lane], words[1, lane] = b ^ (b >> unsigned(11)), c + (c << unsigned(3))
        words[2, lane], words[3, lane] = ((c << unsigned(24)) | (c >> unsigned(40))) + result, counter + unsigned(1)
        return result

    def random(self) -> float:
        """Uniform on [0, 1)."""
        return unit(self.bits())

    def integers(self, count: int) -> int:
        """Uniform on 0 to `count` - 1."""
        return signed(self.random() * count)

    def normal(self) -> float:
        """Standard normal."""
        return self.normal_from(self.bits())

    def normal_from(self, bits: int) -> float:
        """Bits 10 to 21 are left unused."""
        layer, edges = bits & unsigned(_LAYERS - 1), self.generators.edges
        x = ((signed(bits) >> 22) * 2.0**-41) * edges[layer]
        if rarely(abs(x) >= edges[layer + unsigned(1)]):
            return _normal_at_the_edge(self, signed(layer), x)
        return x

    def gamma(self, shape: float) -> float:
        """With scale 1."""
        return math.exp(_log_gamma(self, shape))

    def gamma_from_one(self, shape: float, scale: float) -> float:
        """For a shape of at least 1, given its `gamma_scale`."""
        offset = shape - 1 / 3
        while True:
            bits = self.bits()
            w = scale * self.normal_from(bits)
            base, leading = 1 + w, signed((bits >> unsigned(10)) & unsigned(4095))
            # The chance of rejection is at most 0.75 offset w^4 / min(1, base), and 12 bits nearly always clear that.
            doubtful = 3072 * offset * (w * w) * (w * w) >= leading * min(1.0, base)
            if not rarely(doubtful) or _accepts(self, offset, w, leading):
                return offset * base * base * base

    def beta(self, a: float, b: float) -> float:
        if a >= 1 and b >= 1:
            x = self.gamma_from_one(a, gamma_scale(a))
            return x / (x + self.gamma_from_one(b, gamma_scale(b)))
        return 1 / (1 + math.exp(-self.log_odds(a, b)))

    def log_odds(self, a: float, b: float) -> float:
        """Of a beta, which for small shapes would itself round to 0 or 1."""
        return _log_gamma(self, a) - _log_gamma(self, b)


@cold
def _normal_at_the_edge(rng: Stream, layer: int, x: float) -> float:
    edges = rng.generators.edges
    while abs(x) >= edges[layer + 1]:
        if layer == 0:
            while True:
                beyond = -math.log(1 - rng.random()) / _TAIL
                if -2 * math.log(1 - rng.random()) > beyond * beyond:
                    return math.copysign(_TAIL + beyond, x)
        low, high = math.exp(-edges[layer] * edges[layer] / 2), math.exp(-edges[layer + 1] * edges[layer + 1] / 2)
        if low + rng.random() * (high - low) < math.exp(-x * x / 2):
            break
        layer = rng.integers(_LAYERS)
        x = (2 * rng.random() - 1) * edges[layer]
    return x


@cold
def _accepts(rng: Stream, offset: float, w: float, leading: int) -> bool:
    if w <= -1:
        return False
    tail = w**4 * (w / 5 - 0.25) if abs(w) < 1e-4 else math.log(1 + w) - w + w * w / 2 - w * w * w / 3
    loss = -3 * offset * tail  # accept with chance exp(-loss)
    uniform = (leading + rng.random()) / 4096
    return uniform >= loss or (uniform >= loss - loss * loss / 2 and uniform >= 1 - math.exp(-loss))


@cold
def _log_gamma(rng: Stream, shape: float) -> float:
    if not shape > 0:
        return -math.inf
    raised = shape + 1 if shape < 1 else shape
    draw = math.log(rng.gamma_from_one(raised, gamma_scale(raised)))
    return draw + math.log(1 - rng.random()) / shape if shape < 1 else draw


@inline
def _one(scores: Floats) -> int:
    """A step of 1 that LLVM cannot see, or it would unroll these short loops and slow them down."""
    return unsigned(1 + (scores.strides[0] & 1))


@inline
def greatest(scores: Floats) -> float:
    best, index = -math.inf, unsigned(0)
    while index < unsigned(len(scores)):
        best, index = scores[index] if scores[index] > best else best, index + _one(scores)
    return best


@inline
def random_argmax(scores: Floats, rng: Stream) -> int:
    """Ties break at random."""
    best, second, choice, index = -math.inf, -math.inf, 0, unsigned(0)
    while index < unsigned(len(scores)):
        score = scores[index]
        second, choice = max(second, min(score, best)), signed(index) if score > best else choice
        best, index = score if score > best else best, index + _one(scores)
    if second == best:  # these loops have no branch to mispredict
        ties, index = 0, unsigned(0)
        while index < unsigned(len(scores)):
            ties, index = ties + (scores[index] == best), index + _one(scores)
        left, choice, index = rng.integers(ties), 0, unsigned(0)
        while index < unsigned(len(scores)):
            left -= scores[index] == best
            choice, index = choice + (left >= 0), index + _one(scores)
    return min(choice, len(scores) - 1)  # even if every score is NaN


@inline
def softmax(scores: Floats, scale: float, out: Floats) -> None:
    best, total = greatest(scores), 0.0
    for index in range(len(scores)):
        out[index] = 1.0 if scores[index] == best else math.exp(scale * (scores[index] - best))
        total += out[index]
    for index in range(len(scores)):
        out[index] /= total


@inline
def pick(probabilities: Floats, uniform: float) -> int:
    """The index that a uniform draw falls on. It never has probability 0."""
    choice = 0
    for index in range(len(probabilities)):
        if probabilities[index] > 0:
            choice, uniform = index, uniform - probabilities[index]
            if uniform < 0:
                break
    return choice
