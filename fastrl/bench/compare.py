"""Setting two versions of fastrl side by side, and deciding whether the second has regressed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fastrl.bench.case import OURS, Case
from fastrl.bench.runner import Worker, measure

CLEARLY_SLOWER = 1.4  # between the best times of each side; noise alone seldom reaches it twice running


class Pairing(NamedTuple):
    name: str
    before: dict[str, Any]
    after: dict[str, Any]
    same_machine: bool = True

    @property
    def slowdown(self) -> float | None:
        timed = self.same_machine and "times" in self.before and "times" in self.after
        return min(self.after["times"]) / min(self.before["times"]) if timed else None

    @property
    def is_slower(self) -> bool:
        return (self.slowdown or 0) > CLEARLY_SLOWER

    def faults(self) -> list[str]:
        if self.after["status"] != "ok":
            absent_on_both = self.after["status"] == self.before["status"] == "missing"
            return [] if absent_on_both else [f"{self.after['status']}: {self.after['detail']}"]
        if self.before["status"] not in ("ok", "missing"):
            return [f"the baseline is {self.before['status']}: {self.before['detail']}"]
        earlier = self.before.get("work", {})
        grown = [
            f"{key} grew from {earlier[key]:,} to {n:,}"
            for key, n in self.after["work"].items()
            if n > earlier.get(key, n)
        ]
        return grown + ([f"{self.slowdown:.1f} times slower"] if self.is_slower else [])


def pair_results(before: dict[str, Any], after: dict[str, Any]) -> list[Pairing]:
    """Times from different machines say nothing, so then only the work is compared."""
    same = all(
        before["machine"].get(key) == after["machine"].get(key)
        for key in ("processor", "threads", "memory_bytes", "gpu")
    )
    shared = [name for name in after["cases"] if name in before["cases"]]
    old, new = ({name: side["cases"][name]["entries"][OURS] for name in shared} for side in (before, after))
    return [Pairing(name, old[name], new[name], same) for name in shared]


def pair_trees(
    cases: Sequence[Case], before: Path, after: Path, file: str | None, begin: Callable[[str], None]
) -> list[Pairing]:
    """Time both in turn. A case that looks slower is measured again, for longer and in new processes."""

    def measured(chosen: Sequence[Case], repeats: int) -> dict[str, Pairing]:
        pairings = {}
        with Worker(tree=before, cases_file=file) as old, Worker(tree=after, cases_file=file) as new:
            for case in chosen:
                begin(case.name)
                pairings[case.name] = Pairing(
                    case.name, **measure(case, {"before": old, "after": new}, repeats, 0.3 * repeats, None)
                )
        return pairings

    first = measured(cases, 4)
    return list((first | measured([case for case in cases if first[case.name].is_slower], 15)).values())
