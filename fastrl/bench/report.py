"""A page of tables and charts from files of results."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from fastrl.bench.charts import history_chart, ratio_chart, scaling_chart
from fastrl.bench.results import read_results
from fastrl.bench.tables import markdown, provenance
from fastrl.core.files import replacing
from fastrl.plot.figures import finish

_PROVENANCE = "where measured"  # the name of a section; that of a file has no spaces


def write_report(files: Sequence[Path], page: Path) -> list[Path]:
    """Update the tables in `page` and the charts beside it. Returns the files written."""
    by_file = {file: read_results(file.read_bytes(), file) for file in files}
    cases = {name: case for results in by_file.values() for name, case in results["cases"].items()}
    charts = {"ratios": ratio_chart(cases), "scaling": scaling_chart(cases), "history": history_chart(by_file)}

    text = page.read_text(encoding="utf-8") if page.exists() else "# Benchmarks\n"
    # It is said once where it holds for all the results, and otherwise under each file's tables.
    provenances = {provenance(results) for results in by_file.values()}
    is_one_run = len(provenances) == 1
    text = _with_section(text, _PROVENANCE, provenances.pop() if is_one_run else "")
    for file, results in by_file.items():
        tables = markdown(results) if is_one_run else f"{markdown(results)}\n{provenance(results)}"
        text = _with_section(text, re.sub(r"[^\w.]+", "-", file.stem), tables)

    written = [page]
    for name, chart in charts.items():
        if chart is None:
            continue
        link = f"figures/{page.stem}-{name}.png"
        image = page.parent / link
        image.parent.mkdir(exist_ok=True)
        finish(chart, image)
        written.append(image)
        if link not in text:
            text += f"\n![{name}]({link})\n"
    with replacing(page) as draft:
        draft.write_text(text, encoding="utf-8")
    return written


def _with_section(text: str, name: str, content: str) -> str:
    """Put `content` between the markers for `name`, or at the end. The user's own text is kept."""
    begin = f"<!-- results: {name} -->"
    end = f"<!-- end: {name} -->"
    section = f"{begin}\n\n{content}\n{end}"
    if begin not in text:
        return f"{text}\n{section}\n"
    before, _, after = text.partition(begin)
    if end in after:
        return before + section + after.partition(end)[2]
    return before + section + (after or "\n")
