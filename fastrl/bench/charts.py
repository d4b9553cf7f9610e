"""The charts of a report. Each function returns None where it has nothing to draw."""

from __future__ import annotations

import statistics
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fastrl.bench.case import OURS
from fastrl.bench.results import CaseResult, Results, by_group, ratios, read_results
from fastrl.bench.revisions import depth, past_versions
from fastrl.bench.tables import format_ratio
from fastrl.plot.figures import new_figure, plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLOURS_IN_CYCLE = 10  # matplotlib's; after that, curves differ by their marker
_MARKERS = "os^"


class _Bar(NamedTuple):
    case: str
    rival: str
    ratio: float


def ratio_chart(cases: dict[str, CaseResult]) -> Figure | None:
    """One bar per case, against its fastest rival, for the group with the most comparisons."""
    group = max(by_group(cases).values(), key=_count_comparisons, default={})
    bars = []
    for member, case in group.items():
        by_rival = ratios(case)
        if by_rival:
            rival = min(by_rival, key=lambda name: by_rival[name])
            bars.append(_Bar(member.rpartition("/")[2], rival, by_rival[rival]))
    if not bars:
        return None
    bars.sort(key=lambda bar: bar.ratio)

    figure, (panel,) = new_figure(1)
    figure.set_size_inches(7, 1.2 + 0.3 * len(bars))
    drawn = panel.barh([plain(bar.case) for bar in bars], [bar.ratio - 1 for bar in bars], left=1)
    panel.bar_label(drawn, [f"{format_ratio(bar.ratio)} {plain(bar.rival)}" for bar in bars], padding=3)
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
    curves: dict[str, dict[str, float]] = defaultdict(dict)  # by group and commit
    ages: dict[str, tuple[str, int]] = {}  # by commit: the date, and the depth to order one day's
    for file, current in by_file.items():
        earlier = [read_results(content, file) for content in past_versions(file)]
        for results in (*earlier, current):
            commit = results["commit"] or results["date"]
            for group, cases in by_group(results["cases"]).items():
                targeted = _targeted_ratios(cases)
                if targeted:
                    curves[group][commit] = statistics.geometric_mean(targeted)
                    ages.setdefault(commit, (results["date"], depth(file.parent, commit)))
    if not curves:
        return None

    figure, (panel,) = new_figure(1)
    figure.set_size_inches(7.5, 4.4)
    commits = sorted(ages, key=lambda commit: ages[commit])
    for index, (group, curve) in enumerate(curves.items()):
        marker = _MARKERS[index // _COLOURS_IN_CYCLE % len(_MARKERS)]
        positions = [commits.index(commit) for commit in curve]
        panel.semilogy(positions, list(curve.values()), f"{marker}-", label=plain(group))
    panel.set_xticks(range(len(commits)), commits, rotation=45)
    panel.set(xlabel="commit measured", ylabel="rivals' time over fastrl's, geometric mean")
    figure.legend(loc="outside right upper", fontsize="small")
    return figure


def _targeted_ratios(cases: dict[str, CaseResult]) -> list[float]:
    """The ratios to those rivals that have a target."""
    return [ratio for case in cases.values() for rival, ratio in ratios(case).items() if rival in case["targets"]]
