"""The file of results: what it holds, writing and reading it, and the ratios in it."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Any, Required, TypedDict

from fastrl import ModelError
from fastrl.bench.case import OURS
from fastrl.core.files import replacing

FORMAT = 1


class Record(TypedDict, total=False):
    """How one contestant did on one case. It has measurements only if its status is "ok"."""

    status: Required[str]  # ok, missing, wrong, failed or timed out
    detail: str  # why it is not ok
    first_seconds: float  # of the first run, compiling included
    compile_seconds: float
    seconds: float  # the median of the times
    times: list[float]
    work: dict[str, int]  # iterations and backups, where the result counts them
    peak_bytes: int
    states: int  # of the result's model, or 0 if it has none


class CaseResult(TypedDict):
    """The first three are those of the `Case`."""

    states: int
    ladder: str
    targets: dict[str, float]
    entries: dict[str, Record]  # by contestant


class Results(TypedDict):
    format: int
    commit: str | None
    date: str
    machine: dict[str, Any]
    cases: dict[str, CaseResult]


def write_results(results: Results, path: Path) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")


def read_results(content: bytes, name: str | Path) -> Results:
    """`name` is what to call the content in an error."""
    try:
        results = json.loads(content)
    except ValueError:
        results = None
    match results:
        case {"format": version, "machine": _, "cases": dict()}:
            if version != FORMAT:
                raise ModelError(f"{name} has format {version}, but this fastrl reads format {FORMAT}; upgrade it")
            return results
    raise ModelError(f"{name} is not a result of `fastrl bench run`")


def by_group(cases: dict[str, CaseResult]) -> dict[str, dict[str, CaseResult]]:
    """Cases named "group/member", by group and then by member."""
    groups: dict[str, dict[str, CaseResult]] = {}
    for name, case in cases.items():
        group, _, member = name.partition("/")
        groups.setdefault(group, {})[member or name] = case
    return groups


def best_rivals(case: CaseResult) -> dict[str, Record]:
    """Each rival at its fastest correct setting. One with none shows why its last setting failed."""
    best: dict[str, Record] = {}
    for who, record in case["entries"].items():
        if who == OURS:
            continue
        rival = who.partition(":")[0]
        if rival not in best or _seconds(record) <= _seconds(best[rival]):
            best[rival] = record
    return best


def _seconds(record: Record) -> float:
    return record.get("seconds", math.inf)


def ratios(case: CaseResult) -> dict[str, float]:
    """Each rival's time over ours, where both have one."""
    ours = case["entries"][OURS].get("seconds")
    if not ours:
        return {}
    return {rival: record["seconds"] / ours for rival, record in best_rivals(case).items() if "seconds" in record}
