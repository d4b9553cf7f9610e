"""A Gymnasium environment that lists no table, stepped in the interpreter.

Observations that are made of whole numbers are numbered in C order, as the cells of a grid. Any others are points.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastrl.core.arrays import Floats, Ints
from fastrl.core.errors import ModelError
from fastrl.experiments.adapter import Adapter
from fastrl.experiments.set_up import SetUp
from fastrl.learning.simulators import ACTION, ENDED, REWARD, STATE, TRUNCATED, Simulated
from fastrl.models.labels.labels import Grid
from fastrl.models.readers.wrappers import layers_of, time_limit_of

_MOST_CELLS = 10**7  # of whole-number observations; a larger space is treated as continuous
_UNBOUNDED = 1e30  # environments write float32's largest number for infinity


class GymnasiumSteps(Simulated):
    """Each run steps its own copy, which it seeds."""

    def __init__(self, env: Any, discount: float) -> None:
        states = _Space(env.observation_space, "observations")
        actions = _Space(env.action_space, "actions")
        if not actions.shape:
            raise ModelError(f"learners need discrete actions, but this environment's are {env.action_space}")
        super().__init__(math.prod(states.shape), math.prod(actions.shape), discount)
        self.max_episode_steps = time_limit_of(layers_of(env))
        if len(states.shape) > 1 and not states.low.any():
            self.grid = Grid(states.shape)
        if not states.shape:
            self.dimensions = len(states.low)
            self.low = states.low
            self.high = states.high
        set_up = SetUp(_Player(env, states, actions), {})
        set_up.name = type(env.unwrapped).__name__
        self.adapter = Adapter(set_up, [(_Player.begin, 0), (_Player.play, 0)], STATE + len(states.low))
        self.adapter.is_settled = True


class _Space:
    """A space as a box of numbers. `shape` is that of its grid, or () if it is continuous."""

    def __init__(self, space: Any, name: str) -> None:
        self._space = space
        boxes = [_box(leaf, name) for leaf in _leaves(space, space)]
        lows, highs, are_whole = zip(*boxes, strict=True)
        self.low, self.high = (_with_infinities(np.concatenate(bounds)) for bounds in (lows, highs))
        sizes = self.high - self.low + 1
        is_grid = all(are_whole) and np.log(sizes).sum() <= math.log(_MOST_CELLS)
        self.shape = tuple(map(int, sizes)) if is_grid else ()

    def __deepcopy__(self, memo: Any) -> _Space:
        return self

    def write(self, observation: Any, numbers: Floats) -> None:
        """Its index, which is -1 if it lies outside the space, or else its coordinates."""
        leaves = _leaves(self._space, observation)
        are_numbers = all(isinstance(leaf, int | np.integer) for leaf in leaves)
        coordinates: Any = leaves if are_numbers else np.concatenate([np.ravel(leaf) for leaf in leaves])
        if not self.shape:
            numbers[:] = coordinates
            return
        index = 0.0
        for coordinate, low, size in zip(coordinates, self.low.tolist(), self.shape, strict=True):
            if not low <= coordinate < low + size:
                index = -1
                break
            index = index * size + (int(coordinate) - low)
        numbers[0] = index

    def member(self, index: int) -> Any:
        if len(self.shape) == 1 and not self._space.shape:
            return index + int(self.low[0])
        coordinates = self.low + np.unravel_index(index, self.shape)
        if hasattr(self._space, "spaces"):
            return _assembled(self._space, iter(coordinates))
        return coordinates.astype(self._space.dtype).reshape(self._space.shape)


def _with_infinities(bounds: Floats) -> Floats:
    return np.where(np.abs(bounds) < _UNBOUNDED, bounds, np.copysign(np.inf, bounds))


def _leaves(space: Any, value: Any) -> list[Any]:
    """The parts of a value of a `Tuple` or `Dict` space, or of the space itself."""
    parts = getattr(space, "spaces", None)
    if parts is None:
        return [value]
    keys = parts if isinstance(parts, dict) else range(len(parts))
    return [leaf for key in keys for leaf in _leaves(parts[key], value[key])]


def _assembled(space: Any, numbers: Any) -> Any:
    parts = getattr(space, "spaces", None)
    if isinstance(parts, dict):
        return {key: _assembled(part, numbers) for key, part in parts.items()}
    if parts is not None:
        return tuple(_assembled(part, numbers) for part in parts)
    return np.fromiter(numbers, space.dtype, math.prod(space.shape)).reshape(space.shape)[()]


def _box(space: Any, name: str) -> tuple[Floats, Floats, bool]:
    """The least and the greatest of each coordinate, and whether those are whole numbers."""
    kinds = {kind.__name__ for kind in type(space).__mro__}
    if "Box" in kinds:
        return 1.0 * np.ravel(space.low).astype(float), np.ravel(space.high).astype(float), space.dtype.kind in "iub"
    if "MultiBinary" in kinds:
        return np.zeros(math.prod(space.shape)), np.ones(math.prod(space.shape)), True
    if kinds.isdisjoint({"Discrete", "MultiDiscrete"}):
        raise ModelError(f"learners need {name} of a fixed number of numbers, but this environment's are {space}")
    low = np.ravel(space.start).astype(float)
    return low, low + np.ravel(space.n if "Discrete" in kinds else space.nvec) - 1, True


class _Player:
    """Its two methods are drivers."""

    def __init__(self, env: Any, states: _Space, actions: _Space) -> None:
        self.env = env
        self.states = states
        self.actions = actions
        self.is_seeded = False

    def begin(self, rng: np.random.Generator, message: Floats, wholes: Ints) -> None:
        observation, _ = self.env.reset(seed=None if self.is_seeded else int(rng.integers(2**32)))
        self.is_seeded = True
        self.states.write(observation, message[STATE:])

    def play(self, rng: np.random.Generator, message: Floats, wholes: Ints) -> None:
        action = self.actions.member(int(message[ACTION]))
        observation, message[REWARD], message[ENDED], message[TRUNCATED], _ = self.env.step(action)
        self.states.write(observation, message[STATE:])
