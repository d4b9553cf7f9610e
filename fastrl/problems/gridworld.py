"""Gridworlds and mazes, from a text map."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from fastrl.core.arrays import Ints, real_number
from fastrl.core.errors import ModelError
from fastrl.models.labels import Grid
from fastrl.models.sparse.model import SparseMDP
from fastrl.problems.maps import read_map
from fastrl.problems.regular import regular_model, require_outcomes

MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
_SIDEWAYS = [[0, 2, 3], [1, 2, 3], [2, 0, 1], [3, 0, 1]]
_BOOK_MAP = """
    .A.B.
    .....
    ...b.
    .....
    .a...
"""


def gridworld(
    text: str | Sequence[str] | None = None,
    *,
    step_reward: float = 0.0,
    bump_reward: float = -1.0,
    rewards: Mapping[str, float] | None = None,
    jumps: Mapping[str, tuple[str, float]] | None = None,
    ends: str = "G",
    slip: float = 0.0,
    discount: float = 0.9,
) -> SparseMDP:
    """Move up, down, left or right on a map. With no map, this is Sutton and Barto's Example 3.5.

    On the map "#" is a wall, "." or a space is open and "S" is a start. Other characters must be
    given a meaning below. Cells may be set apart by spaces or tabs, if the open ones are all dots.
    States are the cells that are not walls, labelled (row, column).

    Args:
        step_reward: For a move, unless one of the next three applies.
        bump_reward: For walking into a wall or off the map, which leaves the state unchanged.
        rewards: For entering a cell, by its character.
        jumps: `{"A": ("a", 10)}` makes every action in a cell "A" lead to the cell "a" and pay 10.
        ends: The characters of the cells where the process ends.
        slip: The probability of moving at right angles to the intended direction, half to each side.
    """
    if text is None:
        text, jumps = _BOOK_MAP, {"A": ("a", 10.0), "B": ("b", 5.0)} if jumps is None else jumps
    rewards, jumps, slip = rewards or {}, jumps or {}, real_number(slip, "slip", 0, 1)
    picture = read_map(text, _legend(rewards, jumps, ends))
    for kind in rewards:
        other_case = kind.swapcase()
        if other_case not in rewards and kind not in picture and other_case in picture:
            raise ModelError(f"rewards has {kind!r}, which is not on the map, though {other_case!r} is")
    grid = Grid({"row": picture.shape[0], "column": picture.shape[1]}, np.flatnonzero(picture != "#"))
    outcomes = 3 if slip else 1
    require_outcomes(grid.size, len(MOVES), outcomes)
    kinds, here = picture[picture != "#"], np.arange(grid.size)[:, None]
    moves = _neighbours(grid)
    entering = np.full(grid.size, real_number(step_reward, "step_reward"))
    for kind, reward in rewards.items():
        entering[kinds == kind] = reward
    earned = np.where(moves == here, bump_reward, entering[moves])
    for kind, (target, reward) in jumps.items():
        if len(targets := np.flatnonzero(kinds == target)) != 1:
            raise ModelError(f"{kind!r} jumps to {target!r}, which must be on the map once, not {len(targets)} times")
        moves[kinds == kind], earned[kinds == kind] = targets[0], reward
    ending = np.isin(kinds, list(ends))
    moves[ending], earned[ending] = here[ending], 0.0
    turns = np.array(_SIDEWAYS)[:, :outcomes]
    chances = np.array([1 - slip, slip / 2, slip / 2])[:outcomes]
    starts = kinds == "S"
    names = {"state_labels": grid, "action_labels": MOVES, "start": starts / starts.sum() if starts.any() else None}
    return regular_model(moves[:, turns], chances, earned[:, turns], discount, **names)


def small_gridworld() -> SparseMDP:
    """Example 4.1: 4 by 4, ending in two corners, at -1 a step and undiscounted."""
    return maze(["G...", "....", "....", "...G"], discount=1)


def maze(text: str | Sequence[str], *, slip: float = 0.0, discount: float = 0.99) -> SparseMDP:
    """A `gridworld` in which every move pays -1 until a goal "G" is reached."""
    if "G" not in read_map(text, "#. SG"):
        raise ModelError('the map has no goal; mark one with "G"')
    return gridworld(text, step_reward=-1.0, slip=slip, discount=discount)


def _legend(rewards: Mapping[str, float], jumps: Mapping[str, tuple[str, float]], ends: str) -> str:
    """The characters that may be on the map. A meaning that could never take effect is refused."""
    targets = [target for target, _ in jumps.values()]
    for name, kinds in ("rewards", rewards), ("jumps", [*jumps, *targets]), ("ends", ends):
        for kind in kinds:
            if not isinstance(kind, str) or len(kind) != 1:
                raise ModelError(f"{name} names cells by their one character on the map, but has {kind!r}")
            if kind == "#":
                raise ModelError(f'{name} has "#", but a wall is never entered; walking into one pays bump_reward')
    if " " in ends:
        raise ModelError(f'ends is {ends!r}, but a space is an open cell; list the characters alone, as in "GH"')
    for kind in jumps:
        if kind in ends:
            raise ModelError(f"{kind!r} is in both jumps and ends={ends!r}, but nothing follows an end; choose one")
    return "".join(["#. S", *ends, *rewards, *jumps, *targets])


def _neighbours(grid: Grid) -> Ints:
    """By state and move: the state reached."""
    here = np.arange(grid.size)
    numbers = np.pad(grid.spread(here, -1), 1, constant_values=-1)
    row, column = grid.coordinates(here)
    reached = np.column_stack([numbers[row + 1 + down, column + 1 + right] for down, right in MOVES.values()])
    return np.where(reached < 0, here[:, None], reached)
