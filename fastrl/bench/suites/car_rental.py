"""A ladder of car rentals, factored and explicit. The clock covers building the model."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from fastrl import problems, solve
from fastrl.bench import instances, peers
from fastrl.bench.baselines import numpy_car_rental
from fastrl.bench.case import FULL_ONLY, QUICK_AND_FULL, Case, Entry
from fastrl.bench.checks import check_peer, check_rental, with_allowed_error
from fastrl.bench.suites.sparse import QUANTECON_BEST, solving

# The daily means, by site.
REQUESTS = (3, 4, 2, 3, 5, 4, 3)
RETURNS = (3, 2, 4, 2, 5, 3, 4)

_MOST_QUICK_STATES = 200_000


class Rules(NamedTuple):
    """The first arguments of `problems.car_rental`, which the baseline and the check take too."""

    capacity: int
    max_move: int
    requests: Sequence[float]
    returns: Sequence[float]

    @property
    def n_states(self) -> int:
        return (self.capacity + 1) ** len(self.requests)


def many_sites(sites: int) -> Rules:
    return Rules(20, 5, REQUESTS[:sites], RETURNS[:sites])


def factored(name: str, rules: Rules, ladder: str = "", **options: Any) -> Case:
    return Case(
        name,
        data=lambda: rules,
        ours=Entry(
            run=lambda _: solve(problems.car_rental(*rules), **options),
            check=lambda _, solution: check_rental(solution.values, *rules),
        ),
        suites=QUICK_AND_FULL if rules.n_states < _MOST_QUICK_STATES else FULL_ONLY,
        states=rules.n_states,
        ladder=ladder,
    )


def _two_sites(capacity: int) -> Case:
    """The book's model, scaled."""
    scale = capacity / 20
    rules = Rules(capacity, capacity // 4, (3 * scale, 4 * scale), (3 * scale, 2 * scale))
    return factored(f"car rental/capacity {capacity}", rules, "two sites, factored")


def _more_sites(sites: int) -> Case:
    return factored(f"car rental/{sites} sites", many_sites(sites), "capacity 20, 3 to 6 sites")


def _explicit(capacity: int) -> Case:
    return Case(
        f"car rental/explicit, capacity {capacity}",
        data=lambda: instances.jack(capacity, capacity // 4, capacity / 20),
        ours=solving(),
        suites=FULL_ONLY,
        states=(capacity + 1) ** 2,
        ladder="two sites, explicit",
    )


def _against_numpy(case: Case, target: float) -> Case:
    rival = Entry(
        run=lambda rules: numpy_car_rental(*rules),
        check=lambda rules, values: check_rental(values, *rules),
    )
    return replace(case, rivals={"NumPy": rival}, targets={"NumPy": target}, patience=600)


def _against_quantecon(case: Case, instance: str) -> Case:
    """QuantEcon needs the same model with its rows listed, which is made off the clock."""
    explicit = functools.cache(instances.INSTANCES[instance])
    rival = Entry(
        setup=lambda _: with_allowed_error(explicit()),
        run=lambda job: peers.quantecon(*job, **QUANTECON_BEST[instance]),
        check=lambda _, values: check_peer(explicit(), values),
        needs="quantecon",
    )
    return replace(case, rivals={"QuantEcon": rival}, targets={"QuantEcon": 100})


CASES = [
    _explicit(20),
    _explicit(40),
    _explicit(60),
    _two_sites(20),
    _against_quantecon(_two_sites(40), "jack40"),
    _two_sites(100),
    _two_sites(300),
    _against_numpy(_two_sites(1000), 80),
    _against_numpy(factored("car rental/capacity 997, uneven sites", Rules(997, 133, (100, 260), (180, 120))), 50),
    _two_sites(4000),
    _more_sites(3),
    _more_sites(4),
    _against_numpy(_more_sites(5), 50),
    _more_sites(6),
]
