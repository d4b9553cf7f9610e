"""Recording what each kernel is given in the simulator, so that it can be compiled for those types."""

import importlib
import pickle
import pkgutil
from contextlib import contextmanager
from pathlib import Path
from unittest import mock


def _name(function):
    return f"{function.__module__}.{function.__name__}"


def all_kernels():
    package = importlib.import_module("fastrl.cuda")
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"fastrl.cuda.{module.name}")
    return {_name(kernel.py_func): kernel for kernel in package.runtime.KERNELS}


@contextmanager
def recording(path):
    kind, launches = type(next(iter(all_kernels().values()))), {}
    call = kind.__call__

    def record(kernel, *arguments):
        if not kernel._device:
            portable = [
                "user's function" if hasattr(item, "outcome") else item for item in arguments
            ]  # it cannot be pickled
            launches.setdefault(_name(kernel.py_func), {})[tuple(type(item).__name__ for item in arguments)] = portable
        return call(kernel, *arguments)

    with mock.patch.object(kind, "__call__", record):
        yield
    Path(path).write_bytes(pickle.dumps(launches))
