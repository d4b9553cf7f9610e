"""Users' own simulators, written as plain classes."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.np.unsafe.ndarray import to_fixed_tuple

from fastrl.core.arrays import Floats, signed, unsigned
from fastrl.core.errors import ModelError
from fastrl.core.foreign import check_methods, compile_instance
from fastrl.core.jit import compiled, inline
from fastrl.core.random import Stream, new_generators


def compile_simulator(instance: Any) -> tuple[Any, int]:
    """An environment, and how many numbers make a state: 0 where it is an index."""
    name, rng = type(instance).__name__, Stream(new_generators(1), 0)
    record = compile_instance(instance, {"reset": "self, rng", "step": "self, state, action, rng"})
    check_methods(record, name, {"reset": (rng,)})
    kind = record.methods["reset"].nopython_signatures[-1].return_type
    size = len(kind) if isinstance(kind, numba.types.BaseTuple) else 0
    if not hasattr(instance, "n_actions") or not (
        size or (isinstance(kind, numba.types.Integer) and hasattr(instance, "n_states"))
    ):
        raise ModelError(f"{name} needs n_actions, and states that are tuples of numbers or else count up to n_states")
    check_methods(record, name, {"step": ((0.0,) * size if size else 0, 0, rng)})
    result = record.methods["step"].nopython_signatures[-1].return_type
    if not isinstance(result, numba.types.BaseTuple) or len(result) != 3 or getattr(result[0], "count", 0) != size:
        raise ModelError(
            f"{name}.step must return (next state, reward, ended), with a state like reset's, not {result}"
        )
    adapter = _simulator_type(record.methods["reset"], record.methods["step"], size)
    return adapter(np.repeat(record.value, 2), np.zeros(size), int(getattr(instance, "n_states", 1))), size


@inline
def _store_point(env: Any, state: Any) -> int:
    axis = 0
    for coordinate in numba.literal_unroll(state):
        env.point[axis], axis = coordinate, axis + 1
        if not math.isfinite(coordinate):
            raise ModelError("the simulator returned a state that is NaN or infinite")
    return unsigned(0)


@inline
def _store_index(env: Any, state: int) -> int:
    if not 0 <= state < env.n_states:
        raise ModelError("the simulator returned a state outside 0 to n_states - 1")
    return unsigned(state)


@functools.cache
def _simulator_type(reset: Any, step: Any, size: int) -> Any:
    store = _store_point if size else _store_index
    recall: Any = inline(
        (lambda env, state: to_fixed_tuple(env.point, size)) if size else lambda env, state: signed(state)
    )

    class Adapter(NamedTuple):
        records: Any  # the one in use, and the one that each run starts from
        point: Floats
        n_states: int

        def rewind(self) -> None:
            self.records[0] = self.records[1]

        def reset(self, rng: Stream) -> int:
            return store(self, reset(self.records[0], rng))

        def step(self, state: int, action: int, rng: Stream) -> tuple[int, float, bool]:
            after, reward, ended = step(self.records[0], recall(self, state), signed(action), rng)
            if not math.isfinite(reward):
                raise ModelError("the simulator returned a reward that is NaN or infinite")
            return state if ended else store(self, after), np.float64(reward), bool(ended)

    return compiled(Adapter, unique=True)
