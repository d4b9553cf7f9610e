"""Saving and restoring models and solutions. What is read is checked as a user's input would be.

A file holds a model's labels and criterion, the `SavedState` that the model gives of its dynamics,
and perhaps the fields of a solution.
"""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from fastrl.core.archive import reading_archive, write_archive
from fastrl.core.arrays import whole_number
from fastrl.core.errors import ModelError
from fastrl.io.saved_labels import decode_labels, encode_labels
from fastrl.io.solution_checks import check_solution
from fastrl.models.model import Model
from fastrl.models.post_decision.model import PostDecisionMDP
from fastrl.models.saved_state import SavedState, expect
from fastrl.models.sparse.model import SparseMDP
from fastrl.planning.constrained.solution import ConstrainedSolution
from fastrl.planning.criteria.logit_solution import FiniteLogitSolution, LogitSolution, LogitStage
from fastrl.planning.criteria.robust import RobustSolution
from fastrl.planning.finite_solution import FiniteSolution, Stage
from fastrl.planning.solution import AverageSolution, Solution

# What a file can hold, by the name in its header.
_MODELS = {kind.saved_kind: kind.from_saved_state for kind in (SparseMDP, PostDecisionMDP)}
_SOLUTIONS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(Solution, Stage, FiniteSolution, AverageSolution),
        *(LogitSolution, LogitStage, FiniteLogitSolution, RobustSolution, ConstrainedSolution),
    )
}
Result = Solution | FiniteSolution | ConstrainedSolution
_OUTLINE = "outline"
_EXPERIMENT = "experiment"
_SOLUTION_PREFIX = "solution."


class Outline(Model):
    """A model's labels and criterion, which are all that a saved solution keeps of one that is code."""

    def __init__(self, header: dict[str, Any], arrays: dict[str, Any]) -> None:
        expect(isinstance(header["minimize"], bool), "minimize")
        super().__init__(
            decode_labels(header["state_labels"], "state_labels", arrays),
            decode_labels(header["action_labels"], "action_labels", arrays),
            header["discount"],
            minimize=header["minimize"],
            start=arrays.get("start"),
        )
        if header["max_episode_steps"] is not None:
            self.max_episode_steps = whole_number(header["max_episode_steps"], "max_episode_steps", 0)

    def to_sparse(self) -> NoReturn:
        advice = "build it again, and pass this solution as initial=, or for a finite horizon as policy="
        raise ModelError(f"a FunctionMDP, like whatever differs by period, is code, which is not saved; {advice}")


def save(item: Any, path: str | os.PathLike[str]) -> None:
    """Write a model, a solution with its model, or the result of an experiment, as one .npz file: whole or not at all.

    Args:
        item: A sparse or post-decision model, or the solution of one. A `FunctionMDP` is code, so its
            solution is saved with only the labels. So is a plan whose periods differ from its one model.
            Or a fit, a bandit result, or a comparison of either.
        path: A name that ends in .npz.

    >>> import fastrl, tempfile
    >>> solution = fastrl.solve(fastrl.SparseMDP([[1]], [5], [0], [0], discount=0.5))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fastrl.save(solution, f"{folder}/solution.npz")
    ...     fastrl.load(f"{folder}/solution.npz").values.round(3)
    array([10.])
    """
    model = item if isinstance(item, Model) else getattr(item, "model", None)
    state = _state(item, model) if isinstance(model, Model) else _experiment_state(item)
    if Path(path).suffix.lower() != ".npz":
        raise ModelError(f"the name {os.fspath(path)!r} must end in .npz")
    write_archive(path, state.header, state.arrays)


def _experiment_state(item: Any) -> SavedState:
    from fastrl.io import saved_experiments  # which loads both kinds of experiment

    if not saved_experiments.is_experiment(item):
        raise ModelError(
            f"expected a model, the solution of one model, a fit or a bandit result, not {type(item).__name__}"
        )
    writer = saved_experiments.Writer(lambda model: _state(model, model) if model.saved_state() else None)
    return SavedState({"kind": _EXPERIMENT, _EXPERIMENT: writer.header(item)}, writer.arrays)


def _state(item: Model | Result, model: Model) -> SavedState:
    if model.is_split or (isinstance(item, Solution) and item.is_split):
        advice = "gather() the solution, and save that; if no rank holds its whole model, write its to_frame()"
        raise ModelError(f"this, or its model, is split among MPI ranks; {advice}")
    if not isinstance(item, Model) and type(item).__name__ not in _SOLUTIONS:
        raise ModelError(f"files cannot hold a {type(item).__name__}; save its to_frame()")
    periods = getattr(item, "periods", None)
    dynamics = model.saved_state() if periods is None or periods.is_plain else None
    if dynamics is None and item is model:
        kind = "FunctionMDP" if isinstance(model, Outline) else type(model).__name__
        raise ModelError(f"a {kind} is code, which is not saved; save model.to_sparse()")

    parts = [_outline_state(model), dynamics or SavedState({"kind": _OUTLINE}, {})]
    if not isinstance(item, Model):
        parts.append(_solution_state(item))
    header = {name: entry for part in parts for name, entry in part.header.items()}
    arrays = {name: array for part in parts for name, array in part.arrays.items()}
    return SavedState(header, arrays)


def _outline_state(model: Model) -> SavedState:
    arrays: dict[str, Any] = {}
    if model.start is not None:
        arrays["start"] = model.start
    header = {
        "discount": model.discount,
        "minimize": model.minimize,
        "max_episode_steps": model.max_episode_steps,
        "state_labels": encode_labels(model.state_labels, "state_labels", arrays),
        "action_labels": encode_labels(model.action_labels, "action_labels", arrays),
    }
    return SavedState(header, arrays)


def _solution_state(solution: Result) -> SavedState:
    scalars = {"kind": type(solution).__name__}
    arrays = {}
    for field in dataclasses.fields(solution):
        value = getattr(solution, field.name)
        if isinstance(value, np.ndarray):
            arrays[_SOLUTION_PREFIX + field.name] = value
        elif field.name not in ("model", "periods"):
            scalars[field.name] = np.asarray(value).item()  # JSON takes no NumPy scalar
    return SavedState({"solution": scalars}, arrays)


def restore(path: Path) -> Any:
    with reading_archive(path) as (header, arrays):
        if header["kind"] == _EXPERIMENT:
            from fastrl.io import saved_experiments

            return saved_experiments.read(header[_EXPERIMENT], arrays, _restored)
        if header["kind"] != "checkpoint":
            return _restored(SavedState(header, arrays))
    # Inside the block, this would be reported as damage.
    raise ModelError(f"{path} is a checkpoint; pass it to a solver as checkpoint=")


def _restored(saved: SavedState) -> Model | Result:
    model: Model = Outline(saved.header, saved.arrays)
    has_dynamics = saved.header["kind"] != _OUTLINE
    if has_dynamics:
        model = _MODELS[saved.header["kind"]](model, saved)

    arrays = {
        name.removeprefix(_SOLUTION_PREFIX): array
        for name, array in saved.arrays.items()
        if name.startswith(_SOLUTION_PREFIX)
    }
    if "solution" not in saved.header:
        expect(not arrays, "the solution")
        return model
    scalars = saved.header["solution"]
    kind = _SOLUTIONS[scalars.pop("kind")]
    solution = kind(model, **scalars, **arrays)
    check_solution(solution, has_dynamics)
    return solution
