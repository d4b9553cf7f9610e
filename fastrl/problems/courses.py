"""The gridworlds that Sutton and Barto's learners cross."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastrl.core.errors import ModelError
from fastrl.models.labels import Grid
from fastrl.models.sparse.model import SparseMDP
from fastrl.problems.gridworld import MOVES, gridworld
from fastrl.problems.regular import regular_model

_KINGS = MOVES | {"up-left": (-1, -1), "up-right": (-1, 1), "down-left": (1, -1), "down-right": (1, 1), "stay": (0, 0)}


def windy_gridworld(moves: int = 4) -> SparseMDP:
    """Example 6.5. `moves` is 4, 8 for a king's moves, or 9 to allow staying."""
    if moves not in (4, 8, 9):
        raise ModelError(f"moves must be 4, 8 or 9, not {moves!r}")
    return _course((7, 10), (3, 7), list(_KINGS)[: int(moves)], wind=[0, 0, 0, 1, 1, 1, 2, 2, 1, 0])


def cliff_walking() -> SparseMDP:
    """Example 6.6. Stepping off the cliff pays -100 and leads back to the start."""
    return _course((4, 12), (3, 11), list(MOVES), wind=[0] * 12, cliff=range(37, 47))


def dyna_maze() -> SparseMDP:
    """Example 8.1. Reaching the goal pays 1, at discount 0.95."""
    rows = [".......#G", "..#....#.", "S.#....#.", "..#......", ".....#...", "........."]
    return gridworld(rows, bump_reward=0.0, rewards={"G": 1.0}, discount=0.95)


def _course(
    shape: tuple[int, int], goal: tuple[int, int], moves: list[str], wind: list[int], cliff: Any = ()
) -> SparseMDP:
    """From (3, 0) to the goal at -1 a step, undiscounted."""
    grid, (down, right) = Grid({"row": shape[0], "column": shape[1]}), np.array([_KINGS[move] for move in moves]).T
    row, column = (axis[:, None] for axis in grid.coordinates(np.arange(grid.size)))
    after = np.ravel_multi_index((row + down - np.array(wind)[column], column + right), shape, mode="clip")
    fallen = np.isin(after, cliff)
    after, rewards = np.where(fallen, grid.index((3, 0)), after), np.where(fallen, -100.0, -1.0)
    after[grid.index(goal)], rewards[grid.index(goal)] = grid.index(goal), 0.0
    return regular_model(
        after[..., None], np.ones(1), rewards, 1.0, state_labels=grid, action_labels=moves, start=(3, 0)
    )
