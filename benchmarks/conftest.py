"""Makes each case of the chosen suite a parameter of the tests here."""

from fastrl.bench.catalogue import load_cases, select


def pytest_addoption(parser):
    parser.addoption("--suite", default="quick", help="the suite of fastrl bench to run")


def pytest_generate_tests(metafunc):
    cases = select(load_cases(), metafunc.config.getoption("--suite", "quick"))
    metafunc.parametrize("case", cases, ids=[case.name for case in cases])
