"""Saving and restoring models and solutions. What is read is checked as a user's input would be."""

from __future__ import annotations

import dataclasses
import math
import os
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from fastrl.core.archive import reading_archive, write_archive
from fastrl.core.arrays import as_floats, as_integers, index_type, real_number, whole_number
from fastrl.core.errors import ModelError
from fastrl.core.threads import Team
from fastrl.io.saved_labels import decode_labels, encode_labels
from fastrl.io.solution_checks import check_solution
from fastrl.linalg.csr import ALL, Rows
from fastrl.linalg.rounding import Rounding
from fastrl.models.factors import Factor, read_factor
from fastrl.models.model import Model, check_discount
from fastrl.models.outcomes import Outcomes
from fastrl.models.pairs import list_pairs
from fastrl.models.post_decision.decisions import Bonus, Decisions, TableErrors
from fastrl.models.post_decision.model import PostDecisionMDP
from fastrl.models.reward_sums import RewardErrors
from fastrl.models.rows import checked_rows, read_matrix
from fastrl.models.sparse.model import SparseMDP
from fastrl.models.structure import RowFacts, Structure
from fastrl.planning.solution import AverageSolution, FiniteSolution, Solution, Stage

_SOLUTIONS: dict[str, Any] = {kind.__name__: kind for kind in (Solution, Stage, FiniteSolution, AverageSolution)}
_CODE = "a FunctionMDP is code, which is not saved"


