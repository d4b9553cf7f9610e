"""Random numbers for kernels: one SFC64 generator per run and purpose.

SFC64 is Chris Doty-Humphrey's, from PractRand. Its counter keeps different seeds' streams apart for
2^64 draws. Normals come from Marsaglia and Tsang's ziggurat, and gammas from their cubed-normal method.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastrl.compilation.intrinsics import rarely
from fastrl.compilation.jit import cold, compiled, inline
from fastrl.core.arrays import Floats, Ints, signed, unsigned

Key: TypeAlias = int | np.uint64  # from `seed_key`

STATE_WORDS = 4
_A, _B, _C, _COUNTER = range(STATE_WORDS)
_WARM_UP_DRAWS = 20  # discarded after seeding, so that neighbouring runs start far apart

# A normal draw splits its 64 bits. From the lowest: the layer of the ziggurat, spare bits that a
# gamma draw uses, and a signed position across the layer.
_LAYER_BITS = 10
_SPARE_BITS = 12
_POSITION_SHIFT = _LAYER_BITS + _SPARE_BITS
_POSITION_UNIT = 2.0 ** (_POSITION_SHIFT - 63)
_LAYERS = 2**_LAYER_BITS
_SPARE_VALUES = 2**_SPARE_BITS

_TAIL = 4.038849846109505  # the start of the tail that makes the layers close at the top
_SERIES_BELOW = 1e-4  # under this |w|, subtracting from log(1 + w) would cancel every digit


def _ziggurat_edges() -> Floats:
    """The half-widths of layers of equal area under exp(-x²/2). The first stands for the tail too."""
    height = math.exp(-(_TAIL**2) / 2)
    area = _TAIL * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL / math.sqrt(2))
    edges = [area / height, _TAIL]
    while len(edges) < _LAYERS:
        height = area / edges[-1] + math.exp(-(edges[-1] ** 2) / 2)
        edges.append(math.sqrt(-2 * math.log(height)))
    return np.array([*edges, 0.0])


EDGES = _ziggurat_edges()


class Generators(NamedTuple):
    """The generators of a block of runs. Runs are the last axis, so that drawing for all of them vectorises."""

    words: Ints  # (STATE_WORDS, runs)
    edges: Floats  # always `EDGES`


def new_generators(lanes: int) -> Generators:
    """For this many runs, each still to be seeded."""
    return Generators(np.zeros((STATE_WORDS, lanes), np.uint64), EDGES)


def seed_key(seed: int) -> np.uint64:
    """Any whole number from 0 up, as 64 well-mixed bits."""
    return np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]


@inline
def unit(bits: int) -> float:
    """Uniform on [0, 1), from the highest 53 bits."""
    return signed(bits >> unsigned(11)) * 2.0**-53


@inline
def gamma_scale(shape: float) -> float:
    """Marsaglia and Tsang's c = 1 / √(9 d), where d = shape - 1/3."""
    return 1 / math.sqrt(9 * shape - 3)


@compiled
class Stream(NamedTuple):
    """One run's generator."""

    generators: Generators
    lane: int  # the run's position in its block

    def seed(self, key: Key, run: int, purpose: int) -> None:
        words = self.generators.words
        words[_A, self.lane] = key
        words[_B, self.lane] = run
        words[_C, self.lane] = purpose
        words[_COUNTER, self.lane] = 1
        for _ in range(_WARM_UP_DRAWS):
            self.bits()

    def bits(self) -> int:
        """One step of SFC64, which gives 64 bits."""
        words = self.generators.words
        lane = unsigned(self.lane)
        a = words[_A, lane]
        b = words[_B, lane]
        c = words[_C, lane]
        counter = words[_COUNTER, lane]
        result = a + b + counter
        words[_A, lane] = b ^ (b >> unsigned(11))
        words[_B, lane] = c + (c << unsigned(3))
        words[_C, lane] = ((c << unsigned(24)) | (c >> unsigned(40))) + result
        words[_COUNTER, lane] = counter + unsigned(1)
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
        """A standard normal from bits already drawn. Only rarely does it draw more."""
        edges = self.generators.edges
        layer = _layer(bits)
        x = _position(bits) * edges[layer]
        if rarely(abs(x) >= edges[layer + unsigned(1)]):
            return _normal_at_the_edge(self, signed(layer), x)
        return x

    def gamma(self, shape: float) -> float:
        """With scale 1."""
        return math.exp(_log_gamma(self, shape))

    def gamma_from_one(self, shape: float, scale: float) -> float:
        """A gamma of shape at least 1, given its `gamma_scale` c."""
        return _gamma_from(self, self.bits(), shape, scale)

    def beta(self, a: float, b: float) -> float:
        """X / (X + Y), for gammas X and Y of these shapes."""
        if a >= 1 and b >= 1:
            x = self.gamma_from_one(a, gamma_scale(a))
            y = self.gamma_from_one(b, gamma_scale(b))
            return x / (x + y)
        return 1 / (1 + math.exp(-self.log_odds(a, b)))

    def log_odds(self, a: float, b: float) -> float:
        """Of a beta, which for small shapes would itself round to 0 or 1."""
        return _log_gamma(self, a) - _log_gamma(self, b)


