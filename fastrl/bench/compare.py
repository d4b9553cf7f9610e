"""Setting two versions of fastrl side by side, and deciding whether the second has regressed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from fastrl.bench.case import OURS, Case
from fastrl.bench.results import Record, Results
from fastrl.bench.runner import measure
from fastrl.bench.worker_handle import Worker

# The ratio of the two sides' best times. Noise alone seldom reaches it twice running.
CLEARLY_SLOWER = 1.4

_FIRST_REPEATS = 4
_CONFIRMING_REPEATS = 15
_SECONDS_PER_REPEAT = 0.3  # a slower case gets fewer repeats

_HARDWARE = ("processor", "threads", "memory_bytes", "gpu")


class Pairing(NamedTuple):
    """One case, as two versions ran it."""

    name: str
    before: Record
    after: Record
    same_machine: bool = True

    @property
    def slowdown(self) -> float | None:
        """The best time after over the best time before, where the two can be compared."""
        if self.same_machine and "times" in self.before and "times" in self.after:
            return min(self.after["times"]) / min(self.before["times"])
        return None

    @property
    def is_slower(self) -> bool:
        return self.slowdown is not None and self.slowdown > CLEARLY_SLOWER

    def faults(self) -> list[str]:
        """Each way in which the second version has regressed, in words."""
        if self.after["status"] == self.before["status"] == "missing":
            return []
        if self.after["status"] != "ok":
            return [f"{self.after['status']}: {self.after['detail']}"]
        if self.before["status"] not in ("ok", "missing"):
            return [f"the baseline is {self.before['status']}: {self.before['detail']}"]
        faults = []
        earlier = self.before.get("work", {})
        for counter, count in self.after["work"].items():
            if counter in earlier and count > earlier[counter]:
                faults.append(f"{counter} grew from {earlier[counter]:,} to {count:,}")
        if self.is_slower:
            faults.append(f"{self.slowdown:.1f} times slower")
        return faults


def pair_results(before: Results, after: Results) -> list[Pairing]:
    """Times from different machines say nothing, so then only the work is compared."""
    same_machine = all(before["machine"].get(key) == after["machine"].get(key) for key in _HARDWARE)
    return [
        Pairing(name, before["cases"][name]["entries"][OURS], case["entries"][OURS], same_machine)
        for name, case in after["cases"].items()
        if name in before["cases"]
    ]


def pair_trees(
    cases: Sequence[Case], before: Path, after: Path, file: str | None, announce: Callable[[str], None]
) -> list[Pairing]:
    """Time both in turn. A case that looks slower is measured again, for longer and in new processes."""

    def measure_both(chosen: Sequence[Case], repeats: int) -> dict[str, Pairing]:
        pairings = {}
        with Worker(tree=before, cases_file=file) as old, Worker(tree=after, cases_file=file) as new:
            for case in chosen:
                announce(case.name)
                records = measure(case, {"before": old, "after": new}, repeats, _SECONDS_PER_REPEAT * repeats)
                pairings[case.name] = Pairing(case.name, records["before"], records["after"])
        return pairings

    pairings = measure_both(cases, _FIRST_REPEATS)
    suspects = [case for case in cases if pairings[case.name].is_slower]
    pairings |= measure_both(suspects, _CONFIRMING_REPEATS)
    return list(pairings.values())
