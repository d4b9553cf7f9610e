"""`fastrl bench`. The harness is imported only when it is used."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from fastrl.cli.common import Json, check_destinations, print_json, print_table, printable
from fastrl.core.errors import ModelError
from fastrl.core.progress import progress_bar

if TYPE_CHECKING:
    from fastrl.bench.case import Case
    from fastrl.bench.compare import Pairing

app = typer.Typer(help="Measure speed, and guard it.", rich_markup_mode=None)

BASELINE = "benchmarks/BASELINE"
Suite = Annotated[str | None, Option(help="quick (the default), full, cuda or mpi.")]
Only = Annotated[list[str] | None, Option(help="Only the cases that match this pattern, such as 'yardstick/*'.")]
CasesFile = Annotated[str | None, Option("--cases", help="A Python file that defines CASES.", metavar="FILE")]


def _select(file: str | None, suite: str | None, only: list[str] | None) -> list[Case]:
    from fastrl.bench.catalogue import load_cases, select

    return select(load_cases(file), suite, only or ())


@app.command("list")
def list_cases(file: CasesFile = None, as_json: Json = False) -> None:
    """Show the cases and their suites."""
    suites = {case.name: case.suites for case in _select(file, None, ["*"])}
    if as_json:
        print_json(suites)
    else:
        print_table([[name, ", ".join(names)] for name, names in suites.items()], left=2)


@app.command()
def run(
    suite: Suite = None,
    only: Only = None,
    file: CasesFile = None,
    peers: Annotated[bool, Option("--peers", help="Time the rivals too, in turn with fastrl.")] = False,
    repeats: Annotated[int, Option(min=1, help="Timed runs of each; slow ones get fewer.")] = 5,
    timeout: Annotated[float, Option(min=0.001, help="Seconds allowed for one run of a rival.")] = 60,
    out: Annotated[Path | None, Option(help="Write the results to this JSON file.", metavar="FILE")] = None,
    as_json: Json = False,
) -> None:
    """Time a suite. Every answer is checked before its time counts."""
    from fastrl.bench.case import OURS
    from fastrl.bench.results import best_rivals, run_cases, write_results
    from fastrl.bench.tables import format_rival, format_time

    check_destinations(out)
    cases = _select(file, suite, only)
    width = max(len(case.name) for case in cases)

    def show(name: str, case: Any) -> None:
        rivals = "; ".join(f"{rival} {format_rival(case, rival)}" for rival in best_rivals(case))
        if not as_json:
            print(printable(f"{name:{width}}  {format_time(case['entries'][OURS]):14}  {rivals}").rstrip(), flush=True)

    results = run_cases(cases, file, peers, repeats, timeout, show)
    if out is not None:
        write_results(results, out)
    if as_json:
        print_json(results)
    if any(case["entries"][OURS]["status"] not in ("ok", "missing") for case in results["cases"].values()):
        raise typer.Exit(1)


@app.command()
def compare(
    before: Annotated[str, Argument(help="A file of results, or a git revision.")],
    after: Annotated[str | None, Argument(help="Likewise; by default, the working tree.")] = None,
    suite: Suite = None,
    only: Only = None,
    file: CasesFile = None,
    check: Annotated[bool, Option("--check", help="Exit with status 1 if the second has regressed.")] = False,
    as_json: Json = False,
) -> None:
    """Set two results side by side, or time two revisions in turn."""
    from fastrl.bench.compare import pair_results, pair_trees
    from fastrl.bench.results import read_results
    from fastrl.bench.revisions import checkout_root, tree_of

    if Path(before).is_file() or before.endswith(".json"):
        if after is None:
            raise ModelError("a file of results can be compared only with another such file")
        pairings = pair_results(*(read_results(Path(name).read_bytes(), name) for name in (before, after)))
    else:
        root = checkout_root()
        trees = tree_of(root, before), root if after is None else tree_of(root, after)
        with progress_bar("Timing") as report:
            pairings = pair_trees(_select(file, suite, only), *trees, file, lambda name: report(None, name))
    if not any("work" in pairing.before for pairing in pairings):
        raise ModelError("the two have no measured case in common")
    _print_pairings(pairings, as_json)
    if check and any(pairing.faults() for pairing in pairings):
        raise typer.Exit(1)


@app.command()
def guard(only: Only = None, as_json: Json = False) -> None:
    """Fail if the working tree does more work, or is clearly slower, than the baseline commit."""
    from fastrl.bench.revisions import checkout_root, last_change

    try:
        compare(last_change(checkout_root(), BASELINE), None, "quick", only, None, True, as_json)
    except typer.Exit:
        typer.echo(f"fastrl: speed has regressed; if that is deliberate, see {BASELINE}", err=True)
        raise


def _print_pairings(pairings: list[Pairing], as_json: bool) -> None:
    from fastrl.bench.tables import format_ratio, format_seconds

    if as_json:
        print_json(
            [{**pairing._asdict(), "slowdown": pairing.slowdown, "faults": pairing.faults()} for pairing in pairings]
        )
        return
    rows = [["case", "verdict", "best before", "best after", "after/before"]]
    for pairing in pairings:
        times = [
            format_seconds(min(side["times"])) if "times" in side else side["status"]
            for side in (pairing.before, pairing.after)
        ]
        ratio = format_ratio(pairing.slowdown) if pairing.slowdown else "" if pairing.same_machine else "other machine"
        rows.append([pairing.name, "; ".join(pairing.faults()) or "ok", *times, ratio])
    print_table(rows, left=2)


@app.command()
def report(
    results: Annotated[
        list[Path] | None, Argument(help="Files of results, or folders of them; by default bench_results.")
    ] = None,
    page: Annotated[Path, Option(help="The Markdown page to write or update.", metavar="FILE")] = Path("benchmarks.md"),
    as_json: Json = False,
) -> None:
    """Write tables, and plots of ratios to peers, time against size, and speed across commits."""
    from fastrl.bench.report import write_report

    check_destinations(page)
    given = results or [Path("bench_results")]
    files = [file for path in given for file in (sorted(path.glob("*.json")) if path.is_dir() else [path])]
    if not files:
        raise ModelError(f"there are no results in {given[0]}; make some with: fastrl bench run --out FILE.json")
    written = [str(path) for path in write_report(files, page)]
    if as_json:
        print_json({"written": written})
    else:
        print("\n".join(f"Wrote {path}" for path in written))
