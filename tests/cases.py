"""Models with known answers, and what every solution must satisfy."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import fastrl

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"
REAL = Path(os.environ.get("FASTRL_BENCH_MODELS", ROOT.parent / "shared" / "cases")) / "real"
TEXTBOOK = json.loads((DATA / "textbook.json").read_text())
HARD = {path.stem: json.loads(path.read_text()) for path in sorted((DATA / "hard").glob("*.json"))}
NAMED = [
    fastrl.value_iteration,
    fastrl.gauss_seidel,
    fastrl.prioritized_sweeping,
    fastrl.policy_iteration,
    fastrl.modified_policy_iteration,
]
SOLVERS = [fastrl.solve, *NAMED]


def hard_names(criterion, refused=False):
    return [n for n, case in HARD.items() if case["criterion"] == criterion and ("error" in case["expect"]) == refused]


def from_pairs(pairs, n_states, discount, **options):
    """Keeps repeated successors as they are listed."""
    entries = [entry for pair in pairs for entry in pair["next"]]
    starts = np.cumsum([0] + [len(pair["next"]) for pair in pairs])
    P = sparse.csr_array(([p for _, p in entries], [j for j, _ in entries], starts), shape=(len(pairs), n_states))
    R, states, actions = ([pair[key] for pair in pairs] for key in "rsa")
    return fastrl.SparseMDP(P, np.array(R, float), states, actions, discount, **options)


def hard_model(name, **options):
    case = HARD[name]
    return from_pairs(case["pairs"], case["n_states"], case["discount"], minimize=case["sense"] == "min", **options)


def real_case(name):
    """Other people's models are read in place, from a folder outside the checkout."""
    if not REAL.is_dir():
        pytest.skip("other people's models are absent; FASTRL_BENCH_MODELS names their folder")
    case = dict(np.load(REAL / f"{name}.npz"))
    shape = len(case["R"]), len(case["v_star"])
    P = sparse.csr_array((case["P_data"], case["P_indices"], case["P_indptr"]), shape=shape)
    arrays = P, case["R"], case["s_indices"], case["a_indices"]
    return fastrl.SparseMDP(*arrays, float(case["discount"]), minimize=case["sense"] == "min"), case


def allowed_errors(truth, tol=1e-6):
    sizes = np.abs(truth[np.isfinite(truth) & (truth != 0)])
    return tol * np.maximum(np.abs(truth), np.median(sizes) if len(sizes) else 0.0)


def assert_encloses(solution, truth, slack=0.0):
    """`slack` is the reference's own error, relative to its largest value."""
    truth = np.asarray(truth, float).ravel()
    margin = slack * np.abs(truth[np.isfinite(truth)]).max(initial=0.0)
    assert (solution.lower <= truth + margin).all(), (solution.lower, truth)
    assert (solution.upper >= truth - margin).all(), (solution.upper, truth)
    assert ((solution.lower <= solution.values) & (solution.values <= solution.upper)).all()


def assert_proved(solution, truth, tol=1e-6, slack=0.0):
    assert_encloses(solution, truth, slack)
    truth = np.asarray(truth, float).ravel()
    finite = np.isfinite(truth)
    assert (solution.values[~finite] == truth[~finite]).all()
    widths = solution.upper[finite] - solution.lower[finite]
    assert (widths <= allowed_errors(truth, tol)[finite]).all(), (widths, truth)
    assert widths.max(initial=0.0) <= solution.error_bound


def dense_worth(model, policy):
    """A deterministic policy's discounted values, by LAPACK."""
    P, R, states, actions = model.to_sparse().to_arrays()
    chosen = np.flatnonzero(actions == np.asarray(policy)[states])
    return np.linalg.solve(np.eye(model.n_states) - model.discount * P[chosen].toarray(), R[chosen])


def dense_optimum(model):
    """Textbook policy iteration, sharing no code with the solvers."""
    P, R, states, actions = model.to_sparse().to_arrays()
    sign, values = -1 if model.minimize else 1, np.zeros(model.n_states)
    for _ in range(1000):
        q = np.full((model.n_states, model.n_actions), -np.inf)
        q[states, actions] = sign * (R + model.discount * (P @ values))
        values, before = dense_worth(model, q.argmax(axis=1)), values
        if np.abs(values - before).max() <= 1e-12 * np.abs(values).max():
            return values
    raise AssertionError("the reference did not settle")


def run_python(code, cwd=None, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=cwd, env=os.environ | environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
