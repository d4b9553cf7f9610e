"""The simulator must be chosen before numba is imported, so each of these runs in a process of its own."""

import importlib.util
import os
import pickle
import subprocess
import sys

import pytest

from tests.cases import ROOT, run_python

pytestmark = pytest.mark.skipif(importlib.util.find_spec("numba_cuda") is None, reason="numba-cuda is not installed")


def run_parity(*options, **environment):
    command = [sys.executable, "-m", "pytest", "-q", "tests/cuda/parity.py", *options]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-5000:]


def test_every_kernel_matches_the_cpu_in_the_simulator_and_compiles_to_ptx(tmp_path):
    launches = tmp_path / "launches.pickle"
    run_parity(NUMBA_ENABLE_CUDASIM="1", FASTRL_TEST_LAUNCHES=str(launches))
    code = f"""
import pickle, numba
from fastrl.cuda.runtime import cuda
from tests.cuda.launches import all_kernels
from unittest import mock
# A device function asks the driver which card it is compiled for.
mock.patch("numba.cuda.dispatcher.get_current_device", lambda: mock.Mock(compute_capability=(9, 0))).start()
from fastrl.bench.suites.stating import as_function
step = as_function(2, 2, "fifo").dynamics
launches = pickle.load(open({str(launches)!r}, "rb"))
for name, kernel in all_kernels().items():
    signatures = [tuple(numba.typeof(step if isinstance(a, str) else a) for a in arguments)
                   for arguments in launches[name].values()]
    print(name, all(".entry" in cuda.compile_ptx(kernel.py_func, types, cc=(9, 0))[0] for types in signatures))
"""
    compiled = dict(line.split() for line in run_python(code, ROOT).splitlines())
    assert compiled == dict.fromkeys(pickle.loads(launches.read_bytes()), "True") and compiled


def test_the_gpus_compiler_leaves_an_unfused_product_apart():
    code = """
from numba import float64
from fastrl.compilation.intrinsics import unfused
from fastrl.cuda.runtime import cuda
for function in lambda a, b, c: a + b * c, lambda a, b, c: a + unfused(b * c):
    print("add.f64" in cuda.compile_ptx(function, (float64,) * 3, device=True, cc=(9, 0))[0])
"""
    assert run_python(code, ROOT).split() == ["False", "True"]


@pytest.mark.skipif(importlib.util.find_spec("cupy") is None, reason="CuPy is not installed")
def test_on_a_card():
    if run_python("import cupy; print(cupy.is_available())") != "True":
        pytest.skip("no GPU")
    run_parity()


def test_no_gpu_is_an_error_and_not_a_fall_back():
    command = [sys.executable, "-m", "fastrl", "solve", "forest", "--device", "cuda"]
    done = subprocess.run(command, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, capture_output=True, text=True)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert "GPU" in done.stderr
