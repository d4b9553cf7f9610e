"""Users' own simulators, written as plain classes."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numba
import numpy as np

from fastrl.compilation import numba_internals
from fastrl.compilation.jit import compiled, inline
from fastrl.compilation.user_code.hooks import find_hooks
from fastrl.compilation.user_code.instances import freeze_instance
from fastrl.core.arrays import Floats, signed, unsigned, whole_number
from fastrl.core.errors import ModelError
from fastrl.experiments.random import Stream
from fastrl.experiments.rehearsal import CALLS, new_stream, rehearsing


class Simulator:
    """A user's simulator as it is now, checked. It pickles with all the data that its code can reach."""

    def __init__(self, source: Any) -> None:
        hooks = find_hooks(source, {"reset": "self, rng", "step": "self, state, action, rng"}, {})
        self.instance = freeze_instance(source, hooks)
        name = self.instance.name
        rng = new_stream()
        state = self.instance.result_type("reset", rng)
        self.dimensions = len(state) if isinstance(state, numba.types.BaseTuple) else 0  # 0 where a state is an index
        is_index = isinstance(state, numba.types.Integer) and hasattr(source, "n_states")
        if not hasattr(source, "n_actions") or not (self.dimensions or is_index):
            raise ModelError(
                f"{name} needs n_actions, and states that are tuples of numbers or else count up to n_states"
            )
        self.n_states = whole_number(source.n_states, "n_states") if is_index else 1
        result = self.instance.result_type("step", (0.0,) * self.dimensions if self.dimensions else 0, 0, rng)
        is_triple = isinstance(result, numba.types.BaseTuple) and len(result) == 3
        if not is_triple or getattr(result[0], "count", 0) != self.dimensions:
            raise ModelError(
                f"{name}.step must return (next state, reward, ended), with a state like reset's, not {result}"
            )
        self._rehearse(whole_number(source.n_actions, "n_actions"), getattr(source, "available", None))

    def _rehearse(self, n_actions: int, available: Any) -> None:
        """Take random actions for a while. Faults in the states or in `available` are left to the learner to name."""
        chooser = np.random.default_rng(0)
        if available is None:
            available = np.broadcast_to(True, (self.n_states, n_actions))
        if not isinstance(available, np.ndarray | list) or np.shape(available) != (self.n_states, n_actions):
            return
        with rehearsing(self.instance) as simulator:
            ended = True
            for _ in range(CALLS):
                if ended:
                    state = simulator.call("reset", simulator.rng)
                row = 0 if self.dimensions else int(state)
                if not 0 <= row < self.n_states or not len(actions := np.flatnonzero(available[row])):
                    return
                given = tuple(map(np.float64, state)) if self.dimensions else row
                state, _, ended = simulator.call("step", given, int(chooser.choice(actions)), simulator.rng)

    def environment(self) -> Any:
        """For one thread."""
        methods = self.instance.compiled().methods
        adapter = _simulator_type(methods["reset"], methods["step"], self.dimensions)
        return adapter(np.repeat(self.instance.new_record(), 2), np.zeros(self.dimensions), self.n_states)


@inline
def _store_point(env: Any, state: Any, ended: bool) -> int:
    axis = 0
    for coordinate in numba.literal_unroll(state):
        if math.isfinite(coordinate):
            env.point[axis] = coordinate
        elif not ended:
            raise ModelError("the simulator returned a state that is NaN or infinite")
        axis += 1  # noqa: SIM113 (numba cannot enumerate an unrolled tuple)
    return 0


@inline
def _store_index(env: Any, state: int, ended: bool) -> int:
    """-1 for the end of an episode that is no state."""
    if 0 <= state < env.n_states:
        return signed(state)
    if not ended:
        raise ModelError("the simulator returned a state outside 0 to n_states - 1")
    return -1


@functools.cache
def _simulator_type(reset: Any, step: Any, size: int) -> Any:
    store = _store_point if size else _store_index
    to_fixed_tuple = numba_internals.array_to_tuple()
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
            return unsigned(store(self, reset(self.records[0], rng), False))

        def step(self, state: int, action: int, rng: Stream) -> tuple[int, float, bool]:
            after, reward, ended = step(self.records[0], recall(self, state), signed(action), rng)
            if not math.isfinite(reward):
                raise ModelError("the simulator returned a reward that is NaN or infinite")
            stored = store(self, after, bool(ended))
            return state if stored < 0 else unsigned(stored), np.float64(reward), bool(ended)

    return compiled(Adapter, unique=True)
