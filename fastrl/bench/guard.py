"""The guard: the working tree against a baseline, on every case that either of them has."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from fastrl import ModelError
from fastrl.bench.case import Case, Entry
from fastrl.bench.catalogue import load_cases, select
from fastrl.bench.compare import Pairing, pair_versions
from fastrl.bench.revisions import extract, tree_of
from fastrl.bench.worker_handle import Version

Announce = Callable[[str], None]


def guard_fastrl(root: Path, revision: str, only: Sequence[str], announce: Announce) -> list[Pairing]:
    """Both sides run the baseline's definitions, so that shrinking or dropping a case hides nothing."""
    before = Version(tree_of(root, revision))
    after = Version(root, bench_from=tree_of(root, revision, "fastrl/bench"))
    earlier = before.suites_by_case()
    cases = _of_either(earlier, load_cases(), only)
    old_cases = [case for case in cases if case.name in earlier]
    new_cases = [case for case in cases if case.name not in earlier]
    return pair_versions(old_cases, before, after, announce) + pair_versions(new_cases, before, Version(root), announce)


def guard_repository(root: Path, revision: str, file: Path, only: Sequence[str], announce: Announce) -> list[Pairing]:
    """The user's cases state the user's models, so each side runs its own copy of the repository."""
    file = file.resolve(strict=True)
    if not file.is_relative_to(root):
        raise ModelError(f"{file} is not in the repository {root}")
    current = load_cases(str(file))
    with tempfile.TemporaryDirectory() as temporary:
        copy = Path(temporary)
        extract(root, revision, copy)
        folder = copy / Path.cwd().resolve().relative_to(root)
        old_file = copy / file.relative_to(root)
        folder.mkdir(parents=True, exist_ok=True)
        if not old_file.exists():  # the cases are new, and are tried on the old models
            old_file.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, old_file)
        before = Version(copy, str(old_file), folder=folder)
        cases = _of_either(before.suites_by_case(), current, only)
        return pair_versions(cases, before, Version(root, str(file)), announce)


def _of_either(earlier: dict[str, list[str]], current: dict[str, Case], only: Sequence[str]) -> list[Case]:
    """Outlines of the cases that either version has in its quick suite. Only their own processes run them."""
    nothing = Entry(run=lambda data: None, check=lambda data, result: None)
    outlines = {}
    for name in earlier | current:
        case = current.get(name)
        suites = (*earlier.get(name, ()), *(case.suites if case else ()))
        outlines[name] = Case(name, lambda: None, nothing, suites=suites, cold=bool(case and case.cold))
    return select(outlines, "quick", only)
