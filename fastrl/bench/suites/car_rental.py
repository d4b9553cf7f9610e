"""A ladder of car rentals, factored and explicit. The clock covers building the model."""

from __future__ import annotations

import dataclasses
from functools import partial
from typing import Any

from fastrl.bench import instances, peers
from fastrl.bench.baselines import numpy_car_rental
from fastrl.bench.case import Case, Entry
from fastrl.bench.checks import check_peer, check_rental, with_allowed_error
from fastrl.bench.suites.sparse import QUANTECON_BEST, solving
from fastrl.planning.solve import solve
from fastrl.problems import car_rental

REQUESTS, RETURNS = (3, 4, 2, 3, 5, 4, 3), (3, 2, 4, 2, 5, 3, 4)


def two_sites(capacity: int) -> tuple[Any, ...]:
    """The book's model, scaled."""
    scale = capacity / 20
    return capacity, capacity // 4, (3 * scale, 4 * scale), (3 * scale, 2 * scale)


def many_sites(sites: int) -> tuple[Any, ...]:
    return 20, 5, REQUESTS[:sites], RETURNS[:sites]


def factored(name: str, rules: tuple[Any, ...], ladder: str, **options: Any) -> Case:
    ours = Entry(lambda _: solve(car_rental(*rules), **options), lambda _, found: check_rental(found.values, *rules))
    states = (rules[0] + 1) ** len(rules[2])
    suites = ("quick", "full") if states < 2e5 else ("full",)
    case = Case(name, lambda: rules, ours, suites=suites, states=states, ladder=ladder)
    if options or not 1e6 < states < 4.1e6 or rules[0] > 1000:
        return case
    baseline = Entry(lambda _: numpy_car_rental(*rules), lambda _, values: check_rental(values, *rules))
    return dataclasses.replace(case, rivals={"NumPy": baseline}, targets={"NumPy": 10}, patience=600)


def _against_quantecon(case: Case) -> Case:
    explicit = partial(instances.jack, 40, 10, 2.0)
    listed: dict[str, Any] = {}

    def setup(_: Any) -> Any:
        return with_allowed_error(listed.setdefault("model", explicit()))

    def run(given: Any) -> Any:
        return peers.quantecon(*given, **QUANTECON_BEST["jack40"])

    rival = Entry(run, lambda _, values: check_peer(listed["model"], values), setup, "quantecon")
    return dataclasses.replace(case, rivals={"QuantEcon": rival}, targets={"QuantEcon": 50})


def _explicit(capacity: int) -> Case:
    data = partial(instances.jack, capacity, capacity // 4, capacity / 20)
    name, states = f"car rental/explicit, capacity {capacity}", (capacity + 1) ** 2
    return Case(name, data, solving(), suites=("full",), states=states, ladder="two sites, explicit")


def _factored(capacity: int) -> Case:
    case = factored(f"car rental/capacity {capacity}", two_sites(capacity), "two sites, factored")
    return _against_quantecon(case) if capacity == 40 else case


CASES = [
    *map(_explicit, (20, 40, 60)),
    *map(_factored, (20, 40, 100, 300, 1000, 2000)),
    *(factored(f"car rental/{sites} sites", many_sites(sites), "capacity 20, 3 to 6 sites") for sites in (3, 4, 5, 6)),
]
