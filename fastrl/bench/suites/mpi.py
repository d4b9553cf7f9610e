"""Two single-threaded ranks against one process. `mpiexec` must be on the path."""

from __future__ import annotations

import json
import subprocess
import sys
from functools import partial
from types import SimpleNamespace
from typing import Any

from fastrl.bench.case import Case, Entry, require_close
from fastrl.bench.suites.car_rental import REQUESTS, RETURNS
from fastrl.planning.solve import solve
from fastrl.problems import car_rental

_RULES = 159, 40, [8 * mean for mean in REQUESTS[:3]], [8 * mean for mean in RETURNS[:3]]
_PROGRAM = f"""
import json, resource, sys, fastrl
model = fastrl.problems.car_rental(*{_RULES})
solution = fastrl.solve(model, threads=1, device=sys.argv[1])
ends = [solution[model.state_labels[state]].value for state in (0, -1)]
print(json.dumps([ends, solution.backups, 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss]) + "\\n", end="")
"""


def _run(ranks: int, _: Any) -> Any:
    """Whole processes are timed, and the memory is that of the largest, the interpreter included."""
    command = ["mpiexec", "-n", str(ranks)] * (ranks > 1) + [
        sys.executable,
        "-P",
        "-c",
        _PROGRAM,
        "mpi" if ranks > 1 else "cpu",
    ]
    lines = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True).stdout.splitlines()
    ends, backups, peaks = zip(*map(json.loads, lines), strict=True)
    return SimpleNamespace(ends=ends[0], backups=backups[0], peak_bytes=max(peaks))


def _entry(ranks: int) -> Entry:
    return Entry(partial(_run, ranks), lambda truth, found: require_close(found.ends, truth, 2e-6), needs="mpi4py")


def _truth() -> Any:
    return solve(car_rental(*_RULES)).values[[0, -1]]


CASES = [
    Case(
        "MPI/two ranks, 3 sites of capacity 159",
        _truth,
        _entry(2),
        {"one process": _entry(1)},
        {"one process": 1.6},
        ("mpi",),
        160**3,
    )
]
