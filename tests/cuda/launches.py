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
    kind = type(next(iter(all_kernels().values())))
    call = kind.__call__
    launches = {}  # by kernel, and then by the types of its arguments

    def record(kernel, *arguments):
        if not kernel._device:
            types = tuple(type(item).__name__ for item in arguments)
            # The compiling process builds a function model of its own.
            portable = ["user's function" if hasattr(item, "outcome") else item for item in arguments]
            launches.setdefault(_name(kernel.py_func), {})[types] = portable
        return call(kernel, *arguments)

    with mock.patch.object(kind, "__call__", record):
        yield
    Path(path).write_bytes(pickle.dumps(launches))
