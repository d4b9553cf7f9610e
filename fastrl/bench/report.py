"""A page of tables and plots from files of results."""

from __future__ import annotations

import re
import statistics
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fastrl.bench.case import OURS
from fastrl.bench.results import ratios, read_results
from fastrl.bench.revisions import depth, past_versions
from fastrl.bench.tables import format_ratio, markdown
from fastrl.core.files import replacing
from fastrl.plot.figures import finish, new_figure, plain


def write_report(files: Sequence[Path], page: Path) -> list[Path]:
    """Put each file's tables between its markers in `page`, or at the end. Returns the files written."""
    results = {file: read_results(file.read_bytes(), file) for file in files}
    cases = {name: case for found in results.values() for name, case in found["cases"].items()}
    figures = {"ratios": _ratios(cases), "scaling": _scaling(cases), "history": _history(results)}
    text, written = page.read_text(encoding="utf-8") if page.exists() else "# Benchmarks\n", [page]
    for file, found in results.items():
        marker = re.sub(r"[^\w.]+", "-", file.stem)
        begin, end = f"<!-- results: {marker} -->", f"<!-- end: {marker} -->"
        before, marked, rest = text.partition(begin)
        after = rest.partition(end)[2] if end in rest else rest or "\n"
        text = before + ("" if marked else "\n") + f"{begin}\n{markdown(found)}{end}{after}"
    for name, figure in figures.items():
        if figure is not None:
            written.append(page.parent / "figures" / f"{page.stem}-{name}.png")
            written[-1].parent.mkdir(exist_ok=True)
            finish(figure, written[-1])
            link = f"figures/{written[-1].name}"
            text += "" if link in text else f"\n![{name}]({link})\n"
    with replacing(page) as draft:
        draft.write_text(text, encoding="utf-8")
    return written


def _ratios(cases: dict[str, Any]) -> Any:
    """One bar per case, against its fastest rival, for the group with the most comparisons."""
    groups: dict[str, list[tuple[str, str, float]]] = {}
    comparisons: Counter[str] = Counter()
    for name, case in cases.items():
        comparisons[name.partition("/")[0]] += len(found := ratios(case))
        if found:
            rival = min(found, key=lambda who: found[who])
            groups.setdefault(name.partition("/")[0], []).append((name.rpartition("/")[2], rival, found[rival]))
    if not groups:
        return None
    bars = sorted(groups[comparisons.most_common(1)[0][0]], key=lambda bar: bar[2])
    figure, (axes,) = new_figure(1)
    figure.set_size_inches(7, 1.2 + 0.3 * len(bars))
    drawn = axes.barh([plain(name) for name, _, _ in bars], [ratio - 1 for _, _, ratio in bars], left=1)
    axes.bar_label(drawn, [f"{format_ratio(ratio)} {plain(rival)}" for _, rival, ratio in bars], padding=3)
    axes.set(xscale="log", xlim=(min(1, bars[0][2] / 3 + 2 * (bars[0][2] > 1)), 3 * max(1, bars[-1][2])))
    axes.set(xlabel="the fastest correct rival's time over fastrl's")
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.xaxis.set_minor_formatter("")
    return figure


def _scaling(cases: dict[str, Any]) -> Any:
    ladders: dict[str, list[tuple[int, float]]] = {}
    for case in cases.values():
        if case["ladder"] and "seconds" in case["entries"][OURS]:
            ladders.setdefault(case["ladder"], []).append((case["states"], case["entries"][OURS]["seconds"]))
    if not ladders:
        return None
    figure, (axes,) = new_figure(1)
    for ladder, points in ladders.items():
        axes.loglog(*zip(*sorted(points), strict=True), "o-", label=plain(ladder))
    axes.set(xlabel="states", ylabel="seconds to build, solve and prove")
    axes.legend()
    return figure


def _history(results: dict[Path, Any]) -> Any:
    """Ratios to rivals in the same run, since times from different machines cannot be compared."""
    curves: dict[str, dict[str, float]] = {}
    order: dict[str, tuple[str, int]] = {}
    for file, current in results.items():
        for found in [*(read_results(content, file) for content in past_versions(file)), current]:
            commit, groups = found["commit"] or found["date"], dict[str, list[float]]()
            for name, case in found["cases"].items():
                groups.setdefault(name.partition("/")[0], []).extend(
                    r for who, r in ratios(case).items() if who in case["targets"]
                )
            for group, found_ratios in groups.items():
                if found_ratios:
                    curves.setdefault(group, {})[commit] = statistics.geometric_mean(found_ratios)
                    order.setdefault(commit, (found["date"], depth(file.parent, commit)))
    if not curves:
        return None
    figure, (axes,) = new_figure(1)
    figure.set_size_inches(7.5, 4.4)
    commits = sorted(order, key=lambda commit: order[commit])
    for index, (group, curve) in enumerate(curves.items()):
        axes.semilogy(
            [commits.index(c) for c in curve], list(curve.values()), "os^"[index // 10 % 3] + "-", label=plain(group)
        )
    axes.set_xticks(range(len(commits)), commits, rotation=45)
    axes.set(xlabel="commit measured", ylabel="rivals' time over fastrl's, geometric mean")
    figure.legend(loc="outside right upper", fontsize="small")
    return figure
