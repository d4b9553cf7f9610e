"""Setting two versions of fastrl side by side, and deciding whether the second has regressed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from fastrl.bench.case import NO_SUCH_CASE, OURS, Case
from fastrl.bench.results import Record, Results
from fastrl.bench.runner import measure
from fastrl.bench.worker_handle import Version, Worker
from fastrl.core.memory import format_bytes

# The ratio of the two sides' best times. Noise alone seldom reaches it twice running.
CLEARLY_SLOWER = 1.4
CLEARLY_LARGER = 1.25  # likewise, of peak memory
_MEMORY_NOISE = 32e6  # bytes, which the allocator may or may not have kept from an earlier run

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

    @property
    def is_larger(self) -> bool:
        if not (self.same_machine and "peak_bytes" in self.before and "peak_bytes" in self.after):
            return False
        return self.after["peak_bytes"] > CLEARLY_LARGER * self.before["peak_bytes"] + _MEMORY_NOISE

    def faults(self) -> list[str]:
        """Each way in which the second version has regressed, in words."""
        if self.after["status"] != "ok":
            return [f"{self.after['status']}: {self.after['detail']}"]
        if self.before.get("detail") == NO_SUCH_CASE:  # it is new
            return []
        if self.before["status"] != "ok":
            return [f"at the baseline, {self.before['status']}: {self.before['detail']}"]
        faults = []
        for counter, earlier in self.before["work"].items():
            count = self.after["work"].get(counter)
            if count is None:
                faults.append(f"{counter} are no longer counted")
            elif count > earlier:
                faults.append(f"{counter} grew from {earlier:,} to {count:,}")
        if 0 < self.after.get("states", 0) < self.before.get("states", 0):
            faults.append(f"the model shrank from {self.before['states']:,} states to {self.after['states']:,}")
        if self.is_slower:
            faults.append(f"{self.slowdown:.1f} times slower")
        if self.is_larger:
            sizes = [format_bytes(record["peak_bytes"]) for record in (self.before, self.after)]
            faults.append(f"peak memory grew from {sizes[0]} to {sizes[1]}")
        return faults


def pair_results(before: Results, after: Results) -> list[Pairing]:
    """Times from different machines say nothing, so then only the work is compared."""
    same_machine = all(before["machine"].get(key) == after["machine"].get(key) for key in _HARDWARE)
    return [
        Pairing(name, before["cases"][name]["entries"][OURS], case["entries"][OURS], same_machine)
        for name, case in after["cases"].items()
        if name in before["cases"]
    ]


def pair_versions(
    cases: Sequence[Case], before: Version, after: Version, announce: Callable[[str], None]
) -> list[Pairing]:
    """Time both in turn. A case that looks slower or larger is measured again, for longer and in new processes."""

    def measure_both(chosen: Sequence[Case], repeats: int) -> dict[str, Pairing]:
        pairings = {}
        with Worker(before) as old, Worker(after) as new:
            for case in chosen:
                announce(case.name)
                records = measure(case, {"before": old, "after": new}, repeats, _SECONDS_PER_REPEAT * repeats)
                pairings[case.name] = Pairing(case.name, records["before"], records["after"])
        return pairings

    pairings = measure_both(cases, _FIRST_REPEATS)
    suspects = [case for case in cases if pairings[case.name].is_slower or pairings[case.name].is_larger]
    pairings |= measure_both(suspects, _CONFIRMING_REPEATS)
    return list(pairings.values())
