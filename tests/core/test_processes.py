"""Threads, forks and signals."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info

import fastrl
from fastrl import problems
from fastrl.core.threads import Team
from tests.cases import run_python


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
