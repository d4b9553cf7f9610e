"""Users' own simulators, written as plain classes.

A state is an index below `n_states`, or a point: a tuple of numbers. Kernels always see an index.
For points it is 0, and the coordinates are in the environment's `point`.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numba
import numpy as np

from fastrl.compilation import numba_internals
from fastrl.compilation.jit import inline
from fastrl.compilation.user_code.rehearsal import CALLS
from fastrl.core.arrays import Floats, signed, unsigned, whole_number
from fastrl.core.errors import ModelError
from fastrl.experiments.adapter import Adapter, Methods, Role
from fastrl.experiments.python_stream import new_stream
from fastrl.experiments.random import Stream

_ROLE = Role(required={"reset": "self, rng", "step": "self, state, action, rng"})
_CURRENT, _INITIAL = range(2)  # an environment's records of the user's attributes
_NO_STATE = -1  # an episode may end on something that is no state


class Simulator:
    """A user's simulator as it is now, checked. It pickles with all the data that its code can reach.

    Attributes:
        dimensions: The length of a point, or 0 where a state is an index.
        n_states: 1 where states are points.
    """

    def __init__(self, source: Any) -> None:
        self._adapter = Adapter(source, _ROLE)
        state_type = self._adapter.compile("reset", new_stream())
        self.dimensions = len(state_type) if isinstance(state_type, numba.types.BaseTuple) else 0
        has_indices = isinstance(state_type, numba.types.Integer) and hasattr(source, "n_states")
        if not hasattr(source, "n_actions") or not (self.dimensions or has_indices):
            raise ModelError(
                f"{self._adapter.name} needs n_actions, "
                "and states that are tuples of numbers or else count up to n_states"
            )
        self.n_states = whole_number(source.n_states, "n_states") if has_indices else 1
        self._compile_step()
        self._rehearse(whole_number(source.n_actions, "n_actions"), getattr(source, "available", None))

    def environment(self) -> Any:
        """What kernels step through. Each thread needs its own."""
        environment_class = self._adapter.bind(_define_environment, self.dimensions)
        records = np.full(2, self._adapter.new_record())
        return environment_class(records, np.zeros(self.dimensions), self.n_states)

    def _compile_step(self) -> None:
        state = (0.0,) * self.dimensions if self.dimensions else 0
        result = self._adapter.compile("step", state, 0, new_stream())
        is_triple = isinstance(result, numba.types.BaseTuple) and len(result) == 3
        if not is_triple or getattr(result[0], "count", 0) != self.dimensions:
            raise ModelError(
                f"{self._adapter.name}.step must return (next state, reward, ended), "
                f"with a state like reset's, not {result}"
            )

    def _rehearse(self, n_actions: int, available: Any) -> None:
        """Take random actions for a while. Faults in the states or in `available` are left to the learner to name."""
        if available is None:
            available = np.broadcast_to(True, (self.n_states, n_actions))
        if not isinstance(available, np.ndarray | list) or np.shape(available) != (self.n_states, n_actions):
            return
        chooser = np.random.default_rng(0)
        with self._adapter.rehearse() as simulator:
            ended = True
            for _ in range(CALLS):
                if ended:
                    state = simulator.call("reset", simulator.rng)
                if self.dimensions:
                    state = tuple(map(np.float64, state))
                    index = 0
                else:
                    state = index = int(state)
                if not 0 <= index < self.n_states or not np.any(available[index]):
                    return
                action = int(chooser.choice(np.flatnonzero(available[index])))
                state, _, ended = simulator.call("step", state, action, simulator.rng)


@inline
def _store_point(environment: Any, point: Any, ended: bool) -> int:
    axis = 0
    for coordinate in numba.literal_unroll(point):
        if math.isfinite(coordinate):
            environment.point[axis] = coordinate
        elif not ended:
            raise ModelError("the simulator returned a state that is NaN or infinite")
        axis += 1  # noqa: SIM113 (numba cannot enumerate an unrolled tuple)
    return 0


@inline
def _store_index(environment: Any, index: int, ended: bool) -> int:
    if 0 <= index < environment.n_states:
        return signed(index)
    if not ended:
        raise ModelError("the simulator returned a state outside 0 to n_states - 1")
    return _NO_STATE


def _state_conversions(dimensions: int) -> tuple[Any, Any]:
    """Two compiled functions: from the user's state to the kernel's, and back."""
    if dimensions == 0:
        return _store_index, inline(lambda environment, state: signed(state))
    to_tuple = numba_internals.array_to_tuple()
    return _store_point, inline(lambda environment, state: to_tuple(environment.point, dimensions))


def _define_environment(methods: Methods, dimensions: int) -> type:
    reset = methods["reset"]
    step = methods["step"]
    store, recall = _state_conversions(dimensions)

    class SimulatorAdapter(NamedTuple):
        records: Any
        point: Floats
        n_states: int

        def rewind(self) -> None:
            """Undo what the last run did to the attributes."""
            self.records[_CURRENT] = self.records[_INITIAL]

        def reset(self, rng: Stream) -> int:
            return unsigned(store(self, reset(self.records[_CURRENT], rng), False))

        def step(self, state: int, action: int, rng: Stream) -> tuple[int, float, bool]:
            users_state, reward, ended = step(self.records[_CURRENT], recall(self, state), signed(action), rng)
            if not math.isfinite(reward):
                raise ModelError("the simulator returned a reward that is NaN or infinite")
            stored = store(self, users_state, bool(ended))
            next_state = state if stored == _NO_STATE else unsigned(stored)
            return next_state, np.float64(reward), bool(ended)

    return SimulatorAdapter
