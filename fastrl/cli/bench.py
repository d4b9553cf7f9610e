"""`fastrl bench`."""

from __future__ import annotations

import contextlib
import os
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from fastrl import ModelError
from fastrl.bench.case import MODELS_VARIABLE, OURS
from fastrl.bench.catalogue import load_cases, select
from fastrl.bench.compare import pair_results, pair_versions
from fastrl.bench.guard import guard_fastrl, guard_repository
from fastrl.bench.report import write_report
from fastrl.bench.results import CaseResult, best_rivals, read_results, write_results
from fastrl.bench.revisions import checkout_root, last_change, tree_of
from fastrl.bench.runner import run_cases
from fastrl.bench.tables import format_rival, format_time
from fastrl.bench.worker_handle import Version
from fastrl.cli.options import Json, check_writable
from fastrl.cli.printing import print_json, print_table, printable
from fastrl.cli.verdicts import pairings_as_markdown, print_pairings
from fastrl.core.files import replacing
from fastrl.core.progress import progress_bar

BASELINE = "benchmarks/BASELINE"

Suite = Annotated[str | None, Option(help="quick (the default), full, cuda or mpi.")]
Only = Annotated[list[str] | None, Option(help="Only the cases that match this pattern, such as 'yardstick/*'.")]
CasesFile = Annotated[str | None, Option("--cases", help="A Python file that defines CASES.", metavar="FILE")]
_MODELS_HELP = "Holds the verification models, which do not come with fastrl."
_BASELINE_HELP = f"A git revision; by default, the last that changed {BASELINE}."
_RESULTS_HELP = "Files of results, or folders of them; by default bench_results."

_group = typer.Typer(help="Measure speed, and guard it.", rich_markup_mode=None)


def add_command(app: typer.Typer, arguments: list[str]) -> None:
    app.add_typer(_group, name="bench")


@_group.command("list")
def list_cases(file: CasesFile = None, as_json: Json = False) -> None:
    """Show the cases and their suites."""
    with contextlib.redirect_stdout(sys.stderr):  # a file of cases may print
        suites = {case.name: case.suites for case in select(load_cases(file), None, ["*"])}
    if as_json:
        print_json(suites)
    else:
        print_table([[name, ", ".join(names)] for name, names in suites.items()], left=2)


@_group.command()
def run(
    suite: Suite = None,
    only: Only = None,
    file: CasesFile = None,
    peers: Annotated[bool, Option("--peers", help="Time the rivals too, in turn with fastrl.")] = False,
    repeats: Annotated[int, Option(min=1, help="Timed runs of each; slow ones get fewer.")] = 5,
    timeout: Annotated[float, Option(min=0.001, help="Seconds allowed for one run of a rival.")] = 60,
    out: Annotated[Path | None, Option(help="Write the results to this JSON file.", metavar="FILE")] = None,
    models: Annotated[Path | None, Option(help=_MODELS_HELP, metavar="FOLDER", exists=True, file_okay=False)] = None,
    as_json: Json = False,
) -> None:
    """Time a suite. Every answer is checked before its time counts."""
    if models is not None:
        os.environ[MODELS_VARIABLE] = str(models.resolve())  # for the contestants' processes
    check_writable(out)
    cases = select(load_cases(file), suite, only or ())
    width = max(len(case.name) for case in cases)

    def show(name: str, case: CaseResult) -> None:
        if as_json:
            return
        ours = format_time(case["entries"][OURS])
        rivals = "; ".join(f"{rival} {format_rival(case, rival)}" for rival in best_rivals(case))
        print(printable(f"{name:{width}}  {ours:14}  {rivals}").rstrip(), flush=True)

    results = run_cases(cases, file, peers, repeats, timeout, show)
    if out is not None:
        write_results(results, out)
    if as_json:
        print_json(results)
    statuses = {case["entries"][OURS]["status"] for case in results["cases"].values()}
    if statuses - {"ok", "missing"}:
        raise typer.Exit(1)


@_group.command()
def compare(
    before: Annotated[str, Argument(help="A file of results, or a git revision of fastrl.")],
    after: Annotated[str | None, Argument(help="Likewise; by default, the working tree.")] = None,
    suite: Suite = None,
    only: Only = None,
    file: CasesFile = None,
    check: Annotated[bool, Option("--check", help="Exit with status 1 if the second has regressed.")] = False,
    as_json: Json = False,
) -> None:
    """Set two results side by side, or time two revisions in turn."""
    if Path(before).is_file() or before.endswith(".json"):
        if after is None:
            raise ModelError("a file of results can be compared only with another such file")
        old_results = read_results(Path(before).read_bytes(), before)
        new_results = read_results(Path(after).read_bytes(), after)
        pairings = pair_results(old_results, new_results)
    else:
        root = checkout_root()
        old_tree = tree_of(root, before)
        new_tree = root if after is None else tree_of(root, after)
        cases = select(load_cases(file), suite, only or ())
        with progress_bar("Timing") as report:
            versions = Version(old_tree, file), Version(new_tree, file)
            pairings = pair_versions(cases, *versions, partial(report, None))
    if not any("work" in pairing.before for pairing in pairings):
        raise ModelError("the two have no measured case in common")
    print_pairings(pairings, as_json)
    if check and any(pairing.faults() for pairing in pairings):
        raise typer.Exit(1)


@_group.command()
def guard(
    file: CasesFile = None,
    baseline: Annotated[str | None, Option(help=_BASELINE_HELP, metavar="REV")] = None,
    only: Only = None,
    summary: Annotated[Path | None, Option(help="Write the verdicts as Markdown.", metavar="FILE")] = None,
    as_json: Json = False,
) -> None:
    """Fail if the working tree does more work than the baseline, or takes clearly more time or memory."""
    check_writable(summary)
    _write_summary(summary, "### The guard did not finish\n")  # an earlier verdict must not stand for this one
    root = checkout_root()
    revision = baseline or last_change(root, BASELINE)
    with progress_bar("Timing") as report:
        announce = partial(report, None)
        if file is None:
            pairings = guard_fastrl(root, revision, only or (), announce)
        else:
            pairings = guard_repository(root, revision, Path(file), only or (), announce)
    print_pairings(pairings, as_json)
    _write_summary(summary, pairings_as_markdown(pairings, revision))
    if any(pairing.faults() for pairing in pairings):
        advice = "" if baseline else f"; if that is deliberate, see {BASELINE}"
        typer.echo(f"fastrl: a case has regressed, or cannot be run{advice}", err=True)
        raise typer.Exit(1)


def _write_summary(path: Path | None, text: str) -> None:
    if path is not None:
        with replacing(path) as draft:
            draft.write_text(text, encoding="utf-8")


@_group.command()
def report(
    results: Annotated[list[Path] | None, Argument(help=_RESULTS_HELP)] = None,
    page: Annotated[Path, Option(help="The Markdown page to write or update.", metavar="FILE")] = Path("benchmarks.md"),
    as_json: Json = False,
) -> None:
    """Write tables, and plots of ratios to peers, time against size, and speed across commits."""
    check_writable(page)
    sources = results or [Path("bench_results")]
    files = []
    for source in sources:
        files += sorted(source.glob("*.json")) if source.is_dir() else [source]
    if not files:
        raise ModelError(f"there are no results in {sources[0]}; make some with: fastrl bench run --out FILE.json")
    written = [str(path) for path in write_report(files, page)]
    if as_json:
        print_json({"written": written})
    else:
        print("\n".join(f"Wrote {path}" for path in written))
