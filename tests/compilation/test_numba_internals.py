"""Losing one of numba's internals costs only what rests on it.

numba needs most of them itself, so they are taken away only from the sight of fastrl.
"""

import re

from tests.cases import ROOT, run_python

PRELUDE = """
import importlib, pkgutil, sys, types
from unittest import mock

resolve_name = pkgutil.resolve_name

def replaced(lost, substitute=None):
    def resolve(name):
        if lost not in name:
            return resolve_name(name)
        if substitute is None:
            raise AttributeError(f"no {name}")
        return substitute
    return mock.patch("pkgutil.resolve_name", resolve)

def forget_fastrl():
    for name in [name for name in sys.modules if name.startswith("fastrl")]:
        del sys.modules[name]
"""


def test_kernels_run_uncached(package):
    code = """
import numba

def call():
    forget_fastrl()
    f = importlib.import_module("fastrl.outer").f
    print(f(1), sum(f.stats.cache_hits.values()))

def clear():
    for path in list(__import__("pathlib").Path().rglob("*.nbc")):
        path.unlink()

changed = types.SimpleNamespace(initialize=lambda: None, _rebuild=lambda: None)
call()
call()
for lost in "FunctionCache", "rtsys", "CompileResult":
    for substitute in None, changed:
        with replaced(lost, substitute):
            call()
clear()
for patch in (
    replaced("serialize:dumps"),
    mock.patch.object(numba.core.compiler.CompileResult, "_reduce", None),
    mock.patch.object(numba.core.codegen.CPUCodegen, "magic_tuple", None),
    replaced(""),
):
    with patch:
        call()
call()
"""
    lines = run_python(PRELUDE + code, package.parent, NUMBA_CACHE_DIR="").splitlines()
    assert lines == ["2 0", "2 1"] + ["2 0"] * 11


def test_features_are_refused_and_sparse_models_are_solved():
    code = """
import numba
with replaced("templates"):
    import fastrl
    from fastrl import bandits
    try:
        bandits.simulate(bandits.Gaussian(), bandits.UCB())
    except fastrl.ModelError as error:
        print(error)
    print(round(fastrl.solve(fastrl.problems.forest(discount=0.9)).values[0], 3))

from fastrl.compilation import numba_internals
from fastrl.compilation.user_code.compiling import compile_function
from fastrl.compilation.user_code.walk import snapshot_of

prices = {0: 1.0}
helper = numba.njit(lambda: 1)
uses_them_all = lambda s: prices[s] + helper() + abs(s) + vectorized(s) + stub(s) + native(s)
vectorized = numba.vectorize(lambda s: s)
native = __import__("math").sqrt
stub = lambda s: 0
others = "DUFunc", "_Intrinsic", "CFunc", "builtin_registry", "register_pass", "SetAttr", "lower_constant"
for lost in (*numba_internals._NEEDED_FOR_CHECKS, *others):
    with replaced(lost):
        try:
            compile_function(snapshot_of(uses_them_all, "f"), True)
        except fastrl.ModelError as error:
            print(error)
            continue
    print(lost, "went unnoticed")
"""
    methods, value, *user_code = run_python(PRELUDE + code).splitlines()
    assert re.match("fastrl cannot compile bandits, .* with numba .* install an older numba", methods)
    assert value == "26.244"
    assert len(user_code) > 10
    for message in user_code:
        assert message.startswith("fastrl cannot compile your own functions and classes with numba")


def test_the_import_needs_no_internal():
    assert run_python(f"{PRELUDE}with replaced(''):\n    import fastrl\nprint('imported')") == "imported"


def test_no_other_file_uses_internals():
    for path in (ROOT / "fastrl").rglob("*.py"):
        if path.name != "numba_internals.py" and path.parent.name not in ("bench", "cuda"):
            assert not re.search(r"\bnumba\.(core|np|cpython|misc)\b", path.read_text()), path
