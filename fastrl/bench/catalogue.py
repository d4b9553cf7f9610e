"""Finding cases: the built-in ones, or those of a user's file."""

from __future__ import annotations

import importlib
import pkgutil
import runpy
import sys
import traceback
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from fastrl import ModelError
from fastrl.bench import suites
from fastrl.bench.case import Case


def load_cases(file: str | None = None) -> dict[str, Case]:
    """The cases by name: those of `file`, or the built-in ones."""
    cases = _built_in_cases() if file is None else _cases_in_file(file)
    return {case.name: case for case in cases}


def _built_in_cases() -> list[Case]:
    cases = []
    for module in pkgutil.iter_modules(suites.__path__):
        cases += importlib.import_module(f"{suites.__name__}.{module.name}").CASES
    return cases


def _cases_in_file(file: str) -> Sequence[Case]:
    sys.path.insert(0, str(Path(file).resolve(strict=True).parent))  # as a script, it may import its neighbours
    try:
        cases = runpy.run_path(file).get("CASES")
    except Exception as error:
        *_, frame = traceback.extract_tb(error.__traceback__)
        place = "" if isinstance(error, SyntaxError) else f" ({frame.filename}, line {frame.lineno})"
        raise ModelError(f"{file} cannot be run: {type(error).__name__}: {error}{place}") from error
    if not isinstance(cases, list | tuple) or not all(isinstance(case, Case) for case in cases):
        raise ModelError(f"{file} must define CASES, a list of fastrl.bench.Case or fastrl.bench.model_case(...)")
    if len({case.name for case in cases}) < len(cases):
        raise ModelError(f"two cases in {file} have the same name")
    return cases


def select(cases: dict[str, Case], suite: str | None, only: Sequence[str] = ()) -> list[Case]:
    """The cases of a suite that match any pattern. With patterns and no suite, all suites count."""
    chosen = list(cases.values())
    if suite is not None or not only:
        chosen = [case for case in chosen if (suite or "quick") in case.suites]
    if only:
        chosen = [case for case in chosen if any(fnmatchcase(case.name, pattern) for pattern in only)]
    if not chosen:
        known = sorted({name for case in cases.values() for name in case.suites})
        raise ModelError(f"no case matches; the suites are {', '.join(known)}, and `fastrl bench list` shows the cases")
    return chosen