@compiled
class Runs(NamedTuple):
    """The positions from `first` up to `last` in a block, with their generators.

    Each run draws the numbers that its own `Stream` would, in loops that are quicker for many.
    """

    first: int
    last: int
    generators: Generators
    bits: Ints  # scratch space, by run
    scratch: Floats  # two rows

    def rng(self, run: int) -> Stream:
        return Stream(self.generators, signed(run))

    def draw_bits(self) -> None:
        """Into `bits`."""
        for run in range(self.first, self.last):
            self.bits[run] = self.rng(run).bits()

    def normals(self, out: Floats) -> None:
        self.draw_bits()
        for run in range(self.first, self.last):
            out[run] = self.rng(run).normal_from(self.bits[run])

    def gammas(self, shapes: Floats, scales: Floats, out: Floats) -> None:
        """As `Stream.gamma_from_one`. All take the usual path, and then those that it did not settle are finished."""
        edges = self.generators.edges
        outer = self.scratch[0]
        inner = self.scratch[1]
        self.draw_bits()
        for run in range(self.first, self.last):
            layer = _layer(self.bits[run])
            outer[run] = edges[layer]
            inner[run] = edges[layer + unsigned(1)]
        for run in range(self.first, self.last):
            bits = self.bits[run]
            x = _position(bits) * outer[run]
            d = shapes[run] - 1 / 3
            w = scales[run] * x
            is_unsettled = (abs(x) >= inner[run]) | _is_doubtful(d, w, _leading(bits))
            out[run] = -1.0 if is_unsettled else d * (1 + w) * (1 + w) * (1 + w)
        run = _next_negative(out, self.first, self.last)
        while run < self.last:
            out[run] = _gamma_from(self.rng(run), self.bits[run], shapes[run], scales[run])
            run = _next_negative(out, run + unsigned(1), self.last)


@inline
def _next_negative(numbers: Floats, place: int, end: int) -> int:
    while place < end and not rarely(numbers[place] < 0):
        place += unsigned(1)
    return place


@inline
def _layer(bits: int) -> int:
    return bits & unsigned(_LAYERS - 1)


@inline
def _position(bits: int) -> float:
    """Across the layer, from -1 to 1."""
    return (signed(bits) >> _POSITION_SHIFT) * _POSITION_UNIT


@inline
def _leading(bits: int) -> Any:
    """The leading bits of the uniform that may reject a gamma draw."""
    return np.int32((bits >> unsigned(_LAYER_BITS)) & unsigned(_SPARE_VALUES - 1))


@inline
def _is_doubtful(d: float, w: float, leading: int) -> bool:
    """The leading bits nearly always show that the uniform is above the loss of `_accepts_gamma`.

    That is 3d times the integral of t³ / (1 + t) up to w. The chord of 1 / (1 + t) bounds it from above.
    """
    return 0.75 * _SPARE_VALUES * d * (w * w) * (w * w) * max(1 + 0.2 * w, 0.0) >= leading * (1 + w)


@inline
def _gamma_from(rng: Stream, bits: int, shape: float, scale: float) -> float:
    """It is d (1 + w)³ for w = c × normal, unless a uniform draw rejects it. The first bits are given."""
    d = shape - 1 / 3
    while True:
        w = scale * rng.normal_from(bits)
        if not rarely(_is_doubtful(d, w, _leading(bits))) or _accepts_gamma(rng, d, w, signed(_leading(bits))):
            return d * (1 + w) * (1 + w) * (1 + w)
        bits = rng.bits()


@cold
def _normal_at_the_edge(rng: Stream, layer: int, x: float) -> float:
    """Finish a normal draw that fell where its layer may stick out beyond the curve."""
    edges = rng.generators.edges
    while abs(x) >= edges[layer + 1]:
        if layer == 0:  # Marsaglia's method for the tail
            while True:
                beyond = -math.log(1 - rng.random()) / _TAIL
                if -2 * math.log(1 - rng.random()) > beyond * beyond:
                    return math.copysign(_TAIL + beyond, x)
        bottom = math.exp(-edges[layer] * edges[layer] / 2)
        top = math.exp(-edges[layer + 1] * edges[layer + 1] / 2)
        if bottom + rng.random() * (top - bottom) < math.exp(-x * x / 2):
            break
        layer = rng.integers(_LAYERS)
        x = (2 * rng.random() - 1) * edges[layer]
    return x


@cold
def _accepts_gamma(rng: Stream, d: float, w: float, leading: int) -> bool:
    """The exact test: reject with chance 1 - exp(-loss). The uniform's leading bits are given."""
    if w <= -1:
        return False
    uniform = (leading + rng.random()) / _SPARE_VALUES
    least_loss = 0.75 * d * (w * w) * (w * w) / (1 + 0.8 * w)  # by Jensen's inequality
    if uniform * (1 + least_loss) < least_loss:  # as loss / (1 + loss) ≤ 1 - exp(-loss)
        return False
    # What is left of log(1 + w) after three terms of its series.
    if abs(w) < _SERIES_BELOW:  # noqa: SIM108
        remainder = w**4 * (w / 5 - 0.25)
    else:
        remainder = math.log(1 + w) - w + w * w / 2 - w * w * w / 3
    loss = -3 * d * remainder
    # loss - loss²/2 ≤ 1 - exp(-loss) ≤ loss, which usually spares the exponential.
    if uniform >= loss:
        return True
    return uniform >= loss - loss * loss / 2 and uniform >= 1 - math.exp(-loss)


@cold
def _log_gamma(rng: Stream, shape: float) -> float:
    """The logarithm of a gamma draw of any shape."""
    if not shape > 0:
        return -math.inf
    raised = shape + 1 if shape < 1 else shape
    draw = math.log(rng.gamma_from_one(raised, gamma_scale(raised)))
    if shape < 1:  # Gamma(a) is Gamma(a + 1) × U^(1/a)
        return draw + math.log(1 - rng.random()) / shape
    return draw
