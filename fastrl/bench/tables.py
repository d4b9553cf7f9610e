"""Results as text."""

from __future__ import annotations

import statistics

from fastrl.bench.case import OURS
from fastrl.bench.results import CaseResult, Record, Results, best_rivals, by_group, ratios
from fastrl.core.memory import format_bytes

_LEAST_BYTES_SHOWN = 2e7  # less than that is lost among reused pages
_LEAST_STATES_FOR_RATE = 10**6  # to show bytes per state
_LEAST_RATIOS_FOR_MEAN = 5
_CARRIED = 1.2  # the factor by which one case may raise a mean unremarked


def format_seconds(seconds: float) -> str:
    """Three digits, with no exponent. The thresholds are where rounding would add a digit.

    >>> [format_seconds(seconds) for seconds in (0.01234, 0.9996, 1234.5)]
    ['12.3 ms', '1 s', '1234 s']
    """
    amount, unit = (seconds, "s") if seconds >= 0.9995 else (1e3 * seconds, "ms")
    if amount < 999:
        return f"{amount:.3g} {unit}"
    return f"{amount:.0f} {unit}"


def format_ratio(ratio: float) -> str:
    """About three digits."""
    if ratio < 9.995:
        return f"{ratio:.2f}×"
    if ratio < 99.95:
        return f"{ratio:.1f}×"
    return f"{ratio:,.0f}×"


def format_time(record: Record) -> str:
    """The median, and half the range as a share of it."""
    if record["status"] != "ok":
        return f"{record['status']} ({record['detail']})"
    median = format_seconds(record["seconds"])
    times = record["times"]
    if len(times) == 1:
        return median
    spread = (max(times) - min(times)) / 2 / record["seconds"]
    return f"{median} ±{spread:.0%}"


def format_rival(case: CaseResult, rival: str, in_markdown: bool = False) -> str:
    """The rival's time over ours, or why there is no ratio. A terminal is shown the target too."""
    record = best_rivals(case).get(rival)
    if record is None:
        return ""
    ratio = ratios(case).get(rival)
    if ratio is None:
        if in_markdown and record["status"] != "timed out":  # other details are too long for a cell
            return record["status"]
        return format_time(record)
    target = case["targets"].get(rival)
    if target is None or in_markdown:
        return format_ratio(ratio)
    verdict = f"target {target:.3g}×"
    if ratio < target:
        verdict += ", missed"
    return f"{format_ratio(ratio)} ({verdict})"


def markdown(results: Results) -> str:
    """A table for each group of cases."""
    tables = [_markdown_table(*_group_table(group, cases)) for group, cases in by_group(results["cases"]).items()]
    return "\n\n".join(tables) + "\n"


def _group_table(group: str, cases: dict[str, CaseResult]) -> tuple[list[str], list[list[str]]]:
    """The header and the rows."""
    rivals = list(dict.fromkeys(rival for case in cases.values() for rival in best_rivals(case)))
    header = [group, OURS, "Peak memory", "Backups", *rivals]
    rows = []
    for member, case in cases.items():
        theirs = [format_rival(case, rival, in_markdown=True) for rival in rivals]
        rows.append([member, *_our_cells(case), *theirs])
    means = [_mean_ratio(cases, rival) for rival in rivals]
    if any(means):
        rows.append(["geometric mean", "", "", "", *means])
    return header, rows


def _our_cells(case: CaseResult) -> list[str]:
    """Time, peak memory and backups."""
    record = case["entries"][OURS]
    peak = record.get("peak_bytes", 0)
    memory = ""
    if peak > _LEAST_BYTES_SHOWN:
        memory = format_bytes(peak)
        if case["states"] >= _LEAST_STATES_FOR_RATE:
            memory += f" ({peak / case['states']:.0f} B a state)"
    backups = record.get("work", {}).get("backups")
    return [format_time(record), memory, "" if backups is None else f"{backups:,}"]


def _mean_ratio(cases: dict[str, CaseResult], rival: str) -> str:
    """Where one case carries the mean, it is given without that one too."""
    found = {member: ratios(case)[rival] for member, case in cases.items() if rival in ratios(case)}
    if len(found) < _LEAST_RATIOS_FOR_MEAN:
        return ""
    mean = statistics.geometric_mean(found.values())
    text = f"{format_ratio(mean)} over {len(found)}"
    greatest = max(found, key=lambda member: found[member])
    mean_of_rest = statistics.geometric_mean(ratio for member, ratio in found.items() if member != greatest)
    if mean > _CARRIED * mean_of_rest:
        text += f"; {format_ratio(mean_of_rest)} without {greatest}"
    return text


def _markdown_table(header: list[str], rows: list[list[str]]) -> str:
    """Empty columns are left out."""
    columns = [column for column in range(len(header)) if any(row[column] for row in rows)]
    rule = ["---"] * len(header)
    lines = [" | ".join(_escaped(row[column]) for column in columns) for row in (header, rule, *rows)]
    return "\n".join(f"| {line} |" for line in lines)


def provenance(results: Results) -> str:
    """A line of Markdown on where they were measured."""
    machine = results["machine"]
    hardware = [machine.get("gpu"), machine["processor"], f"{machine['threads']} threads"]
    versions = [f"{name} {version}" for name, version in machine["versions"].items() if name != "fastrl-solver"]
    commit = f" at commit {results['commit']}" if results["commit"] else ""
    return _escaped(f"Measured{commit} on {', '.join(filter(None, hardware))}, with {', '.join(versions)}.") + "\n"


def _escaped(text: str) -> str:
    """Names come from users' files, and must not become markup."""
    return " ".join(text.split()).replace("|", r"\|").replace("<", "&lt;").replace("[", r"\[")
