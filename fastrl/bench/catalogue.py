"""Finding cases: the built-in ones, or those of a user's file."""

from __future__ import annotations

import fnmatch
import importlib
import pkgutil
import runpy
import sys
from collections.abc import Sequence
from pathlib import Path

from fastrl.bench import suites
from fastrl.bench.case import Case
from fastrl.core.errors import ModelError


def load_cases(file: str | None = None) -> dict[str, Case]:
    if file is None:
        modules = (
            importlib.import_module(f"{suites.__name__}.{m.name}") for m in pkgutil.iter_modules(suites.__path__)
        )
        return {case.name: case for module in modules for case in module.CASES}
    sys.path.insert(0, str(Path(file).resolve(strict=True).parent))
    cases = runpy.run_path(file).get("CASES")
    if not isinstance(cases, list | tuple) or not all(isinstance(case, Case) for case in cases):
        raise ModelError(f"{file} must define CASES, a list of fastrl.bench.Case or fastrl.bench.model_case(...)")
    if len({case.name for case in cases}) < len(cases):
        raise ModelError(f"two cases in {file} have the same name")
    return {case.name: case for case in cases}


def select(cases: dict[str, Case], suite: str | None, only: Sequence[str] = ()) -> list[Case]:
    """The cases of a suite that match any pattern. With patterns and no suite, all suites count."""
    chosen = [case for case in cases.values() if (suite or "quick") in case.suites or (only and suite is None)]
    if only:
        chosen = [case for case in chosen if any(fnmatch.fnmatchcase(case.name, pattern) for pattern in only)]
    if not chosen:
        known = sorted({name for case in cases.values() for name in case.suites})
        raise ModelError(f"no case matches; the suites are {', '.join(known)}, and `fastrl bench list` shows the cases")
    return chosen
