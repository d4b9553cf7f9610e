"""The one place that imports numba-cuda and CuPy.

With NUMBA_ENABLE_CUDASIM=1, kernels run in numba's simulator on NumPy arrays. The simulator has no
warp shuffles, so kernels combine their threads through shared memory.
"""

from __future__ import annotations

import functools
import importlib
import warnings
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from fastrl.compilation.jit import Target, add_target
from fastrl.core.errors import ModelError
from fastrl.core.memory import format_bytes

_INSTALL = 'install the extra with: pip install ".[cuda]"'
vars(np).setdefault("row_stack", np.vstack)  # numba-cuda 0.30 needs this alias, which NumPy 2.5 removed
try:
    importlib.import_module("numba_cuda")
    cuda: Any = importlib.import_module("numba.cuda")
except ImportError as error:
    raise ModelError(f'device="cuda" needs numba-cuda ({error}); {_INSTALL}') from None

SIMULATED = bool(numba.config.ENABLE_CUDASIM)
BLOCK = 8 if SIMULATED else 128  # the simulator starts a Python thread for each
MOST_BLOCKS = 2 if SIMULATED else 2**14  # for kernels that stride over their work
KERNELS: list[Any] = []
if not SIMULATED:  # numba-cuda does not see methods added to numba's own types
    _templates, _extending = map(importlib.import_module, ("numba.cuda.typing.templates", "numba.cuda.extending"))
    add_target(Target(_templates, _extending.overload, {"target": "cuda"}))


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
    KERNELS.append(compiled := cuda.jit(function))
    return compiled


def gpu_inline(function: Callable[..., Any]) -> Any:
    return cuda.jit(function, device=True)


def launch(kernel: Any, blocks: int, *arguments: Any) -> None:
    """Everything runs on the default stream, in order, so nothing here waits for the card."""
    if not SIMULATED:
        arguments = _view(arguments)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*Grid size")  # small models do not fill a card
        kernel[blocks, BLOCK](*arguments)


def _view(argument: Any) -> Any:
    if isinstance(argument, tuple):
        return getattr(type(argument), "_make", tuple)(map(_view, argument))
    return cuda.as_cuda_array(argument, sync=False) if hasattr(argument, "__cuda_array_interface__") else argument


def blocks_for(size: int) -> int:
    """For a kernel that strides over `size` items."""
    return max(1, min(-(-size // BLOCK), MOST_BLOCKS))


def to_card(array: Any) -> Any:
    return arrays().array(array, order="C")


def to_host(array: Any) -> Any:
    return array if SIMULATED else array.get()


def free_memory() -> float:
    if SIMULATED:
        return np.inf
    arrays().get_default_memory_pool().free_all_blocks()
    return arrays().cuda.runtime.memGetInfo()[0]


def require_card_memory(size: int, what: str) -> None:
    arrays()
    if size > 2**26 and size > (free := free_memory()):
        raise ModelError(f"{what} needs {format_bytes(size)} of GPU memory, but only {format_bytes(free)} is free")
