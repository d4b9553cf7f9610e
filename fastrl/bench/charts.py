"""The charts of a report. Each function returns None where it has nothing to draw."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from fastrl.bench.case import OURS
from fastrl.bench.results import CaseResult, Results, best_rivals, by_group, ratios, read_results
from fastrl.bench.revisions import depth, past_versions
from fastrl.bench.tables import format_ratio
from fastrl.plot.figures import new_figure, plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HISTORY_COLUMNS = 4

_Ratios: TypeAlias = dict[tuple[str, str], float]  # by case and rival


class _Bar(NamedTuple):
    case: str
    rival: str
    ratio: float


def ratio_chart(cases: dict[str, CaseResult]) -> Figure | None:
    """One bar per case, against its fastest rival. Of the cases with the same rivals, it takes the most compared."""
    by_rivals: dict[frozenset[str], dict[str, CaseResult]] = defaultdict(dict)
    for name, case in cases.items():
        by_rivals[frozenset(best_rivals(case))][name] = case
    bars = []
    for member, case in max(by_rivals.values(), key=_count_comparisons, default={}).items():
        by_rival = ratios(case)
        if by_rival:
            rival = min(by_rival, key=lambda name: by_rival[name])
            bars.append(_Bar(member.rpartition("/")[2], rival, by_rival[rival]))
    if not bars:
        return None
    bars.sort(key=lambda bar: bar.ratio)

    figure, (panel,) = new_figure(1)
    figure.set_size_inches(8, 1 + 0.17 * len(bars))
    drawn = panel.barh([plain(bar.case) for bar in bars], [bar.ratio - 1 for bar in bars], left=1)
    panel.bar_label(drawn, [f"{format_ratio(bar.ratio)} {plain(bar.rival)}" for bar in bars], padding=3, size=8)
    panel.tick_params(labelsize=8)
    panel.set_ylim(-0.7, len(bars) - 0.3)
    # Bars start from 1. A factor of 3 beyond their ends leaves room for the labels.
    left = 1 if bars[0].ratio > 1 else bars[0].ratio / 3
    right = 3 * max(1, bars[-1].ratio)
    panel.set(xscale="log", xlim=(left, right), xlabel="the fastest correct rival's time over fastrl's")
    panel.xaxis.set_major_formatter("{x:g}×")
    panel.xaxis.set_minor_formatter("")
    return figure


def _count_comparisons(cases: dict[str, CaseResult]) -> int:
    return sum(len(ratios(case)) for case in cases.values())


def scaling_chart(cases: dict[str, CaseResult]) -> Figure | None:
    """Our time against the number of states, with a curve per ladder."""
    ladders = defaultdict(list)
    for case in cases.values():
        ours = case["entries"][OURS]
        if case["ladder"] and "seconds" in ours:
            ladders[case["ladder"]].append((case["states"], ours["seconds"]))
    if not ladders:
        return None
    figure, (panel,) = new_figure(1)
    for ladder, points in ladders.items():
        states, seconds = zip(*sorted(points), strict=True)
        panel.loglog(states, seconds, "o-", label=plain(ladder))
    panel.set(xlabel="states", ylabel="seconds to build, solve and prove")
    panel.legend()
    return figure


def history_chart(by_file: dict[Path, Results]) -> Figure | None:
    """Each group across commits, by its ratios to rivals: times from different machines say nothing."""
    found: dict[str, dict[str, _Ratios]] = defaultdict(dict)  # by group and commit
    ages: dict[str, tuple[str, int]] = {}  # by commit: the date, and the depth to order one day's
    for file, current in by_file.items():
        earlier = [read_results(content, file) for content in past_versions(file)]
        for results in (*earlier, current):
            commit = results["commit"] or results["date"]
            ages.setdefault(commit, (results["date"], depth(file.parent, commit)))
            for group, cases in by_group(results["cases"]).items():
                found[group][commit] = _targeted_ratios(cases)
    histories = {group: _history(by_commit) for group, by_commit in found.items()}
    curves = {group: history for group, history in histories.items() if history}
    if not curves:
        return None

    drawn = [commit for commit in ages if any(commit in curve for curve in curves.values())]
    commits = sorted(drawn, key=lambda commit: ages[commit])  # ties keep the order in which they were read
    return _history_panels(curves, commits)


def _history_panels(curves: dict[str, dict[str, float]], commits: list[str]) -> Figure:
    n_columns = min(len(curves), _HISTORY_COLUMNS)
    n_rows = math.ceil(len(curves) / n_columns)
    figure, _ = new_figure(1)
    figure.clear()
    figure.set_size_inches(1 + 2.1 * n_columns, 1.5 + 1.1 * n_rows)
    for place, (group, curve) in enumerate(curves.items()):
        panel = figure.add_subplot(n_rows, n_columns, place + 1)
        positions = sorted(map(commits.index, curve))
        panel.plot(positions, [curve[commits[position]] for position in positions], "o-", markersize=4)
        panel.set(xlim=(-0.5, len(commits) - 0.5), ylim=(0, 1.2 * max(curve.values())))
        panel.set_title(plain(group), fontsize="medium")
        panel.set_xticks(range(len(commits)), commits, rotation=90)
        panel.tick_params(labelsize="small", labelbottom=place + n_columns >= len(curves))
        panel.yaxis.set_major_formatter("{x:g}×")
    figure.supxlabel("commit measured", fontsize="medium")
    figure.supylabel("rivals' time over fastrl's", fontsize="medium")
    return figure


def _targeted_ratios(cases: dict[str, CaseResult]) -> _Ratios:
    """The ratios to those rivals that have a target."""
    return {
        (member, rival): ratio
        for member, case in cases.items()
        for rival, ratio in ratios(case).items()
        if rival in case["targets"]
    }


def _history(by_commit: dict[str, _Ratios]) -> dict[str, float]:
    """The mean of the cases that every commit measured, so that a new case shows as no change. Empty if it has none."""
    measured = {commit: found for commit, found in by_commit.items() if found}
    if len(measured) < 2:
        return {}
    common = set.intersection(*map(set, measured.values()))
    if not common:
        return {}
    return {commit: statistics.geometric_mean(found[key] for key in common) for commit, found in measured.items()}
