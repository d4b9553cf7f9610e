"""Random streams outside an experiment, for trying users' code before it runs."""

from __future__ import annotations

import copy

import numpy as np

from fastrl.compilation.jit import kernel
from fastrl.experiments.random import Stream, new_generators


def new_stream() -> Stream:
    """The same random numbers every time. Only compiled code can draw from it."""
    stream = Stream(new_generators(1), 0)
    stream.generators.words[:, 0] = np.random.SFC64(0).state["state"]["state"]
    return stream


class PythonStream:
    """A copy of a stream that the interpreter can draw from."""

    def __init__(self, stream: Stream) -> None:
        self._stream = copy.deepcopy(stream)

    def bits(self) -> np.uint64:
        return np.uint64(_bits(self._stream))

    def random(self) -> float:
        return _uniform(self._stream)

    def integers(self, count: int) -> int:
        return int(self.random() * count)

    def normal(self) -> float:
        return _normal(self._stream)

    def gamma(self, shape: float) -> float:
        return _gamma(self._stream, float(shape))

    def beta(self, a: float, b: float) -> float:
        return _beta(self._stream, float(a), float(b))


def kernels_loaded() -> int:
    """It rises when a draw has had to wait for its machine code."""
    return sum(len(vars(draw)["overloads"]) for draw in (_bits, _uniform, _normal, _gamma, _beta))


@kernel
def _bits(rng: Stream) -> int:
    return rng.bits()


@kernel
def _uniform(rng: Stream) -> float:
    return rng.random()


@kernel
def _normal(rng: Stream) -> float:
    return rng.normal()


@kernel
def _gamma(rng: Stream, shape: float) -> float:
    return rng.gamma(shape)


@kernel
def _beta(rng: Stream, a: float, b: float) -> float:
    return rng.beta(a, b)
