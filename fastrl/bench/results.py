"""The file of results: running a suite to make one, and reading one back."""

from __future__ import annotations

import contextlib
import datetime
import importlib.metadata
import json
import platform
import re
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import psutil

from fastrl.bench.case import OURS, Case
from fastrl.bench.revisions import current_commit
from fastrl.bench.runner import HERE, Worker, measure
from fastrl.core.errors import ModelError
from fastrl.core.files import replacing
from fastrl.core.threads import Team

FORMAT = 1
_PACKAGES = "fastrl-solver numba numpy scipy quantecon mdpsolver pymdptoolbox stormpy mdpax jax pandas numba-cuda"


def run_cases(
    cases: Sequence[Case], file: str | None, peers: bool, repeats: int, timeout: float, done: Callable[[str, Any], None]
) -> dict[str, Any]:
    results = {
        "format": FORMAT,
        "commit": current_commit(HERE),
        "date": str(datetime.date.today()),
        "machine": machine(),
    }
    measured = {}
    with Worker(cases_file=file) as ours:
        for case in cases:
            with contextlib.ExitStack() as stack:
                rivals = [who for who, entry in case.rivals.items() if peers or not entry.peer]
                workers = {OURS: ours} | {who: stack.enter_context(Worker(who, cases_file=file)) for who in rivals}
                entries = measure(case, workers, repeats, 1.5 * repeats, timeout)
            facts = {"states": case.states, "ladder": case.ladder, "targets": dict(case.targets)}
            measured[case.name] = facts | {"entries": entries}
            done(case.name, measured[case.name])
    return results | {"cases": measured}


def machine() -> dict[str, Any]:
    facts: dict[str, Any] = {"processor": platform.processor() or platform.machine(), "system": platform.system()}
    with contextlib.suppress(OSError, IndexError):
        facts["processor"] = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        facts["gpu"] = subprocess.run(query, capture_output=True, text=True, check=True).stdout.strip()
    versions = {"python": platform.python_version()}
    for package in _PACKAGES.split():
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    return facts | {"threads": Team().threads, "memory_bytes": psutil.virtual_memory().total, "versions": versions}


def write_results(results: dict[str, Any], path: Path) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")


def read_results(content: bytes, name: object) -> dict[str, Any]:
    try:
        results = json.loads(content)
        version, _, _ = results["format"], results["machine"], results["cases"].items()
    except (ValueError, TypeError, KeyError, AttributeError):
        raise ModelError(f"{name} is not a result of `fastrl bench run`") from None
    if version != FORMAT:
        raise ModelError(f"{name} has format {version}, but this fastrl reads format {FORMAT}; upgrade it")
    return dict(results)


def best_rivals(case: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Each rival at its fastest correct setting, or with why it has none."""
    best: dict[str, dict[str, Any]] = {}
    for who, entry in sorted(case["entries"].items(), key=lambda item: -item[1].get("seconds", float("inf"))):
        if who != OURS:
            best[who.partition(":")[0]] = entry
    return {
        rival: best[rival] for rival in dict.fromkeys(who.partition(":")[0] for who in case["entries"]) if rival in best
    }


def ratios(case: dict[str, Any]) -> dict[str, float]:
    """Each rival's time over ours."""
    ours = case["entries"][OURS].get("seconds")
    return {rival: entry["seconds"] / ours for rival, entry in best_rivals(case).items() if ours and "seconds" in entry}
