"""The gridworlds that Sutton and Barto's learners cross. States are labelled (row, column)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from fastrl.core.errors import ModelError
from fastrl.models.labels.labels import Grid
from fastrl.models.sparse.model import SparseMDP
from fastrl.problems.gridworld import MOVES, gridworld
from fastrl.problems.regular import deterministic_model

_DIAGONALS = {"up-left": (-1, -1), "up-right": (-1, 1), "down-left": (1, -1), "down-right": (1, 1)}
_MOVES_BY_COUNT = {4: MOVES, 8: MOVES | _DIAGONALS, 9: MOVES | _DIAGONALS | {"stay": (0, 0)}}
_START = (3, 0)
_DYNA_MAP = """
    .......#G
    ..#....#.
    S.#....#.
    ..#......
    .....#...
    .........
"""


def windy_gridworld(moves: int = 4) -> SparseMDP:
    """The windy gridworld (Sutton and Barto, Example 6.5), undiscounted.

    Cross 7 rows by 10 columns from (3, 0) to (3, 7), at -1 a step. Each move is shifted up by the
    wind in the column that it leaves, which is 0, 1 or 2 cells.

    Args:
        moves: 4; or 8 for a king's moves, or 9 to allow staying too (Exercise 6.9).

    >>> from fastrl import solve
    >>> [round(solve(windy_gridworld(moves))[3, 0].value) for moves in (4, 8)]
    [-15, -7]
    """
    if moves not in (4, 8, 9):
        raise ModelError(f"moves must be 4, 8 or 9, not {moves!r}")
    wind = [0, 0, 0, 1, 1, 1, 2, 2, 1, 0]
    return _course(shape=(7, 10), goal=(3, 7), moves=_MOVES_BY_COUNT[int(moves)], wind=wind)


def cliff_walking() -> SparseMDP:
    """Cliff walking (Sutton and Barto, Example 6.6), undiscounted.

    Cross 4 rows by 12 columns from (3, 0) to (3, 11), at -1 a step. The cells between those two are
    the cliff: stepping onto it pays -100 and leads back to the start.

    >>> from fastrl import solve
    >>> start = solve(cliff_walking())[3, 0]
    >>> start.action, round(start.value)
    ('up', -13)
    """
    cliff = [(3, column) for column in range(1, 11)]
    return _course(shape=(4, 12), goal=(3, 11), moves=MOVES, wind=[0] * 12, cliff=cliff)


def dyna_maze() -> SparseMDP:
    """The Dyna maze (Sutton and Barto, Example 8.1), at discount 0.95.

    Find the way from (2, 0) to (0, 8), round three walls. Reaching it pays 1, and all else 0.

    >>> from fastrl import solve
    >>> round(solve(dyna_maze())[2, 0].value, 3) == round(0.95**13, 3)  # it takes 14 steps
    True
    """
    return gridworld(_DYNA_MAP, bump_reward=0.0, rewards={"G": 1.0}, discount=0.95)


def _course(
    shape: tuple[int, int],
    goal: tuple[int, int],
    moves: Mapping[str, tuple[int, int]],
    wind: Sequence[int],
    cliff: Sequence[tuple[int, int]] = (),
) -> SparseMDP:
    """From `_START` to the goal at -1 a step. A move off the grid stops at its edge."""
    grid = Grid({"row": shape[0], "column": shape[1]})
    row, column = grid.coordinates(np.arange(grid.size)[:, None])
    down, right = np.array(list(moves.values())).T
    next_row = row + down - np.array(wind)[column]
    successors = np.ravel_multi_index((next_row, column + right), shape, mode="clip")
    rewards = np.full(successors.shape, -1.0)

    falls = np.isin(successors, grid.find_all(cliff))
    successors[falls] = grid.index(_START)
    rewards[falls] = -100.0
    end = grid.index(goal)
    successors[end] = end
    rewards[end] = 0.0
    return deterministic_model(
        successors,
        rewards,
        discount=1.0,
        state_labels=grid,
        action_labels=list(moves),
        start=_START,
    )
