"""The cases of `fastrl bench`, under pytest-benchmark: `pytest benchmarks --suite full -k yardstick`."""

import importlib.util

import pytest


def test_case(benchmark, case):
    if case.ours.needs and importlib.util.find_spec(case.ours.needs) is None:
        pytest.skip(f"{case.ours.needs} is not installed")
    try:
        data = case.data()
    except FileNotFoundError as error:
        pytest.skip(str(error))
    prepared = case.ours.setup(data)
    case.ours.check(data, case.ours.run(prepared))  # which also compiles
    benchmark.group = case.name.partition("/")[0]
    rounds = 5 if "quick" in case.suites else 1
    benchmark.pedantic(case.ours.run, (prepared,), rounds=rounds)
