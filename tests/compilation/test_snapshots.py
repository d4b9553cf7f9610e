"""However users' code reaches its data, the compiled code has that data as it was when the snapshot was taken."""

import collections
import dataclasses
import enum
import functools
import math
import pickle
import random
import types
from typing import NamedTuple

import numba
import numpy as np
import pandas as pd
import pytest
from numba import literal_unroll
from numpy.random import rand
from scipy import stats

from fastrl import ModelError
from fastrl.compilation.user_code import explained
from fastrl.compilation.user_code.compiling import compile_function
from fastrl.compilation.user_code.rehearsal import rehearse_function
from fastrl.compilation.user_code.walk import snapshot_of


def module(name, source="", **attributes):
    made = types.ModuleType(name)
    vars(made).update(attributes)
    exec(source, vars(made))
    return made


class Pair(NamedTuple):
    low: np.ndarray
    high: float = 0.5


class Preferences(NamedTuple):
    table: np.ndarray

    @property
    def top(self):
        return self.table[1000]


@dataclasses.dataclass
class Firm:
    table: np.ndarray
    log: object = dataclasses.field(default_factory=pd.DataFrame)

    @property
    def top(self):
        return self.table[1000]

    def pay(self, s, *, bonus=0.0):
        return self.table[s] + bonus


class Tariff:
    def __init__(self, table):
        self._table = table

    def __call__(self, s):
        return self._table[s]


class Move(enum.IntEnum):
    STAY = 0
    GO = 1


class Coin(enum.Enum):
    DIME = 10
    NICKEL = 5

    @property
    def dollars(self):
        return self.value / 100


