"""The one place that imports numba-cuda and CuPy.

With NUMBA_ENABLE_CUDASIM=1, kernels run in numba's simulator on NumPy arrays. The simulator has no
warp shuffles, so kernels combine their threads through shared memory.
"""

from __future__ import annotations

import functools
import importlib
import math
import operator
import warnings
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from fastrl.compilation.jit import Target, add_target
from fastrl.core.errors import ModelError
from fastrl.models.function.compiled_parameters import look_up

_INSTALL = 'install the extra with: pip install ".[cuda]"'
vars(np).setdefault("row_stack", np.vstack)  # numba-cuda 0.30 needs this alias, which NumPy 2.5 removed
try:
    importlib.import_module("numba_cuda")
    cuda: Any = importlib.import_module("numba.cuda")
except ImportError as error:
    raise ModelError(f'device="cuda" needs numba-cuda ({error}); {_INSTALL}') from None

SIMULATED = bool(numba.config.ENABLE_CUDASIM)
BLOCK = 8 if SIMULATED else 128  # threads; the simulator starts a Python thread for each
MOST_BLOCKS = 2 if SIMULATED else 2**14  # for kernels that stride over their work
KERNELS: list[Any] = []  # all of them, so that tests can compile each without a card

if not SIMULATED:  # numba-cuda does not see what is added to numba's own types
    _templates = importlib.import_module("numba.cuda.typing.templates")
    _extending = importlib.import_module("numba.cuda.extending")
    add_target(Target(_templates, _extending.overload, {"target": "cuda"}))
    _extending.overload(operator.getitem, prefer_literal=True, target="cuda", inline="always")(look_up)


@functools.cache
def arrays() -> Any:
    """The array module of a working card."""
    if SIMULATED:
        return np
    try:
        cupy = importlib.import_module("cupy")
        cupy.zeros(1)
    except ImportError as error:
        raise ModelError(f'device="cuda" needs a GPU and CuPy ({error}); {_INSTALL}') from None
    except RuntimeError as error:
        raise ModelError(f'device="cuda" needs an NVIDIA GPU and its driver, but found none: {error}') from None
    return cupy


def gpu_kernel(function: Callable[..., None]) -> Any:
    """Compile a function for `launch`."""
    kernel = cuda.jit(function)
    KERNELS.append(kernel)
    return kernel


def gpu_inline(function: Callable[..., Any]) -> Any:
    """Compile a function that only GPU kernels call."""
    return cuda.jit(function, device=True)


def launch(kernel: Any, blocks: int, *arguments: Any) -> None:
    """On CuPy's current stream, so in order with CuPy's own work. Nothing here waits for the card."""
    stream = 0
    if not SIMULATED:
        arguments = map_leaves(numba_view, arguments)
        # CuPy hands each array over with its current stream, and every kernel is given an array.
        stream = next(item.stream for item in arguments if cuda.is_cuda_array(item))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*Grid size")  # small models do not fill a card
        kernel[blocks, BLOCK, stream](*arguments)


def map_leaves(function: Callable[[Any], Any], item: Any) -> Any:
    """Apply a function to everything inside nested tuples. NamedTuples keep their types."""
    if not isinstance(item, tuple):
        return function(item)
    rebuild = getattr(type(item), "_make", tuple)
    return rebuild(map_leaves(function, part) for part in item)


def numba_view(argument: Any) -> Any:
    """Left to itself, numba would synchronise on each of CuPy's arrays."""
    if hasattr(argument, "__cuda_array_interface__"):
        return cuda.as_cuda_array(argument, sync=False)
    return argument


def blocks_covering(threads: int) -> int:
    """For a kernel in which each thread takes one item."""
    return math.ceil(threads / BLOCK)


def blocks_striding(size: int) -> int:
    """For a kernel whose threads stride over `size` items."""
    return max(1, min(blocks_covering(size), MOST_BLOCKS))


def to_card(array: Any) -> Any:
    return arrays().array(array, order="C")


def arrays_to_card(item: Any) -> Any:
    """Copy the host's arrays inside nested tuples, and leave the rest."""
    if SIMULATED:
        return item
    return map_leaves(lambda leaf: to_card(leaf) if isinstance(leaf, np.ndarray) else leaf, item)


def to_host(array: Any) -> Any:
    return array if SIMULATED else array.get()
