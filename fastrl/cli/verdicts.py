"""What `fastrl bench compare` and `guard` print and write."""

from __future__ import annotations

import re

from fastrl.bench.compare import Pairing
from fastrl.bench.results import Record
from fastrl.bench.tables import format_ratio, format_seconds
from fastrl.cli.printing import print_json, print_table, printable


def print_pairings(pairings: list[Pairing], as_json: bool) -> None:
    if as_json:
        print_json([_pairing_json(pairing) for pairing in pairings])
    else:
        print_table(_rows(pairings), left=2)


def _rows(pairings: list[Pairing]) -> list[list[str]]:
    rows = [["case", "verdict", "best before", "best after", "after/before"]]
    for pairing in pairings:
        verdict = "; ".join(pairing.faults()) or "ok"
        rows.append([pairing.name, verdict, _best_time(pairing.before), _best_time(pairing.after), _ratio(pairing)])
    return rows


def pairings_as_markdown(pairings: list[Pairing], revision: str) -> str:
    def as_text(cell: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$#@!]", r"\\\g<0>", printable(cell))

    n_regressed = sum(bool(pairing.faults()) for pairing in pairings)
    header, *rows = _rows(sorted(pairings, key=lambda pairing: not pairing.faults()))
    table = [f"| {' | '.join(map(as_text, row))} |" for row in [header, ["---"] * len(header), *rows]]
    title = f"### {n_regressed} of {len(pairings)} cases regressed against {as_text(revision)}"
    return "\n".join([title, "", *table, ""])


def _pairing_json(pairing: Pairing) -> dict[str, object]:
    return pairing._asdict() | {"slowdown": pairing.slowdown, "faults": pairing.faults()}


def _best_time(record: Record) -> str:
    if "times" not in record:
        return record["status"]
    return format_seconds(min(record["times"]))


def _ratio(pairing: Pairing) -> str:
    if not pairing.same_machine:
        return "other machine"
    return format_ratio(pairing.slowdown) if pairing.slowdown else ""
