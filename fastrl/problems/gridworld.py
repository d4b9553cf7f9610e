"""Gridworlds and mazes, from a text map. A mark is the character that the map has in a cell."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from fastrl.core.arrays import Ints, real_number
from fastrl.core.errors import ModelError
from fastrl.models.labels.labels import Grid
from fastrl.models.sparse.model import SparseMDP
from fastrl.problems.maps import read_map
from fastrl.problems.regular import regular_model, require_memory_to_build

MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}  # in (rows, columns)
_UP, _DOWN, _LEFT, _RIGHT = range(len(MOVES))
_INTENDED_THEN_SIDEWAYS = [
    [_UP, _LEFT, _RIGHT],
    [_DOWN, _LEFT, _RIGHT],
    [_LEFT, _UP, _DOWN],
    [_RIGHT, _UP, _DOWN],
]
_STANDARD_MARKS = "#. S"
_BOOK_MAP = """
    .A.B.
    .....
    ...b.
    .....
    .a...
"""
_BOOK_JUMPS = {"A": ("a", 10.0), "B": ("b", 5.0)}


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
    """Move "up", "down", "left" or "right" on a map. With no map: Sutton and Barto, Example 3.5.

    On the map "#" is a wall, "." or a space is open and "S" is a start. Other characters must be
    given a meaning below. Cells may be set apart by spaces or tabs, if the open ones are all dots.
    States are the cells that are not walls, labelled (row, column).

    Args:
        text: The map, as one text or as a list with the text of each row.
        step_reward: For a move, unless one of the next three applies.
        bump_reward: For walking into a wall or off the map, which leaves the state unchanged.
        rewards: For entering a cell, by its character.
        jumps: `{"A": ("a", 10)}` makes every action in a cell "A" lead to the cell "a" and pay 10.
        ends: The characters of the cells where the process ends.
        slip: The probability of moving at right angles to the intended way, half to each side.
        discount: For each step.

    >>> from fastrl import solve
    >>> round(solve(gridworld())[0, 1].value, 1)
    24.4
    >>> pit = gridworld(["SXG", "..."], rewards={"G": 1, "X": -1}, ends="GX")
    >>> solve(pit)[0, 0].action
    'down'
    """
    if text is None:
        text = _BOOK_MAP
        if jumps is None:
            jumps = _BOOK_JUMPS
    rewards = rewards or {}
    jumps = jumps or {}
    slip = real_number(slip, "slip", 0, 1)
    picture = read_map(text, _legend(rewards, jumps, ends))
    _refuse_wrong_case(rewards, picture)
    is_state = picture != "#"
    grid = Grid({"row": picture.shape[0], "column": picture.shape[1]}, np.flatnonzero(is_state))
    probabilities = np.array([1 - slip, slip / 2, slip / 2] if slip else [1.0])
    require_memory_to_build(grid.size, len(MOVES), len(probabilities))

    # By state and by the direction actually taken. Later rules override earlier ones.
    marks = picture[is_state]
    here = np.arange(grid.size)[:, None]
    reached = _neighbours(grid)
    for_entering = np.full(grid.size, real_number(step_reward, "step_reward"))
    for mark, reward in rewards.items():
        for_entering[marks == mark] = reward
    earned = np.where(reached == here, bump_reward, for_entering[reached])
    for mark, (target, reward) in jumps.items():
        reached[marks == mark] = _jump_target(marks, mark, target)
        earned[marks == mark] = reward
    is_end = np.isin(marks, list(ends))
    reached[is_end] = here[is_end]
    earned[is_end] = 0.0

    directions = np.array(_INTENDED_THEN_SIDEWAYS)[:, : len(probabilities)]  # by action and outcome
    is_start = marks == "S"
    return regular_model(
        reached[:, directions],
        probabilities,
        earned[:, directions],
        discount,
        state_labels=grid,
        action_labels=list(MOVES),
        start=is_start / is_start.sum() if is_start.any() else None,
    )


def maze(text: str | Sequence[str], *, slip: float = 0.0, discount: float = 0.99) -> SparseMDP:
    """A `gridworld` in which every move pays -1 until a goal is reached.

    Args:
        text: The map: "#" is a wall, "." or a space is open, "S" is a start and "G" is a goal.
        slip: The probability of moving at right angles to the intended way, half to each side.
        discount: For each step.

    >>> from fastrl import solve
    >>> start = solve(maze(["S#G", "..."], discount=1))[0, 0]
    >>> start.action, round(start.value)
    ('down', -4)
    """
    if "G" not in read_map(text, _STANDARD_MARKS + "G"):
        raise ModelError('the map has no goal; mark one with "G"')
    return gridworld(text, step_reward=-1.0, slip=slip, discount=discount)


def small_gridworld() -> SparseMDP:
    """The small gridworld (Sutton and Barto, Example 4.1), undiscounted.

    It is 4 by 4, and every move pays -1 until the top left or the bottom right corner is reached.

    >>> from fastrl import evaluate_policy
    >>> at_random = np.full((16, 4), 0.25)
    >>> [round(value) for value in evaluate_policy(small_gridworld(), at_random).values[:4]]
    [0, -14, -20, -22]
    """
    return maze(["G...", "....", "....", "...G"], discount=1)


def _legend(rewards: Mapping[str, float], jumps: Mapping[str, tuple[str, float]], ends: str) -> str:
    """The marks that may be on the map. A meaning that could never take effect is refused."""
    targets = [target for target, _ in jumps.values()]
    for option, marks in ("rewards", rewards), ("jumps", [*jumps, *targets]), ("ends", ends):
        for mark in marks:
            if not isinstance(mark, str) or len(mark) != 1:
                rule = f"{option} names cells by their one character on the map"
                raise ModelError(f"{rule}, but has {mark!r}")
            if mark == "#":
                advice = "walking into one pays bump_reward"
                raise ModelError(f'{option} has "#", but a wall is never entered; {advice}')
    if " " in ends:
        advice = 'list the characters alone, as in "GH"'
        raise ModelError(f"ends is {ends!r}, but a space is an open cell; {advice}")
    for mark in jumps:
        if mark in ends:
            clash = f"{mark!r} is in both jumps and ends={ends!r}"
            raise ModelError(f"{clash}, but nothing follows an end; choose one")
    return "".join([_STANDARD_MARKS, *ends, *rewards, *jumps, *targets])


def _refuse_wrong_case(rewards: Mapping[str, float], picture: NDArray[np.str_]) -> None:
    for mark in rewards:
        other = mark.swapcase()
        if other not in rewards and mark not in picture and other in picture:
            raise ModelError(f"rewards has {mark!r}, which is not on the map, though {other!r} is")


def _jump_target(marks: NDArray[np.str_], source: str, target: str) -> int:
    states = np.flatnonzero(marks == target)
    if len(states) != 1:
        rule = f"must be on the map once, not {len(states)} times"
        raise ModelError(f"{source!r} jumps to {target!r}, which {rule}")
    return int(states[0])


def _neighbours(grid: Grid) -> Ints:
    """By state and move: the state reached, which is the same one at a wall or an edge."""
    states = np.arange(grid.size)
    blocked = -1
    bordered = np.pad(grid.spread(states, blocked), 1, constant_values=blocked)
    row, column = grid.coordinates(states)
    by_move = [bordered[1 + row + down, 1 + column + right] for down, right in MOVES.values()]
    reached = np.column_stack(by_move)
    return np.where(reached == blocked, states[:, None], reached)