def ways_to_reach(table):
    """Functions of s that each give table[s] for s = 1000. The repr of so long an array leaves that entry out."""
    config = module("config", deep=module("deep", table=table))
    helpers = module("helpers", "def pay(s): return TABLE[s]", TABLE=table)
    arrays = [np.zeros(2000), table]
    ragged = [np.zeros(3), table]
    nested = ([[table]], "label")
    pair = Pair(table)
    preferences = Preferences(table)
    settings = {"name": "base", "tables": {"pay": table}, "frame": pd.DataFrame()}
    by_key = {0: np.zeros(2000), 1000: table}
    firm = Firm(table)
    firms = [Firm(np.zeros(2000)), firm]
    space = types.SimpleNamespace(backwards=table[::-1], rng=np.random.default_rng(0))
    holder = type("Holder", (), {"table": table, "pay": classmethod(lambda cls, s: cls.table[s])})
    jitted = numba.njit(lambda s: table[s])
    vectorized = numba.vectorize(["float64(int64)"])(lambda s: table[s])
    partial = functools.partial(lambda prices, s, scale: prices[s] * scale, table, scale=1.0)
    tariff = Tariff(table)

    def aliased(s):
        short = config.deep
        return short.table[s]

    def with_defaults(s, first=table, *, second=table):
        return (first[s] + second[s]) / 2

    def of(given, s):
        return given.deep.table[s]

    return {
        "modules": lambda s: (config.deep.table[s], aliased(s), of(config, s), helpers.pay(s)),
        "sequences": lambda s: (arrays[s // 1000][s], ragged[s // 1000][s], nested[0][0][0][s], pair.low[s]),
        "dicts": lambda s: (settings["tables"]["pay"][s], by_key[s][s], settings.get("absent", table)[s]),
        "objects": lambda s: (firms[s // 1000].table[s], firm.top, preferences.top, space.backwards[1999 - s]),
        "methods": lambda s: (firm.pay(s), firm.pay(s, bonus=0.0), holder.pay(s), holder.table[s], tariff(s)),
        "defaults": lambda s: (with_defaults(s), partial(s)),
        "numba": lambda s: (jitted(s), vectorized(s), vectorized(np.array([0, s]))[1]),
    }


@pytest.mark.parametrize("way", ways_to_reach(np.zeros(2000)))
def test_each_snapshot_keeps_the_data_of_its_moment(way):
    table = np.zeros(2000)
    function = ways_to_reach(table)[way]
    snapshots = []
    for table[1000] in 3.0, 7.0, 7.0:
        snapshots.append(snapshot_of(function, "f"))
    table[1000] = -1.0
    assert snapshots[0] != snapshots[1] == snapshots[2]
    assert set(compile_function(snapshots[0], True)(1000)) == {3.0}
    assert compile_function(snapshots[0], True) is compile_function(snapshots[0], True, None)
    travelled = pickle.loads(pickle.dumps(snapshots[1]))
    assert set(compile_function(travelled, False)(1000)) == {7.0}
    rehearse_function(snapshots[0], [("f(1000)", (1000,), (1000,))])


def test_ordinary_python_means_the_same_compiled():
    walls = {(1, 2), (0, 3), (2, 0)}
    prizes = {(2, 2): 5.0, (0, 1): -1}
    costs = {Move.STAY: 0.5, Move.GO: 2}
    outcomes = [(1, 0.25), (3, 0.75)]
    pits = [(0, 0), (3, 1)]
    weights = [0.5, 1, 2]
    inverse_square = numba.njit("float64(float64)")(lambda x: x**-2)
    at_least_one = functools.partial(max, 1)

    def factorial(n):
        return 1 if n < 2 else n * factorial(n - 1)

    def function(x, y):
        mixed = 0.0
        for part in literal_unroll((1, 2.5)):
            mixed += part
        after, chance = outcomes[x % 2]
        grid = ((x, y) in walls, (x, y) in pits, prizes.get((x, y), 0.0), costs[x % 2], x == Move.GO, len(walls))
        arrays = (np.dot(weights, np.ones(3)), np.array([k * y for k in range(3)]).sum(), np.zeros(2, np.int64)[1])
        calls = (factorial(x), inverse_square(x + 1), at_least_one(y), Pair(np.ones(1), 0.25).high, math.pi, mixed)
        return grid, arrays, calls, weights[after - 1] * chance, Coin.DIME.dollars, Move.GO.value

    snapshot = snapshot_of(function, "f")
    for x, y in np.ndindex(4, 4):
        assert compile_function(snapshot, True)(x, y) == function(x, y)
    rehearse_function(snapshot, [("f", point, point) for point in np.ndindex(4, 4)])


TABLE = np.zeros(3)
SERIES = pd.Series([1.0, 2.0], index=[1, 0])
COUNTER = collections.Counter()
GENERATOR = np.random.default_rng(0)
STATE = types.SimpleNamespace(calls=0)
MEMO = {0: 1.0}
JITTED_NOISE = numba.njit(lambda: np.random.random())
UNCHECKED = numba.vectorize(lambda s: TABLE[s])
CALLS = 0


class Noisy:
    @property
    def shock(self):
        return GENERATOR.integers(2)


NOISY = Noisy()
FIRMS = [Firm(np.zeros(2000)), Firm(np.zeros(2000))]


def counting(s):
    global CALLS
    CALLS += 1
    return CALLS


def storing(s):
    TABLE[0] = s


def adding(s):
    alias = TABLE
    alias += 1


def assigning(s):
    STATE.calls = s


def memoising(s):
    MEMO[s] = 1.0


def renamed(s):
    library = np
    return library.random.rand()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda s: SERIES[s], "SERIES is a Series"),
        (lambda s: COUNTER[s], "COUNTER is a Counter"),
        (lambda s: rand(), "rand draws from numpy.random"),
        (lambda s: random.random(), "random draws from random"),
        (renamed, "draws from numpy.random"),
        (lambda s: GENERATOR.random(), "GENERATOR draws from numpy.random"),
        (lambda s: stats.norm.rvs(), "norm is a SciPy distribution"),
        (lambda s: JITTED_NOISE(), "draws from numpy.random"),
        (lambda s: NOISY.shock, "NOISY.shock draws random numbers"),
        (lambda s: counting(s), "counting assigns to CALLS"),
        (storing, r"TABLE\[0\] = s.*shared"),
        (adding, "adding.*shared"),
        (assigning, "STATE.calls = s.*shared"),
        (memoising, r"MEMO\[s\] = 1.0.*shared"),
        (lambda s: UNCHECKED(s * 10**9), "IndexError"),
        (lambda s: MEMO[s], "KeyError"),
        (lambda s: FIRMS[s % 2].top * (FIRMS[0] is FIRMS[1]), "only read an object's attributes"),
        (lambda s: 2**-s, "negative power"),
        (lambda s: s**-1, "negative power"),
        (lambda s: s**30, "outgrows 64 bits"),
        (lambda s: s * 2**62, "outgrows 64 bits"),
        (lambda s: 1 << (s * 13), "outgrows 64 bits"),
        (lambda s: math.log(s - 5), "math.log .* outside its domain"),
    ],
)
def test_what_cannot_be_right_is_refused_by_name(function, message):
    with pytest.raises(ModelError, match=message), explained("f"):
        compile_function(snapshot_of(function, "f"), True)(5)
    assert not TABLE.any()


def test_a_difference_from_python_names_the_call_and_both_results():
    prices = [1.0, 2.0]
    with pytest.raises(ModelError, match=r"f\(3\) gives 2.0 in Python, but gives 6.0 when compiled"):
        rehearse_function(snapshot_of(lambda s: (prices * s)[1], "f"), [("f(3)", (3,), (3,))])


def test_rounding_raises_no_false_alarm():
    tenths = np.full(300, 0.1)
    singles = np.linspace(1, 2, 300, dtype=np.float32)

    def function(s):
        total = tenths[:s].sum()  # NumPy adds in pairs, and numba in order
        return (
            int(total),
            total - 0.1 * s,
            (singles[s] * 1.1 - 1.5) * 1e6,
            round(s * 0.005, 2),
            1e9 * (0.9**s - math.exp(s * math.log(0.9))),
        )

    snapshot = snapshot_of(function, "f")
    assert any(compile_function(snapshot, True)(s)[0] != function(s)[0] for s in range(300))
    rehearse_function(snapshot, [(f"f({s})", (s,), (s,)) for s in range(300)])
