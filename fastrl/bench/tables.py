"""Results as text."""

from __future__ import annotations

import statistics
from typing import Any

from fastrl.bench.case import OURS
from fastrl.bench.results import best_rivals, ratios
from fastrl.core.memory import format_bytes


def format_seconds(seconds: float) -> str:
    value, unit = (seconds, "s") if seconds >= 0.9995 else (1e3 * seconds, "ms")
    return f"{value:.3g} {unit}" if value < 999 else f"{value:.0f} {unit}"


def format_ratio(ratio: float) -> str:
    return f"{ratio:.2f}×" if ratio < 9.995 else f"{ratio:.1f}×" if ratio < 99.95 else f"{ratio:,.0f}×"


def format_time(entry: dict[str, Any]) -> str:
    """The median, and half the range as a share of it."""
    if entry["status"] != "ok":
        return f"{entry['status']} ({entry['detail']})"
    spread = (max(entry["times"]) - min(entry["times"])) / 2 / entry["seconds"]
    return format_seconds(entry["seconds"]) + (f" ±{spread:.0%}" if len(entry["times"]) > 1 else "")


def format_rival(case: dict[str, Any], rival: str, brief: bool = False) -> str:
    entry, ratio, target = best_rivals(case).get(rival), ratios(case).get(rival), case["targets"].get(rival)
    if entry is None:
        return ""
    if ratio is None:
        return entry["status"] if brief and entry["status"] != "timed out" else format_time(entry)
    verdict = (
        ""
        if target is None
        else f" (target {target:.3g}×{'' if ratio >= target else ', **missed**' if brief else ', missed'})"
    )
    return format_ratio(ratio) + verdict


def markdown(results: dict[str, Any]) -> str:
    """A table for each group of cases, under a line on where they ran."""
    machine, groups = results["machine"], dict[str, dict[str, Any]]()
    for name, case in results["cases"].items():
        group, _, member = name.partition("/")
        groups.setdefault(group, {})[member or name] = case
    lines = []
    for group, cases in groups.items():
        rivals = list(dict.fromkeys(rival for case in cases.values() for rival in best_rivals(case)))
        rows = [[group, OURS, "Peak memory", "Backups", *rivals], ["---"] * (4 + len(rivals))]
        rows += [
            [name, *_ours(case), *(format_rival(case, r, brief=True) for r in rivals)] for name, case in cases.items()
        ]
        found = [[ratios(case)[rival] for case in cases.values() if rival in ratios(case)] for rival in rivals]
        if means := [
            f"{format_ratio(statistics.geometric_mean(f))} over {len(f)}" if len(f) > 4 else "" for f in found
        ]:
            rows += [["geometric mean", "", "", "", *means]] * any(means)
        kept = [column for column in range(len(rows[0])) if any(row[column] for row in rows[2:])]
        lines += ["| " + " | ".join(_escaped(row[column]) for column in kept) + " |" for row in rows] + [""]
    hardware = ", ".join(filter(None, [machine.get("gpu"), machine["processor"], f"{machine['threads']} threads"]))
    versions = ", ".join(
        f"{name} {version}" for name, version in machine["versions"].items() if name != "fastrl-solver"
    )
    return "\n".join([*lines, _escaped(f"Measured on {hardware}, with {versions}."), ""])


def _ours(case: dict[str, Any]) -> list[str]:
    entry = case["entries"][OURS]
    peak, backups = entry.get("peak_bytes", 0), entry.get("work", {}).get("backups")
    memory = format_bytes(peak) if peak > 2e7 else ""  # less than that is lost among reused pages
    if memory and case["states"] >= 10**6:
        memory += f" ({peak / case['states']:.0f} B a state)"
    return [format_time(entry), memory, "" if backups is None else f"{backups:,}"]


def _escaped(text: str) -> str:
    """Names come from users' files, and must not become markup."""
    return " ".join(text.split()).replace("|", r"\|").replace("<", "&lt;").replace("[", r"\[")