class Outline(Model):
    """The labels of a function model, which are all that a saved solution keeps of it."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise ModelError(f"{_CODE}; build it again, and pass this solution as initial=")

    operator = action_values = offers = to_sparse = _refuse


def save(item: Model | Solution | FiniteSolution, path: str | os.PathLike[str]) -> None:
    """Write a sparse or post-decision model, or a solution with its model, as one .npz file: whole or not at all."""
    model = item if isinstance(item, Model) else getattr(item, "model", None)
    if model is None or (model is item and not isinstance(item, SparseMDP | PostDecisionMDP)):
        raise ModelError(
            f"{_CODE}; save model.to_sparse()"
            if model
            else f"expected a model or a solution, not {type(item).__name__}"
        )
    if hasattr(item, "gather") or hasattr(model, "ghosts"):
        raise ModelError("this is split among MPI ranks; gather the solution, and save its arrays")
    if Path(path).suffix.lower() != ".npz":
        raise ModelError(f"the name {os.fspath(path)!r} must end in .npz")
    header: dict[str, Any] = {
        "discount": model.discount,
        "minimize": model.minimize,
        "max_episode_steps": model.max_episode_steps,
    }
    arrays: dict[str, Any] = {} if model.start is None else {"start": model.start}
    header |= {kind: encode_labels(getattr(model, kind), kind, arrays) for kind in ("state_labels", "action_labels")}
    header["kind"] = "outline"
    if isinstance(model, SparseMDP):
        header["kind"] = "sparse"
        arrays |= {
            "first": model.pairs.first,
            "rewards": model.sign * model.pairs.rewards,
            "actions": model.structure.actions,
        }
        arrays |= {"row": model.pairs.row} | _named("rows", model.pairs.rows)
        if len(model.reward_errors.by_pair):
            arrays["reward_errors"] = model.reward_errors.by_pair
        if model.outcomes is not None:
            arrays |= _named("outcomes", model.outcomes.rows) | {"outcome_rewards": model.outcomes.rewards}
    elif isinstance(model, PostDecisionMDP):
        header |= {
            "kind": "post-decision",
            "rounding": model.rounding,
            "factors": [(f.n_rows, f.n_columns) for f in model.factors],
        }
        arrays |= _named("decisions", model.decisions) | _named("bonus", model.bonus)
        arrays |= {name: errors for name, errors in _named("errors", model.table_errors).items() if errors.any()}
        for axis, factor in enumerate(model.factors):
            arrays |= (
                {f"factor{axis}": factor.dense} if factor.dense is not None else _named(f"factor{axis}", factor.rows)
            )
    if not isinstance(item, Model):
        parts = {field.name: getattr(item, field.name) for field in dataclasses.fields(item)[1:]}
        arrays |= {f"solution.{name}": part for name, part in parts.items() if isinstance(part, np.ndarray)}
        header["solution"] = {"kind": type(item).__name__} | {
            n: np.asarray(p).item() for n, p in parts.items() if np.ndim(p) == 0
        }
    write_archive(path, header, arrays)


def _named(prefix: str, parts: Any) -> dict[str, Any]:
    return {} if parts is None else {f"{prefix}.{name}": part for name, part in parts._asdict().items()}


def restore(path: Path) -> Any:
    with reading_archive(path) as (header, arrays):
        if header["kind"] != "checkpoint":
            model = _model(header, arrays)
            parts = {name.partition(".")[2]: array for name, array in arrays.items() if name.startswith("solution.")}
            if "solution" not in header:
                _expect(not parts, "the solution")
                return model
            solution = _SOLUTIONS[header["solution"].pop("kind")](model, **header["solution"], **parts)
            check_solution(solution, has_dynamics=not isinstance(model, Outline))
            return solution
    raise ModelError(f"{path} is a checkpoint; pass it to a solver as checkpoint=")


def _expect(condition: Any, part: str) -> None:
    if not condition:
        raise ModelError(f"{part} and the rest of the file do not agree")


def _model(header: dict[str, Any], arrays: dict[str, Any]) -> Model:
    kind: Any = {"sparse": SparseMDP, "post-decision": PostDecisionMDP, "outline": Outline}[header["kind"]]
    model: Model = kind.__new__(kind)
    _expect(isinstance(header["minimize"], bool), "minimize")
    model.discount = check_discount(header["discount"])
    model.minimize = header["minimize"]
    model.state_labels, model.action_labels = (
        decode_labels(header[name], name, arrays) for name in ("state_labels", "action_labels")
    )
    model.start = model.distribution(arrays["start"]) if "start" in arrays else None
    limit = header["max_episode_steps"]
    model.max_episode_steps = None if limit is None else whole_number(limit, "max_episode_steps", 0)
    if isinstance(model, SparseMDP):
        _restore_sparse(model, arrays)
    elif isinstance(model, PostDecisionMDP):
        _restore_post_decision(model, header, arrays)
    return model.freeze()


def _matrix(arrays: dict[str, Any], prefix: str, n_columns: int) -> Any:
    return Rows(*(arrays[f"{prefix}.{name}"] for name in Rows._fields)).to_scipy(n_columns)


def _rows(arrays: dict[str, Any], prefix: str, n_columns: int) -> tuple[Rows, RowFacts]:
    return checked_rows(
        read_matrix(_matrix(arrays, prefix, n_columns), prefix)[0], ALL, n_columns, False, "row {}".format, Team()
    )


def _restore_sparse(model: SparseMDP, arrays: dict[str, Any]) -> None:
    rewards, actions, row = (
        as_floats(arrays["rewards"], "rewards"),
        as_integers(arrays["actions"], "actions"),
        arrays["row"],
    )
    _expect(len(arrays["first"]) == model.n_states + 1 and arrays["first"].max() == len(rewards), "the states")
    states = np.repeat(np.arange(model.n_states), np.diff(as_integers(arrays["first"], "first")))
    _expect(states.shape == rewards.shape == actions.shape and actions.max() < model.n_actions, "the pairs")
    first, rewards, actions, source = list_pairs(model, rewards, states, actions, Team())
    rows, facts = _rows(arrays, "rows", model.n_states)
    row, n_rows = row.astype(np.uint32), len(rows.starts) - 1
    _expect(
        len(source) == 0
        and (row.shape == rewards.shape and row.max() < n_rows if row.size else n_rows == len(rewards)),
        "the rows",
    )
    model.structure = Structure(first, actions, row.ravel(), rows, facts)
    model.pair_rewards = rewards
    if "reward_errors" in arrays:
        model.reward_errors = RewardErrors.of(rewards, _errors(arrays, "reward_errors", rewards))
    if "outcome_rewards" in arrays:
        model.outcomes = found = Outcomes(
            _rows(arrays, "outcomes", model.n_states)[0], as_floats(arrays["outcome_rewards"], "rewards")
        )
        _expect(
            len(found.rows.starts) == len(rewards) + 1 and found.rewards.shape == found.rows.weights.shape,
            "the outcomes",
        )


def _restore_post_decision(model: PostDecisionMDP, header: dict[str, Any], arrays: dict[str, Any]) -> None:
    factors = []
    for axis, (n_rows, n_columns) in enumerate(header["factors"]):
        name = f"factor{axis}"
        given = _matrix(arrays, name, n_columns) if f"{name}.starts" in arrays else arrays.get(name)
        factors.append(Factor(n_columns, n_columns) if given is None else read_factor(given, name, False))
        _expect((factors[-1].n_rows, factors[-1].n_columns) == (n_rows, n_columns), name)
    model.factors = tuple(factors)
    model.rounding = Rounding(*(real_number(part, "the allowance for rounding", 0) for part in header["rounding"]))
    outer, inner = (as_integers(arrays[f"decisions.{side}_index"], "decisions") for side in ("outer", "inner"))
    rewards = [as_floats(arrays[f"decisions.{side}_reward"], "decisions") for side in ("outer", "inner")]
    model.bonus, size = (
        Bonus(*(as_floats(arrays[f"bonus.{side}"], "bonus").ravel() for side in Bonus._fields)),
        math.prod(model.post_shape),
    )
    _expect(
        math.prod(f.n_columns for f in factors) == model.n_states and math.prod(map(len, model.bonus)) == size,
        "the grid",
    )
    _expect(outer.shape == rewards[0].shape == (model.n_states / inner.shape[1], model.n_actions), "the decisions")
    _expect(inner.shape == rewards[1].shape == (model.n_actions, inner.shape[1]), "the decisions")
    _expect(
        min(outer.min(), inner.min()) >= 0 and (outer.max(axis=0) < size - inner.max(axis=1)).all(), "the decisions"
    )
    _expect(
        all((table < np.inf).all() for table in rewards) and all(np.isfinite(part).all() for part in model.bonus),
        "the rewards",
    )
    model.decisions = Decisions(outer, rewards[0], inner.astype(index_type(size)), rewards[1])
    tables = zip(TableErrors._fields, [*rewards, *model.bonus], strict=True)
    model.table_errors = TableErrors(*(_errors(arrays, f"errors.{name}", table) for name, table in tables))


def _errors(arrays: dict[str, Any], name: str, rewards: Any) -> Any:
    """The errors of some rewards. They are left out of the file where the rewards are exact."""
    if name not in arrays:
        return np.broadcast_to(0.0, rewards.shape)
    errors = as_floats(arrays[name], name)
    _expect(errors.shape == rewards.shape and (errors >= 0).all(), name)
    return errors
