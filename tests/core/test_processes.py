"""The compile cache, threads, forks and signals, each in a process of its own."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info

import fastrl
from fastrl import problems
from fastrl.core.threads import Team
from tests.cases import ROOT, run_python

CALL = "from fastrl.outer import f; print(f(1), sum(f.stats.cache_hits.values()))"


@pytest.fixture
def copy(tmp_path):
    """A copy of the package, with a kernel whose callee is in another file."""
    shutil.copytree(ROOT / "fastrl", tmp_path / "fastrl", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "fastrl/inner.py").write_text(
        "from fastrl.compilation.jit import inline\n@inline\ndef g(x): return x + 1\n"
    )
    outer = "from fastrl.compilation.jit import kernel\nfrom fastrl.inner import g\n@kernel\ndef f(x): return g(x)\n"
    (tmp_path / "fastrl/outer.py").write_text(outer)
    return tmp_path


def test_the_cache_is_used_until_a_callee_changes_or_it_is_damaged(copy):
    assert [run_python(CALL, copy) for _ in range(2)] == ["2 0", "2 1"]
    inner = copy / "fastrl/inner.py"
    inner.write_text(inner.read_text().replace("+ 1", "+ 10"))
    assert run_python(CALL, copy) == "11 0"
    (stored,) = copy.rglob("*.nbc")
    stored.write_bytes(stored.read_bytes()[:-9])
    assert run_python(CALL, copy) == "11 0"


def test_it_runs_with_no_writable_cache_folder(copy):
    for folder in [path for path in copy.rglob("*") if path.is_dir()]:
        (folder / "__pycache__").touch()  # a file in its place stops root too
    blocked = str(copy / "fastrl/__pycache__/below")
    assert run_python(CALL, copy, HOME=blocked, XDG_CACHE_HOME=blocked, NUMBA_CACHE_DIR=blocked) == "2 0"


def test_import_compiles_nothing_and_loads_nothing_optional():
    code = """
import gc, sys, fastrl, numba
print([name for name in ("pandas", "matplotlib", "gymnasium", "cupy", "mpi4py", "scipy.sparse") if name in sys.modules])
print(sum(len(item.signatures) for item in gc.get_objects() if isinstance(item, numba.core.registry.CPUDispatcher)))
"""
    assert run_python(code).split() == ["[]", "0"]


def test_a_forked_worker_solves_on_threads():
    code = """
import multiprocessing, threading, fastrl
model = fastrl.problems.garnet(20_000)
def work(_): return fastrl.solve(model, threads=2).values[0], threading.active_count()
value, _ = work(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map(work, [0]) == [(value, 2)])
"""
    assert run_python(code) == "True"


def test_two_solves_at_once():
    models = [problems.garnet(20_000), problems.car_rental(150, 10)] * 2
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        for model, solution in zip(models, pool.map(fastrl.solve, models), strict=True):
            assert (solution.values == fastrl.solve(model).values).all()
    assert all(library in threadpool_info() for library in before)


def test_an_error_on_any_thread_reaches_the_caller():
    for failing in range(8):
        with pytest.raises(ZeroDivisionError):
            Team(3).split(lambda start, stop, bad: 1 / (start - bad), 8, 8, failing)


@pytest.mark.parametrize("method", ["value_iteration", "gauss_seidel", "prioritized_sweeping"])
def test_ctrl_c_stops_a_long_solve(method):
    code = f"""
import os, signal, threading, fastrl
signal.signal(signal.SIGINT, signal.default_int_handler)
model = fastrl.problems.gridworld(["x" + "." * 499] + ["." * 500] * 99, rewards={{"x": 1}}, slip=0.6, discount=1 - 1e-7)
start = lambda p: p.iteration == 2 and threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    fastrl.solve(model, method="{method}", callback=start)
except KeyboardInterrupt:
    print("interrupted", round(fastrl.solve(fastrl.problems.forest(discount=0.9)).values[0], 3))
"""
    assert run_python(code) == "interrupted 26.244"
