"""Two single-threaded ranks against one process. `mpiexec` must be on the path."""

from __future__ import annotations

import json
import subprocess
import sys
from typing import NamedTuple

from fastrl import problems, solve
from fastrl.bench.case import TOLERANCE, Case, Entry, require_close
from fastrl.bench.suites.car_rental import REQUESTS, RETURNS, Rules
from fastrl.core.arrays import Floats

_RULES = Rules(
    capacity=159,
    max_move=40,
    requests=[8 * mean for mean in REQUESTS[:3]],
    returns=[8 * mean for mean in RETURNS[:3]],
)

# Each rank prints a `_Report`, in one write so that their lines do not mix.
_PROGRAM = f"""
import json, resource, sys, fastrl
model = fastrl.problems.car_rental(*{tuple(_RULES)})
solution = fastrl.solve(model, threads=1, device=sys.argv[1])
ends = [solution[model.state_labels[state]].value for state in (0, -1)]
peak_bytes = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
sys.stdout.write(json.dumps([ends, solution.backups, peak_bytes]) + "\\n")
"""


class _Report(NamedTuple):
    ends: list[float]  # the values of the first and the last state
    backups: int
    peak_bytes: int


def _run(ranks: int) -> _Report:
    """Whole processes are timed, and the memory is that of the largest, the interpreter included."""
    python = [sys.executable, "-P", "-c", _PROGRAM]
    command = [*python, "cpu"] if ranks == 1 else ["mpiexec", "-n", str(ranks), *python, "mpi"]
    output = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True).stdout
    reports = [_Report(*json.loads(line)) for line in output.splitlines()]
    return reports[0]._replace(peak_bytes=max(report.peak_bytes for report in reports))


def _entry(ranks: int) -> Entry:
    return Entry(
        run=lambda _: _run(ranks),
        check=lambda truth, report: require_close(report.ends, truth, 2 * TOLERANCE),
        needs="mpi4py",
    )


def _true_ends() -> Floats:
    return solve(problems.car_rental(*_RULES)).values[[0, -1]]


CASES = [
    Case(
        "MPI/two ranks, 3 sites of capacity 159",
        data=_true_ends,
        ours=_entry(2),
        rivals={"one process": _entry(1)},
        targets={"one process": 1.6},
        suites=("mpi",),
        states=_RULES.n_states,
    )
]
